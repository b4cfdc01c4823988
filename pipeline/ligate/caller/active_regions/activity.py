"""How likely each position is to differ from the reference, judged from the reads' original alignments.

Nearly every position is plainly reference. A vector pass over the reads bounds from above how far any genotype could
lead hom-ref, and only positions where one might are piled up exactly.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ligate.caller.options import CallerOptions
from ligate.caller.sequences.arrays import BYTE_LANES, load_bytes, load_codes
from ligate.caller.sequences.simd import copy, less_bits, lowest_bit, splat, store, unequal_bits
from ligate.genotyping.allele_frequency import estimate_frequencies
from ligate.genotyping.alleles import NON_REF
from ligate.genotyping.genotypes import Doubles, Indices, Ints, rounded_log10_sum
from ligate.genotyping.options import Priors
from ligate.reads.batch import ReadBatch
from ligate.reads.cigar import (
    DELETION,
    INSERTION,
    SOFT_CLIP,
    base_code,
    cigar_element,
    consumes_read,
    consumes_reference,
    is_aligned,
)
from ligate.reads.clipping import NO_BOUNDARY, adaptor_boundary
from ligate.reads.flags import REVERSE
from ligate_sink.formats.arrays import Bytes
from ligate_sink.jit.kernels import kernel, leaf, leaf_kernel

_AGREES, _DISAGREES, _DELETED = range(3)  # what a read says at a position
_DELETION_QUALITY = 30
_GOOD_CLIP_QUALITY = 28
_FEWEST_GOOD_CLIPS, _MOST_GOOD_CLIPS = 6, 100
_LONGEST_WITH_ADAPTOR = 100
_COHORT_LOG10_THRESHOLD = -0.4
_BREAKS = 1 << INSERTION | 1 << DELETION | 1 << SOFT_CLIP  # a base beside one of these counts as disagreeing
_CELLS_AT_ONCE = 1 << 22
_REF_AND_ANY = np.array([1, NON_REF])

_BASE_CODES = np.full(256, 15, np.uint8)
_BASE_CODES[list(b"ACGT")] = 1, 2, 4, 8


class Activity(NamedTuple):
    """The positions whose activity is not 0, in order."""

    positions: Indices
    values: Doubles

    @classmethod
    def joined(cls, pieces: Sequence["Activity"]) -> "Activity":
        return cls(
            np.concatenate([each.positions for each in pieces]), np.concatenate([each.values for each in pieces])
        )

    def within(self, start: int, end: int) -> "Activity":
        rows = slice(*self.positions.searchsorted((start, end)))
        return Activity(self.positions[rows], self.values[rows])


class _PiledReads(NamedTuple):
    """Columns of a batch. Positions count from the start of the reference at hand; reads count from `low` to `high`."""

    data: Bytes
    cigar_at: Indices
    cigar_count: Ints
    seq_at: Indices
    qual_at: Indices
    start: Indices
    low: Indices
    high: Indices


class ActivityModel:
    """The ref-versus-any model, for a ploidy of 2 or more. `group_sample` gives each read group's sample."""

    def __init__(self, group_sample: Ints, ploidy: int, options: CallerOptions) -> None:
        self._group_sample, self._samples = group_sample, int(group_sample.max(initial=0)) + 1
        self._priors = options.priors
        self._evidence = _evidence_table(ploidy, options.min_base_quality_score)

        # A plain base agrees and has a fair quality. Each adds at most `plain` to any genotype's lead over hom-ref.
        gain = (self._evidence[:, :, 1:] - self._evidence[:, :, :1]).max(axis=2)
        self._plain_quality = max(options.min_base_quality_score, 6) + 1
        self._plain = float(gain[_AGREES, self._plain_quality :].max())
        self._excess = np.maximum(gain - self._plain, 0)

        ref, alt, _ = options.priors
        prior = [
            math.log(math.comb(ploidy, n)) + math.lgamma(n + alt) + math.lgamma(ploidy - n + ref)
            for n in range(ploidy + 1)
        ]
        self._log10_prior = np.array(prior) / math.log(10)

    def measure(self, reads: ReadBatch, reference: Bytes, origin: int, contig_length: int) -> Activity:
        """The activity over `reference`, which starts at position `origin`."""
        codes = np.zeros(len(reference) + BYTE_LANES, np.uint8)
        _BASE_CODES.take(reference, out=codes[: len(reference)], mode="clip")
        sample = self._group_sample[reads.group]
        low, high = np.empty((2, reads.count), np.int64)
        _find_piled_spans(reads.flag, reads.start, reads.end, reads.mate_start, reads.template_length, low, high)
        low, high = np.maximum(low - origin, 0), np.minimum(high - origin, len(reference))
        start = reads.start.astype(np.int64) - origin
        piled = _PiledReads(
            reads.data, reads.cigar_at, reads.cigar_count, reads.seq_at, reads.qual_at, start, low, high
        )

        possible = np.zeros(len(reference), np.bool_)
        scratch = np.empty((3, int(reads.length.max(initial=0)) + 3 * BYTE_LANES), np.uint8)
        for each in range(self._samples):
            lead = np.zeros((len(reference) + 1, 2))
            chosen = np.flatnonzero((sample == each) & (low < high))
            model = self._excess, self._plain, self._plain_quality
            _screen(piled, reads.length, chosen, codes, *model, scratch, lead, possible)

        positions = np.flatnonzero(possible)
        values = np.empty(len(positions))
        step = max(1, _CELLS_AT_ONCE // (self._samples * len(self._log10_prior)))
        for first in range(0, max(1, len(positions)), step):  # at least once, so that a warm-up compiles it
            some = positions[first : first + step]
            likelihoods = np.zeros((len(some), self._samples, len(self._log10_prior)))
            covered, clips = np.zeros((len(some), self._samples), np.bool_), np.zeros((len(some), 2))
            _pile_up(piled, sample, codes, self._evidence, some, likelihoods, covered, clips)
            weights = _clip_weights(clips[:, 1], some + origin, contig_length)
            values[first : first + step] = self._chance_of_variant(likelihoods, covered) * weights
        return Activity(positions[values > 0] + origin, values[values > 0])

    def _chance_of_variant(self, likelihoods: Doubles, covered: NDArray[np.bool_]) -> Doubles:
        pls = np.floor(10 * (likelihoods.max(axis=2, keepdims=True) - likelihoods) + 0.5)
        alone = pls.sum(axis=1)  # where one sample has all the reads, these are its PLs
        weights = self._log10_prior - alone / 10
        weights -= weights.max(axis=1, keepdims=True)
        hom_ref = 10 ** (weights[:, 0] - np.log10((10**weights).sum(axis=1)))
        chances = np.where((alone[:, 0] > 0) & (weights[:, 0] < 0), 1 - hom_ref, 0.0)
        if self._samples > 1:
            ploidy = covered * np.int32(pls.shape[2] - 1)
            _weigh_cohort(pls.astype(np.int32), ploidy, np.flatnonzero(covered.sum(axis=1) > 1), self._priors, chances)
        return chances


def _evidence_table(ploidy: int, ignored_quality: int) -> Doubles:
    """One read's log10 likelihood, up to a constant, by [what it says, its quality, non-reference copies]."""
    table = np.zeros((3, 256, ploidy + 1))
    for quality in range(1, 256):
        right, wrong = math.log10(1 - 10 ** (quality / -10)), quality / -10 - math.log10(3)
        mixed = [rounded_log10_sum(right + math.log10(ploidy - n), wrong + math.log10(n)) for n in range(1, ploidy)]
        table[_AGREES, quality] = right + math.log10(ploidy), *mixed, wrong + math.log10(ploidy)
    table[_DISAGREES] = table[_AGREES, :, ::-1]
    table[_DELETED] = table[_DISAGREES, _DELETION_QUALITY]
    table[:_DELETED, : ignored_quality + 1] = 0
    return table


def _clip_weights(mean_clipped: Doubles, positions: Indices, contig_length: int) -> Indices:
    """Beside well-read soft clips, a position counts once for each position within their mean length of it."""
    reach = np.where(mean_clipped > _FEWEST_GOOD_CLIPS, np.minimum(mean_clipped, _MOST_GOOD_CLIPS), 0).astype(np.int64)
    weights: Indices = np.minimum(positions + reach + 1, contig_length) - np.maximum(positions - reach, 0)
    return weights


@kernel
def _weigh_cohort(pls: Ints, ploidy: Ints, shared: Indices, priors: Priors, chances: Doubles) -> None:
    """Where several samples have reads, a position is as active as it would be called."""
    for index in range(len(shared)):
        site = shared[index]
        log10_absent = estimate_frequencies(pls[site], ploidy[site], _REF_AND_ANY, priors)[1][0]
        chances[site] = 1 - 10**log10_absent if log10_absent < _COHORT_LOG10_THRESHOLD else 0.0


@leaf_kernel
def _find_piled_spans(
    flag: NDArray[np.uint16], start: Ints, end: Ints, mate_start: Ints, template: Ints, low: Indices, high: Indices
) -> None:
    """Each read's alignment without its adaptor."""
    for read in range(len(flag)):
        low[read], high[read] = start[read], end[read]
        boundary = adaptor_boundary(flag[read], start[read], end[read], mate_start[read], template[read])
        if boundary != NO_BOUNDARY and template[read] <= _LONGEST_WITH_ADAPTOR:
            if flag[read] & REVERSE:
                low[read] = max(low[read], boundary + 1)
            else:
                high[read] = min(high[read], boundary)


@leaf
def _neighbours(data: Bytes, cigar_at: int, count: int, index: int) -> tuple[int, int]:
    """The operators before and after an element, each as one bit; 0 at the read's ends."""
    before = 1 << (cigar_element(data, cigar_at, index - 1) & 15) if index > 0 else 0
    after = 1 << (cigar_element(data, cigar_at, index + 1) & 15) if index + 1 < count else 0
    return before, after


@leaf_kernel
def _screen(
    reads: _PiledReads,
    length: Ints,
    chosen: Indices,
    reference: Bytes,
    excess: Doubles,
    plain: float,
    plain_quality: int,
    scratch: Bytes,
    lead: Doubles,
    possible: NDArray[np.bool_],
) -> None:
    """Set `possible` where the chosen reads might favour some genotype over hom-ref.

    lead[position] gathers the change in depth, and what bases that are not plain may add beyond plain ones.
    """
    data, cigar_at, cigar_count, seq_at, qual_at, start, low, high = reads
    packed, codes, quals = scratch[0], scratch[1], scratch[2]
    fair = splat(load_bytes(reference, 0), plain_quality)
    for rank in range(len(chosen)):
        read = chosen[rank]
        copy(packed, 0, data, seq_at[read], (length[read] + 1) // 2)
        copy(quals, 0, data, qual_at[read], length[read])
        for at in range(0, length[read], BYTE_LANES):
            store(codes, at, load_codes(packed, at // 2))
        lead[low[read], 0] += 1
        lead[high[read], 0] -= 1
        position, offset = start[read], 0
        for index in range(cigar_count[read]):
            element = cigar_element(data, cigar_at[read], index)
            operator, size = element & 15, element >> 4
            first, stop, shift = max(position, low[read]), min(position + size, high[read]), offset - position
            if operator == DELETION:
                for at in range(first, stop):
                    lead[at, 1] += excess[_DELETED, 0]
            elif is_aligned(operator) and first < stop:
                before, after = _neighbours(data, cigar_at[read], cigar_count[read], index)
                if before & _BREAKS:
                    lead[first, 1] += excess[_DISAGREES, quals[first + shift]]
                if after & _BREAKS:
                    lead[stop - 1, 1] += excess[_DISAGREES, quals[stop - 1 + shift]]
                for at in range(first, stop, BYTE_LANES):
                    differing = unequal_bits(load_bytes(codes, at + shift), load_bytes(reference, at))
                    unusual = differing | less_bits(load_bytes(quals, at + shift), fair)
                    unusual &= (1 << min(BYTE_LANES, stop - at)) - 1
                    while unusual:
                        lane = lowest_bit(unusual)
                        lead[at + lane, 1] += excess[differing >> lane & 1, quals[at + lane + shift]]
                        unusual &= unusual - 1
            position += size if consumes_reference(operator) else 0
            offset += size if consumes_read(operator) else 0
    depth = 0.0
    for position in range(len(possible)):
        depth += lead[position, 0]
        possible[position] |= lead[position, 1] + depth * plain > 0


@leaf_kernel
def _pile_up(
    reads: _PiledReads,
    sample: Ints,
    reference: Bytes,
    evidence: Doubles,
    positions: Indices,
    likelihoods: Doubles,
    covered: NDArray[np.bool_],
    clips: Doubles,
) -> None:
    """Add up the reads at each position. `clips` gets how many are soft-clipped there, and their mean good bases."""
    data, cigar_at, cigar_count, seq_at, qual_at, start, low, high = reads
    first_site = 0
    for read in range(len(start)):
        while first_site < len(positions) and positions[first_site] < start[read]:
            first_site += 1
        site, position, offset = first_site, start[read], 0
        if site == len(positions) or positions[site] >= high[read]:
            continue
        for index in range(cigar_count[read]):
            element = cigar_element(data, cigar_at[read], index)
            operator, size = element & 15, element >> 4
            stop = position + size if consumes_reference(operator) else position
            while site < len(positions) and positions[site] < min(stop, high[read]):
                at = positions[site]
                if at >= low[read]:
                    says, quality = _DELETED, 0
                    if is_aligned(operator):
                        before, after = _neighbours(data, cigar_at[read], cigar_count[read], index)
                        beside = (before if at == position else 0) | (after if at == stop - 1 else 0)
                        quality = data[qual_at[read] + offset + at - position]
                        differs = base_code(data, seq_at[read], offset + at - position) != reference[at]
                        says = _DISAGREES if differs or beside & _BREAKS else _AGREES
                        if beside >> SOFT_CLIP & 1 and evidence[says, quality, 0] != 0:
                            good = _good_clipped_bases(data, cigar_at[read], cigar_count[read], qual_at[read])
                            clips[site, 0] += 1
                            clips[site, 1] += (good - clips[site, 1]) / clips[site, 0]
                    covered[site, sample[read]] = True
                    for copies in range(evidence.shape[2]):
                        likelihoods[site, sample[read], copies] += evidence[says, quality, copies]
                site += 1
            position = stop
            offset += size if consumes_read(operator) else 0


@leaf
def _good_clipped_bases(data: Bytes, cigar_at: int, count: int, qual_at: int) -> int:
    good = 0
    for index in range(count):
        element = cigar_element(data, cigar_at, index)
        if element & 15 == SOFT_CLIP:
            for at in range(qual_at, qual_at + (element >> 4)):
                good += data[at] > _GOOD_CLIP_QUALITY
        qual_at += element >> 4 if consumes_read(element & 15) else 0
    return good
