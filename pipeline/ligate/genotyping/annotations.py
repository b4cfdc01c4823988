"""Site annotations that filters work on: strand bias (FS, SOR), quality by depth (QD) and the rank-sum tests."""

import math

import numpy as np

from ligate.genotyping.genotypes import Indices, Ints
from ligate_sink.formats.arrays import Bytes
from ligate_sink.jit.kernels import leaf, routine

HIGHEST_QD = 35

_FISHER_TABLE_SIZE = 200
_FISHER_TIE = 1e-6
_FEWEST_FOR_NORMAL = 10
_TAB, _COMMA, _ZERO = b"\t,0"


@leaf
def fisher_strand(ref_forward: int, ref_reverse: int, alt_forward: int, alt_reverse: int) -> float:
    """Phred value of Fisher's two-sided exact test. A large table is scaled down first."""
    total = ref_forward + ref_reverse + alt_forward + alt_reverse
    scale = total / _FISHER_TABLE_SIZE if total > 2 * _FISHER_TABLE_SIZE else 1.0
    a, b, c, d = int(ref_forward / scale), int(ref_reverse / scale), int(alt_forward / scale), int(alt_reverse / scale)
    refs, alts, forward = a + b, c + d, a + c
    # The first round finds the weight of the observed table and of all with its margins; the second, of the extreme.
    everything = extreme = limit = 0.0
    for _ in range(2):
        weight, observed, everything, extreme = 1.0, 1.0, 0.0, 0.0
        for cell in range(max(0, forward - alts), min(refs, forward) + 1):
            observed = weight if cell == a else observed
            everything, extreme = everything + weight, extreme + weight * (weight <= limit)
            weight *= (refs - cell) * (forward - cell) / ((cell + 1) * (alts - forward + cell + 1))
        limit = observed * (everything / observed) ** _FISHER_TIE
    return abs(10 * math.log10(extreme / everything))


@leaf
def strand_odds_ratio(ref_forward: int, ref_reverse: int, alt_forward: int, alt_reverse: int) -> float:
    a, b, c, d = ref_forward + 1.0, ref_reverse + 1.0, alt_forward + 1.0, alt_reverse + 1.0
    ratio = a * d / (b * c)
    return math.log(ratio + 1 / ratio) + math.log(min(a, b) / max(a, b)) - math.log(min(c, d) / max(c, d))


@leaf
def variant_depth(carries_alt: Bytes, allele_depths: Ints, depths: Ints) -> int:
    """QD's divisor: the depth of the samples that carry an ALT, or of those with two ALT reads if there are any.

    `allele_depths` is [sample, allele]. A sample with none counts with its `depths`.
    """
    depth = well_supported = 0
    for sample in range(len(carries_alt)):
        if carries_alt[sample]:
            informative = 0
            for allele in range(allele_depths.shape[1]):
                informative += allele_depths[sample, allele]
            well_supported += informative if informative - allele_depths[sample, 0] > 1 else 0
            depth += informative if informative else depths[sample]
    return well_supported if well_supported else depth


@leaf
def quality_by_depth(qual: float, depth: int, draw: int) -> float:
    """GATK replaces a high QD by a random one around 30, which filters are tuned to. Ours comes from `site_draw`."""
    if qual / depth < HIGHEST_QD:
        return qual / depth
    radius = math.sqrt(-2 * math.log(((draw >> 16 & 65535) + 1) / 65536))
    return 30 + 3 * radius * math.cos(2 * math.pi * (draw & 65535) / 65536)


@leaf
def site_draw(position: int, alleles: Bytes) -> int:
    """32 random bits that depend on a site alone: the CRC-32 of `1234 ['A', 'C']`.

    `position` is 0-based, and `alleles` is the text of the REF and ALT columns.
    """
    state, unit = 0xFFFFFFFF, 1
    while unit * 10 <= position:
        unit *= 10
    while unit:
        state, unit = _crc(state, _ZERO + position // unit % 10), unit // 10
    for letter in b" ['":
        state = _crc(state, letter)
    for index in range(len(alleles)):
        if alleles[index] == _TAB or alleles[index] == _COMMA:
            for letter in b"', '":
                state = _crc(state, letter)
        else:
            state = _crc(state, alleles[index])
    for letter in b"']":
        state = _crc(state, letter)
    return state ^ 0xFFFFFFFF


@leaf
def _crc(state: int, byte: int) -> int:
    state ^= byte
    for _ in range(8):
        state = state >> 1 ^ 0xEDB88320 * (state & 1)
    return state


@routine
def rank_sum_z(values: Ints, allele: Indices, alt: int) -> float:
    """Mann-Whitney z of the values of ALT reads against those of REF reads; NaN if either has none.

    Read r supports allele[r]. ALT reads are those of allele `alt`, or of any ALT if that is 0. Negative values are
    missing, and so are negative alleles.
    """
    top = 0
    for read in range(len(allele)):
        top = max(top, values[read])
    histogram = np.zeros((top + 1, 2), np.int64)
    alts = refs = 0
    for read in range(len(allele)):
        if values[read] >= 0 and allele[read] >= 0 and (alt == 0 or allele[read] == 0 or allele[read] == alt):
            side = min(allele[read], 1)
            histogram[values[read], side] += 1
            alts, refs = alts + side, refs + 1 - side
    if alts == 0 or refs == 0:
        return math.nan
    total, exact = alts + refs, max(alts, refs) < _FEWEST_FOR_NORMAL
    # Ranks are doubled to stay whole. ways[k, s] counts the choices of k reads whose ranks add up to s.
    ways = np.zeros((alts + 1, 2 * total * alts + 1) if exact else (1, 1), np.int64)
    ways[0, 0] = 1
    seen = rank_sum = 0
    ties = 0.0
    for value in range(top + 1):
        tied = histogram[value, 0] + histogram[value, 1]
        rank = 2 * seen + tied + 1
        rank_sum += rank * histogram[value, 1]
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
