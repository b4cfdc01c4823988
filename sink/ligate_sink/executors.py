"""Users' executors, all seen as one kind of `map`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias

from ligate_fs.errors import InputError

Map: TypeAlias = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]
THREADS = 8  # they mostly wait for the store, each with up to 12 MiB in hand


def as_map(executor: Any) -> Map:
    """From a `map` function, anything that has one (concurrent.futures, multiprocessing, Dask), or a Spark session."""
    if hasattr(executor, "createDataFrame") or hasattr(executor, "parallelize"):
        return _spark_map(getattr(executor, "sparkContext", executor))
    run = getattr(executor, "map", executor)
    if not callable(run):
        raise InputError(f"an executor needs a map(function, items) method; a {type(executor).__name__} has none")
    if hasattr(executor, "gather"):
        return lambda task, items: executor.gather(run(task, items, pure=False))  # type: ignore[no-any-return]
    return run  # type: ignore[no-any-return]


def thread_map(task: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
    """Results in order. After a failure no more tasks start, and those under way are waited for."""
    with ThreadPoolExecutor(THREADS, thread_name_prefix="ligate-sink") as pool:
        yield from pool.map(task, items)


def _spark_map(context: Any) -> Map:
    def run(task: Callable[[Any], Any], items: Sequence[Any]) -> Iterable[Any]:
        slices = max(1, min(len(items), 2 * context.defaultParallelism))
        return context.parallelize(items, slices).map(task).collect()  # type: ignore[no-any-return]

    return run
