"""Aligns haplotypes to the reference, end to end and with their indels leftmost."""

import numpy as np

from ligate.caller.active_regions.windows import Window
from ligate.caller.assembly.haplotypes import Haplotypes
from ligate.caller.sequences.arrays import Cigar, N, Records, grown, split_element
from ligate.caller.sequences.left_align import left_align
from ligate.caller.sequences.simd import copy
from ligate.caller.sequences.smith_waterman import HAPLOTYPE_TO_REFERENCE, Scoring, align, cigar_room
from ligate.reads.cigar import DELETION, INSERTION, MATCH, SOFT_CLIP
from ligate_sink.formats.arrays import Bytes
from ligate_sink.jit.kernels import kernel, leaf

_FLANK = 10  # Ns on both sides pin the ends together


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
        n, m = haplotype.end - haplotype.start, haplotype.stop - haplotype.begin
        _flank(target, reference, haplotype.start - origin, n)
        _flank(query, bases, haplotype.begin, m)
        cigar = grown(cigar, used + 2 * len(found) + 4)
        haplotype.cigar_begin = used
        if n == m and _is_plainly_ungapped(target, query, n):
            cigar[used] = n << 4 | MATCH
            used += 1
        else:
            offset, count = align(target[: n + 2 * _FLANK], query[: m + 2 * _FLANK], scoring, found)
            used += 0 if offset else _unflank(found[:count], target, query, n, m, cigar[used:])
        haplotype.cigar_stop = used
    return cigar[:used]


@leaf
def _flank(out: Bytes, bases: Bytes, begin: int, length: int) -> None:
    copy(out, _FLANK, bases, begin, length)
    for at in range(_FLANK + length, 2 * _FLANK + length):
        out[at] = N


@leaf
def _is_plainly_ungapped(target: Bytes, query: Bytes, length: int) -> bool:
    """Two mismatches lose 700 points. Two gaps lose 720 or more; one gap, with a flank out of step, 810 or more."""
    mismatches = unknown = 0
    for at in range(np.uint64(_FLANK), np.uint64(_FLANK + length)):
        mismatches += target[at] != query[at]
        unknown += target[at] == N
    return mismatches == 0 or (mismatches <= 2 and unknown == 0)


@leaf
def _unflank(flanked: Cigar, target: Bytes, query: Bytes, n: int, m: int, out: Cigar) -> int:
    """Cut the flanks off an alignment and left-align it. Returns the number of elements: 0 unless it spans all `n`."""
    cigar = out[1:]  # one place is left for a leading deletion
    count = consumed = covered = 0
    for index in range(len(flanked)):
        operator, length = split_element(flanked[index])
        if operator == SOFT_CLIP:
            return 0
        if operator == DELETION:
            inside = length if _FLANK <= consumed <= _FLANK + m else 0
        else:
            inside = min(consumed + length, _FLANK + m) - max(consumed, _FLANK)
            consumed += length
        if inside > 0:
            cigar[count] = inside << 4 | operator
            count += 1
            covered += inside if operator != INSERTION else 0
    if covered != n:
        return 0
    count, leading, trailing = left_align(cigar, count, target, _FLANK, query, _FLANK)
    out[0], cigar[count] = leading << 4 | DELETION, trailing << 4 | DELETION
    count += (leading > 0) + (trailing > 0)
    copy(out, 0, out, leading == 0, count)
    return count
