"""How sure the reads are that a position is hom-ref: the less confident of a model of bases and one of indels."""

import functools
import math
from typing import NamedTuple

import numpy as np
from numba import types

from ligate.caller.active_regions.clipped_read import EVIDENCE, READ, SHORTEST_EVIDENCE, Read, RegionReads, clip_to_span
from ligate.caller.active_regions.windows import Window
from ligate.caller.assembly.trimming import SPAN
from ligate.caller.options import CallerOptions
from ligate.caller.ploidy import PloidyMap
from ligate.caller.sequences.arrays import BYTE_LANES, Cigar, N, Record, Records, Scratch, load_bytes, split_element
from ligate.caller.sequences.simd import (
    add,
    clear,
    copy,
    equal_bits,
    less_bits,
    loader,
    lowest_bit,
    splat,
    store,
    unequal_bits,
    where_equal,
)
from ligate.genotyping.genotypes import Doubles, Indices, Ints, rounded_log10_sum
from ligate.reads.cigar import DELETION, INSERTION
from ligate.reads.clipping import NO_BOUNDARY, adaptor_boundary
from ligate.reads.flags import REVERSE
from ligate_sink.formats.arrays import Bytes
from ligate_sink.jit.kernels import leaf, leaf_kernel

# The columns of the result. From PLS on come the PLs of 1, 2, ... non-reference copies; that of none is 0. QUAL is in
# hundredths, and is NO_QUAL unless a call has taken the row over.
START, END, PLOIDY, DEPTH, ALT_DEPTH, QUAL, PLS = range(7)
NO_QUAL = -1

_IGNORED_QUALITY = 6
_DELETION_QUALITY = 30
_INDEL_ERROR = 10**-4.5
_MOST_INDEL_READS = 40
_SHORT_FRAGMENT = 100
_DELETED = ord("-")

# An element of a pile is coded as its quality, plus this if it is unlike the reference.
_UNLIKE_REFERENCE, _CODES = 256, 512
# Each element adds one vector to its position: its depth and ALT depth, then a log10 likelihood for each number of
# non-reference copies. A high ploidy takes several vectors.
_HOM_REF, _LANES = 2, 8
_SIZES_AT_ONCE = 16
_load_sums, _load_wide = loader(types.float64, _LANES), loader(types.int32, _SIZES_AT_ONCE)


class _Model(NamedTuple):
    scores: Doubles  # For each code, what its element adds.
    indel_gaps: Doubles  # How far one read that rules out indels puts each genotype below hom-ref.


class _Workspace(NamedTuple):
    sums: Doubles
    informative: Ints  # By position, the change in the number of reads that rule out indels.
    reference: Bytes  # The padded span, and then Ns.
    bases: Bytes  # One read, with one base for each position of the reference,
    quals: Bytes
    agreeing: Bytes  # its qualities where it agrees with the reference, and 0 elsewhere,
    counted: Bytes  # and 0 here if the read cannot rule out an indel there.
    read: Records
    cigar: Cigar


class ConfidenceModel:
    """It holds a workspace, so it serves one thread."""

    def __init__(self, ploidy: PloidyMap, options: CallerOptions) -> None:
        self._ploidy = ploidy
        self._longest_indel, self._padding = (
            options.indel_size_to_eliminate_in_ref_model,
            options.assembly_region_padding,
        )
        self._longest_region, self._sums = options.max_assembly_region_size, Scratch(np.float64)

    def pile_up(self, window: Window, prepared: RegionReads, realigned: RegionReads, called: Records) -> Ints:
        """A row for each position of the regions that have reads, and one for each other region.

        Realigned reads speak only for a region's `called` span, and each flank of that is padded and piled on its own.
        """
        regions = window.regions
        has_reads, has_calls = regions["first_read"] < regions["last_read"], called["start"] < called["end"]
        row_at = np.append(0, np.where(has_reads, regions["end"] - regions["start"], 1).cumsum())
        rows = np.empty((row_at[-1], PLS + max([self._ploidy.usual, *self._ploidy.exceptions])), np.int32)
        rows[row_at[:-1]] = 0
        rows[row_at[:-1], QUAL] = NO_QUAL
        for column, name in (START, "start"), (END, "end"), (PLOIDY, "ploidy"):
            rows[row_at[:-1], column] = regions[name]
        left, right = np.empty((2, len(regions)), SPAN)
        left["start"], right["end"] = regions["start"], regions["end"]
        left["end"], right["start"] = (np.where(has_calls, called[edge], regions["end"]) for edge in ("start", "end"))
        for flank in left, right:
            flank["padded_start"] = np.maximum(flank["start"] - self._padding, regions["padded_start"])
            flank["padded_end"] = np.minimum(flank["end"] + self._padding, regions["padded_end"])
        room = self._longest_region + 2 * self._padding + self._longest_indel + 4 * BYTE_LANES
        letters, cigar = tuple(np.zeros((5, room), np.uint8)), np.empty_like(realigned.cigar)
        for reads, spans in (prepared, left), (realigned, called), (prepared, right):
            first_rows, piled = (
                row_at[:-1] + spans["start"] - regions["start"],
                has_reads & (spans["start"] < spans["end"]),
            )
            ploidies = (
                regions["ploidy"] if spans is called else self._ploidy.of(window.contig, spans["start"], spans["end"])
            )
            for ploidy in {self._ploidy.usual, *ploidies[piled].tolist()}:
                model, chosen = _model(ploidy), np.flatnonzero(piled & (ploidies == ploidy))
                sums = self._sums.at_least(self._longest_region * len(model.scores) // _CODES)
                space = _Workspace._make([sums, np.empty(room, np.int32), *letters, np.empty(1, READ), cigar])
                _pile(
                    reads,
                    spans,
                    chosen,
                    first_rows,
                    window.reference,
                    window.origin,
                    self._longest_indel,
                    model,
                    space,
                    rows,
                )
        return rows


@functools.cache
def _model(ploidy: int) -> _Model:
    width = math.ceil((_HOM_REF + ploidy + 1) / _LANES) * _LANES
    scores = Scratch(np.float64).at_least(_CODES * width)[: _CODES * width].reshape(_CODES, width)
    scores[:] = 0
    for quality in range(_IGNORED_QUALITY + 1, _UNLIKE_REFERENCE):
        error = 10 ** (-quality / 10)
        mixtures = _mixtures(math.log10(1 - error), math.log10(error / 3), ploidy)
        scores[quality::_UNLIKE_REFERENCE, : _HOM_REF + ploidy + 1] = (1, 0, *mixtures), (1, 1, *mixtures[::-1])
    per_read = np.array(_mixtures(math.log10(1 - _INDEL_ERROR), math.log10(_INDEL_ERROR), ploidy))
    return _Model(scores.ravel(), per_read[0] - per_read)


def _mixtures(own: float, other: float, ploidy: int) -> list[float]:
    """log10 likelihoods of a read for 0 to `ploidy` copies of the other allele."""
    shares = [math.log10(copies / ploidy) for copies in range(1, ploidy)]
    return [own, *[rounded_log10_sum(own + many, other + few) for few, many in zip(shares, shares[::-1])], other]


@leaf_kernel
def _pile(
    reads: RegionReads,
    spans: Records,
    chosen: Indices,
    first_rows: Indices,
    reference: Bytes,
    origin: int,
    longest_indel: int,
    model: _Model,
    space: _Workspace,
    rows: Ints,
) -> None:
    width = len(model.scores) // _CODES
    for rank in range(len(chosen)):
        region = chosen[rank]
        span = spans[region]
        size, padded = span.end - span.start, span.padded_end - span.padded_start
        clear(space.sums, 0, size * width)
        clear(space.informative, 0, size + 1)
        copy(space.reference, 0, reference, span.padded_start - origin, padded)
        for at in range(padded, padded + longest_indel + _SIZES_AT_ONCE):
            space.reference[at] = N
        for index in range(reads.edges[region], reads.edges[region + 1]):
            read = reads.table[index]
            if read.role == EVIDENCE and read.start < span.end and read.end > span.start:
                _add_read(reads, index, span, longest_indel, model.scores, space)
        _conclude(
            space.sums,
            space.informative,
            model.indel_gaps,
            width,
            span.start,
            rows[first_rows[region] : first_rows[region] + size],
        )


@leaf
def _add_read(
    reads: RegionReads, index: int, span: Record, longest_indel: int, scores: Doubles, space: _Workspace
) -> None:
    read, cigar = reads.table[index], reads.cigar
    if read.start < span.padded_start or read.end > span.padded_end:
        copy(space.cigar, read.cigar_begin, cigar, read.cigar_begin, read.cigar_stop - read.cigar_begin)
        space.read[0] = read
        read, cigar = space.read[0], space.cigar
        clip_to_span(read, cigar, span.padded_start, span.padded_end)
    first, stop = _piled_offsets(read, span.start, span.end)
    if first >= stop or read.stop - read.begin < SHORTEST_EVIDENCE:
        return
    sums, informative, _, bases, quals, agreeing, counted, _, _ = space
    reference, length, width = (
        space.reference[read.start - span.padded_start :],
        read.end - read.start,
        len(scores) // _CODES,
    )
    _lay_out(read, reads.bases, reads.quals, cigar, bases, quals, counted)
    shift, total = read.start - span.start, 0
    for chunk in range(first, length, BYTE_LANES):
        letters, within = load_bytes(bases, chunk), (1 << min(BYTE_LANES, length - chunk)) - 1
        expected = load_bytes(reference, chunk)
        store(agreeing, chunk, where_equal(letters, expected, load_bytes(quals, chunk), splat(letters, 0)))
        unusual = (unequal_bits(letters, expected) | equal_bits(letters, splat(letters, N))) & within
        while unusual:
            at, unusual = chunk + lowest_bit(unusual), unusual & unusual - 1
            for lane in range(0, width if at < stop and bases[at] != reference[at] else 0, _LANES):
                cell, code = (shift + at) * width + lane, _UNLIKE_REFERENCE + quals[at]
                store(sums, cell, add(_load_sums(sums, cell), _load_sums(scores, code * width + lane)))
            quals[at] *= bases[at] != N and bases[at] != _DELETED  # From here on, these are no mismatch.
            total += quals[at] * (reference[at] != N)
    for lane in range(0, width, _LANES):
        cell = (shift + first) * width + lane
        for offset in range(np.uint64(first), np.uint64(stop)):
            store(sums, cell, add(_load_sums(sums, cell), _load_sums(scores, agreeing[offset] * width + lane)))
            cell += width
    # Too near its end, a read would not show an indel.
    stop = min(stop, min(length, read.stop - read.begin + 1) - longest_indel)
    if first < stop:
        _rule_out_indels(
            bases, quals, length, reference, span.padded_end - read.start, first, total, longest_indel, counted
        )
        informative[shift + first] += 1
        informative[shift + stop] -= 1
        for chunk in range(first, stop, BYTE_LANES):
            flags = load_bytes(counted, chunk)
            doubted = less_bits(flags, splat(flags, 1)) & (1 << min(BYTE_LANES, stop - chunk)) - 1
            while doubted:
                at, doubted = shift + chunk + lowest_bit(doubted), doubted & doubted - 1
                informative[at], informative[at + 1] = informative[at] - 1, informative[at + 1] + 1


@leaf
def _conclude(sums: Doubles, changes: Ints, indel_gaps: Doubles, width: int, start: int, rows: Ints) -> None:
    """No genotype may be likelier than hom-ref, and the model whose runner-up is closer to it is taken."""
    reads, ploidy = 0, len(indel_gaps) - 1
    for offset in range(len(rows)):
        row, own = rows[offset], sums[offset * width :]
        row[START], row[END], row[PLOIDY] = start + offset, start + offset + 1, ploidy
        row[DEPTH], row[ALT_DEPTH], row[QUAL] = own[0], own[1], NO_QUAL
        reads += changes[offset]
        informative, closest = min(reads, _MOST_INDEL_READS), math.inf
        for copies in range(1, ploidy + 1):
            closest = min(closest, own[_HOM_REF] - own[_HOM_REF + copies])
        by_indels = informative * indel_gaps[1] < closest
        for copies in range(1, ploidy + 1):
            gap = informative * indel_gaps[copies] if by_indels else max(own[_HOM_REF] - own[_HOM_REF + copies], 0.0)
            row[PLS + copies - 1] = 10 * gap + 0.5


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
    read: Read, bases: Bytes, quals: Bytes, cigar: Cigar, laid: Bytes, laid_quals: Bytes, counted: Bytes
) -> None:
    at, position, ones = read.begin, 0, splat(load_bytes(laid, 0), 1)
    for index in range(read.cigar_begin, read.cigar_stop):
        operator, length = split_element(cigar[index])
        if operator in (INSERTION, DELETION) and position > 0:
            counted[position - 1] = 0
        if operator == DELETION:
            for offset in range(position, position + length):
                laid[offset], laid_quals[offset], counted[offset] = _DELETED, _DELETION_QUALITY, 0
        for offset in range(0, 0 if operator in (INSERTION, DELETION) else length, BYTE_LANES):
            store(laid, position + offset, load_bytes(bases, at + offset))
            store(laid_quals, position + offset, load_bytes(quals, at + offset))
            store(counted, position + offset, ones)
        at += 0 if operator == DELETION else length
        position += 0 if operator == INSERTION else length


@leaf
def _rule_out_indels(
    bases: Bytes,
    quals: Bytes,
    length: int,
    reference: Bytes,
    reference_length: int,
    first: int,
    total: int,
    longest: int,
    counted: Bytes,
) -> None:
    """Clear `counted` wherever an indel would let the rest of the read fit the reference at least as well.

    A fit costs the qualities of its mismatches; `total` is the read's cost as it is. The costs are summed from the
    read's end, with one lane for each size of insertion and of deletion, until all exceed that.
    """
    like = _load_wide(bases, 0)
    zero, unknown, limit = splat(like, 0), splat(like, N), splat(like, total + 1)
    for at in range(length, length + longest + _SIZES_AT_ONCE, _SIZES_AT_ONCE):
        store(quals, at, zero)
    for size in range(1, longest + 1, _SIZES_AT_ONCE):
        inserted, deleted, straight = zero, zero, 0
        sizes = (1 << min(_SIZES_AT_ONCE, longest + 1 - size)) - 1
        for at in range(length - 1, first - 1, -1):
            base, expected, quality = bases[np.uint64(at)], reference[np.uint64(at)], np.int64(quals[np.uint64(at)])
            straight += quality * ((base != expected) & (expected != N))
            ahead = _load_wide(reference, at + size)
            deleted = add(
                deleted,
                where_equal(ahead, unknown, zero, where_equal(ahead, splat(like, base), zero, splat(like, quality))),
            )
            cost = where_equal(_load_wide(bases, at + size), splat(like, expected), zero, _load_wide(quals, at + size))
            inserted = add(inserted, zero if expected == N else cost)
            # An indel is tried only where both sequences still have a base after it.
            may_insert = (1 << min(max(length - at - size, 0), _SIZES_AT_ONCE)) - 1
            may_delete = (1 << min(max(reference_length - at - size, 0), _SIZES_AT_ONCE)) - 1
            as_good = splat(like, straight + 1)
            counted[np.uint64(at)] &= not sizes & (
                less_bits(inserted, as_good) & may_insert | less_bits(deleted, as_good) & may_delete
            )
            if not sizes & (less_bits(inserted, limit) | less_bits(deleted, limit)):
                break
