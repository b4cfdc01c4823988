"""One in-memory form for tbi, bai and csi.

It is sparse, so a part's index costs nothing for contigs and windows that the part does not touch. Bins are named by
height and place, not by a format's numbers, so that the choice between tbi or bai and csi can wait until the end.
"""

import functools
from dataclasses import dataclass

import numpy as np

from ligate_sink.formats.arrays import (
    Offsets,
)
from ligate_sink.formats.bgzf import MAX_BLOCK

WINDOW_SHIFT = 14  # the smallest bin, and a window of the linear index, spans 16 kb
CLASSIC_DEPTH = 5  # tbi and bai have five levels below the root, and so end at 2^29
CONTIG_SHIFT = 32
HEIGHT_SHIFT = 28
PLACE_MASK = (1 << HEIGHT_SHIFT) - 1
MAX_HEIGHT = 9


@dataclass(frozen=True)
class Index:
    """Which virtual offsets hold which positions. Positions are 0-based and half-open.

    bins:   rows of (contig << 32 | height << 28 | place, begin, end), sorted. Such a bin spans 8^height windows.
    windows: the linear index, as rows of (contig << 32 | window, offset), sorted. No record that touches a window
            after the previous row's comes before `offset`.
    totals: rows of (contig, begin, end, mapped, unmapped), sorted, for contigs that have records. The counts are 0 if
            the index did not hold them.
    """

    bins: Offsets
    windows: Offsets
    totals: Offsets
    names: tuple[str, ...] = ()  # of a VCF's contigs, by number; a BAM's numbers are those of its header
    unplaced: int = 0
    window_shift: int = WINDOW_SHIFT

    def chunks(self, contig: int | str, start: int = 0, end: int | None = None) -> Offsets:
        """Rows of (begin, end) virtual offsets, in order and disjoint, that hold every record overlapping a region."""
        number = self._number(contig)
        floor = self.first_offset(number, start)
        if floor is None or (end is not None and end <= start):
            return np.empty((0, 2), np.int64)
        first = max(start, 0) >> self.window_shift
        last = PLACE_MASK if end is None else min((end - 1) >> self.window_shift, PLACE_MASK)
        heights = np.arange(MAX_HEIGHT + 1)
        keys = number << CONTIG_SHIFT | heights << HEIGHT_SHIFT
        lows = np.searchsorted(self.bins[:, 0], keys | first >> 3 * heights)
        highs = np.searchsorted(self.bins[:, 0], keys | last >> 3 * heights, side="right")
        found = np.concatenate([self.bins[low:high, 1:] for low, high in zip(lows, highs)])
        return coalesce(np.maximum(found[found[:, 1] > floor], floor))

    def first_offset(self, contig: int | str, position: int = 0) -> int | None:
        """Where to start reading so as to miss no record that ends after a position; None if the contig has none."""
        number = self._number(contig)
        window = min(max(position, 0) >> self.window_shift, PLACE_MASK + 1)
        row = int(np.searchsorted(self.windows[:, 0], number << CONTIG_SHIFT | window))
        if row == len(self.windows) or self.windows[row, 0] >> CONTIG_SHIFT != number:
            return None
        return int(self.windows[row, 1])

    def linear(self, contig: int | str) -> Offsets:
        """`first_offset` for each window of 1 << window_shift bases, up to the last that has records."""
        key = self._number(contig) << CONTIG_SHIFT
        low, high = np.searchsorted(self.windows[:, 0], [key, key + (1 << CONTIG_SHIFT)])
        rows = self.windows[low:high]
        return np.repeat(rows[:, 1], np.diff(rows[:, 0], prepend=key - 1))

    def span(self, contig: int | str) -> tuple[int, int] | None:
        """The virtual offsets between which all of a contig's records lie."""
        rows = self._totals(contig)
        return (int(rows[0, 1]), int(rows[0, 2])) if len(rows) else None

    def counts(self, contig: int | str) -> tuple[int, int]:
        """How many mapped and how many unmapped records are placed on a contig."""
        mapped, unmapped = self._totals(contig)[:, 3:].sum(axis=0).tolist()
        return mapped, unmapped

    @property
    def unplaced_offset(self) -> int | None:
        """The virtual offset after the last record that has a contig; None if there is no such record."""
        return int(self.totals[:, 2].max()) if len(self.totals) else None

    @property
    def extent(self) -> int:
        """A position that no record ends after, to the next window."""
        return int((self.windows[:, 0] & PLACE_MASK).max(initial=-1)) + 1 << self.window_shift

    def _number(self, contig: int | str) -> int:
        if isinstance(contig, str):
            return self._numbers.get(contig, -1)
        return int(contig)

    @functools.cached_property
    def _numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.names)}

    def _totals(self, contig: int | str) -> Offsets:
        number = self._number(contig)
        low, high = np.searchsorted(self.totals[:, 0], [number, number + 1])
        return self.totals[low:high]


def coalesce(chunks: Offsets) -> Offsets:
    """Sort (begin, end) rows, and join those less than a block apart, since a read runs that far past its end."""
    if not len(chunks):
        return chunks
    chunks = chunks[np.argsort(chunks[:, 0], kind="stable")]
    ends = np.maximum.accumulate(chunks[:, 1])
    firsts = np.flatnonzero(np.append(True, chunks[1:, 0] >> 16 > (ends[:-1] >> 16) + MAX_BLOCK))
    return np.column_stack([chunks[firsts, 0], np.maximum.reduceat(ends, firsts)])


def first_bin(level: int) -> int:
    """The formats number bins level by level from the root; this is the first number of a level."""
    return ((1 << 3 * level) - 1) // 7


def totals_bin(depth: int) -> int:
    """The number of the false bin that holds a contig's extent and counts."""
    return first_bin(depth + 1) + 1
