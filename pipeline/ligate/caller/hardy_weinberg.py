"""ExcessHet and InbreedingCoeff: how far the diploid samples at a site are from Hardy-Weinberg proportions."""

import math
from collections.abc import Sequence

from ligate.caller.genotypes import genotypes_of

_HIGHEST_EXCESS_HET = 160.0


def genotype_chances(pls: Sequence[int], allele_count: int) -> tuple[float, float, float]:
    """One sample's chances of two, one and no REF copies, judged on the ALT that best pairs with REF."""
    order = genotypes_of(2, allele_count).alleles
    if allele_count > 2 and order[pls.index(min(pls))][0] != 0:
        return 0.0, 0.0, 1.0
    het, alt = min((pls[order.index((0, alt))], alt) for alt in range(1, allele_count))
    three = pls[0], het, pls[order.index((alt, alt))]
    ref_ref, ref_alt, alt_alt = (10 ** ((min(three) - pl) / 10) for pl in three)
    total = ref_ref + ref_alt + alt_alt
    return ref_ref / total, ref_alt / total, alt_alt / total


def excess_het(chances: Sequence[tuple[float, float, float]]) -> float:
    """Phred value of the exact test for at least so many heterozygotes (Wigginton, Cutler and Abecasis, 2005)."""
    refs = sum(ref >= 0.5 for ref, _, _ in chances)
    hets = sum(het >= 0.5 and het != ref for ref, het, _ in chances)
    alts = sum(alt >= 0.5 and alt != het for _, het, alt in chances)
    samples, rare = refs + hets + alts, 2 * min(refs, alts) + hets

    def ways(het_count: int) -> int:
        return math.comb(samples, het_count) * math.comb(samples - het_count, (rare - het_count) // 2) << het_count

    chance = sum(map(ways, range(hets, rare + 1, 2))) / math.comb(2 * samples, rare)
    return abs(10 * math.log10(chance)) if chance >= 1e-59 else _HIGHEST_EXCESS_HET


def inbreeding_coefficient(chances: Sequence[tuple[float, float, float]]) -> float:
    refs, hets, alts = (sum(column) for column in zip(*chances))
    frequency = (2 * refs + hets) / (2 * (refs + hets + alts))
    expected = 2 * frequency * (1 - frequency) * len(chances)
    return 1 - hets / expected if expected else math.nan
