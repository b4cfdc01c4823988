"""WARP's and sarek's GATK steps give the same files with `ligate gatk` as with GATK."""

import functools
import hashlib
import shutil

import pysam
import pytest

from harness import workflows
from harness.agreement import compare_records, read_records, real_sample
from harness.commands import ligate, require
from harness.gatk import gatk
from harness.samples import make_sample, random_genome

TARGETS = {"na12878-chr20": [("chr20", 10_000_001, 10_100_000)], "pipeline": [("20", 999_901, 1_002_100)]}


def keep_one_contig(bam, contig):
    """The real samples' references have no other, and GATK stops at a contig or a mate's contig that they lack."""
    header = pysam.view("-H", "--no-PG", str(bam)).splitlines(keepends=True)
    kept = [line for line in header if not line.startswith("@SQ") or f"SN:{contig}" in line.split()]
    sam = bam.with_suffix(".sam")
    sam.write_text("".join(kept) + pysam.view("-e", "!flag.paired || rnext == rname", str(bam), contig))
    pysam.view("-b", "--no-PG", "-o", str(bam), str(sam), catch_stdout=False)
    pysam.index(str(bam))


@pytest.fixture(
    scope="module",
    params=["simulation", *(pytest.param(name, marks=pytest.mark.slow) for name in TARGETS)],
)
def inputs(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    if request.param == "simulation":
        require("art_illumina", "bwa")
        genome = random_genome(45_000, contigs=3, seed=15)
        sample = make_sample(folder, genome, hard=True, seed=15, chimeric=0.02)
        targets = [(name, 1, len(bases)) for name, bases in genome.items()]
    else:
        source = request.getfixturevalue("shared_data") / request.param
        sample, targets = real_sample(source, folder), TARGETS[request.param]
        keep_one_contig(sample.reads, targets[0][0])
        for ending in "", ".tbi":
            shutil.copyfile(source / f"known.vcf.gz{ending}", f"{sample.known}{ending}")
    return sample, folder, workflows.prepare(sample, folder, targets)


def both(chain, inputs, tmp_path):
    folders = tmp_path / "ligate", tmp_path / "gatk"
    for folder, program in zip(folders, (functools.partial(ligate, "gatk"), gatk)):
        folder.mkdir()
        chain(functools.partial(program, cwd=folder), folder, *inputs)
    return folders


def reads_of(path, reference=None):
    with pysam.AlignmentFile(path, reference_filename=reference and str(reference)) as reads:
        return [(read.query_name, read.flag, read.reference_start, read.qual) for read in reads.fetch(until_eof=True)]


def metrics_of(folder):
    return (folder / "metrics.txt").read_text().split("## METRICS")[1].split("## HISTOGRAM")[0].strip().splitlines()[1:]


def assert_equal_calls(ours, theirs, name):
    same = compare_records(ours / name, theirs / name)
    assert same["whole"] == same["either"] > 5
    assert (ours / f"{name}.tbi").exists()


def test_warp(inputs, tmp_path):
    ours, theirs = both(workflows.warp, inputs, tmp_path)
    assert {file.name for file in ours.iterdir()} == {file.name for file in theirs.iterdir()}
    assert metrics_of(ours) == metrics_of(theirs)
    assert (ours / "recal.table").read_text() == (theirs / "recal.table").read_text()
    for name in "marked.bam", "sorted.bam", "final.bam":
        assert reads_of(ours / name) == reads_of(theirs / name)
    assert (ours / "final.bam.md5").read_text() == hashlib.md5((ours / "final.bam").read_bytes()).hexdigest()
    for name in "final.g.vcf.gz", "reblocked.g.vcf.gz":
        assert_equal_calls(ours, theirs, name)

    # GATK's next steps take our files.
    reference, contig = ["-R", inputs[0].reference], inputs[2][0][0]
    problems = [
        gatk("ValidateSamFile", "-I", "final.bam", "-M", "SUMMARY", cwd=folder, check=None).stdout.split()
        for folder in (ours, theirs)
    ]
    assert {word for word in problems[0] if word.startswith("ERROR:")} <= set(problems[1])
    gatk("GenomicsDBImport", "-V", "final.g.vcf.gz", "--genomicsdb-workspace-path", "db", "-L", contig, cwd=ours)
    gatk("GenotypeGVCFs", *reference, "-V", "gendb://db", "-O", "genotyped.vcf.gz", cwd=ours)
    assert len(read_records(ours / "genotyped.vcf.gz")) > 5


def test_sarek(inputs, tmp_path):
    ours, theirs = both(workflows.sarek, inputs, tmp_path)
    assert metrics_of(ours) == metrics_of(theirs)
    assert (ours / "recal.table").read_text() == (theirs / "recal.table").read_text()
    # Here GATK leaves reads that start together in samtools' order, and ligate puts them in Picard's.
    our_reads, their_reads = (sorted(reads_of(folder / "final.cram", inputs[0].reference)) for folder in (ours, theirs))
    assert our_reads == their_reads
    assert_equal_calls(ours, theirs, "final.vcf.gz")
