"""Reading and writing the text of VCF and SAM in compiled code. None of these checks the bounds of its arrays."""

from typing import Any

import numba
import numpy as np

from ligate_sink.formats.arrays import Bytes
from ligate_sink.jit.kernels import leaf

MAX_POSITION = 1 << 40

long: Any = np.int64
"""Around a constant, it spares Numba compiling the callee again for that value."""

_PLUS, _MINUS, _ZERO = b"+-0"
_memchr = numba.types.ExternalFunction("memchr", numba.uintp(numba.uintp, numba.intc, numba.uintp))


@leaf
def byte_at(data: Bytes, at: int) -> int:
    return long(data[np.uint64(at)])  # type: ignore[no-any-return]


@leaf
def find_byte(data: Bytes, byte: int, at: int, stop: int) -> int:
    """The first place of a byte in at:stop, or `stop`."""
    base = long(data.ctypes.data)
    found = long(_memchr(base + at, byte, stop - at)) if at < stop else 0
    return found - base if found else stop


@leaf
def parse_digits(data: Bytes, at: int) -> tuple[int, int]:
    """A whole number that is not negative, capped just above MAX_POSITION, and where it ends."""
    value = 0
    if byte_at(data, at) == _PLUS and 0 <= byte_at(data, at + 1) - _ZERO <= 9:
        at += 1
    while 0 <= byte_at(data, at) - _ZERO <= 9:
        value = min(value * 10 + byte_at(data, at) - _ZERO, MAX_POSITION + 1)
        at += 1
    return value, at


@leaf
def put_integer(out: Bytes, at: int, value: int) -> int:
    """Write a number in decimal, and return where it ends."""
    if value < 0:
        out[at] = _MINUS
        at += 1
    rest, ten = np.uint64(abs(value)), np.uint64(10)  # Unsigned division is the quicker.
    last, limit = at, ten
    while rest >= limit:
        last, limit = last + 1, limit * ten
    for place in range(last, at - 1, -1):
        out[np.uint64(place)], rest = np.uint64(_ZERO) + rest % ten, rest // ten
    return last + 1


@leaf
def put_bytes(out: Bytes, at: int, data: Bytes, start: int, end: int) -> int:
    """Copy data[start:end], and return where the copy ends."""
    for i in range(end - start):
        out[np.uint64(at + i)] = data[np.uint64(start + i)]
    return at + end - start
