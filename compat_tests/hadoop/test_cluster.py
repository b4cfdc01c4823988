"""Writes on a standalone cluster with two executor processes, while things go wrong."""

import io
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pyarrow.parquet
import pytest

from harness.java import compiled
from harness.spark import spark_home, spark_session, standalone_cluster, wait_for_executors
from ligate_fs.adapter.spark_conf import spark_conf

ALGORITHM = "mapreduce.fileoutputcommitter.algorithm.version"


@pytest.fixture(scope="module")
def spark(moto_server):
    gate = compiled([f"{spark_home()}/jars/*"], "gate")
    conf = spark_conf() | {
        "spark.driver.extraClassPath": gate,
        "spark.executor.extraClassPath": gate,
        "spark.speculation": "true",
        "spark.speculation.quantile": "0.5",
        "spark.speculation.multiplier": "1.1",
        "spark.speculation.efficiency.enabled": "false",
    }
    with (
        standalone_cluster(environ=moto_server.environ) as cluster,
        spark_session(cluster.url, conf, moto_server.environ) as session,
    ):
        wait_for_executors(session, 2)
        yield session


def write_held(spark, store, gate, committer, tasks):
    """Rows 0 to 399, in files of 50. The first attempt at the last task stops with some files closed and one open."""
    rows = spark.range(0, 400, 1, tasks).selectExpr("id", f"reflect('Gate', 'attempt', id = 375, '{gate}') as attempt")
    writer = rows.write.option(ALGORITHM, committer).option("maxRecordsPerFile", 50)
    writer.parquet(f"ligate://{store.bucket}/table")


def rows(store, prefix="table/"):
    """What a plain S3 client finds."""
    keys = [key for key in store.keys() if key.startswith(prefix) and key.endswith(".parquet")]
    found = [row for key in keys for row in pyarrow.parquet.read_table(io.BytesIO(store.get(key))).to_pylist()]
    return sorted(found, key=lambda row: row["id"])


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.mark.parametrize("committer", ["1", "2"])
def test_a_speculative_twin_wins_and_the_loser_changes_nothing(spark, moto_store, tmp_path, committer):
    write_held(spark, moto_store, tmp_path, committer, tasks=2)
    committed = rows(moto_store)
    assert [row["id"] for row in committed] == list(range(400))
    assert {row["attempt"] for row in committed[200:]} == {"1"}
    assert (tmp_path / "held").exists()

    (tmp_path / "go").touch()
    tracker = spark.sparkContext._jsc.sc().statusTracker()
    wait_until(lambda: not any(executor.numRunningTasks() for executor in tracker.getExecutorInfos()))
    assert rows(moto_store) == committed
    assert not moto_store.uploads()
    assert not [key for key in moto_store.keys() if "_temporary" in key]


def test_an_executor_is_killed_mid_write(spark, moto_store, tmp_path):
    with ThreadPoolExecutor() as threads:
        # A lone task gets no twin.
        job = threads.submit(write_held, spark, moto_store, tmp_path, "1", tasks=1)
        wait_until(lambda: job.done() or (tmp_path / "held").exists())
        assert moto_store.uploads()
        assert rows(moto_store) == []
        executor = psutil.Process(int((tmp_path / "held").read_text()))
        [connector] = executor.children()
        executor.kill()
        job.result()

    assert rows(moto_store) == [{"id": number, "attempt": "1"} for number in range(400)]
    assert not moto_store.uploads()
    assert not connector.is_running() or connector.status() == psutil.STATUS_ZOMBIE


def test_dynamic_overwrite_of_one_partition_leaves_the_other(spark, moto_store):
    url = f"ligate://{moto_store.bucket}/table"
    spark.range(0, 6, 1, 2).selectExpr("id", "1 + id % 2 as p").write.parquet(url, partitionBy="p")
    writer = spark.range(10, 14, 1, 2).selectExpr("id", "2 as p").write.option("partitionOverwriteMode", "dynamic")
    writer.parquet(url, mode="overwrite", partitionBy="p")

    assert [row["id"] for row in rows(moto_store, "table/p=1/")] == [0, 2, 4]
    assert [row["id"] for row in rows(moto_store, "table/p=2/")] == [10, 11, 12, 13]
