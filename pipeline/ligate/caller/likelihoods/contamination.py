"""Sets aside, at each site, the reads that most look like another individual's."""

import math

import numpy as np

from ligate.caller.likelihoods.read_likelihoods import INFORMATIVE
from ligate.caller.likelihoods.sites import ABSENT, Sites
from ligate.caller.sequences.arrays import Records
from ligate.genotyping.genotypes import Doubles, Indices, Ints
from ligate_sink.jit.kernels import kernel, leaf

_MIXER = np.uint64(0x9E3779B97F4A7C15)


@kernel
def drop_contaminants(
    sites: Sites, piles: Records, likelihoods: Doubles, sample_count: int, fraction: float, owners: Ints
) -> None:
    """`owners` has the sample of each site's reads, and gets ABSENT for those that are dropped.

    GATK decides how many reads of each allele go, and draws them at random. Here the draw depends on the site alone.
    """
    supported, counts = np.empty(len(owners), np.int64), np.empty(len(sites.alleles), np.int64)
    for index in range(len(piles)):
        site, pile = sites.table[index], piles[index]
        alleles, own = site.last_allele - site.first_allele, owners[pile.first_read : pile.first_read + pile.evidence]
        for read in range(len(own)):
            at = pile.likelihoods_at + read * alleles
            supported[read] = _informative_allele(likelihoods[at : at + alleles])
        state = np.uint64(site.start)
        for sample in range(sample_count):
            total = 0
            for allele in range(alleles):
                counts[allele] = 0
            for read in range(len(own)):
                if own[read] == sample and supported[read] != ABSENT:
                    counts[supported[read]], total = counts[supported[read]] + 1, total + 1
            one, other, share = _best_removal(counts[:alleles], int(total * fraction))
            for allele in range(alleles):
                left, wanted = counts[allele], share if allele in (one, other) else 0
                for read in range(len(own) if wanted else 0):
                    if own[read] == sample and supported[read] == allele:
                        state = (state ^ state >> np.uint64(31)) * _MIXER + np.uint64(1)
                        if np.int64(state >> np.uint64(33)) % left < wanted:
                            own[read], wanted = ABSENT, wanted - 1
                        left -= 1
        for read in range(len(own) if fraction >= 1 else 0):
            own[read] = ABSENT


@leaf
def _informative_allele(likelihoods: Doubles) -> int:
    best, runner_up = 0, -math.inf
    for allele in range(1, len(likelihoods)):
        runner_up = max(runner_up, min(likelihoods[allele], likelihoods[best]))
        best = allele if likelihoods[allele] > likelihoods[best] else best
    return best if likelihoods[best] - runner_up > INFORMATIVE else ABSENT


@leaf
def _best_removal(counts: Indices, removed: int) -> tuple[int, int, int]:
    """All the reads go from one allele, or half from each of two, whichever leaves the counts most like a diploid's.

    Returns the two alleles, which may be the same, and how many reads each loses.
    """
    best, lowest = (0, 0, 0), _imbalance(counts, 0, 0, 0)
    for one in range(len(counts)):
        for other in range(one, len(counts)):
            share = removed if one == other else removed // 2
            imbalance = _imbalance(counts, one, other, share)
            if imbalance < lowest:
                best, lowest = (one, other, share), imbalance
    return best


@leaf
def _imbalance(counts: Indices, one: int, other: int, share: int) -> int:
    """How many reads stand between the counts, after a removal, and those of a homozygote or an even heterozygote."""
    first = second = total = 0
    for allele in range(len(counts)):
        count = max(0, counts[allele] - share * (allele in (one, other)))
        first, second, total = max(first, count), max(second, min(first, count)), total + count
    return min(total - 2 * second, total - first)
