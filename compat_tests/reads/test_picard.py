"""Duplicates and metrics against Picard's, and real CRAM and SAM files against htslib's reading of them."""

import re
import shutil

import numpy as np
import pysam
import pytest

import ligate
from harness.gatk import gatk
from harness.reads import (
    ODD_FIELDS,
    all_reads,
    bam_from_sam,
    load_bam,
    local_work,
    split_records,
    tangled_sam,
    with_odd_fields,
)
from ligate.duplicates import deferred
from ligate.duplicates.file_order import mark_in_file_order
from ligate.duplicates.marking import find_duplicates
from ligate.duplicates.options import DuplicateOptions
from ligate.germline.settings import Settings
from ligate.reads import inputs
from ligate.reads.file_order import splits_in_file_order
from ligate.reads.inputs import open_reads
from ligate_sink import BamOutput
from ligate_sink.reading.reference import open_reference

CASES = "na12878 libraries mito unmapped-mates solexa supplementary optical optical-casava same-5prime"


def mark(path, tmp_path, shard_size):
    with local_work(tmp_path / "out") as work:
        found = find_duplicates(open_reads(path, work, shard_size=shard_size), DuplicateOptions(), work)
        return all_reads(found.reads, found.marks), found.metrics.report()


def primaries(batch):
    return sorted((batch.name(read), int(batch.flag[read])) for read in np.flatnonzero(batch.flag & 0x904 == 0))


def table(report):
    return report[report.index("## METRICS") :].strip()


@pytest.mark.parametrize("case", CASES.split())
@pytest.mark.parametrize("shard_size", [None, 100_000])
def test_flags_and_metrics_equal_picards(case, shard_size, shared_data, tmp_path):
    folder = shared_data / "markdup" / case
    batch, report = mark(folder / "reads.bam", tmp_path, shard_size)
    expected = load_bam(folder / "expected.bam")[1]
    assert batch.count == expected.count
    assert primaries(batch) == primaries(expected)
    assert table(report) == table((folder / "expected.metrics").read_text())


def odd_reads(folder, order, but=()):
    # No two share a location, or Picard would decide between them by their order in its own sort.
    text = re.sub(r"(?m)^(?:m:|read)(\d+)\S*", r"m:1:f:1:1:\1:\1", tangled_sam(11, 1500, 300, order))
    lines = text.splitlines()
    if "no mate contig" in but:
        lines = [line for line in lines if line[0] == "@" or int(line.split()[1]) & 9 != 1 or line.split()[6] != "*"]
    plain = bam_from_sam("\n".join(lines), folder / "plain.bam", sort=order == "coordinate")
    return with_odd_fields(
        plain, folder / "reads.bam", 1, [kind for kind in ODD_FIELDS if kind not in but], unmarked=True
    )


def picard(tool, path, *arguments):
    gatk(tool, "-I", path, "-O", path.with_name("picard.bam"), "--VALIDATION_STRINGENCY", "SILENT", *arguments)
    return path.with_name("picard.bam")


def listing(path):
    with pysam.AlignmentFile(path) as reads:
        return [(read.query_name, read.flag, read.reference_start, dict(read.tags).get("DT")) for read in reads]


def test_odd_reads_in_coordinate_order(tmp_path):
    unsorted = odd_reads(tmp_path, "unsorted")
    path = picard("SortSam", unsorted, "-SO", "coordinate").rename(tmp_path / "sorted.bam")
    with local_work(tmp_path / "out") as work:
        ours, theirs = all_reads(open_reads(unsorted, work)), load_bam(path)[1]
    assert list(map(ours.name, range(ours.count))) == list(map(theirs.name, range(theirs.count)))
    assert ours.flag.tolist() == theirs.flag.tolist()

    expected = picard("MarkDuplicates", path, "-M", tmp_path / "metrics")
    settings, options = Settings(workers=1, shard_size=40_000), DuplicateOptions(mark_primary_only=True)
    summary = ligate.markdup(path, tmp_path / "out.bam", duplicates=options, settings=settings)
    assert set(listing(tmp_path / "out.bam")) ^ set(listing(expected)) == set()
    assert table(summary.duplicate_metrics.report()) == table((tmp_path / "metrics").read_text())


@pytest.mark.parametrize("located", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_odd_reads_grouped_by_name(located, tmp_path, monkeypatch):
    monkeypatch.setattr(inputs, "LARGEST_SHARD", 40_000)
    monkeypatch.setattr(deferred, "ROWS_A_PARTITION", 4000)
    # Picard stops at a mapped mate that has no contig, and guesses by their order which of two mates is the first.
    unordered = ["unknown segment", "middle segment"] * located
    path = odd_reads(tmp_path, "unsorted", but=["no mate contig", "unpaired with mate fields", *unordered])
    words = ["-M", tmp_path / "metrics", "-ASO", "queryname", "--CLEAR_DT", "false", "--TAGGING_POLICY", "OpticalOnly"]
    expected = picard("MarkDuplicates", path, *words, *([] if located else ["--READ_NAME_REGEX", "null"]))
    options = DuplicateOptions(
        keep_dt_tags=True, duplicate_tagging_policy="OpticalOnly", no_optical_duplicates=not located
    )
    with local_work(tmp_path / "out.bam") as work:
        opened = inputs.open_inputs(path)
        splits = splits_in_file_order(opened, work)
        output = BamOutput(tmp_path / "out.bam", opened.header.with_sort_order("unsorted"), job=work.job)
        metrics, _ = mark_in_file_order(splits, opened.header, options, work, output)
    assert len(splits) > 3
    assert listing(tmp_path / "out.bam") == listing(expected)
    assert table(metrics.report()) == table((tmp_path / "metrics").read_text())


@pytest.mark.slow
def test_odd_reads_against_spark(tmp_path):
    """Where a record does not say where its mate is, Picard and Spark disagree, and we follow Picard."""
    path = odd_reads(tmp_path, "coordinate", but=["no mate contig", "no mate position"])
    gatk("MarkDuplicatesSpark", "-I", path, "-O", tmp_path / "spark.bam", "--spark-master", "local[1]")
    ligate.markdup(path, tmp_path / "out.bam", settings=Settings(workers=1, shard_size=40_000))
    assert set(listing(tmp_path / "out.bam")) ^ set(listing(tmp_path / "spark.bam")) == set()


@pytest.mark.parametrize(
    "cram, reference",
    [
        ("NA12878_S1.chr20.cram", "na12878-chr20/ref.fa.gz"),
        ("NA12878.chr17.cram", "bqsr/ref.fa.gz"),
        ("valid.cram", "formats/real/valid.fasta"),
    ],
)
def test_real_cram(cram, reference, shared_data, tmp_path, monkeypatch):
    monkeypatch.setenv("REF_PATH", str(tmp_path))
    path, copy = shared_data / "formats/real" / cram, shutil.copy(shared_data / reference, tmp_path)
    pysam.view("-u", "-T", copy, "-o", str(tmp_path / "expected.bam"), str(path), catch_stdout=False)
    with local_work(tmp_path / "out") as work:
        batch = all_reads(open_reads(path, work, open_reference(shared_data / reference)))
    assert sorted(split_records(batch)) == sorted(split_records(load_bam(tmp_path / "expected.bam")[1]))


@pytest.mark.slow
def test_every_valid_sam_of_the_specification(shared_data, tmp_path):
    paths = sorted((shared_data / "formats/sam/passed").glob("*.sam"))
    assert paths
    for path in paths:
        count = sum(1 for line in path.read_bytes().splitlines() if line[:1] not in (b"@", b""))
        assert (mark(path, tmp_path, None)[0].count, path) == (count, path)
