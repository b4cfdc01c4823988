"""Where a run's batches go: to threads for a quick answer, or to one of the pipeline's two engines."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ligate.runtime.allowance import allowed_cores
from ligate.runtime.engines import start_engine
from ligate.runtime.engines.base import Engine
from ligate.runtime.engines.local import MAX_WORKERS
from ligate.tune.cache.stopping import Stop
from ligate_fs.errors import InputError

T = TypeVar("T")
R = TypeVar("R")

# Tools are processes already, so threads can drive them. Worker processes pay off once cutting and hashing add up.
LOCAL_ENGINE_FROM = 1 << 30
_SIGNAL_SECONDS = 0.1


@dataclass(frozen=True)
class Resources:
    """`spark` is a `SparkSession` or a master URL. Nothing here changes a result."""

    workers: int | None = None
    spark: Any = None
    spark_conf: Mapping[str, str] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        if self.workers is not None and not 1 <= self.workers <= MAX_WORKERS:
            raise InputError(f"--workers must be between 1 and {MAX_WORKERS}, not {self.workers}")
        if self.spark_conf and self.spark is None:
            raise InputError("--conf is for Spark: add --spark-master")

    @property
    def count(self) -> int:
        return self.workers or allowed_cores()


class Workers:
    """Starts an engine only when there is work for it."""

    def __init__(self, resources: Resources, stop: Stop, cleanup: contextlib.ExitStack) -> None:
        self.resources, self._stop, self._cleanup = resources, stop, cleanup
        self._engine: Engine | None = None

    def map(self, task: Callable[[T], R], items: Sequence[T], *, large: bool) -> Iterator[R]:
        count = 1 if len(items) == 1 else self.resources.count
        if self.resources.spark is not None or (large and count > 1):
            return self.engine().map(task, items)
        if count == 1:
            return map(task, items)
        threads = ThreadPoolExecutor(count, initializer=_run_as_batch)
        self._cleanup.callback(threads.shutdown, cancel_futures=True)
        self._cleanup.callback(self._stop.set)
        return map(_result, [threads.submit(task, item) for item in items])

    def engine(self) -> Engine:
        if self._engine is None:
            given, done = self.resources, threading.Event()
            self._engine = self._cleanup.enter_context(start_engine(given.workers, given.spark, given.spark_conf))
            # Workers cannot see the caller's event, and must end their tools before they are ended themselves.
            threading.Thread(target=self._relay, args=[done], daemon=True).start()
            self._cleanup.push(lambda error, *_: self._wind_down(done, failed=error is not None))
        return self._engine

    def _relay(self, done: threading.Event) -> None:
        while not done.wait(0.05) and not self._stop.is_set():
            pass

    def _wind_down(self, done: threading.Event, *, failed: bool) -> None:
        self._stop.set()
        if failed:
            done.wait(0.2)
        done.set()


def _result(future: Future[R]) -> R:
    """In short waits: a signal that lands on another thread does not wake this one, which alone can act on it."""
    while not wait([future], _SIGNAL_SECONDS).done:
        pass
    return future.result()


def _run_as_batch() -> None:
    """On Linux, a tool and its reader then alternate by whole pipefuls, and stop interrupting each other."""
    with contextlib.suppress(AttributeError, OSError):
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
