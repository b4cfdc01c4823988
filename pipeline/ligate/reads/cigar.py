"""CIGARs and bases of raw records, for compiled code. An element is `length << 4 | operator`, as in BAM."""

import numpy as np

from ligate_sink.formats.arrays import Bytes
from ligate_sink.formats.bam.layout import load_u8, load_u32
from ligate_sink.jit.kernels import leaf

MATCH, INSERTION, DELETION, SKIP, SOFT_CLIP, HARD_CLIP, PADDING, EQUAL, MISMATCH = range(9)

# The letter of each 4-bit base code, with "=" and the IUPAC codes as N.
BASE_LETTERS = np.frombuffer(b"NACNGNNNTNNNNNNN", np.uint8)


@leaf
def cigar_element(data: Bytes, cigar_at: int, index: int) -> int:
    """Element `index` of the CIGAR at `cigar_at`: its operator is `& 15` and its length `>> 4`."""
    return load_u32(data, cigar_at + 4 * index)


@leaf
def consumes_read(operator: int) -> bool:
    return (0b110010011 >> operator) & 1 != 0


@leaf
def consumes_reference(operator: int) -> bool:
    return (0b110001101 >> operator) & 1 != 0


@leaf
def is_aligned(operator: int) -> bool:
    """M, = or X."""
    return (0b110000001 >> operator) & 1 != 0


@leaf
def is_clip(operator: int) -> bool:
    return (0b110000 >> operator) & 1 != 0


@leaf
def base_code(data: Bytes, seq_at: int, index: int) -> int:
    """The 4-bit code of a base: A 1, C 2, G 4, T 8, N 15."""
    return (load_u8(data, seq_at + (index >> 1)) >> (4 - 4 * (index & 1))) & 15
