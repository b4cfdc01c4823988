"""Users' executors, all seen as one kind of `map`."""

import functools
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, wait
from typing import Any, TypeAlias

from ligate_fs.errors import InputError

Task: TypeAlias = Callable[[Any], Any]
Map: TypeAlias = Callable[[Task, Sequence[Any]], Iterable[Any]]
THREADS = 8  # they mostly wait for the store, each with up to 12 MiB in hand


def as_map(executor: Any) -> Map:
    """From a `map` function, anything that has one (concurrent.futures, multiprocessing, Dask), or a Spark session."""
    if isinstance(executor, Executor):
        return functools.partial(_futures_map, executor)
    if hasattr(context := getattr(executor, "sparkContext", executor), "parallelize"):
        return functools.partial(_spark_map, context)
    if hasattr(executor, "createDataFrame"):
        return functools.partial(_connect_map, executor)
    if hasattr(executor, "gather"):
        return lambda task, items: executor.gather(executor.map(task, items, pure=False))
    run: Map = getattr(executor, "map", executor)
    if not callable(run):
        raise InputError(f"an executor needs a map(function, items) method; a {type(executor).__name__} has none")
    return run


def thread_map(task: Task, items: Sequence[Any], threads: int = THREADS) -> Iterator[Any]:
    """Results in order. After a failure no more tasks start, and those under way are waited for."""
    with ThreadPoolExecutor(threads, thread_name_prefix="ligate-sink") as pool:
        yield from pool.map(task, items)


def map_in_batches(run: Map, task: Task, items: Sequence[Any], size: int) -> Generator[Any, None, None]:
    """For tasks that wait for the store: each of `run`'s workers takes `size` at once, on threads."""
    if run is thread_map:
        yield from thread_map(task, items)
    elif items:
        batches = [items[at : at + size] for at in range(0, len(items), size)]
        for results in run(functools.partial(_on_threads, task), batches):
            yield from results


def _on_threads(task: Task, items: Sequence[Any]) -> list[Any]:
    return list(thread_map(task, items))


def _futures_map(executor: Executor, task: Task, items: Sequence[Any]) -> Iterator[Any]:
    """A failure waits for the tasks under way, which would otherwise stage their parts after the job's clean-up."""
    futures = [executor.submit(task, item) for item in items][::-1]
    try:
        while futures:
            yield futures.pop().result()
    except (Exception, GeneratorExit):
        wait([future for future in futures if not future.cancel()])
        raise
    finally:
        for future in futures:
            future.cancel()


def _spark_map(context: Any, task: Task, items: Sequence[Any]) -> list[Any]:
    slices = max(1, min(len(items), 2 * context.defaultParallelism))
    return list(context.parallelize(items, slices).map(task).collect())


def _connect_map(session: Any, task: Task, items: Sequence[Any]) -> list[Any]:
    """Spark Connect has no RDDs, so items and results travel pickled, as rows."""
    import pyarrow as pa
    from pyspark import cloudpickle

    def run(batches: Iterator[Any]) -> Iterator[Any]:
        for row in (row for batch in batches for row in batch.to_pylist()):
            yield pa.RecordBatch.from_pylist([row | {"data": cloudpickle.dumps(task(cloudpickle.loads(row["data"])))}])

    rows = session.createDataFrame(list(enumerate(map(cloudpickle.dumps, items))), "number long, data binary")
    return [cloudpickle.loads(data) for _, data in sorted(rows.mapInArrow(run, rows.schema).collect())]
