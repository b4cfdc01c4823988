"""Depth of coverage, as mosdepth counts it by default.

A read adds one at each base that it aligns to, so not at a deletion, and where the reads of a proper pair overlap they
add one together. Unmapped, secondary, failed and duplicate reads add nothing.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from ligate.intervals import Intervals
from ligate.qc.histogram import Histogram
from ligate.reads import flags
from ligate.reads.batch import ReadBatch
from ligate.reads.cigar import cigar_element, consumes_reference, is_aligned
from ligate.reads.names import name_hashes
from ligate_sink.formats.arrays import Offsets, run_starts
from ligate_sink.formats.loci import contig_of, loci_of
from ligate_sink.jit.kernels import kernel

# Bases by (scope, contig, depth). Those of depth 0 are not counted, but a contig with any record has that key.
DepthCounts = Counter[tuple[str, int, int]]
Blocks = NDArray[np.int64]  # Rows of start, end, pair (a hash of the name, or 0) and mate (0 or 1): where reads align.

_LEFT_OUT = flags.UNMAPPED | flags.SECONDARY | flags.QC_FAILED | flags.DUPLICATE
_RAREST_SHARE = 8e-5  # mosdepth's distribution leaves out depths that fewer bases reach,
_DEEPEST_LISTED = 300  # and above this, depths that no base has.


class Scope:
    """A part of the genome over which depth is summarised."""

    def __init__(self, intervals: Intervals, contigs: int) -> None:
        contig, start, end = np.array(intervals.spans, np.int64).reshape(-1, 3).T
        self.starts, self.ends = loci_of(contig, start), loci_of(contig, end)
        self.contig_sizes: list[int] = np.bincount(contig, end - start, contigs).astype(np.int64).tolist()


class DepthCounter:
    """Counts the bases from locus `start` to `stop`, given every read that overlaps them, in coordinate order."""

    def __init__(self, scopes: Mapping[str, Scope], start: int, stop: int) -> None:
        self._scopes, self._counted_to, self._stop = scopes, start, stop
        self._unfinished: Blocks = np.empty((0, 4), np.int64)
        self._longest_span = 0
        self._counts: DepthCounts = Counter()

    def add(self, batch: ReadBatch) -> None:
        batch = batch.take(slice(np.count_nonzero(batch.contig >= 0)))
        if not batch.count:
            return
        loci = batch.loci()
        for contig in batch.contig[run_starts(contig_of(loci))].tolist():
            self._counts.update({(scope, contig, 0): 0 for scope in self._scopes})
        # Only mates that start close together can overlap, and only their names are worth hashing.
        self._longest_span = max(self._longest_span, int((batch.end - batch.start).max()))
        is_close = np.abs(batch.mate_start - batch.start) < self._longest_span
        close = np.flatnonzero(is_close & (batch.flag & (flags.PROPER_PAIR | flags.SUPPLEMENTARY) == flags.PROPER_PAIR))
        pairs = np.zeros(batch.count, np.int64)
        pairs[close] = name_hashes(batch.take(close)).view(np.int64)
        held = len(self._unfinished)
        blocks = np.empty((held + batch.cigar_count.sum(), 4), np.int64)
        blocks[:held] = self._unfinished
        self._unfinished = blocks[: _add_blocks(batch, loci, pairs, blocks, held)]
        self._count_to(int(loci[-1]))

    def finish(self) -> DepthCounts:
        self._count_to(self._stop)
        return self._counts

    def _count_to(self, locus: int) -> None:
        """No read that is yet to come starts before `locus`."""
        blocks = self._unfinished
        if locus <= self._counted_to or not len(blocks):
            return
        spans, in_pairs = blocks[:, :2].T.copy(), np.flatnonzero(blocks[:, 2])
        _trim_mates(blocks, in_pairs[np.lexsort((blocks[in_pairs, 0], blocks[in_pairs, 2]))], spans)
        spans.clip(self._counted_to, locus, out=spans).sort()
        self._unfinished, self._counted_to = blocks[blocks[:, 1] > locus], locus

        firsts = run_starts(contig_of(spans[0]))[1:]
        for starts, ends in zip(np.split(spans[0], firsts), np.split(spans[1], firsts)):
            for name, scope in self._scopes.items():
                bases, contig = np.zeros(len(starts) + 1, np.int64), int(contig_of(starts[0]))
                near = slice(scope.ends.searchsorted(starts[0]), None)
                deepest = _count_depths(starts, ends, scope.starts[near], scope.ends[near], bases)
                for depth in np.flatnonzero(bases[: deepest + 1]).tolist():
                    self._counts[name, contig, depth] += int(bases[depth])


def depth_histograms(counts: DepthCounts, name: str, scope: Scope) -> dict[int, Histogram]:
    """By contig. As in mosdepth, a contig that has no record at all is left out."""
    by_contig: defaultdict[int, dict[int, int]] = defaultdict(dict)
    for (own, contig, depth), bases in counts.items():
        if own == name:
            by_contig[contig][depth] = bases
    for contig, by_depth in by_contig.items():
        by_depth[0] = scope.contig_sizes[contig] - sum(by_depth.values())
    return {contig: Histogram.of(by_contig[contig]) for contig in sorted(by_contig)}


def pooled(histograms: Sequence[Histogram]) -> Histogram:
    total = Counter[int]()
    for histogram in histograms:
        total.update(histogram.as_dict())
    return Histogram.of(total)


def summary_file(genome: Mapping[str, Histogram], targets: Mapping[str, Histogram] | None) -> str:
    """mosdepth's `summary.txt`. Both mappings are by contig name, and end with "total"."""
    lines = ["chrom\tlength\tbases\tmean\tmin\tmax\n"]
    for contig, whole in genome.items():
        for name, depths in [(contig, whole), *([(f"{contig}_region", targets[contig])] if targets else [])]:
            lines.append(
                f"{name}\t{depths.total}\t{depths.sum}\t{depths.mean:.2f}\t{depths.minimum}\t{depths.maximum}\n"
            )
    return "".join(lines)


def distribution_file(histograms: Mapping[str, Histogram]) -> str:
    """mosdepth's `dist.txt`: the share of the bases that reach each depth."""
    return "".join(
        f"{name}\t{depth}\t{share:.2f}\n" for name, depths in histograms.items() for depth, share in _reaching(depths)
    )


def _reaching(histogram: Histogram) -> Iterator[tuple[int, float]]:
    bases, total, share = histogram.as_dict(), histogram.total, 0.0
    for depth in sorted({*bases, *range(min(histogram.maximum, _DEEPEST_LISTED) + 1)} if total else (), reverse=True):
        share += bases.get(depth, 0) / total
        if share >= _RAREST_SHARE:
            yield depth, share


@kernel
def _add_blocks(batch: ReadBatch, loci: Offsets, pairs: Offsets, blocks: Blocks, count: int) -> int:
    """Fill the rows from `count` on, and return how many there are then."""
    for read in range(len(pairs)):
        locus = loci[read]
        for index in range(0 if batch.flag[read] & _LEFT_OUT else batch.cigar_count[read]):
            element = cigar_element(batch.data, batch.cigar_at[read], index)
            if is_aligned(element & 15):
                blocks[count, 0] = locus
                blocks[count, 1] = locus + (element >> 4)
                blocks[count, 2] = pairs[read]
                blocks[count, 3] = batch.flag[read] & flags.SECOND_OF_PAIR != 0
                count += 1
            if consumes_reference(element & 15):
                locus += element >> 4
    return count


@kernel
def _trim_mates(blocks: Blocks, order: Offsets, spans: Offsets) -> None:
    """Cut from each block's span what its mate has covered. `order` is by pair and then by start."""
    previous, covered_to = 0, np.zeros(2, np.int64)  # By each mate.
    for block in order:
        start, end, pair, mate = blocks[block]
        if pair != previous:
            previous, covered_to[0], covered_to[1] = pair, 0, 0
        spans[0, block], spans[1, block] = max(start, covered_to[1 - mate]), max(end, covered_to[1 - mate])
        covered_to[mate] = end


@kernel
def _count_depths(starts: Offsets, ends: Offsets, scope_starts: Offsets, scope_ends: Offsets, bases: Offsets) -> int:
    """Count the covered bases of a scope by depth, and return the greatest. Each array of loci is sorted by itself."""
    opened = closed = span = deepest = 0
    locus = starts[0]
    while closed < len(ends) and span < len(scope_ends):
        opens = opened < len(starts) and starts[opened] <= ends[closed]
        following = starts[opened] if opens else ends[closed]
        while span < len(scope_ends) and scope_starts[span] < following:
            bases[opened - closed] += max(min(following, scope_ends[span]) - max(locus, scope_starts[span]), 0)
            if scope_ends[span] > following:
                break
            span += 1
        opened, closed, locus = opened + opens, closed + (not opens), following
        deepest = max(deepest, opened - closed)
    bases[0] = 0
    return deepest
