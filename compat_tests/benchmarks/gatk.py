"""Each command beside the GATK tools that it replaces, on one core, start-up included.

Both write BAM at compression level 2. The BQSR tables must be the same text, and every quality the same.
"""

import argparse
import hashlib
import os
import sys
import tempfile
from pathlib import Path

import pysam

sys.path.insert(0, str(Path(__file__).parents[1]))

from harness.agreement import REAL_INTERVALS, gatk_command, print_agreement
from harness.commands import LIGATE, ligate
from harness.large_reads import run_measured
from harness.speed_samples import REAL, add_sample_arguments, repeats_for, sample_named

TARGET = 10
ALLELE_SPECIFIC = ["-G", "StandardAnnotation", "-G", "StandardHCAnnotation", "-G", "AS_StandardAnnotation"]


def digest(bam):
    """Of each read's flag and qualities, whatever the order of reads that start together."""
    with pysam.AlignmentFile(bam) as reads:
        texts = (f"{read.query_name} {read.flag}".encode() + read.query_qualities.tobytes() for read in reads)
        return sum(int.from_bytes(hashlib.blake2b(text).digest()) for text in texts)


def compare(name, sample, folder, only_bqsr):
    def gatk(tool, *words):
        quiet = ["--QUIET", "true", "--VERBOSITY" if tool == "MarkDuplicates" else "--verbosity", "ERROR"]
        return run_measured(gatk_command(tool, *quiet, *words), folder).cpu_seconds

    def row(label, theirs, command, *words):
        line = [LIGATE, command, "--quiet", "--workers", 1, *words]
        ours = min(run_measured(line, folder).cpu_seconds for _ in range(repeats_for(name)))
        verdict = "" if theirs >= TARGET * ours else ", missed"
        print(f"| {name} | `{label}` | {theirs:.1f} | {ours:.2f} | {theirs / ours:.1f}{verdict} |", flush=True)

    picard = ["-M", "metrics", "--CREATE_INDEX", "true", "--VALIDATION_STRINGENCY", "SILENT"]
    marking = gatk("MarkDuplicates", "-I", sample.reads, "-O", "marked.bam", *picard)

    sites = ["-R", sample.reference, "--known-sites", sample.known]
    training = gatk("BaseRecalibrator", "-I", "marked.bam", *sites, "-O", "gatk.table")
    row("bqsr --table", training, "bqsr", "-I", "marked.bam", *sites, "--table", "ours.table")
    assert (folder / "ours.table").read_text() == (folder / "gatk.table").read_text()

    table = ["-I", "marked.bam", "--bqsr-recal-file", "gatk.table", "-O"]
    applying = gatk("ApplyBQSR", *table, "gatk.bam")
    row("apply-bqsr", applying, "apply-bqsr", *table, "applied.bam")
    row("bqsr -O", training + applying, "bqsr", "-I", "marked.bam", *sites, "-O", "ours.bam")
    assert len({digest(folder / f"{writer}.bam") for writer in ("gatk", "applied", "ours")}) == 1
    if only_bqsr:
        return

    # Without the slice's interval, GATK would spend its time walking the rest of the chromosome.
    where = ["-L", REAL_INTERVALS[REAL.name]] if name == "na12878" else []
    reads, one_thread = ["-I", "gatk.bam", "-R", sample.reference, *where], ["--native-pair-hmm-threads", 1]
    calling = gatk("HaplotypeCaller", *reads, *one_thread, "-O", "gatk.vcf.gz")
    row("call", calling, "call", *reads, "-O", "ours.vcf.gz")
    before, run = marking + training + applying, ["run", "-I", sample.reads, *sites, *where]
    row("run", before + calling, *run, "-O", "run.vcf.gz")
    confidence = gatk("HaplotypeCaller", *reads, *one_thread, "-ERC", "GVCF", "-O", "gatk.g.vcf.gz")
    row("call -ERC GVCF", confidence, "call", *reads, "-ERC", "GVCF", "-O", "ours.g.vcf.gz")
    row("run -ERC GVCF", before + confidence, *run, "-ERC", "GVCF", "-O", "run.g.vcf.gz")
    # GATK is timed without these annotations, which can only favour it.
    row("run -ERC GVCF -G AS_...", before + confidence, *run, "-ERC", "GVCF", *ALLELE_SPECIFIC, "-O", "as.g.vcf.gz")

    for ours, theirs in ("ours", "gatk"), ("run", "gatk"), ("ours.g", "gatk.g"), ("run.g", "gatk.g"):
        print_agreement(folder / f"{ours}.vcf.gz", folder / f"{theirs}.vcf.gz")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_sample_arguments(parser)
    parser.add_argument("--only-bqsr", action="store_true", help="stop before the calling, which takes far longer")
    arguments = parser.parse_args()
    ligate("demo")  # compiles
    with tempfile.TemporaryDirectory() as folder:
        samples = {name: sample_named(name, arguments.samples or Path(folder)) for name in arguments.only}
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
        for name, sample in samples.items():
            print(
                f"\n| Sample | Command | GATK, CPU s | ligate, CPU s | Ratio (target {TARGET}) |\n" + "|---" * 5 + "|"
            )
            compare(name, sample, Path(folder), arguments.only_bqsr)


if __name__ == "__main__":
    main()
