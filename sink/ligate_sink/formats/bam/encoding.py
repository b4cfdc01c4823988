"""SAM lines straight to raw BAM records, for the usual kind of short read. The bytes are those that htslib makes.

The kernel stops at anything rarer (floats, arrays, odd spellings, faults), which is left to htslib to code or refuse.
"""

import functools

import numpy as np

from ligate_sink.formats.arrays import Buffer, Bytes, Offsets, as_array, read_only
from ligate_sink.formats.bam import layout
from ligate_sink.formats.bam.decoding import BASES, CONSUMES_READ, OPERATIONS
from ligate_sink.formats.bam.layout import load_u8
from ligate_sink.formats.bam.spans import CONSUMES_REFERENCE, UNMAPPED
from ligate_sink.formats.text import long
from ligate_sink.jit.kernels import leaf, leaf_kernel

_TAB, _NEWLINE, _STAR, _EQUALS, _COLON, _MINUS, _ZERO, _CHARACTER, _STRING, _INTEGER = b"\t\n*=:-0AZi"
_INTEGER_TYPES = np.frombuffer(b" CS I cs i", np.uint8)  # by size, and 5 on for a negative value
BASE_CODES, OPERATION_CODES = np.full((2, 256), 16, np.uint8)
BASE_CODES[BASES], OPERATION_CODES[OPERATIONS] = range(len(BASES)), range(len(OPERATIONS))
_NOT_A_NUMBER = -1 << 40
_BINNED = 1 << 29


def encode(text: Buffer, contigs: tuple[str, ...]) -> tuple[Bytes, int]:
    """The records of the usual lines at the front of `text`, and where those lines end."""
    data = read_only(text)
    out = np.empty(2 * len(data) + layout.NAME_AT, np.uint8)
    size, end = _encode(data, *_by_name(contigs), out)
    return out[:size], end


@functools.lru_cache(maxsize=4)
def _by_name(contigs: tuple[str, ...]) -> tuple[Bytes, Offsets]:
    """The names, each before a tab and all in order, and rows of (where a name starts, its contig's number)."""
    named = sorted((name.encode(errors="surrogateescape") + b"\t", number) for number, name in enumerate(contigs))
    starts = np.cumsum([0, *(len(name) for name, _ in named)])[:-1]
    rows = np.column_stack([starts, [number for _, number in named]]).astype(np.int64)
    return as_array(b"".join(name for name, _ in named)), rows


@leaf
def put_unsigned(out: Bytes, at: int, value: int, size: int) -> None:
    for i in range(size):
        out[np.uint64(at + i)] = value >> 8 * i & 255


@leaf
def _copy(out: Bytes, to: int, data: Bytes, at: int, count: int, less: int) -> bool:
    """Copy text, with `less` taken from each byte. True if it is all printable."""
    odd = False
    for i in range(count):
        byte = data[np.uint64(at + i)]
        odd |= (byte < max(less, 32)) | (byte > 126)
        out[np.uint64(to + i)] = byte - less
    return not odd


@leaf
def _field_end(data: Bytes, at: int) -> int:
    while load_u8(data, at) > _NEWLINE:
        at += 1
    return at


@leaf
def _number(data: Bytes, at: int) -> tuple[int, int]:
    """A plain decimal and where it ends."""
    sign = 1 - 2 * (load_u8(data, at) == _MINUS)
    first = at = at + (sign < 0)
    value = 0
    while 0 <= load_u8(data, at) - _ZERO <= 9 and at < first + 10:
        value = 10 * value + load_u8(data, at) - _ZERO
        at += 1
    plain = at > first and (load_u8(data, first) != _ZERO or (at == first + 1 and sign > 0))
    return sign * value if plain else _NOT_A_NUMBER, at


@leaf
def _column(data: Bytes, at: int) -> tuple[int, int]:
    """A column that is one number, and where the next column starts."""
    value, at = _number(data, at)
    return (value, at + 1) if load_u8(data, at) == _TAB else (_NOT_A_NUMBER, at)


@leaf
def _contig(data: Bytes, at: int, names: Bytes, rows: Offsets) -> tuple[int, int]:
    """As `_column`, for a contig's name or a star."""
    if load_u8(data, at) == _STAR and load_u8(data, at + 1) == _TAB:
        return -1, at + 2
    low, high = 0, len(rows)
    while low < high:
        middle, i = (low + high) // 2, 0
        while load_u8(data, at + i) == load_u8(names, rows[middle, 0] + i):
            if load_u8(data, at + i) == _TAB:
                return rows[middle, 1], at + i + 1
            i += 1
        if load_u8(data, at + i) < load_u8(names, rows[middle, 0] + i):
            high = middle
        else:
            low = middle + 1
    return _NOT_A_NUMBER, at


@leaf
def bin_of(start: int, end: int) -> int:
    """The SAM specification's reg2bin."""
    shift, first = 14, 4681
    while first and start >> shift != end - 1 >> shift:
        shift, first = shift + 3, first >> 3
    return first + (start >> shift)


@leaf
def _tags(data: Bytes, at: int, out: Bytes, to: int) -> tuple[int, int]:
    """From the end of QUAL to the end of the line. Returns where the record ends, or -1, and where the line does."""
    while load_u8(data, at) == _TAB:
        value_at, end = at + 6, _field_end(data, at + 1)
        if end < value_at or load_u8(data, at + 3) != _COLON or load_u8(data, at + 5) != _COLON:
            return -1, at
        kind, size = load_u8(data, at + 4), end - value_at
        usual = _copy(out, to, data, at + 1, long(2), long(0)) and min(out[to], out[to + 1]) >= _ZERO
        out[to + 2] = kind
        if kind == _INTEGER:
            value, stop = _number(data, value_at)
            magnitude = value if value >= 0 else -2 * value - 1
            size = 1 if magnitude < 1 << 8 else 2 if magnitude < 1 << 16 else 4
            usual &= stop == end and magnitude < 1 << 32
            out[to + 2] = _INTEGER_TYPES[size + 5 * (value < 0)]
            put_unsigned(out, to + 3, value, size)
        else:
            usual &= _copy(out, to + 3, data, value_at, size, long(0))
            usual &= kind == _STRING or (kind == _CHARACTER and size == 1)
            out[to + 3 + size] = 0
            size += kind == _STRING
        if not usual:
            return -1, at
        at, to = end, to + 3 + size
    return to if load_u8(data, at) == _NEWLINE else -1, at + 1


@leaf
def _line(data: Bytes, at: int, names: Bytes, rows: Offsets, out: Bytes, record: int) -> tuple[int, int]:
    """Code a line that has its newline. Returns where the record ends, or -1, and where the line does."""
    end, to = _field_end(data, at), record + layout.NAME_AT
    name_length = end - at
    if not (0 < name_length < 252 and load_u8(data, end) == _TAB and _copy(out, to, data, at, end - at, long(0))):
        return -1, at
    out[to + name_length] = 0
    to += name_length + 1
    flag, at = _column(data, end + 1)
    contig, at = _contig(data, at, names, rows)
    position, at = _column(data, at)
    quality, at = _column(data, at)

    operations = consumed = span = 0
    if load_u8(data, at) == _STAR:
        at += 1
    else:
        while load_u8(data, at) != _TAB or not operations:
            size, at = _number(data, at)
            code = long(OPERATION_CODES[load_u8(data, at)])
            if not 0 <= size < 1 << 28 or code > 15:
                return -1, at
            put_unsigned(out, to, size << 4 | code, long(4))
            consumed += size * (CONSUMES_READ >> code & 1)
            span += size * (CONSUMES_REFERENCE >> code & 1)
            at, to, operations = at + 1, to + 4, operations + 1
    if load_u8(data, at) != _TAB:
        return -1, at
    if load_u8(data, at + 1) == _EQUALS and load_u8(data, at + 2) == _TAB:
        mate_contig, at = contig, at + 3
    else:
        mate_contig, at = _contig(data, at + 1, names, rows)
    mate_position, at = _column(data, at)
    template, at = _column(data, at)
    end = position - 1 + (1 if flag & UNMAPPED else max(span, 1))
    if not (
        (min(flag, quality, contig + 1, mate_contig + 1) >= 0)
        & (max(flag, quality << 8, operations) < 1 << 16)
        & (position >= (contig >= 0))
        & (mate_position >= (mate_contig >= 0))
        & (end <= _BINNED)
        & (max(mate_position, abs(template)) < 1 << 31)
        & ((flag & UNMAPPED != 0) | (min(contig, operations - 1) >= 0))
    ):
        return -1, at

    stop = _field_end(data, at)
    length = 0 if stop == at + 1 and load_u8(data, at) == _STAR else stop - at
    codes = 0
    for i in range(0, length, 2):
        high = long(BASE_CODES[load_u8(data, at + i)])
        low = long(BASE_CODES[load_u8(data, at + i + 1)]) if i + 1 < length else 0
        out[np.uint64(to + (i >> 1))] = high << 4 | low
        codes |= high | low
    if codes > 15 or stop == at or load_u8(data, stop) != _TAB or (operations and length and consumed != length):
        return -1, at
    at, to = stop + 1, to + (length + 1) // 2
    stop = _field_end(data, at)
    if stop == at + 1 and load_u8(data, at) == _STAR:
        for i in range(length):
            out[to + i] = 255
    elif not (0 < length == stop - at and _copy(out, to, data, at, length, long(33))):
        return -1, at
    to, at = _tags(data, stop, out, to + length)

    bin_mq_nl, flag_nc = bin_of(position - 1, end) << 16 | quality << 8 | name_length + 1, flag << 16 | operations
    words = to - record - 4, contig, position - 1, bin_mq_nl, flag_nc, length, mate_contig, mate_position - 1, template
    for i in range(len(words)):
        put_unsigned(out, record + 4 * i, words[i], long(4))
    return to, at


@leaf_kernel
def _encode(data: Bytes, names: Bytes, rows: Offsets, out: Bytes) -> tuple[int, int]:
    at = size = long(0)
    while at < len(data) and data[-1] == _NEWLINE:
        record_end, line_end = _line(data, at, names, rows, out, size)
        if record_end < 0:
            break
        at, size = line_end, record_end
    return size, at
