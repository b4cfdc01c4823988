"""Results, history and comparisons as plain text. A tool's output is never passed on as control codes."""

import contextlib
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from ligate.tune.analysis.views import View
from ligate.tune.cache.history import Version, describe
from ligate.tune.config.tables import show_size
from ligate.tune.run.results import Progress, Result
from ligate.tune.run.workers import Resources

_BARS = 15
_QUIET_SECONDS = 0.5


def table(rows: Iterable[Sequence[object]]) -> str:
    cells = [[re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return "\n".join("  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip() for row in cells)


def figure(value: float | None) -> str:
    return "-" if value is None else f"{value:,.4g}" if abs(value) < 1 else f"{value:,.3f}".rstrip("0").rstrip(".")


def run_summary(result: Result, resources: Resources) -> str:
    if not result.is_sample:
        scope = "everything" if result.total is None else f"all {result.total:,} {result.unit}"
    else:
        scope = f"{result.records:,} of {result.total:,} {result.unit}, seed {result.seed}"
    rows = []
    for stage in result.stages:
        state = f"ran {stage.computed} of {stage.computed + stage.reused} batches" if stage.computed else "reused"
        out = show_size(stage.size) if stage.records_out is None else f"{stage.records_out:,} {stage.unit}"
        rows.append(["", stage.name, out, state, f"({stage.reason})" if stage.reason else ""])
    notes = [*(f"{stage.name}: {stage.note}" for stage in result.stages if stage.note), *result.notes]
    if (estimate := result.estimate(resources)) and estimate[0] >= 2:
        notes.append(f"everything would take up to about {estimate[0]:,.0f} s and {show_size(estimate[1])}")
    return "\n".join(
        [f"v{result.version} on {scope}, in {result.seconds:.2f} s", table(rows), *(f"note: {n}" for n in notes)]
    )


def view_summary(view: View) -> str:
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
    provenances: dict[int | None, Any] = {version.number: version.provenance for version in versions}
    rows = []
    pending = [(version, "", "") for version in reversed(children.get(None, []))]
    while pending:
        version, branch, stem = pending.pop()
        run = version.runs[0]
        marks = [version.name, "pinned" * version.pinned, "current" * (version.number == head)]
        rows.append(
            [
                f"{branch}v{version.number}",
                ", ".join(describe(provenances.get(version.parent), version.provenance)),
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
        ["", stage["name"], f"{stage[kind]['count']:,} {kind}", " | ".join(stage[kind]["names"][:5])[:100]]
        for stage in found["stages"]
        for kind in ("gained", "lost", "changed")
        if stage[kind]["count"]
    ]
    stages += [["", stage["name"], "another order", ""] for stage in found["stages"] if stage["reordered"]]
    changes = table(["", change] for change in found["changes"])
    sections = [f"v{found['before']} against v{found['after']}, on {scope}", changes, "result:", table(figures)]
    return "\n".join(filter(None, [*sections, "records:", table(stages) or "  the same"]))


def sweep_table(points: Sequence[dict[str, Any]]) -> str:
    names = list(dict.fromkeys(name for point in points for name in point["figures"]))
    rows = [
        [
            *point["settings"].values(),
            *(figure(point["figures"].get(name)) for name in names),
            "failed" * ("error" in point),
        ]
        for point in points
    ]
    return table([[*points[0]["settings"], *names, ""], *rows])


def followed(found: dict[str, Any]) -> str:
    lines = [found["site"] and found["site"]["verdict"]]
    for stage in found["stages"]:
        lines.append(f"{stage['stage']}: {stage['count'] or ('gone here' if stage['dropped'] else 'none')}")
        lines.append(table(["", line] for text in stage["records"] for line in text.splitlines()))
    return "\n".join(filter(None, [*lines, found["site"] and found["site"].get("text")]))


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
