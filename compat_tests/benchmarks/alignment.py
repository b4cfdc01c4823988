"""From FASTQ to calls: speed and accuracy beside bwa and GATK, two workers, and memory on a large reference."""

import argparse
import contextlib
import json
import subprocess
import sys
import time
from pathlib import Path

import minibwa
import numpy as np
import psutil
import pysam
from isal import isal_zlib

sys.path.insert(0, str(Path(__file__).parents[1]))

import ligate
from harness.agreement import compare_records
from harness.alignment import READ_GROUP, as_fastq, chain_steps, real_slice, repetitive_genome
from harness.commands import LIGATE, tool
from harness.fixtures import SHARED_DATA
from harness.gatk import gatk_command
from harness.large_reads import run_measured
from harness.samples import BASES, make_sample
from ligate.align.fastq_lanes import open_fastq
from ligate.align.lanes import batches, pack
from ligate.qc.concordance import compare, read_alleles
from ligate_fs import open_sources
from ligate_sink.reading.reference import open_reference

SAMPLES = {
    "real": lambda folder: real_slice(SHARED_DATA / "na12878-chr20", folder),
    "repeats": lambda folder: (make_sample(folder, repetitive_genome(3_000_000), chimeric=0.005), None),
    "hard": lambda folder: (make_sample(folder, repetitive_genome(1_000_000, 2), 30, 100, hard=True, seed=2), None),
    "held-out": lambda folder: (make_sample(folder, repetitive_genome(1_500_000, 3), hard=True, seed=3), None),
}
BWA = "bwa mem -v1 -K 100000000 -Y {index} -p -"


def run_command(sample, output, *more, reads=None, workers=1):
    reads = reads or ["-F1", (fastq := as_fastq(sample))[0], "-F2", fastq[1], "--read-group", READ_GROUP]
    files = ["-R", sample.reference, "--known-sites", sample.known, "-O", sample.folder / output]
    return [LIGATE, "run", "--quiet", "--workers", workers, *reads, *files, *more]


def chain_seconds(sample):
    """The CPU time of each step. The chain is run unless its results are in the sample's folder."""
    if not (kept := sample.folder / "chain.json").exists():
        tool("bwa", "index", sample.reference)
        seconds = {}
        for step in chain_steps(sample, *as_fastq(sample)):
            command = (
                step
                if step[0].islower()
                else gatk_command(*step, "--VERBOSITY" if "-M" in step else "--verbosity", "ERROR")
            )
            seconds[step[0]] = run_measured(command, sample.folder).cpu_seconds
        kept.write_text(json.dumps(seconds))
    return json.loads(kept.read_text())


def library_seconds(sample):
    """minibwa alone: reads that are in memory already go in, and nothing is done with the hits."""
    prefix = sample.folder / "index"
    ligate.build_index(sample.reference, prefix, settings=ligate.Settings(workers=1))
    first, second = ([(read.name, read.sequence) for read in pysam.FastxFile(str(file))] for file in as_fastq(sample))
    start, index, options = time.process_time(), minibwa.Index.load(prefix), minibwa.Opts()
    for one, other in zip(first, second):
        minibwa.map_pair(index, options, *one, *other)
    return time.process_time() - start


def accuracy(name, sample, confident):
    chain_seconds(sample)
    run_measured(run_command(sample, "ours.vcf.gz"))
    reference = open_reference(sample.reference)
    truth = read_alleles(sample.truth, reference)
    for calls in ("chain", "ours"):
        scores = compare(read_alleles(sample.folder / f"{calls}.vcf.gz", reference), truth, confident)
        cells = (
            f"{each.f1:.4f} ({each.true_positives}/{each.false_positives}/{each.false_negatives})" for each in scores
        )
        print(f"{name}, {calls}: F1 (true/false/missed) of SNVs {next(cells)}, of indels {next(cells)}", flush=True)


def same_lines(name, sample, _):
    chain_seconds(sample)
    run_measured(run_command(sample, "bwa.vcf.gz", "--aligner", BWA))
    equal = compare_records(sample.folder / "bwa.vcf.gz", sample.folder / "chain.vcf.gz")
    print(f"{name}: with bwa, {equal['whole']} of {equal['either']} lines are the chain's, but for a random QD")


def speed(name, sample, _):
    steps, sorted_bam = chain_seconds(sample), ["-I", sample.folder / "ours.bam"]
    run_measured(run_command(sample, "ours.vcf.gz", "--output-bam", sorted_bam[1]))
    commands = (
        run_command(sample, "ours.vcf.gz"),
        run_command(sample, "from-bam.vcf.gz", reads=sorted_bam),
        run_command(sample, "from-bam.vcf.gz", "--qc", sample.folder / "qc", reads=sorted_bam),
    )
    rounds = [[*(run_measured(each).cpu_seconds for each in commands), library_seconds(sample)] for _ in range(2)]
    ours, from_bam, with_qc, library = np.min(rounds, axis=0)
    print(f"{name}, CPU s of the chain:", ", ".join(f"{step} {seconds:.1f}" for step, seconds in steps.items()))
    print(f"{name}: chain {sum(steps.values()):.1f}, ligate {ours:.2f}: {sum(steps.values()) / ours:.1f}x (target 8x)")
    share = (ours - library) / from_bam
    print(f"{name}: minibwa alone {library:.2f}, from the BAM {from_bam:.2f}: our share {share:.2f}x (target 1.3x)")
    print(f"{name}: from the BAM with --qc {with_qc:.2f}: {with_qc / from_bam - 1:+.1%} (target under 10%)")


def feeding(name, sample, _):
    """A lane's reading task inflates and checks in one thread, and compresses batches in two others."""
    fastq = ligate.Fastq(*as_fastq(sample), "S")
    [lane], _ = open_fastq(fastq, open_sources(fastq.first), open_sources(fastq.second))
    start = time.process_time()
    packed = [pack(batch) for batch in batches(lane, 10)]
    reading = time.process_time() - start
    for batch in packed:
        isal_zlib.compress(batch, 1)
    compressing, aligning = time.process_time() - start - reading, library_seconds(sample)
    print(f"{name}, CPU s: reading {reading:.2f}, compressing {compressing:.2f}, aligning {aligning:.2f}")


def two_workers(name, sample, _):
    """Wall time: it needs an idle machine."""
    commands = [run_command(sample, "ours.vcf.gz", workers=workers) for workers in (1, 2)]
    one, two = np.min([[run_measured(command).seconds for command in commands] for _ in range(2)], axis=0)
    print(f"{name}: one worker {one:.2f} s, two {two:.2f} s: {one / two:.2f}x (target 1.8x)")


def peak_memory(command):
    """Peaks of a command's proportional set size, which counts shared pages once, and of one process's own pages."""
    together = alone = 0
    with subprocess.Popen(list(map(str, command))) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                root = psutil.Process(process.pid)
                sizes = [each.memory_full_info() for each in (root, *root.children(recursive=True))]
                together = max(together, sum(size.pss for size in sizes))
                alone = max(alone, *(size.uss for size in sizes))
            time.sleep(0.1)
    assert process.returncode == 0
    return together / 1e9, alone / 1e9


def memory(name, sample, _, length=300_000_000):
    """The sample's reference and random bases. Each worker aligns batches of the largest size, as for a genome."""
    reference, prefix, rng = sample.folder / "large.fa", sample.folder / "large", np.random.default_rng(1)
    with reference.open("wb") as fasta:
        fasta.write(sample.reference.read_bytes())
        fasta.writelines(b">extra%d\n%b\n" % (at, rng.choice(BASES, length // 10).tobytes()) for at in range(10))
    built = run_measured([LIGATE, "index", "--workers", 1, "-R", reference, "-O", prefix])
    size = sum(file.stat().st_size for file in sample.folder.glob("large.[lm][2b][bw]")) / 1e9
    print(f"{length:,} bases: {size:.2f} GB, in {built.cpu_seconds:.0f} s with {built.peak_memory / 1e9:.2f} GB")
    largest = "from ligate.align import minibwa_aligner as m; m._BATCHES = 1; from ligate.cli import main; main()"
    for workers in (1, 2, 3):
        command = run_command(sample, "large.vcf.gz", "--index", prefix, workers=workers)
        command = [reference if word == sample.reference else word for word in command[1:]]
        together, alone = peak_memory([sys.executable, "-c", largest, *command])
        print(
            f"{workers} workers: {together:.2f} GB in all, {alone:.2f} GB in one process alone",
            flush=True,
        )


def main():
    measures = {each.__name__: each for each in (accuracy, same_lines, speed, feeding, two_workers, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="+", choices=measures)
    parser.add_argument("--samples", type=Path, required=True, help="keeps the samples and the results of the chain")
    parser.add_argument("--only", nargs="+", default=["repeats"], choices=SAMPLES)
    arguments = parser.parse_args()
    for name in arguments.only:
        made = SAMPLES[name](arguments.samples.resolve() / name)
        for measure in arguments.measures:
            measures[measure](name, *made)


if __name__ == "__main__":
    main()
