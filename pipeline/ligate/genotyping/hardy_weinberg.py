"""ExcessHet and InbreedingCoeff: how far the diploid samples at a site are from Hardy-Weinberg proportions."""

import math

import numpy as np

from ligate.genotyping.genotypes import Ints, best_genotype
from ligate_sink.jit.kernels import leaf

FEWEST_FOR_INBREEDING = 10

_NEGLIGIBLE = 1e-16
_HIGHEST_EXCESS_HET = 160.0
_LIKELIHOODS = np.append(10 ** (np.arange(3000) / -10), 0)


@leaf
def genotype_chances(pls: Ints, allele_count: int) -> tuple[float, float, float]:
    """One diploid sample's chances of two, one and no REF copies, judged on the ALT that best pairs with REF."""
    best = best_genotype(pls[: allele_count * (allele_count + 1) // 2])[0]
    het, hom, holds_ref = 1, 2, best == 0
    for alt in range(1, allele_count):
        with_ref = alt * (alt + 1) // 2
        holds_ref |= best == with_ref
        if pls[with_ref] < pls[het]:
            het, hom = with_ref, with_ref + alt
    if allele_count > 2 and not holds_ref:
        return 0.0, 0.0, 1.0
    last = len(_LIKELIHOODS) - 1
    ref_ref = _LIKELIHOODS[min(pls[0] - pls[best], last)]
    ref_alt = _LIKELIHOODS[min(pls[het] - pls[best], last)]
    alt_alt = _LIKELIHOODS[min(pls[hom] - pls[best], last)]
    total = ref_ref + ref_alt + alt_alt
    return ref_ref / total, ref_alt / total, alt_alt / total


@leaf
def count_genotypes(pls: Ints, ploidy: Ints, allele_count: int, rounded: bool) -> tuple[float, float, float]:
    """How many diploid samples have two, one and no REF copies. `rounded` counts each whole or not at all."""
    refs = hets = alts = 0.0
    for sample in range(len(pls)):
        if ploidy[sample] == 2:
            ref, het, alt = genotype_chances(pls[sample], allele_count)
            refs += (ref >= 0.5) if rounded else ref
            hets += (het >= 0.5 and het != ref) if rounded else het
            alts += (alt >= 0.5 and alt != het) if rounded else alt
    return refs, hets, alts


@leaf
def excess_het(refs: float, hets: float, alts: float) -> float:
    """Phred value of the exact test for at least so many heterozygotes (Wigginton, Cutler and Abecasis, 2005).

    It takes rounded counts. As in GATK, outcomes that are negligible beside the likeliest have no chance.
    """
    samples, rare = refs + hets + alts, 2 * min(refs, alts) + hets
    likeliest = math.floor(rare * (2 * samples - rare) / (2 * samples - 1))
    likeliest += int(rare - likeliest) & 1
    total, tail = 1.0, 1.0 * (likeliest >= hets)
    for step in (-2, 2):
        count, chance = likeliest, 1.0
        while 0 <= count + step <= rare:
            fewer = min(count, count + step)
            rare_homs = (rare - fewer) / 2
            ratio = 4 * rare_homs * (samples - fewer - rare_homs) / ((fewer + 2) * (fewer + 1))
            count, chance = count + step, chance * ratio if step > 0 else chance / ratio
            if chance < _NEGLIGIBLE:
                break
            total, tail = total + chance, tail + chance * (count >= hets)
    return abs(10 * math.log10(tail / total)) if tail else _HIGHEST_EXCESS_HET


@leaf
def inbreeding_coefficient(refs: float, hets: float, alts: float, samples: int) -> float:
    """It takes counts that are not rounded, and is NaN where no heterozygote is expected."""
    frequency = (2 * refs + hets) / (2 * (refs + hets + alts))
    expected = 2 * frequency * (1 - frequency) * samples
    return 1 - hets / expected if expected else math.nan
