"""The values of a site's INFO column: merged from the samples' records, or computed from the cohort's genotypes.

Each `put_` function writes one key's value from out[at] on and returns the place after it, or ABSENT if there is none.
"""

import math
from typing import NamedTuple

import numpy as np

from ligate.genotyping import hardy_weinberg
from ligate.genotyping.annotations import fisher_strand, quality_by_depth, strand_odds_ratio, variant_depth
from ligate.genotyping.genotypes import Doubles, Indices, Ints
from ligate.genotyping.text import put_double, put_fixed, put_text
from ligate.joint import fields
from ligate.joint.calls import Call, carries_alt, is_called
from ligate.joint.fields import ABSENT, AD, BAR, COMMA, DP, GQ, GT, PL, SB, SEMICOLON, read_float
from ligate.joint.merging import Samples
from ligate_sink.formats.arrays import Bytes
from ligate_sink.formats.text import byte_at, long, parse_digits, put_integer
from ligate_sink.jit.kernels import leaf, routine

_BIN = 0.1  # of an allele-specific rank sum's histogram
_FEWEST_FOR_FISHER = 3
_LIKELIHOODS = np.append(10 ** (np.arange(3000) / -10), 0)


class Stated(NamedTuple):
    """What the records that start at a site say of it."""

    text: Bytes
    info: Indices  # as in `Records`
    starting: Ints  # as in `Site`
    sources: Indices
    depth: int
    scratch: Doubles  # room for all the values of one key


class Cohort(NamedTuple):
    """Sums over a site's called samples."""

    copies: Indices  # [allele]
    reads: Indices  # [allele]: AD
    carrier_reads: Indices  # [allele]: AD of the samples that have two ALT reads and an ALT in their genotype
    hets: Doubles  # [allele]: the expected number of diploid samples with one copy
    expected_copies: Doubles  # [allele]: in the diploid samples
    numbers: Doubles  # by INFO key: its one value or minus infinity for none, or else what its values are divided by
    diploids: int


@leaf
def put_merged(out: Bytes, at: int, key: int, median: int, stated: Stated, kept: Indices) -> int:
    """The value as a combined gVCF has it: a sum for each allele, or the samples' median."""
    if key == fields.INFO_DP:
        return put_integer(out, at, stated.depth) if stated.depth else ABSENT
    if not _is_stated(stated, key):
        return ABSENT
    if key == fields.RAW_MQ:
        squares, reads = _sum_pairs(stated, key, ABSENT)
        return put_integer(out, put_text(out, put_integer(out, at, squares), b","), reads)
    if fields.AS_RAW_MQ <= key < fields.MQ:
        for index in range(len(kept)):
            at = put_text(out, at, b"|") if index else at
            if key >= fields.AS_RAW_RANK_SUMS:
                at = _put_histogram(out, at, stated.scratch[: _sort_bins(stated, key, kept[index])])
                continue
            first, second = _sum_pairs(stated, key, kept[index])
            at = (
                put_text(out, put_integer(out, at, first), b".00")
                if key == fields.AS_RAW_MQ
                else put_integer(out, at, first)
            )
            at = put_integer(out, put_text(out, at, b","), second) if key == fields.AS_SB_TABLE else at
        return at
    count = 0
    for file in stated.starting:
        place = stated.info[file, key] if median != fields.NO_MEDIAN else ABSENT
        while place != ABSENT and count < len(stated.scratch):
            stated.scratch[count], place = read_float(stated.text, place)
            count += not math.isnan(stated.scratch[count])
            place = place + 1 if byte_at(stated.text, place) == COMMA else ABSENT
    if count == 0:
        return ABSENT
    _sort(stated.scratch[:count])
    middle = stated.scratch[count // 2]
    return put_integer(out, at, int(middle)) if median == fields.INTEGER_MEDIAN else put_double(out, at, middle)


@leaf
def put_called(
    out: Bytes, at: int, key: int, stated: Stated, call: Call, cohort: Cohort, polymorphic: bool, draw: int
) -> int:
    """The value as genotyping gives it. Most keys have one only if the site is `polymorphic` in the samples."""
    kept, total = call.kept, int(cohort.numbers[fields.MLEAF if key == fields.MLEAF else fields.AN])
    if key == fields.MQ and _is_stated(stated, fields.RAW_MQ):
        squares, reads = _sum_pairs(stated, fields.RAW_MQ, ABSENT)
        return put_fixed(out, at, math.sqrt(np.float64(squares) / reads), 2)
    if key == fields.AN and polymorphic:
        return put_integer(out, at, total)
    if fields.QD <= key <= fields.INBREEDING and polymorphic and cohort.numbers[key] != -math.inf:
        value = quality_by_depth(call.qual, int(cohort.numbers[key]), draw) if key == fields.QD else cohort.numbers[key]
        return put_fixed(out, at, value, 2 if key == fields.QD else 3 if key <= fields.SOR else 4)
    if key == fields.MLEAC or key == fields.MLEAF:
        at = put_text(out, at, b".") if len(kept) == 1 else at
    elif len(kept) == 1 or not _has_allele_values(key, stated, cohort, polymorphic):
        return ABSENT
    for index in range(1, len(kept)):
        at = put_text(out, at, b",") if index > 1 else at
        copies = cohort.copies[index] if key == fields.AC or key == fields.AF else int(call.counts[index] + 0.5)
        if key == fields.AC or key == fields.MLEAC:
            at = put_integer(out, at, copies)
        elif key == fields.AF or key == fields.MLEAF:
            at = put_double(out, at, 1.0 if copies > total else np.float64(copies) / total)
        else:
            at = _put_allele_value(out, at, key, stated, call, cohort, index, draw)
    return at


@leaf
def _has_allele_values(key: int, stated: Stated, cohort: Cohort, polymorphic: bool) -> bool:
    if key >= fields.AS_RANK_SUMS:
        raw = key - fields.AS_RANK_SUMS + fields.AS_RAW_RANK_SUMS
        return raw < fields.MQ and _is_stated(stated, raw)
    if key == fields.AS_INBREEDING:
        return polymorphic and cohort.diploids >= hardy_weinberg.FEWEST_FOR_INBREEDING
    if key == fields.AS_QD:
        return bool(cohort.numbers[key] > 0)
    if key >= fields.AS_MQ:
        return _is_stated(stated, fields.AS_RAW_MQ if key == fields.AS_MQ else fields.AS_SB_TABLE)
    return polymorphic and (key == fields.AC or key == fields.AF)


@leaf
def _put_allele_value(
    out: Bytes, at: int, key: int, stated: Stated, call: Call, cohort: Cohort, index: int, draw: int
) -> int:
    allele, decimals = call.kept[index], 3
    if key == fields.AS_MQ:
        squares = np.float64(_sum_pairs(stated, fields.AS_RAW_MQ, allele)[0])
        value, decimals = math.sqrt(squares / cohort.reads[index]), 2
    elif key == fields.AS_FS or key == fields.AS_SOR:
        ref_forward, ref_reverse = _sum_pairs(stated, fields.AS_SB_TABLE, 0)
        forward, reverse = _sum_pairs(stated, fields.AS_SB_TABLE, allele)
        value = strand_odds_ratio(ref_forward, ref_reverse, forward, reverse)
        value = fisher_strand(ref_forward, ref_reverse, forward, reverse) if key == fields.AS_FS else value
    elif key == fields.AS_QD:
        qual, depth = math.floor(-10 * call.log10_absent[index] + 0.5), cohort.carrier_reads[0]
        draw = draw * (2 * index - 1) & 0xFFFFFFFF
        value, decimals = quality_by_depth(float(qual), depth + cohort.carrier_reads[index], draw), 2
    elif key == fields.AS_INBREEDING:
        copies = 2 * cohort.diploids if len(call.kept) == 2 else cohort.numbers[fields.AN]
        frequency = cohort.expected_copies[index] / copies
        value, decimals = 1 - cohort.hets[index] / (2 * frequency * (1 - frequency) * cohort.diploids), 4
    else:
        bins = stated.scratch[: _sort_bins(stated, key - fields.AS_RANK_SUMS + fields.AS_RAW_RANK_SUMS, allele)]
        if len(bins) == 0:
            return put_text(out, at, b".")
        value = (bins[(len(bins) - 1) // 2] + bins[len(bins) // 2]) / 2 * _BIN
    return put_fixed(out, at, value, decimals)


@routine
def sum_samples(text: Bytes, samples: Samples, allele_count: int, allele_specific: bool) -> Cohort:
    total = len(samples.values)
    whole, real = np.zeros((3, allele_count), np.int64), np.zeros((2, allele_count), np.float64)
    numbers = np.zeros(fields.AS_RANK_SUMS, np.float64)
    carriers, depths, ploidy = np.zeros(total, np.uint8), np.zeros(total, np.int32), np.zeros(total, np.int32)
    _count_alleles(samples, whole, numbers, carriers, depths)
    depth = variant_depth(carriers, samples.depths, depths)
    numbers[fields.QD] = depth if depth else -math.inf
    _test_strands(text, samples.values, np.zeros((3, 4), np.int32), numbers)
    diploids = _test_heterozygosity(samples, allele_count, ploidy, numbers)
    if allele_specific:
        _expect_copies(samples, real[0], real[1])
    return Cohort(whole[0], whole[1], whole[2], real[0], real[1], numbers, diploids)


@leaf
def _count_alleles(samples: Samples, sums: Indices, numbers: Doubles, carriers: Bytes, depths: Ints) -> None:
    for sample in range(len(samples.values)):
        carriers[sample], depths[sample] = carries_alt(samples, sample), max(samples.values[sample, DP], 0)
        for copy in range(samples.values[sample, GT]):
            if samples.genotypes[sample, copy] >= 0:
                sums[0, samples.genotypes[sample, copy]] += 1
                numbers[fields.AN] += 1
        if samples.values[sample, AD] != ABSENT:
            numbers[fields.AS_QD], alt_reads = 1, 0
            for allele in range(1, sums.shape[1]):
                alt_reads += samples.depths[sample, allele]
            for allele in range(sums.shape[1]):
                sums[1, allele] += samples.depths[sample, allele]
                sums[2, allele] += samples.depths[sample, allele] if carriers[sample] and alt_reads > 1 else 0


@leaf
def _test_strands(text: Bytes, values: Indices, tables: Ints, numbers: Doubles) -> None:
    own, pooled, well_covered = tables[0], tables[1], tables[2]
    numbers[fields.FS] = numbers[fields.SOR] = -math.inf
    stated = False
    for sample in range(len(values)):
        if values[sample, SB] != ABSENT and fields.read_counts(text, values[sample, SB], own) == len(own):
            stated, enough = True, long(own[0]) + own[1] + own[2] + own[3] >= _FEWEST_FOR_FISHER
            for cell in range(len(own)):
                pooled[cell], well_covered[cell] = pooled[cell] + own[cell], well_covered[cell] + own[cell] * enough
    if stated:
        a, b, c, d = long(pooled[0]), long(pooled[1]), long(pooled[2]), long(pooled[3])
        numbers[fields.SOR] = strand_odds_ratio(a, b, c, d)
        a, b = long(well_covered[0]), long(well_covered[1])
        numbers[fields.FS] = fisher_strand(a, b, long(well_covered[2]), long(well_covered[3]))


@leaf
def _test_heterozygosity(samples: Samples, allele_count: int, ploidy: Ints, numbers: Doubles) -> int:
    """Returns the number of called diploid samples. One without PLs is heterozygous with the chance that GQ gives."""
    diploids = with_pls = without_pls = 0
    doubt = 0.0
    for sample in range(len(ploidy)):
        if samples.values[sample, GT] == 2:
            if samples.values[sample, PL] != ABSENT:
                ploidy[sample], with_pls, diploids = 2, with_pls + 1, diploids + is_called(samples, sample)
            elif is_called(samples, sample) and samples.values[sample, GQ] != ABSENT:
                without_pls += 1
                doubt += _LIKELIHOODS[min(samples.values[sample, GQ], len(_LIKELIHOODS) - 1)]
    numbers[fields.EXCESS_HET] = numbers[fields.INBREEDING] = -math.inf
    if diploids + without_pls:
        refs, hets, alts = hardy_weinberg.count_genotypes(samples.pls, ploidy, allele_count, True)
        numbers[fields.EXCESS_HET] = hardy_weinberg.excess_het(refs + without_pls, hets, alts)
    if with_pls + without_pls >= hardy_weinberg.FEWEST_FOR_INBREEDING:
        refs, hets, alts = hardy_weinberg.count_genotypes(samples.pls, ploidy, allele_count, False)
        refs, hets = refs + without_pls - doubt, hets + doubt
        numbers[fields.INBREEDING] = hardy_weinberg.inbreeding_coefficient(refs, hets, alts, with_pls + without_pls)
    return diploids + without_pls


@leaf
def _expect_copies(samples: Samples, hets: Doubles, copies: Doubles) -> None:
    last = len(_LIKELIHOODS) - 1
    for sample in range(len(samples.values)):
        has_likelihoods = samples.values[sample, PL] != ABSENT or samples.values[sample, GQ] != ABSENT
        if samples.values[sample, GT] == 2 and is_called(samples, sample) and has_likelihoods:
            total, index = 0.0, 0
            for genotype in range(len(hets) * (len(hets) + 1) // 2):
                total += _LIKELIHOODS[min(samples.pls[sample, genotype], last)]
            for second in range(len(hets)):
                for first in range(second + 1):
                    chance, index = _LIKELIHOODS[min(samples.pls[sample, index], last)] / total, index + 1
                    copies[first] += chance
                    copies[second] += chance
                    hets[first] += chance * (first != second)
                    hets[second] += chance * (first != second)


@leaf
def _is_stated(stated: Stated, key: int) -> bool:
    for file in stated.starting:
        if stated.info[file, key] != ABSENT:
            return True
    return False


@leaf
def _allele_value(stated: Stated, file: int, key: int, allele: int) -> int:
    """Where a record's value for one of the site's alleles starts, or its whole value for the allele ABSENT."""
    at: int = stated.info[file, key]
    if at == ABSENT or allele == ABSENT:
        return at
    bars = stated.sources[file, allele]
    while bars > 0 and byte_at(stated.text, at) != SEMICOLON and byte_at(stated.text, at) > fields.NEWLINE:
        bars, at = bars - (byte_at(stated.text, at) == BAR), at + 1
    return at if bars == 0 else ABSENT


@leaf
def _sum_pairs(stated: Stated, key: int, allele: int) -> tuple[int, int]:
    """The sums of the records' first and second numbers."""
    first = second = 0
    for file in stated.starting:
        at = _allele_value(stated, file, key, allele)
        if at != ABSENT:
            value, at = parse_digits(stated.text, at)
            first += value
            second += parse_digits(stated.text, at + 1)[0] if byte_at(stated.text, at) == COMMA else 0
    return first, second


@leaf
def _sort_bins(stated: Stated, key: int, allele: int) -> int:
    """Put all samples' rank sums of an allele in `scratch`, as bins. A record lists pairs of value and count."""
    text, count = stated.text, 0
    for file in stated.starting:
        at = _allele_value(stated, file, key, allele)
        while at != ABSENT:
            value, at = read_float(text, at)
            if math.isnan(value) or byte_at(text, at) != COMMA:
                break
            times, at = parse_digits(text, at + 1)
            for _ in range(min(times, len(stated.scratch) - count)):
                stated.scratch[count], count = math.floor((value + _BIN / 100) / _BIN), count + 1
            at = at + 1 if byte_at(text, at) == COMMA else ABSENT
    _sort(stated.scratch[:count])
    return count


@leaf
def _put_histogram(out: Bytes, at: int, bins: Doubles) -> int:
    first = 0
    for index in range(1, len(bins) + 1):
        if index == len(bins) or bins[index] != bins[first]:
            at = put_fixed(out, put_text(out, at, b",") if first else at, bins[first] * _BIN, 1)
            at, first = put_integer(out, put_text(out, at, b","), index - first), index
    return at


@leaf
def _sort(values: Doubles) -> None:
    """Shell's sort. Numba's own allocates, and takes seconds to compile."""
    gap = len(values)
    while gap > 1:
        gap = gap // 3 + 1 if gap > 2 else 1
        for index in range(gap, len(values)):
            value, place = values[index], index
            while place >= gap and values[place - gap] > value:
                values[place], place = values[place - gap], place - gap
            values[place] = value
