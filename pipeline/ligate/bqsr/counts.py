"""Observations and errors by covariate. They are integers, so any split of the work sums to the same."""

import dataclasses
import zlib

import numpy as np
from numpy.typing import NDArray

OBSERVATIONS, ERRORS = 0, 1


@dataclasses.dataclass(frozen=True, eq=False)
class GroupCounts:
    """Arrays indexed by OBSERVATIONS or ERRORS, quality, and the covariate's column."""

    by_context: NDArray[np.int64]
    by_cycle: NDArray[np.int64]

    def __add__(self, other: "GroupCounts") -> "GroupCounts":
        narrow, wide = sorted((self.by_cycle, other.by_cycle), key=np.size)
        by_cycle = wide.copy()
        by_cycle[:, :, : narrow.shape[2]] += narrow
        return GroupCounts(self.by_context + other.by_context, by_cycle)

    def __getstate__(self) -> dict[str, "Packed"]:
        return {name: _pack(table) for name, table in vars(self).items()}

    def __setstate__(self, state: dict[str, "Packed"]) -> None:
        vars(self).update({name: _unpack(*packed) for name, packed in state.items()})


@dataclasses.dataclass(frozen=True, eq=False)
class RecalibrationCounts:
    """By a read group's key. `seen` also has the groups whose reads were all left out of training."""

    groups: dict[str, GroupCounts] = dataclasses.field(default_factory=dict)
    seen: frozenset[str] = frozenset()
    bases: int = 0  # Of all the reads seen.

    def __add__(self, other: "RecalibrationCounts") -> "RecalibrationCounts":
        summed = {key: counts + other.groups[key] for key, counts in self.groups.items() if key in other.groups}
        return RecalibrationCounts(
            self.groups | other.groups | summed, self.seen | other.seen, self.bases + other.bases
        )


Packed = tuple[tuple[int, ...], list[int], str, bytes]


def _pack(table: NDArray[np.int64]) -> Packed:
    qualities = np.flatnonzero(table[OBSERVATIONS].any(axis=1))
    narrow = table[:, qualities].astype(np.min_scalar_type(table.max(initial=0)))
    return table.shape, qualities.tolist(), narrow.dtype.str, zlib.compress(narrow.tobytes(), 1)


def _unpack(shape: tuple[int, ...], qualities: list[int], dtype: str, data: bytes) -> NDArray[np.int64]:
    table = np.zeros(shape, np.int64)
    table[:, qualities] = np.frombuffer(zlib.decompress(data), dtype).reshape(2, len(qualities), shape[2])
    return table
