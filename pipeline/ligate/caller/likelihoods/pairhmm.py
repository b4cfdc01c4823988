"""The PairHMM forward algorithm: how likely each read is, given each haplotype.

Each vector lane holds one read, and lanes never mix, so a result does not depend on the other reads. With a(i) and d(i)
the chances of opening an insertion and a deletion at read base i, e that of extending a gap and s = 1 - a - d, the
usual matrices M, I and D are kept as

    M(i, j)  = emission(i, j) s(i) T(i - 1, j - 1)
    T(i, j)  = M + (1 - e) a(i) / s(i + 1) I' + (1 - e) d(i) / s(i + 1) D'
    I'(i + 1, j) = M + e a(i) / a(i + 1) I'     where I' = I / a
    D'(i, j + 1) = M + e D'                     where D' = D / d

which takes five operations a cell instead of eight. Four haplotype bases are swept down the read at a time, in
registers, and haplotypes that begin alike share the sweeps over their common prefix.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ligate.caller.sequences.arrays import Records, Scratch, common_length, compare, fields
from ligate.caller.sequences.simd import (
    REGISTER_BYTES,
    add,
    clear,
    divide,
    flush_denormals,
    load,
    minimum,
    multiply,
    multiply_add,
    restore_float_mode,
    splat,
    store,
    subtract,
    where_equal,
)
from ligate.genotyping.genotypes import Doubles, Indices
from ligate_sink.formats.arrays import Bytes
from ligate_sink.jit.kernels import kernel, leaf

Floats = NDArray[np.floating[Any]]

# Each of some reads is scored on each of some haplotypes. The results go, as [haplotype, read], from `at` on.
GROUP = fields("first_read", "last_read", "first_haplotype", "last_haplotype", "at")


class Sequences(NamedTuple):
    """Sequence i is bases[begin[i]:stop[i]]."""

    bases: Bytes
    begin: Indices
    stop: Indices


class Qualities(NamedTuple):
    """Parallel to the reads' bases. Gap qualities under 6 count as 6."""

    base: Bytes
    insertion: Bytes
    deletion: Bytes


_SWEEP = 4  # haplotype bases in one sweep
_LOWEST_GAP_QUALITY = 6
_N = 4
_CODES = np.full(256, _N, np.uint8)
_CODES[list(b"ACGT")] = range(_N)

# The vectors kept for each read base: the emissions by haplotype base, then the weights in T and in I'.
_INSERTION_WEIGHT, _DELETION_WEIGHT, _EXTENSION_WEIGHT, _ROW = 5, 6, 7, 8
# The same row before it is worked out.
_BASE, _BASE_ERROR, _INSERTION_OPEN, _DELETION_OPEN = range(4)

# Sums are scaled up to use the whole exponent range.
_SINGLE_SCALE, _DOUBLE_SCALE = 2.0**114, 2.0**920
# GATK rounds the log10 of its scaled sum to float32. The same rounding makes the same likelihoods tie.
_GATK_LOG10_SCALE = math.log10(2.0**120)
_SINGLE_FLOOR = -28 - _GATK_LOG10_SCALE  # under this, GATK too starts again in float64


class PairHmm:
    """Computes likelihoods in float32, and again in float64 where they are too small for that.

    A caller that treats all log10 likelihoods under some bound alike can name it as `exact_above`. If float32 reaches
    that far, what lies beneath is then reported as it comes out, which may be minus infinity.
    """

    def __init__(self, gap_continuation: int = 10, exact_above: float = -math.inf) -> None:
        self._extension = 10 ** (-gap_continuation / 10)
        self._floor = _SINGLE_FLOOR if exact_above < _SINGLE_FLOOR else -math.inf
        errors = 10 ** (-np.arange(256) / 10)
        self._precisions = (
            (errors.astype(np.float32), Scratch(np.float32), _SINGLE_SCALE),
            (errors, Scratch(np.float64), _DOUBLE_SCALE),
        )

    def log10_likelihoods(
        self, reads: Sequences, qualities: Qualities, haplotypes: Sequences, groups: Records
    ) -> Doubles:
        """The groups' results lie end to end."""
        read_counts, haplotype_counts = (
            groups["last_read"] - groups["first_read"],
            groups["last_haplotype"] - groups["first_haplotype"],
        )
        out, lengths = np.full((read_counts * haplotype_counts).sum(), math.nan), reads.stop - reads.begin
        vectors = (int(lengths.max(initial=0)) + 1) * (_ROW + 2 * (int(haplotype_counts.max(initial=0)) + 2))
        for errors, scratch, scale in self._precisions:
            space = scratch.at_least(vectors * REGISTER_BYTES // errors.itemsize)
            floor = self._floor if errors.itemsize == 4 else -math.inf
            if not _forward(reads, qualities, haplotypes, groups, errors, self._extension, scale, floor, space, out):
                break
        return out


@kernel
def _forward(
    reads: Sequences,
    qualities: Qualities,
    haplotypes: Sequences,
    groups: Records,
    errors: Floats,
    extension: float,
    scale: float,
    floor: float,
    space: Floats,
    out: Doubles,
) -> int:
    """Fill in what is NaN in `out`, in the precision of `space`. Returns how many results stay NaN, because they
    overflowed or are under `floor`."""
    lanes, (hap_bases, hap_begin, hap_stop) = REGISTER_BYTES // space.itemsize, haplotypes
    longest = doubtful = 0
    for hap in range(len(hap_begin)):
        longest = max(longest, hap_stop[hap] - hap_begin[hap])
    order, shared = np.empty(len(hap_begin), np.int64), np.empty(len(hap_begin), np.int64)
    slots, by_length = np.empty(longest // _SWEEP + 2, np.int64), np.empty(len(reads.begin), np.int64)
    tally = np.empty(len(space) // (_ROW * lanes) + 2, np.int64)
    mode = flush_denormals()
    for index in range(len(groups)):
        group = groups[index]
        first_hap, hap_count = group.first_haplotype, group.last_haplotype - group.first_haplotype
        read_count = group.last_read - group.first_read
        own = out[group.at : group.at + hap_count * read_count]
        pending = _order_by_length(reads, group.first_read, read_count, own, tally, by_length)
        _plan_sharing(haplotypes, first_hap, order[:hap_count], shared, slots)
        # The longest reads go together, so that the one vector left part empty holds the shortest.
        for stop in range(pending, 0, -lanes):
            chosen = by_length[max(0, stop - lanes) : stop]
            rows = _lay_out_rows(reads, qualities, chosen, errors, space)
            _work_out_rows(space, rows, extension, errors[_LOWEST_GAP_QUALITY])
            columns, column_size = (rows + 1) * _ROW * lanes, (2 * rows + 1) * lanes
            clear(space, columns + slots[0] * column_size, column_size)
            for rank in range(hap_count):
                hap = order[rank]
                length = hap_stop[hap] - hap_begin[hap]
                column = columns + slots[shared[rank]] * column_size
                for done in range(shared[rank] * _SWEEP, length, _SWEEP):
                    following = columns + slots[done // _SWEEP + 1] * column_size
                    _sweep(
                        space,
                        rows,
                        column,
                        following,
                        hap_bases,
                        hap_begin[hap] + done,
                        length - done,
                        extension,
                        scale,
                    )
                    column = following
                for lane in range(len(chosen)):
                    likelihood = math.log10(space[column + 2 * rows * lanes + lane] / (scale * max(length, 1)))
                    if space.itemsize == 4:
                        likelihood = float(np.float32(likelihood + _GATK_LOG10_SCALE) - np.float32(_GATK_LOG10_SCALE))
                    at = (hap - first_hap) * read_count + chosen[lane] - group.first_read
                    if not floor <= likelihood < math.inf:
                        doubtful += 1
                    elif math.isnan(own[at]):
                        own[at] = likelihood
    restore_float_mode(mode)
    return doubtful


@leaf
def _order_by_length(reads: Sequences, first: int, count: int, results: Doubles, tally: Indices, out: Indices) -> int:
    """A counting sort of the reads that lack some result. Returns their number."""
    pending = longest = 0
    for read in range(first, first + count):
        longest = max(longest, reads.stop[read] - reads.begin[read])
    clear(tally, 0, longest + 1)
    for placing in (False, True):
        for read in range(count):
            at = read
            while at < len(results) and not math.isnan(results[at]):
                at += count
            if at < len(results):
                length = reads.stop[first + read] - reads.begin[first + read]
                if placing:
                    out[tally[length]] = first + read
                tally[length] += 1
        for length in range(0 if placing else longest + 1):
            tally[length], pending = pending, pending + tally[length]
    return pending


@leaf
def _plan_sharing(haplotypes: Sequences, first: int, order: Indices, shared: Indices, slots: Indices) -> None:
    """Sort the haplotypes into `order`, where each has its first shared[rank] sweeps in common with the one before.

    The column after s sweeps goes to slots[s]: one of its own if some haplotype resumes there, else slot 0.
    """
    bases, begin, stop = haplotypes
    for rank in range(len(order)):
        hap = first + rank
        while rank > 0 and compare(bases, begin[hap], stop[hap], begin[order[rank - 1]], stop[order[rank - 1]]) < 0:
            order[rank] = order[rank - 1]
            rank -= 1
        order[rank] = hap
    clear(slots, 0, len(slots))
    for rank in range(len(order)):
        hap, other = order[rank], order[max(rank - 1, 0)]
        limit = min(stop[hap] - begin[hap], stop[other] - begin[other]) if rank else 0
        shared[rank] = common_length(bases, begin[hap], bases, begin[other], limit) // _SWEEP
        slots[shared[rank]] = rank + 1


@leaf
def _lay_out_rows(reads: Sequences, qualities: Qualities, chosen: Indices, errors: Floats, space: Floats) -> int:
    """Give each chosen read a lane, with the codes and error rates of its bases. Returns the last one's length."""
    lanes = REGISTER_BYTES // space.itemsize
    rows: int = reads.stop[chosen[len(chosen) - 1]] - reads.begin[chosen[len(chosen) - 1]]
    clear(space, 0, (rows + 1) * _ROW * lanes)
    for lane in range(len(chosen)):
        cell = np.uint64(lane)
        for at in range(np.uint64(reads.begin[chosen[lane]]), np.uint64(reads.stop[chosen[lane]])):
            space[cell + np.uint64(_BASE * lanes)] = _CODES[reads.bases[at]]
            space[cell + np.uint64(_BASE_ERROR * lanes)] = errors[qualities.base[at]]
            space[cell + np.uint64(_INSERTION_OPEN * lanes)] = errors[qualities.insertion[at]]
            space[cell + np.uint64(_DELETION_OPEN * lanes)] = errors[qualities.deletion[at]]
            cell += np.uint64(_ROW * lanes)
    return rows


@leaf
def _work_out_rows(space: Floats, rows: int, extension: float, widest_gap: float) -> None:
    """Turn each read base's code and error rates into emissions and weights. Past a read's end the rates are 0.

    A read's last row leaves its result, M + I, in I', and the rows after that carry it down unchanged.
    """
    lanes = REGISTER_BYTES // space.itemsize
    like = load(space, 0)
    zero, one, third, n = splat(like, 0.0), splat(like, 1.0), splat(like, 1 / 3), splat(like, float(_N))
    extend, close, widest = splat(like, extension), splat(like, 1 - extension), splat(like, widest_gap)
    next_insertion, next_stay = zero, one
    for row in range(rows - 1, -1, -1):
        at = row * _ROW * lanes
        base, error = load(space, at + _BASE * lanes), load(space, at + _BASE_ERROR * lanes)
        insertion = minimum(load(space, at + _INSERTION_OPEN * lanes), widest)
        deletion = minimum(load(space, at + _DELETION_OPEN * lanes), widest)
        stay = subtract(one, add(insertion, deletion))
        entry = where_equal(insertion, zero, zero, stay if row else close)
        right = multiply(subtract(one, error), entry)
        wrong = where_equal(base, n, right, multiply(multiply(error, third), entry))
        for code in range(_N):
            store(space, at + code * lanes, where_equal(base, splat(like, code), right, wrong))
        store(space, at + _N * lanes, right)
        leave = divide(close, next_stay)
        store(space, at + _INSERTION_WEIGHT * lanes, multiply(insertion, leave))
        store(space, at + _DELETION_WEIGHT * lanes, multiply(deletion, leave))
        weight = where_equal(next_insertion, zero, insertion, divide(multiply(extend, insertion), next_insertion))
        store(space, at + _EXTENSION_WEIGHT * lanes, where_equal(insertion, zero, one, weight))
        next_insertion, next_stay = insertion, stay


@leaf
def _sweep(
    space: Floats, rows: int, before: int, after: int, hap: Bytes, at: int, left: int, extension: float, scale: float
) -> None:
    """Advance the column at `before` over hap[at:at + 4], of which `left` or more are real, into `after`.

    A column holds T and the next D' for each row, and then the sum of the last row so far.
    """
    lanes = REGISTER_BYTES // space.itemsize
    code0, code1 = _CODES[hap[at]] * lanes, _CODES[hap[at + min(1, left - 1)]] * lanes
    code2, code3 = _CODES[hap[at + min(2, left - 1)]] * lanes, _CODES[hap[at + min(3, left - 1)]] * lanes
    like = load(space, 0)
    extend = splat(like, extension)
    t = t0 = t1 = t2 = splat(like, scale)
    i0 = i1 = i2 = i3 = splat(like, 0.0)
    for row in range(rows):
        table, cell = row * _ROW * lanes, 2 * row * lanes
        m0, m1 = multiply(load(space, table + code0), t), multiply(load(space, table + code1), t0)
        m2, m3 = multiply(load(space, table + code2), t1), multiply(load(space, table + code3), t2)
        t, d0 = load(space, before + cell), load(space, before + cell + lanes)
        d1 = multiply_add(extend, d0, m0)
        d2 = multiply_add(extend, d1, m1)
        d3 = multiply_add(extend, d2, m2)
        store(space, after + cell + lanes, multiply_add(extend, d3, m3))
        inserted, deleted = (
            load(space, table + _INSERTION_WEIGHT * lanes),
            load(space, table + _DELETION_WEIGHT * lanes),
        )
        t0 = multiply_add(inserted, i0, multiply_add(deleted, d0, m0))
        t1 = multiply_add(inserted, i1, multiply_add(deleted, d1, m1))
        t2 = multiply_add(inserted, i2, multiply_add(deleted, d2, m2))
        store(space, after + cell, multiply_add(inserted, i3, multiply_add(deleted, d3, m3)))
        extended = load(space, table + _EXTENSION_WEIGHT * lanes)
        i0, i1 = multiply_add(extended, i0, m0), multiply_add(extended, i1, m1)
        i2, i3 = multiply_add(extended, i2, m2), multiply_add(extended, i3, m3)
    total = add(load(space, before + 2 * rows * lanes), i0)
    total = add(total, i1) if left > 1 else total
    total = add(total, i2) if left > 2 else total
    store(space, after + 2 * rows * lanes, add(total, i3) if left > 3 else total)
