"""Cutting the genome into shards of about equal input."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ligate.reads.batch import PAST_ALL, UNPLACED, ReadBatch, place_of
from ligate.reads.landmarks import Landmarks, distinct
from ligate.reads.lanes import Lane
from ligate_sink.formats.bgzf import Offsets

Span = tuple[int, int, int]

LARGEST_SHARD = 32 << 20
SMALLEST_SHARD = 1 << 20


@dataclasses.dataclass(frozen=True, eq=False)
class Shard:
    """It owns the reads that start in the places `start:stop`. `spans` is that stretch within the intervals."""

    number: int
    start: int
    stop: int
    spans: list[Span]
    landmarks: tuple[Landmarks, ...] = dataclasses.field(repr=False)  # For each input, and dense only near here.


class Targets(NamedTuple):
    """Disjoint ranges of places, in order."""

    starts: Offsets
    stops: Offsets

    @classmethod
    def of(cls, spans: Sequence[Span], unplaced: bool = False) -> "Targets":
        contig, start, end = np.array(spans, np.int64).reshape(-1, 3).T
        starts, stops = (contig << 32) + start + 1, (contig << 32) + end + 1
        return cls(np.append(starts, UNPLACED), np.append(stops, PAST_ALL)) if unplaced else cls(starts, stops)

    def padded(self, padding: int) -> "Targets":
        if not padding or not len(self.starts):
            return self
        starts = np.maximum(self.starts - padding, self.starts >> 32 << 32)
        stops = np.minimum(self.stops + padding, PAST_ALL)
        firsts = np.flatnonzero(np.append(True, starts[1:] > stops[:-1]))
        return Targets(starts[firsts], np.maximum.reduceat(stops, firsts))

    def touch(self, starts: Offsets, stops: Offsets) -> NDArray[np.bool_]:
        """Which of these ranges overlap a target."""
        return np.searchsorted(self.stops, starts, side="right") < np.searchsorted(self.starts, stops)

    def overlap(self, batch: ReadBatch) -> NDArray[np.bool_]:
        return self.touch(batch.places(), batch.end_places())

    def spans_within(self, start: int, stop: int) -> list[Span]:
        rows = slice(
            np.searchsorted(self.stops, start, side="right"), np.searchsorted(self.starts, min(stop, UNPLACED))
        )
        lows, highs = np.maximum(self.starts[rows], start).tolist(), np.minimum(self.stops[rows], stop).tolist()
        return [
            (low >> 32, (low & 0xFFFFFFFF) - 1, (high & 0xFFFFFFFF) - 1) for low, high in zip(lows, highs) if low < high
        ]


def smallest_shard(size: int, workers: int) -> int:
    """The default size of the last shards of an input of `size` bytes."""
    return LARGEST_SHARD if workers == 1 else min(max(size // (12 * workers), SMALLEST_SHARD), LARGEST_SHARD)


def plan_cuts(lanes: Sequence[Lane], targets: Targets | None, workers: int, shard_size: int | None) -> list[int]:
    """The places at which shards meet. By default they shrink towards the end, so that workers finish together."""
    places = distinct(np.concatenate([lane.landmarks.after for lane in lanes]))
    places = places[places < PAST_ALL]
    sizes = np.zeros(len(places), np.int64)
    for lane in lanes:
        before = lane.landmarks.offset[np.searchsorted(lane.landmarks.after, places, side="right") - 1]
        # Within a block, count an inflated byte as a quarter.
        position = np.maximum.accumulate((before >> 16) + (before & 0xFFFF) // 4)
        sizes += np.maximum(np.diff(position, append=lane.source.size), 0)
    if targets is not None:
        sizes *= targets.touch(places, np.append(places[1:], PAST_ALL))
    done = np.append(0, np.cumsum(sizes))
    total = int(done[-1])
    smallest = smallest_shard(total, workers)
    cuts: list[int] = []
    row = 0
    while True:
        left = total - int(done[row])
        size = shard_size or min(max(left // (2 * workers), smallest), LARGEST_SHARD)
        row = int(np.searchsorted(done, done[row] + size))
        if row >= len(places) or total - done[row] <= size // 4:
            return cuts
        cuts.append(int(places[row]))


def make_shards(lanes: Sequence[Lane], genome: Targets, cuts: Sequence[int]) -> list[Shard]:
    edges = [0, *cuts, PAST_ALL]
    return [
        Shard(
            number,
            start,
            stop,
            genome.spans_within(start, stop),
            tuple(lane.landmarks.around(start, stop) for lane in lanes),
        )
        for number, (start, stop) in enumerate(itertools.pairwise(edges))
    ]


def cuts_at(positions: Sequence[tuple[int, int]]) -> list[int]:
    return sorted({place_of(contig, position) for contig, position in positions})
