"""Iceberg's Hadoop tables, written by two JVMs at once."""

import os
import subprocess
import sys
from contextlib import ExitStack

from harness.java import compiled, jars
from harness.spark import QUICK_JVM, spark_home
from ligate_fs.adapter.spark_conf import JAR

ROUNDS = 6


def test_every_acknowledged_append_is_kept(minio_store):
    libraries = [*jars("iceberg"), f"{spark_home()}/jars/*"]
    class_path = os.pathsep.join([compiled(libraries, "iceberg"), str(JAR), *libraries])
    command = ["java", *QUICK_JVM.split(), "-cp", class_path, f"-Dfs.ligate.python={sys.executable}", "Appends"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}

    def step(*lines):
        for writer, line in zip(writers, lines):
            print(line, file=writer.stdin)
        answers = [next(line for line in writer.stdout if line.endswith("done\n")) for writer in writers[: len(lines)]]
        return answers[0].split()[:-1]

    with ExitStack() as stack:
        url, environment = f"ligate://{minio_store.bucket}/table", os.environ | minio_store.environ
        writers = [stack.enter_context(subprocess.Popen([*command, url], env=environment, **pipes)) for _ in range(2)]
        step("create")
        files = [f"{number}{writer}.parquet" for number in range(ROUNDS) for writer in "ab"]
        for pair in zip(files[::2], files[1::2]):
            step(*pair)
        assert sorted(step("list")) == files
