"""The default engine: this machine's cores, as worker processes."""

import functools
import gc
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from pathlib import Path
from typing import Any, Self, TypeVar

from ligate.runtime import logs
from ligate.runtime.allowance import default_workers, keep_freed_memory
from ligate.runtime.scratch import remove_abandoned, scratch_folder
from ligate_fs.errors import InputError, LigateError

T = TypeVar("T")
R = TypeVar("R")

MAX_WORKERS = 4096

# Per partition, the (offset, length) of each chunk in a spill file.
_SpillIndex = dict[int, list[tuple[int, int]]]


class LocalEngine:
    """Runs tasks in `workers` processes, by default all that the job may use. One worker runs them in this process."""

    def __init__(self, workers: int | None = None, *, preload: Callable[[], object] | None = None) -> None:
        """Workers call `preload` as they start, which overlaps their imports with the driver's preparation."""
        if workers is not None and not 1 <= workers <= MAX_WORKERS:
            raise InputError(f"--workers must be between 1 and {MAX_WORKERS}, not {workers}")
        self.workers = workers or default_workers()
        remove_abandoned()
        self._pool: Any = None
        if self.workers > 1:
            import loky

            self._pool = loky.ProcessPoolExecutor(
                self.workers,
                initializer=_start_worker,
                initargs=(os.getpid(), logs.are_shown(), preload),
                # Workers keep a reference and kernels on purpose, which loky would take for a leak.
                env={"OPENBLAS_NUM_THREADS": "1", "LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"},
            )
            self._pool.submit(int)  # the pool starts its processes at the first task

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._pool is not None:
            self._pool.shutdown(kill_workers=True)
            remove_abandoned()  # The workers had no time to.

    def map(self, task: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
        if self._pool is None:
            yield from map(task, items)
            return
        import cloudpickle
        from loky import BrokenProcessPool

        pickled = cloudpickle.dumps(task)
        futures: deque[Future[R]] = deque()
        unfinished: set[Future[R]] = set()
        try:
            # Few tasks wait in the pool, so a caller that gives up need cancel none: loky mishandles that at shutdown.
            for item in items:
                if len(unfinished) >= 3 * self.workers:
                    unfinished = wait(unfinished, return_when=FIRST_COMPLETED).not_done
                futures.append(self._pool.submit(_run_pickled, pickled, item))
                unfinished.add(futures[-1])
                while futures and futures[0].done():
                    yield futures.popleft().result()
            while futures:
                yield futures.popleft().result()
        except BrokenProcessPool as error:
            raise LigateError("a worker process died; if memory ran out, try fewer --workers") from error

    def shuffle(
        self,
        scatter: Callable[[T], Iterable[tuple[int, bytes]]],
        items: Sequence[T],
        gather: Callable[[int, Iterable[bytes]], R],
        partitions: int,
    ) -> Iterator[R]:
        with scratch_folder("shuffle") as folder:
            files = [folder / str(number) for number in range(len(items))]
            indexes = list(self.map(functools.partial(_spill, scatter), list(zip(items, files))))
            wanted = [
                (partition, [(file, index[partition]) for file, index in zip(files, indexes) if partition in index])
                for partition in range(partitions)
            ]
            yield from self.map(functools.partial(_gather_spilled, gather), wanted)


def _start_worker(driver: int, verbose: bool, preload: Callable[[], object] | None) -> None:
    for stop in (signal.SIGINT, signal.SIGTERM):  # They reach the whole group; the driver decides what follows.
        signal.signal(stop, lambda *_: None)  # Unlike SIG_IGN, a handler is not passed on to programs that tasks start.
    keep_freed_memory()
    if verbose:
        logs.show()
    threading.Thread(target=_exit_with, args=(driver,), daemon=True).start()
    if preload is not None:
        preload()
        gc.freeze()  # what was imported stays, so the collector need not walk it


def _exit_with(driver: int) -> None:
    while os.getppid() == driver:
        time.sleep(0.2)
    os._exit(1)


def _run_pickled(task: bytes, item: object) -> object:
    return _unpickle(task)(item)


@functools.lru_cache(maxsize=2)
def _unpickle(task: bytes) -> Callable[[object], object]:
    """A worker keeps a stage's task, and so whatever the task has loaded, from one item to the next."""
    import cloudpickle

    function: Callable[[object], object] = cloudpickle.loads(task)
    return function


def _spill(scatter: Callable[[T], Iterable[tuple[int, bytes]]], job: tuple[T, Path]) -> _SpillIndex:
    item, file = job
    index: _SpillIndex = {}
    with file.open("wb") as out:
        for partition, chunk in scatter(item):
            index.setdefault(partition, []).append((out.tell(), out.write(chunk)))
    return index


def _gather_spilled(
    gather: Callable[[int, Iterable[bytes]], R], wanted: tuple[int, list[tuple[Path, list[tuple[int, int]]]]]
) -> R:
    partition, places = wanted

    def chunks() -> Iterator[bytes]:
        for file, ranges in places:
            with file.open("rb") as spill:
                for offset, length in ranges:
                    spill.seek(offset)
                    yield spill.read(length)

    return gather(partition, chunks())
