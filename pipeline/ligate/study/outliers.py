"""Which samples stand apart from the others, or from what the sheet says of them."""

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ligate.study.samples import Outcome

FEWEST_SAMPLES = 3
DEVIATIONS = 3.5  # Iglewicz and Hoaglin's limit for a score by the median

_SPREAD_PER_MEDIAN_DEVIATION = 1.4826  # in a normal distribution
_KARYOTYPES = {"female": "XX", "male": "XY"}


def _ti_tv_spread(median: float, figures: Mapping[str, Any]) -> float:
    """A small panel's ratio varies by chance alone: this is the binomial's standard error."""
    return max((1 + median) * math.sqrt(median / max(figures.get("snvs", 0), 1)), 0.02)


# Each figure's name, and the least spread to measure it by: in a very even cohort, any difference would stand out.
_COMPARED: dict[str, tuple[str, Callable[[float, Mapping[str, Any]], float]]] = {
    "mean_coverage": ("coverage", lambda median, _: max(median / 10, 0.01)),
    "percent_duplicates": ("duplicates", lambda median, _: max(median / 10, 1)),
    "ti_tv": ("Ti/Tv", _ti_tv_spread),
}


def find_outliers(outcomes: Sequence[Outcome]) -> list[dict[str, str]]:
    """For each sample, a remark by the name of each figure in which it stands out."""
    remarks: list[dict[str, str]] = [{} for _ in outcomes]
    for key, (name, least_spread) in _COMPARED.items():
        known = [(own, outcome.figures) for own, outcome in zip(remarks, outcomes) if key in outcome.figures]
        if len(known) < FEWEST_SAMPLES:
            continue
        median = statistics.median(figures[key] for _, figures in known)
        spread = _SPREAD_PER_MEDIAN_DEVIATION * statistics.median(abs(figures[key] - median) for _, figures in known)
        for own, figures in known:
            is_thin = key == "mean_coverage" and figures[key] < median / 3  # however uneven the others are
            if is_thin or abs(figures[key] - median) > DEVIATIONS * max(spread, least_spread(median, figures)):
                own[key] = f"{'high' if figures[key] > median else 'low'} {name} (median {median:.3g})"
    for own, (sample, figures, _, _) in zip(remarks, outcomes):
        if sample.sex and figures.get("sex") in _KARYOTYPES and figures["sex"] != sample.sex:
            own["sex"] = f"the sheet says {karyotype(sample.sex)}, but the reads look {karyotype(figures['sex'])}"
    return remarks


def karyotype(sex: str | None) -> str:
    return _KARYOTYPES.get(sex or "", "")
