"""Walks along a contig in windows of bounded size, each with its usable reads, its reference and its regions."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ligate.caller.clipped_read import RegionReads
from ligate.caller.options import CallerOptions
from ligate.caller.read_filter import downsample, passes_filters
from ligate.caller.read_preparation import ReadPreparer
from ligate.caller.regions import RegionFinder
from ligate.caller.samples import Samples
from ligate.reads.batch import ReadBatch
from ligate.reference.fasta import Reference
from ligate_sink.bam_reading.header import BamHeader
from ligate_sink.bam_reading.layout import Bytes

Overlapping = Callable[[int, int, int], ReadBatch]

_SMALLEST_WINDOW = 1 << 10
_FIRST_WINDOW = 1 << 13
_LARGEST_WINDOW = 1 << 18
_READS_PER_WINDOW = 1 << 15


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

    def windows(self, interval: tuple[int, int], start: int) -> Iterator[Window]:
        """Windows from `start` to the interval's end. Those past the owned span start small, as few are wanted."""
        owned_end, size = self._owned[1], _FIRST_WINDOW
        while start < interval[1]:
            end = min(start + size, owned_end if start < owned_end else interval[1], interval[1])
            low, high = max(0, start - self._margin), min(self._length, end + self._margin)
            loaded = self._load(low, high)
            preparer = ReadPreparer(loaded.batch, self._samples.of_group, self._options)
            window = Window(start, end, [], preparer, np.empty(0, np.uint8), low)
            if loaded.batch.count:
                window = self._with_regions(window, interval, loaded, high)
            self._count(window, loaded)
            yield window
            if start < owned_end <= window.end:
                size = _SMALLEST_WINDOW
            elif loaded.seen > _READS_PER_WINDOW:
                size = max(size // 2, _SMALLEST_WINDOW)
            elif loaded.seen < _READS_PER_WINDOW // 2:
                size = min(size * 2, _LARGEST_WINDOW)
            start = window.end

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

    def _with_regions(self, window: Window, interval: tuple[int, int], loaded: _Loaded, high: int) -> Window:
        low = window.origin
        bases = self._reference.fetch(self._name, low, high)

        def reads(start: int, end: int) -> ReadBatch:
            source = loaded if low <= max(0, start) and min(end, self._length) <= high else self._load(start, end)
            first, last = source.reach.searchsorted(start, "right"), source.batch.start.searchsorted(end)
            return source.batch.take(slice(first, max(first, last)))

        def reference(start: int, end: int) -> Bytes:
            if low <= start and end <= high:
                return bases[start - low : end - low]
            return self._reference.fetch(self._name, start, end)

        inactive = self._options.reference_confidence
        found = self._finder.find(reads, reference, interval, (window.start, window.end), self._length, inactive)
        padding = self._options.assembly_region_padding
        starts, ends = np.maximum(found.start - padding, 0), np.minimum(found.end + padding, self._length)
        first, last = loaded.reach.searchsorted(starts, "right"), loaded.batch.start.searchsorted(ends)
        columns = found.start, found.end, starts, ends, found.active, first, last
        regions = list(map(Region._make, zip(*[column[first < last].tolist() for column in columns])))
        return window._replace(end=int(found.end.max(initial=window.end)), regions=regions, reference=bases)

    def _count(self, window: Window, loaded: _Loaded) -> None:
        start, end = max(window.start, self._owned[0]), min(window.end, self._owned[1])
        if start < end:
            self._counts["regions"] += sum(region.active and start <= region.start < end for region in window.regions)
            for name, starts in ("filtered_reads", loaded.filtered), ("downsampled_reads", loaded.downsampled):
                self._counts[name] += int(starts.searchsorted(end) - starts.searchsorted(start))
