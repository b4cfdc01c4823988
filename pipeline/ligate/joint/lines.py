"""The kernels that go through a window's positions, and print a VCF line or a combined gVCF's line for each."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ligate.genotyping.alleles import deleted_length, shared_suffix
from ligate.genotyping.annotations import site_draw
from ligate.genotyping.genotypes import HIGHEST_GQ, Indices, Ints, genotype_count
from ligate.genotyping.options import Priors
from ligate.genotyping.text import NUMBER_ROOM, put_ints, put_qual, put_text
from ligate.joint import calls, fields
from ligate.joint.fields import ABSENT, AD, BAR, COLON, COMMA, DOT, GQ, GT, NEWLINE, PL, SLASH, TAB, Keys, skip_to
from ligate.joint.info import Stated, put_called, put_merged, sum_samples
from ligate.joint.merging import ID_AT, NO_CALL, ROW, Alleles, Records, Samples, Site, merge_site
from ligate.joint.order import Window
from ligate_sink.formats.arrays import Bytes
from ligate_sink.formats.text import byte_at, long, put_integer
from ligate_sink.jit.kernels import kernel, leaf, routine

# The entries of a kernel's `progress`. NEEDED is the room for a line that did not fit.
POSITION, RECORD, NEEDED, DELETED_UNTIL, VARIANTS, SNVS, INDELS, SKIPPED, PROGRESS_SIZE = range(9)


class Layout(NamedTuple):
    info: Keys
    medians: Indices  # by INFO key
    formats: Keys
    sample_order: Indices  # the samples in the order of their columns


class Rules(NamedTuple):
    combining: bool  # False for GenotypeGVCFs on one file, whose genotypes then count
    call_genotypes: bool
    all_sites: bool
    allele_specific: bool
    priors: Priors
    threshold: float
    most_alts: int


class Positions(NamedTuple):
    contig: Bytes
    origin: int  # the locus of its first base
    loci: Indices
    ends: Indices  # of a combined gVCF's block
    written: NDArray[np.bool_]  # The others are genotyped only to learn of their deletions.
    bases: Bytes  # of the reference, from the first locus on
    files: Ints  # as `Queue.interleave` gives them
    starts: Indices


@kernel
def genotype_positions(
    window: Window, records: Records, positions: Positions, layout: Layout, rules: Rules, progress: Indices, out: Bytes
) -> int:
    """Returns how much of `out` is filled. It stops early if that is full, and goes on when it is called again."""
    at = 0
    while progress[POSITION] < len(positions.loci):
        index, locus = progress[POSITION], positions.loci[progress[POSITION]]
        site = _next_site(window, records, positions, layout, rules.combining, progress)
        if at + progress[NEEDED] > len(out):
            break
        progress[POSITION] += 1
        samples, lengths = site.samples, site.alleles.lengths
        if site.text_size == 0:
            continue
        if rules.combining and rules.call_genotypes:
            calls.screen_genotypes(samples, len(lengths))  # Both of GATK's tools do, and the second clears more.
        elif rules.combining:
            calls.forget_genotypes(samples, True)
        calls.screen_genotypes(samples, len(lengths))
        call, ploidy = calls.call_site(
            site, rules.priors, rules.threshold, rules.most_alts, locus < progress[DELETED_UNTIL]
        )
        kept, genotyped = call.kept, not math.isnan(call.qual)
        progress[SKIPPED] += len(lengths) > calls.MOST_ALLELES + 1 and positions.written[index]
        if not (call.confident or (rules.all_sites and len(kept))):
            continue
        if genotyped:
            progress[DELETED_UNTIL] = max(progress[DELETED_UNTIL], locus + 1 + deleted_length(lengths, kept))
        if not positions.written[index]:
            continue
        if genotyped and len(kept) == 1:
            calls.keep_only_ref(samples)
        elif genotyped:
            samples = calls.assign_genotypes(samples, ploidy, lengths, kept)
        polymorphic, called = calls.forget_unsupported(samples)
        polymorphic &= genotyped
        if not (polymorphic or rules.all_sites):
            continue

        cut = shared_suffix(site.alleles.letters, site.alleles.begin, lengths, kept) if genotyped else 0
        alleles_at = at = put_text(out, _put_place(out, at, positions, locus), b".\t")
        at = _put_alleles(out, at, site.alleles, kept, cut)
        draw = site_draw(locus - positions.origin, out[alleles_at : at - 1])
        at = put_qual(out, at, call.qual) if genotyped else put_text(out, at, b".")
        at = put_text(out, at, b"\tLowQual\t") if call.qual < rules.threshold else put_text(out, at, b"\t.\t")
        cohort = sum_samples(window.text, samples, len(kept), rules.allele_specific and polymorphic)
        cohort.numbers[fields.MLEAF] = called
        stated, info_at = _stated(window, records, site), at
        for key in layout.info.written:
            value_at = _put_key(out, at, at > info_at, layout.info, key)
            end = put_called(out, value_at, key, stated, call, cohort, polymorphic, draw) if genotyped else ABSENT
            end = put_merged(out, value_at, key, layout.medians[key], stated, kept) if end == ABSENT else end
            at = at if end == ABSENT else end
        at = put_text(out, at, b".") if at == info_at else at
        calls.finish_samples(samples, len(kept), polymorphic)
        at = _put_samples(out, at, window.text, samples, len(kept), layout)
        progress[VARIANTS] += polymorphic
        for alt in range(1, len(kept) if polymorphic else 0):
            if cohort.copies[alt] and lengths[kept[alt]] > 0:
                progress[SNVS if lengths[kept[alt]] == lengths[0] else INDELS] += 1
    return at


@kernel
def combine_positions(
    window: Window, records: Records, positions: Positions, layout: Layout, rules: Rules, progress: Indices, out: Bytes
) -> int:
    """As `genotype_positions`."""
    at = 0
    while progress[POSITION] < len(positions.loci):
        index, locus = progress[POSITION], positions.loci[progress[POSITION]]
        site = _next_site(window, records, positions, layout, rules.combining, progress)
        if at + progress[NEEDED] > len(out):
            break
        progress[POSITION] += 1
        if site.text_size == 0 or not positions.written[index]:
            continue
        samples, kept = site.samples, np.zeros(len(site.alleles.lengths), np.int64)
        for allele in range(len(kept)):
            kept[allele] = allele
        if not rules.call_genotypes:
            calls.forget_genotypes(samples, False)
        elif len(kept) > 2:
            calls.screen_genotypes(samples, len(kept))
        else:
            ploidy = np.zeros(len(samples.values), np.int32)
            for sample in range(len(ploidy)):
                ploidy[sample] = samples.values[sample, GT] * (samples.values[sample, PL] != ABSENT)
            samples = calls.assign_genotypes(samples, ploidy, site.alleles.lengths, kept)

        at = _put_ids(out, _put_place(out, at, positions, locus), window.text, records, site.starting)
        at = put_text(out, _put_alleles(out, at, site.alleles, kept, 0), b".\t.\t")
        stated, info_at = _stated(window, records, site), at
        for key in layout.info.written[: len(layout.info.written) if len(kept) > 2 else 0]:
            end = put_merged(
                out, _put_key(out, at, at > info_at, layout.info, key), key, layout.medians[key], stated, kept
            )
            at = at if end == ABSENT else end
        if len(kept) == 2 and positions.ends[index] > locus + 1:
            at = put_integer(out, put_text(out, at, b"END="), positions.ends[index] - positions.origin)
        at = put_text(out, at, b".") if at == info_at else at
        at = _put_samples(out, at, window.text, samples, len(kept), layout)
        progress[VARIANTS] += len(site.starting) > 0
    return at


@routine
def _next_site(
    window: Window, records: Records, positions: Positions, layout: Layout, combining: bool, progress: Indices
) -> Site:
    """Bring each file to its record at the next position, merge them, and say how much room the line may need."""
    locus, last = positions.loci[progress[POSITION]], progress[RECORD]
    while last < len(positions.starts) and positions.starts[last] <= locus:
        records.columns[positions.files[last], ROW] += 1
        last += 1
    first = progress[RECORD] = last
    while first and positions.starts[first - 1] == locus:
        first -= 1
    newest, bases = positions.files[first:last], positions.bases[locus - positions.loci[0] :]
    site = merge_site(window, records, newest, locus, bases, layout.info.codes, layout.formats.codes, combining)
    samples, alleles = site.samples, len(site.alleles.lengths)
    numbers = len(samples.values) * (samples.pls.shape[1] + samples.genotypes.shape[1] + alleles)
    numbers += samples.values.size + 2 * len(layout.info.codes) * (alleles + 1)
    names = len(positions.contig) + len(layout.info.names) + len(layout.formats.names)
    progress[NEEDED] = NUMBER_ROOM * numbers + names + site.alleles.begin[-1] + NUMBER_ROOM // 4 * site.text_size
    return site


@routine
def _stated(window: Window, records: Records, site: Site) -> Stated:
    scratch = np.empty(site.text_size + len(records.values), np.float64)
    return Stated(window.text, records.info, site.starting, site.sources, site.depth, scratch)


@leaf
def _put_place(out: Bytes, at: int, positions: Positions, locus: int) -> int:
    at = put_text(out, put_text(out, at, positions.contig), b"\t")
    return put_text(out, put_integer(out, at, locus - positions.origin + 1), b"\t")


@leaf
def _put_ids(out: Bytes, at: int, text: Bytes, records: Records, starting: Ints) -> int:
    """The records' IDs, each once, and joined by commas as in GATK."""
    first = at
    for file in starting:
        id_at = records.columns[file, ID_AT]
        length = skip_to(text, id_at, TAB) - id_at
        known, matched = length == 1 and byte_at(text, id_at) == DOT, 0
        for place in range(first, at):
            if out[place] == COMMA:
                known, matched = known or matched == length, 0
            else:
                matched = (
                    matched + 1 if matched < length and out[place] == byte_at(text, id_at + matched) else length + 1
                )
        if not known:
            at = put_text(out, put_text(out, at, text[id_at : id_at + length]), b",")
    return put_text(out, at, b".\t") if at == first else put_text(out, at - 1, b"\t")


@leaf
def _put_alleles(out: Bytes, at: int, alleles: Alleles, kept: Indices, cut: int) -> int:
    """REF and ALT, without the last `cut` bases of each."""
    for index in range(len(kept)):
        allele = kept[index]
        end = alleles.begin[allele + 1] - (cut if alleles.lengths[allele] > 0 else 0)
        at = put_text(out, at, alleles.letters[alleles.begin[allele] : end])
        out[at], at = COMMA if 0 < index < len(kept) - 1 else TAB, at + 1
    return put_text(out, at, b".\t") if len(kept) == 1 else at


@leaf
def _put_key(out: Bytes, at: int, follows: bool, keys: Keys, key: int) -> int:
    at = put_text(out, at, b";") if follows else at
    return put_text(out, put_text(out, at, keys.names[keys.name_at[key] : keys.name_at[key + 1]]), b"=")


@routine
def _put_samples(out: Bytes, at: int, text: Bytes, samples: Samples, allele_count: int, layout: Layout) -> int:
    """FORMAT, which has the keys that any sample has, and the samples' columns."""
    keys, used, count = layout.formats, np.empty(len(layout.formats.written), np.int64), 0
    for key in keys.written:
        sample = 0
        while sample < len(samples.values) and samples.values[sample, key] == ABSENT:
            sample += 1
        if sample < len(samples.values):
            out[at], used[count], count = COLON if count else TAB, key, count + 1
            at = put_text(out, at + 1, keys.names[keys.name_at[key] : keys.name_at[key + 1]])
    return _put_columns(out, at, text, samples, allele_count, used[1:count], layout.sample_order)


@leaf
def _put_columns(
    out: Bytes, at: int, text: Bytes, samples: Samples, allele_count: int, keys: Indices, order: Indices
) -> int:
    for sample in order:
        ploidy = samples.values[sample, GT]
        for copy in range(ploidy):
            allele = samples.genotypes[sample, copy]
            out[at], out[at + 1] = TAB if copy == 0 else BAR if samples.phased[sample] else SLASH, DOT
            at = at + 2 if allele == NO_CALL else put_integer(out, at + 1, long(allele))
        end = at  # Missing values at the end are left out.
        for key in keys:
            value = samples.values[sample, key]
            out[at], out[at + 1] = COLON, DOT
            if value == ABSENT:
                at += 2
                continue
            if key == PL:
                at = put_ints(out, at + 1, samples.pls[sample, : genotype_count(ploidy, allele_count)])
            elif key == AD:
                at = put_ints(out, at + 1, samples.depths[sample, :allele_count])
            elif key <= fields.MIN_DP or key == fields.RGQ:
                at = put_integer(out, at + 1, min(value, HIGHEST_GQ) if key == GQ else value)
            elif value == calls.BOTH_PHASES:
                at = put_text(out, at + 1, b"1|1")
            else:
                at = put_text(out, at + 1, text[value : skip_to(text, value, COLON)])
            end = at
        at = end
    out[at] = NEWLINE
    return at + 1
