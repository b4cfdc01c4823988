"""Aligns haplotypes to the reference, end to end and with their indels leftmost."""

import numpy as np

from ligate.caller.active_regions.windows import Window
from ligate.caller.assembly.haplotypes import Haplotypes
from ligate.caller.sequences.arrays import Cigar, N, Records, common_length, grown, split_element
from ligate.caller.sequences.left_align import left_align
from ligate.caller.sequences.simd import copy
from ligate.caller.sequences.smith_waterman import HAPLOTYPE_TO_REFERENCE, Scoring, align, cigar_room
from ligate.reads.cigar import DELETION, INSERTION, MATCH, SOFT_CLIP
from ligate_sink.formats.arrays import Bytes
from ligate_sink.jit.kernels import kernel, leaf

_FLANK = 10  # Ns on both sides pin the ends together.
# Of the bases that a haplotype shares with the reference at either end, only so many are aligned. A gap that could
# slide further is moved on by left-alignment, and only one of over 700 bases would cost more than leaving them out.
_MARGIN = 30


def align_haplotypes(window: Window, haplotypes: Haplotypes) -> Haplotypes:
    """Give a CIGAR to each haplotype that has none. One whose alignment does not span the reference is dropped."""
    table, _, bases, cigar = haplotypes
    longest = int(np.maximum(table["end"] - table["start"], table["stop"] - table["begin"]).max(initial=0))
    flanked = np.full((2, longest + 2 * _FLANK), N, np.uint8)
    cigar = _align_all(table, bases, cigar, window.reference, window.origin, HAPLOTYPE_TO_REFERENCE, *flanked)
    return haplotypes._replace(cigar=cigar).take(table["cigar_stop"] > table["cigar_begin"])


@kernel
def _align_all(
    table: Records,
    bases: Bytes,
    cigar: Cigar,
    reference: Bytes,
    origin: int,
    scoring: Scoring,
    target: Bytes,
    query: Bytes,
) -> Cigar:
    used, found = len(cigar), np.empty(cigar_room(len(query)), np.uint32)
    for index in range(len(table)):
        haplotype = table[index]
        if haplotype.cigar_stop > haplotype.cigar_begin:
            continue
        ref, own = reference[haplotype.start - origin : haplotype.end - origin], bases[haplotype.begin : haplotype.stop]
        cigar = grown(cigar, used + 2 * len(found) + 8)
        haplotype.cigar_begin = used
        if len(ref) == len(own) and _is_plainly_ungapped(ref, own):
            cigar[used] = len(ref) << 4 | MATCH
            used += 1
        else:
            left, right = _skipped_ends(ref, own)
            n, m = _flank(target, ref, left, right), _flank(query, own, left, right)
            offset, count = align(target[:n], query[:m], scoring, found)
            used += 0 if offset else _unflank(found[:count], ref, own, left, right, cigar[used:])
        haplotype.cigar_stop = used
    return cigar[:used]


@leaf
def _is_plainly_ungapped(ref: Bytes, own: Bytes) -> bool:
    """Two mismatches lose 700 points. Two gaps lose 720 or more; one gap, with a flank out of step, 810 or more."""
    mismatches = unknown = 0
    for at in range(len(ref)):
        mismatches += ref[at] != own[at]
        unknown += ref[at] == N
    return mismatches == 0 or (mismatches <= 2 and unknown == 0)


@leaf
def _skipped_ends(ref: Bytes, own: Bytes) -> tuple[int, int]:
    shorter = min(len(ref), len(own))
    prefix, suffix = common_length(ref, 0, own, 0, shorter), 0
    while prefix + suffix < shorter and ref[np.uint64(len(ref) - 1 - suffix)] == own[np.uint64(len(own) - 1 - suffix)]:
        suffix += 1
    return max(prefix - _MARGIN, 0), max(suffix - _MARGIN, 0)


@leaf
def _flank(out: Bytes, bases: Bytes, left: int, right: int) -> int:
    """Returns the length with the flanks."""
    stop = _FLANK + len(bases) - left - right
    copy(out, _FLANK, bases, left, stop - _FLANK)
    for at in range(stop, stop + _FLANK):
        out[at] = N
    return stop + _FLANK


@leaf
def _unflank(flanked: Cigar, ref: Bytes, own: Bytes, left: int, right: int, out: Cigar) -> int:
    """Put the skipped ends in place of the flanks, and left-align. Returns the number of elements, or 0 on failure."""
    cigar, stop = out[1:], _FLANK + len(own) - left - right  # One place is left for a leading deletion.
    cigar[0], count, consumed, covered = left << 4 | MATCH, 1 if left else 0, 0, left + right
    for index in range(len(flanked)):
        operator, length = split_element(flanked[index])
        if operator == SOFT_CLIP:
            return 0
        if operator == DELETION:
            inside = length if _FLANK <= consumed <= stop else 0
        else:
            inside = min(consumed + length, stop) - max(consumed, _FLANK)
            consumed += length
        if inside > 0:
            count = _append(cigar, count, operator, inside)
            covered += inside if operator != INSERTION else 0
    if covered != len(ref):
        return 0
    count, leading, trailing = left_align(
        cigar, _append(cigar, count, MATCH, right) if right else count, ref, 0, own, 0
    )
    out[0], cigar[count] = leading << 4 | DELETION, trailing << 4 | DELETION
    count += (leading > 0) + (trailing > 0)
    copy(out, 0, out, leading == 0, count)
    return count


@leaf
def _append(cigar: Cigar, count: int, operator: int, length: int) -> int:
    if count and cigar[count - 1] & 15 == operator:
        cigar[count - 1] += length << 4
        return count
    cigar[count] = length << 4 | operator
    return count + 1
