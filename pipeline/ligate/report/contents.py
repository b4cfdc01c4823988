"""The report as plain data: what the JSON file holds, and what the page draws. Times count from the run's start."""

import dataclasses
from datetime import UTC, datetime
from typing import Any

from ligate import __version__
from ligate.report.prices import Prices
from ligate.report.projection import project_genome
from ligate.report.summary import RunSummary
from ligate.runtime.measurements import Stage, Usage
from ligate_fs import Traffic

VERSION = 1


def describe_run(summary: RunSummary, prices: Prices) -> dict[str, Any]:
    origin = summary.driver.start
    machines = summary.workers / prices.machine_cores
    stored = sum(summary.inputs.values()) + summary.traffic.bytes_written
    cost = prices.cost(summary.seconds, machines, stored, summary.traffic.requests)
    return {
        "format": "ligate-report",
        "version": VERSION,
        "ligate": __version__,
        "command": summary.command,
        "engine": summary.engine,
        "workers": summary.workers,
        "started": datetime.fromtimestamp(origin, UTC).isoformat(timespec="seconds"),
        "seconds": summary.seconds,
        "inputs": summary.inputs,
        "outputs": summary.outputs,
        "counts": dict(summary.counts),
        "results": _results(summary),
        "traffic": _traffic(summary.traffic),
        "driver": {**_usage(summary.driver, origin), **_traffic(summary.driver_traffic)},
        "stages": [_stage(stage, summary.workers, origin) for stage in summary.stages],
        "samples": [{**dataclasses.asdict(sample), "time": sample.time - origin} for sample in summary.samples],
        "prices": dataclasses.asdict(prices),
        "cost": {**dataclasses.asdict(cost), "total": cost.total},
        "projection": project_genome(summary, prices),
    }


def _results(summary: RunSummary) -> dict[str, Any]:
    counts, qualities = summary.counts, None
    if summary.table is not None:
        from ligate.report.qualities import describe_qualities

        qualities = describe_qualities(summary.table)
    return {
        "duplicate_rate": None if summary.duplicate_metrics is None else summary.duplicate_metrics.fraction,
        "ti_tv": counts["transitions"] / counts["transversions"] if counts["transversions"] else None,
        "qualities": qualities,
        "qc": summary.qc and summary.qc.plots(),
    }


def _stage(stage: Stage, workers: int, origin: float) -> dict[str, Any]:
    return {
        "name": stage.name,
        "start": stage.start - origin,
        "seconds": stage.seconds,
        "cpu_seconds": stage.cpu_seconds,
        **_bound(stage, workers),
        **_traffic(stage.traffic),
        "bytes_exchanged": stage.exchanged_bytes,
        "resumed_tasks": stage.resumed_tasks,
        "tasks": [_usage(task, origin) for task in stage.tasks],
    }


def _bound(stage: Stage, workers: int) -> dict[str, Any]:
    """Share out the workers' time. The largest share is what bounded the stage."""
    if not stage.tasks:
        return {"bound_by": None, "shares": {}}
    in_tasks = sum(task.end - task.start for task in stage.tasks)
    computing = min(stage.cpu_seconds, in_tasks)
    starting = workers * max(0.0, min(task.start for task in stage.tasks) - stage.start)
    idle = max(0.0, workers * stage.seconds - in_tasks - starting)
    seconds = {"computing": computing, "waiting": in_tasks - computing, "starting": starting, "idle": idle}
    total = sum(seconds.values()) or 1.0
    return {
        "bound_by": max(seconds, key=seconds.__getitem__),
        "shares": {name: share / total for name, share in seconds.items()},
    }


def _usage(usage: Usage, origin: float) -> dict[str, Any]:
    return {
        "process": usage.process,
        "start": round(usage.start - origin, 4),
        "seconds": round(usage.end - usage.start, 4),
        "cpu_seconds": round(usage.cpu_seconds, 4),
        "peak_memory": usage.peak_memory,
    }


def _traffic(traffic: Traffic) -> dict[str, Any]:
    return {**vars(traffic), "requests": dict(traffic.requests.most_common())}
