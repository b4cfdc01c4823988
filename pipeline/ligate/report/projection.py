"""A model of the same job at another size and on more machines, fitted to one run."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

from ligate.bqsr.options import KNOWN_SITES_STAGE
from ligate.reads.shards import LARGEST_SHARD, smallest_shard
from ligate.report.prices import Prices
from ligate.report.summary import RunSummary
from ligate.runtime.measurements import Stage
from ligate_sink.reading.sources import READ_SIZE

GENOME_BASES = 30 * 3_100_000_000
NODES = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)
DRIVER_SECONDS_PER_TASK = 0.005
_TRUSTED_SCALE = 1000
_READS_FILE = re.compile(r"\.(bam|cram|sam|fq|fastq)(\.b?gz)?$", re.IGNORECASE)
_MOST_BYTES_A_BASE = 1.5


@dataclass(frozen=True)
class Prediction:
    seconds: float
    core_seconds: float
    requests: dict[str, float]


def predict(summary: RunSummary, scale: float, workers: int, bytes_per_second: float = math.inf) -> Prediction:
    """The run, had it `scale` times the reads and this many workers, who share this much bandwidth to the store."""
    size = _size_of_reads(summary)
    more_tasks = _shard_count(size * scale, workers) / _shard_count(size, summary.workers)
    seconds = max(0.0, summary.seconds - sum(stage.seconds for stage in summary.stages))
    core_seconds = 0.0
    requests: Counter[str] = Counter(summary.driver_traffic.requests)
    for stage in summary.stages:
        if not stage.tasks:
            continue
        growth, task_growth = (1.0, 1.0) if stage.name == KNOWN_SITES_STAGE else (scale, more_tasks)
        steady, start_up = _split_time(stage)
        traffic, tasks = stage.traffic, max(1.0, len(stage.tasks) * task_growth)
        read = traffic.bytes_read + min(traffic.bytes_read, size) * (growth - 1)
        moved = read + (traffic.bytes_written + stage.exchanged_bytes) * growth
        computing = steady * growth / min(workers, tasks)
        seconds += start_up + max(computing, moved / bytes_per_second, tasks * DRIVER_SECONDS_PER_TASK)
        core_seconds += steady * growth
        for operation, count in traffic.requests.items():
            bulk = min(count, traffic.bytes_read / READ_SIZE) if operation == "GetObject" else 0
            requests[operation] += round(bulk * read / max(traffic.bytes_read, 1) + (count - bulk) * task_growth)
    return Prediction(seconds, core_seconds, dict(requests))


def project_genome(summary: RunSummary, prices: Prices) -> dict[str, Any] | None:
    """None if the run says nothing about a whole one: it had no reads, or took finished work from an earlier run."""
    if not summary.counts["bases"] or any(stage.resumed_tasks for stage in summary.stages):
        return None
    scale = GENOME_BASES / summary.counts["bases"]
    stored = max(_size_of_reads(summary) * scale, sum(summary.inputs.values()))
    rows = []
    for nodes in NODES:
        bandwidth = nodes * prices.machine_megabytes_per_second * 1e6
        prediction = predict(summary, scale, int(nodes * prices.machine_cores), bandwidth)
        seconds = prices.machine_startup_seconds + prediction.seconds
        cost = prices.cost(seconds, nodes, stored, prediction.requests)
        rows.append({"nodes": nodes, "seconds": seconds, "cost": cost.total})
    caveats = []
    if scale > _TRUSTED_SCALE:
        caveats.append("This run is small, so its rates are rough: fit the model to a larger one.")
    if not summary.traffic.requests:
        caveats.append("This run used local files, so the model has no requests to a store, nor their latency.")
    return {
        "kind": "model",
        "genome_bases": GENOME_BASES,
        "scale": scale,
        "core_hours": prediction.core_seconds / 3600,
        "by_nodes": rows,
        "caveats": caveats,
    }


def _size_of_reads(summary: RunSummary) -> float:
    """The bytes of the reads that were worked on. A stage also reads the reference, and with -L, others' reads."""
    read = max((stage.traffic.bytes_read for stage in summary.stages if stage.name != KNOWN_SITES_STAGE), default=0)
    files = sum(size for url, size in summary.inputs.items() if _READS_FILE.search(url))
    return max(1.0, min(read, files or read, summary.counts["bases"] * _MOST_BYTES_A_BASE))


def _split_time(stage: Stage) -> tuple[float, float]:
    """The seconds that grow with the input, summed over tasks, and the stage's start-up, which does not.

    A process's first task also loads kernels and opens connections, so the rate comes from its later ones.
    """
    tasks = sorted(stage.tasks, key=lambda task: task.start)
    firsts = {task.process: task for task in reversed(tasks)}
    later = [task for task in tasks if task is not firsts[task.process]]
    steady = total = sum(task.end - task.start for task in tasks)
    if later_bytes := sum(task.traffic.bytes_read for task in later):
        steady = min(total, sum(task.end - task.start for task in later) * stage.traffic.bytes_read / later_bytes)
    return steady, max(0.0, stage.seconds - steady / len(firsts))


def _shard_count(size: float, workers: int) -> float:
    """About what `plan_cuts` gives: full shards, then ever smaller ones, then the smallest."""
    smallest = smallest_shard(int(size), workers)
    shrinking = min(size, 2 * workers * LARGEST_SHARD)
    last = min(shrinking, 2 * workers * smallest)
    return max(1.0, (size - shrinking) / LARGEST_SHARD + 2 * workers * math.log(shrinking / last) + last / smallest)
