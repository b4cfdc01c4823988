"""What the reads at a site add up to: depths by allele and strand, and tests for bias between REF and ALT reads."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ligate.caller.read_likelihoods import INFORMATIVE
from ligate.caller.sites import BASE_QUALITY, END_DISTANCE, IS_REVERSE, MAPQ, NON_REF, SAMPLE, Site, fill_non_ref
from ligate_sink.jit.kernels import kernel, leaf, routine

_NEITHER, _REF, _ALT = -1, 0, 1
_FEWEST_FOR_NORMAL = 10
_FISHER_TABLE_SIZE = 200


class ReadStatistics(NamedTuple):
    allele_depths: list[list[int]]  # [sample][kept allele]
    strands: list[list[int]]  # [sample]: REF forward, REF reverse, ALT forward, ALT reverse.
    mapq_squares: int
    base_quality_z: float  # NaN where REF or ALT has no read.
    mapq_z: float
    position_z: float


def read_statistics(site: Site, kept: tuple[int, ...]) -> ReadStatistics:
    likelihoods, alleles = site.likelihoods, np.array(kept)
    if site.alleles[-1] == NON_REF and len(kept) < len(site.alleles):
        likelihoods = likelihoods.copy()
        fill_non_ref(likelihoods, alleles[:-1])
    depths, strands = np.zeros((len(site.pls), len(kept)), np.int64), np.zeros((len(site.pls), 4), np.int64)
    sums = _tally(likelihoods, site.features, site.depth, alleles, depths, strands)
    return ReadStatistics(depths.tolist(), strands.tolist(), *sums)


@kernel
def _tally(
    likelihoods: NDArray[np.float64],
    features: NDArray[np.int32],
    depth: int,
    kept: NDArray[np.int64],
    depths: NDArray[np.int64],
    strands: NDArray[np.int64],
) -> tuple[int, float, float, float]:
    """Allele depths weigh the kept alleles against each other; all else weighs them against every candidate."""
    side = np.zeros(len(likelihoods), np.int64)
    for read in range(len(likelihoods)):
        best = 0
        for index in range(1, len(kept)):
            best = index if likelihoods[read, kept[index]] > likelihoods[read, kept[best]] else best
        top, kept_rival, any_rival = likelihoods[read, kept[best]], -math.inf, -math.inf
        for index in range(len(kept)):
            kept_rival = kept_rival if index == best else max(kept_rival, likelihoods[read, kept[index]])
        for allele in range(likelihoods.shape[1]):
            any_rival = any_rival if allele == kept[best] else max(any_rival, likelihoods[read, allele])
        if top - kept_rival > INFORMATIVE:
            depths[features[SAMPLE, read], best] += 1
        side[read] = _NEITHER
        if top - any_rival > INFORMATIVE:
            own = _ALT if best else _REF
            strands[features[SAMPLE, read], 2 * own + features[IS_REVERSE, read]] += 1
            side[read] = own if features[MAPQ, read] else _NEITHER
    squares = 0
    for read in range(depth):
        squares += features[MAPQ, read] * features[MAPQ, read]
    return (
        squares,
        rank_sum_z(features[BASE_QUALITY], side),
        rank_sum_z(features[MAPQ], side),
        rank_sum_z(features[END_DISTANCE], side),
    )


@routine
def rank_sum_z(values: NDArray[np.int32], side: NDArray[np.int64]) -> float:
    """Mann-Whitney z of the ALT reads' values against the REF reads'. Negative values are missing."""
    top = 0
    for read in range(len(side)):
        top = max(top, values[read])
    histogram = np.zeros((top + 1, 2), np.int64)
    alts = refs = 0
    for read in range(len(side)):
        if side[read] != _NEITHER and values[read] >= 0:
            histogram[values[read], side[read]] += 1
            alts, refs = alts + side[read], refs + 1 - side[read]
    if alts == 0 or refs == 0:
        return math.nan
    total, exact = alts + refs, max(alts, refs) < _FEWEST_FOR_NORMAL
    # Ranks are doubled to stay whole. ways[k, s] counts the choices of k reads whose ranks add up to s.
    ways = np.zeros((alts + 1, 2 * total * alts + 1) if exact else (1, 1), np.int64)
    ways[0, 0] = 1
    seen = rank_sum = 0
    ties = 0.0
    for value in range(top + 1):
        tied = histogram[value, _REF] + histogram[value, _ALT]
        rank = 2 * seen + tied + 1
        rank_sum += rank * histogram[value, _ALT]
        ties += (float(tied) * tied - 1) * tied if tied < total else 0.0
        seen += tied
        for _ in range(tied if exact else 0):
            for chosen in range(alts, 0, -1):
                for before in range(ways.shape[1] - rank):
                    ways[chosen, before + rank] += ways[chosen - 1, before]
    if exact:
        below = everything = 0
        for other in range(ways.shape[1]):
            below += ways[alts, other] * (2 if other < rank_sum else 1 if other == rank_sum else 0)
            everything += 2 * ways[alts, other]
        return _normal_quantile(below / everything)
    excess = (rank_sum - alts * (alts + 1) - alts * refs) / 2 + (0.5 if ties else 0.0)
    return excess / math.sqrt(alts * refs / 12 * (total + 1 - ties / (total * (total - 1))))


@leaf
def _normal_quantile(chance: float) -> float:
    """Newton's method, which closes in from 0 without overshooting."""
    z, step = 0.0, 1.0
    while abs(step) > 1e-9:
        step = (chance - math.erfc(-z / math.sqrt(2.0)) / 2) * math.sqrt(2 * math.pi) * math.exp(z * z / 2)
        z += step
    return z


def fisher_strand(table: list[int]) -> float:
    """Phred value of Fisher's two-sided exact test. A large table is scaled down first."""
    total = sum(table)
    if total > 2 * _FISHER_TABLE_SIZE:
        table = [int(cell / (total / _FISHER_TABLE_SIZE)) for cell in table]
    ref_forward, ref_reverse, alt_forward, alt_reverse = table
    refs, alts, forward = ref_forward + ref_reverse, alt_forward + alt_reverse, ref_forward + alt_forward
    # Whole numbers of tables with these margins, so that ties are exact.
    observed = math.comb(refs, ref_forward) * math.comb(alts, alt_forward)
    first = max(0, forward - alts)
    ways, as_extreme = math.comb(refs, first) * math.comb(alts, forward - first), 0
    for cell in range(first, min(refs, forward) + 1):
        if ways <= observed:
            as_extreme += ways
        ways = ways * (refs - cell) * (forward - cell) // ((cell + 1) * (alts - forward + cell + 1))
    return abs(10 * math.log10(as_extreme / math.comb(refs + alts, forward)))


def strand_odds_ratio(table: list[int]) -> float:
    a, b, c, d = table[0] + 1, table[1] + 1, table[2] + 1, table[3] + 1
    ratio = a * d / (b * c)
    return math.log(ratio + 1 / ratio) + math.log(min(a, b) / max(a, b)) - math.log(min(c, d) / max(c, d))
