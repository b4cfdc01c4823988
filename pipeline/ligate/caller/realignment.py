"""Places each read on the reference by way of the haplotype that explains it best."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ligate.caller.assembly.assembler import Haplotype
from ligate.caller.clipped_read import EVIDENCE, Cigar, RegionReads
from ligate.caller.left_align import left_align
from ligate.caller.smith_waterman import Alignments
from ligate.reads.cigar import DELETION, INSERTION, MATCH, SOFT_CLIP
from ligate_sink.formats.arrays import Bytes
from ligate_sink.jit.kernels import kernel, leaf

_ENDLESS_MATCH = 1 << 30 | MATCH  # Ends each haplotype's CIGAR, so that no walk along it runs off.


def realign(
    reads: RegionReads,
    alignments: Alignments,
    haplotypes: Sequence[Haplotype],
    best: NDArray[np.int64],
    reference: Bytes,
    start: int,
) -> RegionReads:
    """`alignments` are to the `best` haplotypes, which begin at `start` as `reference` does. The table is changed."""
    elements: list[int] = []
    element_at = []
    for haplotype in haplotypes:
        element_at.append(len(elements))
        elements += haplotype.cigar
        elements.append(_ENDLESS_MATCH)
    longest = max([len(haplotype.cigar) for haplotype in haplotypes])
    cigar = np.empty(4 * (len(alignments.cigar) + len(best) * (longest + 2)), np.uint32)
    hap_cigar, hap_cigar_at = np.array(elements, np.uint32), np.array(element_at)[best]
    _project(reads.table, reads.bases, *alignments, hap_cigar, hap_cigar_at, reference, start, cigar)
    return RegionReads(reads.table, reads.bases, reads.quals, cigar)


@kernel
def _project(
    table: NDArray[Any],
    bases: Bytes,
    offset: NDArray[np.int64],
    to_haplotype: Cigar,
    to_haplotype_begin: NDArray[np.int64],
    to_haplotype_end: NDArray[np.int64],
    to_reference: Cigar,
    to_reference_at: NDArray[np.int64],
    reference: Bytes,
    start: int,
    cigar: Cigar,
) -> None:
    used = 0
    for index in range(len(offset)):
        read = table[index]
        if read.role != EVIDENCE:
            continue
        own = to_haplotype[to_haplotype_begin[index] : to_haplotype_end[index]]
        out = cigar[used:]
        position, count = _compose(own, offset[index], to_reference[to_reference_at[index] :], out)
        if count > 1:
            count, deleted, _ = left_align(out, count, reference, position, bases, read.begin)
            position += deleted
        read.start = read.end = start + position
        for element in range(count):
            read.end += 0 if out[element] & 15 == INSERTION else out[element] >> 4
        read.cigar_begin, read.cigar_stop = used, used + count
        used += count


@leaf
def _compose(to_haplotype: Cigar, offset: int, to_reference: Cigar, out: Cigar) -> tuple[int, int]:
    """Chain two alignments. Returns where the read starts on the reference, and the number of elements.

    As in GATK, a read that starts right after a deletion is placed at the deletion's start.
    """
    position = index = 0
    operator, left = MATCH, 0
    while offset > 0:
        operator, left = _split(to_reference[index])
        index += 1
        step = left if operator == DELETION else min(left, offset)
        position += 0 if operator == INSERTION else step
        offset -= 0 if operator == DELETION else step
        left -= step
    count = 0
    for element in range(len(to_haplotype)):
        own, length = _split(to_haplotype[element])
        if own in (INSERTION, SOFT_CLIP):
            count = _append(out, count, INSERTION, length)
            continue
        while length > 0:
            if left == 0:
                operator, left = _split(to_reference[index])
                index += 1
            step = left if operator == DELETION else min(left, length)
            left -= step
            length -= 0 if operator == DELETION else step
            if own == MATCH or operator != INSERTION:
                count = _append(out, count, operator if own == MATCH else DELETION, step)
    if count > 1 and out[count - 1] & 15 == DELETION:
        count -= 1
    elif count > 2 and out[count - 1] & 15 == INSERTION and out[count - 2] & 15 == DELETION:
        count -= 1
        out[count - 1] = out[count]
    return position, count


@leaf
def _split(element: int) -> tuple[int, int]:
    return int(np.int64(element & 15)), int(np.int64(element >> 4))


@leaf
def _append(cigar: Cigar, count: int, operator: int, length: int) -> int:
    """Equal neighbours merge, a deletion goes before an insertion beside it, and none comes before the first match."""
    at = count
    if operator == DELETION:
        if at > 0 and cigar[at - 1] & 15 == INSERTION:
            at -= 1
        if at == 0:
            return count
    if at > 0 and cigar[at - 1] & 15 == operator:
        cigar[at - 1] += length << 4
        return count
    cigar[count] = cigar[at]
    cigar[at] = length << 4 | operator
    return count + 1
