"""Turns candidate sites into calls: which alleles are kept, the site's QUAL and each sample's genotype."""

import dataclasses
from typing import NamedTuple

from ligate.caller.allele_frequency import FrequencyModel
from ligate.caller.genotypes import genotypes_of, subset_pls
from ligate.caller.options import CallerOptions
from ligate.caller.sites import NON_REF, SPANNING_DELETION, Site

HIGHEST_GQ = 99
_MARGIN = 1e-10


class SampleCall(NamedTuple):
    genotype: tuple[int, ...] | None  # None is a no-call.
    quality: int
    pls: list[int]


class Phase(NamedTuple):
    first_call: "Call"  # Of its phase set.
    alt_first: bool  # Whether this call's ALT is on the set's first haplotype.


@dataclasses.dataclass(slots=True)
class Call:
    site: Site
    kept: tuple[int, ...]  # Indexes into the site's alleles.
    alleles: list[str]
    qual: float
    likeliest_counts: list[int]  # Of each ALT.
    samples: list[SampleCall]
    phase: Phase | None = None

    @property
    def position(self) -> int:
        return self.site.position

    @property
    def end(self) -> int:
        return self.site.position + len(self.alleles[0])


class Genotyper:
    """Takes one contig's sites in order, since a `*` allele is kept only under a deletion that was written."""

    def __init__(self, options: CallerOptions) -> None:
        self._model = FrequencyModel(options)
        self._ploidy = options.sample_ploidy
        self._most_alts = options.max_alternate_alleles
        self._keep_all = options.reference_confidence
        self._threshold = 0.0 if self._keep_all else options.stand_call_conf
        self._deleted_until = 0

    def call(self, site: Site) -> Call | None:
        weighed = self._likeliest_alleles(site)
        alleles = [site.alleles[allele] for allele in weighed]
        estimate = self._model.estimate(alleles, subset_pls(site.pls, self._ploidy, len(site.alleles), weighed))
        if estimate.qual < self._threshold:
            return None
        alts = [
            alt
            for alt in range(1, len(alleles))
            if alleles[alt] != SPANNING_DELETION or site.position < self._deleted_until
        ]
        plausible = [alt for alt in alts if estimate.log10_absent[alt] + _MARGIN < self._threshold / -10]
        if not self._keep_all:
            alts = plausible
        if not plausible or all(alleles[alt] in (SPANNING_DELETION, NON_REF) for alt in alts):
            return None
        # A site that stands only by its own * passes nothing on, or a call could hang on an endless chain of others.
        if any(alleles[alt] != SPANNING_DELETION for alt in plausible):
            self._note_deletions(site, [alleles[alt] for alt in alts])

        kept = (0, *[weighed[alt] for alt in alts])
        written = [site.alleles[allele] for allele in kept]
        pls = subset_pls(site.pls, self._ploidy, len(site.alleles), kept).tolist()
        return Call(
            site,
            kept,
            written if len(kept) == len(site.alleles) else _without_shared_suffix(written),
            estimate.qual,
            [int(estimate.counts[alt] + 0.5) for alt in alts],
            [self._call_sample(row, written) for row in pls],
        )

    def _likeliest_alleles(self, site: Site) -> tuple[int, ...]:
        """An ALT scores the lead over hom-ref of each sample whose best genotype holds it."""
        count = len(site.alleles)
        named = count - self._keep_all
        if named - 1 <= self._most_alts:
            return tuple(range(count))
        holds = genotypes_of(self._ploidy, count).copies[site.pls.argmin(axis=1)] > 0
        scores = (site.pls[:, 0] @ holds).tolist()
        best = sorted(range(1, named), key=lambda allele: -scores[allele])[: self._most_alts]
        return (0, *sorted(best), *range(named, count))

    def _note_deletions(self, site: Site, alts: list[str]) -> None:
        # GATK takes NON_REF for an allele of no bases.
        shortest = min([0 if alt == NON_REF else len(alt) for alt in alts if alt != SPANNING_DELETION])
        self._deleted_until = max(self._deleted_until, site.position + 1 + len(site.alleles[0]) - shortest)

    def _call_sample(self, pls: list[int], alleles: list[str]) -> SampleCall:
        best = pls.index(0)
        genotype = genotypes_of(self._ploidy, len(alleles)).alleles[best]
        quality = min(sorted(pls)[1], HIGHEST_GQ)
        if alleles[genotype[-1]] == NON_REF:
            return SampleCall((0,) * self._ploidy, quality, [0] * len(pls))
        return SampleCall(None if best == 0 and quality == 0 else genotype, quality, pls)


def _without_shared_suffix(alleles: list[str]) -> list[str]:
    spelled = [allele for allele in alleles if allele not in (SPANNING_DELETION, NON_REF)]
    shared, shortest = 0, min(map(len, spelled))
    while shared + 1 < shortest and len({allele[-1 - shared] for allele in spelled}) == 1:
        shared += 1
    return [allele[: len(allele) - shared] if allele in spelled else allele for allele in alleles]
