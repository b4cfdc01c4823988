"""SAM lets a read give `=` for a base that is the reference's, as `samtools calmd -e` writes. This spells them out."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ligate.reads.batch import ReadBatch
from ligate.reads.cigar import base_code, cigar_element, consumes_read, consumes_reference, is_aligned
from ligate_fs.errors import InputError
from ligate_sink.formats.bam.header import BamHeader
from ligate_sink.formats.bam.layout import Bytes, load_u8
from ligate_sink.jit.kernels import kernel

if TYPE_CHECKING:
    from ligate.reference.fasta import Reference

_CODES = np.full(256, 15, np.uint8)
_CODES[list(b"ACGT")] = 1, 2, 4, 8
_BASES_AT_ONCE = 1 << 20


def spell_out(batch: ReadBatch, header: BamHeader, reference: "Reference | None", name: str) -> None:
    """In place. The reads must be well-formed and in order."""
    found = (batch.end > batch.start) & (batch.contig >= 0) & (batch.start >= 0)
    _keep_those_with_equals(batch.data, batch.seq_at, batch.length, found)
    if not found.any():
        return
    batch = batch.take(found)
    if reference is None:
        raise InputError(f"{name}: read {batch.name(0)} gives bases as '=', which needs the reference: give it with -R")
    for rows in np.split(np.arange(batch.count), np.flatnonzero(np.diff(batch.places() // _BASES_AT_ONCE)) + 1):
        near = batch.take(rows)
        letters = reference.fetch(header.contigs[near.contig[0]], int(near.start[0]), int(near.end.max()))
        fill_equals(near, _CODES[letters])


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
