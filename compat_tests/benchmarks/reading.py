"""What reading costs: in memory as the input grows, and for each kind of input."""

import argparse
import contextlib
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from harness.commands import LIGATE
from harness.large_reads import once, rearrange, repeat_sample, run_measured
from harness.samples import Sample, make_sample, random_genome
from ligate.reads.shards import LARGEST_SHARD

MARKDUP = [LIGATE, "markdup", "--quiet", "--workers", 1, "--compression-level", 1]
# A fresh process. Its peak memory is read from /proc, since getrusage would count its parent's too.
SUMMARY = """
import dataclasses, pickle, sys
from ligate.germline import commands, settings
name, arguments, options = pickle.load(sys.stdin.buffer)
summary = getattr(commands, name)(*arguments, settings=settings.Settings(**options))
peak = int(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]) << 10
summary.driver = dataclasses.replace(summary.driver, peak_memory=peak)
pickle.dump(summary, sys.stdout.buffer)
"""


def summary_of(name, *arguments, **options):
    request = pickle.dumps((name, arguments, options))
    return pickle.loads(subprocess.run([sys.executable, "-c", SUMMARY], input=request, stdout=-1, check=True).stdout)


def table(*columns):
    print(f"\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def large(sample, folder, copies=10):
    return Sample(once(folder / f"x{copies}", lambda path: repeat_sample(sample, path, copies)))


@contextlib.contextmanager
def one_core():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [max(cores)])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def memory(sample, folder):
    """Targets: under 2 GB a worker, and a driver that holds a billion reads."""
    table("`ligate markdup`, two workers", "Shards", "Driver, MB", "Worker, MB", "Between workers")
    points, tenfold = [], large(sample, folder).reads
    for reads, size in ((sample.reads, None), (tenfold, None), (tenfold, 1 << 20)):
        summary = summary_of("markdup", reads, folder / "out.bam", workers=2, shard_size=size, compression_level=0)
        first = [stage for stage in summary.stages if "duplicates" in stage.name or "mates" in stage.name]
        exchanged = sum(stage.exchanged_bytes + stage.traffic.bytes_written for stage in first)
        worker = max(task.peak_memory for stage in summary.stages for task in stage.tasks)
        shards, driver, count = len(first[0].tasks), summary.driver.peak_memory, summary.counts["reads"]
        row(f"{count:,} reads", shards, driver >> 20, worker >> 20, f"{exchanged / reads.stat().st_size:.1%}")
        points.append((shards, driver))
    (few, low), (many, high) = points[1:]
    needed = 10**9 / count * reads.stat().st_size / LARGEST_SHARD
    projected = low + (high - low) * needed / (many - few)
    print(f"A billion reads are {needed:,.0f} shards, for which the driver would need {projected / 2**20:.0f} MB")


def kinds(sample, folder):
    """The peer only decodes and, where ligate must, sorts: it marks nothing."""

    def samtools(name, *arguments):
        return once(folder / name, lambda path: run_measured(["samtools", *arguments, "-o", path, sample.reads]))

    targets = folder / "exome.bed"
    contigs = [line.split()[:2] for line in Path(f"{sample.reference}.fai").read_text().splitlines()]
    targets.write_text(
        "".join(f"{c}\t{at}\t{at + 170}\n" for c, size in contigs for at in range(0, int(size) - 170, 9000))
    )
    bare = once(folder / "bare.bam", lambda path: shutil.copy(sample.reads, path))
    cases = {
        "sorted, indexed BAM": ("view", sample.reads),
        "no index": ("view", bare),
        "exome-like intervals": ("view", sample.reads, "-L", targets),
        "3,366 contigs": ("view", once(folder / "c.bam", lambda path: rearrange(sample.reads, path, 3366, 900))),
        "100,000 contigs": ("view", once(folder / "cc.bam", lambda path: rearrange(sample.reads, path, 100_000, 30))),
        "all on 300 bases": ("view", once(folder / "deep.bam", lambda path: rearrange(sample.reads, path, 1, 300))),
        "sorted by name": ("sort", samtools("named.bam", "sort", "-n")),
        "CRAM": ("view", samtools("reads.cram", "view", "-C", "-T", sample.reference)),
        "SAM": ("view", samtools("reads.sam", "view", "-h")),
    }
    table("`ligate markdup`, one core", "Seconds", "MB", "samtools view or sort, seconds")
    run_measured([*MARKDUP, "-I", sample.reads, "-L", targets, "-O", folder / "out.bam"])  # Compiles, if need be.
    with one_core():
        for name, (verb, reads, *extra) in cases.items():
            reference = ["-R", sample.reference] if name == "CRAM" else []
            ours = run_measured([*MARKDUP, "-I", reads, *extra, *reference, "-O", folder / "out.bam"])
            peer = ["samtools", verb, "--reference", sample.reference, "-O", "bam,level=1", "-o", folder / "peer.bam"]
            theirs = run_measured([*peer, *(["-M", *extra] if extra else []), reads])
            row(name, f"{ours.seconds:.1f}", ours.peak_memory >> 20, f"{theirs.seconds:.1f}")


def main():
    parts = {part.__name__: part for part in (memory, kinds)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    parser.add_argument("--sample", type=Path, help="a folder in which the 3 Mb sample is kept between runs")
    parser.add_argument("--scratch", type=Path, help="likewise for the inputs made from it")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        sample = make_sample((arguments.sample or Path(temporary, "sample")).resolve(), random_genome(3_000_000))
        for name in arguments.only:
            parts[name](sample, (arguments.scratch or Path(temporary)).resolve())


if __name__ == "__main__":
    main()
