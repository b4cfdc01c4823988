"""WARP's and sarek's GATK steps, scattered two ways, with GATK and with `ligate gatk`: CPU time, start-up included."""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pysam

sys.path.insert(0, str(Path(__file__).parents[1]))

from harness import workflows
from harness.agreement import print_agreement
from harness.commands import LIGATE
from harness.gatk import gatk_command
from harness.large_reads import run_measured
from harness.speed_samples import sample_named

TARGET = 15
RESULTS = {workflows.warp: "reblocked.g.vcf.gz", workflows.sarek: "final.vcf.gz"}


def ligate_command(tool, *words):
    return [LIGATE, "gatk", tool, *words]


def cpu_seconds(chain, command, folder, *inputs):
    seconds = Counter()

    def run(tool, *words):
        quiet = ["QUIET=true", "VERBOSITY=ERROR"] if "=" in str(words[0]) else ["--QUIET", "true"]
        seconds[tool] += run_measured(command(tool, *words, *quiet), folder).cpu_seconds

    folder.mkdir()
    chain(run, folder, *inputs)
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=Path, help="a folder in which to keep the sample for the next run")
    parser.add_argument("--sample", default="real50")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        sample = sample_named(arguments.sample, arguments.samples or folder)
        with pysam.AlignmentFile(sample.reads) as reads:
            targets = [(contig, 1, length) for contig, length in zip(reads.references, reads.lengths)]
        inputs = sample, folder, workflows.prepare(sample, folder, targets)
        for chain, result in RESULTS.items():
            places = [folder / f"{chain.__name__}-{who}" for who in ("compiling", "ligate", "gatk")]
            commands = ligate_command, ligate_command, gatk_command
            _, ours, theirs = (cpu_seconds(chain, *each, *inputs) for each in zip(commands, places))
            print(f"\n| {chain.__name__} | GATK, CPU s | ligate, CPU s | Ratio (target {TARGET}) |\n|---|---|---|---|")
            for tool, mine, other in [*((t, ours[t], theirs[t]) for t in ours), ("all", ours.total(), theirs.total())]:
                print(f"| {tool} | {other:.1f} | {mine:.2f} | {other / mine:.1f} |")
            print_agreement(places[1] / result, places[2] / result)


if __name__ == "__main__":
    main()
