"""An engine and a job's staging, as the stages use them: with progress, measurements and resuming."""

import functools
import logging
import pickle
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import wait
from typing import Any, TypeVar

import ligate_fs
from ligate.runtime import checkpoints
from ligate.runtime.engines.base import Engine
from ligate.runtime.fingerprints import fingerprint
from ligate.runtime.measurements import Meter, Stage, Usage, measured
from ligate.runtime.progress import Progress, unseen

log = logging.getLogger(__name__)

T = TypeVar("T")
R = TypeVar("R")

_SAVED = f"{checkpoints.FOLDER}/"
_WORKERS = _SAVED + "workers"


class Work:
    """Runs stages. A result is saved under the fingerprint of its task and its item, and found by nothing else.

    So a task must hold all that its result depends on, and a file that it stages must have a name of its own and be
    returned as a `Piece`: a saved result is used only while those files are unchanged.
    """

    def __init__(
        self, engine: Engine, job: "ligate_fs.Job", progress: Progress = unseen, *, audited: bool = False
    ) -> None:
        """An `audited` task waits until its result is saved, so that its measurements count that request too."""
        self.engine, self.job, self._audited = engine, job, audited
        self.stages: list[Stage] = []
        self._progress = progress
        self._saved = set(job.names(_SAVED) if job.resumed else ())
        # Stages cut their work by this number. It is kept, so that saved results fit on a machine of another size.
        earlier = checkpoints.load(job, _WORKERS) if _WORKERS in self._saved else None
        self.workers: int = earlier[0] if earlier else engine.workers
        if not earlier:
            checkpoints.save(job, _WORKERS, self.workers)

    def map(self, name: str, task: Callable[[T], R], items: Sequence[T], *, resumable: bool = True) -> Iterator[R]:
        """Run `task` on each item, in order of items. Results are saved unless they cannot outlive this run."""
        folder = _SAVED + fingerprint(task) if resumable else None
        names = [folder and f"{folder}/{fingerprint(item)}" for item in items]
        stage = self._begin(name, len(items))
        named = [(name, name in self._saved, item) for name, item in zip(names, items)]
        run = functools.partial(_run_or_load, self.job, self._audited, task)
        return self._follow(stage, self.engine.map(run, named), len(items))

    def shuffle(
        self,
        name: str,
        scatter: Callable[[T], Iterable[tuple[int, bytes]]],
        items: Sequence[T],
        gather: Callable[[int, Iterable[bytes]], R],
        partitions: int,
    ) -> Iterator[R]:
        """As `Engine.shuffle`. A resumed job skips a shuffle that had finished, and repeats any other."""
        saved_as = f"{_SAVED}{fingerprint((scatter, items, gather, partitions))}/all"
        stage = self._begin(name, partitions)
        if saved_as in self._saved and (saved := checkpoints.load(self.job, saved_as)):
            stage.resumed_tasks = partitions
            results: list[R] = saved[0]
            return iter(results)
        # One more partition carries the scattering tasks' measurements.
        outcomes = self.engine.shuffle(
            functools.partial(_measured_scatter, scatter, partitions),
            items,
            functools.partial(_measured_gather, gather, partitions),
            partitions + 1,
        )
        *gathered, scattered = self._follow(stage, (((result, False), use) for result, use in outcomes), partitions + 1)
        for usage, sent in scattered:
            stage.tasks.append(usage)
            stage.exchanged_bytes += sent
        checkpoints.save(self.job, saved_as, gathered)
        return iter(gathered)

    def _begin(self, name: str, tasks: int) -> Stage:
        log.info("%s: starting %d tasks", name, tasks)
        now = time.time()
        self.stages.append(Stage(name, now, now))
        return self.stages[-1]

    def _follow(self, stage: Stage, outcomes: Iterator[tuple[tuple[R, bool], Usage]], total: int) -> Iterator[R]:
        advance = (self._progress if total else unseen)(stage.name, total)
        for (result, resumed), usage in outcomes:
            stage.tasks.append(usage)
            stage.resumed_tasks += resumed
            stage.end = time.time()
            advance()
            if len(stage.tasks) == total:
                log.info("%s: done in %.1f s, with %.1f CPU-s", stage.name, stage.seconds, stage.cpu_seconds)
            yield result


def _run_or_load(
    job: "ligate_fs.Job", audited: bool, task: Callable[[T], R], named: tuple[str | None, bool, T]
) -> tuple[tuple[R, bool], Usage]:
    name, is_saved, item = named

    def run() -> tuple[R, bool]:
        if name and is_saved and (saved := checkpoints.load(job, name)):
            return saved[0], True
        result = task(item)
        if name:
            saving = checkpoints.save(job, name, result)
            wait([saving] if audited else [])
        return result, False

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
