"""The Spark engine: the same tasks on a cluster's executors."""

import base64
import contextlib
import functools
import os
import pickle
import re
import shutil
import sys
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

from ligate_fs.errors import LigateError

T = TypeVar("T")
R = TypeVar("R")

# Items run as several overlapping Spark jobs, so that the driver holds few results and no slow task idles the rest.
_JOBS_IN_FLIGHT = 4
_SMALLEST_JOB = 64

# Spark hands these to executors for S3A too. They travel inside the task, so no UI or command line shows them.
_FORWARDED_VARIABLES = (
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_REGION",
    "AWS_DEFAULT_REGION",
    "AWS_ENDPOINT_URL",
    "AWS_ENDPOINT_URL_S3",
    "AWS_EC2_METADATA_DISABLED",
)

# Spark reports a failed task as text only, so an error meant for the user travels inside that text.
_CARRIED_ERROR = re.compile(r"ligate-error:([\w+/=]+):")


class SparkEngine:
    """Runs tasks on the executors of a `SparkSession`, which stays the caller's to stop."""

    def __init__(self, session: Any) -> None:
        self._context = session.sparkContext
        self._environment = {name: os.environ[name] for name in _FORWARDED_VARIABLES if name in os.environ}

    @property
    def workers(self) -> int:
        return int(self._context.defaultParallelism)

    def map(self, task: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
        run = functools.partial(_run_each, self._environment, task)
        size = max(_SMALLEST_JOB, 2 * self.workers)
        groups = (items[at : at + size] for at in range(0, len(items), size))
        return self._collect(self._context.parallelize(group, len(group)).mapPartitions(run) for group in groups)

    def shuffle(
        self,
        scatter: Callable[[T], Iterable[tuple[int, bytes]]],
        items: Sequence[T],
        gather: Callable[[int, Iterable[bytes]], R],
        partitions: int,
    ) -> Iterator[R]:
        gathered = (
            self._context.parallelize(items, max(1, len(items)))
            .mapPartitions(functools.partial(_scatter_each, self._environment, scatter))
            .partitionBy(partitions, int)
            .mapPartitionsWithIndex(functools.partial(_gather_one, self._environment, gather))
        )
        return self._collect([gathered])

    def _collect(self, datasets: Iterable[Any]) -> Iterator[Any]:
        group = f"ligate-{uuid.uuid4()}"
        running: deque[Future[list[Any]]] = deque()
        with ThreadPoolExecutor(_JOBS_IN_FLIGHT) as threads:
            try:
                for dataset in datasets:
                    running.append(threads.submit(self._run_job, dataset, group))
                    if len(unfinished := [job for job in running if not job.done()]) == _JOBS_IN_FLIGHT:
                        wait(unfinished, return_when=FIRST_COMPLETED)
                    while running and running[0].done():
                        yield from running.popleft().result()
                while running:
                    yield from running.popleft().result()
            except BaseException:
                with contextlib.suppress(Exception):  # Ctrl-C may have ended the JVM already
                    self._context.cancelJobGroup(group)
                raise

    def _run_job(self, dataset: Any, group: str) -> list[Any]:
        self._context.setJobGroup(group, "ligate", interruptOnCancel=True)
        try:
            return list(dataset.collect())
        except Exception as error:
            raise _explain(error) from error


@contextlib.contextmanager
def spark_session(master: str | None, conf: Mapping[str, str]) -> Iterator[Any]:
    """A session for one command. With no `master`, the one that `spark-submit` set up."""
    try:
        from pyspark.sql import SparkSession
    except ImportError as error:
        raise LigateError("Spark needs pyspark: in ligate's folder, run pip install '.[spark]'") from error
    if not os.environ.get("JAVA_HOME") and not shutil.which("java"):
        raise LigateError("Spark needs Java 17 or later: install it (such as openjdk-17-jre-headless) or set JAVA_HOME")
    os.environ.setdefault("PYSPARK_PYTHON", conf.get("spark.pyspark.python", sys.executable))
    builder = SparkSession.builder.appName("ligate")
    for key, value in {"spark.ui.showConsoleProgress": "false", "spark.log.level": "OFF", **conf}.items():
        builder = builder.config(key, value)
    if master is not None:
        builder = builder.master(master)
    try:
        session = builder.getOrCreate()
    except Exception as error:
        raise LigateError(f"Spark did not start with master {master}: {_reason(error)}") from error
    try:
        yield session
    finally:
        with contextlib.suppress(Exception):  # as above
            session.stop()


def _explain(error: Exception) -> BaseException:
    text = str(error)
    if carried := _CARRIED_ERROR.search(text):
        original: BaseException = pickle.loads(base64.b64decode(carried[1]))
        return original
    if "No module named 'ligate" in text:
        return LigateError("the executors' Python lacks ligate: install it there, or set spark.pyspark.python")
    return LigateError(f"the Spark job failed: {_reason(error)}")


def _reason(error: Exception) -> str:
    """The lines of a JVM error that are not stack frames."""
    lines = [line for line in str(error).splitlines() if line and not line[0].isspace()]
    return "; ".join(line.lstrip(": ") for line in lines[:6] if not line.startswith("An error occurred while"))


@contextlib.contextmanager
def _on_executor(environment: Mapping[str, str]) -> Iterator[None]:
    if "AWS_ACCESS_KEY_ID" in environment:
        os.environ.pop("AWS_SESSION_TOKEN", None)  # an executor's own token would not fit the driver's keys
    os.environ.update(environment)
    try:
        yield
    except (LigateError, OSError) as error:
        raise RuntimeError(f"ligate-error:{base64.b64encode(pickle.dumps(error)).decode()}: {error}") from None


def _run_each(environment: Mapping[str, str], task: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    with _on_executor(environment):
        yield from map(task, items)


def _scatter_each(
    environment: Mapping[str, str], scatter: Callable[[T], Iterable[tuple[int, bytes]]], items: Iterable[T]
) -> Iterator[tuple[int, bytes]]:
    with _on_executor(environment):
        for item in items:
            yield from ((int(partition), bytes(chunk)) for partition, chunk in scatter(item))


def _gather_one(
    environment: Mapping[str, str],
    gather: Callable[[int, Iterable[bytes]], R],
    partition: int,
    pairs: Iterable[tuple[int, bytes]],
) -> Iterator[R]:
    with _on_executor(environment):
        yield gather(partition, (chunk for _, chunk in pairs))
