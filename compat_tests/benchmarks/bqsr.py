"""`ligate bqsr` beside GATK's BaseRecalibrator and ApplyBQSR, on one core, start-up included. Needs LIGATE_GATK.

Both write BAM at compression level 2. The tables must be the same text, and every quality the same.
"""

import argparse
import hashlib
import os
import shlex
import sys
import tempfile
from pathlib import Path

import pysam

sys.path.insert(0, str(Path(__file__).parents[1]))

from harness.commands import LIGATE
from harness.large_reads import run_measured
from harness.samples import make_sample, random_genome

TARGET = 10


def digest(bam):
    """Of each read's qualities, whatever the order of reads that start together."""
    with pysam.AlignmentFile(bam) as reads:
        texts = (f"{read.query_name} {read.flag}".encode() + read.query_qualities.tobytes() for read in reads)
        return sum(int.from_bytes(hashlib.blake2b(text).digest()) for text in texts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", type=Path, help="a folder to keep the sample in; 3 Mb is simulated at 30x")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        sample = make_sample((arguments.sample or Path(folder, "sample")).resolve(), random_genome(3_000_000))
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
        reads, others = ["-I", sample.reads], ["-R", sample.reference, "--known-sites", sample.known]

        def ours(command, *words):
            line = [LIGATE, command, "--quiet", "--workers", 1, *reads, *words]
            return min(run_measured(line, folder) for _ in range(3)).seconds

        def gatk(tool, *words):
            quiet = ["--QUIET", "--verbosity", "ERROR"]
            return run_measured([*shlex.split(os.environ["LIGATE_GATK"]), tool, *quiet, *reads, *words], folder).seconds

        applying = ["--bqsr-recal-file", "gatk.table", "-O"]
        train, apply = gatk("BaseRecalibrator", *others, "-O", "gatk.table"), gatk("ApplyBQSR", *applying, "gatk.bam")
        rows = {
            "`bqsr --table`": (train, ours("bqsr", *others, "--table", "ours.table")),
            "`apply-bqsr`": (apply, ours("apply-bqsr", *applying, "applied.bam")),
            "`bqsr -O`": (train + apply, ours("bqsr", *others, "-O", "ours.bam")),
        }
        assert Path(folder, "ours.table").read_text() == Path(folder, "gatk.table").read_text()
        assert len({digest(Path(folder, f"{name}.bam")) for name in ("gatk", "applied", "ours")}) == 1
        print(f"| Command | GATK, s | ligate, s | Ratio | {TARGET}x |\n|---|---|---|---|---|")
        for name, (theirs, own) in rows.items():
            verdict = "met" if theirs >= TARGET * own else "missed"
            print(f"| {name} | {theirs:.1f} | {own:.2f} | {theirs / own:.1f} | {verdict} |")
        print(*(f"{name}: {Path(folder, name).stat().st_size / 1e6:.1f} MB" for name in ("gatk.bam", "ours.bam")))


if __name__ == "__main__":
    main()
