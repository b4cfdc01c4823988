"""Walks along a contig in windows of bounded size, each with its reads, its reference and its regions."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ligate.caller.active_regions.activity import Activity, ActivityModel
from ligate.caller.active_regions.regions import REGION, SMOOTHING_REACH, find_regions
from ligate.caller.options import CallerOptions
from ligate.caller.ploidy import PloidyMap
from ligate.caller.samples import Samples
from ligate.caller.sequences.arrays import Records
from ligate.genotyping.genotypes import Indices
from ligate.reads.batch import ReadBatch
from ligate_sink.formats.arrays import Bytes
from ligate_sink.formats.bam.header import BamHeader
from ligate_sink.reading.reference import Reference

Overlapping = Callable[[int, int, int], ReadBatch]
Interval = tuple[int, int]

_SMALLEST_WINDOW = 1 << 10
_FIRST_WINDOW = 1 << 13
_LARGEST_WINDOW = 1 << 18
_READS_PER_WINDOW = 1 << 16
_CLUSTER_GAP = 1 << 14  # Loading this many bases between two intervals costs less than loading twice.
_ACTIVITY_KEPT = 1 << 19  # More than a window and the longest look back.
_NO_ACTIVITY = Activity(np.empty(0, np.int64), np.empty(0))


class Window(NamedTuple):
    """A stretch that does not end inside a region, and the regions that overlap it."""

    contig: int
    end: int
    regions: Records  # Of REGION. Inactive ones are listed only for a gVCF.
    reads: ReadBatch
    reference: Bytes  # From `origin` on. It covers the padded span of every region that has reads.
    origin: int


class _Loaded:
    """The reads that overlap a range."""

    def __init__(self, batch: ReadBatch, contig: int, start: int, end: int) -> None:
        self.batch, self.contig, self.start, self.end = batch, contig, start, end
        self._reach = np.maximum.accumulate(batch.end)

    def rows(self, start: Any, end: Any) -> tuple[Any, Any]:
        first = self._reach.searchsorted(np.int32(start), "right")
        return first, np.maximum(first, self.batch.start.searchsorted(np.int32(end)))


class Walker:
    """`overlapping(contig, start, end)` gives the reads to use.

    `forced(name, start, end)` gives positions that are active whatever the reads say.
    """

    def __init__(
        self,
        header: BamHeader,
        reference: Reference,
        samples: Samples,
        ploidy: PloidyMap,
        options: CallerOptions,
        overlapping: Overlapping,
        forced: Callable[[str, int, int], Indices] | None = None,
    ) -> None:
        self._header, self._reference, self._ploidy, self._options = header, reference, ploidy, options
        self._overlapping, self._forced = overlapping, forced
        levels = {max(2, each) for each in (ploidy.usual, *ploidy.exceptions)}
        self._models = {level: ActivityModel(samples.of_group, level, options) for level in levels}
        # Enough for any region that touches a window, and for most of the looks beyond it that finding them takes.
        self._margin = 2 * options.max_assembly_region_size + max(options.assembly_region_padding, SMOOTHING_REACH + 1)
        self._size = _FIRST_WINDOW
        self._loaded = _Loaded(ReadBatch.empty(), -1, 0, 0)
        self._activity, self._contig, self._measured_start, self._measured_end = _NO_ACTIVITY, -1, 0, 0

    def windows(self, contig: int, intervals: list[Interval], start: int, wanted_end: int) -> Iterator[Window]:
        """Windows from `start` to the end of the last of `intervals`, which all end after it.

        Intervals are given whole, because regions are laid out from their edges. Those that lie close together share a
        window. Past `wanted_end` the windows start small, as few are used.
        """
        first = 0
        while first < len(intervals):
            start, stop = max(start, intervals[first][0]), first + 1
            limit = wanted_end if start < wanted_end else 2 * start - wanted_end + _SMALLEST_WINDOW
            end = min(start + self._size, limit)
            while stop < len(intervals) and intervals[stop][0] < min(end, intervals[stop - 1][1] + _CLUSTER_GAP):
                stop += 1
            window = self._window(
                contig, intervals[first:stop], start, *(min(each, intervals[stop - 1][1]) for each in (end, limit))
            )
            if window.reads.count > _READS_PER_WINDOW:
                self._size = max(self._size // 2, _SMALLEST_WINDOW)
            elif window.reads.count < _READS_PER_WINDOW // 2 and end - start == self._size:
                self._size = min(self._size * 2, _LARGEST_WINDOW)
            yield window
            start, first = window.end, stop - (window.end < intervals[stop - 1][1])

    def activity(self, contig: int, start: int, end: int) -> Activity:
        """What was measured last is kept: in a cohort nearly all is active, and each window looks far back."""
        if contig != self._contig or start > self._measured_end or end < self._measured_start:
            self._activity, self._measured_start, self._measured_end = _NO_ACTIVITY, start, start
            self._contig = contig
        if start < self._measured_start or end > self._measured_end:
            low = min(start, max(self._measured_start, end - _ACTIVITY_KEPT))
            before, after = self._measure(start, self._measured_start), self._measure(self._measured_end, end)
            self._activity = Activity.joined([before, self._activity.within(low, self._measured_end), after])
            self._measured_start, self._measured_end = low, max(end, self._measured_end)
        return self._activity.within(start, end)

    def _load(self, contig: int, start: int, end: int) -> _Loaded:
        return _Loaded(self._overlapping(contig, start, end), contig, start, end)

    def _measure(self, start: int, end: int) -> Activity:
        if start >= end:
            return _NO_ACTIVITY
        contig, name, loaded = self._contig, self._header.contigs[self._contig], self._loaded
        if not (loaded.contig == contig and loaded.start <= start and end <= loaded.end):
            loaded = self._load(contig, start, end)
        reads, pieces = loaded.batch.take(slice(*loaded.rows(start, end))), [_NO_ACTIVITY]
        if self._forced:
            positions = self._forced(name, start, end)
            pieces.append(Activity(positions, np.ones(len(positions))))
        for level, model in self._models.items() if reads.count else ():
            bases = self._reference.fetch(name, start, end)
            positions, values = model.measure(reads, bases, start, self._header.lengths[contig])
            fitting = np.maximum(2, self._ploidy.of(contig, positions, positions + 1)) == level
            pieces.append(Activity(positions[fitting], values[fitting]))
        positions, values = Activity.joined(pieces)
        positions, firsts = np.unique(positions, return_index=True)
        return Activity(positions, values[firsts])

    def _is_blank(self, contig: int, start: int, end: int, reads: ReadBatch) -> bool:
        return not (
            reads.count or (self._options.reference_confidence and self._ploidy.changes_within(contig, start - 1, end))
        )

    def _window(self, contig: int, intervals: list[Interval], start: int, end: int, limit: int) -> Window:
        """A window without reads goes on past `end`, up to `limit`, for as long as it finds none."""
        options, length = self._options, self._header.lengths[contig]
        low, high = max(0, start - self._margin), min(length, end + self._margin)
        self._loaded = loaded = self._load(contig, low, high)
        if not self._is_blank(contig, low, high, loaded.batch):
            measure = functools.partial(self.activity, contig)
            measure(max(low, intervals[0][0]), min(high, intervals[-1][1]))
            parts = [(each, max(start, each[0]), min(end, each[1])) for each in intervals]
            found = np.concatenate([find_regions(measure, *part, options) for part in parts])
        else:  # It does not matter where regions end, and a gVCF's blocks need only their first bases.
            by_position = options.emit_ref_confidence == "BP_RESOLUTION"
            while end < limit and not by_position:
                ahead = high, min(length, high + _LARGEST_WINDOW)
                if not self._is_blank(contig, *ahead, self._overlapping(contig, *ahead)):
                    break
                end, high = min(limit, end + _LARGEST_WINDOW), ahead[1]
            blank = [(max(start, left), min(end, right), False) for left, right in intervals]
            found = np.array(blank if options.reference_confidence else [], np.int64).reshape(-1, 3)
            high = high if by_position else int(found[:, 0].max(initial=low)) + len(found[:1])
        regions = np.empty(len(found), REGION)
        regions["start"], regions["end"], regions["active"] = starts, ends, _ = found.T
        regions["padded_start"] = np.maximum(starts - options.assembly_region_padding, 0)
        regions["padded_end"] = np.minimum(ends + options.assembly_region_padding, length)
        regions["ploidy"] = self._ploidy.of(contig, starts, ends)
        regions["is_listed"] = self._ploidy.listed(contig, starts, ends) > 0
        regions["first_read"], regions["last_read"] = loaded.rows(regions["padded_start"], regions["padded_end"])
        bases = self._reference.fetch(self._header.contigs[contig], low, high)
        return Window(contig, int(ends.max(initial=end)), regions, loaded.batch, bases, low)
