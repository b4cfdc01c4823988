"""Estimates a site's allele frequencies from all samples' PLs, and from them the chance that an allele is absent."""

import math

import numpy as np

from ligate.genotyping.alleles import SPANNING_DELETION
from ligate.genotyping.genotypes import Doubles, Indices, Ints, genotype_copies, next_ploidy
from ligate.genotyping.options import Priors
from ligate_sink.jit.kernels import leaf, routine

_CONVERGED = 0.1
_HIGHEST_PL = 2000
_LIKELIHOODS = np.append(10 ** (np.arange(_HIGHEST_PL) / -10), 0)
_UNDERFLOWING = 1e-140
# The rows of a table by genotype. After them, a row for each allele holds 1 where a genotype lacks it.
_PRIOR, _LOG10_PRIOR, _POSTERIOR, _EXPECTED, _EVERY, _LACKING = range(6)


@routine
def estimate_frequencies(pls: Ints, ploidy: Ints, lengths: Indices, priors: Priors) -> tuple[Doubles, Doubles]:
    """Each allele's expected number of copies, and the log10 chance that no sample holds it.

    In REF's place is the chance that all samples hold only REF or `*`: -10 times that is QUAL.
    The method is expectation-maximisation from equal frequencies.
    """
    counts, previous = np.zeros(len(lengths), np.float64), np.zeros(len(lengths), np.float64)
    log10_frequency, log10_absent = np.zeros(len(lengths), np.float64), np.zeros(len(lengths), np.float64)
    moved = math.inf
    while True:
        own = next_ploidy(ploidy, 0)
        while own:
            copies = genotype_copies(own, len(lengths))
            table = np.zeros((_LACKING + len(lengths), len(copies)), np.float64)
            _fill_table(copies, lengths, log10_frequency, table)
            if moved > _CONVERGED:
                _add_counts(pls, ploidy, copies, table, counts)
            else:
                _add_absence(pls, ploidy, own, table, log10_absent)
            own = next_ploidy(ploidy, own)
        if moved <= _CONVERGED:
            return previous, log10_absent
        moved = 0.0
        for allele in range(len(lengths)):
            moved = max(moved, abs(counts[allele] - previous[allele]))
            # GATK gives `*` the length 1. The frequencies' common divisor cancels in the posterior.
            is_snv = lengths[allele] == lengths[0] or (lengths[allele] == SPANNING_DELETION and lengths[0] == 1)
            prior = priors.ref if allele == 0 else priors.snv if is_snv else priors.indel
            log10_frequency[allele] = math.log10(prior + counts[allele])
            previous[allele], counts[allele] = counts[allele], 0.0


@leaf
def _fill_table(copies: Indices, lengths: Indices, log10_frequency: Doubles, table: Doubles) -> None:
    top = -math.inf
    for genotype in range(len(copies)):
        orderings, log10_prior, placed, variant = 1.0, 0.0, 0, 0
        for allele in range(len(lengths)):
            count = copies[genotype, allele]
            log10_prior += count * log10_frequency[allele]
            for copy in range(1, count + 1):
                orderings *= (placed + copy) / copy
            placed += count
            variant += count if allele and lengths[allele] != SPANNING_DELETION else 0
            table[_LACKING + allele, genotype] = count == 0
        table[_EVERY, genotype], table[_LACKING, genotype] = 1, variant == 0
        table[_LOG10_PRIOR, genotype] = log10_prior + math.log10(orderings)
        top = max(top, table[_LOG10_PRIOR, genotype])
    for genotype in range(len(copies)):
        table[_LOG10_PRIOR, genotype] -= top
        table[_PRIOR, genotype] = 10.0 ** table[_LOG10_PRIOR, genotype]


@leaf
def _weigh(pls: Ints, sample: int, table: Doubles, chosen: int) -> tuple[float, float]:
    """Fill in the posterior weights of the genotypes that row `chosen` marks. Returns their sum and its log10 unit."""
    total = 0.0
    for genotype in range(table.shape[1]):
        likelihood = _LIKELIHOODS[min(pls[sample, genotype], _HIGHEST_PL)]
        table[_POSTERIOR, genotype] = weight = table[chosen, genotype] * table[_PRIOR, genotype] * likelihood
        total += weight
    if total > _UNDERFLOWING:
        return total, 0.0
    total, top = 0.0, -math.inf
    for genotype in range(table.shape[1]):
        log10_weight = table[_LOG10_PRIOR, genotype] - pls[sample, genotype] / 10
        table[_POSTERIOR, genotype] = log10_weight if table[chosen, genotype] else -math.inf
        top = max(top, table[_POSTERIOR, genotype])
    for genotype in range(table.shape[1]):
        table[_POSTERIOR, genotype] = 10.0 ** (table[_POSTERIOR, genotype] - top)
        total += table[_POSTERIOR, genotype]
    return total, top


@leaf
def _add_counts(pls: Ints, ploidy: Ints, copies: Indices, table: Doubles, counts: Doubles) -> None:
    for sample in range(len(pls)):
        if ploidy[sample] == copies[0, 0]:
            share = 1 / _weigh(pls, sample, table, _EVERY)[0]
            for genotype in range(len(copies)):
                table[_EXPECTED, genotype] += table[_POSTERIOR, genotype] * share
    for genotype in range(len(copies)):
        for allele in range(len(counts)):
            counts[allele] += table[_EXPECTED, genotype] * copies[genotype, allele]


@leaf
def _add_absence(pls: Ints, ploidy: Ints, own: int, table: Doubles, log10_absent: Doubles) -> None:
    """The samples' chances are multiplied for as long as a double holds them, since logarithms are slow."""
    for allele in range(len(log10_absent)):
        chance, log10_chance = 1.0, 0.0
        for sample in range(len(pls)):
            if ploidy[sample] == own:
                total, unit = _weigh(pls, sample, table, _EVERY)
                lacking, lacking_unit = _weigh(pls, sample, table, _LACKING + allele)
                chance, log10_chance = chance * lacking / total, log10_chance + lacking_unit - unit
                if not _UNDERFLOWING < chance <= 1:
                    chance, log10_chance = 1.0, log10_chance + math.log10(chance)
        log10_absent[allele] += min(0.0, log10_chance + math.log10(chance))
