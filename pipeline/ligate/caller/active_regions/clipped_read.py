"""One read of a region, as a record that compiled code clips in place. Its bases and CIGAR lie in shared arrays."""

from typing import NamedTuple

import numpy as np

from ligate.caller.sequences.arrays import Cigar, Record, Records, fields
from ligate.genotyping.genotypes import Indices
from ligate.reads.cigar import DELETION, INSERTION
from ligate_sink.formats.arrays import Bytes
from ligate_sink.jit.kernels import leaf

# A read's role. One that is set aside gets no likelihoods, but counts in a site's depth and mapping quality.
EVIDENCE, SET_ASIDE, DISCARDED = range(3)
SHORTEST_EVIDENCE = 10
NOT_COVERED = -1

READ = fields(
    "start",  # On the reference, half-open.
    "end",
    "begin",  # In `bases` and `quals`, half-open.
    "stop",
    "origin",  # Where the first base of the BAM record would lie in `bases`.
    "cigar_begin",  # In `cigar`, half-open. Only M, I and D occur.
    "cigar_stop",
    "clipped_left",  # Bases lost at each end, the record's own hard clips included.
    "clipped_right",
    "role",
    "sample",
    "flag",
    "mapq",
    "mate_start",
    "template_length",
    "source",  # Its row in the window's batch.
)
Read = Record


class RegionReads(NamedTuple):
    """Each region's own copy of its reads."""

    table: Records  # Of READ.
    edges: Indices
    bases: Bytes  # ASCII ACGTN.
    quals: Bytes
    cigar: Cigar


@leaf
def offset_at(read: Read, cigar: Cigar, position: int) -> tuple[int, bool]:
    """The offset of the base at a reference position, and whether that position is deleted.

    Within a deletion it is the offset of the next base. Outside the read it is NOT_COVERED.
    """
    offset, left = 0, position - read.start
    if left >= 0:
        for index in range(read.cigar_begin, read.cigar_stop):
            operator, length = cigar[index] & 15, np.int64(cigar[index] >> 4)
            if operator != INSERTION:
                if left < length:
                    return (offset, True) if operator == DELETION else (offset + left, False)
                left -= length
            if operator != DELETION:
                offset += int(length)
    return NOT_COVERED, False


@leaf
def clip_ends(read: Read, cigar: Cigar, left: int, right: int) -> None:
    """Hard-clip so many bases from each end, and any deletion that this leaves at an end."""
    read.clipped_left += left
    read.clipped_right += right
    read.begin += left
    read.stop -= right
    if read.begin >= read.stop:
        read.stop, read.end, read.cigar_stop = read.begin, read.start, read.cigar_begin
        return
    while left > 0 or cigar[read.cigar_begin] & 15 == DELETION:
        left, covered, emptied = _shorten(cigar, read.cigar_begin, left)
        read.start += covered
        read.cigar_begin += emptied
    while right > 0 or cigar[read.cigar_stop - 1] & 15 == DELETION:
        right, covered, emptied = _shorten(cigar, read.cigar_stop - 1, right)
        read.end -= covered
        read.cigar_stop -= emptied


@leaf
def clip_to_span(read: Read, cigar: Cigar, start: int, end: int) -> None:
    """Hard-clip what is aligned outside a span. A read that does not reach the span is left empty."""
    length = read.stop - read.begin
    left = right = 0
    if read.end <= start or read.start >= end:
        left = length
    else:
        if read.start < start:
            offset, deleted = offset_at(read, cigar, start - 1)
            left = offset if deleted else offset + 1
        if read.end > end:
            right = length - offset_at(read, cigar, end)[0]
    clip_ends(read, cigar, left, right)


@leaf
def _shorten(cigar: Cigar, index: int, bases: int) -> tuple[int, int, int]:
    """Take up to `bases` from one element: the bases still to take, the reference lost, and 1 if nothing is left."""
    operator, length = cigar[index] & 15, int(np.int64(cigar[index] >> 4))
    if operator == DELETION:
        return bases, length, 1
    taken = min(bases, length)
    cigar[index] -= taken << 4
    return bases - taken, 0 if operator == INSERTION else taken, 1 if taken == length else 0
