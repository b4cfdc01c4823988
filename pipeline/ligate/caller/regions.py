"""Cuts an interval into active and inactive regions, the same ones whichever part of it is asked for.

Regions are laid from the left along each run of one state, so finding them means looking back to where the run began.
To bound that look, a run is also cut at each multiple of 32,768 that lies at least that far into it.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ligate.caller.activity import Activity, ActivityModel, Doubles
from ligate.caller.options import CallerOptions
from ligate.caller.sequences import Bytes, Indices, Ints
from ligate.reads.batch import ReadBatch

_SMOOTHING_REACH, _SMOOTHING_SIGMA = 50, 17.0
_OFFSETS = np.arange(-_SMOOTHING_REACH, _SMOOTHING_REACH + 1)
_SMOOTHING = np.exp(_OFFSETS**2 / (-2 * _SMOOTHING_SIGMA**2))
_SMOOTHING /= _SMOOTHING.sum()
_GRID = 1 << 15
_PIECE = 1 << 17  # the most positions worked on at once


class Regions(NamedTuple):
    """Unpadded, in order."""

    start: Indices
    end: Indices
    active: NDArray[np.bool_]


class RegionFinder:
    """`group_sample` gives each read group's sample."""

    def __init__(self, group_sample: Ints, options: CallerOptions) -> None:
        self._model = ActivityModel(group_sample, options)
        self._threshold = options.active_probability_threshold
        self._max_size = options.max_assembly_region_size
        self._min_size = min(options.min_assembly_region_size, self._max_size)

    def measure(self, reads: ReadBatch, reference: Bytes, origin: int, contig_length: int) -> Activity:
        """The activity over `reference`, from the filtered, downsampled reads that overlap it."""
        return self._model.measure(reads, reference, origin, contig_length)

    def usually_measured(self, bounds: tuple[int, int], start: int, end: int) -> tuple[int, int]:
        """What `find` asks for, within `bounds`, unless it must look far back."""
        reach = self._max_size + _SMOOTHING_REACH + 1
        return max(bounds[0], start - self._max_size - reach), min(bounds[1], end + reach)

    def find(
        self,
        measure: Callable[[int, int], Activity],
        interval: tuple[int, int],
        span: tuple[int, int],
        inactive: bool = False,
    ) -> Regions:
        """Every active region of `interval` that overlaps `span`, whole; with `inactive`, the others too."""
        found: list[tuple[int, int, bool]] = []
        start, end = max(span[0], interval[0]), min(span[1], interval[1])
        while start < end:
            stop = min(end, start + _PIECE)
            regions = self._overlapping(measure, interval, start, stop, inactive)
            found += regions
            start = max(stop, regions[-1][1]) if regions else stop
        starts, ends, states = np.array(found, np.int64).reshape(-1, 3).T.copy()
        return Regions(starts, ends, states != 0)

    def _overlapping(
        self, measure: Callable[[int, int], Activity], interval: tuple[int, int], start: int, end: int, inactive: bool
    ) -> list[tuple[int, int, bool]]:
        high = min(interval[1], end + self._max_size + 1)
        measured_from, look_back = min(interval[1], high + _SMOOTHING_REACH), 2 * self._max_size
        pieces: list[Activity] = []
        while True:
            low = max(interval[0], start - look_back)
            needed_from = max(interval[0], low - _SMOOTHING_REACH)
            if needed_from < measured_from:
                pieces.insert(0, measure(needed_from, measured_from))
                measured_from = needed_from
            if not (inactive or any(len(piece.positions) for piece in pieces)):
                return []
            profile = _smooth(Activity(*map(np.concatenate, zip(*pieces))), low, high)
            active = profile > self._threshold
            edges = _run_edges(active, low)
            if low == interval[0] or edges[1] <= start or not (inactive or active[start - low]):
                break
            look_back *= 4
        return [
            (first, stop, state)
            for run_start, run_end, state in zip(edges, edges[1:], active[np.array(edges[:-1]) - low].tolist())
            if (state or inactive) and run_end > start
            for first, stop in self._cut_run(profile, low, run_start, run_end, state)
            if stop > start and first < end
        ]

    def _cut_run(self, profile: Doubles, low: int, start: int, end: int, active: bool) -> Iterator[tuple[int, int]]:
        while start < end:
            size = min(end - start, self._max_size)
            if active and size == self._max_size:
                size = self._size_to_lowest_dip(profile[start - low : start - low + size + 1])
            yield start, start + size
            start += size

    def _size_to_lowest_dip(self, profile: Doubles) -> int:
        """A full-length active region ends at its lowest local minimum, the last of equals, if it has one."""
        inner = profile[1:-1]
        dips = np.flatnonzero((inner < profile[:-2]) & (inner <= profile[2:]))[::-1] + 1
        dips = dips[dips >= self._min_size - 1]
        return int(dips[profile[dips].argmin()]) + 1 if len(dips) else self._max_size


def _smooth(activity: Activity, low: int, high: int) -> Doubles:
    """The profile from `low` to `high`. Each sum is taken from the left, so it does not depend on those bounds."""
    margin = 2 * _SMOOTHING_REACH
    targets = (activity.positions - (low - margin))[:, None] + _OFFSETS
    shares = activity.values[:, None] * _SMOOTHING
    return np.bincount(targets.ravel(), shares.ravel(), high - low + margin)[margin : high - low + margin]  # type: ignore[return-value]


def _run_edges(active: NDArray[np.bool_], low: int) -> list[int]:
    """Where the state changes or a long run is cut, with the profile's two ends."""
    changes = [low, *(np.flatnonzero(active[1:] != active[:-1]) + (low + 1)).tolist(), low + len(active)]
    cuts = [
        cut
        for start, end in itertools.pairwise(changes)
        if end - start > _GRID
        for cut in range(-(-start // _GRID) * _GRID + _GRID, end, _GRID)
    ]
    return sorted(changes + cuts)
