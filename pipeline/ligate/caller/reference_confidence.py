"""How sure the reads are that a position is hom-ref: the less confident of a model of bases and one of indels."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ligate.caller.clipped_read import EVIDENCE, SHORTEST_EVIDENCE, Cigar, Read, RegionReads
from ligate.caller.genotypes import rounded_log10_sum
from ligate.caller.options import CallerOptions
from ligate.reads.cigar import DELETION, INSERTION
from ligate.reads.clipping import NO_BOUNDARY, adaptor_boundary
from ligate.reads.flags import REVERSE
from ligate_sink.bam_reading.layout import Bytes
from ligate_sink.kernels import kernel, leaf

_IGNORED_QUALITY = 6
_DELETION_QUALITY = 30
_INDEL_ERROR = 10**-4.5
_MOST_INDEL_READS = 40
_SHORT_FRAGMENT = 100
_UNLIKE = 256  # An element of the pile is coded as its quality, plus this if it is not the reference base.
_N = ord("N")
# The rows of a pile: these three, then the log10 likelihood of each number of non-reference copies.
_INFORMATIVE, _DEPTH, _ALT_DEPTH, _HOM_REF = range(4)


class Confidence(NamedTuple):
    """For each position from `start` on."""

    start: int
    reference: Bytes
    depth: NDArray[np.int64]
    alt_depth: NDArray[np.int64]
    pls: NDArray[np.int64]  # [non-reference copies, position]; the first row is all 0.


class ConfidenceModel:
    def __init__(self, options: CallerOptions) -> None:
        ploidy = options.sample_ploidy
        self.longest_indel = options.indel_size_to_eliminate_in_ref_model
        self.scores = np.zeros((_HOM_REF + ploidy + 1, 2 * _UNLIKE))  # What an element adds to each row of a pile.
        for quality in range(_IGNORED_QUALITY + 1, _UNLIKE):
            error = 10 ** (-quality / 10)
            mixtures = _mixtures(math.log10(1 - error), math.log10(error / 3), ploidy)
            self.scores[_DEPTH:, quality] = 1, 0, *mixtures
            self.scores[_DEPTH:, _UNLIKE + quality] = 1, 1, *mixtures[::-1]
        per_read = np.array(_mixtures(math.log10(1 - _INDEL_ERROR), math.log10(_INDEL_ERROR), ploidy))
        self.indel_gaps = np.outer(per_read[0] - per_read, np.arange(_MOST_INDEL_READS + 1))


def _mixtures(own: float, other: float, ploidy: int) -> list[float]:
    """log10 likelihoods of a read for 0 to `ploidy` copies of the other allele."""
    shares = [math.log10(copies / ploidy) for copies in range(1, ploidy)]
    return [own, *[rounded_log10_sum(own + many, other + few) for few, many in zip(shares, shares[::-1])], other]


class Pile:
    """Sums over the reads at each position of a stretch, filled a region at a time."""

    def __init__(self, model: ConfidenceModel, start: int, reference: Bytes) -> None:
        self._model, self._start, self._reference = model, start, reference
        self._sums = np.zeros((len(model.scores), len(reference)))

    def add(self, reads: RegionReads, start: int, end: int, padded_start: int, padded_reference: Bytes) -> None:
        """Pile up the reads from `start` to `end`. They lie within the padded span."""
        start, end = max(start, self._start), min(end, self._start + len(self._reference))
        model = self._model
        _pile(
            *reads,
            padded_reference,
            padded_start,
            start,
            end,
            model.longest_indel,
            model.scores,
            self._sums,
            self._start,
        )

    def confidence(self) -> Confidence:
        sums, indel_gaps = self._sums, self._model.indel_gaps
        gaps = np.maximum(sums[_HOM_REF] - sums[_HOM_REF:], 0)
        by_indels = indel_gaps.take(np.minimum(sums[_INFORMATIVE], _MOST_INDEL_READS).astype(np.int64), axis=1)
        gaps = np.where(by_indels[1:].min(axis=0) < gaps[1:].min(axis=0), by_indels, gaps)
        depth, alt_depth = sums[_DEPTH].astype(np.int64), sums[_ALT_DEPTH].astype(np.int64)
        return Confidence(self._start, self._reference, depth, alt_depth, (10 * gaps + 0.5).astype(np.int64))


@kernel
def _pile(
    table: NDArray[Any],
    bases: Bytes,
    quals: Bytes,
    cigar: Cigar,
    reference: Bytes,
    reference_start: int,
    start: int,
    end: int,
    longest_indel: int,
    scores: NDArray[np.float64],
    sums: NDArray[np.float64],
    sums_start: int,
) -> None:
    size = len(reference)
    laid, laid_quals, informative = np.zeros(size, np.uint8), np.zeros(size, np.uint8), np.zeros(size, np.uint8)
    codes, cost = np.zeros(size, np.uint16), np.zeros(size + 1, np.int64)
    for index in range(len(table)):
        read = table[index]
        if read.role != EVIDENCE or read.stop - read.begin < SHORTEST_EVIDENCE:
            continue
        first, stop = _piled_offsets(read, start, end)
        if first >= stop:
            continue
        ahead, span = reference[read.start - reference_start :], read.end - read.start
        _lay_out(read, bases, quals, cigar, ahead, laid, laid_quals, codes, informative)
        _rule_out_indels(laid[:span], laid_quals, ahead, first, longest_indel, cost, informative)
        # Too near its end, a read would not show an indel.
        limit = min(span - longest_indel, read.stop - read.begin - longest_indel + 1, stop)
        at = read.start + first - sums_start
        row, flags = sums[_INFORMATIVE, at:], informative[first:]
        for offset in range(limit - first):
            row[offset] += flags[offset]
        own_codes = codes[first:stop]
        for kind in range(_DEPTH, len(scores)):
            row, score = sums[kind, at:], scores[kind]
            for offset in range(len(own_codes)):
                row[offset] += score[own_codes[offset]]


@leaf
def _piled_offsets(read: Read, start: int, end: int) -> tuple[int, int]:
    """The part of a read's reference span that is piled. Realignment may have moved some of it into the adaptor."""
    adaptor = adaptor_boundary(read.flag, read.start, read.end, read.mate_start, read.template_length)
    if adaptor != NO_BOUNDARY and read.template_length <= _SHORT_FRAGMENT:
        if read.flag & REVERSE:
            start = max(start, adaptor + 1)
        else:
            end = min(end, adaptor)
    return max(start, read.start) - read.start, min(end, read.end) - read.start


@leaf
def _lay_out(
    read: Read,
    bases: Bytes,
    quals: Bytes,
    cigar: Cigar,
    reference: Bytes,
    laid: Bytes,
    laid_quals: Bytes,
    codes: NDArray[np.uint16],
    informative: Bytes,
) -> None:
    """One base for each reference position. A deleted one gets quality 0, so that it is no mismatch."""
    at, position = read.begin, 0
    for index in range(read.cigar_begin, read.cigar_stop):
        operator, length = cigar[index] & 15, int(np.int64(cigar[index] >> 4))
        if operator in (INSERTION, DELETION) and position > 0:
            informative[position - 1] = 0
        if operator == INSERTION:
            at += length
            continue
        if operator == DELETION:
            for offset in range(position, position + length):
                laid_quals[offset] = informative[offset] = 0
                codes[offset] = _UNLIKE + _DELETION_QUALITY
        else:
            for step in range(length):
                offset, source = np.uint64(position + step), np.uint64(at + step)  # type: ignore[assignment]
                laid[offset], laid_quals[offset], informative[offset] = bases[source], quals[source], 1
                codes[offset] = quals[source] + (_UNLIKE if bases[source] != reference[offset] else 0)
            at += length
        position += length


@leaf
def _rule_out_indels(
    bases: Bytes, quals: Bytes, reference: Bytes, first: int, longest: int, cost: NDArray[np.int64], informative: Bytes
) -> None:
    """Clear `informative` wherever an indel would let the rest of the read fit the reference at least as well."""
    total = 0
    for step in range(len(bases) - first):
        at = len(bases) - 1 - step
        total += _mismatch_cost(bases, quals, at, reference, at)
        cost[np.uint64(at)] = total
    for size in range(-longest, longest + 1):
        inserted, deleted = max(size, 0), max(-size, 0)
        at, shifted = min(len(bases) - inserted, len(reference) - deleted) - 1, 0
        while size != 0 and at >= first and shifted <= total:
            shifted += _mismatch_cost(bases, quals, at + inserted, reference, at + deleted)
            informative[np.uint64(at)] &= shifted > cost[np.uint64(at)]
            at -= 1


@leaf
def _mismatch_cost(bases: Bytes, quals: Bytes, at: int, reference: Bytes, reference_at: int) -> int:
    base, expected = bases[np.uint64(at)], reference[np.uint64(reference_at)]
    return int(np.int64(quals[np.uint64(at)]) * ((base != expected) & (base != _N) & (expected != _N)))
