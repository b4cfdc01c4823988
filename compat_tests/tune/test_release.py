"""What the first release stored still opens. That release is taken from the repository's history, and run."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import ligate
from harness.tuning import computed, keep, numbers, script, shell, write_pipeline
from ligate.report.prices import load_prices
from ligate.simulation import simulate
from ligate.tune import Tuner

RELEASE = "9a908c3"
PACKAGES = ("connector", "sink", "pipeline")
SESSION = """
from ligate.tune import Tuner
with Tuner("pipeline.toml") as tuner:
    tuner.view(tuner.run(sample=100))
    tuner.run({"s2.x": "8"}, force=["s2"])
    tuner.annotate(2, name="eights", note="for the paper")
    tuner.pin(2)
"""
REPORT = """
from collections import Counter
from ligate.report.writing import write_report
from ligate.measurements import RunSummary, Stage, Usage
from ligate_fs import Traffic
usage = Usage("p", 0, 1, 1, 1, Traffic())
stages = [Stage("call", 0, 1, [usage])]
write_report(RunSummary("call", "local", 1, {}, [], usage, stages, Counter(bases=9), []), "old.json")
"""


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    archive = subprocess.run(["git", "archive", RELEASE, *PACKAGES], cwd=Path(__file__).parents[2], capture_output=True)
    if archive.returncode:
        pytest.skip(f"this copy of the repository does not have the commit {RELEASE}")
    shell("tar x", archive.stdout, folder)
    return folder


def run_release(release, program, folder):
    environ = os.environ | {"PYTHONPATH": os.pathsep.join(str(release / package) for package in PACKAGES)}
    subprocess.run([sys.executable, "-c", program], cwd=folder, env=environ, check=True)


def test_its_store_and_history(release, tmp_path):
    (tmp_path / "in.txt").write_bytes(numbers(1000))
    script(tmp_path / "shuffle", "shuf")
    file = write_pipeline(tmp_path, "in.txt", {"run": "./shuffle", "repeatable": False}, keep(), batch_size=1000)
    run_release(release, SESSION, tmp_path)
    assert json.loads((tmp_path / ".ligate-tune/ligate-tune.json").read_text()) == {"version": 1}
    with Tuner(file) as tuner:
        labels = [(each.name, each.note, each.pinned) for each in tuner.history()]
        assert labels == [("", "", False), ("eights", "for the paper", True)]
        assert tuner.compare(1, 2)["sample"] == 100
        tuner.gc(0)
        result = tuner.restore("eights", output=tmp_path / "out")
        assert result.reused and result.version == 2 and tuner.view(result).figures == {"lines": 9**3}
        assert (tmp_path / "out").read_bytes() == shell("grep -v 8", tuner.read(result, "s1"))
        assert computed(tuner.run({"s2.x": "9"}))[0] == 0


def test_its_price_table_and_every_field_of_its_report(release, tmp_path):
    def fields(value, path=""):
        items = value.items() if isinstance(value, dict) else enumerate(value[:1]) if isinstance(value, list) else ()
        return {path}.union(*(fields(item, f"{path}/{key}") for key, item in items))

    prices = str(release / "pipeline/ligate/report/prices.toml")
    assert load_prices(prices).machine_per_hour == 0.768
    run_release(release, REPORT, tmp_path)
    sample = simulate(tmp_path, length=5000, depth=5)
    settings = ligate.Settings(workers=1, report=str(tmp_path / "new.json"), prices=prices)
    ligate.call(sample.reads, sample.reference, tmp_path / "out.vcf", settings=settings)
    old, new = (json.loads((tmp_path / f"{name}.json").read_text()) for name in ("old", "new"))
    assert old["version"] == new["version"] and fields(old) <= fields(new)
