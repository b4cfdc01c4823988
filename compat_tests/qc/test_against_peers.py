"""Each figure equals that of the tool whose file it is written in, and MultiQC reads them all."""

import json
import os
import random
import re
import shutil
import subprocess

import pysam
import pytest

import ligate
from harness.commands import tool
from harness.gatk import gatk
from ligate.qc.variants import count_variants, stats_file
from ligate.simulation import simulate

QUICK = ligate.Settings(workers=1)
SMALL_SHARDS = ligate.Settings(workers=1, shard_size=20_000)


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("sample"), length=40_000, depth=20, read_length=250, seed=5)


@pytest.fixture(scope="module")
def rough_reads(sample):
    """The sample with clips, skips, unmapped and failed reads, odd pairs, and secondary and supplementary records."""
    rng, path = random.Random(1), sample.reads.with_name("rough.bam")
    with pysam.AlignmentFile(sample.reads) as clean, pysam.AlignmentFile(path, "wb", template=clean) as out:
        unplaced = []
        for read in clean:
            kind = random.Random(read.query_name).randrange(30)  # The same for both mates.
            read.mapping_quality = rng.choice([0, 4, 19, 20, 60, 60, 60])
            if rng.random() < 0.7:
                read.set_tag("MQ", rng.choice([3, 60, 60]))
            if rng.random() < 0.3:
                read.cigarstring = rng.choice(["5H20S230M", "200M50S9H", "7S100M9D90=3I30X20S", "99M300N151M"])
            read.flag |= rng.choices([0, 256, 512, 1024, 2048], [20, 1, 1, 2, 1])[0]
            if kind == 0:
                read.flag &= ~(1 | 2 | 32 | 64 | 128)
                read.next_reference_id, read.next_reference_start, read.template_length = -1, -1, 0
            elif kind in (1, 2, 3):
                read.flag ^= 2 | 16 | 32
            elif kind == 4:
                read.flag = read.flag & ~(2 | 16 | 32)
            elif kind == 5:
                read.flag &= ~2
                read.next_reference_id, read.template_length = 1 - read.reference_id, 0
            elif kind == 6:
                read.flag = read.flag & ~2 | 8
                read.set_tag("SA", "chr1,1,+,50M200S,60,0;")
            elif kind == 7:
                read.flag, read.cigarstring, read.mapping_quality = read.flag & 193 | 12, None, 0
                read.reference_id = read.reference_start = read.next_reference_id = read.next_reference_start = -1
            if read.reference_end is None:
                unplaced.append(read)
            elif read.reference_end <= 20_000:
                out.write(read)
        for read in unplaced:
            out.write(read)
    pysam.index(str(path))
    return path


@pytest.fixture(scope="module")
def targets(sample):
    path = sample.reads.with_name("targets.bed")
    path.write_text("chr1\t0\t700\nchr1\t5000\t5001\nchr1\t9000\t15000\nchr2\t19000\t20000\n")
    return path


@pytest.fixture(scope="module")
def ours(sample, rough_reads, targets):
    prefix = sample.reads.with_name("ours")
    ligate.collect_qc(
        rough_reads, sample.reference, prefix, regions=ligate.Regions([str(targets)]), settings=SMALL_SHARDS
    )
    return prefix


@pytest.fixture(scope="module")
def called(sample, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    ligate.run(
        sample.reads,
        sample.reference,
        sample.known,
        folder / "calls.vcf.gz",
        output_bam=folder / "out.bam",
        qc=folder / "qc" / "NA1",
        settings=ligate.Settings(workers=1, shard_size=100_000),
    )
    return folder


def text(prefix, ending):
    return prefix.with_name(prefix.name + ending).read_text()


def picard_tables(content):
    """The rows of metrics as dictionaries, and the lines of the histogram."""
    metrics, _, histogram = content.partition("## METRICS CLASS")[2].partition("## HISTOGRAM")
    titles, *rows = (line.split("\t") for line in metrics.splitlines()[1:] if line)
    return [dict(zip(titles, row)) for row in rows], histogram.split()


def assert_equal_to_picard(prefix, reads, reference, folder):
    if not reference.with_name(name := reference.name.partition(".")[0] + ".dict").exists():
        reference.with_name(name).write_text(pysam.dict(str(reference)))
    # Picard insists on drawing charts, and then lingers for a minute. Failing the last chart ends it, with all written.
    (folder / "Rscript").write_text('#!/bin/sh\ncase "$*" in *.insert_size_metrics*) exit 1; esac\n')
    (folder / "Rscript").chmod(0o755)
    programs = ["null", "CollectAlignmentSummaryMetrics", "CollectInsertSizeMetrics"]
    gatk(
        *("CollectMultipleMetrics", "-I", reads, "-R", reference, "-O", folder / "picard"),
        *("--VALIDATION_STRINGENCY", "SILENT", *(word for name in programs for word in ("--PROGRAM", name))),
        environ={"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"},
        check=False,
    )
    for ending, columns in ((".alignment_summary_metrics", 30), (".insert_size_metrics", 20)):
        rows, histogram = picard_tables(text(prefix, ending))
        expected, expected_histogram = picard_tables(text(folder / "picard", ending))
        assert len(rows[0]) == columns
        assert rows == [{name: row[name] for name in rows[0]} for row in expected]
    assert histogram == expected_histogram


def assert_equal_to_mosdepth(prefix, reads, targets, folder):
    tool("mosdepth", "--by", targets, folder / "theirs", reads)
    # mosdepth 0.3.3 starts the first contig's search for the targets' minimum from 0.
    ours, theirs = (
        re.sub(r"(_region(\t\S+){3})\t\d+", r"\1", text(one, ".mosdepth.summary.txt"))
        for one in (prefix, folder / "theirs")
    )
    assert ours == theirs
    for ending in (".mosdepth.global.dist.txt", ".mosdepth.region.dist.txt"):
        assert text(prefix, ending) == text(folder / "theirs", ending)


def assert_equal_to_bcftools(found, vcf):
    def rows(content):
        lines = (line.split("\t") for line in content.splitlines())
        return [row[:4] if row[0] == "IDD" else row for row in lines if row[0] in ("SN", "TSTV", "IDD", "ST", "PSC")]

    assert rows(found) == rows(tool("bcftools", "stats", "-s", "-", vcf))


def test_alignment_and_insert_sizes_are_picards(ours, rough_reads, sample, tmp_path):
    assert_equal_to_picard(ours, rough_reads, sample.reference, tmp_path)
    assert [row["PAIR_ORIENTATION"] for row in picard_tables(text(ours, ".insert_size_metrics"))[0]] == ["FR", "RF"]


def test_flags_are_samtools(ours, rough_reads):
    assert text(ours, ".flagstat") == tool("samtools", "flagstat", rough_reads)


def test_coverage_is_mosdepths(ours, rough_reads, targets, tmp_path):
    assert_equal_to_mosdepth(ours, rough_reads, targets, tmp_path)


def test_the_shard_size_changes_nothing(ours, rough_reads, sample, targets, tmp_path):
    regions = ligate.Regions([str(targets)])
    summary = ligate.collect_qc(rough_reads, sample.reference, tmp_path / "ours", regions=regions, settings=QUICK)
    assert len(summary.outputs) == 7
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {
        file.name: file.read_text() for file in ours.parent.glob("ours.*")
    }


def test_run_measures_the_reads_and_calls_that_it_writes(called, sample, tmp_path):
    alone = ligate.collect_qc(called / "out.bam", sample.reference, tmp_path / "NA1", settings=QUICK)
    for ending, content in alone.qc.files("NA1").items():
        assert "summary_mqc" in ending or text(called / "qc" / "NA1", ending) == content
    assert_equal_to_bcftools(text(called / "qc" / "NA1", ".bcftools_stats.txt"), called / "calls.vcf.gz")
    [duplicates], _ = picard_tables(text(called / "qc" / "NA1", ".duplicate_metrics"))
    percent = alone.qc.summary()["percent_duplicates"]
    assert percent == pytest.approx(100 * float(duplicates["PERCENT_DUPLICATION"]), abs=1e-4) and percent > 5


def test_odd_genotypes_are_counted_as_bcftools_does(tmp_path):
    sites = [
        "A G,T 1/2 0/0",
        "A T,G 2|2 0/1",
        "AC A,GC 1/2 0/2",
        "AC GC,A,* 1/3 3/3",
        "AC GT 1/1 ./.",
        "C T 1 0",
        "C . 0/0 0/0",
        "G *,A 1/2 0/1",
        f"C C{'A' * 70},CTT 0/0/1 1/1/2",
        "CAT CG 0/1 .",
    ]
    lines = "".join(
        f"c\t{9 * at + 1}\t.\t{ref}\t{alt}\t50\t.\t.\tGT:DP\t{one}:{at}\t{two}:.\n"
        for at, (ref, alt, one, two) in enumerate(map(str.split, sites))
    )
    formats = "".join(
        f'##FORMAT=<ID={key},Number=1,Type={kind},Description="">\n'
        for key, kind in (("GT", "String"), ("DP", "Integer"))
    )
    columns = "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\ta\tb\n"
    (tmp_path / "odd.vcf").write_text(f"##fileformat=VCFv4.2\n##contig=<ID=c>\n{formats}{columns}{lines}")
    assert_equal_to_bcftools(stats_file(count_variants(lines.encode()), "odd", ["a", "b"]), tmp_path / "odd.vcf")


@pytest.mark.slow
def test_real_reads(shared_data, tmp_path):
    folder = shared_data / "na12878-chr20"
    reads, reference, targets = tmp_path / "reads.bam", tmp_path / "ref.fa", folder / "confident.bed"
    reference.write_text(tool("samtools", "faidx", folder / "ref.fa.gz", "chr20"))
    pysam.faidx(str(reference))
    # Picard wants the reference to have every contig of the header.
    with pysam.AlignmentFile(folder / "reads.bam") as whole:
        header = {"HD": whole.header["HD"], "SQ": [{"SN": "chr20", "LN": whole.get_reference_length("chr20")}]}
        with pysam.AlignmentFile(reads, "wb", header=header | {"RG": whole.header["RG"]}) as out:
            for read in whole:
                if read.next_reference_name == "chr20":
                    out.write(pysam.AlignedSegment.from_dict(read.to_dict(), out.header))
    pysam.index(str(reads))
    settings = ligate.Settings(workers=1, shard_size=300_000)
    ligate.collect_qc(reads, reference, tmp_path / "ours", regions=ligate.Regions([str(targets)]), settings=settings)
    assert text(tmp_path / "ours", ".flagstat") == tool("samtools", "flagstat", reads)
    assert_equal_to_mosdepth(tmp_path / "ours", reads, targets, tmp_path)
    assert_equal_to_picard(tmp_path / "ours", reads, reference, tmp_path)


@pytest.mark.slow
def test_multiqc_shows_every_section(called, tmp_path):
    if not shutil.which("multiqc"):
        pytest.skip("multiqc is not installed")
    options = ["--strict", "--no-version-check", "--no-ai", "--no-megaqc-upload", "--data-format", "json"]
    subprocess.run(["multiqc", *options, "--outdir", tmp_path, called / "qc"], check=True, capture_output=True)
    page = (tmp_path / "multiqc_report.html").read_text()
    sections = "ligate_summary picard-alignmentsummary picard-insertsize picard-markduplicates samtools-flagstat"
    for (
        section
    ) in f"{sections} mosdepth-cumcoverage-dist mosdepth-coverage-per-contig-section bcftools-stats-tstv".split():
        assert f'id="{section}"' in page
    data = json.loads((tmp_path / "multiqc_data" / "multiqc_data.json").read_text())
    assert {name for table in data["report_general_stats_data"].values() for name in table} == {"NA1"}
