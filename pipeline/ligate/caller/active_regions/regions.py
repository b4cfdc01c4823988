"""Cuts an interval into active and inactive regions, the same ones whichever part of it is asked for.

Regions are laid from the left along each run of one state, so finding them means looking back to where the run began.
To bound that look, a run is also cut at each multiple of 32,768 that lies at least that far into it.
"""

from collections.abc import Callable

import numpy as np

from ligate.caller.active_regions.activity import Activity
from ligate.caller.options import CallerOptions
from ligate.caller.sequences.arrays import Records, fields
from ligate.genotyping.genotypes import Doubles, Indices
from ligate_sink.jit.kernels import leaf, leaf_kernel

# A window's reads from `first_read` to `last_read` include all that reach the padded span. A region `is_listed` if
# --ploidy-regions or --sex gives its ploidy.
REGION = fields(
    "start", "end", "active", "padded_start", "padded_end", "ploidy", "is_listed", "first_read", "last_read"
)
SMOOTHING_REACH = 50

_SMOOTHING_SIGMA = 17.0
_SMOOTHING = np.exp(np.arange(-SMOOTHING_REACH, SMOOTHING_REACH + 1) ** 2 / (-2 * _SMOOTHING_SIGMA**2))
_SMOOTHING /= _SMOOTHING.sum()
_GRID = 1 << 15
_LOOK_FURTHER = -1


def find_regions(
    measure: Callable[[int, int], Activity], interval: tuple[int, int], start: int, end: int, options: CallerOptions
) -> Indices:
    """Rows of (start, end, active) for the regions of `interval` that overlap a part of it, whole and in order.

    Inactive regions are listed only for a gVCF.
    """
    sizes = options.min_assembly_region_size, options.max_assembly_region_size
    high, look_back = min(interval[1], end + sizes[1] + 1), 2 * sizes[1]
    found = np.empty((end - start + 1, 3), np.int64)
    while True:
        low = max(interval[0], start - look_back)
        activity = measure(max(interval[0], low - SMOOTHING_REACH), min(interval[1], high + SMOOTHING_REACH))
        rules = float(options.active_probability_threshold), *sizes, options.reference_confidence
        count = _cut(smooth(activity, low, high), low, low == interval[0], start, end, *rules, found)
        if count != _LOOK_FURTHER:
            return found[:count].copy()
        look_back *= 4


def smooth(activity: Activity, low: int, high: int) -> Doubles:
    """The profile from `low` to `high`. Each sum is taken from the left, so it does not depend on those bounds."""
    profile = np.zeros(high - low)
    _smooth(*activity, low, profile)
    return profile


@leaf_kernel
def _smooth(positions: Indices, values: Doubles, low: int, profile: Doubles) -> None:
    for index in range(len(positions)):
        first = positions[index] - SMOOTHING_REACH - low
        for at in range(max(first, 0), min(first + len(_SMOOTHING), len(profile))):
            profile[np.uint64(at)] += values[index] * _SMOOTHING[np.uint64(at - first)]


@leaf_kernel
def _cut(
    profile: Doubles,
    low: int,
    begins_interval: bool,
    start: int,
    end: int,
    threshold: float,
    min_size: int,
    max_size: int,
    inactive: bool,
    found: Records,
) -> int:
    """Returns the number of regions, or _LOOK_FURTHER if the run that holds `start` may have begun before `low`."""
    count, run_start, at, high = 0, low, low, low + len(profile)
    while at < end:
        active, stop = profile[at - low] > threshold, at + 1
        limit = min(high, max(at // _GRID + 1, (run_start - 1) // _GRID + 2) * _GRID)
        while stop < limit and (profile[np.uint64(stop - low)] > threshold) == active:
            stop += 1
        if (active or inactive) and stop > start:
            if at == low and not begins_interval:
                return _LOOK_FURTHER
            while at < min(stop, end):
                size = min(stop - at, max_size)
                if active and size == max_size:
                    size = _size_to_lowest_dip(profile[at - low : at - low + size + 1], min_size, max_size)
                found[count, 0], found[count, 1], found[count, 2] = at, at + size, active
                count, at = count + (at + size > start), at + size
        if stop < high and (profile[stop - low] > threshold) != active:
            run_start = stop
        at = stop
    return count


@leaf
def _size_to_lowest_dip(profile: Doubles, min_size: int, max_size: int) -> int:
    """A full-length active region ends at its lowest local minimum, the last of equals, if it has one."""
    size, lowest = max_size, np.inf
    for at in range(max(1, min_size - 1), len(profile) - 1):
        if profile[at] < profile[at - 1] and profile[at] <= min(lowest, profile[at + 1]):
            size, lowest = at + 1, profile[at]
    return size
