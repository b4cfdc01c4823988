"""Genotypes a merged site as GenotypeGVCFs does: which alleles stay, the site's QUAL, and each sample's genotype."""

import math
from typing import NamedTuple

import numpy as np

from ligate.genotyping.allele_frequency import estimate_frequencies
from ligate.genotyping.alleles import NON_REF, SPANNING_DELETION, is_plausible, likeliest_alleles
from ligate.genotyping.genotypes import (
    Doubles,
    Indices,
    Ints,
    best_genotype,
    fill_genotype,
    genotype_count,
    subset_pls,
)
from ligate.genotyping.options import Priors
from ligate.joint.fields import ABSENT, AD, DP, GQ, GT, MIN_DP, PGT, PL, RGQ
from ligate.joint.merging import NO_CALL, Samples, Site
from ligate_sink.jit.kernels import leaf, routine

MOST_ALLELES = 50  # GATK skips a site that has more.
BOTH_PHASES = 0  # in place of a PGT's place in the text: 1|1

_HOM_ALT_PER_GQ = 10  # A block without PLs is taken to have 0, GQ and so many times GQ.


class Call(NamedTuple):
    kept: Indices  # of the site's alleles; none if the site could not be genotyped
    qual: float  # NaN if it was not genotyped
    confident: bool  # that it has an ALT which is more than a `*` without a deletion
    counts: Doubles  # of each kept allele, the expected number of copies
    log10_absent: Doubles


@routine
def call_site(site: Site, priors: Priors, threshold: float, most_alts: int, under_deletion: bool) -> tuple[Call, Ints]:
    """Also returns, by sample, the ploidy of the likelihoods that were weighed. `*` stays only `under_deletion`."""
    samples, lengths = site.samples, site.alleles.lengths[:-1]
    kept, ploidy = np.zeros(len(lengths), np.int64), np.zeros(len(samples.values), np.int32)
    counts, log10_absent = np.zeros(len(lengths), np.float64), np.zeros(len(lengths), np.float64)
    if len(lengths) == 1 or site.depth == 0:
        for allele in range(len(kept)):
            kept[allele] = allele
        return Call(kept, math.nan, False, counts, log10_absent), ploidy
    if not _fill_likelihoods(samples, len(lengths), ploidy) or len(lengths) > MOST_ALLELES:
        return Call(kept[:0], math.nan, False, counts, log10_absent), ploidy

    weighed, pls = likeliest_alleles(samples.pls, ploidy, lengths, most_alts), samples.pls
    if len(weighed) < len(lengths):
        for sample in range(len(ploidy)):
            ploidy[sample] *= not _has_no_data(samples, sample)
        pls = subset_pls(pls, ploidy, weighed)
    weighed_lengths = np.zeros(len(weighed), np.int64)
    for index in range(len(weighed)):
        weighed_lengths[index] = lengths[weighed[index]]
    all_counts, all_absent = estimate_frequencies(pls, ploidy, weighed_lengths, priors)
    size, is_variant = 1, False
    for index in range(1, len(weighed)):
        is_star = weighed_lengths[index] == SPANNING_DELETION
        if is_plausible(all_absent[index], threshold) and (under_deletion or not is_star):
            kept[size], counts[size], log10_absent[size] = weighed[index], all_counts[index], all_absent[index]
            size, is_variant = size + 1, is_variant or not is_star
    # With no ALT left, QUAL is the confidence in that.
    qual = -10 * (all_absent[0] if size > 1 else math.log10(-math.expm1(all_absent[0] * math.log(10.0)))) + 0.0
    return Call(kept[:size], qual, is_variant and qual >= threshold, counts, log10_absent), ploidy


@leaf
def _fill_likelihoods(samples: Samples, allele_count: int, ploidy: Ints) -> bool:
    """Give diploid reference calls without PLs some from their GQ. Returns whether the site can be genotyped."""
    some = False
    for sample in range(len(ploidy)):
        quality = samples.values[sample, GQ]
        if samples.values[sample, PL] != ABSENT:
            ploidy[sample], some = samples.values[sample, GT], True
        elif carries_alt(samples, sample):
            return False
        elif samples.values[sample, GT] == 2 and is_called(samples, sample) and quality != ABSENT:
            ploidy[sample], index = 2, 0
            for second in range(allele_count):
                for first in range(second + 1):
                    samples.pls[sample, index] = min(quality, 1000) * (_HOM_ALT_PER_GQ if first else second > 0)
                    index += 1
    return some


@leaf
def is_called(samples: Samples, sample: int) -> bool:
    for copy in range(samples.values[sample, GT]):
        if samples.genotypes[sample, copy] != NO_CALL:
            return True
    return False


@leaf
def carries_alt(samples: Samples, sample: int) -> bool:
    for copy in range(samples.values[sample, GT]):
        if samples.genotypes[sample, copy] > 0:
            return True
    return False


@leaf
def _has_no_data(samples: Samples, sample: int) -> bool:
    return samples.values[sample, GQ] == 0 and samples.values[sample, DP] == 0 and not carries_alt(samples, sample)


@leaf
def _set_genotype(samples: Samples, sample: int, allele: int) -> None:
    for copy in range(samples.values[sample, GT]):
        samples.genotypes[sample, copy] = allele


@leaf
def _clear(samples: Samples, sample: int) -> None:
    """Leave nothing but a no-call."""
    _set_genotype(samples, sample, NO_CALL)
    for key in range(GT + 1, samples.values.shape[1]):
        samples.values[sample, key] = ABSENT


@leaf
def forget_genotypes(samples: Samples, only_with_pls: bool) -> None:
    for sample in range(len(samples.values)):
        if not only_with_pls or samples.values[sample, PL] != ABSENT:
            _set_genotype(samples, sample, NO_CALL)


@leaf
def screen_genotypes(samples: Samples, allele_count: int) -> None:
    """Make no-calls of the given genotypes that nothing supports, and REF of the alleles that the site lacks."""
    for sample in range(len(samples.values)):
        has_no_data = _has_no_data(samples, sample)
        for copy in range(samples.values[sample, GT]):
            samples.genotypes[sample, copy] *= samples.genotypes[sample, copy] < allele_count
        if samples.values[sample, GQ] > 0:
            continue
        informative = False
        if samples.values[sample, PL] != ABSENT:
            for index in range(genotype_count(samples.values[sample, GT], allele_count)):
                informative |= samples.pls[sample, index] != 0
        if informative and has_no_data:
            _clear(samples, sample)
        elif not informative or (samples.values[sample, GQ] == 0 and samples.pls[sample, 0] == 0):
            _set_genotype(samples, sample, NO_CALL)


@routine
def assign_genotypes(merged: Samples, ploidy: Ints, lengths: Indices, kept: Indices) -> Samples:
    """The samples as they are with only the kept alleles. It takes over `merged`'s arrays where they still fit."""
    depths = np.zeros((len(ploidy), len(kept)), np.int32)
    samples = Samples(merged.values, merged.genotypes, merged.phased, subset_pls(merged.pls, ploidy, kept), depths)
    _assign(merged, samples, lengths, kept, np.zeros(merged.genotypes.shape[1], np.int64))
    return samples


@leaf
def _assign(merged: Samples, samples: Samples, lengths: Indices, kept: Indices, genotype: Indices) -> None:
    values = samples.values
    for sample in range(len(values)):
        ploidy = values[sample, GT]
        if _has_no_data(samples, sample):
            _clear(samples, sample)
            continue
        for index in range(len(kept)):
            samples.depths[sample, index] = merged.depths[sample, kept[index]]
        if values[sample, PL] != ABSENT:
            pls = samples.pls[sample, : genotype_count(ploidy, len(kept))]
            best, quality = best_genotype(pls)
            total = 0
            for index in range(len(pls)):
                total += pls[index]
            # GATK compares a lead of one PL with -0.1 in doubles, so the outcome hangs on what was subtracted.
            lowest = merged.pls[sample, 0] - pls[0]
            lead_of_one = (lowest + 1) / -10.0 - lowest / -10.0
            informative = total > 1 or (total == 1 and lead_of_one < -0.1)
            if informative or values[sample, GQ] != ABSENT:
                values[sample, GQ] = quality
            if informative:
                fill_genotype(best, genotype[:ploidy])
                for copy in range(ploidy):
                    samples.genotypes[sample, copy] = genotype[copy]
                if lengths[kept[genotype[ploidy - 1]]] == NON_REF:
                    _set_genotype(samples, sample, 0)
                    for index in range(len(pls)):
                        pls[index] = 0
                elif best == 0 and (quality == 0 or (quality == 1 and lead_of_one > -0.1)):
                    _set_genotype(samples, sample, NO_CALL)
                continue
        for copy in range(ploidy):
            given = samples.genotypes[sample, copy]
            samples.genotypes[sample, copy] = min(given, 0)
            for index in range(len(kept)):
                if kept[index] == given:
                    samples.genotypes[sample, copy] = index


@leaf
def keep_only_ref(samples: Samples) -> None:
    for sample in range(len(samples.values)):
        depth, quality = samples.values[sample, DP], samples.values[sample, GQ]
        _clear(samples, sample)
        samples.values[sample, DP], samples.values[sample, GQ], samples.phased[sample] = depth, quality, False


@leaf
def forget_unsupported(samples: Samples) -> tuple[bool, int]:
    """Make no-calls of reference calls without depth and confidence.

    Returns whether any sample carries an ALT, and how many copies were called before, which is MLEAF's divisor.
    """
    polymorphic, called = False, 0
    for sample in range(len(samples.values)):
        for copy in range(samples.values[sample, GT]):
            called += samples.genotypes[sample, copy] != NO_CALL
        if carries_alt(samples, sample):
            polymorphic = True
        elif samples.values[sample, GQ] == 0 and samples.values[sample, DP] <= 0:
            _set_genotype(samples, sample, NO_CALL)
    return polymorphic, called


@leaf
def finish_samples(samples: Samples, allele_count: int, polymorphic: bool) -> None:
    """Turn a gVCF's fields into a VCF's. Where no sample carries an ALT, GQ becomes RGQ and PL goes."""
    values = samples.values
    for sample in range(len(values)):
        if values[sample, MIN_DP] != ABSENT:
            values[sample, DP], values[sample, MIN_DP] = values[sample, MIN_DP], ABSENT
        homozygous = samples.genotypes[sample, 0] > 0
        for copy in range(values[sample, GT]):
            homozygous &= samples.genotypes[sample, copy] == samples.genotypes[sample, 0]
        if homozygous and values[sample, PGT] != ABSENT:
            values[sample, PGT] = BOTH_PHASES
        if values[sample, AD] == ABSENT and allele_count > 1 and values[sample, DP] > 0:
            values[sample, AD], samples.depths[sample, 0] = 0, values[sample, DP]
        if not polymorphic:
            has_data = values[sample, DP] > 0 and values[sample, GQ] != ABSENT
            _set_genotype(samples, sample, 0 if has_data and values[sample, GQ] > 0 else NO_CALL)
            values[sample, RGQ] = values[sample, GQ] if has_data else ABSENT
            values[sample, DP] = values[sample, DP] if has_data else ABSENT
            values[sample, GQ] = values[sample, PL] = ABSENT
