"""`ligate call` beside real GATK HaplotypeCaller, on real reads, record by record."""

import gzip

import pysam
import pytest

from harness.agreement import (
    REAL_INTERVALS,
    call_command,
    compare_records,
    read_records,
    real_sample,
)
from harness.commands import ligate, run_arguments, tool
from harness.gatk import gatk_command
from harness.samples import make_sample, random_genome
from ligate.qc.concordance import compare, read_alleles

SLICE = f"-L {REAL_INTERVALS['na12878-chr20']}"
START = "-L chr20:10000001-10030000"
EXOME = " ".join(f"-L chr20:{start}-{start + start % 390}" for start in range(10_000_000, 10_060_000, 451))

CASES = {
    "gvcf": ({}, f"{START} -ERC GVCF"),
    "thin": ({"share": 0.1}, SLICE),
    "thin gvcf": ({"share": 0.1}, f"{SLICE} -ERC GVCF -GQB 5 -GQB 20 --floor-blocks"),
    "each position": ({"share": 0.3}, f"{START} -ERC BP_RESOLUTION"),
    "three samples": ({"samples": 3}, SLICE),
    "twelve samples": ({"samples": 12}, SLICE),
    "haploid gvcf": ({}, f"{START} -ploidy 1 -ERC GVCF"),
    "tetraploid": ({}, f"{SLICE} -ploidy 4 --max-genotype-count 15"),
    "triploid gvcf": ({}, f"{START} -ploidy 3 -ERC GVCF"),
    "intervals": ({}, f"{EXOME} -ERC GVCF"),
    "read options": (
        {},
        f"{SLICE} --pcr-indel-model NONE --dont-use-soft-clipped-bases -mbq 20 --minimum-mapping-quality 5 "
        "--base-quality-score-threshold 10 --do-not-correct-overlapping-quality --pair-hmm-gap-continuation-penalty 8",
    ),
    "genotyping options": (
        {},
        f"{SLICE} -stand-call-conf 2 --heterozygosity 0.01 --indel-heterozygosity 0.002 --max-mnp-distance 3 "
        "--max-alternate-alleles 1 --pcr-indel-model HOSTILE --phred-scaled-global-read-mismapping-rate 30",
    ),
    "assembly options": (
        {},
        f"{SLICE} --kmer-size 18 --kmer-size 33 --min-pruning 1 --assembly-region-padding 60 "
        "--max-assembly-region-size 200 --max-num-haplotypes-in-population 16",
    ),
}


def both_calls(sample, folder, flags):
    outputs = folder / "ligate.vcf.gz", folder / "gatk.vcf.gz"
    for caller, output in zip(("ligate", "gatk"), outputs):
        tool(*call_command(caller, sample, output, *flags.split()))
    return outputs


def test_calls_match_the_truth_set(shared_data, tmp_path):
    data = shared_data / "na12878-chr20"
    tool(*call_command("ligate", real_sample(data, tmp_path), tmp_path / "calls.vcf.gz"))
    rows = [line.split() for line in (data / "confident.bed").read_text().splitlines()]
    confident = [(name, int(start), int(end)) for name, start, end, *_ in rows]
    scores = compare(read_alleles(tmp_path / "calls.vcf.gz"), read_alleles(data / "truth.vcf.gz"), confident)
    assert scores.snvs.true_positives > 140
    assert scores.snvs.f1 >= 0.99
    assert scores.indels.f1 >= 0.95


@pytest.mark.parametrize(
    "name", [name if name == "gvcf" else pytest.param(name, marks=pytest.mark.slow) for name in CASES]
)
def test_records_equal_gatks(shared_data, tmp_path, name):
    making, flags = CASES[name]
    sample = real_sample(shared_data / "na12878-chr20", tmp_path, **making)
    counts = compare_records(*both_calls(sample, tmp_path, flags))
    assert counts["whole"] == counts["either"] > 100


@pytest.mark.slow
def test_gap_quality_tags_are_used_as_gatk_uses_them(shared_data, tmp_path):
    sample = real_sample(shared_data / "pipeline", tmp_path, reads="expected.bam")
    counts = compare_records(*both_calls(sample, tmp_path, f"-L {REAL_INTERVALS['pipeline']} -ERC GVCF"))
    assert counts["whole"] == counts["either"] > 100


def test_genotype_gvcfs_accepts_the_gvcf(shared_data, tmp_path):
    sample = real_sample(shared_data / "na12878-chr20", tmp_path)
    gvcf, direct, joint = (tmp_path / f"{name}.vcf.gz" for name in ("sample.g", "direct", "joint"))
    tool(*call_command("ligate", sample, gvcf, *START.split(), "-ERC", "GVCF"))
    tool(*call_command("ligate", sample, direct, *START.split()))
    tool(*gatk_command("GenotypeGVCFs", "-R", sample.reference, "-V", gvcf, "-O", joint))
    assert read_alleles(joint) == read_alleles(direct)
    assert len(read_records(joint)) > 80
    assert b":PGT:PID:" in gzip.decompress(joint.read_bytes())


@pytest.mark.slow
@pytest.mark.parametrize("flags, checks", [("", ""), ("-ERC GVCF", "-gvcf")], ids=["VCF", "gVCF"])
def test_validate_variants_accepts_the_output(shared_data, tmp_path, flags, checks):
    sample, calls = real_sample(shared_data / "na12878-chr20", tmp_path), tmp_path / "calls.vcf.gz"
    tool(*call_command("ligate", sample, calls, *SLICE.split(), *flags.split()))
    tool(*gatk_command("ValidateVariants", "-R", sample.reference, "-V", calls, *SLICE.split(), *checks.split()))


@pytest.mark.slow
def test_a_run_on_intervals_equals_gatk_after_marking_the_whole_file(tmp_path):
    sample = make_sample(tmp_path, random_genome(300_000), hard=True, chimeric=0.05)
    exome, table, marked, ready = (tmp_path / name for name in ("exome.bed", "table", "marked.bam", "ready.bam"))
    exome.write_text("".join(f"chr{n}\t{at}\t{at + 900}\n" for n in (1, 2) for at in range(1000, 140_000, 9000)))
    tool(*gatk_command("MarkDuplicates", "-I", sample.reads, "-O", marked, "-M", tmp_path / "m", "--CREATE_INDEX"))
    for targets in exome, "chr1:50001-80000":  # The whole file is judged; distant mates are looked up.
        common, theirs = ("-R", sample.reference, "-L", targets), tmp_path / "gatk.vcf.gz"
        tool(*gatk_command("BaseRecalibrator", "-I", marked, *common, "--known-sites", sample.known, "-O", table))
        tool(*gatk_command("ApplyBQSR", "-I", marked, *common, "-bqsr", table, "-O", ready))
        tool(*gatk_command("HaplotypeCaller", "-I", ready, *common, "-O", theirs))
        ours, reads = tmp_path / "ligate.vcf.gz", tmp_path / "ligate.bam"
        ligate(*run_arguments(sample, ours), "-L", targets, "--output-bam", reads)
        flagged = [
            sorted((read.query_name, read.flag, read.is_proper_pair) for read in bam if read.flag & 0xD04 == 0x400)
            for bam in map(pysam.AlignmentFile, (reads, ready))
        ]
        assert sum(not proper for *_, proper in flagged[1]) > 10
        assert flagged[0] == flagged[1]
        counts = compare_records(ours, theirs)
        assert counts["whole"] == counts["either"] > 40
