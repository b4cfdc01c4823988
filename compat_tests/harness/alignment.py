"""Helpers for the tests and benchmarks of alignment."""

import gzip
import os
import shutil

import numpy as np
import pysam

import ligate
from harness.samples import BASES, Sample, random_genome

ONE_WORKER = ligate.Settings(workers=1)
READ_GROUP = r"@RG\tID:lane1\tSM:S\tLB:S\tPL:ILLUMINA"


def fastq_files(folder, *contents, **fields):
    """Writes each content, which is bytes or a list of records, and returns them as one lane."""
    files = [folder / f"R{number}.fq" for number in range(1, len(contents) + 1)]
    for file, content in zip(files, contents):
        file.write_bytes(content if isinstance(content, bytes) else b"".join(content))
    return ligate.Fastq(*files, **{"sample_name": "S"} | fields)


def aligned(reads, reference, folder, settings=ONE_WORKER, **options):
    """The records that `ligate align` writes."""
    ligate.align_reads(reads, reference, folder / "out.bam", align=ligate.AlignOptions(**options), settings=settings)
    with pysam.AlignmentFile(folder / "out.bam") as bam:
        return list(bam)


def lines(records):
    return [record.to_string() for record in records]


def repetitive_genome(length, seed=1):
    """Half of it is repeats: short and long interspersed ones, and segmental duplications that differ by 0.1 to 3%."""
    rng = np.random.default_rng(seed)
    bases = np.frombuffer("".join(random_genome(length, 1, seed).values()).encode(), np.uint8).copy()

    def paste(copy, divergence):
        copy = copy.copy() if rng.random() < 0.5 else BASES[3 - BASES.searchsorted(copy[::-1])]
        changed = rng.random(len(copy)) < divergence
        copy[changed] = BASES[BASES.searchsorted(copy[changed]) ^ rng.integers(1, 4, changed.sum())]
        copy = np.delete(copy, np.flatnonzero(rng.random(len(copy)) < divergence / 10))
        at = rng.integers(length - len(copy))
        bases[at : at + len(copy)] = copy

    short, long = rng.choice(BASES, 300), rng.choice(BASES, 6000)
    for _ in range(length // 8000):
        paste(long[rng.integers(5500) :], rng.uniform(0.01, 0.15))
    for _ in range(length // 2500):
        paste(short, rng.uniform(0.02, 0.15))
    for _ in range(max(length // 200_000, 1)):
        size = rng.integers(2000, min(20_000, length // 10))
        paste(bases[rng.integers(length - size) :][:size], 10 ** rng.uniform(-3, -1.5))
    return {f"chr{at}": half.tobytes().decode() for at, half in enumerate(np.array_split(bases, 2), 1)}


def real_slice(data, folder):
    """The real sample on a reference of just the bases that it covers. Returns it and the confident regions."""
    sample, origin, length = Sample(folder), 9_995_000, 110_000
    folder.mkdir(parents=True, exist_ok=True)
    with pysam.FastaFile(str(data / "ref.fa.gz")) as fasta:
        sample.reference.write_text(f">chr20\n{fasta.fetch('chr20', origin, origin + length)}\n")
    pysam.faidx(str(sample.reference))
    pysam.dict("-o", str(folder / "ref.dict"), str(sample.reference))
    for file in (sample.known, sample.truth):
        rows = [line.split("\t") for line in gzip.decompress((data / file.name).read_bytes()).decode().splitlines()]
        moved = [row if row[0][0] == "#" else [row[0], str(int(row[1]) - origin), *row[2:]] for row in rows]
        file.with_suffix("").write_text("".join("\t".join(row) + "\n" for row in moved if "##contig" not in row[0]))
        pysam.tabix_index(str(file.with_suffix("")), preset="vcf", force=True)
    shutil.copyfile(data / "reads.bam", sample.reads)
    rows = map(str.split, (data / "confident.bed").read_text().splitlines())
    return sample, [(name, int(start) - origin, int(end) - origin) for name, start, end in rows]


def as_fastq(sample):
    """The sample's pairs as two gzipped files, made unless they are there."""
    files = [sample.folder / f"R{mate}.fastq.gz" for mate in (1, 2)]
    if not files[1].exists():
        pysam.collate("-u", "-o", str(pairs := sample.folder / "pairs.bam"), str(sample.reads), str(pairs))
        pysam.fastq("-n", "-c", "4", "-1", str(files[0]), "-2", str(files[1]), "-s", os.devnull, str(pairs))
        pairs.unlink()
    return files


def chain_steps(sample, first, second):
    """bwa and GATK as the workflows run them, with duplicates marked while reads are grouped by name.

    Each is a command line, or else a GATK tool and its arguments. They write to the current folder.
    """
    reference = ["-R", sample.reference]
    return [
        ["bwa", "mem", "-v1", "-K100000000", "-Y", "-R", READ_GROUP, "-o", "bwa.sam", sample.reference, first, second],
        ["MarkDuplicates", "-I", "bwa.sam", "-O", "marked.bam", "-M", "metrics", "--ASSUME_SORT_ORDER", "queryname"],
        ["samtools", "sort", "-l2", "--write-index", "-o", "sorted.bam##idx##sorted.bai", "marked.bam"],
        ["BaseRecalibrator", "-I", "sorted.bam", *reference, "--known-sites", sample.known, "-O", "table"],
        ["ApplyBQSR", "-I", "sorted.bam", "-bqsr", "table", "-O", "ready.bam"],
        ["HaplotypeCaller", "-I", "ready.bam", *reference, "--native-pair-hmm-threads", 1, "-O", "chain.vcf.gz"],
    ]
