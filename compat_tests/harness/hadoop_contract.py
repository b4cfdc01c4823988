"""Runs Hadoop's own FileSystem contract tests against a bucket."""

import os
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple
from xml.sax.saxutils import escape

from harness.java import compiled, jars
from harness.spark import QUICK_JVM

SUITES = [
    *("Append", "Concat", "ContentSummary", "CopyFromLocal", "Create", "Delete", "Etag", "GetFileStatus", "Mkdir"),
    *("Open", "Rename", "RootDirectory", "Seek", "Unbuffer", "VectoredRead"),
]
FILE_CONTEXT_SUITES = ["FileContextOperations", "FileContextMkdir"]
_OBJECT_STORE = [
    *("is-blobstore", "create-visibility-delayed", "is-case-sensitive", "test.root-tests-enabled"),
    *("supports-getfilestatus", "supports-seek", "rejects-seek-past-eof", "supports-positioned-readable"),
    *("supports-strict-exceptions", "supports-unbuffer", "rename-creates-dest-dirs"),
    "rename-remove-dest-if-empty-dir",
]
LIGATE_OPTIONS = [*_OBJECT_STORE, "supports-append", "supports-concat", "vector-io-overlapping-ranges"]
S3A_OPTIONS = [
    *_OBJECT_STORE,
    *("supports-seek-on-closed-file", "create-file-under-file-allowed"),
    "vector-io-early-eof-check",
]
_OUTCOMES = {"SUCCESSFUL": "passed", "ABORTED": "skipped", "FAILED": "failed"}


class Result(NamedTuple):
    suite: str
    test: str
    outcome: str
    reason: str


def run_contract(url, conf, more_jars, options=LIGATE_OPTIONS, hadoop="3.5.0", suites=SUITES):
    """Everything in the bucket is deleted. `options` are the fs.contract.* flags that are true."""
    conf = conf | {f"fs.contract.{option}": "true" for option in options}
    libraries = jars("contract", hadoop=hadoop)
    classes = compiled(libraries, "contract")
    names = {suite if suite == "VectoredRead" else f"Contract${suite}": suite for suite in suites}
    with tempfile.TemporaryDirectory() as scratch:
        properties = (f"<property><name>{k}</name><value>{escape(v)}</value></property>" for k, v in conf.items())
        Path(scratch, "contract-test-options.xml").write_text(f"<configuration>{''.join(properties)}</configuration>")
        class_path = os.pathsep.join([scratch, classes, *libraries, *more_jars])
        command = ["java", "-Xmx1g", *QUICK_JVM.split(), "-cp", class_path, f"-Djava.io.tmpdir={scratch}"]
        command += [f"-Dbucket={url}", "RunTests", "report.tsv", *names]
        finished = subprocess.run(command, cwd=scratch, capture_output=True, text=True)
        assert finished.returncode == 0, finished.stderr
        rows = [line.split("\t") for line in Path(scratch, "report.tsv").read_text().splitlines()]
    return [Result(names[name], test, _OUTCOMES[outcome], reason) for name, test, outcome, reason in rows]
