"""An engine and a job's staging, as the stages use them: with progress, measurements and resuming."""

import functools
import pickle
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import ligate_fs
from ligate.runtime import checkpoints
from ligate.runtime.engines.base import Engine
from ligate.runtime.measurements import Meter, Stage, Usage, measured
from ligate.runtime.progress import Progress, unseen

T = TypeVar("T")
R = TypeVar("R")

_SAVED = f"{checkpoints.FOLDER}/"
_WORKERS = _SAVED + "workers"


class Work:
    """Runs stages. In a resumed job they must come in the same order, with the same items, as they did before."""

    def __init__(self, engine: Engine, job: "ligate_fs.Job", progress: Progress = unseen) -> None:
        self.engine, self.job = engine, job
        self.stages: list[Stage] = []
        self._progress = progress
        self._saved = set(job.names(_SAVED) if job.resumed else ())
        # Stages cut their work by this number. It is kept, so that saved results fit on a machine of another size.
        self.workers: int = checkpoints.load(job, _WORKERS) if _WORKERS in self._saved else engine.workers
        self._noting = None if _WORKERS in self._saved else checkpoints.save(job, _WORKERS, self.workers)

    def map(self, name: str, task: Callable[[T], R], items: Sequence[T], *, resumable: bool = True) -> Iterator[R]:
        """Run `task` on each item, in order of items. Results are saved unless they cannot outlive this run."""
        places = [f"{_SAVED}{len(self.stages)}/{number}-of-{len(items)}" for number in range(len(items))]
        numbered = [(place if resumable else None, place in self._saved, item) for place, item in zip(places, items)]
        stage = self._begin(name)
        stage.resumed_tasks = len(self._saved.intersection(places))
        outcomes = self.engine.map(functools.partial(_run_or_load, self.job, task), numbered)
        return self._follow(stage, outcomes, len(items))

    def shuffle(
        self,
        name: str,
        scatter: Callable[[T], Iterable[tuple[int, bytes]]],
        items: Sequence[T],
        gather: Callable[[int, Iterable[bytes]], R],
        partitions: int,
    ) -> Iterator[R]:
        """As `Engine.shuffle`. A resumed job skips a shuffle that had finished, and repeats any other."""
        place = f"{_SAVED}{len(self.stages)}/all-{partitions}"
        stage = self._begin(name)
        if place in self._saved:
            stage.resumed_tasks = partitions
            results: list[R] = checkpoints.load(self.job, place)
            return iter(results)
        # One more partition carries the scattering tasks' measurements.
        outcomes = self.engine.shuffle(
            functools.partial(_measured_scatter, scatter, partitions),
            items,
            functools.partial(_measured_gather, gather, partitions),
            partitions + 1,
        )
        *gathered, scattered = self._follow(stage, outcomes, partitions + 1)
        for usage, sent in scattered:
            stage.tasks.append(usage)
            stage.exchanged_bytes += sent
        checkpoints.save(self.job, place, gathered)
        return iter(gathered)

    def _begin(self, name: str) -> Stage:
        if self._noting:
            self._noting.result()  # No result may be saved without it.
        now = time.time()
        self.stages.append(Stage(name, now, now))
        return self.stages[-1]

    def _follow(self, stage: Stage, outcomes: Iterator[tuple[R, Usage]], total: int) -> Iterator[R]:
        advance = (self._progress if total else unseen)(stage.name, total)
        for result, usage in outcomes:
            stage.tasks.append(usage)
            stage.end = time.time()
            advance()
            yield result


def _run_or_load(job: "ligate_fs.Job", task: Callable[[T], R], numbered: tuple[str | None, bool, T]) -> tuple[R, Usage]:
    place, saved, item = numbered

    def run() -> R:
        if place is None:
            return task(item)
        result: R = checkpoints.load(job, place) if saved else task(item)
        if not saved:
            checkpoints.save(job, place, result)
        return result

    return measured(run)


def _measured_scatter(
    scatter: Callable[[T], Iterable[tuple[int, bytes]]], extra: int, item: T
) -> Iterator[tuple[int, bytes]]:
    meter, sent = Meter(), 0
    for partition, chunk in scatter(item):
        sent += len(chunk)
        yield partition, chunk
    yield extra, pickle.dumps((meter.read(), sent))


def _measured_gather(
    gather: Callable[[int, Iterable[bytes]], object], extra: int, partition: int, chunks: Iterable[bytes]
) -> tuple[Any, Usage]:
    if partition == extra:
        return measured(lambda: [pickle.loads(chunk) for chunk in chunks])
    return measured(lambda: gather(partition, chunks))
