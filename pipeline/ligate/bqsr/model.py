"""From counts to qualities: GATK's Bayesian estimate, and its two ways of quantizing."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ligate.bqsr.options import MAX_QUALITY

LOWEST_USABLE_QUALITY = 6
_CANDIDATES = np.arange(1, 61)  # Quality 0 can never win: smoothing adds a correct base to every cell.
_LOG_WRONG = _CANDIDATES * (-math.log(10) / 10)
_LOG_RIGHT = np.log1p(-np.exp(_LOG_WRONG))
_MAX_DISTANCE = 40
_JAVA_INT_MAX = 2**31 - 1


def error_rate(quality: ArrayLike) -> NDArray[np.float64]:
    rate: NDArray[np.float64] = 10.0 ** (np.asarray(quality) / -10)
    return rate


def empirical_quality(counts: NDArray[np.float64], prior: ArrayLike) -> NDArray[np.int64]:
    """The likeliest quality of each cell of (observations, errors). One with no observations keeps its prior."""
    priors = np.broadcast_to(np.asarray(prior, np.float64), counts.shape[1:])
    result = priors.astype(np.int64)
    seen = counts[0] > 0
    total, wrong = counts[0][seen] + 2, np.floor(counts[1][seen] + 0.5) + 1
    capped = np.minimum(total, _JAVA_INT_MAX - 1)
    wrong = np.floor(wrong * (capped / total) + 0.5)
    distance = np.minimum(np.floor(np.abs(_CANDIDATES - priors[seen][:, None])), _MAX_DISTANCE)
    score = wrong[:, None] * _LOG_WRONG + (capped - wrong)[:, None] * _LOG_RIGHT - 2 * distance**2
    result[seen] = _CANDIDATES[score.argmax(axis=1)]
    return result


class _Level(NamedTuple):
    first: int
    end: int
    observations: int
    errors: int

    def joined(self, right: "_Level") -> "_Level":
        return _Level(self.first, right.end, self.observations + right.observations, self.errors + right.errors)

    @property
    def phred(self) -> float:
        return -10 * math.log10((self.errors + 1) / (self.observations + 1)) if self.observations else MAX_QUALITY


def quantization_map(histogram: Sequence[int], count: int) -> list[int]:
    """Merge neighbouring qualities into `count` levels, each time the pair that misstates the fewest bases."""
    rates = error_rate(np.arange(len(histogram))).tolist()
    levels = [
        _Level(quality, quality + 1, bases, min(int(bases * rates[quality]), _JAVA_INT_MAX))
        for quality, bases in enumerate(histogram)
    ]
    costs: dict[_Level, float] = {}

    def cost(left: int) -> float:
        level = levels[left].joined(levels[left + 1])
        if level not in costs:
            qualities = range(max(level.first, LOWEST_USABLE_QUALITY + 1), level.end)
            costs[level] = sum(abs(quality - level.phred) * histogram[quality] for quality in qualities)
        return costs[level]

    while len(levels) > count:
        left = min(range(len(levels) - 1), key=cost)
        levels[left : left + 2] = [levels[left].joined(levels[left + 1])]
    mapping = []
    for level in levels:
        width = level.end - level.first
        mapping += [level.first if width == 1 else min(max(int(level.phred + 0.5), 1), MAX_QUALITY)] * width
    return mapping


def static_map(levels: Sequence[int], round_down: bool) -> NDArray[np.int64]:
    """Each usable quality goes to the level nearest in probability. With several levels, 6 is one too."""
    mapping = np.arange(MAX_QUALITY + 1)
    if len(levels) == 1:
        mapping[LOWEST_USABLE_QUALITY:] = levels[0]
    elif levels:
        bounds = [LOWEST_USABLE_QUALITY, *sorted(levels)]
        for low, high in itertools.pairwise(bounds):
            between = error_rate(np.arange(low, high))
            nearer_high = error_rate(low) - between > between - error_rate(high)
            mapping[low:high] = np.where(nearer_high & (not round_down), high, low)
        mapping[bounds[-1] :] = bounds[-1]
    return mapping
