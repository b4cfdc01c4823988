"""Reads in coordinate order, wherever they came from."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ligate.reads.batch import ReadBatch
from ligate.reads.decoding import Decoder
from ligate.reads.landmarks import Survey, Surveyor, join_surveys
from ligate.reads.lanes import Lane, LaneScan, merge_scans
from ligate.reads.shards import Shard, Targets, cuts_at, make_shards, plan_cuts, smallest_shard
from ligate.reads.views import Prepare, ShardView
from ligate_sink.formats.bam.header import BamHeader

if TYPE_CHECKING:
    from ligate.reference.fasta import Reference

_LANDMARKS_PICKLED = 256
_LANDMARKS_A_SHARD = 64
_GAP_WORTH_A_REQUEST = 1 << 19


@dataclasses.dataclass(frozen=True, eq=False)
class SortedReads:
    """Picklable, and then small: a copy keeps few landmarks, since each shard carries those that it needs."""

    header: BamHeader
    lanes: tuple[Lane, ...]
    workers: int
    shard_size: int | None = None
    intervals: Targets | None = None
    padding: int = 0  # Reads this near the intervals are loaded too.
    require_groups: bool = False
    drop_malformed: bool = False
    order_checked: bool = False
    reference: "Reference | None" = None  # For bases given as "=".
    # For each lane that holds only a part of its file, by number: what makes one for other targets. The driver's alone.
    partial: dict[int, Callable[[Targets | None], Lane]] = dataclasses.field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        lanes = []
        for lane in self.lanes:
            step = 1 + len(lane.landmarks.offset) // _LANDMARKS_PICKLED
            lanes.append(dataclasses.replace(lane, landmarks=lane.landmarks.take(slice(None, None, step))))
        state = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return state | {"lanes": tuple(lanes), "partial": {}}

    @property
    def name(self) -> str:
        return ", ".join(lane.name for lane in self.lanes)

    @property
    def size(self) -> int:
        return sum(lane.source.size for lane in self.lanes)

    @functools.cached_property
    def decoder(self) -> Decoder:
        return Decoder(self.header, self.name)

    @functools.cached_property
    def _targets(self) -> Targets | None:
        return None if self.intervals is None else self.intervals.padded(self.padding)

    def selecting(self, intervals: Targets | None, padding: int = 0) -> "SortedReads":
        """The same input's reads on other intervals."""
        targets = None if intervals is None else intervals.padded(padding)
        lanes = [self.partial[at](targets) if at in self.partial else lane for at, lane in enumerate(self.lanes)]
        return dataclasses.replace(self, lanes=tuple(lanes), intervals=intervals, padding=padding)

    def shards(self, cuts: Sequence[tuple[int, int]] | None = None) -> list[Shard]:
        """Shards that tile the genome, or the intervals, in order. `cuts` are (contig, position) edges of your own."""
        places = plan_cuts(self.lanes, self._targets, self.workers, self.shard_size) if cuts is None else cuts_at(cuts)
        genome = self.intervals or Targets.of([(contig, 0, end) for contig, end in enumerate(self.header.lengths)])
        return make_shards(self.lanes, genome, places)

    def open(self, shard: Shard, prepare: Prepare | None = None) -> ShardView:
        """A context manager. `prepare` runs once on each read that is loaded, and may change or drop reads."""
        return ShardView(self, shard, prepare)

    def scan(
        self, shard: Shard, low: int, high: int, overlapping: bool, surveyors: Sequence[Surveyor] = ()
    ) -> Iterator[ReadBatch]:
        """The reads on the intervals that start in the places `low:high` or, if `overlapping`, reach into them."""
        lanes = [dataclasses.replace(lane, landmarks=marks) for lane, marks in zip(self.lanes, shard.landmarks)]
        if (targets := self._targets) is None:
            noting: Sequence[Surveyor | None] = surveyors or [None] * len(lanes)
            yield from merge_scans(
                [LaneScan(lane, self.decoder, low, high, overlapping, notes) for lane, notes in zip(lanes, noting)]
            )
            return
        runs = _runs(lanes, targets, low, high)
        # Each run is opened while the one before it is read.
        opened = ([LaneScan(lane, self.decoder, *run, overlapping=True) for lane in lanes] for run in runs)
        scans, floor = next(opened, []), 0 if overlapping else low
        for _, stop in runs:
            following = next(opened, [])
            for batch in merge_scans(scans):
                places = batch.places()
                wanted = batch.take(targets.overlap(batch) & (places >= floor) & (places < high))
                if wanted.count:
                    yield wanted
            scans, floor = following, max(floor, stop)

    def surveyors(self) -> list[Surveyor]:
        """One for each input, to pass to `scan`; none if the intervals would leave gaps in what they learn."""
        spacing = max((self.shard_size or smallest_shard(self.size, self.workers)) // _LANDMARKS_A_SHARD, 1)
        return [Surveyor(spacing) for _ in self.lanes] if self.intervals is None else []

    def after_pass(self, surveys: Sequence[Sequence[Survey]]) -> "SortedReads":
        """These reads, with what the surveyors of all the shards learnt."""
        lanes = [
            Lane(lane.name, lane.source, join_surveys(int(lane.landmarks.offset[0]), stretches))
            for lane, stretches in zip(self.lanes, zip(*surveys))
        ]
        return dataclasses.replace(self, lanes=tuple(lanes) or self.lanes, order_checked=True)


def _runs(lanes: Sequence[Lane], targets: Targets, low: int, high: int) -> list[tuple[int, int]]:
    """Ranges of places whose overlapping reads include all that are on a target and start before `high`."""
    first = int(np.searchsorted(targets.stops, low, side="right"))
    rows = slice(first, max(int(np.searchsorted(targets.starts, high)), first) + 1)
    # A read may start before `high` and touch only the first target beyond it. It then covers `high - 1`.
    starts, stops = targets.starts[rows].clip(low, high - 1), targets.stops[rows].clip(low, high)
    if not len(starts):
        return [(low, low + 1)]
    if first:
        starts, stops = np.append(low, starts), np.append(low + 1, stops)
    skipped = np.zeros(len(starts) - 1, np.int64)
    for lane in lanes:
        offset, after, reach = lane.landmarks
        resumed = offset[np.searchsorted(reach, starts[1:], side="right") - 1]
        left = offset[np.searchsorted(after, stops[:-1]).clip(max=len(offset) - 1)]
        skipped += np.maximum((resumed >> 16) - (left >> 16), 0)
    firsts = np.flatnonzero(np.append(True, skipped > _GAP_WORTH_A_REQUEST))
    return list(zip(starts[firsts].tolist(), np.maximum.reduceat(stops, firsts).tolist()))
