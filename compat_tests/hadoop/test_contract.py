"""Hadoop's own AbstractContract*Test classes, through the adapter, on moto."""

import sys

import pytest

from harness.hadoop_contract import SUITES, run_contract
from ligate_fs.spark import JAR

# No object store can show a file while it is being written, or promise that a copy keeps its ETag.
MAY_SKIP = {
    "testCreatedFileIsImmediatelyVisible",
    "testCreatedFileIsVisibleOnFlush",
    "testEtagConsistencyAcrossRename",
}


@pytest.mark.parametrize("hadoop", ["3.5.0", pytest.param("3.3.6", marks=pytest.mark.slow)])
def test_hadoops_contract_tests_pass(moto_store, hadoop):
    conf = {
        "fs.ligate.python": sys.executable,
        "fs.ligate.endpoint": moto_store.options["endpoint_url"],
        "fs.ligate.access.key": moto_store.options["key"],
        "fs.ligate.secret.key": moto_store.options["secret"],
    }
    results = run_contract(f"ligate://{moto_store.bucket}/", conf, [str(JAR)], hadoop=hadoop)

    assert not (failed := [result for result in results if result.outcome == "failed"]), "\n".join(map(str, failed))
    skipped = [result for result in results if result.outcome == "skipped"]
    assert {result.test.removesuffix("()") for result in skipped} <= MAY_SKIP, "\n".join(map(str, skipped))
    assert {result.suite for result in results if result.outcome == "passed"} == set(SUITES)
