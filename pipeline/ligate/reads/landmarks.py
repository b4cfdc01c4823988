"""Where to start reading a sorted file for a given place: from its index, from probes, or learnt while reading it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ligate.reads.batch import PAST_ALL, UNPLACED, ReadBatch
from ligate_sink.formats.bgzf import Blocks, Offsets
from ligate_sink.formats.indexes.model import PLACE_MASK, Index, run_starts

UNKNOWN_REACH = PAST_ALL + 1

_WIDENING_STEPS = (1.3 ** np.arange(64)).astype(np.int64)


def distinct(values: Offsets) -> Offsets:
    """As `np.unique`, which hashes and is far slower on values that are nearly sorted."""
    values = np.sort(values)
    return values[run_starts(values)]


class Landmarks(NamedTuple):
    """No record before `offset[i]` starts at or after the place `after[i]`, nor covers `reach[i]` or a later place.

    All three columns rise, and row 0 is the file's first record. Any choice of rows that keeps row 0 is still true.
    """

    offset: Offsets
    after: Offsets
    reach: Offsets

    @classmethod
    def starting_at(cls, first_record: int, later: Sequence["Landmarks"] = ()) -> "Landmarks":
        first = cls(np.array([first_record]), np.zeros(1, np.int64), np.zeros(1, np.int64))
        return cls(*(np.concatenate(column) for column in zip(first, *later)))

    @classmethod
    def of_index(cls, index: Index, first_record: int) -> "Landmarks":
        keys, offsets = index.reach.T
        contig, window = keys >> 32, (keys & PLACE_MASK) + 1
        after = contig << 32
        same = np.flatnonzero(np.diff(contig) == 0)
        after[same + 1] |= np.minimum(window[same] << index.window_shift, 2**31) + 1
        after = np.append(after, UNPLACED)
        offsets = np.append(offsets, index.unplaced_offset or first_record)
        offsets = np.maximum(np.minimum.accumulate(offsets[::-1])[::-1], first_record)
        rows = run_starts(np.append(first_record, offsets))[1:] - 1
        return cls.starting_at(first_record, [cls(offsets[rows], after[rows], after[rows])])

    def seek(self, place: int, overlapping: bool = False) -> int:
        """The last row before which no record starts at or after `place` or, if `overlapping`, covers it either."""
        return int(np.searchsorted(self.reach if overlapping else self.after, place, side="right")) - 1

    def expected_end(self, place: int, size: int) -> int:
        """About where the records that start before `place` end, as a virtual offset in a file of `size` bytes."""
        row = int(np.searchsorted(self.after, place))
        return int(self.offset[row]) if row < len(self.offset) and place < PAST_ALL else size << 16

    def around(self, start: int, stop: int) -> "Landmarks":
        """All the rows that serve these places, and ever fewer further off."""
        low, high = self.seek(start), self.seek(stop) + 1
        rows = np.concatenate([[0, self.seek(start, overlapping=True)], np.arange(low, high), low - _WIDENING_STEPS])
        return self.take(distinct(np.append(rows, high + _WIDENING_STEPS - 1).clip(0, len(self.offset) - 1)))

    def take(self, rows: NDArray[np.int64] | slice) -> "Landmarks":
        return Landmarks(self.offset[rows], self.after[rows], self.reach[rows])


class Survey(NamedTuple):
    """What reading one stretch of a file taught. Its reaches count only the stretch's own records."""

    landmarks: Landmarks
    reach: int


class Surveyor:
    """Notes a landmark every `spacing` inflated bytes or so of the sorted batches that it is shown."""

    def __init__(self, spacing: int) -> None:
        self._spacing = spacing
        self._found: list[Landmarks] = []
        self._reach, self._last = 0, -1

    def note(self, batch: ReadBatch, blocks: Blocks) -> None:
        """The reads must lie in `batch.data` as `blocks` inflates to it."""
        if not batch.count:
            return
        places = batch.places()
        reach = np.maximum.accumulate(np.append(self._reach, batch.end_places()))
        runs = np.flatnonzero(np.diff(places, prepend=self._last))
        rows = runs[run_starts(np.where(places[runs] == UNPLACED, -1, batch.record_at[runs] // self._spacing))]
        self._found.append(Landmarks(blocks.virtual(batch.record_at[rows]), places[rows], reach[rows]))
        self._reach, self._last = int(reach[-1]), int(places[-1])

    def finish(self) -> Survey:
        return Survey(Landmarks.starting_at(0, self._found).take(slice(1, None)), self._reach)


def join_surveys(first_record: int, surveys: Sequence[Survey]) -> Landmarks:
    """The landmarks of a file, from the surveys of all its stretches in order."""
    pieces, reach = [], 0
    for landmarks, own_reach in surveys:
        pieces.append(landmarks._replace(reach=np.maximum(landmarks.reach, reach)))
        reach = max(reach, own_reach)
    return Landmarks.starting_at(first_record, pieces)
