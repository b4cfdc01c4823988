"""What the kernels share: array types, comparing stretches of bases, and arrays that grow."""

from typing import Any, TypeVar

import numpy as np
from numba import types
from numpy.typing import DTypeLike, NDArray

from ligate.caller.sequences.simd import (
    bit_and,
    bit_or,
    copy,
    loader,
    lowest_bit,
    reinterpret,
    shift_left,
    shift_right,
    splat,
    unequal_bits,
)
from ligate_sink.formats.arrays import Bytes
from ligate_sink.jit.kernels import leaf, routine

Cigar = NDArray[np.uint32]
Records = NDArray[Any]  # Of a structured type. Compiled code sees an element's fields as attributes.
Record = Any
Array = TypeVar("Array", bound=NDArray[Any])

N = ord("N")
BYTE_LANES = 32
load_bytes = loader(types.uint8, BYTE_LANES)
_load_pairs = loader(types.uint16, BYTE_LANES // 2)
_as_bytes = reinterpret(types.uint8)
_CACHE_LINE = 64


@leaf
def load_codes(packed: Bytes, at: int) -> Any:
    """A vector of the 4-bit codes of BYTE_LANES bases, which are packed as in BAM from packed[at] on."""
    pairs = _load_pairs(packed, at)
    first, second = shift_right(pairs, splat(pairs, 4)), bit_and(pairs, splat(pairs, 15))
    return _as_bytes(bit_or(first, shift_left(second, splat(pairs, 8))))


@leaf
def common_length(first: Bytes, first_at: int, second: Bytes, second_at: int, limit: int) -> int:
    """How many bytes agree from first[first_at] and second[second_at] on, up to `limit`."""
    loadable = min(limit, len(first) - first_at - BYTE_LANES + 1, len(second) - second_at - BYTE_LANES + 1)
    done = 0
    while done < loadable:
        differing: int = unequal_bits(load_bytes(first, first_at + done), load_bytes(second, second_at + done))
        if differing:
            return min(limit, done + int(lowest_bit(differing)))
        done += BYTE_LANES
    while done < limit and first[first_at + done] == second[second_at + done]:
        done += 1
    return min(limit, done)


@leaf
def compare(bases: Bytes, begin: int, stop: int, other_begin: int, other_stop: int) -> int:
    """Below, at or above 0 as one stretch comes before, with or after another in alphabetical order."""
    shorter = min(stop - begin, other_stop - other_begin)
    same = common_length(bases, begin, bases, other_begin, shorter)
    if same == shorter:
        return (stop - begin) - (other_stop - other_begin)
    return int(np.int64(bases[begin + same]) - np.int64(bases[other_begin + same]))


@leaf
def split_element(element: np.uint32) -> tuple[int, int]:
    """The operator and length of a CIGAR element, as signed numbers."""
    return np.int64(element) & 15, np.int64(element) >> 4  # type: ignore[return-value]


def fields(*names: str, **others: DTypeLike) -> np.dtype[Any]:
    """A structured type whose fields are int64, unless they are given with a type."""
    return np.dtype([*((name, np.int64) for name in names), *others.items()], align=True)


@routine
def grown(array: Array, size: int) -> Array:
    """The array if it has room for `size` elements, or else a larger copy."""
    if size <= len(array):
        return array
    larger = np.empty(2 * size, array.dtype)
    copy(larger, 0, array, 0, len(array))
    return larger  # type: ignore[return-value]


class Scratch:
    """An array that is reused from batch to batch, grows on demand and starts on a cache line."""

    def __init__(self, dtype: DTypeLike) -> None:
        self._array = np.empty(0, dtype)

    def at_least(self, size: int) -> NDArray[Any]:
        """An array of `size` elements or more, with undefined contents."""
        if size > len(self._array):
            size = (size + size // 2) * self._array.itemsize
            raw = np.empty(size + _CACHE_LINE, np.uint8)
            skip = -raw.ctypes.data % _CACHE_LINE
            self._array = raw[skip : skip + size].view(self._array.dtype)
        return self._array
