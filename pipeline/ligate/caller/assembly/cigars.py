"""Aligns haplotypes to the reference, end to end and with their indels leftmost."""

import itertools

import numpy as np

from ligate.caller.left_align import left_align
from ligate.caller.sequences import Bytes, Cigar, Indices, split_element
from ligate.caller.smith_waterman import HAPLOTYPE_TO_REFERENCE, Aligner
from ligate.reads.cigar import DELETION, INSERTION, MATCH, SOFT_CLIP
from ligate_sink.jit.kernels import kernel

_FLANK = 10  # Ns on both sides pin the ends together


def align_haplotypes(aligner: Aligner, reference: bytes, haplotypes: list[bytes]) -> list[list[int]]:
    """Each haplotype's CIGAR, which is empty if its alignment does not span the reference."""
    hard = [each for each in haplotypes if not _is_plainly_ungapped(reference, each)]
    cigars = dict(zip(hard, _align(aligner, reference, hard))) if hard else {}
    return [cigars.get(each, [len(reference) << 4 | MATCH]) for each in haplotypes]


def _is_plainly_ungapped(reference: bytes, haplotype: bytes) -> bool:
    """Two mismatches lose 700 points. Two gaps lose 720 or more; one gap, with a flank out of step, 810 or more."""
    if len(haplotype) != len(reference) or b"N" in reference + haplotype:
        return False
    differences = (int.from_bytes(reference) ^ int.from_bytes(haplotype)).to_bytes(len(reference))
    return differences.count(0) >= len(reference) - 2


def _align(aligner: Aligner, reference: bytes, haplotypes: list[bytes]) -> list[list[int]]:
    flank = b"N" * _FLANK
    bases = np.frombuffer(bytearray(flank).join([b"", reference, *haplotypes, b""]), np.uint8)
    # Neighbours share the flank between them.
    edges = list(itertools.accumulate([len(each) + _FLANK for each in haplotypes], initial=len(reference) + _FLANK))
    count = len(haplotypes)
    spans = [0] * count, [edges[0] + _FLANK] * count, edges[:-1], [edge + _FLANK for edge in edges[1:]]
    target_begin, target_end, begin, end = np.array(spans)
    found = aligner.align(bases, target_begin, target_end, bases, begin, end, HAPLOTYPE_TO_REFERENCE)
    cigars, stops = np.empty(2 * len(found.cigar) + 4 * count, np.uint32), np.empty(count, np.int64)
    _unflank(bases, len(reference), begin, end, *found, cigars, stops)
    elements = cigars.tolist()
    return [elements[start:stop] for start, stop in itertools.pairwise([0, *stops.tolist()])]


@kernel
def _unflank(
    bases: Bytes,
    reference_length: int,
    begin: Indices,
    end: Indices,
    offset: Indices,
    flanked: Cigar,
    flanked_begin: Indices,
    flanked_end: Indices,
    cigars: Cigar,
    stops: Indices,
) -> None:
    """Cut the flanks off each alignment and left-align it. The results go end to end into `cigars`."""
    stop = 0
    for hap in range(len(begin)):
        cigar = cigars[stop + 1 :]  # one place is left for a leading deletion
        low, high = _FLANK, end[hap] - begin[hap] - _FLANK
        count, consumed, covered, whole = 0, 0, 0, offset[hap] == 0
        for index in range(flanked_begin[hap], flanked_end[hap]):
            operator, length = split_element(flanked[index])
            whole &= operator != SOFT_CLIP
            if operator == DELETION:
                inside = length if low <= consumed <= high else 0
            else:
                inside = min(consumed + length, high) - max(consumed, low)
                consumed += length
            if inside > 0:
                cigar[count] = inside << 4 | operator
                count += 1
                covered += inside if operator != INSERTION else 0
        if whole and covered == reference_length:
            count, leading, trailing = left_align(cigar, count, bases, low, bases, begin[hap] + low)
            if leading:
                cigars[stop] = leading << 4 | DELETION
                stop += 1
            for index in range(count):
                cigars[stop + index] = cigar[index]
            stop += count
            if trailing:
                cigars[stop] = trailing << 4 | DELETION
                stop += 1
        stops[hap] = stop
