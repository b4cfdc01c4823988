"""The kinds of array that the formats pass around."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Bytes: TypeAlias = NDArray[np.uint8]
Offsets: TypeAlias = NDArray[np.int64]
Buffer: TypeAlias = bytes | bytearray | memoryview | Bytes


def as_array(data: Buffer) -> Bytes:
    return np.frombuffer(data, np.uint8)


def read_only(data: Buffer) -> Bytes:
    """For a kernel's argument: Numba compiles once for arrays that can be written, and again for those that cannot."""
    array = as_array(data)
    array.flags.writeable = False
    return array


def run_starts(values: Offsets) -> Offsets:
    """Where each run of equal values begins."""
    changed = np.ones(len(values), np.bool_)
    np.not_equal(values[1:], values[:-1], out=changed[1:])
    return np.flatnonzero(changed)
