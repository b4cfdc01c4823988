"""Reads in coordinate order, wherever they came from, and a worker's view of those in and around one shard."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ligate.intervals.spans import Intervals
from ligate.reads.batch import ReadBatch
from ligate.reads.decoding import Decoder
from ligate.reads.files.seek_points import IndexedStretch, Indexer
from ligate.reads.files.sorted_input import SortedInput, merge_scans
from ligate.reads.ordering import order_ties
from ligate.reads.shards import Shard, make_shards, plan_cuts, smallest_shard
from ligate.reads.validity import require_groups, spell_out_equals, well_formed
from ligate_fs.errors import InputError
from ligate_sink.formats.arrays import Offsets
from ligate_sink.formats.bam.header import BamHeader
from ligate_sink.formats.loci import UNPLACED, contig_of, locus_of
from ligate_sink.reading.reference import Reference

Mask = NDArray[np.bool_]
Prepare = Callable[[ReadBatch], ReadBatch]
Thin = Callable[[ReadBatch], Mask]

KEPT_BYTES = 320 << 20

_SEEK_POINTS_PICKLED = 256
_SEEK_POINTS_A_SHARD = 64
_GAP_WORTH_A_REQUEST = 1 << 19
_PADDING = 2000
_NEAR = 1 << 18


@dataclasses.dataclass(frozen=True, eq=False)
class SortedReads:
    """Picklable, and then small: a copy keeps few seek points, since each shard carries those that it needs.

    The reads to *analyse* are those within `padding` of the `intervals`, less any that `drop_malformed` leaves out.
    The reads to *write* include the malformed ones and, with `whole`, those away from the intervals.
    """

    header: BamHeader
    inputs: tuple[SortedInput, ...]
    workers: int
    shard_size: int | None = None
    intervals: Intervals | None = None
    padding: int = 0
    whole: bool = False
    require_groups: bool = False
    drop_malformed: bool = False
    order_checked: bool = False
    reference: Reference | None = None  # For bases given as "=".

    def __getstate__(self) -> dict[str, Any]:
        inputs = []
        for file in self.inputs:
            step = 1 + len(file.seek_points.offset) // _SEEK_POINTS_PICKLED
            inputs.append(dataclasses.replace(file, seek_points=file.seek_points.take(slice(None, None, step))))
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)} | {"inputs": tuple(inputs)}

    @property
    def name(self) -> str:
        return ", ".join(file.name for file in self.inputs)

    @property
    def size(self) -> int:
        """In bytes of BAM."""
        return sum(file.source.size * file.density for file in self.inputs)

    @functools.cached_property
    def decoder(self) -> Decoder:
        return Decoder(self.header, self.name)

    @functools.cached_property
    def padded_intervals(self) -> Intervals | None:
        return self.intervals and self.intervals.padded(self.padding)

    @property
    def _loaded(self) -> Intervals | None:
        return None if self.whole else self.padded_intervals

    def selecting(self, intervals: Intervals | None, padding: int = 0) -> "SortedReads":
        """The same input's reads on other intervals, and no others."""
        return dataclasses.replace(self, intervals=intervals, padding=padding, whole=False)

    def shards(self, cuts: Sequence[tuple[int, int]] | None = None) -> list[Shard]:
        """Shards that tile the genome in order. `cuts` are (contig, position) edges of your own."""
        if cuts is None:
            loci = plan_cuts(self.inputs, self._loaded, self.workers, self.shard_size)
        else:
            loci = sorted({locus_of(*cut) for cut in cuts})
        return make_shards(self.inputs, self.intervals or Intervals.of_genome(self.header.lengths), loci)

    def open(self, shard: Shard, prepare: Prepare | None = None, thin: Thin | None = None) -> "ShardView":
        """A context manager. `prepare` runs once on each read that is loaded, and may change or drop reads.

        `thin` then picks those that `overlapping` gives. The rest of a deep pile is not kept in memory.
        """
        return ShardView(self, shard, prepare, thin)

    def scan(
        self, shard: Shard, low: int, high: int, overlapping: bool, indexers: Sequence[Indexer] = ()
    ) -> Iterator[ReadBatch]:
        """The reads to write that start in the loci `low:high` or, if `overlapping`, reach into them."""
        inputs = [dataclasses.replace(file, seek_points=points) for file, points in zip(self.inputs, shard.seek_points)]
        if (loaded := self._loaded) is None:
            noting: Sequence[Indexer | None] = indexers or [None] * len(inputs)
            yield from merge_scans(
                [file.scan(self.decoder, low, high, overlapping, indexer) for file, indexer in zip(inputs, noting)]
            )
            return
        runs = _runs(inputs, loaded, low, high)
        # Each run is opened while the one before it is read.
        opened = ([file.scan(self.decoder, *run, overlapping=True) for file in inputs] for run in runs)
        scans, floor = next(opened, []), 0 if overlapping else low
        for _, stop in runs:
            following = next(opened, [])
            for batch in merge_scans(scans):
                loci = batch.loci()
                wanted = batch.take(loaded.overlaps(batch) & (loci >= floor) & (loci < high))
                if wanted.count:
                    yield wanted
            scans, floor = following, max(floor, stop)

    def indexers(self) -> list[Indexer]:
        """One for each input, to pass to `scan`; none if the intervals would leave gaps in what they note."""
        spacing = max((self.shard_size or smallest_shard(self.size, self.workers)) // _SEEK_POINTS_A_SHARD, 1)
        return [Indexer(spacing) for _ in self.inputs] if self._loaded is None else []

    def after_pass(self, stretches: Sequence[Sequence[IndexedStretch]]) -> "SortedReads":
        """These reads, with what the indexers of all the shards noted."""
        inputs = tuple(file.indexed_by(own) for file, own in zip(self.inputs, zip(*stretches)))
        return dataclasses.replace(self, inputs=inputs or self.inputs, order_checked=True)


def _runs(inputs: Sequence[SortedInput], loaded: Intervals, low: int, high: int) -> list[tuple[int, int]]:
    """Ranges of loci whose overlapping reads include all that are on an interval and start before `high`."""
    first = int(np.searchsorted(loaded.end_loci, low, side="right"))
    rows = slice(first, max(int(np.searchsorted(loaded.loci, high)), first) + 1)
    # A read may start before `high` and touch only the first interval beyond it. It then covers `high - 1`.
    starts, stops = loaded.loci[rows].clip(low, high - 1), loaded.end_loci[rows].clip(low, high)
    if not len(starts):
        return [(low, low + 1)]
    if first:
        starts, stops = np.append(low, starts), np.append(low + 1, stops)
    skipped = np.zeros(len(starts) - 1, np.int64)
    for file in inputs:
        offset, after, max_end = file.seek_points
        resumed = offset[np.searchsorted(max_end, starts[1:], side="right") - 1]
        left = offset[np.searchsorted(after, stops[:-1]).clip(max=len(offset) - 1)]
        skipped += np.maximum((resumed >> 16) - (left >> 16), 0)
    firsts = np.flatnonzero(np.append(True, skipped > _GAP_WORTH_A_REQUEST))
    return list(zip(starts[firsts].tolist(), np.maximum.reduceat(stops, firsts).tolist()))


class _Chunk(NamedTuple):
    """Reads that a view holds. `overlapping` gives those that are `used`."""

    batch: ReadBatch
    used: Mask
    loci: Offsets
    ends: Offsets
    max_end: Offsets

    @classmethod
    def of(cls, batch: ReadBatch, used: Mask) -> "_Chunk":
        ends = batch.end_loci()
        return cls(batch, used, batch.loci(), ends, np.maximum.accumulate(ends))

    def starting(self, low: int, high: int) -> tuple[ReadBatch, Mask]:
        rows = slice(*self.loci.searchsorted([low, high]))
        return self.batch.take(rows), self.used[rows]

    def overlapping(self, low: int, high: int) -> ReadBatch:
        rows = slice(self.max_end.searchsorted(low, side="right"), self.loci.searchsorted(high))
        return self.batch.take(rows.start + np.flatnonzero((self.ends[rows] > low) & self.used[rows]))


class ShardView:
    """Reads come in one order, whatever the input's order of ties. Treat the batches' `data` as shared.

    `count` and `dropped` say how many of the shard's own reads are well-formed, and how many are not.
    """

    def __init__(self, reads: SortedReads, shard: Shard, prepare: Prepare | None, thin: Thin | None) -> None:
        self._reads, self._shard, self._prepare, self._thin = reads, shard, prepare, thin
        self.count = self.dropped = 0
        self._counted_to = shard.start
        # The chunks hold every read that starts before the frontier and covers the floor or a later locus.
        self._chunks: list[_Chunk] = []
        self._only_used = False  # Some chunks hold only the reads that are used.
        self._floor = self._frontier = self._scan_end = 0
        self._scan: Iterator[tuple[ReadBatch, Mask, int]] = iter(())
        self._padding = _PADDING

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        """Unless an earlier pass did so, check the rest of the shard: a read out of order could hide anywhere."""
        self._chunks, self._scan = [], iter(())
        if kind is None and not self._reads.order_checked and self._counted_to < self._shard.stop:
            for _batch in self._screened(self._counted_to, self._shard.stop, overlapping=False):
                pass

    def owned(self) -> Iterator[ReadBatch]:
        """The reads to write that start in the shard. Those that `overlapping` holds are not loaded again."""
        start, stop = self._shard.start, self._shard.stop
        if self._floor <= start < self._frontier and not self._only_used:
            loaded = [chunk.starting(start, stop)[0] for chunk in self._chunks]
            start = self._frontier
            yield from (batch for batch in loaded if batch.count)
        if start < stop:
            yield from (batch for batch, _, _ in self._prepared(start, stop, overlapping=False) if batch.count)

    def reaching_in(self) -> ReadBatch:
        """The reads to write that start before the shard and cover its first locus."""
        start = self._shard.start
        if self._floor <= start < self._frontier and not self._only_used:
            batches = [chunk.starting(0, start)[0] for chunk in self._chunks]
        else:
            batches = [batch for batch, _, _ in self._prepared(start, start + 1, overlapping=True)]
        return ReadBatch.concatenate([b.take((b.loci() < start) & (b.end_loci() > start)) for b in batches])

    def owned_as_stored(self, indexers: Sequence[Indexer] = ()) -> Iterator[ReadBatch]:
        """The reads to analyse that start in the shard: not prepared, and with ties in the input's order."""
        for batch, all_sound, _ in self._screened(self._shard.start, self._shard.stop, False, indexers):
            if (batch := _taking(batch, self._analysed(batch, all_sound))).count:
                yield batch

    def overlapping(self, contig: int, start: int, end: int) -> ReadBatch:
        """The reads to analyse that cover any of these positions. Cheap in and near the shard, and right anywhere."""
        low, high = locus_of(contig, max(start, 0)), locus_of(contig, max(end, 0))
        if low >= high:
            return ReadBatch.empty()
        if low < self._floor or high > self._frontier:
            self._cover(low, high)
        near = [chunk for chunk in self._chunks if chunk.loci[0] < high and chunk.max_end[-1] > low]
        return ReadBatch.concatenate([chunk.overlapping(low, high) for chunk in near])

    def _cover(self, low: int, high: int) -> None:
        start = max(low - self._padding, locus_of(contig_of(low), -1))
        if not self._scan_end or not self._floor - _NEAR < low < self._scan_end + _NEAR:
            if not self._scan_end and self._shard.start <= low < self._shard.stop:
                start = min(start, self._shard.start)
            self._chunks, self._floor, self._frontier = [], start, start
            self._start_scan(high, overlapping=True)
        elif low < self._floor:
            earlier = [self._thinned(batch, used) for batch, used, _ in self._prepared(start, self._floor, True)]
            later = [chunk.starting(self._floor, UNPLACED) for chunk in self._chunks]
            self._chunks = [_Chunk.of(batch, used) for batch, used in earlier + later if batch.count]
            self._floor, self._padding = start, min(2 * self._padding, _NEAR)
        while self._frontier < high:
            if (loaded := next(self._scan, None)) is None:
                self._frontier = self._scan_end
                if self._frontier < high:
                    self._padding = min(2 * self._padding, _NEAR)
                    self._start_scan(high, overlapping=False)
                continue
            self._frontier = max(self._frontier, loaded[2])
            batch, used = self._thinned(*loaded[:2])
            if batch.count:
                self._chunks.append(_Chunk.of(batch, used))
                self._forget_before(min(low, self._frontier))

    def _start_scan(self, high: int, overlapping: bool) -> None:
        in_shard = self._shard.start - _NEAR < self._frontier < self._shard.stop
        self._scan_end = min(max(high, self._shard.stop if in_shard else 0) + self._padding, UNPLACED)
        self._scan = self._prepared(self._frontier, self._scan_end, overlapping)

    def _thinned(self, batch: ReadBatch, used: Mask) -> tuple[ReadBatch, Mask]:
        if self._thin and len(rows := np.flatnonzero(used)):
            used[rows] = self._thin(_taking(batch, used))
            if 4 * np.count_nonzero(used) < len(rows):
                self._only_used = True
                batch = batch.take(used).compact()
                return batch._replace(data=batch.data.copy()), used[used]
        return batch, used

    def _forget_before(self, locus: int) -> None:
        held = sum(len(chunk.batch.data) for chunk in self._chunks)
        while held > KEPT_BYTES and self._chunks and self._chunks[0].max_end[-1] <= locus:
            chunk = self._chunks.pop(0)
            held -= len(chunk.batch.data)
            self._floor = max(self._floor, int(chunk.max_end[-1]))

    def _prepared(self, low: int, high: int, overlapping: bool) -> Iterator[tuple[ReadBatch, Mask, int]]:
        """Batches to write, which of their reads to analyse, and the locus before which all have now been seen."""
        for batch, all_sound, frontier in self._screened(low, high, overlapping):
            loci = batch.loci()
            batch = order_ties(batch, loci[: loci.searchsorted(UNPLACED)])
            batch = self._prepare(batch) if self._prepare else batch
            yield batch, self._analysed(batch, all_sound), frontier

    def _analysed(self, batch: ReadBatch, all_sound: bool) -> Mask:
        reads = self._reads
        used = np.ones(batch.count, np.bool_) if all_sound else well_formed(batch, reads.header)
        return used & reads.padded_intervals.overlaps(batch) if reads.whole and reads.padded_intervals else used

    def _screened(
        self, low: int, high: int, overlapping: bool, indexers: Sequence[Indexer] = ()
    ) -> Iterator[tuple[ReadBatch, bool, int]]:
        """Batches to write, whether none of their reads is to be dropped, and the locus before which all were seen."""
        counting = low <= self._counted_to
        for batch in self._reads.scan(self._shard, low, high, overlapping, indexers):
            loci, sound = batch.loci(), self._sound(batch)
            frontier = min(int(loci[-1]) + 1, UNPLACED)
            if counting:
                own = sound[slice(*loci.searchsorted([self._counted_to, self._shard.stop]))]
                self.count += int(np.count_nonzero(own))
                self.dropped += int(np.count_nonzero(~own))
                self._counted_to = max(self._counted_to, frontier)
            yield batch, bool(sound.all()), frontier
        if counting:
            self._counted_to = max(self._counted_to, high)

    def _sound(self, batch: ReadBatch) -> Mask:
        reads = self._reads
        try:
            if reads.require_groups:
                require_groups(batch)
            if not reads.drop_malformed:
                return np.ones(batch.count, np.bool_)
            sound = well_formed(batch, reads.header)
            spell_out_equals(_taking(batch, sound), reads.header, reads.reference)
        except InputError as error:  # These see reads, not files.
            raise InputError(f"{reads.name}: {error}") from None
        return sound


def _taking(batch: ReadBatch, mask: Mask) -> ReadBatch:
    return batch if mask.all() else batch.take(mask)
