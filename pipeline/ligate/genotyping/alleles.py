"""Which of a site's alleles are kept, and how they are spelled once others are gone."""

import numpy as np

from ligate.genotyping.genotypes import Indices, Ints, best_genotype, fill_genotype, genotype_count
from ligate_sink.formats.arrays import Bytes
from ligate_sink.jit.kernels import leaf, routine

# These stand in place of a length.
SPANNING_DELETION, NON_REF = -1, -2

_MARGIN = 1e-10


@routine
def likeliest_alleles(pls: Ints, ploidy: Ints, lengths: Indices, most_alts: int) -> Indices:
    """REF, the best ALTs in their own order, and NON_REF if the site has it, which is not counted.

    An ALT scores the lead over hom-ref of each sample whose best genotype holds it. Of equals the first is kept.
    """
    count = len(lengths)
    named = count - (lengths[count - 1] == NON_REF)
    scores = np.zeros(count, np.int64)
    for sample in range(len(pls) if named - 1 > most_alts else 0):
        best = best_genotype(pls[sample, : genotype_count(ploidy[sample], count)])[0]
        genotype = np.zeros(np.int64(ploidy[sample]), np.int64)
        fill_genotype(best, genotype)
        for place in range(len(genotype)):
            if place == 0 or genotype[place] != genotype[place - 1]:
                scores[genotype[place]] += pls[sample, 0] - pls[sample, best]
    kept, size = np.zeros(count, np.int64), 1
    for allele in range(1, count):
        better = 0
        for other in range(1, named):
            better += scores[other] > scores[allele] or (scores[other] == scores[allele] and other < allele)
        if better < most_alts or allele == named:
            kept[size] = allele
            size += 1
    return kept[:size]


@leaf
def is_plausible(log10_absent: float, threshold: float) -> bool:
    """Whether an allele is present at the confidence `threshold`, a Phred value."""
    return log10_absent + _MARGIN < threshold / -10


@leaf
def deleted_length(lengths: Indices, kept: Indices) -> int:
    """How many positions after a record's own may hold a `*` on its account.

    GATK takes NON_REF for an allele of no bases, and `*` for one of one base.
    """
    deleted = 0
    for index in range(1, len(kept)):
        length = lengths[kept[index]]
        deleted = max(deleted, lengths[0] - (0 if length == NON_REF else abs(length)))
    return deleted


@leaf
def shared_suffix(letters: Bytes, begin: Indices, lengths: Indices, kept: Indices) -> int:
    """How many bases can be cut from the end of every kept allele. Allele a starts at letters[begin[a]]."""
    shared, ref_end = lengths[0] - 1 if len(kept) > 1 else 0, begin[0] + lengths[0] - 1
    for index in range(1, len(kept)):
        length = lengths[kept[index]]
        if length > 0:
            same, end = 0, begin[kept[index]] + length - 1
            while same < min(shared, length - 1) and letters[end - same] == letters[ref_end - same]:
                same += 1
            shared = same
    return shared
