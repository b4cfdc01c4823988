import dataclasses
import json
from collections import Counter

import numpy as np
import pytest

import ligate
from harness.reads import load_bam
from harness.recalibration import train
from harness.tuning_browser import chromium, tab
from ligate.bqsr.applying import Recalibrator
from ligate.bqsr.options import BqsrOptions
from ligate.report.prices import load_prices
from ligate.report.projection import predict, project_genome
from ligate.report.qualities import describe_qualities
from ligate.report.summary import RunSummary
from ligate.report.writing import check_report, write_report
from ligate.runtime.measurements import ResourceSample, Stage, Usage
from ligate.simulation import simulate
from ligate_fs import Traffic
from ligate_fs.errors import InputError

SHARD = 32 << 20
ODD_NAME = "s3://b/</script><img src=x onerror=\"document.title='run'\">$plotly.bam"


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("sample"), length=100_000)


@pytest.fixture(scope="module")
def table(sample):
    return train(sample.reads, sample.reference, [sample.known])


@pytest.fixture
def summary(table):
    """One worker for 36 s: 2 s on the driver, then shards of 3 s each, the first of which also takes 4 s to start."""
    traffic = Traffic(SHARD, 100, 0, Counter(GetObject=8, PutObject=1))
    ends = [1009 + 3 * task for task in range(10)]
    tasks = [Usage("w", start, end, 2.9, 10**8, traffic) for start, end in zip([1002, *ends], ends)]
    return RunSummary(
        command="run",
        engine="local",
        workers=1,
        inputs={ODD_NAME: 10 * SHARD},
        outputs=["s3://b/out.vcf.gz"],
        driver=Usage("d", 1000, 1036, 1, 10**8, Traffic(5, 6, 0, Counter(DeleteObjects=1000, HeadObject=920))),
        stages=[Stage("call", 1002, 1036, tasks)],
        counts=Counter(reads=6_200_000, bases=930_000_000, variants=30, transitions=20, transversions=10),
        samples=[ResourceSample(1000 + at, 1, 10**8, 0, 10**7) for at in range(36)],
        table=table,
    )


def test_json(tmp_path, summary):
    (tmp_path / "prices.toml").write_bytes(b"\xef\xbb\xbfmachine_per_hour = 8\r\nmachine_cores = 4\r\n")
    write_report(summary, str(tmp_path / "r.JSON"), str(tmp_path / "prices.toml"))
    report = json.loads((tmp_path / "r.JSON").read_text())
    assert report["cost"]["machines"] == pytest.approx(36 / 3600 * 8 / 4)
    assert report["cost"]["requests"] == pytest.approx(0.0004 + 10 * 0.005 / 1000)
    assert report["results"]["ti_tv"] == 2
    (stage,) = report["stages"]
    assert (stage["bound_by"], stage["bytes_read"], stage["tasks"][1]["start"]) == ("computing", 10 * SHARD, 9)
    assert report["projection"]["core_hours"] == pytest.approx(100 * 30 / 3600)
    assert report["projection"]["by_nodes"][0]["seconds"] == pytest.approx(60 + 2 + 4 + 100 * 30 / 4)


def test_the_model_gives_back_its_own_run_and_meets_its_limits(summary):
    same = predict(summary, 1, 1)
    assert (same.seconds, same.requests) == (pytest.approx(36), summary.traffic.requests)
    assert predict(summary, 10, 1, bytes_per_second=1e6).seconds == pytest.approx(6 + 100 * SHARD / 1e6, rel=1e-3)
    assert predict(summary, 100, 16_000).seconds > 6 + 100 * 30 / 16_000 + 60


@pytest.mark.parametrize("reads", [10 * SHARD, 100 << 30], ids=["all reads", "intervals of a genome"])
def test_a_large_reference_is_not_scaled_as_if_it_were_reads(summary, reads):
    def cost(inputs):
        return project_genome(dataclasses.replace(summary, inputs=inputs), load_prices())["by_nodes"][0]["cost"]

    assert cost({"a.bam": reads, "ref.fa": 3_100_000_000}) == pytest.approx(cost({"a.bam": 10 * SHARD}), rel=0.01)


def test_runs_that_say_nothing_have_no_projection(tmp_path, summary):
    resumed = [dataclasses.replace(summary.stages[0], resumed_tasks=3)]
    for run in (
        dataclasses.replace(summary, stages=resumed),
        dataclasses.replace(summary, stages=[], counts=Counter()),
    ):
        write_report(run, str(tmp_path / "r.json"))
        assert json.loads((tmp_path / "r.json").read_text())["projection"] is None


def test_the_quality_after_is_that_of_the_recalibrated_reads(sample, table):
    header, batch = load_bam(sample.reads)

    def mean_quality():
        scores = batch.data[batch.qual_at[:, None] + np.arange(150)]
        return pytest.approx(-10 * np.log10(np.mean(10 ** (scores / -10))), abs=0.1)

    overall = describe_qualities(table)["overall"]
    assert overall["before"] == mean_quality()
    Recalibrator(table, header, BqsrOptions()).apply(batch)
    assert overall["after"] == mean_quality()
    assert abs(overall["after"] - overall["observed"]) < 1 < overall["before"] - overall["observed"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("machine_per_hour = 1,5", "not valid TOML"),
        ("machine_per_hour = '$1'", "must be a number"),
        ("machine_per_hour = -1", "must be a number"),
        ("machine_per_hour = nan", "must be a number"),
        ("machine_cores = 0", "at least 1"),
        ("machine_hour = 1", "no price called machine_hour"),
        ("currency = 'EUR'\nmachine_per_hour = 1", "must also give disk_per_gigabyte_month, storage"),
        ("# nothing", "is empty"),
        ("version = 2\nnew = 1", "version 2"),
    ],
)
def test_bad_prices(tmp_path, text, message):
    (tmp_path / "prices.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_prices(str(tmp_path / "prices.toml"))


def test_an_unknown_kind_of_report_is_refused_early():
    with pytest.raises(InputError, match=r"\.html or \.json"):
        check_report("report.pdf")


def test_the_page_draws_with_no_network_on_a_phone_and_names_stay_text(tmp_path, summary, sample):
    files = sample.reads, sample.reference, sample.known, tmp_path / "out.vcf.gz"
    qc = ligate.run(*files, qc=tmp_path / "qc", settings=ligate.Settings(workers=1)).qc
    bare = dataclasses.replace(summary, stages=[], samples=[], counts=Counter(), table=None)
    with chromium() as browser:
        for charts, run in ((16, dataclasses.replace(summary, qc=qc)), (4, bare)):
            write_report(run, str(tmp_path / f"{charts}.html"))
            with tab(browser, (tmp_path / f"{charts}.html").as_uri(), width=390) as page:
                assert page.locator(".js-plotly-plot").count() == charts
                assert ODD_NAME in page.inner_text("#files") and "A model" in page.inner_text("#model")
                boxes = [each.bounding_box() for each in page.locator("#cost td, #nodes td, .legendtext").all()]
                assert all(0 <= box["x"] <= box["x"] + box["width"] <= 390 for box in boxes)
