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
from ligate_sink.formats.loci import contig_of, loci_of, start_of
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
        contig, start, end = np.array([(0, -1, -1), *intervals.spans], np.int64).T
        self._starts, self._ends = loci_of(contig, start), loci_of(contig, end)
        self._before = np.cumsum(self._ends - self._starts) - (self._ends - self._starts)
        self.contig_sizes: list[int] = np.diff(self.bases_before(loci_of(np.arange(contigs + 1), 0))).tolist()

    def bases_before(self, loci: NDArray[np.int64]) -> NDArray[np.int64]:
        span = self._starts.searchsorted(loci, "right") - 1
        found: NDArray[np.int64] = self._before[span] + np.minimum(loci, self._ends[span]) - self._starts[span]
        return found


class DepthCounter:
    """Counts the bases from locus `start` to `stop`, given every read that overlaps them, in coordinate order."""

    def __init__(self, scopes: Mapping[str, Scope], start: int, stop: int) -> None:
        self._scopes, self._counted_to, self._stop = scopes, start, stop
        self._unfinished: Blocks = np.empty((0, 4), np.int64)
        self._counts: DepthCounts = Counter()

    def add(self, batch: ReadBatch) -> None:
        for contig in np.unique(batch.contig[batch.contig >= 0]).tolist():
            self._counts.update({(scope, contig, 0): 0 for scope in self._scopes})
        batch = batch.take((batch.flag & _LEFT_OUT == 0) & (batch.contig >= 0))
        if batch.count:
            self._unfinished = np.concatenate([self._unfinished, _aligned_blocks(batch)])
            self._count_to(int(batch.loci()[-1]))

    def finish(self) -> DepthCounts:
        self._count_to(min(self._stop, int(self._unfinished[:, 1].max(initial=0))))
        return self._counts

    def _count_to(self, locus: int) -> None:
        """No read that is yet to come starts before `locus`."""
        if locus <= self._counted_to:
            return
        blocks = self._unfinished
        starts, ends = _without_overlap_of_mates(blocks).clip(self._counted_to, locus)
        self._unfinished, self._counted_to = blocks[blocks[:, 1] > locus], locus

        edges = np.sort(np.concatenate([starts << 1 | 1, ends << 1]))
        loci, depths = edges >> 1, np.cumsum((edges & 1) * 2 - 1)
        runs = np.flatnonzero((depths[:-1] > 0) & (loci[1:] > loci[:-1]))
        keys, key_of_run = np.unique(loci_of(contig_of(loci[runs]), depths[runs]), return_inverse=True)
        contigs, depths = contig_of(keys).tolist(), start_of(keys).tolist()
        for name, scope in self._scopes.items():
            bases = np.bincount(key_of_run, np.diff(scope.bases_before(loci))[runs]).astype(np.int64).tolist()
            self._counts.update({(name, at, depth): n for at, depth, n in zip(contigs, depths, bases) if n})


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


def _aligned_blocks(batch: ReadBatch) -> Blocks:
    in_pair = batch.flag & (flags.PROPER_PAIR | flags.SUPPLEMENTARY) == flags.PROPER_PAIR
    blocks = np.empty((int(batch.cigar_count.sum()), 4), np.int64)
    return blocks[: _find_blocks(batch, batch.loci(), name_hashes(batch).view(np.int64) * in_pair, blocks)]


def _without_overlap_of_mates(blocks: Blocks) -> NDArray[np.int64]:
    """The starts and the ends, with each pair's blocks trimmed so that they do not overlap."""
    spans = np.empty((2, len(blocks)), np.int64)
    _trim_mates(blocks, np.argsort(blocks[:, 2]), spans)
    return spans


@kernel
def _find_blocks(batch: ReadBatch, loci: NDArray[np.int64], pairs: NDArray[np.int64], blocks: Blocks) -> int:
    count = 0
    for read in range(len(pairs)):
        locus = loci[read]
        for index in range(batch.cigar_count[read]):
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
def _trim_mates(blocks: Blocks, order: NDArray[np.int64], spans: NDArray[np.int64]) -> None:
    """`order` brings each pair's blocks together. An insertion sort then puts those few in order of start."""
    for next_slot in range(1, len(order)):
        block, slot = order[next_slot], next_slot
        pair, start = blocks[block, 2], blocks[block, 0]
        while pair and slot and blocks[order[slot - 1], 2] == pair and blocks[order[slot - 1], 0] > start:
            order[slot] = order[slot - 1]
            slot -= 1
        order[slot] = block
    previous, covered_to = 0, np.zeros(2, np.int64)  # By each mate.
    for slot in range(len(order)):
        start, end, pair, mate = blocks[order[slot]]
        if not pair or pair != previous:
            previous, covered_to[0], covered_to[1] = pair, 0, 0
        spans[0, slot], spans[1, slot] = max(start, covered_to[1 - mate]), max(end, covered_to[1 - mate])
        covered_to[mate] = end
