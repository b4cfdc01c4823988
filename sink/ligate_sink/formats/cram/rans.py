"""The rANS 4x8 entropy coder of CRAM 3.0 (CRAM codecs specification, section 2).

Four coders share one stream of bytes, which is written backwards. Order 0 deals the bytes out to them in turn. Order 1
gives each a quarter, and codes a byte by the frequencies that hold after the byte before it.
"""

import struct

import numpy as np
from numpy.typing import NDArray

from ligate_sink.formats.arrays import Buffer, Bytes, Offsets, read_only
from ligate_sink.formats.text import byte_at, long
from ligate_sink.jit.kernels import kernel, leaf, leaf_kernel

_SCALE_BITS = 12
_LOWEST_STATE = 1 << 23

_TOTAL = (1 << _SCALE_BITS) - 1
_LARGEST_TABLE = 257 * 257 * 3

Table = NDArray[np.int32]  # by the byte before and the byte itself


def compress(buffer: Buffer, order: int) -> bytes:
    """`buffer` must not be empty."""
    data = read_only(buffer)
    order = order if len(data) >= 4 else 0
    frequencies, starts = np.zeros((2, 256 if order else 1, 256), np.int32)
    out = np.empty(_LARGEST_TABLE + 2 * len(data), np.uint8)
    table_end = _model(data, frequencies, starts, out)
    first = _code(data, frequencies, starts, np.full(4, _LOWEST_STATE), out)
    head = struct.pack("<BII", order, table_end + len(out) - first, len(data))
    return b"".join([head, out[:table_end].data, out[first:].data])


@leaf
def _count(data: Bytes, counts: Table) -> None:
    if len(counts) == 1:
        for i in range(len(data)):
            counts[0, data[i]] += 1
        return
    quarter = len(data) >> 2
    for coder in range(4):
        before = long(0)
        for i in range(coder * quarter, len(data) if coder == 3 else (coder + 1) * quarter):
            counts[np.uint64(before), data[np.uint64(i)]] += 1
            before = byte_at(data, i)


@leaf
def _scale(row: Table, starts: Table) -> bool:
    """Turn counts into frequencies that add up to _TOTAL, keeping every byte that occurs. False if none does."""
    total = kinds = commonest = 0
    for symbol in range(256):
        total, kinds = total + row[symbol], kinds + (row[symbol] > 0)
        commonest = symbol if row[symbol] > row[commonest] else commonest
    if not total:
        return False
    spare = _TOTAL
    for symbol in range(256):
        if row[symbol]:
            row[symbol] = row[symbol] * (_TOTAL - kinds) // total + 1
            spare -= row[symbol]
    row[commonest] += spare
    for symbol in range(1, 256):
        starts[symbol] = starts[symbol - 1] + row[symbol - 1]
    return True


@leaf
def _put_symbol(out: Bytes, at: int, present: Table, symbol: int) -> int:
    """Tables list the first two of consecutive symbols, and then how many more there are."""
    follows = symbol > 0 and present[symbol - 1] > 0
    if follows and symbol > 1 and present[symbol - 2] > 0:
        return at
    out[at] = symbol
    if not follows:
        return at + 1
    end = symbol + 1
    while end < 256 and present[end]:
        end += 1
    out[at + 1] = end - symbol - 1
    return at + 2


@kernel
def _model(data: Bytes, frequencies: Table, starts: Table, out: Bytes) -> int:
    """Fill the two tables, write the frequencies to the front of `out`, and return where they end."""
    _count(data, frequencies)
    used = np.zeros(256, np.int32)
    for before in range(len(frequencies)):
        used[before] = _scale(frequencies[before], starts[before])
    at = long(0)
    for before in range(len(frequencies)):
        if not used[before]:
            continue
        row = frequencies[before]
        at = _put_symbol(out, at, used, before) if len(frequencies) > 1 else at
        for symbol in range(256):
            if row[symbol]:
                at = _put_symbol(out, at, row, symbol)
                out[at] = 128 | row[symbol] >> 8
                at += row[symbol] >= 128
                out[at] = row[symbol] & 255
                at += 1
        out[at] = 0
        at += 1
    out[at] = 0
    return at + (len(frequencies) > 1)  # type: ignore[no-any-return]


@leaf
def _step(state: int, frequency: int, start: int, out: Bytes, at: int) -> tuple[int, int]:
    """Code one byte. Up to two bytes of the state go out before `at`, without a branch that could be mispredicted."""
    limit = long(frequency) << 31 - _SCALE_BITS
    shed = long(state >= limit) + long(state >> 8 >= limit)
    out[np.uint64(at - 1)], out[np.uint64(at - 2)] = state & 255, state >> 8 & 255
    state >>= 8 * shed
    quotient = long(np.uint32(state) // np.uint32(frequency))
    return state + quotient * ((1 << _SCALE_BITS) - frequency) + start, at - shed


@leaf_kernel
def _code(data: Bytes, frequencies: Table, starts: Table, states: Offsets, out: Bytes) -> int:
    """Fill the end of `out`, and return where that begins."""
    at, quarter, has_context = len(out), len(data) >> 2, len(frequencies) > 1
    for turn in range(len(data) - 1, -1, -1):
        coder, i, before = turn & 3, turn, long(0)
        if has_context and turn >= 4 * quarter:
            coder, before = 3, byte_at(data, i - 1)
        elif has_context:
            i = coder * quarter + (turn >> 2)
            before = byte_at(data, i - 1) if turn >= 4 else before
        cell = np.uint64(before), data[np.uint64(i)]
        states[np.uint64(coder)], at = _step(states[np.uint64(coder)], frequencies[cell], starts[cell], out, at)
    for i in range(16):
        out[at - 16 + i] = states[i >> 2] >> 8 * (i & 3) & 255
    return at - 16
