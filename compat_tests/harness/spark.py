"""Spark for tests and benchmarks: a session in a JVM of its own, and a standalone cluster. All of it on loopback."""

import contextlib
import importlib.util
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import psutil
import pytest

QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
"""Least CPU for short runs. Benchmarks pass java_options="" instead."""


def spark_home():
    """pyspark's folder. Skips the test if Spark cannot run here."""
    spec = importlib.util.find_spec("pyspark")
    if spec is None or not shutil.which("java"):
        pytest.skip("needs pyspark and Java")
    return Path(spec.origin).parent


def _environment():
    return {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable, "SPARK_HOME": str(spark_home())}


@contextlib.contextmanager
def spark_session(master="local[2]", conf=None, environ=None, java_options=QUICK_JVM):
    """A session in a new JVM, which ends with the block. `environ` is added to the driver's environment."""
    environment = _environment() | (environ or {})
    from pyspark.sql import SparkSession

    _end_gateway()
    with tempfile.TemporaryDirectory() as scratch, mock.patch.dict(os.environ, environment):
        defaults = {
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.driver.host": "127.0.0.1",
            "spark.driver.memory": "2g",
            "spark.driver.extraJavaOptions": java_options,
            "spark.executor.extraJavaOptions": java_options,
            "spark.sql.shuffle.partitions": "4",
            "spark.sql.warehouse.dir": f"{scratch}/warehouse",
            "spark.local.dir": scratch,
        }
        try:
            yield SparkSession.builder.master(master).config(map=defaults | (conf or {})).getOrCreate()
        finally:
            _end_gateway()


def _end_gateway():
    """pyspark keeps one JVM for the whole process, with the jars and environment of its first session."""
    from py4j import java_gateway, protocol
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

    if session := SparkSession._instantiatedSession or SparkContext._active_spark_context:
        session.stop()
    if gateway := SparkContext._gateway:
        gateway.shutdown()
        gateway.proc.stdin.close()
        gateway.proc.wait(60)
        SparkContext._gateway = SparkContext._jvm = None
        java_gateway.get_return_value = protocol.get_return_value  # pyspark's replacement needs its own JVM


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Cluster:
    """A master and workers, each a process. A worker runs one executor, and starts another if that one dies."""

    def __init__(self, folder, environ):
        self.folder = Path(folder)
        self._environ = os.environ | _environment() | {"SPARK_SCALA_VERSION": "2.13"} | (environ or {})
        self._daemons = []
        self._port = free_port()
        self.url = f"spark://127.0.0.1:{self._port}"

    def start_master(self):
        self._start("master.Master", "127.0.0.1", "--port", str(self._port))
        while self._daemons[0].poll() is None:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self._port)):
                return
            time.sleep(0.1)
        raise RuntimeError((self.folder / "0.log").read_text())

    def add_worker(self, cores=1):
        """Returns at once; the worker joins within a few seconds."""
        work = self.folder / f"worker{len(self._daemons)}"
        # Spark runs a speculative twin only on another host, so workers take turns with two names for this one.
        host = "127.0.0.1" if len(self._daemons) % 2 else "localhost"
        self._start("worker.Worker", host, "--cores", str(cores), "--memory", "2g", "--work-dir", str(work), self.url)

    def executors(self):
        """The executor JVMs now running, as psutil processes."""
        return [child for worker in self._daemons[1:] for child in psutil.Process(worker.pid).children()]

    def _start(self, main_class, host, *arguments):
        # The master's and workers' web pages cannot be turned off; SPARK_LOCAL_IP keeps them on loopback.
        command = ["java", "-Xmx256m", *QUICK_JVM.split(), "-Dspark.master.rest.enabled=false"]
        command += ["-cp", f"{spark_home()}/jars/*", f"org.apache.spark.deploy.{main_class}"]
        command += ["--host", host, "--webui-port", "0", *arguments]
        with (self.folder / f"{len(self._daemons)}.log").open("w") as log:
            self._daemons.append(subprocess.Popen(command, env=self._environ, stdout=log, stderr=log, cwd=self.folder))

    def stop(self):
        for daemon in reversed(self._daemons):
            with contextlib.suppress(psutil.NoSuchProcess):
                parent = psutil.Process(daemon.pid)
                for process in [parent, *parent.children()]:
                    process.kill()
            daemon.wait()


@contextlib.contextmanager
def standalone_cluster(workers=2, cores=1, environ=None):
    """Executors inherit this process's environment, plus `environ`."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        cluster = Cluster(folder, environ)
        try:
            cluster.start_master()
            for _ in range(workers):
                cluster.add_worker(cores)
            yield cluster
        finally:
            cluster.stop()


def wait_for_executors(session, count, seconds=180):
    deadline = time.monotonic() + seconds
    while session.sparkContext._jsc.sc().getExecutorIds().size() < count:
        if time.monotonic() > deadline:
            raise TimeoutError(f"{count} executors did not join within {seconds} s")
        time.sleep(0.2)
