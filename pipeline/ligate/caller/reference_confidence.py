"""How sure the reads are that a position is hom-ref: the less confident of a model of bases and one of indels."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from ligate.caller.clipped_read import EVIDENCE, SHORTEST_EVIDENCE, Cigar, Read, RegionReads
from ligate.caller.genotypes import rounded_log10_sum
from ligate.caller.options import CallerOptions
from ligate.caller.sequences import common_length
from ligate.caller.simd import add, clear, copy, loader, store
from ligate.reads.cigar import DELETION, INSERTION
from ligate.reads.clipping import NO_BOUNDARY, adaptor_boundary
from ligate.reads.flags import REVERSE
from ligate_sink.formats.arrays import Bytes
from ligate_sink.jit.kernels import kernel, leaf

_IGNORED_QUALITY = 6
_DELETION_QUALITY = 30
_INDEL_ERROR = 10**-4.5
_MOST_INDEL_READS = 40
_SHORT_FRAGMENT = 100
_N = ord("N")

# An element of a pile is coded as its quality plus these flags.
_UNLIKE_REFERENCE, _RULES_OUT_INDELS, _CODES = 256, 512, 1024
# Each element adds one vector to its position: these three counts, then a log10 likelihood for each number of
# non-reference copies. A high ploidy takes several vectors.
_INFORMATIVE, _DEPTH, _ALT_DEPTH, _HOM_REF = range(4)
_LANES = 8
_load_sums = loader(types.float64, _LANES)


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
        used = slice(_DEPTH, _HOM_REF + ploidy + 1)
        scores = np.zeros((_CODES, math.ceil(used.stop / _LANES) * _LANES))
        for quality in range(_IGNORED_QUALITY + 1, _UNLIKE_REFERENCE):
            error = 10 ** (-quality / 10)
            mixtures = _mixtures(math.log10(1 - error), math.log10(error / 3), ploidy)
            scores[quality::_RULES_OUT_INDELS, used] = 1, 0, *mixtures
            scores[quality + _UNLIKE_REFERENCE :: _RULES_OUT_INDELS, used] = 1, 1, *mixtures[::-1]
        scores[_RULES_OUT_INDELS:, _INFORMATIVE] = 1
        self.scores = scores.ravel()
        per_read = np.array(_mixtures(math.log10(1 - _INDEL_ERROR), math.log10(_INDEL_ERROR), ploidy))
        self.indel_gaps = per_read[0] - per_read  # How far one informative read puts each genotype below hom-ref.


def _mixtures(own: float, other: float, ploidy: int) -> list[float]:
    """log10 likelihoods of a read for 0 to `ploidy` copies of the other allele."""
    shares = [math.log10(copies / ploidy) for copies in range(1, ploidy)]
    return [own, *[rounded_log10_sum(own + many, other + few) for few, many in zip(shares, shares[::-1])], other]


class Pile:
    """Fills in the confidence of a stretch, a region at a time. `reference` begins at `origin`."""

    def __init__(self, model: ConfidenceModel, start: int, end: int, reference: Bytes, origin: int) -> None:
        self._model, self._reference, self._origin = model, reference, origin
        numbers = np.zeros((2 + len(model.indel_gaps), end - start), np.int64)
        bases = reference[start - origin : end - origin]
        self.confidence = Confidence(start, bases, numbers[0], numbers[1], numbers[2:])

    def add(self, reads: RegionReads, start: int, end: int, padded_end: int) -> None:
        """Pile up the reads from `start` to `end`. They end by `padded_end`, and so does the search for indels."""
        model, (first, _, depth, alt_depth, pls) = self._model, self.confidence
        start = max(start, first)
        if start < end:
            sums = np.zeros((end - start) * len(model.scores) // _CODES)
            reference = self._reference[: padded_end - self._origin]
            _pile(*reads, reference, self._origin, start, end, model.longest_indel, model.scores, sums)
            _conclude(sums, model.indel_gaps, start - first, end - first, depth, alt_depth, pls)


@kernel
def _pile(
    table: NDArray[Any],
    bases: Bytes,
    quals: Bytes,
    cigar: Cigar,
    reference: Bytes,
    origin: int,
    start: int,
    end: int,
    longest_indel: int,
    scores: NDArray[np.float64],
    sums: NDArray[np.float64],
) -> None:
    size, width = 0, len(scores) // _CODES
    for index in range(len(table)):
        size = max(size, table[index].end - table[index].start)
    laid, laid_quals, informative = np.zeros(size, np.uint8), np.zeros(size, np.uint8), np.zeros(size, np.uint8)
    codes = np.zeros(size, np.uint16)
    for index in range(len(table)):
        read = table[index]
        first, stop = _piled_offsets(read, start, end)
        if first >= stop or read.role != EVIDENCE or read.stop - read.begin < SHORTEST_EVIDENCE:
            continue
        ahead, span = reference[read.start - origin :], read.end - read.start
        _lay_out(read, bases, quals, cigar, ahead, laid, laid_quals, codes, informative)
        # Too near its end, a read would not show an indel.
        limit = max(0, min(span, read.stop - read.begin + 1) - longest_indel)
        clear(informative, limit, span - limit)
        if first < limit:
            _rule_out_indels(laid[:span], laid_quals, ahead, first, longest_indel, informative)
        own_codes, own_flags = codes[first:stop], informative[first:stop]
        for lane in range(0, width, _LANES):
            at = (read.start + first - start) * width + lane
            for offset in range(len(own_codes)):
                code = own_codes[offset] + own_flags[offset] * _RULES_OUT_INDELS
                store(sums, at, add(_load_sums(sums, at), _load_sums(scores, code * width + lane)))
                at += width


@kernel
def _conclude(
    sums: NDArray[np.float64],
    indel_gaps: NDArray[np.float64],
    start: int,
    end: int,
    depth: NDArray[np.int64],
    alt_depth: NDArray[np.int64],
    pls: NDArray[np.int64],
) -> None:
    """No genotype may be likelier than hom-ref, and the model whose runner-up is closer to it is taken."""
    width = len(sums) // (end - start)
    for position in range(start, end):
        own = sums[(position - start) * width :]
        depth[position], alt_depth[position] = own[_DEPTH], own[_ALT_DEPTH]
        informative, closest = min(own[_INFORMATIVE], _MOST_INDEL_READS), math.inf
        for copies in range(1, len(pls)):
            closest = min(closest, own[_HOM_REF] - own[_HOM_REF + copies])
        by_indels = informative * indel_gaps[1] < closest
        for copies in range(1, len(pls)):
            gap = informative * indel_gaps[copies] if by_indels else max(own[_HOM_REF] - own[_HOM_REF + copies], 0.0)
            pls[copies, position] = 10 * gap + 0.5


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
    """One base for each reference position. A deleted one becomes N, which is never a mismatch."""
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
                informative[offset] = 0
                laid[offset], codes[offset] = _N, _UNLIKE_REFERENCE + _DELETION_QUALITY
        else:
            copy(laid, position, bases, at, length)
            copy(laid_quals, position, quals, at, length)
            own_codes, own_flags = codes[position : position + length], informative[position:]
            own_bases, own_quals, expected = bases[at:], quals[at:], reference[position:]
            for offset in range(len(own_codes)):
                own_codes[offset] = own_quals[offset] + (own_bases[offset] != expected[offset]) * _UNLIKE_REFERENCE
                own_flags[offset] = 1
            at += length
        position += length


@leaf
def _rule_out_indels(
    bases: Bytes, quals: Bytes, reference: Bytes, first: int, longest: int, informative: Bytes
) -> None:
    """Clear `informative` wherever an indel would let the rest of the read fit the reference at least as well."""
    total, at = 0, first
    while at < len(bases):
        at += common_length(bases, at, reference, at, len(bases) - at - 1)
        total += _mismatch_cost(bases, quals, at, reference, at)
        at += 1
    for size in range(-longest, longest + 1):
        inserted, deleted = max(size, 0), max(-size, 0)
        last = min(len(bases) - inserted, len(reference) - deleted) - 1
        straight = shifted = 0
        if size != 0 and total > 0:
            for at in range(max(last + 1, first), len(bases)):
                straight += _mismatch_cost(bases, quals, at, reference, at)
        while size != 0 and last >= first and shifted <= total:
            straight += _mismatch_cost(bases, quals, last, reference, last)
            shifted += _mismatch_cost(bases, quals, last + inserted, reference, last + deleted)
            informative[np.uint64(last)] &= shifted > straight
            last -= 1


@leaf
def _mismatch_cost(bases: Bytes, quals: Bytes, at: int, reference: Bytes, reference_at: int) -> int:
    base, expected = bases[np.uint64(at)], reference[np.uint64(reference_at)]
    return int(np.int64(quals[np.uint64(at)]) * ((base != expected) & (base != _N) & (expected != _N)))
