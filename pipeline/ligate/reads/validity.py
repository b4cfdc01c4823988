"""Which reads BQSR and the caller can use, and what they refuse."""

import numpy as np
from numpy.typing import NDArray

from ligate.reads.batch import NO_GROUP, ReadBatch
from ligate.reads.cigar import (
    HARD_CLIP,
    SKIP,
    base_code,
    cigar_element,
    consumes_read,
    consumes_reference,
    is_aligned,
)
from ligate.reads.flags import UNMAPPED
from ligate_fs.errors import InputError
from ligate_sink.formats.arrays import Bytes
from ligate_sink.formats.bam.header import BamHeader
from ligate_sink.formats.bam.layout import load_u8
from ligate_sink.jit.kernels import kernel
from ligate_sink.reading.reference import Reference

LONGEST_READ = 500_000

_CODES = np.full(256, 15, np.uint8)
_CODES[list(b"ACGT")] = 1, 2, 4, 8
_BASES_AT_ONCE = 1 << 20


def well_formed(batch: ReadBatch, header: BamHeader) -> NDArray[np.bool_]:
    """GATK's rule: a read group, bases with qualities, no N operator, and, if mapped, a start within the contig
    and a CIGAR as long as the read. A well-formed read that is longer than LONGEST_READ is refused."""
    mapped = (batch.flag & UNMAPPED == 0) & (batch.contig >= 0) & (batch.start >= 0)
    passed: NDArray[np.bool_] = (batch.group >= 0) & (batch.length > 0)
    if mapped.any():
        passed &= ~mapped | (batch.start < header.length_array[batch.contig])
    if (read := _check_cigars(batch, mapped, passed)) >= 0:
        raise InputError(
            f"read {batch.name(read)} at {header.contigs[batch.contig[read]]}:{batch.start[read] + 1:,} is longer than "
            f"the limit of {LONGEST_READ:,} bases, counting its clips and deletions"
        )
    return passed


def require_groups(batch: ReadBatch) -> None:
    """Refuse a read whose group is missing or is not in the header."""
    strays = np.flatnonzero(batch.group < 0)
    if not len(strays):
        return
    stray = int(strays[0])
    if batch.group[stray] == NO_GROUP:
        cause = "has no read group (RG tag)"
    else:
        group = batch.tags(stray).partition(b"RGZ")[2].partition(b"\0")[0].decode(errors="replace")
        cause = f"is in read group {group}, which the header lacks"
    raise InputError(f"read {batch.name(stray)} {cause}. `samtools addreplacerg` can mend that")


def spell_out_equals(batch: ReadBatch, header: BamHeader, reference: Reference | None) -> None:
    """SAM lets a read give `=` for a base that is the reference's, as `samtools calmd -e` writes. This replaces them.

    The reads must be well-formed and in order.
    """
    found = (batch.end > batch.start) & (batch.contig >= 0) & (batch.start >= 0)
    _keep_those_with_equals(batch.data, batch.seq_at, batch.length, found)
    if not found.any():
        return
    batch = batch.take(found)
    if reference is None:
        raise InputError(f"read {batch.name(0)} gives bases as '=', which needs the reference: give it with -R")
    for rows in np.split(np.arange(batch.count), np.flatnonzero(np.diff(batch.loci() // _BASES_AT_ONCE)) + 1):
        near = batch.take(rows)
        letters = reference.fetch(header.contigs[near.contig[0]], int(near.start[0]), int(near.end.max()))
        fill_equals(near, _CODES[letters])


@kernel
def _check_cigars(batch: ReadBatch, mapped: NDArray[np.bool_], passed: NDArray[np.bool_]) -> int:
    """Returns the first mapped read that passes but is too long, or -1."""
    data = batch.data
    for read in range(len(passed)):
        if not passed[read]:
            continue
        sound = load_u8(data, batch.qual_at[read]) != 255
        bases = extent = 0
        for index in range(batch.cigar_count[read]):
            element = cigar_element(data, batch.cigar_at[read], index)
            operator, size = element & 15, element >> 4
            sound &= operator != SKIP
            bases += size * consumes_read(operator)
            extent += size * (consumes_read(operator) | consumes_reference(operator) | (operator == HARD_CLIP))
        passed[read] = sound and (bases == batch.length[read] or not mapped[read])
        if extent > LONGEST_READ and passed[read] and mapped[read]:
            return read
    return -1


@kernel
def _keep_those_with_equals(
    data: Bytes, seq_at: NDArray[np.int64], length: NDArray[np.int32], found: NDArray[np.bool_]
) -> None:
    for read in range(len(found)):
        at, pairs = seq_at[read], length[read] >> 1
        lowest = np.uint8(load_u8(data, at + pairs) >> 4 if length[read] & 1 else 1)
        for pair in range(pairs):
            packed = np.uint8(load_u8(data, at + pair))
            lowest = min(lowest, np.uint8(packed & 15), np.uint8(packed & 240))
        found[read] &= lowest == 0


@kernel
def fill_equals(batch: ReadBatch, codes: Bytes) -> None:
    """`codes` are the reference's from the first read's start on."""
    for read in range(len(batch.start)):
        at, index, position = batch.seq_at[read], 0, np.int64(batch.start[read]) - batch.start[0]
        for step in range(batch.cigar_count[read]):
            element = cigar_element(batch.data, batch.cigar_at[read], step)
            operator, size = element & 15, element >> 4
            for base in range(index, index + size if is_aligned(operator) else 0):
                if base_code(batch.data, at, base) == 0:
                    batch.data[at + (base >> 1)] |= codes[position + base - index] << (4 - 4 * (base & 1))
            index += size * consumes_read(operator)
            position += size * consumes_reference(operator)
