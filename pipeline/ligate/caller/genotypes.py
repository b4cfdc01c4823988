"""The genotypes that a ploidy and a number of alleles allow, in VCF order, and their likelihoods."""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ligate_sink.jit.kernels import kernel, leaf

_HIGHEST_PL = 2**31 - 1


class Genotypes(NamedTuple):
    alleles: list[tuple[int, ...]]  # Each in rising order.
    copies: NDArray[np.int64]  # [genotype, allele]
    log10_orderings: NDArray[np.float64]


@functools.lru_cache(maxsize=64)
def genotypes_of(ploidy: int, allele_count: int) -> Genotypes:
    combinations = itertools.combinations_with_replacement(range(allele_count), ploidy)
    alleles = sorted(combinations, key=lambda genotype: genotype[::-1])
    copies = np.array([np.bincount(genotype, minlength=allele_count) for genotype in alleles], np.int64)
    log10_factorial = np.array([math.log10(math.factorial(n)) for n in range(ploidy + 1)])
    return Genotypes(alleles, copies, log10_factorial[ploidy] - log10_factorial[copies].sum(axis=1))


def most_alleles(ploidy: int, genotype_limit: int) -> int:
    count = 2
    while math.comb(ploidy + count, ploidy) <= genotype_limit:
        count += 1
    return count


def subset_pls(pls: NDArray[np.int64], ploidy: int, allele_count: int, kept: tuple[int, ...]) -> NDArray[np.int64]:
    """PLs [sample, genotype] of the genotypes made of the kept alleles, each sample's lowest being 0 again."""
    if len(kept) == allele_count:
        return pls
    subset = pls.take(_genotypes_within(ploidy, allele_count, kept), axis=1)
    subset -= subset.min(axis=1, keepdims=True)
    return subset


@functools.lru_cache(maxsize=1024)
def _genotypes_within(ploidy: int, allele_count: int, kept: tuple[int, ...]) -> NDArray[np.int64]:
    return np.flatnonzero(genotypes_of(ploidy, allele_count).copies[:, kept].sum(axis=1) == ploidy)


@leaf
def rounded_log10_sum(one: float, other: float) -> float:
    """log10(10^one + 10^other) as GATK's look-up table gives it. Exact sums would move a PL by 1 now and then."""
    gap = abs(one - other)
    return max(one, other) + (math.log10(1 + 10.0 ** (math.floor(gap * 1e4 + 0.5) * -1e-4)) if gap < 8 else 0.0)


@kernel
def fill_pls(
    likelihoods: NDArray[np.float64], sample: NDArray[np.int32], copies: NDArray[np.int64], pls: NDArray[np.int64]
) -> None:
    """`likelihoods` [read, allele] are log10; each of a genotype's copies is as likely to have given a read."""
    totals = np.zeros(pls.shape, np.float64)
    ploidy = copies[0, 0]
    for genotype in range(len(copies)):
        distinct = first = last = 0
        for allele in range(copies.shape[1]):
            if copies[genotype, allele]:
                first, last = allele if distinct == 0 else first, allele
                distinct += 1
        first_share = math.log10(copies[genotype, first] / ploidy)
        last_share = math.log10(copies[genotype, last] / ploidy)
        for read in range(len(likelihoods)):
            value = likelihoods[read, first]
            if distinct == 2:
                value = rounded_log10_sum(value + first_share, likelihoods[read, last] + last_share)
            elif distinct > 2:
                for allele in range(first, last + 1):
                    value = max(value, likelihoods[read, allele]) if copies[genotype, allele] else value
                mixture = 0.0
                for allele in range(first, last + 1):
                    mixture += copies[genotype, allele] * 10.0 ** min(0.0, likelihoods[read, allele] - value)
                value += math.log10(mixture / ploidy)
            totals[sample[read], genotype] += value
    for row in range(len(pls)):
        top = -math.inf
        for genotype in range(len(copies)):
            top = max(top, totals[row, genotype])
        for genotype in range(len(copies)):
            pls[row, genotype] = int(min(-10 * (totals[row, genotype] - top) + 0.5, _HIGHEST_PL))
