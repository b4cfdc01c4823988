"""A sample's sex, from the depth of X and Y beside that of the autosomes."""

import dataclasses
from typing import Literal

import numpy as np

from ligate.qc.histogram import Histogram

Sex = Literal["male", "female"]

_ONE_X, _TWO_X = (0.35, 0.65), (0.8, 1.25)
_Y_PRESENT = (
    0.02  # Covered bases on Y for each one on X. Y's unique part is about a seventh of X, its exons a twentieth.
)
_FEWEST_BASES = 10_000
_LOWEST_DEPTH = 3


@dataclasses.dataclass(frozen=True)
class InferredSex:
    """`sex` is None when the evidence is unclear. `evidence` is a clause for people to read."""

    sex: Sex | None
    evidence: str
    x_ratio: float | None = None  # X's typical depth over the autosomes'.
    y_ratio: float | None = None  # Covered bases on Y over those on X.


def infer_sex(autosomes: Histogram, x: Histogram, y: Histogram | None) -> InferredSex:
    """From bases by depth, outside the pseudoautosomal regions. `y` is None if Y could not have been seen."""
    depth = _typical_depth(autosomes)
    covered = max(depth / 4, 2)
    if depth < _LOWEST_DEPTH or min(autosomes.at_least(covered), x.at_least(covered)) < _FEWEST_BASES:
        needed = f"{_FEWEST_BASES:,} covered bases on X and on the autosomes, and a depth of {_LOWEST_DEPTH}"
        return InferredSex(None, f"there are too few reads to tell: it takes {needed}")
    x_ratio = _typical_depth(x) / depth
    y_ratio = None if y is None else y.at_least(covered) / x.at_least(covered)
    sex: Sex | None = None
    if _ONE_X[0] <= x_ratio <= _ONE_X[1] and (y_ratio is None or y_ratio >= _Y_PRESENT):
        sex = "male"
    elif _TWO_X[0] <= x_ratio <= _TWO_X[1] and (y_ratio is None or y_ratio < _Y_PRESENT):
        sex = "female"
    of_y = "" if y_ratio is None else f", and Y is {'' if y_ratio >= _Y_PRESENT else 'not '}covered"
    return InferredSex(sex, f"X has {x_ratio:.2f} times the depth of the autosomes{of_y}", x_ratio, y_ratio)


def _typical_depth(histogram: Histogram) -> float:
    """How many other reads lie over a sequenced base: the mean for the middle half of those bases.

    Gaps in the reference, the thin coverage between an exome's targets and pile-ups in repeats hardly move it.
    """
    sequenced = np.append(0, np.cumsum(histogram.values * histogram.counts))
    middle = np.diff(sequenced.clip(sequenced[-1] / 4, sequenced[-1] * 3 / 4))
    return float(histogram.values @ middle / middle.sum() - 1) if sequenced[-1] else 0.0
