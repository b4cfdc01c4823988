"""Samples with known variants, made by other people's tools: ART sequences them and bwa aligns them."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np

BASES = np.frombuffer(b"ACGT", np.uint8)
DUPLICATED_SHARE = 0.08
PRIMER = 25


@dataclass(frozen=True)
class Sample:
    folder: Path

    @property
    def reads(self):
        return self.folder / "reads.bam"

    @property
    def reference(self):
        return self.folder / "ref.fa"

    @property
    def known(self):
        return self.folder / "known.vcf.gz"

    @property
    def truth(self):
        return self.folder / "truth.vcf.gz"


def random_genome(length, contigs=2, seed=1):
    """Random bases with a short tandem repeat every few kilobases."""
    rng = np.random.default_rng(seed)
    genome = {}
    for number in range(contigs):
        bases = rng.choice(BASES, length // contigs)
        for at in rng.integers(0, len(bases) - 100, len(bases) // 3000):
            repeat = np.resize(rng.choice(BASES, rng.integers(1, 5)), rng.integers(10, 36))
            bases[at : at + len(repeat)] = repeat
        genome[f"chr{number + 1}"] = bases.tobytes().decode()
    return genome


def make_sample(folder, genome, depth=30, read_length=150, hard=False, seed=1, amplicon=None, chimeric=0.0):
    """Build the sample unless `folder` has it. A hard one has clustered variants and indels of up to 50 bases.

    With `amplicon`, a length, only every other stretch of that length is sequenced, and `depth` pairs share its ends.
    A `chimeric` share of the molecules join two distant places.
    """
    sample = Sample(Path(folder))
    if sample.reads.with_suffix(".bam.bai").exists():
        return sample
    sample.folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(seed)
    variants = {name: _draw_variants(bases, hard, rng) for name, bases in genome.items()}
    if amplicon:
        variants = {name: [v for v in rows if _amplified(v, amplicon)] for name, rows in variants.items()}
    _write_fasta(sample.reference, genome)
    _write_vcf(sample.truth, genome, variants)
    _write_vcf(sample.known, genome, {name: [v for v in rows if rng.random() < 0.9] for name, rows in variants.items()})
    haplotypes = {f"{name}_{copy}": _mutate(genome[name], variants[name], copy) for name in genome for copy in (0, 1)}
    library = f"-f {depth / 2 / (1 + DUPLICATED_SHARE)} -m {read_length + 250} -s 60"
    if amplicon:
        haplotypes, library = dict(_amplicons(genome, variants, amplicon)), f"-amp -c {depth // 2}"
    _write_fasta(sample.folder / "haplotypes.fa", haplotypes)
    machine = "HS25" if read_length <= 150 else "MSv3"
    _shell(
        sample.folder,
        f"art_illumina -q -ss {machine} -na -p -l {read_length} {library} -rs {seed} -i haplotypes.fa -o art",
    )
    _name_and_duplicate(sample.folder, rng, chimeric)
    _shell(
        sample.folder,
        "samtools faidx ref.fa && samtools dict -o ref.dict ref.fa && bwa index ref.fa && "
        r"bwa mem -p -t 2 -K 10000000 -R '@RG\tID:lane1\tSM:sample\tLB:library\tPL:ILLUMINA' ref.fa pairs.fq "
        "| samtools sort -o reads.bam && rm art?.fq pairs.fq haplotypes.fa ref.fa.{amb,ann,bwt,pac,sa} && "
        "samtools index reads.bam",
    )
    return sample


def _draw_variants(bases, hard, rng):
    variants, at = [], 500
    while True:
        at += 2 + int(rng.exponential(12 if hard and rng.random() < 0.4 else 700 if hard else 800))
        if at > len(bases) - 600:
            return variants
        size = int(rng.integers(1, 51)) if hard and rng.random() < 0.3 else int(rng.geometric(0.4))
        kind = rng.random() / (0.3 if hard else 0.13)
        ref = bases[at : at + 1 + size] if kind < 0.5 else bases[at]
        if "N" in ref:
            continue
        if kind < 0.5:
            alt = ref[0]
        elif kind < 1:
            repeated = bases[at + 1 : at + 1 + size].replace("N", "A")
            alt = ref + (repeated if rng.random() < 0.5 else rng.choice(BASES, size).tobytes().decode())
        else:
            alt = "ACGT"["ACGT".index(ref) ^ rng.choice([2, 1, 3], p=[0.68, 0.16, 0.16])]
        variants.append((at, ref, alt, [(0, 1), (1, 0), (1, 1)][rng.integers(3)]))
        at += len(ref)


def _amplified(variant, size):
    """Whether it lies in an amplicon, between the primers."""
    at, ref, *_ = variant
    return PRIMER <= at % (2 * size) <= size - PRIMER - len(ref)


def _amplicons(genome, variants, size):
    for name, bases in genome.items():
        for start in range(0, len(bases) - size, 2 * size):
            own = [(at - start, *rest) for at, *rest in variants[name] if start <= at < start + size]
            yield from ((f"{name}_{start}_{copy}", _mutate(bases[start : start + size], own, copy)) for copy in (0, 1))


def _mutate(bases, variants, copy):
    pieces, done = [], 0
    for at, ref, alt, genotype in variants:
        if genotype[copy]:
            pieces += [bases[done:at], alt]
            done = at + len(ref)
    return "".join([*pieces, bases[done:]])


def _name_and_duplicate(folder, rng, chimeric):
    """Interleave the mates under Illumina names, and sequence some molecules twice."""
    with (
        (folder / "art1.fq").open() as ones,
        (folder / "art2.fq").open() as twos,
        (folder / "pairs.fq").open("w") as out,
    ):
        stray = None
        for number, (first, second) in enumerate(zip(zip(*[ones] * 4), zip(*[twos] * 4))):
            mates = first, second
            if chimeric and rng.random() < chimeric:
                mates, stray = (first, stray or second), second
            for copy in range(1 + (rng.random() < DUPLICATED_SHARE)):
                spot = (2 * number + copy) * 2654435761 % (96 * 30000 * 30000)
                name = f"@SIM:1:FLOW:1:{1101 + spot % 96}:{spot // 96 % 30000}:{spot // 96 // 30000}\n"
                for _, bases, plus, qualities in mates:
                    out.write(name + bases + plus + (qualities[-2::-1] + "\n" if copy else qualities))


def _write_fasta(path, sequences):
    with path.open("w") as out:
        for name, bases in sequences.items():
            out.write(f">{name}\n")
            out.writelines(bases[at : at + 60] + "\n" for at in range(0, len(bases), 60))


def _write_vcf(path, genome, variants):
    with path.with_suffix("").open("w") as out:
        out.write('##fileformat=VCFv4.2\n##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">\n')
        out.writelines(f"##contig=<ID={name},length={len(bases)}>\n" for name, bases in genome.items())
        out.write("#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\tsample\n")
        for name, rows in variants.items():
            out.writelines(
                f"{name}\t{at + 1}\t.\t{ref}\t{alt}\t.\t.\t.\tGT\t{a}|{b}\n" for at, ref, alt, (a, b) in rows
            )
    _shell(path.parent, f"bgzip -f {path.stem} && tabix -f {path.name}")


def _shell(folder, command):
    subprocess.run(["bash", "-o", "pipefail", "-c", command], cwd=folder, check=True, capture_output=True)
