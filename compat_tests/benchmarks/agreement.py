"""`ligate call` beside GATK HaplotypeCaller: equal records, accuracy against truth, and the cost of downsampling.

Needs Maven, ../shared/data, ART, bwa, samtools, bcftools and freebayes. Exits with 1 if a target is missed.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from harness.agreement import REAL_INTERVALS, call_command, compare_records, real_sample
from harness.commands import tool
from harness.samples import Sample, make_sample, random_genome
from ligate.qc.concordance import compare, read_alleles
from ligate_sink.reading.reference import open_reference

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
MODES = {"VCF": ("vcf.gz", []), "gVCF": ("g.vcf.gz", ["-ERC", "GVCF"])}
REAL = {
    "na12878": ("na12878-chr20", 1),
    "na12878-15x": ("na12878-chr20", 15 / 52),
    "na12878-8x": ("na12878-chr20", 8 / 52),
    "pipeline": ("pipeline", 1),
}
# Real chr17 bases, with their repeats, under clustered variants and long indels: (start, end, read length, seed).
HARD = {"hard": (400_000, 1_000_000, 150, 2), "hard-250": (0, 290_000, 250, 3)}
AGREEMENT_TARGETS = {"snvs": 0.999, "indels": 0.995}


def sample_named(name, folder):
    """The sample, built unless it is there, and the flags that it is called with."""
    if name in REAL:
        source, share = REAL[name]
        return real_sample(DATA / source, folder / name, share), ["-L", REAL_INTERVALS[source]]
    if name in HARD:
        start, end, read_length, seed = HARD[name]
        bases = open_reference(str(DATA / "bqsr" / "ref.fa.gz")).fetch("17", start, end).tobytes().decode()
        return make_sample(folder / name, {"17": bases}, read_length=read_length, hard=True, seed=seed), []
    if name == "amplicons":
        bases = open_reference(str(DATA / "bqsr" / "ref.fa.gz")).fetch("17", 400_000, 1_000_000).tobytes().decode()
        return make_sample(folder / name, {"17": bases}, depth=120, hard=True, seed=4, amplicon=240), []
    return make_sample(folder / name, random_genome(3_000_000)), []


def calls_of(caller, sample, flags, mode="VCF"):
    """A peer's output is kept with the sample; ours is made anew."""
    suffix, more = MODES[mode]
    output = sample.folder / f"{caller}.{suffix}"
    if caller in ("ligate", "gatk"):
        command = call_command(caller, sample, output, *flags, *more)
    else:
        region = f"-r {flags[1]}" if flags else ""
        pipe = {
            "bcftools": f'bcftools mpileup -Ou {region} -f "$0" "$1" | bcftools call -mv',
            "freebayes": f'freebayes {region} -f "$0" "$1" | bcftools norm -a -f "$0"',
        }[caller]
        command = ["bash", "-o", "pipefail", "-c", f'{pipe} -Oz -o "$2"', sample.reference, sample.reads, output]
    if caller == "ligate" or not output.exists():
        tool(*command)
    return output


def genotype_f1(score):
    """An allele with the wrong number of copies is both a false call and a missed one."""
    total = 2 * score.true_positives + score.false_positives + score.false_negatives
    return 2 * score.same_genotype / total if total else 1.0


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def table(*titles):
    print()
    row(*titles)
    row(*["---"] * len(titles))


def agreement(names, folder):
    table("Sample", "Output", "Records", "SNV F1", "Indel F1", "Same QUAL", "Same PL", "Same AD", "Same line")
    met = True
    for name in names:
        sample, flags = sample_named(name, folder)
        for mode in MODES:
            ours, theirs = (calls_of(caller, sample, flags, mode) for caller in ("ligate", "gatk"))
            scores = compare(read_alleles(ours), read_alleles(theirs))
            f1 = {kind: genotype_f1(score) for kind, score in scores._asdict().items()}
            met &= all(f1[kind] >= target for kind, target in AGREEMENT_TARGETS.items())
            counts = compare_records(ours, theirs)
            equal = [f"{counts[field] / counts['either']:.2%}" for field in ("QUAL", "PL", "AD", "whole")]
            row(name, mode, f"{counts['either']:,}", *[f"{value:.4f}" for value in f1.values()], *equal)
    return met


def truth(names, folder):
    callers = ["ligate", "gatk", "bcftools", "freebayes"]
    table("F1 of SNVs / indels, QUAL 20 or more", *callers)
    met = True
    for name in names:
        if name == "pipeline":
            continue
        sample, flags = sample_named(name, folder)
        reference, true, regions = open_reference(str(sample.reference)), sample.truth, None
        if name in REAL:
            true = DATA / "na12878-chr20" / "truth.vcf.gz"
            lines = true.with_name("confident.bed").read_text().splitlines()
            regions = [(contig, int(start), int(end)) for contig, start, end, *_ in map(str.split, lines)]
        f1 = {}
        for caller in callers:
            called = read_alleles(calls_of(caller, sample, flags), reference, 20)
            f1[caller] = [score.f1 for score in compare(called, read_alleles(true, reference), regions)]
        met &= all(ours >= theirs for ours, theirs in zip(f1["ligate"], f1["gatk"]))
        row(name, *["{:.4f} / {:.4f}".format(*f1[caller]) for caller in callers])
    return met


def downsampling(folder):
    """GATK keeps a random 50 reads of a start, so the yardstick is its own calls with those reads reordered."""
    sample, _ = sample_named("amplicons", folder)
    reordered = Sample(folder / "amplicons-reordered")
    if not reordered.folder.exists():
        shutil.copytree(sample.folder, reordered.folder, ignore=shutil.ignore_patterns("gatk.*", "reads.*"))
        pipe = 'samtools collate -Ou "$0" | samtools sort -o "$1" && samtools index "$1"'
        tool("bash", "-o", "pipefail", "-c", pipe, sample.reads, reordered.reads)
    reference, theirs = open_reference(str(sample.reference)), calls_of("gatk", sample, [])
    table("Amplicons", "SNV / indel F1 against GATK", "Against truth", "Same QUAL")
    for name, calls in (
        ("GATK", theirs),
        ("GATK, ties in another order", calls_of("gatk", reordered, [])),
        ("ligate", calls_of("ligate", sample, [])),
    ):
        agreed = map(genotype_f1, compare(read_alleles(calls), read_alleles(theirs)))
        true = map(genotype_f1, compare(read_alleles(calls, reference, 20), read_alleles(sample.truth, reference)))
        counts = compare_records(calls, theirs)
        row(name, *("{:.4f} / {:.4f}".format(*f1) for f1 in (agreed, true)), f"{counts['QUAL'] / counts['either']:.1%}")
    return True


def main():
    every_sample = [*REAL, *HARD, "3mb"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=["agreement", "truth", "downsampling"], action="append")
    parser.add_argument("--sample", choices=every_sample, action="append")
    parser.add_argument("--samples", type=Path, help="a folder in which samples and peers' calls are kept")
    arguments = parser.parse_args()
    if not DATA.is_dir():
        parser.error("this needs the real data in ../shared/data")
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.samples or Path(scratch)
        parts = {
            "agreement": lambda: agreement(arguments.sample or every_sample, folder),
            "truth": lambda: truth(arguments.sample or every_sample, folder),
            "downsampling": lambda: downsampling(folder),
        }
        missed = [part for part in arguments.part or parts if not parts[part]()]
    if missed:
        sys.exit(f"\nTarget missed: {', '.join(missed)}")


if __name__ == "__main__":
    main()
