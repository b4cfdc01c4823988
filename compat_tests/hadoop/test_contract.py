"""Hadoop's own AbstractContract*Test classes, through the adapter, on moto."""

import sys
from collections import Counter

import pytest

from harness.hadoop_contract import FILE_CONTEXT_SUITES, SUITES, run_contract
from ligate_fs.adapter.spark_conf import JAR

# No object store can show a file while it is being written, or promise that a copy keeps its ETag.
MAY_SKIP = {
    "testCreatedFileIsImmediatelyVisible",
    "testCreatedFileIsVisibleOnFlush",
    "testSetVerifyChecksum",
    "testEtagConsistencyAcrossRename",
}


@pytest.mark.parametrize(
    ("hadoop", "suites"),
    [
        pytest.param("3.5.0", SUITES, id="3.5.0"),
        pytest.param("3.5.0", FILE_CONTEXT_SUITES, id="FileContext", marks=pytest.mark.slow),
        *(pytest.param(version, SUITES, id=version, marks=pytest.mark.slow) for version in ("3.4.2", "3.3.6")),
    ],
)
def test_hadoops_contract_tests_pass(moto_store, hadoop, suites):
    conf = {
        "fs.AbstractFileSystem.ligate.impl": "io.ligate.LigateFs",
        "fs.ligate.python": sys.executable,
        "fs.ligate.endpoint": moto_store.options["endpoint_url"],
        "fs.ligate.access.key": moto_store.options["key"],
        "fs.ligate.secret.key": moto_store.options["secret"],
    }
    assert_passed(
        run_contract(f"ligate://{moto_store.bucket}/", conf, [str(JAR)], hadoop=hadoop, suites=suites), suites
    )


@pytest.mark.slow
def test_they_pass_on_gcs(gcs_store):
    conf = {
        "fs.gs.impl": "io.ligate.LigateFileSystem",
        "fs.ligate.python": sys.executable,
        "fs.ligate.gcs.emulator": gcs_store.endpoint_url,
    }
    assert_passed(run_contract(gcs_store.url(""), conf, [str(JAR)]), SUITES)


def assert_passed(results, suites):
    print(Counter(result.outcome for result in results))
    assert not (failed := [result for result in results if result.outcome == "failed"]), "\n".join(map(str, failed))
    skipped = [result for result in results if result.outcome == "skipped"]
    assert {result.test.removesuffix("()") for result in skipped} <= MAY_SKIP, "\n".join(map(str, skipped))
    assert {result.suite for result in results if result.outcome == "passed"} == set(suites)
