"""The road of one active region: assemble its reads, trim, score the reads on the haplotypes, and list the sites."""

import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ligate.caller.assembly.assembler import Assembler, Haplotype
from ligate.caller.clipped_read import RegionReads
from ligate.caller.events import Trimming, find_events, plan_trimming, trim_haplotypes
from ligate.caller.options import CallerOptions
from ligate.caller.pairhmm import PairHmm
from ligate.caller.read_likelihoods import ReadScorer
from ligate.caller.read_preparation import cut_reads
from ligate.caller.realignment import realign
from ligate.caller.sites import ScoredRegion, Site, SiteFinder
from ligate.caller.smith_waterman import READ_TO_HAPLOTYPE, Aligner
from ligate.caller.windows import Region, Window
from ligate_sink.bam_reading.layout import Bytes


class Variation(NamedTuple):
    sites: list[Site]
    span: Trimming  # In positions on the contig.
    reads: RegionReads  # Cut to the padded span, and realigned.


class RegionCaller:
    """It holds the kernels' workspaces, so it serves one thread."""

    def __init__(self, sample_count: int, options: CallerOptions) -> None:
        self._assembler = Assembler(options)
        self._scorer = ReadScorer(options)
        self._hmm = PairHmm(options.pair_hmm_gap_continuation_penalty)
        self._aligner = Aligner()
        self._sites = SiteFinder(sample_count, options)
        self._mnp_distance = options.max_mnp_distance

    def find_variation(self, window: Window, region: Region, reads: RegionReads) -> Variation | None:
        origin, padded_reference = region.padded_start, window.bases(region.padded_start, region.padded_end)
        assembled = self._assemble(padded_reference, reads) if len(reads.table) else []
        if len(assembled) < 2:
            return None
        reference = padded_reference.tobytes()
        events = {event for each in assembled[1:] for event in find_events(each, reference, 0, self._mnp_distance)}
        trimming = plan_trimming(events, reference, region.start - origin, region.end - origin)
        if trimming is None:
            return None
        span = Trimming(*[origin + offset for offset in trimming])
        haplotypes = trim_haplotypes(assembled, trimming.padded_start, trimming.padded_end)
        reads, evidence = cut_reads(reads, span.padded_start, span.padded_end)
        if len(haplotypes) < 2 or not evidence:
            return None

        # Where haplotypes explain a read about equally, the reference and then the simplest one is taken.
        unchanged = reference[trimming.padded_start : trimming.padded_end]
        priority = np.array([(each.bases == unchanged) - len(each.cigar) for each in haplotypes])
        bases, begin, end = _end_to_end(haplotypes)
        read_bounds = reads.table["begin"][:evidence].copy(), reads.table["stop"][:evidence].copy()
        qualities = self._scorer.qualities(reads, evidence, window.data)
        likelihoods = self._hmm.log10_likelihoods(reads.bases, *qualities, *read_bounds, bases, begin, end)
        best = self._scorer.judge(reads, likelihoods, priority)
        aligned = self._aligner.align(bases, begin[best], end[best], reads.bases, *read_bounds, READ_TO_HAPLOTYPE)
        reads = realign(reads, aligned, haplotypes, best, padded_reference[trimming.padded_start :], span.padded_start)

        kept_events = [find_events(each, reference, trimming.padded_start, self._mnp_distance) for each in haplotypes]
        scored = ScoredRegion(origin, haplotypes, kept_events, reads, likelihoods)
        return Variation(self._sites.find(scored, trimming.start, trimming.end), span, reads)

    def _assemble(self, reference: Bytes, reads: RegionReads) -> list[Haplotype]:
        """The reference comes first."""
        table = reads.table
        columns = table["begin"].copy(), table["stop"].copy(), table["sample"].astype(np.int32)
        return self._assembler.assemble(reference, reads.bases, reads.quals, *columns)


def _end_to_end(haplotypes: list[Haplotype]) -> tuple[Bytes, NDArray[np.int64], NDArray[np.int64]]:
    sequences = [haplotype.bases for haplotype in haplotypes]
    edges = np.array([0, *itertools.accumulate(map(len, sequences))])
    return np.frombuffer(bytearray().join(sequences), np.uint8), edges[:-1], edges[1:]
