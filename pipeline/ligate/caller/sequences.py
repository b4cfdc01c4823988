"""What the vector kernels share: array types, comparing stretches of bases, and reusable scratch arrays."""

import numpy as np
from numba import types
from numpy.typing import DTypeLike, NDArray

from ligate.caller.simd import loader, lowest_bit, unequal_bits
from ligate_sink.jit.kernels import leaf

Bytes = NDArray[np.uint8]
Indices = NDArray[np.int64]
Ints = NDArray[np.int32]
Cigar = NDArray[np.uint32]

BYTE_LANES = 32
load_bytes = loader(types.uint8, BYTE_LANES)
_CACHE_LINE = 64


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
def split_element(element: np.uint32) -> tuple[int, int]:
    """The operator and length of a CIGAR element, as signed numbers."""
    return np.int64(element) & 15, np.int64(element) >> 4  # type: ignore[return-value]


class Scratch:
    """An array that is reused from region to region, grows on demand and starts on a cache line."""

    def __init__(self, dtype: DTypeLike, columns: int = 0) -> None:
        self._row = (columns,) if columns else ()
        self._array = np.empty((0, *self._row), dtype)
        self._rows = 0

    def at_least(self, rows: int) -> NDArray:  # type: ignore[type-arg]
        """An array of `rows` rows or more, with undefined contents."""
        if rows > self._rows:
            self._rows = rows + rows // 2
            size = self._rows * self._array.itemsize * (self._row[0] if self._row else 1)
            raw = np.empty(size + _CACHE_LINE, np.uint8)
            skip = -raw.ctypes.data % _CACHE_LINE
            self._array = raw[skip : skip + size].view(self._array.dtype).reshape(self._rows, *self._row)
        return self._array
