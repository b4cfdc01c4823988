"""Which allele each read at a call supports, and what that adds up to by sample, allele and strand."""

import math
from typing import NamedTuple

import numpy as np

from ligate.caller.likelihoods.evidence import IS_REVERSE, SAMPLE, SiteEvidence, non_ref_likelihood
from ligate.caller.likelihoods.read_likelihoods import INFORMATIVE
from ligate.caller.likelihoods.sites import ABSENT, Sites
from ligate.caller.sequences.simd import copy
from ligate.caller.vcf.calls import Calls
from ligate.genotyping.alleles import NON_REF
from ligate.genotyping.genotypes import Doubles, Indices, Ints
from ligate_sink.jit.kernels import leaf_kernel


class ReadCounts(NamedTuple):
    """Alleles are the kept ones, by their rank. A read that does not tell them apart supports none: ABSENT."""

    among_kept: Indices  # Parallel to the evidence's features: the allele of a read, weighed against the kept ones,
    among_all: Indices  # and weighed against every candidate.
    depths: Ints  # [allele, sample], parallel to the sites' alleles, by `among_kept`. This is AD.
    strands: Ints  # [allele, sample, is reverse], by `among_all`.


def count_reads(sites: Sites, evidence: SiteEvidence, calls: Calls) -> ReadCounts:
    shape, supported = (len(sites.alleles), calls.genotypes.shape[1]), np.full((2, len(evidence.features)), ABSENT)
    counts = ReadCounts(supported[0], supported[1], np.zeros(shape, np.int32), np.zeros((*shape, 2), np.int32))
    _count(sites, evidence, calls, np.empty((2, len(sites.alleles))), counts)
    return counts


@leaf_kernel
def _count(sites: Sites, evidence: SiteEvidence, calls: Calls, scratch: Doubles, counts: ReadCounts) -> None:
    values, considered = scratch[0], scratch[1]
    for index in range(len(sites.table)):
        site, pile = sites.table[index], evidence.piles[index]
        first, alleles = site.first_allele, site.last_allele - site.first_allele
        kept = calls.kept[first : first + calls.table[index].kept]
        for read in range(pile.depth):
            row, sample = pile.first_read + read, evidence.features[pile.first_read + read, SAMPLE]
            if read >= pile.evidence:  # With REF alone, even a read that was set aside has no rival.
                counts.depths[first, sample] += len(kept) == 1
                continue
            copy(values, 0, evidence.likelihoods, pile.likelihoods_at + read * alleles, alleles)
            if len(kept) < alleles and sites.alleles[site.last_allele - 1].length == NON_REF:
                for rank in range(len(kept) - 1):
                    considered[rank] = values[kept[rank]]
                values[alleles - 1] = non_ref_likelihood(values[:alleles], considered[: len(kept) - 1])
            best, kept_rival, any_rival = 0, -math.inf, -math.inf
            for rank in range(1, len(kept)):
                kept_rival = max(kept_rival, min(values[kept[rank]], values[kept[best]]))
                best = rank if values[kept[rank]] > values[kept[best]] else best
            for allele in range(alleles):
                any_rival = any_rival if allele == kept[best] else max(any_rival, values[allele])
            if values[kept[best]] - kept_rival > INFORMATIVE:
                counts.among_kept[row] = best
                counts.depths[first + best, sample] += 1
            if values[kept[best]] - any_rival > INFORMATIVE:
                counts.among_all[row] = best
                counts.strands[first + best, sample, evidence.features[row, IS_REVERSE]] += 1
