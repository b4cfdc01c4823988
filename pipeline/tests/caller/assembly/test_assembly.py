"""Assembly on made-up regions whose haplotypes are known, and on odd ones that must merely give sound answers."""

import itertools
import random
import re

import numpy as np
import pytest

from harness.calling import one_region, other_base
from harness.sequences import cigar_text, mutate, pack, random_bases
from ligate.caller.active_regions.clipped_read import READ, RegionReads
from ligate.caller.assembly.assembler import Assembler
from ligate.caller.assembly.cigars import align_haplotypes
from ligate.caller.assembly.paths import spell_haplotypes
from ligate.caller.options import CallerOptions

REFERENCE = random_bases(random.Random(5), 260)


def assemble(reference, reads, quals=None, samples=None, **options):
    """The haplotypes other than the reference, with their CIGARs."""
    table, window, options = np.zeros(len(reads), READ), one_region(reference), CallerOptions(**options)
    bases, table["begin"], table["stop"] = pack(reads)
    table["sample"] = samples or 0
    quals = pack(quals)[0] if quals else np.full(len(bases), 30, np.uint8)
    prepared = RegionReads(
        table, np.array([0, len(reads)]), *(np.pad(each, (0, 64)) for each in (bases, quals)), np.empty(0, np.uint32)
    )
    graphs = Assembler(2, options).build_graphs(window, prepared)
    first, *others = align_haplotypes(
        window, spell_haplotypes(window, graphs, options.max_num_haplotypes_in_population)
    ).of(0)
    assert first.bases.decode() == reference
    return {each.bases.decode(): cigar_text(each.cigar) for each in others}


def tiles(haplotype, length=70, step=5):
    return [haplotype[start : start + length] for start in range(0, len(haplotype) - length + 1, step)]


def with_snvs(bases, *positions):
    return "".join(other_base(base) if at in positions else base for at, base in enumerate(bases))


def test_reference_reads_give_no_other_haplotype():
    assert assemble(REFERENCE, tiles(REFERENCE)) == {}
    assert assemble(REFERENCE, []) == {}


def test_indels_in_a_homopolymer_are_left_aligned():
    left, right = REFERENCE[:99] + "G", "C" + REFERENCE[100:200]
    longer, shorter = left + "T" * 26 + right, left + "T" * 19 + right
    found = assemble(left + "T" * 20 + right, tiles(longer) + tiles(shorter))
    assert found == {longer: "100M6I121M", shorter: "100M1D120M"}


def test_distant_variants_are_combined_every_way():
    sites = 60, 130, 200
    expected = {with_snvs(REFERENCE, *some) for n in (1, 2, 3) for some in itertools.combinations(sites, n)}
    assert assemble(REFERENCE, tiles(with_snvs(REFERENCE, *sites))).keys() == expected


def test_too_many_paths_leave_the_best_supported():
    sites = range(40, 240, 28)
    variant = with_snvs(REFERENCE, *sites)
    found = list(assemble(REFERENCE, tiles(variant), max_num_haplotypes_in_population=9, kmer_size=(25,)))
    assert found[0] == variant
    assert set(found[1:]) == {with_snvs(REFERENCE, *(set(sites) - {site})) for site in sites}


def test_a_branch_needs_two_good_reads_of_one_sample():
    variant = with_snvs(REFERENCE, 130)
    read = variant[90:170]
    assert assemble(REFERENCE, [read]) == {}
    assert assemble(REFERENCE, [read], min_pruning=1) == {variant: "260M"}
    assert assemble(REFERENCE, [read] * 2, samples=[0, 1]) == {}
    assert assemble(REFERENCE, [read] * 3, samples=[0, 1, 0]) == {variant: "260M"}
    assert assemble(REFERENCE, [read] * 2, quals=[[30] * 40 + [9] + [30] * 39] * 2) == {}
    assert assemble(REFERENCE, [read] * 2, quals=[[10] * 80] * 2) == {variant: "260M"}


@pytest.mark.parametrize("span", [slice(80, 136), slice(125, 190)], ids=["tail", "head"])
def test_loose_ends_are_joined_to_the_reference(span):
    variant = with_snvs(REFERENCE, 130)
    assert assemble(REFERENCE, [variant[span]] * 3) == {variant: "260M"}
    assert assemble(REFERENCE, [variant[span]] * 3, min_dangling_branch_length=20) == {}


def test_a_repeat_in_the_reference_calls_for_longer_kmers():
    reference = REFERENCE[:150] + REFERENCE[20:60] + REFERENCE[150:]
    variant = with_snvs(reference, 105)
    assert assemble(reference, tiles(variant, 100)) == {variant: "300M"}
    assert assemble(reference, tiles(variant, 100), dont_increase_kmer_sizes_for_cycles=True) == {}


@pytest.mark.parametrize("error_rate", [0.003, 0.05])
def test_very_deep_noisy_reads_give_a_bounded_answer(error_rate):
    rng = np.random.default_rng(1)
    variant = with_snvs(REFERENCE, 130)
    windows = np.lib.stride_tricks.sliding_window_view(pack([variant])[0], 100)
    reads = windows[rng.integers(0, len(windows), 32_000)]
    errors = rng.random(reads.shape) < error_rate
    reads[errors] = rng.choice(list(b"ACGT"), errors.sum())
    found = assemble(REFERENCE, list(reads))
    assert next(iter(found)) == variant
    assert len(found) <= 2 * 128


def odd_region(rng):
    reference = random_bases(
        rng, rng.choice([1, 29, 30, 60, 60, 120, 120, 200, 200, 400]), repeats=rng.choice([0, 0.1, 1])
    )
    if rng.random() < 0.15:
        at = rng.choice([0, len(reference) // 2, len(reference)])
        reference = reference[:at] + "N" * rng.choice([1, 12, 100]) + reference[at:]
    flank = random_bases(rng, 30)
    sources = [mutate(rng, rng.choice(["", flank]) + reference + flank, rng.randint(0, 8)) for _ in range(3)]
    reads = []
    for _ in range(rng.choice([1, 5, 40, 100])):
        source = rng.choice(sources)
        start = rng.randint(0, len(source))
        read = mutate(rng, source[start : start + rng.choice([0, 1, 11, 30, 80, 150])], rng.choice([0, 0, 0, 1, 3]))
        reads += [read] * rng.choice([1, 1, 2])
    quals = [[2 if rng.random() < 0.01 else 30 for _ in read] for read in reads]
    options = {
        "kmer_size": rng.choice([(10, 25), (10, 25), (3,), (7, 200)]),
        "min_pruning": rng.choice([0, 1, 2, 2]),
        "min_dangling_branch_length": rng.choice([0, 4]),
        "allow_non_unique_kmers_in_ref": rng.random() < 0.3,
        "dont_increase_kmer_sizes_for_cycles": rng.random() < 0.2,
        "max_num_haplotypes_in_population": rng.choice([1, 30, 30]),
    }
    return (reference, reads, quals, [rng.choice([0, 0, 0, 1]) for _ in reads]), options


def test_odd_regions_give_sound_haplotypes():
    rng, varied = random.Random(1), 0
    for _ in range(400):
        region, options = odd_region(rng)
        found = assemble(*region, **options)
        for bases, cigar in found.items():
            elements = [(int(length), operator) for length, operator in re.findall(r"(\d+)(\D)", cigar)]
            assert sum(length for length, operator in elements if operator in "MI") == len(bases)
            assert sum(length for length, operator in elements if operator in "MD") == len(region[0])
        varied += bool(found)
    assert varied > 50
