"""Moving the indels of an alignment as far left as they go, for compiled code."""

from ligate.caller.sequences.arrays import Cigar, split_element
from ligate.reads.cigar import DELETION, INSERTION, MATCH, SOFT_CLIP
from ligate_sink.formats.arrays import Bytes
from ligate_sink.jit.kernels import leaf


@leaf
def left_align(
    cigar: Cigar, count: int, reference: Bytes, reference_at: int, read: Bytes, read_at: int
) -> tuple[int, int, int]:
    """Rewrite cigar[:count] (M, I, D and S; with room for 2 * count + 2) with every indel leftmost.

    The first aligned base is reference[reference_at], and the read starts at read[read_at]. Indels that meet fuse,
    a deletion before an insertion. Deletions that end up at either end are removed.
    Returns the new count, and the lengths of the leading and trailing deletions removed.
    """
    # The pending indel replaces reference[reference_at:][:deleted] with read[read_at:][:inserted].
    deleted, inserted = 0, 0
    for index in range(count):
        operator, length = split_element(cigar[index])
        reference_at += length if operator in (MATCH, DELETION) else 0
        read_at += length if operator != DELETION else 0
    room = 2 * count + 2
    front = room  # the result grows leftwards in cigar[front:room]
    for index in range(count - 1, -1, -1):
        operator, length = split_element(cigar[index])
        if operator == DELETION:
            reference_at, deleted = reference_at - length, deleted + length
            continue
        if operator == INSERTION:
            read_at, inserted = read_at - length, inserted + length
            continue
        if deleted or inserted:
            after, shift = 0, 0
            while deleted and inserted and reference[reference_at + deleted - 1] == read[read_at + inserted - 1]:
                deleted, inserted, after = deleted - 1, inserted - 1, after + 1
            while deleted and inserted and reference[reference_at - shift] == read[read_at - shift]:
                deleted, inserted, shift = deleted - 1, inserted - 1, shift - 1
            movable = length if operator == MATCH else 0
            while (
                shift < movable
                and reference[reference_at - shift - 1] == read[read_at - shift - 1]
                and reference[reference_at - shift + deleted - 1] == read[read_at - shift + inserted - 1]
            ):
                shift, after = shift + 1, after + 1
            front = _prepend(cigar, front, room, MATCH, after)
            if operator != MATCH or shift < movable:
                front = _prepend(cigar, front, room, INSERTION, inserted)
                front = _prepend(cigar, front, room, DELETION, deleted)
                front = _prepend(cigar, front, room, MATCH, -shift)
                deleted, inserted = 0, 0
            front = _prepend(cigar, front, room, operator, length - max(shift, 0))
        else:
            front = _prepend(cigar, front, room, operator, length)
        reference_at -= length if operator == MATCH else 0
        read_at -= length
    front = _prepend(cigar, front, room, INSERTION, inserted)
    front = _prepend(cigar, front, room, DELETION, deleted)
    return _drop_end_deletions(cigar, front, room)


@leaf
def _prepend(cigar: Cigar, front: int, room: int, operator: int, length: int) -> int:
    if length <= 0:
        return front
    if front < room and cigar[front] & 15 == operator:
        cigar[front] += length << 4
        return front
    cigar[front - 1] = length << 4 | operator
    return front - 1


@leaf
def _drop_end_deletions(cigar: Cigar, front: int, room: int) -> tuple[int, int, int]:
    """Move cigar[front:room] to the start, leaving out deletions with no match on one side."""
    last = room - 1
    while last > front and cigar[last] & 15 in (SOFT_CLIP, INSERTION):
        last -= 1
    count, leading, trailing, matched = 0, 0, 0, False
    for index in range(front, room):
        operator, length = split_element(cigar[index])
        if operator == DELETION and not matched:
            leading += length
        elif operator == DELETION and index == last:
            trailing += length
        else:
            cigar[count] = cigar[index]
            count += 1
            matched = matched or operator == MATCH
    return count, leading, trailing
