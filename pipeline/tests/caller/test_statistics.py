"""Genotype likelihoods, QUAL and the annotations' tests, against slow definitions and GATK's published values."""

import itertools
import math
import random
import statistics

import numpy as np
import pytest

from ligate.caller import hardy_weinberg
from ligate.caller.allele_frequency import FrequencyModel
from ligate.caller.genotypes import fill_pls, genotypes_of, most_alleles, subset_pls
from ligate.caller.options import CallerOptions
from ligate.caller.read_statistics import fisher_strand, read_statistics, strand_odds_ratio
from ligate.caller.sites import BASE_QUALITY, MAPQ, Site, fill_non_ref


def test_genotypes_come_in_vcf_order():
    assert genotypes_of(2, 3).alleles == [(0, 0), (0, 1), (1, 1), (0, 2), (1, 2), (2, 2)]
    assert genotypes_of(3, 3).alleles[:6] == [(0, 0, 0), (0, 0, 1), (0, 1, 1), (1, 1, 1), (0, 0, 2), (0, 1, 2)]
    assert most_alleles(2, 1024) == 44
    assert subset_pls(np.array([[50, 0, 70, 20, 30, 90]]), 2, 3, (0, 2)).tolist() == [[30, 0, 70]]


@pytest.mark.parametrize(("ploidy", "alleles"), [(1, 3), (2, 2), (2, 4), (5, 4)])
def test_pls_follow_the_mixture_formula(ploidy, alleles):
    rng = np.random.default_rng(ploidy)
    likelihoods, sample = rng.uniform(-9, -1, (40, alleles)), rng.integers(0, 2, 40, np.int32)
    copies = genotypes_of(ploidy, alleles).copies
    pls = np.empty((3, len(copies)), np.int64)
    fill_pls(likelihoods, sample, copies, pls)
    for row in range(3):
        exact = -10 * np.log10(10 ** likelihoods[sample == row] @ copies.T / ploidy).sum(axis=0)
        assert np.abs(pls[row] - (exact - exact.min())).max() < 0.51


@pytest.mark.parametrize(
    ("alt", "pls", "qual"),
    [("C", [934, 0, 1248], 926.64), ("C", [2833, 240, 0], 2819.06), ("AC", [934, 0, 1248], 926.60)],
)
def test_qual(alt, pls, qual):
    assert round(FrequencyModel(CallerOptions()).estimate(["A", alt], np.array([pls])).qual, 2) == qual


def test_non_ref_gets_the_median_below_the_best():
    likelihoods = np.array([[-1.0, -3, -6, 0], [-2, -2, -2, 0], [-1, -1, -5, 0]])
    fill_non_ref(likelihoods, np.arange(3))
    assert likelihoods[:, 3].tolist() == [-4.5, -2, -5]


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
    likelihoods = np.array([[-5.0, -1]] * len(alts) + [[-1, -5]] * len(refs) + [[-1, -1.1]])
    features = np.zeros((5, len(likelihoods)), np.int32)
    features[MAPQ], features[BASE_QUALITY] = 60, [*alts, *refs, 0]
    site = Site(0, ["A", "C"], np.zeros((1, 3), np.int64), likelihoods, features, len(likelihoods), [], [])
    found = read_statistics(site, (0, 1))
    assert found.allele_depths == [[len(refs), len(alts)]]
    assert found.base_quality_z == pytest.approx(slow_rank_sum(alts, refs), abs=1e-7)
    assert found.mapq_z == 0


def test_strand_tests():
    assert round(strand_odds_ratio([16, 20, 19, 9]), 3) == 1.538
    assert fisher_strand([3, 1, 1, 3]) == pytest.approx(-10 * math.log10(34 / 70))
    assert fisher_strand([10, 0, 0, 10]) == pytest.approx(-10 * math.log10(2 / math.comb(20, 10)))
    assert fisher_strand([1000, 0, 0, 1000]) == fisher_strand([100, 0, 0, 100])
    assert fisher_strand([0, 0, 0, 0]) == fisher_strand([0, 0, 7, 9]) == 0


def test_hardy_weinberg():
    ref, het, alt = (hardy_weinberg.genotype_chances(pls, 2) for pls in ([0, 90, 900], [90, 0, 90], [900, 90, 0]))
    # Of the 6 ways to deal two ALT copies to two samples, 4 make both heterozygous.
    assert hardy_weinberg.excess_het([het, het]) == pytest.approx(-10 * math.log10(4 / 6))
    assert hardy_weinberg.excess_het([ref, alt]) == 0
    assert hardy_weinberg.inbreeding_coefficient([ref, het, het, alt]) == pytest.approx(0, abs=1e-6)
    assert hardy_weinberg.inbreeding_coefficient([het] * 10) == pytest.approx(-1)
