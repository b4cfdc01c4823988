"""Where on the flow cell a read came from, and which duplicates are one cluster seen twice."""

import numpy as np
from numpy.typing import NDArray

from ligate_sink.jit.kernels import kernel, leaf

NO_LOCATION = -1
LARGEST_SET = 300_000

_COLON, _MINUS, _ZERO = b":-0"


def parse_locations(names: NDArray[np.bytes_]) -> NDArray[np.int16]:
    """Rows of tile, x and y: the last three of 5 or 7 fields, wrapped to 16 bits as Picard wraps them."""
    locations = np.empty((3, len(names)), np.int16)
    _parse(np.ascontiguousarray(names).view(np.uint8), names.itemsize, locations)
    return locations


def find_optical(
    neighbourhood: NDArray[np.uint64], locations: NDArray[np.int16], survives: NDArray[np.bool_], distance: int
) -> NDArray[np.bool_]:
    """Link rows of one neighbourhood and tile that lie within `distance`. All but one of each cluster are optical.

    The one is the survivor if it is there, else the lowest in x and y, else the first.
    """
    tile, x, y = locations
    rows = np.flatnonzero(tile != NO_LOCATION)
    rows = rows[np.lexsort((y[rows], x[rows], tile[rows], neighbourhood[rows]))]
    parent = np.arange(len(rows))
    _link(neighbourhood[rows], np.ascontiguousarray(locations[:, rows]), survives[rows], distance, parent)
    optical = np.zeros(len(tile), np.bool_)
    optical[rows] = parent != np.arange(len(rows))
    return optical


@kernel
def _parse(letters: NDArray[np.uint8], width: int, locations: NDArray[np.int16]) -> None:
    for row in range(locations.shape[1]):
        at, end = row * width, (row + 1) * width
        fields = 1
        for index in range(at, end):
            fields += letters[index] == _COLON
        sound = fields == 5 or fields == 7
        for field in range(fields if sound else 0):
            sign = 1
            if at < end and letters[at] == _MINUS:
                sign, at = -1, at + 1
            value, first = 0, at
            while at < end and _ZERO <= letters[at] <= _ZERO + 9:
                value = (value * 10 + letters[at] - _ZERO) & 0xFFFF
                at += 1
            if field >= fields - 3:
                locations[field - fields + 3, row] = np.int16(sign * value)
                sound = sound and at > first
            while at < end and letters[at] != _COLON:
                at += 1
            at += 1
        if not sound:
            for axis in range(3):
                locations[axis, row] = NO_LOCATION


@leaf
def _root(parent: NDArray[np.int64], row: int) -> int:
    while parent[row] != row:
        parent[row] = parent[parent[row]]
        row = parent[row]
    return row


@kernel
def _link(
    neighbourhood: NDArray[np.uint64],
    locations: NDArray[np.int16],
    survives: NDArray[np.bool_],
    distance: int,
    parent: NDArray[np.int64],
) -> None:
    """Union-find, sweeping along x. The root of a cluster is the row that is not optical."""
    for row in range(len(parent)):
        for other in range(row - 1, -1, -1):
            dx, dy = locations[1, row] - locations[1, other], locations[2, row] - locations[2, other]
            if neighbourhood[other] != neighbourhood[row] or locations[0, other] != locations[0, row] or dx > distance:
                break
            if -distance <= dy <= distance:
                low, high = _root(parent, other), _root(parent, row)
                if survives[high] or (high < low and not survives[low]):
                    low, high = high, low
                parent[high] = low
                if dx == 0 and dy == 0:  # Its twin has already met all the others.
                    break
