"""Statistics of counted values, by Picard's conventions."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


def count_values(values: NDArray[np.integer]) -> Counter[int]:
    distinct, counts = np.unique(values, return_counts=True)
    return Counter(dict(zip(distinct.tolist(), counts.tolist())))


def ratio(part: float, whole: float) -> float:
    return part / whole if whole else 0.0


class Histogram(NamedTuple):
    """`values` ascend. Every statistic of an empty histogram is 0."""

    values: NDArray[Any]
    counts: NDArray[np.int64]

    @classmethod
    def of(cls, counted: Mapping[int, int]) -> "Histogram":
        rows = np.array(sorted(row for row in counted.items() if row[1]), np.int64).reshape(-1, 2)
        return cls(*rows.T)

    @property
    def total(self) -> int:
        return int(self.counts.sum())

    @property
    def sum(self) -> int:
        return int(self.values @ self.counts)

    @property
    def minimum(self) -> int:
        return int(self.values[0]) if self.total else 0

    @property
    def maximum(self) -> int:
        return int(self.values.max(initial=0))

    @property
    def mean(self) -> float:
        return ratio(self.sum, self.total)

    @property
    def standard_deviation(self) -> float:
        return float(np.sqrt(ratio((self.values - self.mean) ** 2 @ self.counts, max(self.total - 1, 0))))

    @property
    def median(self) -> float:
        middle = np.searchsorted(np.cumsum(self.counts), [(self.total + 1) // 2, self.total // 2 + 1])
        return float(self.values[middle].mean()) if self.total else 0.0

    @property
    def deviations(self) -> "Histogram":
        """The distances from the median."""
        distances = np.abs(self.values - self.median)
        order = np.argsort(distances)
        return Histogram(distances[order], self.counts[order])

    def up_to(self, limit: float) -> "Histogram":
        kept = self.values <= limit
        return Histogram(self.values[kept], self.counts[kept])

    def at_least(self, value: float) -> int:
        return int(self.counts[self.values >= value].sum())

    def as_dict(self) -> dict[int, int]:
        return dict(zip(self.values.tolist(), self.counts.tolist()))
