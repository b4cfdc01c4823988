"""The genotypes that a ploidy and a number of alleles allow, in VCF order, and their likelihoods.

A genotype is an array of `ploidy` alleles in rising order.
"""

import math

import numpy as np
from numpy.typing import NDArray

from ligate_sink.jit.kernels import leaf, routine

Ints = NDArray[np.int32]
Indices = NDArray[np.int64]
Doubles = NDArray[np.float64]

HIGHEST_GQ = 99
HIGHEST_PL = 2**31 - 1


@leaf
def genotype_count(ploidy: int, allele_count: int) -> int:
    count = min(allele_count, 1)
    for more in range(1, allele_count):
        count = count * (ploidy + more) // more
    return count


@leaf
def most_alleles(ploidy: int, genotype_limit: int) -> int:
    """How many alleles a site can have within a limit on its genotypes; never fewer than two."""
    count, genotypes = 2, ploidy + 1
    while genotypes * (ploidy + count) <= genotype_limit * count:
        count, genotypes = count + 1, genotypes * (ploidy + count) // count
    return count


@leaf
def genotype_index(genotype: Indices) -> int:
    index = 0
    for place in range(len(genotype)):
        index += genotype_count(place + 1, genotype[place])
    return index


@leaf
def fill_genotype(index: int, genotype: Indices) -> None:
    """The inverse of `genotype_index`."""
    for place in range(len(genotype) - 1, -1, -1):
        allele = 0
        while genotype_count(place + 1, allele + 1) <= index:
            allele += 1
        genotype[place] = allele
        index -= genotype_count(place + 1, allele)


@leaf
def next_genotype(genotype: Indices) -> None:
    place = 0
    while place + 1 < len(genotype) and genotype[place] == genotype[place + 1]:
        genotype[place] = 0
        place += 1
    genotype[place] += 1


@routine
def genotype_copies(ploidy: int, allele_count: int) -> Indices:
    """How many copies of each allele each genotype has, as [genotype, allele]."""
    copies = np.zeros((genotype_count(ploidy, allele_count), allele_count), np.int64)
    genotype = np.zeros(ploidy, np.int64)
    for index in range(len(copies)):
        for place in range(ploidy):
            copies[index, genotype[place]] += 1
        next_genotype(genotype)
    return copies


@leaf
def next_ploidy(ploidy: Ints, above: int) -> int:
    """The samples' lowest ploidy above a given one, or 0. Work that depends on the ploidy alone is done once so."""
    lowest = 0
    for sample in range(len(ploidy)):
        if ploidy[sample] > above and (lowest == 0 or ploidy[sample] < lowest):
            lowest = ploidy[sample]
    return lowest


@routine
def subset_pls(pls: Ints, ploidy: Ints, kept: Indices) -> Ints:
    """The PLs of the genotypes that are made of the kept alleles, in any order. Each sample's lowest is 0 again."""
    highest = 0
    for sample in range(len(ploidy)):
        highest = max(highest, ploidy[sample])
    subset = np.zeros((len(pls), genotype_count(highest, len(kept))), np.int32)
    own = next_ploidy(ploidy, 0)
    while own:
        sources = genotypes_within(own, kept)
        for sample in range(len(pls)):
            if ploidy[sample] == own:
                lowest = HIGHEST_PL
                for index in range(len(sources)):
                    lowest = min(lowest, pls[sample, sources[index]])
                for index in range(len(sources)):
                    subset[sample, index] = pls[sample, sources[index]] - lowest
        own = next_ploidy(ploidy, own)
    return subset


@routine
def genotypes_within(ploidy: int, kept: Indices) -> Indices:
    """For each genotype of the kept alleles, its index among the genotypes of all alleles."""
    sources = np.zeros(genotype_count(ploidy, len(kept)), np.int64)
    genotype, original = np.zeros(ploidy, np.int64), np.zeros(ploidy, np.int64)
    for index in range(len(sources)):
        for place in range(ploidy):
            allele = kept[genotype[place]]
            while place and original[place - 1] > allele:
                original[place] = original[place - 1]
                place -= 1
            original[place] = allele
        sources[index] = genotype_index(original)
        next_genotype(genotype)
    return sources


@leaf
def best_genotype(pls: Ints) -> tuple[int, int]:
    """The index of one sample's likeliest genotype, the first of equals, and its GQ."""
    best, runner_up = 0, HIGHEST_PL
    for index in range(1, len(pls)):
        runner_up = min(runner_up, max(pls[index], pls[best]))
        best = index if pls[index] < pls[best] else best
    return best, min(runner_up - pls[best], HIGHEST_GQ)


@leaf
def rounded_log10_sum(one: float, other: float) -> float:
    """log10(10^one + 10^other) as GATK's look-up table gives it. Exact sums would move a PL by 1 now and then."""
    gap = abs(one - other)
    return max(one, other) + (math.log10(1 + 10.0 ** (math.floor(gap * 1e4 + 0.5) * -1e-4)) if gap < 8 else 0.0)


@routine
def read_pls(likelihoods: Doubles, sample: Ints, sample_count: int, ploidy: int) -> Ints:
    """PLs from log10 `likelihoods` [read, allele]. Each of a genotype's copies is as likely to have given a read.

    A read of a negative `sample` is left out.
    """
    copies = genotype_copies(ploidy, likelihoods.shape[1])
    totals = np.zeros((sample_count, len(copies)), np.float64)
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
                    if copies[genotype, allele]:
                        mixture += copies[genotype, allele] * 10.0 ** (likelihoods[read, allele] - value)
                value += math.log10(mixture / ploidy)
            if sample[read] >= 0:
                totals[sample[read], genotype] += value
    pls = np.zeros((sample_count, len(copies)), np.int32)
    for row in range(sample_count):
        top = -math.inf
        for genotype in range(len(copies)):
            top = max(top, totals[row, genotype])
        for genotype in range(len(copies)):
            pls[row, genotype] = int(min(-10 * (totals[row, genotype] - top) + 0.5, HIGHEST_PL))
    return pls
