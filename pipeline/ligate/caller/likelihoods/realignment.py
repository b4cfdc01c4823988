"""Places each read on the reference by way of the haplotype that explains it best."""

import numpy as np

from ligate.caller.active_regions.clipped_read import EVIDENCE, RegionReads
from ligate.caller.active_regions.windows import Window
from ligate.caller.assembly.haplotypes import Haplotypes
from ligate.caller.sequences.arrays import Cigar, Records, grown, split_element
from ligate.caller.sequences.left_align import left_align
from ligate.caller.sequences.smith_waterman import READ_TO_HAPLOTYPE, Scoring, align, cigar_room
from ligate.genotyping.genotypes import Indices
from ligate.reads.cigar import DELETION, INSERTION, MATCH, SOFT_CLIP
from ligate_sink.formats.arrays import Bytes
from ligate_sink.jit.kernels import kernel, leaf

_ENDLESS = 1 << 26


def realign(window: Window, reads: RegionReads, haplotypes: Haplotypes, best: Indices) -> RegionReads:
    """The reads that are evidence are placed anew, in their own table, by way of their `best` haplotypes."""
    longest = int((reads.table["stop"] - reads.table["begin"]).max(initial=0))
    own = np.empty(cigar_room(longest), np.uint32)
    arguments = haplotypes, best, window.reference, window.origin, READ_TO_HAPLOTYPE, own
    return reads._replace(cigar=_realign(reads.table, reads.bases, reads.cigar, *arguments))


@kernel
def _realign(
    table: Records,
    bases: Bytes,
    cigar: Cigar,
    haplotypes: Haplotypes,
    best: Indices,
    reference: Bytes,
    origin: int,
    scoring: Scoring,
    own: Cigar,
) -> Cigar:
    used = len(cigar)
    for index in range(len(table)):
        read = table[index]
        if read.role != EVIDENCE:
            continue
        haplotype = haplotypes.table[best[index]]
        offset, count = align(
            haplotypes.bases[haplotype.begin : haplotype.stop], bases[read.begin : read.stop], scoring, own
        )
        room = 4 * (count + haplotype.cigar_stop - haplotype.cigar_begin + 2)
        if used + room > len(cigar):
            cigar = grown(cigar, used + room)
        position, count = _compose(
            own[:count], offset, haplotypes.cigar[haplotype.cigar_begin : haplotype.cigar_stop], cigar[used:]
        )
        position += haplotype.start
        if count > 1:
            count, deleted, _ = left_align(cigar[used:], count, reference, position - origin, bases, read.begin)
            position += deleted
        read.start = read.end = position
        read.cigar_begin, read.cigar_stop = used, used + count
        for element in range(used, used + count):
            read.end += 0 if cigar[element] & 15 == INSERTION else cigar[element] >> 4
        used += count
    return cigar[:used]


@leaf
def _compose(to_haplotype: Cigar, offset: int, to_reference: Cigar, out: Cigar) -> tuple[int, int]:
    """Chain two alignments. Returns where the read starts on the reference, and the number of elements.

    As in GATK, a read that starts right after a deletion is placed at the deletion's start.
    """
    position = index = 0
    operator, left = MATCH, 0
    while offset > 0:
        operator, left = _element(to_reference, index)
        index += 1
        step = left if operator == DELETION else min(left, offset)
        position += 0 if operator == INSERTION else step
        offset -= 0 if operator == DELETION else step
        left -= step
    count = 0
    for element in range(len(to_haplotype)):
        own, length = split_element(to_haplotype[element])
        if own in (INSERTION, SOFT_CLIP):
            count = _append(out, count, INSERTION, length)
            continue
        while length > 0:
            if left == 0:
                operator, left = _element(to_reference, index)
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
def _element(cigar: Cigar, index: int) -> tuple[int, int]:
    """A haplotype's CIGAR goes on as a match, so that no walk along it runs off."""
    return split_element(cigar[index]) if index < len(cigar) else (MATCH, _ENDLESS)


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
