"""Finding the records in inflated BAM data. Whatever passes here can be walked without bounds checks."""

import numpy as np
from numpy.typing import NDArray

from ligate_fs.errors import InputError
from ligate_sink.formats.arrays import Bytes
from ligate_sink.formats.bam.layout import (
    CIGAR_COUNT_AT,
    CONTIG_AT,
    LENGTH_AT,
    MATE_CONTIG_AT,
    MATE_START_AT,
    MAX_RECORD_BYTES,
    NAME_AT,
    NAME_LENGTH_AT,
    START_AT,
    load_i32,
    load_u8,
    load_u16,
    load_u32,
)
from ligate_sink.jit.kernels import kernel

_FAULTS = (
    "",
    f"its size is impossible or above the limit of {MAX_RECORD_BYTES >> 20} MiB",
    "it names a contig that the header lacks",
    "it has a negative position",
    "its name is not terminated",
)


def scan_records(data: Bytes, contigs: int, name: str) -> tuple[NDArray[np.int64], int]:
    """Offsets of the whole records in `data`, which starts with one, and where the last of them ends."""
    offsets, end, fault = walk_records(data, contigs)
    if fault:
        raise InputError(f"{name} has a damaged record: {_FAULTS[fault]}")
    return offsets, end


def walk_records(data: Bytes, contigs: int) -> tuple[NDArray[np.int64], int, int]:
    """As `scan_records`, but it stops at a damaged record and gives a fault that is not 0."""
    offsets = np.empty(len(data) // (NAME_AT + 1) + 1, np.int64)
    count, end, fault = _walk(data, contigs, offsets)
    return offsets[:count].copy(), end, fault


@kernel
def _walk(data: Bytes, contigs: int, offsets: NDArray[np.int64]) -> tuple[int, int, int]:
    at = count = fault = 0
    while at + NAME_AT <= len(data):
        size = 4 + load_u32(data, at)
        name_length = load_u8(data, at + NAME_LENGTH_AT)
        length = load_u32(data, at + LENGTH_AT)
        needed = NAME_AT + name_length + 4 * load_u16(data, at + CIGAR_COUNT_AT) + (length + 1) // 2 + length
        contig, mate_contig = load_i32(data, at + CONTIG_AT), load_i32(data, at + MATE_CONTIG_AT)
        if size > MAX_RECORD_BYTES or size < needed:
            fault = 1
        elif contig < -1 or contig >= contigs or mate_contig < -1 or mate_contig >= contigs:
            fault = 2
        elif load_i32(data, at + START_AT) < -1 or load_i32(data, at + MATE_START_AT) < -1:
            fault = 3
        elif at + size > len(data):
            break
        elif name_length == 0 or load_u8(data, at + NAME_AT + name_length - 1) != 0:
            fault = 4
        if fault:
            break
        offsets[count] = at
        count += 1
        at += size
    return count, at, fault
