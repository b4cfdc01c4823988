"""Raw BAM records straight to the text of SAM's columns, for the usual kind of short read.

Anything rarer (floats, arrays, bytes that are not printable, damage) makes the kernel give up, and is left to htslib.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ligate_sink.formats.arrays import Buffer, Bytes, Offsets, read_only
from ligate_sink.formats.bam import layout
from ligate_sink.formats.bam.layout import load_i32, load_u8, load_u16, load_u32, tag_end, value_size
from ligate_sink.formats.text import long, put_integer
from ligate_sink.jit.kernels import leaf, leaf_kernel

BASES = np.frombuffer(b"=ACMGRSVTWYHKDBN", np.uint8)
OPERATIONS = np.frombuffer(b"MIDNSHP=X", np.uint8)
CONSUMES_READ = 0b110010011  # a bit for each of M, I, S, = and X

_NAME, _CIGAR, _SEQUENCE, _QUALITIES, _TAGS = range(5)
_STAR, _COLON, _CHARACTER, _STRING, _INTEGER, _FLOAT, _SMALL_A = b"*:AZifa"


class Decoded(NamedTuple):
    numbers: NDArray[np.int64]  # rows: flag, contig, start, mapq, mate's contig, mate's start, template length
    texts: list[tuple[Bytes, NDArray[np.int32]]]  # bytes and offsets of the names, CIGARs, bases, qualities and tags
    first_tags: NDArray[np.int32]  # the number of each record's first tag, and then the number of tags


def decode(buffer: Buffer, offsets: Offsets) -> Decoded | None:
    """`offsets` are those of checked records, and their end."""
    data, count = read_only(buffer), len(offsets) - 1
    if 3 * len(data) >= 1 << 31:
        return None
    # No field's text is more than three times its bytes. Pages that stay untouched cost nothing.
    text, ends = np.empty((5, 3 * len(data)), np.uint8), np.zeros((5, len(data) // 4 + 1), np.int32)
    numbers, first_tags = np.empty((7, count), np.int64), np.zeros(count + 1, np.int32)
    if not _decode(data, offsets, numbers, text, ends, first_tags):
        return None
    rows = [ends[column, : size + 1] for column, size in enumerate([count] * 4 + [first_tags[-1]])]
    texts = [(text[column, : own[-1]], own) for column, own in enumerate(rows)]
    printable = all(one.min(initial=32) >= 32 and one.max(initial=32) < 127 for one, _ in texts)
    return Decoded(numbers, texts, first_tags) if printable else None


@leaf
def _put_bytes(out: Bytes, at: int, data: Bytes, start: int, count: int, add: int) -> int:
    for i in range(count):
        out[np.uint64(at + i)] = min(load_u8(data, start + i) + add, 255)
    return at + count


@leaf
def _put_tag(out: Bytes, at: int, data: Bytes, start: int, end: int) -> int:
    """Returns where the text ends, or -1 for a rare type."""
    kind = load_u8(data, start + 2)
    size = value_size(kind)
    is_text = (kind == _STRING) | (kind == _CHARACTER)
    out[at], out[at + 1], out[at + 2] = data[start], data[start + 1], _COLON
    out[at + 3], out[at + 4] = kind if is_text else _INTEGER, _COLON
    if is_text:
        return _put_bytes(out, at + 5, data, start + 3, end - start - 3 - (kind == _STRING), long(0))
    if not 0 < size <= 4 or kind == _FLOAT:
        return -1
    value = 0
    for i in range(size):
        value |= load_u8(data, start + 3 + i) << 8 * i
    sign = (kind >= _SMALL_A) << 8 * size - 1
    return put_integer(out, at + 5, (value ^ sign) - sign)


@leaf_kernel
def _decode(
    data: Bytes, offsets: Offsets, numbers: Offsets, text: Bytes, ends: NDArray[np.int32], first_tags: NDArray[np.int32]
) -> bool:
    names, cigars, bases, qualities, tags = text[_NAME], text[_CIGAR], text[_SEQUENCE], text[_QUALITIES], text[_TAGS]
    name_end = cigar_end = base_end = quality_end = tags_end = tag = long(0)
    for record in range(len(offsets) - 1):
        at, end = offsets[record], offsets[record + 1]
        numbers[0, record] = load_u16(data, at + layout.FLAG_AT)
        numbers[1, record] = load_i32(data, at + layout.CONTIG_AT)
        numbers[2, record] = load_i32(data, at + layout.START_AT)
        numbers[3, record] = load_u8(data, at + layout.MAPQ_AT)
        numbers[4, record] = load_i32(data, at + layout.MATE_CONTIG_AT)
        numbers[5, record] = load_i32(data, at + layout.MATE_START_AT)
        numbers[6, record] = load_i32(data, at + layout.TEMPLATE_LENGTH_AT)
        name_length, length = load_u8(data, at + layout.NAME_LENGTH_AT), load_u32(data, at + layout.LENGTH_AT)
        operations = load_u16(data, at + layout.CIGAR_COUNT_AT)
        at += layout.NAME_AT
        name_end = _put_bytes(names, name_end, data, at, name_length - 1, long(0))
        at += name_length

        cigars[cigar_end] = bases[base_end] = qualities[quality_end] = _STAR
        cigar_end += operations == 0
        consumed = 0
        for _ in range(operations):
            element = load_u32(data, at)
            if element & 15 >= len(OPERATIONS):
                return False
            cigar_end = put_integer(cigars, cigar_end, element >> 4) + 1
            cigars[cigar_end - 1] = OPERATIONS[element & 15]
            consumed += (element >> 4) * (CONSUMES_READ >> (element & 15) & 1)
            at += 4
        if operations and length and consumed != length:
            return False

        for i in range((length + 1) // 2):
            pair = load_u8(data, at + i)
            bases[np.uint64(base_end + 2 * i)] = BASES[np.uint64(pair >> 4)]
            bases[np.uint64(base_end + 2 * i + 1)] = BASES[np.uint64(pair & 15)]
        base_end += max(length, 1)
        at += (length + 1) // 2
        if length and load_u8(data, at) != 255:
            quality_end = _put_bytes(qualities, quality_end, data, at, length, long(33))
        else:
            quality_end += 1
        at += length

        while at < end:
            start, at = at, tag_end(data, at, end)
            tags_end = _put_tag(tags, tags_end, data, start, at) if at <= end else -1
            if tags_end < 0:
                return False
            tag += 1
            ends[_TAGS, tag] = tags_end
        first_tags[record + 1] = tag
        ends[_NAME, record + 1], ends[_CIGAR, record + 1] = name_end, cigar_end
        ends[_SEQUENCE, record + 1], ends[_QUALITIES, record + 1] = base_end, quality_end
    return True
