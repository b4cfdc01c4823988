"""The values of each call's INFO fields, in the table that `info_fields` describes."""

import math

import numpy as np

from ligate.caller.likelihoods.evidence import BASE_QUALITY, CLIPPED, END_DISTANCE, MAPQ, SAMPLE, SiteEvidence
from ligate.caller.likelihoods.sites import ABSENT, Sites
from ligate.caller.sequences.arrays import Records
from ligate.caller.vcf.calls import NO_CALL, Calls, put_alleles
from ligate.caller.vcf.info_fields import BLANK, COLUMN_COUNT, COLUMN_OF, OMITTED, InfoField
from ligate.caller.vcf.read_counts import ReadCounts
from ligate.genotyping.annotations import (
    fisher_strand,
    quality_by_depth,
    rank_sum_z,
    site_draw,
    strand_odds_ratio,
    variant_depth,
)
from ligate.genotyping.genotypes import Doubles, Indices, Ints, fill_genotype, genotype_count
from ligate.genotyping.hardy_weinberg import FEWEST_FOR_INBREEDING, count_genotypes, excess_het, inbreeding_coefficient
from ligate_sink.formats.text import long
from ligate_sink.jit.kernels import kernel, leaf_kernel

_AC, _AF, _AN, _MLEAC, _MLEAF = (COLUMN_OF[key] for key in ("AC", "AF", "AN", "MLEAC", "MLEAF"))
_DP, _MQ, _MQ0, _RAW_MQ, _AS_MQ = (COLUMN_OF[key] for key in ("DP", "MQ", "MQ0", "RAW_MQandDP", "AS_RAW_MQ"))
_FS, _SOR, _AS_STRANDS, _QD = (COLUMN_OF[key] for key in ("FS", "SOR", "AS_SB_TABLE", "QD"))
_EXCESS_HET, _INBREEDING = COLUMN_OF["ExcessHet"], COLUMN_OF["InbreedingCoeff"]
_RANKED = {"BaseQ": BASE_QUALITY, "Clipping": CLIPPED, "MQ": MAPQ, "ReadPos": END_DISTANCE}
_FEWEST_FOR_STRANDS = 3  # A sample with fewer reads is left out of FS and AS_SB_TABLE.
_BIN, _BIN_MARGIN = 0.1, 0.001  # Of the histograms of allele-specific rank sums.


def annotate(
    sites: Sites, evidence: SiteEvidence, calls: Calls, counts: ReadCounts, fields: list[InfoField], has_depths: bool
) -> Doubles:
    """`has_depths` says whether AD is written, which QD then goes by."""
    values = np.full((len(sites.alleles), COLUMN_COUNT), OMITTED)
    _count_alleles(sites.table, evidence, calls, values)
    _weigh_mapping(sites.table, evidence, calls.table, counts.among_all, values)
    _weigh_strands(sites.table, calls.table, counts.strands, values)
    if any(field.key == "QD" for field in fields):
        _divide_by_depth(sites, evidence, calls, counts.depths * has_depths, values)
    tests = [
        (
            _RANKED[field.key.removeprefix("AS_RAW_").removesuffix("RankSum")],
            COLUMN_OF[field.key],
            field.key.startswith("AS_"),
        )
        for field in fields
        if field.key.endswith("RankSum")
    ]
    supported = np.where(evidence.features[:, MAPQ] > 0, counts.among_all, ABSENT)
    columns = np.ascontiguousarray(evidence.features.T)
    _test_ranks(
        sites.table, evidence.piles, calls.table, columns, supported, np.array(tests, np.int64).reshape(-1, 3), values
    )
    return values


@kernel
def _count_alleles(sites: Records, evidence: SiteEvidence, calls: Calls, values: Doubles) -> None:
    """All that follows from the genotypes."""
    samples = calls.genotypes.shape[1]
    ploidy = np.zeros(samples, np.int32)
    for index in range(len(sites)):
        site, kept, total = sites[index], calls.table[index].kept, 0
        own, genotype, copies = values[site.first_allele :], np.zeros(site.ploidy, np.int64), np.zeros(kept, np.int64)
        for sample in range(samples):
            ploidy[sample] = site.ploidy
            if calls.genotypes[index, sample] != NO_CALL:
                fill_genotype(long(calls.genotypes[index, sample]), genotype)
                for place in range(site.ploidy):
                    copies[genotype[place]], total = copies[genotype[place]] + 1, total + 1
        for rank in range(1, kept):
            own[rank, _MLEAC] = likeliest = calls.likeliest_counts[site.first_allele + rank]
            own[rank, _MLEAF] = 1.0 if likeliest > total else likeliest / total
            if total:
                own[rank, _AC], own[rank, _AF] = copies[rank], copies[rank] / total
        if total:
            own[0, _AN] = total
        if site.ploidy == 2 and kept > 1:
            at, count = evidence.piles[index].pls_at, genotype_count(site.ploidy, kept)
            pls = calls.pls[at : at + samples * count].reshape(samples, count)
            if total:
                own[0, _EXCESS_HET] = excess_het(*count_genotypes(pls, ploidy, kept, True))
            if samples >= FEWEST_FOR_INBREEDING:
                refs, hets, alts = count_genotypes(pls, ploidy, kept, False)
                own[0, _INBREEDING] = inbreeding_coefficient(refs, hets, alts, samples)


@leaf_kernel
def _weigh_mapping(sites: Records, evidence: SiteEvidence, calls: Records, supported: Indices, values: Doubles) -> None:
    """Depth and mapping quality count every read at the site, also those that are set aside."""
    for index in range(len(sites)):
        pile, first, squares, zeros = evidence.piles[index], sites[index].first_allele, 0, 0
        for rank in range(calls[index].kept):
            values[first + rank, _AS_MQ] = 0
        for row in range(pile.first_read, pile.first_read + pile.depth):
            square = evidence.features[row, MAPQ] * evidence.features[row, MAPQ]
            squares, zeros = squares + square, zeros + (square == 0)
            if supported[row] != ABSENT:
                values[first + supported[row], _AS_MQ] += square
        if calls[index].kept > 1:
            values[first, _MQ0] = zeros
        if pile.depth:
            values[first, _DP] = values[first, _RAW_MQ + 1] = pile.depth
            values[first, _RAW_MQ], values[first, _MQ] = squares, math.sqrt(squares / pile.depth)


@kernel
def _weigh_strands(sites: Records, calls: Records, strands: Ints, values: Doubles) -> None:
    for index in range(len(sites)):
        first, kept = sites[index].first_allele, calls[index].kept
        # REF forward, REF reverse, ALT forward, ALT reverse: of all samples, and of those with enough reads.
        tables = np.zeros((2, 4), np.int64)
        for row in range(first, first + kept):
            values[row, _AS_STRANDS] = values[row, _AS_STRANDS + 1] = 0
        for sample in range(strands.shape[1]):
            total = 0
            for row in range(first, first + kept):
                total += strands[row, sample, 0] + strands[row, sample, 1]
            for cell in range(2 * kept):
                row, strand = first + cell // 2, cell % 2
                tables[0, min(cell, 2 + strand)] += strands[row, sample, strand]
                if total >= _FEWEST_FOR_STRANDS:
                    tables[1, min(cell, 2 + strand)] += strands[row, sample, strand]
                    values[row, _AS_STRANDS + strand] += strands[row, sample, strand]
        if kept > 1:
            values[first, _SOR] = strand_odds_ratio(tables[0, 0], tables[0, 1], tables[0, 2], tables[0, 3])
            values[first, _FS] = fisher_strand(tables[1, 0], tables[1, 1], tables[1, 2], tables[1, 3])


@kernel
def _divide_by_depth(sites: Sites, evidence: SiteEvidence, calls: Calls, allele_depths: Ints, values: Doubles) -> None:
    samples = calls.genotypes.shape[1]
    carries_alt, text = np.zeros(samples, np.uint8), np.zeros(len(sites.letters) + len(sites.alleles) + 1, np.uint8)
    for index in range(len(sites.table)):
        site, pile, call = sites.table[index], evidence.piles[index], calls.table[index]
        depths = np.zeros(samples, np.int32)
        for sample in range(samples):
            carries_alt[sample] = calls.genotypes[index, sample] > 0
        for row in range(pile.first_read, pile.first_read + pile.depth):
            depths[evidence.features[row, SAMPLE]] += 1
        own = allele_depths[site.first_allele : site.first_allele + call.kept]
        depth = variant_depth(carries_alt, own.T, depths)
        if depth:
            draw = site_draw(site.start, text[: put_alleles(text, 0, sites, calls, index)])
            values[site.first_allele, _QD] = quality_by_depth(call.qual, depth, draw)


@kernel
def _test_ranks(
    sites: Records, piles: Records, calls: Records, features: Ints, supported: Indices, tests: Indices, values: Doubles
) -> None:
    """A test is a feature, a column of `values`, and whether it is for each allele apart. Those are binned."""
    for index in range(len(sites)):
        first, rows = (
            sites[index].first_allele,
            slice(piles[index].first_read, piles[index].first_read + piles[index].evidence),
        )
        for test in range(len(tests) if calls[index].written else 0):
            own, alleles, column, by_allele = (
                features[tests[test, 0]][rows],
                supported[rows],
                tests[test, 1],
                tests[test, 2],
            )
            has_refs = False
            for read in range(len(own)):
                has_refs |= alleles[read] == 0 and own[read] >= 0
            for rank in range(by_allele, calls[index].kept if by_allele else 1):
                z = rank_sum_z(own, alleles, rank) if has_refs else math.nan
                if not by_allele:
                    values[first, column] = OMITTED if math.isnan(z) else z
                elif math.isnan(z):
                    values[first + rank, column] = z if has_refs else BLANK
                else:
                    values[first + rank, column] = math.floor((z + _BIN_MARGIN) / _BIN) * _BIN
                    values[first + rank, column + 1] = 1
            if by_allele:
                values[first, column] = BLANK
