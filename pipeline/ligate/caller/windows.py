"""Walks along a contig in windows of bounded size, each with its usable reads, its reference and its regions."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ligate.caller.activity import Activity
from ligate.caller.clipped_read import RegionReads
from ligate.caller.options import CallerOptions
from ligate.caller.read_filter import downsample, passes_filters
from ligate.caller.read_preparation import ReadPreparer
from ligate.caller.regions import RegionFinder
from ligate.caller.samples import Samples
from ligate.reads.batch import ReadBatch
from ligate_sink.formats.arrays import Bytes
from ligate_sink.formats.bam.header import BamHeader
from ligate_sink.reading.reference import Reference

Overlapping = Callable[[int, int, int], ReadBatch]

_SMALLEST_WINDOW = 1 << 10
_FIRST_WINDOW = 1 << 13
_LARGEST_WINDOW = 1 << 18
_READS_PER_WINDOW = 1 << 15
_ACTIVITY_KEPT = 1 << 19  # More than a window and the longest look back.


class Region(NamedTuple):
    start: int
    end: int
    padded_start: int
    padded_end: int
    active: bool
    first_read: int  # Reads outside this range of the window's batch do not reach the padded span.
    last_read: int


class _Loaded:
    """The usable reads that overlap a range, and the starts of those that were dropped."""

    def __init__(self, batch: ReadBatch, filtered: NDArray[np.int32], downsampled: NDArray[np.int32]) -> None:
        self.batch, self.filtered, self.downsampled = batch, filtered, downsampled
        self.reach = np.maximum.accumulate(batch.end)
        self.seen = batch.count + len(filtered) + len(downsampled)

    def within(self, start: int, end: int) -> ReadBatch:
        first, last = self.reach.searchsorted(start, "right"), self.batch.start.searchsorted(end)
        return self.batch.take(slice(first, max(first, last)))


class _Trail:
    """The activity of the range measured last. In a cohort nearly all is active, and each window looks far back."""

    def __init__(self) -> None:
        self.start = self.end = 0
        self._activity = Activity(np.empty(0, np.int64), np.empty(0))

    def within(self, start: int, end: int) -> Activity:
        rows = slice(*self._activity.positions.searchsorted((start, end)))
        return Activity(self._activity.positions[rows], self._activity.values[rows])

    def add(self, start: int, end: int, activity: Activity) -> None:
        joins = start <= self.end and self.start <= end
        low = min(start, max(self.start, end - _ACTIVITY_KEPT)) if joins else start
        high = max(end, self.end) if joins else end
        pieces: list[Any] = [self.within(low, start), activity, self.within(end, high)]
        self.start, self.end, self._activity = low, high, Activity(*map(np.concatenate, zip(*pieces)))


class _Stretch(NamedTuple):
    """What the windows from `start` to `end` need. Small intervals share one, and each has a window of its own."""

    start: int
    end: int
    loaded: _Loaded
    preparer: ReadPreparer
    reference: Bytes  # From `origin` on; empty if there are no reads.
    origin: int


class Window(NamedTuple):
    """A stretch that does not end inside a region, and the regions that overlap it, as far as they have reads."""

    start: int
    end: int
    regions: list[Region]
    preparer: ReadPreparer
    reference: Bytes  # From `origin` on. It covers every region's padded span.
    origin: int

    def bases(self, start: int, end: int) -> Bytes:
        return self.reference[start - self.origin : end - self.origin]

    def reads(self, region: Region) -> RegionReads:
        return self.preparer.prepare(region.first_read, region.last_read, region.padded_start, region.padded_end)


class ContigWalker:
    """Reads and regions that begin in `owned` are counted into `counts`."""

    def __init__(
        self,
        header: BamHeader,
        reference: Reference,
        samples: Samples,
        options: CallerOptions,
        finder: RegionFinder,
        overlapping: Overlapping,
        contig: int,
        owned: tuple[int, int],
        counts: Counter[str],
    ) -> None:
        self._header, self._reference, self._samples, self._options = header, reference, samples, options
        self._finder, self._overlapping, self._owned, self._counts = finder, overlapping, owned, counts
        self._contig, self._name, self._length = contig, header.contigs[contig], header.lengths[contig]
        # Enough for any region that touches a window, and for most of the finder's looks beyond it.
        self._margin = 3 * options.max_assembly_region_size + options.assembly_region_padding
        self._stretch: _Stretch | None = None
        self._size = _FIRST_WINDOW
        self._trail = _Trail()

    def windows(self, interval: tuple[int, int], start: int, cluster: tuple[int, int]) -> Iterator[Window]:
        """Windows from `start` to the interval's end. Those past the owned span start small, as few are wanted.

        `cluster` spans the intervals that lie close enough to this one to be loaded with it.
        """
        owned_end = self._owned[1]
        while start < interval[1]:
            if self._stretch is None or not self._stretch.start <= start < self._stretch.end:
                limit = min(owned_end, cluster[1]) if start < owned_end else interval[1]
                self._stretch = self._open_stretch(start, min(start + self._size, limit), cluster)
            stretch = self._stretch
            end = min(stretch.end, interval[1])
            window = Window(start, end, [], stretch.preparer, stretch.reference, stretch.origin)
            if stretch.loaded.batch.count:
                window = self._with_regions(window, interval, stretch)
            self._count(window, stretch.loaded)
            yield window
            start = window.end

    def _open_stretch(self, start: int, end: int, cluster: tuple[int, int]) -> _Stretch:
        low, high = max(0, start - self._margin), min(self._length, end + self._margin)
        loaded = self._load(low, high)
        if start < self._owned[1] <= end:
            self._size = _SMALLEST_WINDOW
        elif loaded.seen > _READS_PER_WINDOW:
            self._size = max(self._size // 2, _SMALLEST_WINDOW)
        elif loaded.seen < _READS_PER_WINDOW // 2:
            self._size = min(self._size * 2, _LARGEST_WINDOW)
        preparer = ReadPreparer(loaded.batch, self._samples.of_group, self._options)
        if not loaded.batch.count:
            return _Stretch(start, end, loaded, preparer, np.empty(0, np.uint8), low)
        bases = self._reference.fetch(self._name, low, high)
        first, last = self._finder.usually_measured(cluster, start, end)
        first, last = max(first, low), min(last, high)
        activity = self._finder.measure(
            loaded.within(first, last), bases[first - low : last - low], first, self._length
        )
        self._trail.add(first, last, activity)
        return _Stretch(start, end, loaded, preparer, bases, low)

    def _load(self, start: int, end: int) -> _Loaded:
        limit = self._options.max_reads_per_alignment_start
        if limit:
            # Downsampling must see every read at a start, also those that end before the range.
            start = int(self._overlapping(self._contig, start, start + 1).start.min(initial=start))
        batch = self._overlapping(self._contig, max(0, start), end)
        passed = passes_filters(batch, self._header, self._samples, self._options)
        filtered, batch = batch.start[~passed], batch.take(passed)
        kept = downsample(batch, limit)
        if kept is None:
            return _Loaded(batch, filtered, filtered[:0])
        return _Loaded(batch.take(kept), filtered, batch.start[~kept])

    def _activity(self, start: int, end: int) -> Activity:
        if not self._trail.start <= start <= end <= self._trail.end:
            reads, bases = self._load(start, end).within(start, end), self._reference.fetch(self._name, start, end)
            self._trail.add(start, end, self._finder.measure(reads, bases, start, self._length))
        return self._trail.within(start, end)

    def _with_regions(self, window: Window, interval: tuple[int, int], stretch: _Stretch) -> Window:
        loaded, inactive = stretch.loaded, self._options.reference_confidence
        found = self._finder.find(self._activity, interval, (window.start, window.end), inactive)
        if not len(found.start):
            return window
        padding = self._options.assembly_region_padding
        starts, ends = np.maximum(found.start - padding, 0), np.minimum(found.end + padding, self._length)
        first, last = loaded.reach.searchsorted(starts, "right"), loaded.batch.start.searchsorted(ends)
        columns = found.start, found.end, starts, ends, found.active, first, last
        regions = list(map(Region._make, zip(*[column[first < last].tolist() for column in columns])))
        return window._replace(end=int(found.end.max(initial=window.end)), regions=regions)

    def _count(self, window: Window, loaded: _Loaded) -> None:
        start, end = max(window.start, self._owned[0]), min(window.end, self._owned[1])
        if start < end:
            self._counts["regions"] += sum(region.active and start <= region.start < end for region in window.regions)
            for name, starts in ("filtered_reads", loaded.filtered), ("downsampled_reads", loaded.downsampled):
                self._counts[name] += int(starts.searchsorted(end) - starts.searchsorted(start))
