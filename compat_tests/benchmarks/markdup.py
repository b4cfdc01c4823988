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
from harness.samples import make_sample, random_genome

PEERS = {
    "sambamba": "sambamba -q markdup -t 1 -l {level} --tmpdir . {reads} out.bam 2> log",
    "samtools": "samtools collate -Ou {reads} collate | samtools fixmate -mu - - | samtools sort -u -T sort - "
    "| samtools markdup --write-index --output-fmt bam,level={level} - out.bam",
}
OURS = shlex.quote(LIGATE) + " markdup --quiet --workers 1 --compression-level {level} -I {reads} -O out.bam"
TARGET = 2


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reads", type=Path, help="a sorted BAM; by default 3 Mb is simulated at 30x")
    parser.add_argument("--levels", type=int, nargs="+", default=[1, 6], help="the peers' compression levels")
    parser.add_argument("--repeats", type=int, default=2)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        reads = (arguments.reads or make_sample(Path(folder, "sample"), random_genome(3_000_000)).reads).resolve()
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])

        @functools.cache
        def best(command, level):
            line = command.format(level=level, reads=shlex.quote(str(reads)))
            runs = [run_measured(["bash", "-o", "pipefail", "-c", line], folder) for _ in range(arguments.repeats)]
            return min(runs), Path(folder, "out.bam").stat().st_size

        print("| Peer, level | Seconds | MB | ligate, level | Seconds | MB | Ratio |\n|---|---|---|---|---|---|---|")
        for level in arguments.levels:
            ratios = []
            for peer, command in PEERS.items():
                theirs, size = best(command, level)
                ours = next(
                    ours for ours in range(min(level, 1), 10) if best(OURS, ours)[1] <= 1.01 * size or ours == 9
                )
                run, our_size = best(OURS, ours)
                ratios.append(theirs.seconds / run.seconds)
                print(
                    f"| {peer}, {level} | {theirs.seconds:.1f} | {size / 1e6:.1f} "
                    f"| {ours} | {run.seconds:.1f} | {our_size / 1e6:.1f} | {ratios[-1]:.2f} |",
                    flush=True,
                )
            print(f"Level {level}: the target of {TARGET}x is {'met' if min(ratios) >= TARGET else 'missed'}")


if __name__ == "__main__":
    main()
