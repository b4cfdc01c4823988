"""Genotype likelihoods, QUAL, the annotations and their text, against slow definitions and GATK's published values."""

import itertools
import math
import random
import statistics
import zlib

import numpy as np
import pytest

from ligate.genotyping import alleles, annotations, genotypes, hardy_weinberg, text
from ligate.genotyping.allele_frequency import estimate_frequencies
from ligate.genotyping.options import GenotypingOptions

PRIORS = GenotypingOptions().priors


def ints(*values):
    return np.array(values, np.int32)


@pytest.mark.parametrize(("ploidy", "count"), [(1, 3), (2, 4), (5, 3)])
def test_genotypes_come_in_vcf_order(ploidy, count):
    expected = sorted(itertools.combinations_with_replacement(range(count), ploidy), key=lambda each: each[::-1])
    assert genotypes.genotype_count(ploidy, count) == len(expected)
    walked, filled = np.zeros((2, ploidy), np.int64)
    for index, genotype in enumerate(expected):
        genotypes.fill_genotype(index, filled)
        assert tuple(walked) == tuple(filled) == genotype
        assert genotypes.genotype_index(walked) == index
        genotypes.next_genotype(walked)


def test_subsets_of_mixed_ploidy():
    pls = ints([50, 0, 70, 20, 30, 90], [9, 0, 5, 0, 0, 0])
    assert genotypes.subset_pls(pls, ints(2, 1), np.array([0, 2])).tolist() == [[30, 0, 70], [4, 0, 0]]
    assert genotypes.subset_pls(pls[:1], ints(2), np.array([0, 2, 1])).tolist() == [[50, 20, 90, 0, 30, 70]]
    assert genotypes.best_genotype(pls[0]) == (1, 20)
    assert genotypes.most_alleles(2, 1024) == 44


def test_the_likeliest_alleles_are_kept_and_trimmed():
    lengths, pls = np.array([3, 3, 2, alleles.NON_REF]), ints([90, 50, 99, 0, 40, 99, 99, 99, 99, 99])
    kept = alleles.likeliest_alleles(pls, ints(2), lengths, 1)
    assert kept.tolist() == [0, 2, 3]
    assert alleles.deleted_length(lengths, kept[:2]) == 1
    assert alleles.shared_suffix(np.frombuffer(b"ATTCTTAT", np.uint8), np.array([0, 3, 6, 0]), lengths, kept) == 1


@pytest.mark.parametrize(("ploidy", "count"), [(1, 3), (2, 2), (2, 4), (5, 4)])
def test_pls_follow_the_mixture_formula(ploidy, count):
    rng = np.random.default_rng(ploidy)
    likelihoods, sample = rng.uniform(-9, -1, (40, count)), rng.integers(-1, 2, 40, np.int32)
    copies, pls = genotypes.genotype_copies(ploidy, count), genotypes.read_pls(likelihoods, sample, 3, ploidy)
    for row in range(3):
        exact = -10 * np.log10(10 ** likelihoods[sample == row] @ copies.T / ploidy).sum(axis=0)
        assert np.abs(pls[row] - (exact - exact.min())).max() < 0.51


@pytest.mark.parametrize(
    ("alt_length", "pls", "qual"),
    [(1, [934, 0, 1248], 926.64), (1, [2833, 240, 0], 2819.06), (2, [934, 0, 1248], 926.60)],
)
def test_qual(alt_length, pls, qual):
    _, log10_absent = estimate_frequencies(ints(pls, [0, 0, 0]), ints(2, 0), np.array([1, alt_length]), PRIORS)
    assert round(-10 * log10_absent[0], 2) == qual


def test_frequencies_of_mixed_ploidy():
    pls = ints([300, 0, 300], [200, 0, 0], [0, 200, 0], [900, 90, 0])
    counts, _ = estimate_frequencies(pls, ints(2, 1, 1, 2), np.array([1, 1]), PRIORS)
    assert counts == pytest.approx([2, 4], abs=1e-3)


def slow_rank_sum(alts, refs):
    values = alts + refs
    ranks = [sum(other < value for other in values) + (values.count(value) + 1) / 2 for value in values]
    n, m, observed = len(alts), len(refs), sum(ranks[: len(alts)])
    if max(n, m) < 10:
        sums = [sum(chosen) for chosen in itertools.combinations(ranks, n)]
        return statistics.NormalDist().inv_cdf(statistics.fmean((s < observed) + (s == observed) / 2 for s in sums))
    ties = sum(t**3 - t for t in map(values.count, set(values)) if t < n + m)
    spread = math.sqrt(n * m / 12 * (n + m + 1 - ties / ((n + m) * (n + m - 1))))
    return (observed - n * (n + 1) / 2 - n * m / 2 + 0.5 * bool(ties)) / spread


@pytest.mark.parametrize("seed", range(30))
def test_rank_sum(seed):
    rng = random.Random(seed)
    alts, refs = (rng.choices(range(20, rng.choice([21, 24, 90])), k=rng.randint(1, 12)) for _ in range(2))
    supported = np.array([2] * len(alts) + [0] * len(refs) + [-1, 1])
    found = annotations.rank_sum_z(ints(*alts, *refs, 0, 50), supported, 2)
    assert found == pytest.approx(slow_rank_sum(alts, refs), abs=1e-7)


def test_strand_tests():
    assert round(annotations.strand_odds_ratio(16, 20, 19, 9), 3) == 1.538
    assert annotations.fisher_strand(3, 1, 1, 3) == pytest.approx(-10 * math.log10(34 / 70))
    assert annotations.fisher_strand(10, 0, 0, 10) == pytest.approx(-10 * math.log10(2 / math.comb(20, 10)))
    assert annotations.fisher_strand(1000, 0, 0, 1000) == annotations.fisher_strand(100, 0, 0, 100)
    assert annotations.fisher_strand(0, 0, 0, 0) == annotations.fisher_strand(0, 0, 7, 9) == 0


def test_a_high_qd_is_drawn_from_the_site():
    assert annotations.site_draw(1204, b"A\tC,*") == zlib.crc32(b"1204 ['A', 'C', '*']")
    drawn = [annotations.quality_by_depth(400, 10, annotations.site_draw(at, b"A\tC")) for at in range(1000)]
    assert (round(statistics.fmean(drawn)), round(statistics.stdev(drawn))) == (30, 3)


def test_hardy_weinberg():
    def counts(*rows, rounded):
        return hardy_weinberg.count_genotypes(ints(*rows), ints(*[2] * len(rows)), 2, rounded)

    ref, het, alt = [0, 90, 900], [90, 0, 90], [900, 90, 0]
    assert counts(ref, het, het, alt, rounded=True) == (1, 2, 1)
    coefficient = hardy_weinberg.inbreeding_coefficient
    assert coefficient(*counts(ref, het, het, alt, rounded=False), 4) == pytest.approx(0, abs=1e-6)
    assert coefficient(*counts(*[het] * 10, rounded=False), 10) == pytest.approx(-1)
    assert hardy_weinberg.excess_het(0, 1000, 0) == 160
    for refs, hets, alts in itertools.product([0, 1, 2, 30], [0, 1, 2, 9], [0, 1, 4]):
        samples, rare = refs + hets + alts, 2 * min(refs, alts) + hets
        ways = [math.comb(samples, n) * math.comb(samples - n, (rare - n) // 2) << n for n in range(hets, rare + 1, 2)]
        exact = -10 * math.log10(sum(ways) / math.comb(2 * samples, rare))
        assert hardy_weinberg.excess_het(refs, hets, alts) == pytest.approx(exact, abs=1e-9)


@pytest.mark.parametrize(
    ("put", "arguments", "expected"),
    [
        (text.put_ints, [[0, 10, 2**31]], "0,10,2147483648"),
        (text.put_fixed, [2.675, 2], "2.68"),
        (text.put_fixed, [-0.0001, 3], "-0.000"),
        (text.put_fixed, [math.nan, 4], "NaN"),
        (text.put_qual, [99.996], "100"),
        (text.put_qual, [30.5], "30.50"),
        (text.put_double, [0.0], "0.00"),
        (text.put_double, [1.0], "1.00"),
        (text.put_double, [0.0625], "0.063"),
        (text.put_double, [1 / 128], "7.813e-03"),
        (text.put_double, [0.001], "1.000e-03"),
        (text.put_double, [0.00099999], "1.000e-03"),
        (text.put_double, [-1.282], "-1.282e+00"),
    ],
)
def test_numbers_are_printed_as_java_does(put, arguments, expected):
    out = np.zeros(text.NUMBER_ROOM + 1, np.uint8)
    assert out[1 : put(out, 1, *arguments)].tobytes().decode() == expected
