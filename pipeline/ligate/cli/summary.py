"""The few lines that end a command."""

from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from ligate.runtime.measurements import RunSummary

_COUNTS = ("reads", "duplicates", "malformed_reads", "filtered_reads", "variants", "snvs", "indels")
_LABELS = {"malformed_reads": "dropped as malformed", "filtered_reads": "not used for calling", "snvs": "SNVs"}


def print_summary(summary: "RunSummary") -> None:
    rows = [(_LABELS.get(name, name), f"{summary.counts[name]:,}") for name in _COUNTS if name in summary.counts]
    for stage in summary.stages:
        resumed = f" ({stage.resumed_tasks} of {len(stage.tasks)} tasks resumed)" if stage.resumed_tasks else ""
        rows.append((f"time: {stage.name}", f"{stage.seconds:.1f} s{resumed}"))
    rows.append(("time: total", f"{summary.seconds:.1f} s, {summary.workers} {summary.engine} worker(s)"))
    rows.extend(("wrote", url) for url in summary.outputs)
    width = max(len(label) for label, _ in rows)
    click.echo("\n".join(f"{label:<{width}}  {value}" for label, value in rows), err=True)
