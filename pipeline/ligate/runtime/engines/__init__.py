"""Two engines behind the one interface of `base.Engine`."""

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ligate.runtime.engines.base import Engine
from ligate_fs.errors import InputError


@contextlib.contextmanager
def start_engine(
    workers: int | None = None,
    spark: Any = None,
    spark_conf: Mapping[str, str] | None = None,
    preload: Callable[[], object] | None = None,
) -> Iterator[Engine]:
    """Spark, given a session or a master URL or when `spark-submit` started this process; else this machine."""
    submitted = "PYSPARK_GATEWAY_PORT" in os.environ and workers is None
    if spark is None and not submitted:
        from ligate.runtime.engines.local import LocalEngine

        if spark_conf:
            raise InputError("--conf is for Spark: add --spark-master")
        with LocalEngine(workers, preload=preload) as engine:
            yield engine
        return
    from ligate.runtime.engines.spark import SparkEngine, spark_session

    if workers is not None:
        raise InputError("--workers is for this machine's engine; on Spark, the master and --conf set the cores")
    owned = spark is None or isinstance(spark, str)
    with spark_session(spark, spark_conf or {}) if owned else contextlib.nullcontext(spark) as session:
        yield SparkEngine(session)
