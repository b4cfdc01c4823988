"""Regions and haplotypes beside those that real GATK logs."""

import random
import shutil
import subprocess

import pytest

from harness.agreement import REAL_INTERVALS, call_command, real_sample
from harness.assembly import Loaded, gatk_haplotypes, gatk_regions
from harness.samples import make_sample
from harness.sequences import random_bases
from ligate.caller.options import CallerOptions

SLICE = [REAL_INTERVALS["na12878-chr20"]]
TARGETS = [f"chr20:{start}-{start + start % 700}" for start in range(10_000_000, 10_060_000, 811)]
CASES = {
    "start": ({}, ["chr20:10000001-10020000"], {}),
    "whole": ({}, SLICE, {}),
    "thin": ({"share": 0.1}, SLICE, {"min_pruning": 1, "min_dangling_branch_length": 0}),
    "targets": ({}, TARGETS, {"sample_ploidy": 5, "min_base_quality_score": 3}),
    "twelve samples": ({"samples": 12}, SLICE, {}),
    "small regions": (
        {"samples": 3},
        SLICE,
        {
            "max_assembly_region_size": 70,
            "min_assembly_region_size": 20,
            "active_probability_threshold": 0.0005,
            "allow_non_unique_kmers_in_ref": True,
            "max_num_haplotypes_in_population": 4,
        },
    ),
}


def assert_same_as_gatk(sample, folder, intervals, options):
    # GATK picks the reads to drop at random, so none are dropped.
    options = options | {"max_reads_per_alignment_start": 0}
    flags = [word for name, value in options.items() for word in (f"--{name.replace('_', '-')}", str(value).lower())]
    flags += [word for interval in intervals for word in ("-L", interval)]
    flags += ["--debug-assembly", "--assembly-region-out", folder / "regions"]
    done = subprocess.run(call_command("gatk", sample, folder / "gatk.vcf", *flags), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    expected = gatk_haplotypes(done.stderr)
    assert len(expected) > 20

    loaded = Loaded(sample, intervals, CallerOptions(**options))
    assert loaded.regions() == gatk_regions(folder / "regions")
    assert rounded(loaded.haplotypes()) == rounded(expected)


def rounded(regions):
    """Only the order of the scores counts: the last bit of Java's log10 can reorder paths of equal score."""
    return {
        reference: ({each[:2]: round(each[2], 6) for each in found}, [round(each[2], 6) for each in found])
        for reference, found in regions.items()
    }


@pytest.mark.parametrize(
    "name", [name if name == "start" else pytest.param(name, marks=pytest.mark.slow) for name in CASES]
)
def test_real_reads(shared_data, tmp_path, name):
    making, intervals, options = CASES[name]
    assert_same_as_gatk(real_sample(shared_data / "na12878-chr20", tmp_path, **making), tmp_path, intervals, options)


@pytest.mark.slow
@pytest.mark.skipif(not (shutil.which("bwa") and shutil.which("art_illumina")), reason="needs bwa and art_illumina")
@pytest.mark.parametrize(("depth", "options"), [(8, {"min_pruning": 1}), (40, {})])
def test_simulated_repeats(tmp_path, depth, options):
    rng = random.Random(depth)
    pieces = []
    for _ in range(300):
        unit = random_bases(rng, rng.choice([1, 2, 3, 7, 20, 45]))
        pieces += [random_bases(rng, rng.randint(20, 400), repeats=0.1), unit * (rng.randint(20, 120) // len(unit))]
    sample = make_sample(tmp_path, {"repeats": "".join(pieces)}, depth=depth, read_length=100, hard=True, seed=depth)
    assert_same_as_gatk(sample, tmp_path, [], options)
