"""Duplicates and metrics against Picard's, and real CRAM and SAM files against htslib's reading of them."""

import os
import shutil
import subprocess

import numpy as np
import pysam
import pytest

from harness.reads import all_reads, bam_from_sam, load_bam, local_work, split_records, tangled_sam
from ligate.duplicates.marking import find_duplicates
from ligate.duplicates.options import DuplicateOptions
from ligate.reads.inputs import open_reads
from ligate_sink.reading.reference import open_reference

CASES = "na12878 libraries mito unmapped-mates solexa supplementary optical optical-casava same-5prime"
NO_CLOUD = {
    "NO_GCE_CHECK": "true",
    "GOOGLE_CLOUD_PROJECT": "none",
}  # Or its Google library looks for a metadata server.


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


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("PicardCommandLine"), reason="Picard is not installed")
def test_generated_reads_against_picard_itself(tmp_path):
    """Sorted by name, so that Picard breaks ties as we do and lets other records follow their primary."""
    lines = tangled_sam(11, molecules=4000, stretch=300, order="queryname").splitlines()
    # Picard crashes on a mapped mate that has no contig, when its input is sorted by name.
    lines = [line for line in lines if line[0] == "@" or int(line.split()[1]) & 9 != 1 or line.split()[6] != "*"]
    lines.sort(key=lambda line: "" if line[0] == "@" else line.partition("\t")[0])
    path = bam_from_sam("\n".join(lines), tmp_path / "reads.bam", sort=False)
    arguments = ["-I", path, "-O", tmp_path / "picard.bam", "-M", tmp_path / "metrics"]
    subprocess.run(
        ["PicardCommandLine", "MarkDuplicates", *arguments, "--VALIDATION_STRINGENCY", "SILENT"],
        env=os.environ | NO_CLOUD,
        check=True,
    )
    batch, report = mark(path, tmp_path, 50_000)
    expected = load_bam(tmp_path / "picard.bam")[1]
    flags = [
        sorted((some.name(read), int(some.flag[read])) for read in range(some.count)) for some in (batch, expected)
    ]
    assert flags[0] == flags[1]
    assert table(report) == table((tmp_path / "metrics").read_text())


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
