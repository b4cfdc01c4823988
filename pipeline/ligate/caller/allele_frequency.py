"""Estimates a site's allele frequencies from all samples' PLs, and from them the chance that an allele is absent."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ligate.caller.genotypes import genotypes_of
from ligate.caller.options import CallerOptions
from ligate.caller.sites import NON_REF, SPANNING_DELETION
from ligate_sink.jit.kernels import kernel, leaf, routine

_CONVERGED = 0.1
_HIGHEST_PL = 2000
_LIKELIHOODS = np.append(10 ** (np.arange(_HIGHEST_PL) / -10), 0)
_UNDERFLOWING = 1e-150
_NEGLIGIBLE = -20  # Beside 1, a double cannot hold this power of ten.


class Estimate(NamedTuple):
    qual: float  # Phred chance that every sample holds only REF or a spanning deletion.
    counts: list[float]  # Expected copies of each allele.
    log10_absent: list[float]  # REF's place holds the chance of no variant at all.


class FrequencyModel:
    """A Dirichlet prior whose mean and spread are the expected heterozygosity's."""

    def __init__(self, options: CallerOptions) -> None:
        self._ploidy = options.sample_ploidy
        self._ref = options.heterozygosity / options.heterozygosity_stdev**2
        self._snv = options.heterozygosity * self._ref
        self._indel = options.indel_heterozygosity * self._ref

    def estimate(self, alleles: list[str], pls: NDArray[np.int64]) -> Estimate:
        ((counts, log10_absent),) = self.estimate_sites(alleles, pls, np.array([0, len(pls)])).tolist()
        return Estimate(-10 * log10_absent[0] + 0.0, counts, log10_absent)

    def estimate_sites(
        self, alleles: list[str], pls: NDArray[np.int64], edges: NDArray[np.int64]
    ) -> NDArray[np.float64]:
        """For sites with the same alleles, whose rows of `pls` lie between `edges`: the counts and `log10_absent`."""
        size = len(alleles[0])
        priors = [self._snv if len(alt) == size and alt != NON_REF else self._indel for alt in alleles]
        priors[0] = self._ref
        spanning = alleles.index(SPANNING_DELETION) if SPANNING_DELETION in alleles else 0
        _, copies, log10_orderings = genotypes_of(self._ploidy, len(alleles))
        out = np.zeros((len(edges) - 1, 2, len(alleles)))
        _estimate_sites(pls, edges, copies, log10_orderings, np.array(priors), spanning, out)
        return out


@kernel
def _estimate_sites(
    pls: NDArray[np.int64],
    edges: NDArray[np.int64],
    copies: NDArray[np.int64],
    log10_orderings: NDArray[np.float64],
    priors: NDArray[np.float64],
    spanning: int,
    out: NDArray[np.float64],
) -> None:
    for site in range(len(out)):
        _estimate(pls[edges[site] : edges[site + 1]], copies, log10_orderings, priors, spanning, out[site])


@routine
def _estimate(
    pls: NDArray[np.int64],
    copies: NDArray[np.int64],
    log10_orderings: NDArray[np.float64],
    priors: NDArray[np.float64],
    spanning: int,
    out: NDArray[np.float64],
) -> None:
    """Expectation-maximisation from equal frequencies. `out` gets the counts and the log10 chances of absence."""
    genotypes, alleles = copies.shape
    log10_frequency, counts = np.zeros(alleles, np.float64), np.zeros(alleles, np.float64)
    posterior, chosen = np.zeros(genotypes, np.float64), np.zeros(genotypes, np.float64)
    prior, uninformed = np.zeros(genotypes, np.float64), np.zeros(genotypes, np.int64)
    moved = math.inf
    while moved > _CONVERGED:
        _fill_posterior(uninformed, copies, log10_orderings, log10_frequency, prior)
        for genotype in range(genotypes):
            prior[genotype] = 10.0 ** prior[genotype]
        for sample in range(len(pls)):
            total = 0.0
            for genotype in range(genotypes):
                posterior[genotype] = prior[genotype] * _LIKELIHOODS[min(pls[sample, genotype], _HIGHEST_PL)]
                total += posterior[genotype]
            if total < _UNDERFLOWING:  # It takes a high ploidy.
                _fill_posterior(pls[sample], copies, log10_orderings, log10_frequency, posterior)
                for genotype in range(genotypes):
                    posterior[genotype], total = 10.0 ** posterior[genotype], 1.0
            for genotype in range(genotypes):
                for allele in range(alleles):
                    counts[allele] += posterior[genotype] / total * copies[genotype, allele]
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
                if allele == 0:
                    absent = copies[genotype, 0] + (copies[genotype, spanning] if spanning else 0) == copies[0, 0]
                chosen[genotype] = posterior[genotype] if absent else -math.inf
            out[1, allele] += min(0.0, _log10_sum(chosen))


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
        if values[index] == top:
            total += 1.0
        elif values[index] - top > _NEGLIGIBLE:
            total += 10.0 ** (values[index] - top)
    return top if total == 1 else top + math.log10(total)
