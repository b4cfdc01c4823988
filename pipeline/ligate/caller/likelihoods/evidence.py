"""What the reads near each site say of its alleles, and the genotype likelihoods that follow."""

import math
from typing import NamedTuple

import numpy as np

from ligate.caller.active_regions.clipped_read import DISCARDED, EVIDENCE, NOT_COVERED, Read, RegionReads, offset_at
from ligate.caller.likelihoods.contamination import drop_contaminants
from ligate.caller.likelihoods.read_likelihoods import ReadLikelihoods
from ligate.caller.likelihoods.sites import ABSENT, Sites
from ligate.caller.sequences.arrays import Cigar, Record, Records, fields
from ligate.caller.sequences.simd import copy
from ligate.genotyping.alleles import NON_REF
from ligate.genotyping.genotypes import Doubles, Ints, genotype_count, read_pls
from ligate.reads.cigar import INSERTION
from ligate.reads.flags import REVERSE
from ligate_sink.formats.arrays import Bytes
from ligate_sink.jit.kernels import kernel, leaf, leaf_kernel

# A site's reads are the rows of `features` from `first_read` on: `evidence` of them, and then those that were set
# aside, which make up `depth`. Its likelihoods are [read, allele], and its PLs are [sample, genotype].
PILE = fields("first_read", "evidence", "depth", "likelihoods_at", "pls_at", "genotypes")
# The columns of `features`. BASE_QUALITY and END_DISTANCE may be NOT_COVERED. ROW is the read's in the region's table.
BASE_QUALITY, CLIPPED, MAPQ, END_DISTANCE, SAMPLE, IS_REVERSE, ROW = range(7)

_OVERLAP_MARGIN = 2


class SiteEvidence(NamedTuple):
    piles: Records  # A PILE for each site.
    features: Ints
    likelihoods: Doubles  # log10
    pls: Ints


def weigh_sites(
    sites: Sites, reads: RegionReads, scored: ReadLikelihoods, sample_count: int, contamination: float
) -> SiteEvidence:
    """A read's likelihood for an allele is its best on the haplotypes that carry it."""
    alleles, depths = (
        sites.table["last_allele"] - sites.table["first_allele"],
        np.diff(reads.edges)[sites.table["region"]],
    )
    piles, features = np.empty(len(sites.table), PILE), np.empty((depths.sum(), ROW + 1), np.int32)
    likelihoods = np.empty((depths * alleles).sum())
    rows, values, genotypes = _gather(sites, reads, scored, sample_count, piles, features, likelihoods)
    evidence = SiteEvidence(piles, features[:rows], likelihoods[:values], np.empty(genotypes, np.int32))
    owners = evidence.features[:, SAMPLE].copy()
    if contamination:
        drop_contaminants(sites, piles, evidence.likelihoods, sample_count, float(contamination), owners)
    _fill_pls(sites, owners, sample_count, evidence)
    return evidence


@leaf_kernel
def _gather(
    sites: Sites,
    reads: RegionReads,
    scored: ReadLikelihoods,
    sample_count: int,
    piles: Records,
    features: Ints,
    likelihoods: Doubles,
) -> tuple[int, int, int]:
    """Returns how many rows of features, likelihoods and PLs there are."""
    row = at = pls_at = 0
    for index in range(len(piles)):
        site, pile = sites.table[index], piles[index]
        group, alleles = scored.groups[site.region], site.last_allele - site.first_allele
        pile.first_read, pile.evidence, pile.likelihoods_at, pile.pls_at = row, 0, at, pls_at
        pile.genotypes = genotype_count(site.ploidy, alleles)
        for number in range(reads.edges[site.region], reads.edges[site.region + 1]):
            read = reads.table[number]
            if (
                read.role == DISCARDED
                or read.end <= site.start - _OVERLAP_MARGIN
                or read.start >= site.end + _OVERLAP_MARGIN
            ):
                continue
            features[row, SAMPLE], features[row, MAPQ], features[row, ROW] = read.sample, read.mapq, number
            features[row, IS_REVERSE] = read.flag & REVERSE != 0
            features[row, CLIPPED] = read.clipped_left + read.clipped_right
            features[row, BASE_QUALITY], features[row, END_DISTANCE] = _describe(read, reads.quals, reads.cigar, site)
            row, pile.evidence = row + 1, pile.evidence + (read.role == EVIDENCE)
        own = likelihoods[at : at + pile.evidence * alleles]
        for unset in range(len(own)):
            own[unset] = -math.inf
        for haplotype in range(site.last_carrier - site.first_carrier):
            allele = sites.carriers[site.first_carrier + haplotype].allele
            shift = group.at + haplotype * (group.last_read - group.first_read) - group.first_read
            for rank in range(0 if allele == ABSENT else pile.evidence):
                cell, value = (
                    np.uint64(rank * alleles + allele),
                    np.uint64(shift + features[pile.first_read + rank, ROW]),
                )
                own[cell] = max(own[cell], scored.values[value])
        at += len(own)
        pile.depth, pls_at = row - pile.first_read, pls_at + sample_count * pile.genotypes
    return row, at, pls_at


@leaf
def _describe(read: Read, quals: Bytes, cigar: Cigar, site: Record) -> tuple[int, int]:
    """The base quality at the site, and its distance from the nearer end of the read as it was sequenced."""
    offset, deleted = offset_at(read, cigar, site.start)
    if offset == NOT_COVERED:
        starts_inside = read.start == site.end and cigar[read.cigar_begin] & 15 == INSERTION
        return NOT_COVERED, 0 if starts_inside else NOT_COVERED
    distance = min(read.clipped_left + offset, read.clipped_right + read.stop - read.begin - 1 - offset)
    return NOT_COVERED if deleted else int(np.int64(quals[read.begin + offset])), distance


@kernel
def _fill_pls(sites: Sites, owners: Ints, sample_count: int, evidence: SiteEvidence) -> None:
    lower = np.empty(len(sites.alleles), np.float64)
    for index in range(len(sites.table)):
        site, pile = sites.table[index], evidence.piles[index]
        alleles = site.last_allele - site.first_allele
        own = evidence.likelihoods[pile.likelihoods_at : pile.likelihoods_at + pile.evidence * alleles].reshape(
            pile.evidence, alleles
        )
        for read in range(pile.evidence if sites.alleles[site.last_allele - 1].length == NON_REF else 0):
            copy(lower, 0, own[read], 0, alleles - 1)
            own[read, alleles - 1] = non_ref_likelihood(own[read], lower[: alleles - 1])
        pls = read_pls(own, owners[pile.first_read :], sample_count, site.ploidy)
        copy(evidence.pls, pile.pls_at, pls, 0, pls.size)


@leaf
def non_ref_likelihood(likelihoods: Doubles, considered: Doubles) -> float:
    """The last allele stands for any other. It gets the median of the considered likelihoods that are below a read's
    best, which are sorted in place."""
    best, count = -math.inf, 0
    for allele in range(len(likelihoods) - 1):
        best = max(best, likelihoods[allele])
    for index in range(len(considered)):
        value, at = considered[index], count
        if value < best:
            while at > 0 and considered[at - 1] > value:
                considered[at], at = considered[at - 1], at - 1
            considered[at], count = value, count + 1
    return (considered[(count - 1) // 2] + considered[count // 2]) / 2 if count else best
