"""A candidate site: the alleles that the haplotypes carry at one position, and what each read says of them."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ligate.caller.assembly.assembler import Haplotype
from ligate.caller.clipped_read import DISCARDED, EVIDENCE, NOT_COVERED, Cigar, Read, RegionReads, offset_at
from ligate.caller.events import Event
from ligate.caller.genotypes import fill_pls, genotypes_of, most_alleles
from ligate.caller.options import CallerOptions
from ligate.reads.cigar import INSERTION
from ligate.reads.flags import REVERSE
from ligate_sink.formats.arrays import Bytes
from ligate_sink.jit.kernels import kernel, leaf

SPANNING_DELETION = "*"
NON_REF = "<NON_REF>"

# The rows of `Site.features`. BASE_QUALITY and END_DISTANCE may be NOT_COVERED.
SAMPLE, IS_REVERSE, MAPQ, BASE_QUALITY, END_DISTANCE = range(5)

_OVERLAP_MARGIN = 2
_MOST_ALLELES = 50
_NO_ALLELE = -1


@dataclasses.dataclass(slots=True)
class Site:
    position: int
    alleles: list[str]  # REF first; in a gVCF, NON_REF last.
    pls: NDArray[np.int64]  # [sample, genotype]
    likelihoods: NDArray[np.float64]  # log10 [read, allele], for the reads that are evidence.
    features: NDArray[np.int32]  # [feature, read]: those reads, then `depth` is made up by the ones set aside.
    depth: int
    allele_of: list[int]  # For each haplotype of the region.
    own_alt: list[str | None]  # For each haplotype, the ALT of its event here, before it was extended to fit REF.


class ScoredRegion(NamedTuple):
    origin: int  # The position from which the events' offsets count.
    haplotypes: Sequence[Haplotype]
    events: Sequence[list[Event]]
    reads: RegionReads
    likelihoods: NDArray[np.float64]  # [haplotype, read]


class SiteFinder:
    def __init__(self, sample_count: int, options: CallerOptions) -> None:
        self._sample_count = sample_count
        self._ploidy = options.sample_ploidy
        self._non_ref = options.reference_confidence
        self._spanning = not options.disable_spanning_event_genotyping
        self._most_alleles = min(most_alleles(self._ploidy, options.max_genotype_count), _MOST_ALLELES - 1)

    def find(self, region: ScoredRegion, start: int, end: int) -> list[Site]:
        """A site wherever an event begins in a span of offsets."""
        starting: dict[int, dict[int, Event]] = {}
        for haplotype, events in enumerate(region.events):
            for event in events:
                if start <= event.start < end:
                    starting.setdefault(event.start, {})[haplotype] = event
        long_events = [
            (haplotype, event)
            for haplotype, events in enumerate(region.events)
            for event in events
            if len(event.ref) > 1
        ]
        sites = []
        for offset, events_here in sorted(starting.items()):
            spanned = {
                haplotype
                for haplotype, event in long_events
                if event.start < offset < event.end and not _is_replaced(event, events_here.get(haplotype))
            }
            alleles, allele_of = self._alleles(len(region.haplotypes), events_here, spanned)
            if len(alleles) > self._most_alleles:
                alleles, allele_of = _best_scored(alleles, allele_of, region.haplotypes, self._most_alleles)
            if len(alleles) > 1:
                sites.append(self._weigh(region, offset, alleles, allele_of, events_here))
        return sites

    def _alleles(self, count: int, events: dict[int, Event], spanned: set[int]) -> tuple[list[str], list[int]]:
        """REF is the longest of the events'; the others are extended to fit, and ordered by first appearance."""
        ref = max([event.ref for event in events.values()], key=len)
        index = {ref: 0}
        allele_of = [0] * count
        for haplotype in sorted(events.keys() | spanned) if spanned else events:
            if haplotype not in spanned:
                event = events[haplotype]
                allele_of[haplotype] = index.setdefault(event.alt + ref[len(event.ref) :], len(index))
            elif self._spanning:
                allele_of[haplotype] = index.setdefault(SPANNING_DELETION.encode(), len(index))
        return [allele.decode() for allele in index], allele_of

    def _weigh(
        self, region: ScoredRegion, offset: int, alleles: list[str], allele_of: list[int], events: dict[int, Event]
    ) -> Site:
        if self._non_ref:
            alleles.append(NON_REF)
        reads, position = region.reads, region.origin + offset
        likelihoods = np.empty((len(reads.table), len(alleles)))
        features = np.empty((END_DISTANCE + 1, len(reads.table)), np.int32)
        evidence, depth = _gather(
            reads.table,
            reads.quals,
            reads.cigar,
            region.likelihoods,
            np.array(allele_of),
            position,
            position + len(alleles[0]),
            likelihoods,
            features,
        )
        likelihoods = likelihoods[:evidence]
        if self._non_ref:
            fill_non_ref(likelihoods, np.arange(len(alleles) - 1))
        copies = genotypes_of(self._ploidy, len(alleles)).copies
        pls = np.empty((self._sample_count, len(copies)), np.int64)
        fill_pls(likelihoods, features[SAMPLE], copies, pls)
        own_alt: list[str | None] = []
        if self._non_ref:
            own_alt = [events[each].alt.decode() if each in events else None for each in range(len(allele_of))]
        return Site(position, alleles, pls, likelihoods, features, depth, allele_of, own_alt)


def _is_replaced(deletion: Event, following: Event | None) -> bool:
    """An insertion anchored on a deletion's last base stands for both."""
    if following is None or len(deletion.alt) > 1:
        return False
    return following.start == deletion.end - 1 and len(following.ref) == 1 < len(following.alt)


def _best_scored(
    alleles: list[str], allele_of: list[int], haplotypes: Sequence[Haplotype], count: int
) -> tuple[list[str], list[int]]:
    """Keep REF and the alleles whose best two haplotypes scored highest in assembly."""

    def rank(allele: int) -> tuple[list[float], str]:
        costs = sorted(-haplotype.score for haplotype, own in zip(haplotypes, allele_of) if own == allele)
        return [*costs, math.inf][:2], alleles[allele]

    kept = [0, *sorted(sorted(range(1, len(alleles)), key=rank)[: count - 1])]
    return [alleles[each] for each in kept], [kept.index(own) if own in kept else _NO_ALLELE for own in allele_of]


@kernel
def _gather(
    table: NDArray[Any],
    quals: Bytes,
    cigar: Cigar,
    by_haplotype: NDArray[np.float64],
    allele_of: NDArray[np.int64],
    start: int,
    end: int,
    by_allele: NDArray[np.float64],
    features: NDArray[np.int32],
) -> tuple[int, int]:
    """Returns how many reads near the site are evidence, and how many there are in all."""
    evidence = count = 0
    for index in range(len(table)):
        read = table[index]
        if read.role == DISCARDED or read.end <= start - _OVERLAP_MARGIN or read.start >= end + _OVERLAP_MARGIN:
            continue
        features[SAMPLE, count], features[MAPQ, count] = read.sample, read.mapq
        features[IS_REVERSE, count] = read.flag & REVERSE != 0
        features[BASE_QUALITY, count] = features[END_DISTANCE, count] = NOT_COVERED
        if read.role == EVIDENCE:
            features[BASE_QUALITY, count], features[END_DISTANCE, count] = _describe(read, quals, cigar, start, end)
            for allele in range(by_allele.shape[1]):
                by_allele[count, allele] = -math.inf
            for haplotype in range(len(allele_of)):
                allele = allele_of[haplotype]
                if allele != _NO_ALLELE:
                    by_allele[count, allele] = max(by_allele[count, allele], by_haplotype[haplotype, index])
            evidence += 1
        count += 1
    return evidence, count


@leaf
def _describe(read: Read, quals: Bytes, cigar: Cigar, start: int, end: int) -> tuple[int, int]:
    """The base quality at the site, and its distance from the nearer end of the read as it was sequenced."""
    offset, deleted = offset_at(read, cigar, start)
    if offset == NOT_COVERED:
        starts_inside = read.start == end and cigar[read.cigar_begin] & 15 == INSERTION
        return NOT_COVERED, 0 if starts_inside else NOT_COVERED
    distance = min(read.clipped_left + offset, read.clipped_right + read.stop - read.begin - 1 - offset)
    return NOT_COVERED if deleted else int(np.int64(quals[read.begin + offset])), distance


@kernel
def fill_non_ref(likelihoods: NDArray[np.float64], considered: NDArray[np.int64]) -> None:
    """The last allele stands for any other: give it the median of each read's likelihoods below its best."""
    last = likelihoods.shape[1] - 1
    lower = np.empty(last, np.float64)
    for read in range(len(likelihoods)):
        best = -math.inf
        for allele in range(last):
            best = max(best, likelihoods[read, allele])
        count = 0
        for index in range(len(considered)):
            value = likelihoods[read, considered[index]]
            if value < best:
                at = count
                while at > 0 and lower[at - 1] > value:
                    lower[at] = lower[at - 1]
                    at -= 1
                lower[at] = value
                count += 1
        likelihoods[read, last] = (lower[(count - 1) // 2] + lower[count // 2]) / 2 if count else best
