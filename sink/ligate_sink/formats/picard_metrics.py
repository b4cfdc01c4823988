"""The text file in which Picard's tools give their metrics."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

Cell = str | float | None


def metrics_file(
    command_line: str,
    metrics_class: str,
    rows: Sequence[Mapping[str, Cell]],
    bin_title: str = "",
    histograms: Mapping[str, Mapping[Any, float]] | None = None,
    bin_type: str = "Integer",
) -> str:
    """MultiQC knows the file by `metrics_class`, and names the sample after an `INPUT=` in `command_line`."""
    lines = [
        "## htsjdk.samtools.metrics.StringHeader",
        f"# {' '.join(command_line.splitlines())}",
        "",
        f"## METRICS CLASS\t{metrics_class}",
        *map(tab_separated, [*rows[:1], *(row.values() for row in rows)]),
        "",
    ]
    if histograms:
        bins = sorted({key for histogram in histograms.values() for key in histogram})
        lines += [f"## HISTOGRAM\tjava.lang.{bin_type}", tab_separated([bin_title, *histograms])]
        lines += [tab_separated([key, *(counts.get(key, 0) for counts in histograms.values())]) for key in bins]
    return "\n".join([*lines, "", ""])


def tab_separated(cells: Iterable[Cell]) -> str:
    return "\t".join(
        f"{cell:.6f}".rstrip("0").rstrip(".") if isinstance(cell, float) else "" if cell is None else str(cell)
        for cell in cells
    )
