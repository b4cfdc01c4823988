"""The pipeline on Spark gives the local engine's records, whatever happens to the executors."""

import dataclasses
import os
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pysam
import pytest

from harness.commands import LIGATE, ligate, run_arguments, vcf_records
from harness.spark import QUICK_JVM, spark_home, spark_session, standalone_cluster, wait_for_executors
from ligate.germline import commands
from ligate.germline.settings import Settings
from ligate.simulation import simulate

LOOPBACK = {"SPARK_LOCAL_IP": "127.0.0.1", "JAVA_TOOL_OPTIONS": QUICK_JVM}


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("sample"), length=100_000, seed=9)


@pytest.fixture(scope="module")
def expected(sample, tmp_path_factory):
    output = tmp_path_factory.mktemp("local") / "out.vcf.gz"
    commands.run(sample.reads, sample.reference, sample.known, output, settings=Settings(workers=1))
    return vcf_records(output.read_bytes())


def test_unsorted_reads_by_the_command_line(sample, expected, moto_store, tmp_path):
    spark_home()
    pysam.sort("-n", "-o", str(tmp_path / "by-name.bam"), str(sample.reads))
    arguments = run_arguments(dataclasses.replace(sample, reads=tmp_path / "by-name.bam"), moto_store.url("o.vcf.gz"))
    spark = ["--spark-master", "local[2]", "--conf", "spark.ui.enabled=false"]
    assert "Spark worker" in ligate(*arguments, *spark, environ=LOOPBACK | moto_store.environ).stderr
    assert vcf_records(moto_store.get("o.vcf.gz")) == expected
    assert moto_store.keys() == ["o.vcf.gz", "o.vcf.gz.tbi"]


def stages_saved(store):
    """How many stages have saved a result. Of shards this small, the second is pass one and the fourth pass two."""
    return len(set(re.findall(r"/done/(\w+)/", "\n".join(store.keys()))))


def test_a_killed_driver_resumes(sample, expected, moto_store):
    spark_home()
    arguments = [*map(str, run_arguments(sample, moto_store.url("o.vcf.gz"))), "--shard-size", "60000"]
    arguments += ["--spark-master", "local[2]", "--conf", "spark.ui.enabled=false"]
    environ = LOOPBACK | moto_store.environ
    with subprocess.Popen([LIGATE, *arguments], env=os.environ | environ, stderr=subprocess.DEVNULL) as first:
        while first.poll() is None and stages_saved(moto_store) < 4:
            time.sleep(0.05)
        for process in [first, *psutil.Process(first.pid).children(recursive=True)]:
            process.kill()
    assert "o.vcf.gz" not in moto_store.keys()
    assert re.search("recalibrate and call .* tasks resumed", ligate(*arguments, environ=environ).stderr)
    assert vcf_records(moto_store.get("o.vcf.gz")) == expected
    assert (moto_store.keys(), moto_store.uploads()) == (["o.vcf.gz", "o.vcf.gz.tbi"], [])


@pytest.mark.slow
def test_spark_submit(sample, expected, tmp_path):
    python = str(Path(LIGATE).with_name("python"))
    (tmp_path / "main.py").write_text("from ligate.cli import main\nmain()\n")
    command = [spark_home() / "bin" / "spark-submit", "--master", "local[2]", "--conf", "spark.ui.enabled=false"]
    command += [tmp_path / "main.py", *run_arguments(sample, tmp_path / "out.vcf.gz")]
    environment = os.environ | LOOPBACK | {"PYSPARK_PYTHON": python, "SPARK_HOME": str(spark_home())}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert "Spark worker" in result.stdout + result.stderr
    assert vcf_records((tmp_path / "out.vcf.gz").read_bytes()) == expected


def run_on(session, sample, store, disturb):
    """Runs the job, and calls `disturb` once its first shards are done. Returns the summary."""
    settings = Settings(spark=session, shard_size=60_000, storage_options=store.options)
    with ThreadPoolExecutor(1) as thread:
        arguments = (sample.reads, sample.reference, sample.known, store.url("out.vcf.gz"))
        running = thread.submit(commands.run, *arguments, settings=settings)
        while not running.done() and stages_saved(store) < 2:
            time.sleep(0.05)
        assert not running.done(), running.result()
        disturb()
        return running.result()


def workers_of(summary):
    return {task.process for stage in summary.stages for task in stage.tasks}


def test_an_executor_is_killed_and_another_stalls(sample, expected, moto_store):
    speculating = {
        "spark.speculation": "true",
        "spark.speculation.quantile": "0.5",
        "spark.speculation.efficiency.enabled": "false",
        "spark.executor.memory": "600m",
    }
    with standalone_cluster() as cluster, spark_session(cluster.url, speculating) as session:
        wait_for_executors(session, 2)
        killed = run_on(session, sample, moto_store, lambda: cluster.executors()[0].kill())
        assert vcf_records(moto_store.get("out.vcf.gz")) == expected
        assert len(workers_of(killed)) >= 2

        # A frozen Python worker never ends its task, so the job can only finish by a speculative twin.
        wait_for_executors(session, 2)
        frozen = []

        def freeze():
            frozen.extend(p for p in cluster.executors()[0].children(recursive=True) if not p.children())
            for process in frozen:
                process.suspend()

        try:
            run_on(session, sample, moto_store, freeze)
        finally:
            for process in filter(lambda process: process.is_running(), frozen):
                process.kill()
    assert frozen
    assert vcf_records(moto_store.get("out.vcf.gz")) == expected
    assert (moto_store.keys(), moto_store.uploads()) == (["out.vcf.gz", "out.vcf.gz.tbi"], [])


@pytest.mark.slow
def test_an_executor_joins_under_dynamic_allocation(sample, expected, moto_store):
    dynamic = {
        "spark.dynamicAllocation.enabled": "true",
        "spark.dynamicAllocation.shuffleTracking.enabled": "true",
        "spark.executor.cores": "1",
        "spark.executor.memory": "600m",
    }
    with standalone_cluster(workers=1) as cluster, spark_session(cluster.url, dynamic) as session:

        def grow():
            (first,) = cluster.executors()
            first.suspend()  # so that work is left for the newcomer
            cluster.add_worker()
            wait_for_executors(session, 2)
            first.resume()

        summary = run_on(session, sample, moto_store, grow)
    assert len(workers_of(summary)) >= 2
    assert vcf_records(moto_store.get("out.vcf.gz")) == expected
