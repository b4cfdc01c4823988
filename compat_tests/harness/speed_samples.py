"""The samples on which the pipeline is timed beside its peers."""

import shutil
from pathlib import Path

import pysam

from harness.agreement import real_sample
from harness.samples import Sample, make_sample, random_genome
from ligate.simulation import simulate

NAMES = ["na12878", "3mb", "30mb"]
REAL = Path(__file__).resolve().parents[3] / "shared" / "data" / "na12878-chr20"


def add_sample_arguments(parser):
    parser.add_argument("--samples", type=Path, help="a folder in which to keep the samples for the next run")
    parser.add_argument("--only", nargs="+", default=NAMES, choices=NAMES)


def sample_named(name, folder):
    """Made unless `folder` has it, with the side files that GATK needs."""
    folder = folder.resolve() / name
    if name == "3mb":
        return make_sample(folder, random_genome(3_000_000))
    sample = Sample(folder)
    if name == "na12878":
        real_sample(REAL, folder)
        shutil.copyfile(REAL / "known.vcf.gz", sample.known)
    elif not (folder / "reads.bam.bai").exists():
        simulate(folder, length=30_000_000, contigs=10)  # Aligning this many reads would take longer than all the rest.
    pysam.dict("-o", str(folder / "ref.dict"), str(sample.reference))
    pysam.tabix_index(str(sample.known), preset="vcf", force=True)
    return sample


def repeats_for(name):
    return 1 if name == "30mb" else 3
