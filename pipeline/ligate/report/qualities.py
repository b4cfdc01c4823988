"""Base qualities before and after recalibration, beside the errors that training saw. All come from the table."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ligate.bqsr.counts import ERRORS, OBSERVATIONS
from ligate.bqsr.covariates import QUALITIES, column_cycle
from ligate.bqsr.model import error_rate
from ligate.bqsr.table import RecalibrationTable


def describe_qualities(table: RecalibrationTable) -> dict[str, Any] | None:
    """A mean quality is that of the mean error rate, so that it can be compared with an observed one."""
    if not table.groups:
        return None
    cycles = max(group.by_cycle.shape[2] for group in table.groups.values())
    # Bases, then the errors among them: observed, expected before, and expected after.
    sums = np.zeros((4, QUALITIES, cycles))
    for group in table.groups.values():
        base, by_context, by_cycle = group.estimates()
        in_context, bases = group.by_context[OBSERVATIONS], group.by_cycle[OBSERVATIONS]
        context_factor = ((in_context * error_rate(by_context)).sum(axis=1) + 1) / (in_context.sum(axis=1) + 1)
        before = bases * error_rate(np.arange(QUALITIES))[:, None]
        after = bases * error_rate(base + by_cycle) * context_factor[:, None]
        sums[:, :, : bases.shape[1]] += np.stack([bases, group.by_cycle[ERRORS], before, after])
    by_cycle_rows = _rows("cycle", [column_cycle(column) for column in range(cycles)], sums.sum(axis=1))
    return {
        "overall": _row(sums.sum(axis=(1, 2))),
        "by_reported_quality": _rows("quality", list(range(QUALITIES)), sums.sum(axis=2)),
        "by_cycle": sorted(by_cycle_rows, key=lambda row: row["cycle"]),
    }


def _rows(name: str, labels: list[int], sums: NDArray[np.float64]) -> list[dict[str, Any]]:
    return [{name: label, **_row(column)} for label, column in zip(labels, sums.T) if column[0]]


def _row(sums: NDArray[np.float64]) -> dict[str, Any]:
    bases, *errors = sums.tolist()
    qualities = (round(float(-10 * np.log10(count / bases)), 2) if count else None for count in errors)
    return {"bases": int(bases), **dict(zip(("observed", "before", "after"), qualities))}
