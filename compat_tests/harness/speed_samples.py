"""The samples on which the pipeline is timed beside its peers."""

import gzip
import shutil
import zlib
from pathlib import Path

import pysam

from harness.agreement import real_sample
from harness.genome import genome_sample
from harness.samples import Sample, make_sample, random_genome
from ligate.simulation import simulate

NAMES = ["na12878", "real50", "3mb", "30mb"]
REAL = Path(__file__).resolve().parents[3] / "shared" / "data" / "na12878-chr20"


def add_sample_arguments(parser):
    parser.add_argument("--samples", type=Path, help="a folder in which to keep the samples for the next run")
    parser.add_argument("--only", nargs="+", default=NAMES, choices=NAMES)


def sample_named(name, folder):
    """Made unless `folder` has it, with the side files that GATK needs."""
    folder = folder.resolve() / name
    if name == "3mb":
        return make_sample(folder, random_genome(3_000_000))
    if name == "genome300":
        return genome_sample(folder, 300_000_000)
    sample = Sample(folder)
    if name == "na12878":
        real_sample(REAL, folder)
        shutil.copyfile(REAL / "known.vcf.gz", sample.known)
    elif (folder / "reads.bam.bai").exists():
        return sample
    elif name == "real50":
        _lay_down(sample, contigs=50, share=30 / 52)
    else:
        simulate(folder, length=30_000_000, contigs=10)  # Aligning this many reads would take longer than all the rest.
    pysam.dict("-o", str(folder / "ref.dict"), str(sample.reference))
    pysam.tabix_index(str(sample.known), preset="vcf", force=True)
    return sample


def _lay_down(sample, contigs, share):
    """The real slice on many contigs. Each gets its own draw of the fragments, so no two have the same reads."""
    sample.folder.mkdir(parents=True, exist_ok=True)
    origin, length, names = 9_995_000, 110_000, [f"chr{number + 1}" for number in range(contigs)]
    with pysam.FastaFile(str(REAL / "ref.fa.gz")) as fasta:
        bases = fasta.fetch("chr20", origin, origin + length)
    sample.reference.write_text("".join(f">{name}\n{bases}\n" for name in names))
    pysam.faidx(str(sample.reference))
    text = gzip.decompress((REAL / "known.vcf.gz").read_bytes()).decode()
    sites = [line.split("\t") for line in text.splitlines(keepends=True) if line[0] != "#"]
    lines = ["\t".join([name, str(int(row[1]) - origin), *row[2:]]) for name in names for row in sites]
    head = "##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n"
    with pysam.BGZFile(str(sample.known), "wb") as known:
        known.write("".join([head, *lines]).encode())
    header = {
        "HD": {"VN": "1.6", "SO": "coordinate"},
        "SQ": [{"SN": name, "LN": length} for name in names],
        "RG": [{"ID": "NA12878", "SM": "NA12878", "LB": "library", "PL": "ILLUMINA"}],
    }
    with (
        pysam.AlignmentFile(str(REAL / "reads.bam")) as real,
        pysam.AlignmentFile(str(sample.reads), "wb", header=header) as out,
    ):
        reads = []
        for read in real:
            moved = read.to_dict() | {"ref_name": names[0], "next_ref_name": "=", "flag": str(read.flag & ~0x400)}
            copy = pysam.AlignedSegment.from_dict(moved, out.header)
            copy.reference_start, copy.next_reference_start = (
                copy.reference_start - origin,
                copy.next_reference_start - origin,
            )
            near = read.reference_id == read.next_reference_id and 0 <= copy.next_reference_start < length
            copy.next_reference_start %= length
            reads.append((copy, read.query_name, near))
        for contig in range(contigs):
            for read, name, near in reads:
                read.query_name = f"{contig}{name}"
                if zlib.crc32(read.query_name.encode()) * 2654435761 % 2**32 < share * 2**32:
                    read.reference_id, read.next_reference_id = contig, contig if near else (contig + 1) % contigs
                    out.write(read)
    pysam.index(str(sample.reads))


def repeats_for(name):
    return 1 if name == "30mb" else 3
