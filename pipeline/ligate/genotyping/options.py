"""The options that the haplotype caller and the joint genotyper have in common, with GATK's spellings and defaults."""

import dataclasses
from typing import NamedTuple

from ligate.runtime.options import StageOptions, option


class Priors(NamedTuple):
    """The pseudocounts of a Dirichlet prior on allele frequencies, by the kind of allele."""

    ref: float
    snv: float
    indel: float


@dataclasses.dataclass(frozen=True)
class GenotypingOptions(StageOptions):
    stand_call_conf: float = option(
        30.0,
        "-stand-call-conf",
        "--standard-min-confidence-threshold-for-calling",
        help="Lowest QUAL at which a site is written. A gVCF uses 0.",
        minimum=0,
    )
    heterozygosity: float = option(0.001, "--heterozygosity", help="Prior for a SNV.", minimum=1e-12, maximum=1)
    indel_heterozygosity: float = option(
        0.000125, "--indel-heterozygosity", help="Prior for an indel.", minimum=1e-12, maximum=1
    )
    heterozygosity_stdev: float = option(
        0.01, "--heterozygosity-stdev", help="Standard deviation of both priors.", minimum=1e-6, maximum=1
    )
    max_alternate_alleles: int = option(6, "--max-alternate-alleles", help="Most ALT alleles at a site.", minimum=1)
    max_genotype_count: int = option(
        1024, "--max-genotype-count", help="Most genotypes weighed at a site.", minimum=3, maximum=100_000
    )

    @property
    def priors(self) -> Priors:
        """The prior whose mean and spread are those of the expected heterozygosity."""
        ref = self.heterozygosity / self.heterozygosity_stdev**2
        return Priors(ref, self.heterozygosity * ref, self.indel_heterozygosity * ref)
