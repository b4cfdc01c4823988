"""The road of one active region: assemble its reads, trim, score the reads on the haplotypes, and list the sites."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ligate.caller.assembly.assembler import Assembler, Haplotype
from ligate.caller.clipped_read import RegionReads
from ligate.caller.events import Event, Trimming, find_events, plan_trimming, trim_haplotypes
from ligate.caller.options import CallerOptions
from ligate.caller.pairhmm import PairHmm
from ligate.caller.read_likelihoods import ReadScorer
from ligate.caller.read_preparation import cut_reads
from ligate.caller.realignment import realign
from ligate.caller.sites import ScoredRegion, Site, SiteFinder
from ligate.caller.smith_waterman import READ_TO_HAPLOTYPE, Aligner
from ligate.caller.windows import Region, Window
from ligate_sink.formats.arrays import Bytes

# Each step is run over several regions before the next, so that its code stays in the processor's caches.
_READS_AT_ONCE = 2000


class Variation(NamedTuple):
    sites: list[Site]
    span: Trimming  # In positions on the contig.
    reads: RegionReads  # Cut to the padded span, and realigned.


class _Trimmed(NamedTuple):
    origin: int
    trimming: Trimming  # In offsets from `origin`, as are the events.
    haplotypes: list[Haplotype]
    events: list[list[Event]]
    priority: NDArray[np.int64]

    @property
    def span(self) -> Trimming:
        return Trimming(*[self.origin + offset for offset in self.trimming])


class RegionCaller:
    """It holds the kernels' workspaces, so it serves one thread."""

    def __init__(self, sample_count: int, options: CallerOptions) -> None:
        self._assembler = Assembler(options)
        self._scorer = ReadScorer(options)
        self._hmm = PairHmm(options.pair_hmm_gap_continuation_penalty, exact_above=self._scorer.lowest_of_use)
        self._aligner = Aligner()
        self._sites = SiteFinder(sample_count, options)
        self._mnp_distance = options.max_mnp_distance

    def examine(self, window: Window) -> Iterator[list[tuple[Region, RegionReads, Variation | None]]]:
        """The window's regions in order, a few at a time, each with its prepared reads and any variation."""
        for regions in _batches(window.regions):
            reads = [window.reads(region) for region in regions]
            assembled = [self._assemble(window, region, own) for region, own in zip(regions, reads)]
            trimmed = [self._trim(region, haplotypes) for region, haplotypes in zip(regions, assembled)]
            scored = [each and self._score(window, each, own) for each, own in zip(trimmed, reads)]
            found = [each and own and self._list_sites(each, own) for each, own in zip(trimmed, scored)]
            yield list(zip(regions, reads, found))

    def _assemble(self, window: Window, region: Region, reads: RegionReads) -> list[Haplotype]:
        """The reference comes first."""
        table = reads.table
        if not (region.active and len(table)):
            return []
        reference = window.bases(region.padded_start, region.padded_end)
        columns = table["begin"].copy(), table["stop"].copy(), table["sample"].astype(np.int32)
        return self._assembler.assemble(reference, reads.bases, reads.quals, *columns)

    def _trim(self, region: Region, assembled: list[Haplotype]) -> _Trimmed | None:
        if len(assembled) < 2:
            return None
        origin, reference, distance = region.padded_start, assembled[0].bases, self._mnp_distance
        events = {event for each in assembled[1:] for event in find_events(each, reference, 0, distance)}
        trimming = plan_trimming(events, reference, region.start - origin, region.end - origin)
        if trimming is None:
            return None
        start, end = trimming.padded_start, trimming.padded_end
        haplotypes = trim_haplotypes(assembled, start, end)
        if len(haplotypes) < 2:
            return None
        unchanged = reference[start:end]
        kept = [[] if each.bases == unchanged else find_events(each, reference, start, distance) for each in haplotypes]
        # Where haplotypes explain a read about equally, the reference and then the simplest one is taken.
        priority = np.array([(each.bases == unchanged) - len(each.cigar) for each in haplotypes])
        return _Trimmed(origin, trimming, haplotypes, kept, priority)

    def _score(self, window: Window, trimmed: _Trimmed, reads: RegionReads) -> ScoredRegion | None:
        origin, trimming, haplotypes, events, priority = trimmed
        start, end = origin + trimming.padded_start, origin + trimming.padded_end
        reads, evidence = cut_reads(reads, start, end)
        if not evidence:
            return None
        bases, begin, stop = _end_to_end(haplotypes)
        read_bounds = reads.table["begin"][:evidence].copy(), reads.table["stop"][:evidence].copy()
        qualities = self._scorer.qualities(reads, evidence, window.preparer.batch.data)
        likelihoods = self._hmm.log10_likelihoods(reads.bases, *qualities, *read_bounds, bases, begin, stop)
        best = self._scorer.judge(reads, likelihoods, priority)
        aligned = self._aligner.align(bases, begin[best], stop[best], reads.bases, *read_bounds, READ_TO_HAPLOTYPE)
        reads = realign(reads, aligned, haplotypes, best, window.bases(start, end), start)
        return ScoredRegion(origin, haplotypes, events, reads, likelihoods)

    def _list_sites(self, trimmed: _Trimmed, scored: ScoredRegion) -> Variation:
        sites = self._sites.find(scored, trimmed.trimming.start, trimmed.trimming.end)
        return Variation(sites, trimmed.span, scored.reads)


def _batches(regions: list[Region]) -> Iterator[list[Region]]:
    first = reads = 0
    for stop, region in enumerate(regions, 1):
        reads += region.last_read - region.first_read
        if reads >= _READS_AT_ONCE or stop == len(regions):
            yield regions[first:stop]
            first, reads = stop, 0


def _end_to_end(haplotypes: list[Haplotype]) -> tuple[Bytes, NDArray[np.int64], NDArray[np.int64]]:
    sequences = [haplotype.bases for haplotype in haplotypes]
    edges = np.array([0, *itertools.accumulate(map(len, sequences))])
    return np.frombuffer(bytearray().join(sequences), np.uint8), edges[:-1], edges[1:]
