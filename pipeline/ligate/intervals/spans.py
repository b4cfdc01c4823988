"""Sets of genome positions. A position is one integer, its contig above its offset, so that one search serves all."""

import functools
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from ligate.reads.batch import ReadBatch

Span = tuple[int, int, int]
CONTIG_SHIFT = 32
OFFSET_MASK = (1 << CONTIG_SHIFT) - 1


def positions(contig: Any, offset: Any) -> NDArray[np.int64]:
    joined: NDArray[np.int64] = (np.asarray(contig, np.int64) << CONTIG_SHIFT) + offset
    return joined


def merge(starts: NDArray[np.int64], ends: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Sort half-open ranges and join those that overlap or touch."""
    order = np.argsort(starts, kind="stable")
    order = order[starts[order] < ends[order]]
    starts, reach = starts[order], np.maximum.accumulate(ends[order])
    opens = np.ones(len(starts), np.bool_)
    opens[1:] = starts[1:] > reach[:-1]
    return starts[opens], reach[np.roll(opens, -1)]


class Intervals:
    """Sorted, merged spans. `unplaced` says whether reads with no contig are selected too (-L unmapped)."""

    def __init__(self, starts: NDArray[np.int64], ends: NDArray[np.int64], unplaced: bool = False) -> None:
        self.starts, self.ends = merge(starts, ends)
        self.unplaced = unplaced

    @classmethod
    def of(cls, spans: Iterable[Span], unplaced: bool = False) -> "Intervals":
        contig, start, end = np.array(list(spans), np.int64).reshape(-1, 3).T
        return cls(positions(contig, start), positions(contig, end), unplaced)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "spans"}

    @functools.cached_property
    def spans(self) -> list[Span]:
        columns = self.starts >> CONTIG_SHIFT, self.starts & OFFSET_MASK, self.ends & OFFSET_MASK
        return list(zip(*(column.tolist() for column in columns)))

    @property
    def bases(self) -> int:
        return int((self.ends - self.starts).sum())

    def within(self, contig: int, start: int, end: int) -> list[Span]:
        """The spans that overlap this one, cut to it."""
        return [(contig, max(start, left), min(end, right)) for left, right in self.touching(contig, start, end)]

    def touching(self, contig: int, start: int, end: int) -> list[tuple[int, int]]:
        """The starts and ends of the spans that overlap this one, uncut."""
        origin = int(contig) << CONTIG_SHIFT
        first = np.searchsorted(self.ends, origin + max(0, int(start)), "right")
        last = np.searchsorted(self.starts, origin + int(end), "left")
        found = zip((self.starts[first:last] - origin).tolist(), (self.ends[first:last] - origin).tolist())
        return list(found) if start < end else []

    def overlaps(self, batch: "ReadBatch") -> NDArray[np.bool_]:
        """Which reads are selected. An unmapped read that is placed beside its mate counts as one base there."""
        starts = positions(batch.contig, batch.start)
        ends = np.maximum(positions(batch.contig, batch.end), starts + 1)
        touched = np.searchsorted(self.ends, starts, "right") < np.searchsorted(self.starts, ends, "left")
        return np.where(batch.contig < 0, self.unplaced, touched)

    def padded(self, padding: int, lengths: NDArray[np.int64]) -> "Intervals":
        contig = self.starts >> CONTIG_SHIFT
        starts = np.maximum(self.starts - padding, positions(contig, 0))
        return Intervals(starts, np.minimum(self.ends + padding, positions(contig, lengths[contig])), self.unplaced)

    def __or__(self, other: "Intervals") -> "Intervals":
        starts, ends = np.append(self.starts, other.starts), np.append(self.ends, other.ends)
        return Intervals(starts, ends, self.unplaced or other.unplaced)

    def __sub__(self, other: "Intervals") -> "Intervals":
        edges = np.unique(np.concatenate([self.starts, self.ends, other.starts, other.ends]))
        kept = self._holds(edges[:-1]) & ~other._holds(edges[:-1])
        return Intervals(edges[:-1][kept], edges[1:][kept], self.unplaced and not other.unplaced)

    def __and__(self, other: "Intervals") -> "Intervals":
        return self - (self - other)

    def _holds(self, points: NDArray[np.int64]) -> NDArray[np.bool_]:
        return np.searchsorted(self.starts, points, "right") > np.searchsorted(self.ends, points, "right")
