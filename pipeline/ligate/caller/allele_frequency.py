"""Estimates a site's allele frequencies from all samples' PLs, and from them the chance that an allele is absent."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ligate.caller.genotypes import genotypes_of
from ligate.caller.options import CallerOptions
from ligate.caller.sites import NON_REF, SPANNING_DELETION
from ligate_sink.kernels import kernel, leaf

_CONVERGED = 0.1


class Estimate(NamedTuple):
    qual: float  # Phred chance that every sample holds only REF or a spanning deletion.
    counts: list[float]  # Expected copies of each allele.
    log10_absent: list[float]


class FrequencyModel:
    """A Dirichlet prior whose mean and spread are the expected heterozygosity's."""

    def __init__(self, options: CallerOptions) -> None:
        self._ploidy = options.sample_ploidy
        self._ref = options.heterozygosity / options.heterozygosity_stdev**2
        self._snv = options.heterozygosity * self._ref
        self._indel = options.indel_heterozygosity * self._ref

    def estimate(self, alleles: list[str], pls: NDArray[np.int64]) -> Estimate:
        size = len(alleles[0])
        priors = [self._snv if len(alt) == size and alt != NON_REF else self._indel for alt in alleles]
        priors[0] = self._ref
        spanning = alleles.index(SPANNING_DELETION) if SPANNING_DELETION in alleles else 0
        _, copies, log10_orderings = genotypes_of(self._ploidy, len(alleles))
        out = np.zeros((2, len(alleles)))
        log10_no_variant = _estimate(pls, copies, log10_orderings, np.array(priors), spanning, out)
        return Estimate(-10 * log10_no_variant + 0.0, *out.tolist())


@kernel
def _estimate(
    pls: NDArray[np.int64],
    copies: NDArray[np.int64],
    log10_orderings: NDArray[np.float64],
    priors: NDArray[np.float64],
    spanning: int,
    out: NDArray[np.float64],
) -> float:
    """Expectation-maximisation from equal frequencies. `out` gets the counts and the log10 chances of absence."""
    genotypes, alleles = copies.shape
    log10_frequency, counts = np.zeros(alleles, np.float64), np.zeros(alleles, np.float64)
    posterior, chosen = np.zeros(genotypes, np.float64), np.zeros(genotypes, np.float64)
    moved = math.inf
    while moved > _CONVERGED:
        for sample in range(len(pls)):
            _fill_posterior(pls[sample], copies, log10_orderings, log10_frequency, posterior)
            for genotype in range(genotypes):
                chance = 10.0 ** posterior[genotype]
                for allele in range(alleles):
                    counts[allele] += chance * copies[genotype, allele]
        moved = 0.0
        for allele in range(alleles):
            moved = max(moved, abs(counts[allele] - out[0, allele]))
            # The frequencies' common divisor cancels in the posterior.
            log10_frequency[allele] = math.log10(priors[allele] + counts[allele])
            out[0, allele], counts[allele] = counts[allele], 0.0
    for sample in range(len(pls)):
        _fill_posterior(pls[sample], copies, log10_orderings, log10_frequency, posterior)
        for allele in range(alleles):
            for genotype in range(genotypes):
                absent = copies[genotype, allele] == 0
                if allele == 0:  # REF's place holds the chance of no variant at all.
                    absent = copies[genotype, 0] + (copies[genotype, spanning] if spanning else 0) == copies[0, 0]
                chosen[genotype] = posterior[genotype] if absent else -math.inf
            out[1, allele] += min(0.0, _log10_sum(chosen))
    return float(out[1, 0])


@leaf
def _fill_posterior(
    pls: NDArray[np.int64],
    copies: NDArray[np.int64],
    log10_orderings: NDArray[np.float64],
    log10_frequency: NDArray[np.float64],
    posterior: NDArray[np.float64],
) -> None:
    for genotype in range(len(pls)):
        posterior[genotype] = log10_orderings[genotype] - pls[genotype] / 10
        for allele in range(len(log10_frequency)):
            posterior[genotype] += copies[genotype, allele] * log10_frequency[allele]
    total = _log10_sum(posterior)
    for genotype in range(len(pls)):
        posterior[genotype] -= total


@leaf
def _log10_sum(values: NDArray[np.float64]) -> float:
    top, total = -math.inf, 0.0
    for index in range(len(values)):
        top = max(top, values[index])
    for index in range(len(values)):
        total += 10.0 ** (values[index] - top)
    return top + math.log10(total)
