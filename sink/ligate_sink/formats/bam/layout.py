"""Where the fields of a raw BAM record lie (SAM specification, section 4.2), and how compiled code loads them."""

import numpy as np

from ligate_sink.formats.arrays import Bytes
from ligate_sink.jit.kernels import leaf

# Offsets from the start of a record, which is its 4-byte length.
CONTIG_AT = 4
START_AT = 8
NAME_LENGTH_AT = 12
MAPQ_AT = 13
CIGAR_COUNT_AT = 16
FLAG_AT = 18
LENGTH_AT = 20
MATE_CONTIG_AT = 24
MATE_START_AT = 28
TEMPLATE_LENGTH_AT = 32
NAME_AT = 36

MAX_RECORD_BYTES = 1 << 28


# Unsigned indexes spare Numba's test for negative ones, which lets LLVM fuse the bytes into one load.
@leaf
def load_u8(data: Bytes, at: int) -> int:
    return np.int64(data[np.uint64(at)])  # type: ignore[return-value]


@leaf
def load_u16(data: Bytes, at: int) -> int:
    return load_u8(data, at) | load_u8(data, at + 1) << 8


@leaf
def load_u32(data: Bytes, at: int) -> int:
    return load_u8(data, at) | load_u8(data, at + 1) << 8 | load_u8(data, at + 2) << 16 | load_u8(data, at + 3) << 24


@leaf
def load_i32(data: Bytes, at: int) -> int:
    return (load_u32(data, at) ^ 0x80000000) - 0x80000000


@leaf
def value_size(kind: int) -> int:
    """Bytes in one value of a tag's type letter; 0 if it has no fixed size."""
    lower = kind | 32
    if lower == 99 or kind == 65:  # c C A
        return 1
    if lower == 115:  # s S
        return 2
    if lower == 105 or kind == 102:  # i I f
        return 4
    return 8 if kind == 100 else 0  # d


@leaf
def tag_end(data: Bytes, at: int, record_end: int) -> int:
    """Where the tag that starts at `at` ends. Past `record_end` if the tag is damaged."""
    if at + 4 > record_end:
        return record_end + 1
    kind = load_u8(data, at + 2)
    at += 3
    if kind == 90 or kind == 72:  # Z H
        while at < record_end and load_u8(data, at) != 0:
            at += 1
        return at + 1
    if kind == 66 and at + 5 <= record_end:  # B
        size = value_size(load_u8(data, at))
        return at + 5 + size * load_u32(data, at + 1) if size else record_end + 1
    size = value_size(kind)
    return at + size if size else record_end + 1
