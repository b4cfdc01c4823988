"""A worker's access to the reads in and around one shard."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from ligate.reads.batch import UNPLACED, ReadBatch, place_of
from ligate.reads.equal_bases import spell_out
from ligate.reads.landmarks import Surveyor
from ligate.reads.ordering import order_ties
from ligate.reads.shards import Shard
from ligate.reads.validity import require_groups, well_formed
from ligate_sink.formats.bgzf import Offsets

if TYPE_CHECKING:
    from ligate.reads.sorted_reads import SortedReads

Prepare = Callable[[ReadBatch], ReadBatch]

KEPT_BYTES = 320 << 20
_PADDING = 2000
_NEAR = 1 << 18


class _Chunk(NamedTuple):
    batch: ReadBatch
    places: Offsets
    ends: Offsets
    reach: Offsets  # The running maximum of `ends`.

    @classmethod
    def of(cls, batch: ReadBatch) -> "_Chunk":
        ends = batch.end_places()
        return cls(batch, batch.places(), ends, np.maximum.accumulate(ends))

    def starting(self, low: int, high: int) -> ReadBatch:
        return self.batch.take(slice(*self.places.searchsorted([low, high])))

    def overlapping(self, low: int, high: int) -> ReadBatch:
        first, last = self.reach.searchsorted(low, side="right"), self.places.searchsorted(high)
        return self.batch.take(first + np.flatnonzero(self.ends[first:last] > low))


class ShardView:
    """Reads come in one order, whatever the input's order of ties. Treat the batches' `data` as shared.

    `count` and `dropped` say how many of the shard's own reads were kept, and how many were not well-formed.
    """

    def __init__(self, reads: "SortedReads", shard: Shard, prepare: Prepare | None) -> None:
        self._reads, self._shard, self._prepare = reads, shard, prepare
        self.count = self.dropped = 0
        self._counted_to = shard.start
        # The chunks hold every read that starts before the frontier and covers the floor or a later place.
        self._chunks: list[_Chunk] = []
        self._floor = self._frontier = self._scan_end = 0
        self._scan: Iterator[tuple[ReadBatch, int]] = iter(())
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
        """The reads that start in the shard. Those that `overlapping` has loaded are not loaded again."""
        start, stop = self._shard.start, self._shard.stop
        if self._floor <= start < self._frontier:
            loaded = [chunk.starting(start, stop) for chunk in self._chunks]
            start = self._frontier
            yield from (batch for batch in loaded if batch.count)
        if start < stop:
            yield from (batch for batch, _ in self._prepared(start, stop, overlapping=False) if batch.count)

    def owned_as_stored(self, surveyors: Sequence[Surveyor] = ()) -> Iterator[ReadBatch]:
        """As `owned`, but not prepared, and with ties in the input's order."""
        scan = self._screened(self._shard.start, self._shard.stop, False, surveyors)
        return (batch for batch, _ in scan if batch.count)

    def overlapping(self, contig: int, start: int, end: int) -> ReadBatch:
        """The reads that cover any of these positions. Cheap in and near the shard, and right anywhere."""
        low, high = place_of(int(contig), max(int(start), 0)), place_of(int(contig), max(int(end), 0))
        if low >= high:
            return ReadBatch.empty()
        if low < self._floor or high > self._frontier:
            self._cover(low, high)
        near = [chunk for chunk in self._chunks if chunk.places[0] < high and chunk.reach[-1] > low]
        return ReadBatch.concatenate([chunk.overlapping(low, high) for chunk in near])

    def _cover(self, low: int, high: int) -> None:
        start = max(low - self._padding, low >> 32 << 32)
        if not self._scan_end or not self._floor - _NEAR < low < self._scan_end + _NEAR:
            if not self._scan_end and self._shard.start <= low < self._shard.stop:
                start = min(start, self._shard.start)
            self._chunks, self._floor, self._frontier = [], start, start
            self._start_scan(high, overlapping=True)
        elif low < self._floor:
            earlier = [batch for batch, _ in self._prepared(start, self._floor, overlapping=True)]
            later = [chunk.starting(self._floor, UNPLACED) for chunk in self._chunks]
            self._chunks = [_Chunk.of(batch) for batch in earlier + later if batch.count]
            self._floor, self._padding = start, min(2 * self._padding, _NEAR)
        while self._frontier < high:
            if (loaded := next(self._scan, None)) is None:
                self._frontier = self._scan_end
                if self._frontier < high:
                    self._padding = min(2 * self._padding, _NEAR)
                    self._start_scan(high, overlapping=False)
                continue
            self._frontier = max(self._frontier, loaded[1])
            if loaded[0].count:
                self._chunks.append(_Chunk.of(loaded[0]))
                self._forget_before(min(low, self._frontier))

    def _start_scan(self, high: int, overlapping: bool) -> None:
        in_shard = self._shard.start - _NEAR < self._frontier < self._shard.stop
        self._scan_end = min(max(high, self._shard.stop if in_shard else 0) + self._padding, UNPLACED)
        self._scan = self._prepared(self._frontier, self._scan_end, overlapping)

    def _forget_before(self, place: int) -> None:
        held = sum(len(chunk.batch.data) for chunk in self._chunks)
        while held > KEPT_BYTES and self._chunks and self._chunks[0].reach[-1] <= place:
            chunk = self._chunks.pop(0)
            held -= len(chunk.batch.data)
            self._floor = max(self._floor, int(chunk.reach[-1]))

    def _prepared(self, low: int, high: int, overlapping: bool) -> Iterator[tuple[ReadBatch, int]]:
        for batch, frontier in self._screened(low, high, overlapping):
            places = batch.places()
            batch = order_ties(batch, places[: places.searchsorted(UNPLACED)])
            yield self._prepare(batch) if self._prepare and batch.count else batch, frontier

    def _screened(
        self, low: int, high: int, overlapping: bool, surveyors: Sequence[Surveyor] = ()
    ) -> Iterator[tuple[ReadBatch, int]]:
        """Batches of acceptable reads, each with the place before which all have now been seen."""
        reads, stop = self._reads, self._shard.stop
        counting = low <= self._counted_to
        for batch in reads.scan(self._shard, low, high, overlapping, surveyors):
            if reads.require_groups:
                require_groups(batch, reads.name)
            places = batch.places()
            sound = well_formed(batch, reads.header) if reads.drop_malformed else np.ones(batch.count, np.bool_)
            frontier = min(int(places[-1]) + 1, UNPLACED)
            if counting:
                own = sound[slice(*places.searchsorted([self._counted_to, stop]))]
                self.count += int(own.sum())
                self.dropped += int((~own).sum())
                self._counted_to = max(self._counted_to, frontier)
            kept = batch if sound.all() else batch.take(sound)
            if reads.drop_malformed:
                spell_out(kept, reads.header, reads.reference, reads.name)
            yield kept, frontier
        if counting:
            self._counted_to = max(self._counted_to, high)
