"""Recalibration of a whole BAM file in this process, for tests."""

import random
import re
import tempfile

from harness.reads import bam_from_sam, load_bam, local_work
from ligate.bqsr.counting import count_batch
from ligate.bqsr.known_sites import open_known_sites
from ligate.bqsr.options import BqsrOptions
from ligate.bqsr.table import RecalibrationTable
from ligate_sink.reading.reference import open_reference

VCF_HEADER = "##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n"
DEFAULTS = BqsrOptions()


def train(bam, reference, known, options=DEFAULTS):
    header, batch = load_bam(bam)
    reference = open_reference(reference)
    with tempfile.TemporaryDirectory() as folder, local_work(f"{folder}/out") as work:
        sites = open_known_sites(known, header, work, reference)
        return RecalibrationTable.from_counts(count_batch(batch, header, reference, sites, options), options)


def qualities(batch):
    return [batch.data[at : at + length].tolist() for at, length in zip(batch.qual_at, batch.length)]


def write_fasta(path, sequences, width=60, newline="\n"):
    lines = []
    for name, bases in sequences.items():
        lines += [f">{name} a description", *(bases[at : at + width] for at in range(0, len(bases), width))]
    path.write_bytes((newline.join(lines) + newline).encode())
    return path


def random_bases(length, seed=1):
    return "".join(random.Random(seed).choices("ACGT", k=length))


def odd_sample(folder, seed, count, beyond_gatk=False):
    """Reads with every kind of CIGAR, adaptor, unknown base and poor tail, over dense and overlapping known sites.

    `beyond_gatk` adds reads that stop GATK: all clipped, or over the contig's end. Returns reads, reference and sites.
    """
    rng = random.Random(seed)
    genome = random_bases(3000, seed)
    genome = genome[:900] + "NNNRY" + genome[905:1500].lower() + genome[1500:]
    sites = [
        (at, genome[at : at + rng.choice([1, 1, 1, 2, 4, 12])].upper()) for at in range(2950) if rng.random() < 0.07
    ]
    records = (f"c\t{at + 1}\t.\t{re.sub('[RY]', 'N', ref)}\t<X>\t.\t.\t.\n" for at, ref in sites)
    (folder / "known.vcf").write_text(VCF_HEADER + "".join(records))
    groups = ["ID:a PU:unit", "ID:b PU:unit", "ID:c", "ID:10"]
    lines = ["@SQ SN:c LN:3000", *(f"@RG {group} SM:s PL:ILLUMINA" for group in groups)]
    lines += [f"r{number} {_odd_read(rng, genome.upper(), beyond_gatk)}" for number in range(count)]
    reads = bam_from_sam("\n".join(lines), folder / "reads.bam", index=True)
    return reads, write_fasta(folder / "ref.fa", {"c": genome}), folder / "known.vcf"


def _odd_read(rng, genome, beyond_gatk):
    def perhaps(operator, chance):
        return [(rng.randint(1, 6), operator)] if rng.random() < chance else []

    middle = [(rng.randint(1, 14), rng.choice("MMMM=XIIDD")) for _ in range(rng.choice([0, 0, 1, 2, 4, 7]))]
    if not (beyond_gatk and rng.random() < 0.2):
        middle.insert(rng.randint(0, len(middle)), (rng.randint(1, 60), "M"))
    cigar = [*perhaps("H", 0.1), *perhaps("S", 0.3), *middle, *perhaps("S", 0.3), *perhaps("H", 0.1)] or [(1, "S")]
    start = position = rng.randint(60, 2999 if beyond_gatk else 2750)
    bases = ""
    for length, operator in cigar:
        if operator in "M=XIS":
            bases += (genome[position : position + length] + "A" * length)[:length]
        position += length * (operator in "M=XD")
    bases = "".join(rng.choice("ACGTN") if rng.random() < 0.04 else base for base in bases)
    scores = rng.choices([2, 5, 6, 12, 25, 37, 41], [1, 1, 1, 2, 5, 9, 3], k=len(bases))
    left, right = (rng.choice([0, 0, 0, 0, 1, 3, 9]) for _ in range(2))
    scores = [2 if at < left or at >= len(scores) - right else score for at, score in enumerate(scores)]
    text = "".join(chr(33 + score) for score in scores)
    flag = rng.choice([99, 147, 83, 163] * 4 + [0, 16, 128, 65, 113, 73, 69, 1123, 355, 611, 2147])
    size = rng.randint(0, 80)
    mate, size = (start + rng.randint(-10, 40), -size) if flag & 16 else (start + rng.randint(-5, 30), size)
    tags = [f"RG:Z:{rng.choice(['a', 'b', 'c', '10'])}"]
    tags += [f"OQ:Z:{text[::-1]}"] * (bool(text) and rng.random() < 0.5)
    tags += [f"BI:Z:{text}", f"BD:Z:{text}"] * (bool(text) and rng.random() < 0.1)
    mapq, operations = rng.choice([60] * 12 + [0, 255, 1]), "".join(f"{length}{name}" for length, name in cigar)
    return f"{flag} c {start + 1} {mapq} {operations} = {mate + 1} {size} {bases or '*'} {text or '*'} {' '.join(tags)}"
