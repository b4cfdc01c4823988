"""The vector PairHMM, against GATK's vectors and the plain recurrence."""

import math
import random
import sys

import numpy as np
import pytest

from harness.sequences import mutate, pack, random_bases
from ligate.caller.likelihoods.pairhmm import GROUP, PairHmm, Qualities, Sequences


def likelihoods(reads, haplotypes, **options):
    """A read is (bases, qualities, insertion qualities, deletion qualities)."""
    columns = [pack([read[column] for read in reads]) for column in range(4)]
    qualities, group = (
        Qualities(*(each[0] for each in columns[1:])),
        np.array([(0, len(reads), 0, len(haplotypes), 0)], GROUP),
    )
    found = PairHmm(**options).log10_likelihoods(Sequences(*columns[0]), qualities, Sequences(*pack(haplotypes)), group)
    return found.reshape(len(haplotypes), len(reads))


def plain(read, haplotype, extend=0.1):
    width = len(haplotype) + 1
    m, i, d = [0.0] * width, [0.0] * width, [2.0**900 / len(haplotype)] * width
    for base, *quals in zip(*read):
        error, insert, delete = (10 ** (-quality / 10) for quality in quals)
        emission = [1 - error if base == other or "N" in (base, other) else error / 3 for other in haplotype]
        new = [0.0] + [
            p * ((1 - insert - delete) * x + (1 - extend) * (y + z)) for p, x, y, z in zip(emission, m, i, d)
        ]
        m, i, d = new, [insert * x + extend * y for x, y in zip(m, i)], [0.0]
        for x in m[:-1]:
            d.append(delete * x + extend * d[-1])
    return math.log10(sum(m) + sum(i)) - 900 * math.log10(2)


def region(seed, reads, haplotypes, length=60):
    rng = random.Random(seed)
    reference = random_bases(rng, length, repeats=0.2)
    haps = [reference, reference[:-3], reference[:32], "N" + reference[1:], reference]
    haps += [mutate(rng, reference, rng.randint(1, 3)) for _ in range(haplotypes - len(haps))]
    made = []
    for _ in range(reads):
        start = rng.randrange(30)
        bases = mutate(rng, rng.choice(haps)[start : start + rng.randint(1, length)], rng.randint(0, 1)) or "N"
        made.append((bases, *([rng.randint(6, top) for _ in bases] for top in (41, 45, 45))))
    return made, haps


@pytest.mark.parametrize(("name", "count"), [("pairhmm-testdata.txt", 104), ("haplotypecaller-exact.txt", 284)])
def test_agrees_with_gatk_vectors(shared_data, name, count):
    cases = [line.split() for line in (shared_data / "pairhmm" / name).read_text().splitlines() if line[0] != "#"]
    assert len(cases) == count
    assert {letter for case in cases for letter in case[5]} == {"+"}
    reads = [(case[1], *([ord(letter) - 33 for letter in quals] for quals in case[2:5])) for case in cases]
    found = [likelihoods([read], [case[0]])[0, 0] for read, case in zip(reads, cases)]
    assert found == pytest.approx([float(case[6]) for case in cases], abs=2e-5)


@pytest.mark.parametrize("continuation", [10, 20])
def test_equals_the_plain_recurrence(continuation):
    reads, haps = region(1, reads=37, haplotypes=11)
    expected = [[plain(read, hap, 10 ** (-continuation / 10)) for read in reads] for hap in haps]
    assert likelihoods(reads, haps, gap_continuation=continuation) == pytest.approx(np.array(expected), abs=2e-5)


def test_a_result_does_not_depend_on_the_other_reads_and_haplotypes():
    reads, haps = region(2, reads=50, haplotypes=14, length=150)
    alone = [[likelihoods([read], [hap])[0, 0] for read in reads] for hap in haps]
    assert np.array_equal(likelihoods(reads, haps), alone)


def test_tiny_and_overflowing_sums_are_redone_in_double_precision():
    unlikely = ("A" * 150, [40] * 150, [45] * 150, [45] * 150)
    lopsided = ("CCAACC", [30] * 6, [6, 6, 6, 6, 120, 6], [45] * 6)
    haps = ["C" * 40, "A" * 150]
    expected = [[plain(read, hap) for read in (unlikely, lopsided)] for hap in haps]
    assert expected[0][0] < -100
    assert likelihoods([unlikely, lopsided], haps) == pytest.approx(np.array(expected), abs=2e-5)
    assert likelihoods([unlikely], haps, exact_above=-20)[0, 0] < -20


def test_no_reads_or_no_haplotypes():
    assert likelihoods([], ["ACGT"]).shape == (1, 0)
    assert likelihoods([("A", [30], [45], [45])], []).shape == (0, 1)


def test_denormals_work_again_afterwards():
    likelihoods(*region(3, reads=3, haplotypes=5))
    assert sys.float_info.min / 4 > 0
