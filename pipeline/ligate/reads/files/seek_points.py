"""Where to start reading a sorted file for a given locus: from its index, from probes, or noted while reading it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ligate.reads.batch import ReadBatch
from ligate_sink.formats.arrays import Offsets, run_starts
from ligate_sink.formats.bgzf import Blocks
from ligate_sink.formats.indexes.model import CONTIG_SHIFT, PLACE_MASK, Index
from ligate_sink.formats.loci import PAST_ALL, UNPLACED, loci_of

UNKNOWN_END = PAST_ALL + 1

_WIDENING_STEPS = (1.3 ** np.arange(64)).astype(np.int64)


def distinct(values: Offsets) -> Offsets:
    """As `np.unique`, which hashes and is far slower on values that are nearly sorted."""
    values = np.sort(values)
    return values[run_starts(values)]


class SeekPoints(NamedTuple):
    """Every record before the virtual offset `offset[i]` starts before the locus `after[i]`, and ends by `max_end[i]`.

    All three columns rise, and row 0 is the file's first record. Any choice of rows that keeps row 0 is still true.
    """

    offset: Offsets
    after: Offsets
    max_end: Offsets

    @classmethod
    def starting_at(cls, first_record: int, later: Sequence["SeekPoints"] = ()) -> "SeekPoints":
        first = cls(np.array([first_record]), np.zeros(1, np.int64), np.zeros(1, np.int64))
        return cls(*(np.concatenate(column) for column in zip(first, *later)))

    @classmethod
    def of_index(cls, index: Index, first_record: int) -> "SeekPoints":
        keys, offsets = index.windows.T
        contig, window_end = keys >> CONTIG_SHIFT, np.minimum((keys & PLACE_MASK) + 1 << index.window_shift, 2**31)
        after = np.append(loci_of(contig, np.where(np.diff(contig, prepend=-1), -1, np.roll(window_end, 1))), UNPLACED)
        offsets = np.append(offsets, index.unplaced_offset or first_record)
        offsets = np.maximum(np.minimum.accumulate(offsets[::-1])[::-1], first_record)
        rows = run_starts(np.append(first_record, offsets))[1:] - 1
        return cls.starting_at(first_record, [cls(offsets[rows], after[rows], after[rows])])

    @classmethod
    def of_first_loci(cls, first_record: int, offsets: Offsets, loci: Offsets, max_end: Offsets) -> "SeekPoints":
        """From the locus of the record at each offset, which the records before it may share."""
        # Unplaced reads cannot be cut apart, so one point among them serves to say where prefetching may stop.
        later = cls(offsets, loci + 1, max_end).take(slice(np.searchsorted(loci, UNPLACED) + 1))
        return cls.starting_at(first_record, [later])

    @classmethod
    def of_stretches(cls, first_record: int, stretches: Sequence["IndexedStretch"]) -> "SeekPoints":
        """From all the stretches of a file, in order."""
        pieces, max_end = [], 0
        for points, own_end in stretches:
            pieces.append(points._replace(max_end=np.maximum(points.max_end, max_end)))
            max_end = max(max_end, own_end)
        return cls.starting_at(first_record, pieces)

    def seek(self, locus: int, overlapping: bool = False) -> int:
        """The last row before which no record starts at or after `locus` or, if `overlapping`, covers it either."""
        return int(np.searchsorted(self.max_end if overlapping else self.after, locus, side="right")) - 1

    def expected_end(self, locus: int, size: int) -> int:
        """About where the records that start before `locus` end, as a virtual offset in a file of `size` bytes."""
        row = int(np.searchsorted(self.after, locus))
        return int(self.offset[row]) if row < len(self.offset) and locus < PAST_ALL else size << 16

    def around(self, start: int, stop: int) -> "SeekPoints":
        """All the rows that serve these loci, and ever fewer further off."""
        low, high = self.seek(start), self.seek(stop) + 1
        rows = np.concatenate([[0, self.seek(start, overlapping=True)], np.arange(low, high), low - _WIDENING_STEPS])
        return self.take(distinct(np.append(rows, high + _WIDENING_STEPS - 1).clip(0, len(self.offset) - 1)))

    def take(self, rows: Offsets | slice) -> "SeekPoints":
        return SeekPoints(self.offset[rows], self.after[rows], self.max_end[rows])


class IndexedStretch(NamedTuple):
    """The seek points in one stretch of a file. Their ends, and `max_end`, count only the stretch's own records."""

    points: SeekPoints
    max_end: int


class Indexer:
    """Notes a seek point every `spacing` inflated bytes or so of the sorted batches that it is shown."""

    def __init__(self, spacing: int) -> None:
        self._spacing = spacing
        self._found: list[SeekPoints] = []
        self._max_end, self._last = 0, -1

    def note(self, batch: ReadBatch, blocks: Blocks) -> None:
        """The reads must lie in `batch.data` as `blocks` inflates to it."""
        if not batch.count:
            return
        loci = batch.loci()
        max_end = np.maximum.accumulate(np.append(self._max_end, batch.end_loci()))
        runs = np.flatnonzero(np.diff(loci, prepend=self._last))
        rows = runs[run_starts(np.where(loci[runs] == UNPLACED, -1, batch.record_at[runs] // self._spacing))]
        self._found.append(SeekPoints(blocks.virtual(batch.record_at[rows]), loci[rows], max_end[rows]))
        self._max_end, self._last = int(max_end[-1]), int(loci[-1])

    def finish(self) -> IndexedStretch:
        return IndexedStretch(SeekPoints.starting_at(0, self._found).take(slice(1, None)), self._max_end)
