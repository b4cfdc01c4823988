"""`ligate markdup` beside sambamba and samtools: BAM to indexed BAM on one core, start-up included.

Each peer runs at a compression level, and ligate at its lowest level whose output is at most 1% larger than the peer's.
"""

import argparse
import functools
import os
import shlex
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from harness.commands import LIGATE
from harness.large_reads import run_measured
from harness.speed_samples import add_sample_arguments, repeats_for, sample_named

PEERS = {
    "sambamba": "sambamba -q markdup -t 1 -l {level} --tmpdir . {reads} out.bam 2> log",
    "samtools": "samtools collate -Ou {reads} collate | samtools fixmate -mu - - | samtools sort -u -T sort - "
    "| samtools markdup --write-index --output-fmt bam,level={level} - out.bam",
}
OURS = shlex.quote(LIGATE) + " markdup --quiet --workers 1 --compression-level {level} -I {reads} -O out.bam"
TARGET = 2


def compare(name, reads, levels, folder):
    @functools.cache
    def best(command, level):
        line = ["bash", "-o", "pipefail", "-c", command.format(level=level, reads=shlex.quote(str(reads)))]
        runs = [run_measured(line, folder) for _ in range(repeats_for(name))]
        return min(runs, key=lambda run: run.cpu_seconds), (folder / "out.bam").stat().st_size

    for level in levels:
        for peer, command in PEERS.items():
            theirs, size = best(command, level)
            # Levels far below the peer's are too large to be worth a run.
            ours = next(
                ours for ours in range(level // 2 or level, 10) if best(OURS, ours)[1] <= 1.01 * size or ours == 9
            )
            run, our_size = best(OURS, ours)
            ratio = theirs.cpu_seconds / run.cpu_seconds
            verdict = "" if ratio >= TARGET else ", missed"
            print(
                f"| {name} | {peer}, {level} | {theirs.cpu_seconds:.2f} | {size / 1e6:.1f} | {ours} "
                f"| {run.cpu_seconds:.2f} | {our_size / 1e6:.1f} | {ratio:.2f}{verdict} |",
                flush=True,
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_sample_arguments(parser)
    parser.add_argument("--levels", type=int, nargs="+", default=[1, 6], help="the peers' compression levels")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        samples = {name: sample_named(name, arguments.samples or Path(folder)) for name in arguments.only}
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
        print("| Sample | Peer, level | CPU s | MB | ligate, level | CPU s | MB | Ratio |\n" + "|---" * 8 + "|")
        for name, sample in samples.items():
            compare(name, sample.reads, arguments.levels, Path(folder))


if __name__ == "__main__":
    main()
