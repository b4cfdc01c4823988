"""Smith-Waterman alignment with affine gaps, breaking ties as GATK does.

Only a band of diagonals is filled, one vector of diagonals at a time. The best score inside a narrow band shows how
far any alignment as good could stray; if that is beyond the band, a band that wide is filled. Every optimal alignment
then lies inside it, so the result, ties included, is that of the full matrix.

Cell (i, j) has consumed i target bases and j query bases, and lies on diagonal i - j.
"""

from typing import NamedTuple

import numpy as np
from numba import types

from ligate.caller.sequences.arrays import BYTE_LANES, Cigar, load_bytes
from ligate.caller.sequences.simd import (
    add,
    loader,
    maximum,
    multiply,
    shifter,
    splat,
    splat_last,
    store,
    subtract,
    unequal_bits,
    where_equal,
)
from ligate.genotyping.genotypes import Ints
from ligate.reads.cigar import DELETION, INSERTION, MATCH, SOFT_CLIP
from ligate_sink.formats.arrays import Bytes
from ligate_sink.jit.kernels import leaf, routine


class Scoring(NamedTuple):
    """A gap of n bases scores gap_open + (n - 1) * gap_extend, and gap_open must not exceed gap_extend.

    With free ends, both sequences may overhang at no cost, and the query's overhang is soft-clipped.
    Otherwise both start together and the whole query is aligned; only the rest of the target is free.
    """

    match: int
    mismatch: int
    gap_open: int
    gap_extend: int
    free_ends: int


DANGLING_END_TO_REFERENCE = Scoring(25, -50, -110, -6, free_ends=0)
HAPLOTYPE_TO_REFERENCE = Scoring(200, -150, -260, -11, free_ends=1)
READ_TO_HAPLOTYPE = Scoring(10, -15, -30, -5, free_ends=1)

_LANES = 16
_LANE_NUMBERS = np.arange(_LANES, dtype=np.int32)
_IMPOSSIBLE = -(2**29)
_FIRST_SLACK = 3  # diagonals on either side of those that the lengths alone call for
_load = loader(types.int32, _LANES)
_up_1, _up_2, _up_4, _up_8, _up_15 = (shifter(places) for places in (1, 2, 4, 8, 15))


@leaf
def cigar_room(query_length: int) -> int:
    """The most elements that an alignment can have."""
    return 2 * query_length + 3


@routine
def align(target: Bytes, query: Bytes, scoring: Scoring, cigar: Cigar) -> tuple[int, int]:
    """Align two sequences that are not empty. Returns the offset in the target and the number of CIGAR elements."""
    n, m = len(target), len(query)
    if scoring.free_ends:
        offset, loss = _best_without_gaps(target, query, scoring)
        if offset >= 0 and loss < -scoring.gap_open:
            cigar[0] = m << 4 | MATCH
            return offset, 1
    spread = n - m if scoring.free_ends else 0
    low, high = min(spread, 0) - _FIRST_SLACK, max(spread, 0) + _FIRST_SLACK
    while True:
        width = (high - low + _LANES) // _LANES * _LANES
        low -= (width - (high - low + 1)) // 2
        scores = np.empty((m + 3) * width + m + _LANES, np.int32)
        _fill_band(target, query, scoring, low, width, scores)
        i, j, best = _best_end(n, m, scoring.free_ends, low, width, scores)
        # Each diagonal beyond 0 and n - m forgoes one more match; without free ends, one above 0 takes a deletion.
        loss = m * scoring.match - best
        lowest, highest = -(loss // scoring.match), n - m + loss // scoring.match
        if not scoring.free_ends:
            highest = min(highest, (loss + scoring.gap_open) // -scoring.gap_extend + 1)
        lowest, highest = max(lowest, -m), min(max(highest, 0), n)
        if low <= lowest and highest < low + width:
            return _trace_back(target, query, scoring, low, width, scores, i, j, cigar)
        low, high = lowest, highest


@leaf
def _best_without_gaps(target: Bytes, query: Bytes, scoring: Scoring) -> tuple[int, int]:
    """Most reads fit their haplotype with one mismatch or none, which costs less than any gap.

    Returns the last offset at which the whole query fits best so, and the points that it loses. The offset is negative
    if there is none, or if the query might do as well by overhanging an end.
    """
    n, m = len(target), len(query)
    found, fewest = -1, 2
    for offset in range(n - m, -1, -1):
        mismatches = _count_mismatches(target, offset, query, 0, m, fewest)
        if mismatches < fewest:
            found, fewest = offset, mismatches
            if fewest == 0:
                return found, 0
    loss = scoring.match - scoring.mismatch
    for overhang in range(1, loss // scoring.match + 1 if found >= 0 else 0):
        length = max(m - overhang, 0)
        if not _count_mismatches(target, 0, query, m - length, length, 1):
            found = -1
        if not _count_mismatches(target, n - length, query, 0, length, 1):
            found = -1
    return found, loss


@leaf
def _count_mismatches(first: Bytes, first_at: int, second: Bytes, second_at: int, length: int, enough: int) -> int:
    """The count stops once it is `enough`."""
    count = done = 0
    while done < length and count < enough:
        if length >= BYTE_LANES:
            at = min(done, length - BYTE_LANES)
            differing = unequal_bits(load_bytes(first, first_at + at), load_bytes(second, second_at + at)) >> done - at
            count += (differing != 0) + (differing & differing - 1 != 0)
            done += BYTE_LANES
        else:
            count += first[first_at + done] != second[second_at + done]
            done += 1
    return count


@leaf
def _border(scoring: Scoring, consumed: int) -> int:
    """The score of having consumed bases of one sequence only."""
    return 0 if scoring.free_ends or consumed == 0 else scoring.gap_open + (consumed - 1) * scoring.gap_extend


@leaf
def _fill_band(target: Bytes, query: Bytes, scoring: Scoring, low: int, width: int, scores: Ints) -> None:
    """Set scores[j * width + i - j - low] to the best score of cell (i, j). The rest of `scores` is scratch."""
    m = len(query)
    insertions = (m + 1) * width  # by diagonal, the score of inserting the next query base
    letters = insertions + width + _LANES  # the target, from position `low` on
    for x in range(m + width):
        scores[letters + x] = target[x + low] if 0 <= x + low < len(target) else -1
    for x in range(width):
        scores[x] = _border(scoring, x + low) if x + low >= 0 else _IMPOSSIBLE
        scores[insertions + x] = scores[x] + scoring.gap_open
    lanes = _load(_LANE_NUMBERS, 0)
    impossible, step = splat(lanes, _IMPOSSIBLE), splat(lanes, _LANES)
    match, mismatch = splat(lanes, scoring.match), splat(lanes, scoring.mismatch)
    gap_open, gap_extend = splat(lanes, scoring.gap_open), splat(lanes, scoring.gap_extend)
    first_ramp, ramp_step = multiply(lanes, gap_extend), multiply(step, gap_extend)
    store(scores, insertions + width, impossible)
    for j in range(1, m + 1):
        letter, border = splat(lanes, query[j - 1]), splat(lanes, _border(scoring, j))
        border_lane = splat(lanes, -j - low)
        carried, ramp = impossible, first_ramp
        for x in range(0, width, _LANES):
            pair = where_equal(_load(scores, letters + j - 1 + x), letter, match, mismatch)
            inserted = _up_15(_load(scores, insertions + x), _load(scores, insertions + x + _LANES))
            best = maximum(add(_load(scores, (j - 1) * width + x), pair), inserted)
            best = where_equal(lanes, border_lane, border, best)
            # Deletions run along the lanes: with their extension taken out, the best is a running maximum.
            running = subtract(best, ramp)
            running = maximum(running, _up_1(impossible, running))
            running = maximum(running, _up_2(impossible, running))
            running = maximum(running, _up_4(impossible, running))
            running = maximum(maximum(running, carried), _up_8(impossible, running))
            best = maximum(best, add(running, add(ramp, subtract(gap_open, gap_extend))))
            store(scores, j * width + x, best)
            store(scores, insertions + x, maximum(add(best, gap_open), add(inserted, gap_extend)))
            carried, ramp, border_lane = splat_last(running), add(ramp, ramp_step), subtract(border_lane, step)


@leaf
def _best_end(n: int, m: int, free_ends: int, low: int, width: int, scores: Ints) -> tuple[int, int, int]:
    """The cell (i, j) where the alignment ends, and its score."""
    end_i, end_j, best = 0, m, _IMPOSSIBLE
    for i in range(max(1, m + low), min(n + 1, m + low + width)):
        score = scores[m * width + i - m - low]
        if score >= best:
            end_i, best = i, score
    if free_ends:
        for j in range(max(1, n - low - width + 1), min(m, n - low) + 1):
            score = scores[j * width + n - j - low]
            if score > best or (score == best and abs(n - j) < abs(end_i - end_j)):
                end_i, end_j, best = n, j, score
    return end_i, end_j, best


@leaf
def _trace_back(
    target: Bytes, query: Bytes, scoring: Scoring, low: int, width: int, scores: Ints, i: int, j: int, cigar: Cigar
) -> tuple[int, int]:
    """Follow the scores back from cell (i, j), preferring a match, then the longest insertion, then deletion."""
    count = 0
    if j < len(query):
        cigar[0], count = (len(query) - j) << 4 | SOFT_CLIP, 1
    while j > 0 or (i > 0 and not scoring.free_ends):
        if j == 0:
            operator, length = DELETION, i
        elif i == 0:
            operator, length = SOFT_CLIP if scoring.free_ends else INSERTION, j
        else:
            x = i - j - low
            cell = j * width + x
            score = scores[cell]
            operator, length = MATCH, 1
            if score != scores[cell - width] + (scoring.match if target[i - 1] == query[j - 1] else scoring.mismatch):
                score -= scoring.gap_open - scoring.gap_extend
                for gap in range(1, min(i, x) + 1):
                    if score == scores[cell - gap] + gap * scoring.gap_extend:
                        operator, length = DELETION, gap
                for gap in range(1, min(j + 1, width - x)):
                    if score == scores[cell - gap * (width - 1)] + gap * scoring.gap_extend:
                        operator, length = INSERTION, gap
        if count and cigar[count - 1] & 15 == operator:
            cigar[count - 1] += length << 4
        else:
            cigar[count] = length << 4 | operator
            count += 1
        if operator != DELETION:
            j -= length
        if operator in (MATCH, DELETION):
            i -= length
    for front in range(count // 2):
        cigar[front], cigar[count - 1 - front] = cigar[count - 1 - front], cigar[front]
    return i, count
