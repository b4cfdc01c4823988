"""Cutting the genome into shards of about equal input."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from ligate.intervals.spans import Intervals, Span
from ligate.reads.files.seek_points import SeekPoints, distinct
from ligate.reads.files.sorted_input import SortedInput
from ligate_sink.formats.arrays import Offsets
from ligate_sink.formats.loci import PAST_ALL

LARGEST_SHARD = 32 << 20
SMALLEST_SHARD = 1 << 20

_LOADED_BEYOND = 2000  # About how far a worker looks past the edge of its shard.
_LONGEST_UNCUT = 1 << 16


@dataclasses.dataclass(frozen=True, eq=False)
class Shard:
    """It owns the reads that start in the loci `start:stop`. `spans` is that stretch within the intervals."""

    number: int
    start: int
    stop: int
    spans: list[Span]
    seek_points: tuple[SeekPoints, ...] = dataclasses.field(repr=False)  # For each input, and dense only near here.


def smallest_shard(size: int, workers: int) -> int:
    """The default size of the last shards of an input of `size` bytes."""
    return LARGEST_SHARD if workers == 1 else min(max(size // (12 * workers), SMALLEST_SHARD), LARGEST_SHARD)


def plan_cuts(
    inputs: Sequence[SortedInput], loaded: Intervals | None, workers: int, shard_size: int | None
) -> list[int]:
    """The loci at which shards meet. By default they shrink towards the end, so that workers finish together."""
    loci = distinct(np.concatenate([file.seek_points.after for file in inputs]))
    loci = loci[loci < PAST_ALL]
    sizes = np.zeros(len(loci), np.int64)
    for file in inputs:
        before = file.seek_points.offset[np.searchsorted(file.seek_points.after, loci, side="right") - 1]
        # Within a block, count an inflated byte as a quarter.
        position = np.maximum.accumulate((before >> 16) + (before & 0xFFFF) // 4)
        sizes += np.maximum(np.diff(position, append=file.source.size), 0) * file.density
    if loaded is not None:
        sizes *= loaded.touch(loci, np.append(loci[1:], PAST_ALL))
    done, total = np.cumsum(sizes) - sizes, int(sizes.sum())
    smallest = smallest_shard(total, workers)
    if not shard_size:
        loci, done = _outside_piles(loci, done, smallest)
    cuts: list[int] = []
    row = 0
    while True:
        size = shard_size or min(max((total - int(done[row])) // (2 * workers), smallest), LARGEST_SHARD)
        row = int(np.searchsorted(done, done[row] + size))
        if row >= len(loci) or total - done[row] <= size // 4:
            return cuts
        cuts.append(int(loci[row]))


def _outside_piles(loci: Offsets, done: Offsets, smallest: int) -> tuple[Offsets, Offsets]:
    """The shards on both sides of a cut load the reads around it, so none is made where those outweigh a shard."""
    nearby = done[np.searchsorted(loci, loci + _LOADED_BEYOND) - 1] - done[np.searchsorted(loci, loci - _LOADED_BEYOND)]
    allowed = (nearby <= smallest // 2) | (np.diff(loci // _LONGEST_UNCUT, prepend=-1) != 0)
    return loci[allowed], done[allowed]


def make_shards(inputs: Sequence[SortedInput], genome: Intervals, cuts: Sequence[int]) -> list[Shard]:
    return [
        Shard(
            number,
            start,
            stop,
            genome.spans_between(start, stop),
            tuple(file.seek_points.around(start, stop) for file in inputs),
        )
        for number, (start, stop) in enumerate(itertools.pairwise([0, *cuts, PAST_ALL]))
    ]
