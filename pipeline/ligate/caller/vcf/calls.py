"""Turns candidate sites into calls: which alleles are kept, the site's QUAL and each sample's genotype."""

import math
from typing import NamedTuple

import numpy as np

from ligate.caller.likelihoods.evidence import SiteEvidence
from ligate.caller.likelihoods.sites import Sites
from ligate.caller.options import CallerOptions
from ligate.caller.sequences.arrays import Records, fields
from ligate.caller.sequences.simd import clear, copy
from ligate.genotyping.allele_frequency import estimate_frequencies
from ligate.genotyping.alleles import (
    NON_REF,
    SPANNING_DELETION,
    deleted_length,
    is_plausible,
    likeliest_alleles,
    shared_suffix,
)
from ligate.genotyping.genotypes import Indices, Ints, best_genotype, genotype_count, subset_pls
from ligate.genotyping.options import Priors
from ligate.genotyping.text import put_text
from ligate_sink.formats.arrays import Bytes
from ligate_sink.formats.text import put_bytes
from ligate_sink.jit.kernels import kernel, leaf, leaf_kernel

CALL = fields(
    "written",
    "is_low_quality",
    "kept",  # How many alleles, REF included.
    "suffix",  # The bases that they all lose at the end.
    "phase_set",  # The first site of its phase set, or UNPHASED.
    "alt_first",  # Whether its ALT is on that set's first haplotype.
    qual=np.float64,
)
UNPHASED = NO_CALL = -1


class Calls(NamedTuple):
    """A site's values for its kept alleles and their genotypes lie at the start of the room for all of them."""

    table: Records  # A CALL for each site, written or not.
    kept: Indices  # Parallel to the sites' alleles: which of the site's alleles it is,
    likeliest_counts: Indices  # and its MLEAC.
    pls: Ints  # Parallel to the evidence's.
    genotypes: Ints  # [site, sample]: an index into the PLs, or NO_CALL.
    qualities: Ints  # [site, sample]


class _Rules(NamedTuple):
    priors: Priors
    threshold: float
    most_alts: int
    is_gvcf: bool
    emit_confident: bool
    emit_all: bool


class Genotyper:
    """Takes one contig's sites in order, since a `*` allele is kept only under a deletion that was written."""

    def __init__(self, sample_count: int, options: CallerOptions) -> None:
        self._sample_count, self._deleted_until, gvcf = sample_count, 0, options.reference_confidence
        modes = (options.output_mode == mode for mode in ("EMIT_ALL_CONFIDENT_SITES", "EMIT_ALL_ACTIVE_SITES"))
        threshold = 0.0 if gvcf else float(options.stand_call_conf)
        self._rules = _Rules(options.priors, threshold, options.max_alternate_alleles, gvcf, *modes)

    def call(self, sites: Sites, evidence: SiteEvidence) -> Calls:
        by_allele = np.zeros((2, len(sites.alleles)), np.int64)
        by_sample = np.zeros((2, len(sites.table), self._sample_count), np.int32)
        calls = Calls(
            np.zeros(len(sites.table), CALL), by_allele[0], by_allele[1], np.zeros_like(evidence.pls), *by_sample
        )
        calls.table["phase_set"] = UNPHASED
        columns = sites.alleles["begin"].copy(), sites.alleles["length"].copy()
        self._deleted_until = _choose_alleles(sites, *columns, evidence, self._rules, self._deleted_until, calls)
        _assign_genotypes(sites, evidence, calls)
        if self._rules.is_gvcf:  # A region with nothing but no-calls is left to the reference model.
            regions, written = sites.table["region"], calls.table["written"]
            written &= np.bincount(regions, written & (calls.genotypes[:, 0] != NO_CALL))[regions] > 0
        return calls


def unsettled_until(sites: Sites, position: int) -> int:
    """If it is unknown which deletions reach up to `position`: how far that doubt is passed on by sites with a `*`."""
    owners = sites.table["last_allele"].searchsorted(
        np.flatnonzero(sites.alleles["length"] == SPANNING_DELETION), "right"
    )
    for start, end in sites.table[["start", "end"]][owners].tolist():
        position = max(position, end + 1) if start < position else position
    return position


@kernel
def _choose_alleles(
    sites: Sites,
    begin: Indices,
    all_lengths: Indices,
    evidence: SiteEvidence,
    rules: _Rules,
    deleted_until: int,
    calls: Calls,
) -> int:
    """Returns the position up to which the written deletions now reach."""
    ploidy = np.zeros(calls.genotypes.shape[1], np.int32)
    for index in range(len(sites.table)):
        site, pile, call = sites.table[index], evidence.piles[index], calls.table[index]
        first, lengths = site.first_allele, all_lengths[site.first_allele : site.last_allele]
        pls = evidence.pls[pile.pls_at : pile.pls_at + len(ploidy) * pile.genotypes].reshape(
            len(ploidy), pile.genotypes
        )
        for sample in range(len(ploidy)):
            ploidy[sample] = site.ploidy
        weighed = likeliest_alleles(pls, ploidy, lengths, rules.most_alts)
        weighed_lengths = np.zeros(len(weighed), np.int64)
        for rank in range(len(weighed)):
            weighed_lengths[rank] = lengths[weighed[rank]]
        counts, log10_absent = estimate_frequencies(
            subset_pls(pls, ploidy, weighed), ploidy, weighed_lengths, rules.priors
        )

        # A gVCF keeps every allele, but GATK forgets that in the regions which have a ploidy of their own.
        call.kept, is_variant, is_forced, keep_all = 1, False, False, rules.is_gvcf and not site.is_listed
        for allele in range(first, site.last_allele):
            is_forced |= sites.alleles[allele].forced != 0
        for rank in range(1, len(weighed)):
            plausible, allele = is_plausible(log10_absent[rank], rules.threshold), weighed[rank]
            if lengths[allele] == SPANNING_DELETION and site.start >= deleted_until:
                continue
            if plausible or keep_all or lengths[allele] == NON_REF or sites.alleles[first + allele].forced:
                calls.kept[first + call.kept], calls.likeliest_counts[first + call.kept] = allele, counts[rank] + 0.5
                call.kept, is_variant = call.kept + 1, is_variant or plausible
        log10_error = log10_absent[0]
        if not (is_variant or rules.is_gvcf):  # QUAL is then the confidence that there is no variant.
            log10_error = math.log10(-math.expm1(log10_error * math.log(10.0)))
        call.qual = -10 * log10_error
        call.is_low_quality, first_alt = call.qual < rules.threshold, lengths[calls.kept[first + 1]]
        wanted = is_forced or first_alt == NON_REF or ((is_variant or rules.emit_confident) and not call.is_low_quality)
        call.written = rules.emit_all or (wanted and not (call.kept == 2 and first_alt == SPANNING_DELETION))
        kept = calls.kept[first : first + call.kept]
        if call.written:
            deleted_until = max(deleted_until, site.start + 1 + deleted_length(lengths, kept))
        if call.kept < len(lengths):
            call.suffix = shared_suffix(sites.letters, begin[first:], lengths, kept)
        subset = subset_pls(pls, ploidy, kept)
        copy(calls.pls, pile.pls_at, subset, 0, subset.size)
    return deleted_until


@leaf_kernel
def _assign_genotypes(sites: Sites, evidence: SiteEvidence, calls: Calls) -> None:
    """A genotype with NON_REF becomes hom-ref with no likelihoods, and hom-ref with GQ 0 becomes a no-call."""
    for index in range(len(sites.table)):
        site, kept = sites.table[index], calls.table[index].kept
        count = genotype_count(site.ploidy, kept)
        named = genotype_count(site.ploidy, kept - (sites.alleles[site.last_allele - 1].length == NON_REF))
        for sample in range(calls.genotypes.shape[1] if kept > 1 else 0):
            at = evidence.piles[index].pls_at + sample * count
            best, calls.qualities[index, sample] = best_genotype(calls.pls[at : at + count])
            if best >= named:
                clear(calls.pls, at, count)
            else:
                calls.genotypes[index, sample] = best if best or calls.qualities[index, sample] else NO_CALL


@leaf
def put_allele(out: Bytes, at: int, sites: Sites, calls: Calls, index: int, rank: int) -> int:
    """Spell one of a call's kept alleles."""
    first = sites.table[index].first_allele
    allele = sites.alleles[first + calls.kept[first + rank]]
    return put_bytes(
        out, at, sites.letters, allele.begin, allele.stop - calls.table[index].suffix * (allele.length > 0)
    )


@leaf
def put_alleles(out: Bytes, at: int, sites: Sites, calls: Calls, index: int) -> int:
    """The REF and ALT columns."""
    for rank in range(calls.table[index].kept):
        at = put_text(out, put_allele(out, at, sites, calls, index, rank), b"," if rank else b"\t")
    return at - 1 if calls.table[index].kept > 1 else put_text(out, at, b".")
