"""Prints numbers as GATK does. Each function writes from out[at] on, and returns the place after what it wrote.

The caller makes sure of the room: no number takes more than NUMBER_ROOM bytes.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ligate_sink.formats.arrays import Bytes
from ligate_sink.formats.text import put_integer
from ligate_sink.jit.kernels import leaf

NUMBER_ROOM = 24

_ZERO, _MINUS, _PLUS, _POINT, _COMMA, _EXPONENT = b"0-+.,e"
_HALF_UP = 1 + 1e-14  # Java rounds the decimal digits, so 2.675 goes up although its double lies just below.


@leaf
def put_text(out: Bytes, at: int, text: bytes | Bytes) -> int:
    for index in range(len(text)):
        out[np.uint64(at + index)] = text[index]
    return at + len(text)


@leaf
def put_ints(out: Bytes, at: int, values: NDArray[Any]) -> int:
    """With commas between them."""
    for index in range(len(values)):
        if index:
            out[at] = _COMMA
            at += 1
        at = put_integer(out, at, values[index])
    return at


@leaf
def put_fixed(out: Bytes, at: int, value: float, decimals: int) -> int:
    """Java's `%.3f` and the like, for one decimal or more."""
    if math.isnan(value):
        return put_text(out, at, b"NaN")
    if math.copysign(1.0, value) < 0:
        out[at] = _MINUS
        at += 1
    if math.isinf(value):
        return put_text(out, at, b"Infinity")
    unit = 1
    for _ in range(decimals):
        unit *= 10
    units = int(abs(value) * unit * _HALF_UP + 0.5)
    point = put_integer(out, at, units // unit)
    at = put_integer(out, point, unit + units % unit)  # The leading 1 keeps the zeros after it.
    out[point] = _POINT
    return at


@leaf
def put_qual(out: Bytes, at: int, qual: float) -> int:
    """Two decimals, or none if both are 0."""
    at = put_fixed(out, at, qual + 0.0, 2)
    return at - 3 if out[at - 1] == _ZERO and out[at - 2] == _ZERO else at


@leaf
def put_double(out: Bytes, at: int, value: float) -> int:
    """As htsjdk prints a float that comes with no format, such as AF: 1.00, 0.500, 7.813e-03, 0.00, -1.282e+00."""
    if not value < 0.01 or abs(value) < 1e-20:
        return put_fixed(out, at, value if abs(value) >= 1e-20 or math.isnan(value) else 0.0, 2 + (0.01 <= value < 1))
    exponent = math.floor(math.log10(abs(value)))
    exponent += abs(value) / 10.0**exponent * _HALF_UP >= 9.9995
    at = put_fixed(out, at, value / 10.0**exponent, 3)
    out[at] = _EXPONENT
    end = put_integer(out, at + 1, 100 + abs(exponent))
    out[at + 1] = _MINUS if exponent < 0 else _PLUS
    return end
