"""The Spark job of docs/spark.md, started in each way that the page gives."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from harness.spark import QUICK_JVM, spark_home
from harness.stores import Bucket
from ligate_fs.stores.embedded import embedded_store

PAGE = (Path(__file__).resolve().parents[2] / "docs" / "spark.md").read_text()
[JOB] = re.findall(r'^```python title="sketch"\n(.*?)^```', PAGE, re.MULTILINE | re.DOTALL)
[SUBMIT] = re.findall(r"^spark-submit .*", PAGE, re.MULTILINE)
[DEFAULTS] = re.findall(r"^ligate spark-conf >> .*", PAGE, re.MULTILINE)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("conf", "command"),
    [
        ("ligate_fs.spark_conf()", "python job.py"),
        ("{}", SUBMIT),
        ("{}", f"SPARK_HOME=$PWD; {DEFAULTS}; python job.py"),
    ],
    ids=["in the job", "spark-submit", "spark-defaults"],
)
def test_the_job_runs(tmp_path, conf, command):
    (tmp_path / "job.py").write_text(f"import ligate_fs\nconf = {conf}\n{JOB}")
    (tmp_path / "conf").mkdir()
    environment = {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), str(spark_home() / "bin"), os.environ["PATH"]]),
        "SPARK_CONF_DIR": str(tmp_path / "conf"),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "JAVA_TOOL_OPTIONS": QUICK_JVM,
    }
    with embedded_store() as store:
        store.make_bucket("bucket")
        environment = {name: value for name, value in os.environ.items() if name != "SPARK_HOME"} | environment
        result = subprocess.run(command, shell=True, cwd=tmp_path, env=environment | store.environ, capture_output=True)
        assert result.returncode == 0, result.stderr.decode()
        keys = Bucket(store.endpoint_url, bucket="bucket").keys()
    assert {key.rpartition(".")[2] for key in keys} == {"table/_SUCCESS", "parquet"}
