"""Results, history and comparisons as plain text. A tool's output is never passed on as control codes."""

import contextlib
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from ligate.tune.cache.history import Version, describe
from ligate.tune.config.tables import show_size
from ligate.tune.run.results import Progress, Result

if TYPE_CHECKING:
    from ligate.tune.analysis.views import View

_BARS = 15
_QUIET_SECONDS = 0.5


def table(rows: Iterable[Sequence[object]]) -> str:
    cells = [[re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return "\n".join("  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip() for row in cells)


def figure(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}" if value == int(value) else f"{value:,.4g}"


def run_summary(result: Result, workers: int) -> str:
    if result.sample is None or result.records == result.total:
        scope = "everything" if result.total is None else f"all {result.total:,} {result.unit}"
    else:
        scope = f"{result.records:,} of {result.total:,} {result.unit}, seed {result.seed}"
    rows = []
    for stage in result.stages:
        state = f"ran {stage.computed} of {stage.computed + stage.reused} batches" if stage.computed else "reused"
        out = show_size(stage.size) if stage.records_out is None else f"{stage.records_out:,} {stage.unit}"
        rows.append(["", stage.name, out, state, f"({stage.reason})" if stage.reason else ""])
    notes = [*(f"{stage.name}: {stage.note}" for stage in result.stages if stage.note), *result.notes]
    if (estimate := result.estimate(workers)) and estimate[0] >= 2:
        notes.append(f"everything would take up to about {estimate[0]:,.0f} s and {show_size(estimate[1])}")
    return "\n".join(
        [f"v{result.version} on {scope}, in {result.seconds:.2f} s", table(rows), *(f"note: {n}" for n in notes)]
    )


def view_summary(view: "View") -> str:
    lines = ["  ".join(f"{name} {figure(value)}" for name, value in view.figures.items())]
    if view.show in ("counts", "taxa") and view.total:
        top = list(view.tally.items())[:_BARS]
        bars = ((label.split(view.separator)[-1] if view.show == "taxa" else label, count) for label, count in top)
        lines.append(table(["", label, figure(count), "#" * round(30 * count / top[0][1])] for label, count in bars))
    return "\n".join(filter(None, [*lines, view.note]))


def tree(versions: Sequence[Version], head: int | None) -> str:
    children: dict[int | None, list[Version]] = {}
    for version in versions:
        children.setdefault(version.parent, []).append(version)
    by_number = {version.number: version for version in versions}
    rows = []
    pending = [(version, "", "") for version in reversed(children.get(None, []))]
    while pending:
        version, branch, stem = pending.pop()
        run = version.runs[0]
        marks = [version.name, "pinned" * version.pinned, "current" * (version.number == head)]
        rows.append(
            [
                f"{branch}v{version.number}",
                describe(version, by_number.get(version.parent or 0)),
                run.headline,
                "on everything" if run.sample is None else f"on {run.sample:,}",
                " ".join(f"[{mark}]" for mark in marks if mark),
                version.note,
            ]
        )
        # The last child goes on in its parent's column, so that a long line of edits does not drift to the right.
        *forks, last = children.get(version.number) or [None]  # type: ignore[list-item]
        pending += [(last, stem, stem)] if last else []
        pending += [(fork, f"{stem}|- ", f"{stem}|  ") for fork in reversed(forks)]
    return table(rows) or "nothing has been run yet"


def comparison(found: dict[str, Any]) -> str:
    scope = "everything" if found["sample"] is None else f"a sample of {found['sample']:,}, seed {found['seed']}"
    before, after = found["views"]
    figures = [
        ["", name, figure(before["figures"].get(name)), "->", figure(value)] for name, value in after["figures"].items()
    ]
    if after["show"] in ("counts", "taxa"):
        labels = {*before["tally"], *after["tally"]}
        moved = [(label, before["tally"].get(label, 0), after["tally"].get(label, 0)) for label in sorted(labels)]
        moved.sort(key=lambda row: -abs(row[2] - row[1]))
        figures += [["", label, figure(old), "->", figure(new)] for label, old, new in moved[:_BARS] if old != new]
    stages = [
        ["", stage["name"], f"{stage[kind]['count']:,} {kind}", " ".join(stage[kind]["names"][:5])]
        for stage in found["stages"]
        for kind in ("gained", "lost", "changed")
        if stage[kind]["count"]
    ]
    changes = table(["", change] for change in found["changes"])
    parts = [f"v{found['before']} against v{found['after']}, on {scope}", changes, "result:", table(figures)]
    return "\n".join(filter(None, [*parts, "records:", table(stages) or "  the same"]))


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[[Progress], None]]:
    """It appears only on a terminal and only if the run takes a while, since loading it takes longer than a revert."""
    began = time.monotonic()
    bar: Any = None

    def listen(progress: Progress) -> None:
        nonlocal bar
        if bar is None and sys.stderr.isatty() and time.monotonic() - began > _QUIET_SECONDS:
            from rich.console import Console
            from rich.progress import Progress as Bar

            bar = stack.enter_context(Bar(console=Console(stderr=True), transient=True, redirect_stdout=False))
            bar.add_task("", total=None)
        if bar is not None:
            bar.update(
                0,
                description=progress.activity,
                completed=progress.done * bool(progress.total),
                total=progress.total or None,
            )

    with contextlib.ExitStack() as stack:
        yield listen
