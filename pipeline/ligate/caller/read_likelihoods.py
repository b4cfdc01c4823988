"""The likelihood of each read on each haplotype: the qualities that go into the PairHMM, and what is made of it."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ligate.caller.clipped_read import DISCARDED, Read, RegionReads
from ligate.caller.options import CallerOptions
from ligate_sink.formats.arrays import Bytes
from ligate_sink.formats.bam.layout import load_u8, load_u32, tag_end
from ligate_sink.jit.kernels import kernel, leaf

# A read tells two alleles or haplotypes apart if its log10 likelihoods differ by more than this.
INFORMATIVE = 0.2

_ONE_ERROR = -4.0
_LOWEST_QUALITY = 6
_GAP_OPEN_QUALITY = 45
_HIGHEST_QUALITY = 93
_LONGEST_UNIT = 8
_MOST_COPIES = 20
_PCR_RATE_FACTORS = {"HOSTILE": 1, "AGGRESSIVE": 2, "CONSERVATIVE": 3}
_INSERTION_TAG, _DELETION_TAG = (int.from_bytes(tag, "little") for tag in (b"BIZ", b"BDZ"))


class ReadScorer:
    """Both steps concern the first so many reads of a region: those that are evidence."""

    def __init__(self, options: CallerOptions) -> None:
        self._threshold = options.base_quality_score_threshold
        self._pcr_caps = pcr_caps(options.pcr_indel_model)
        rate = options.phred_scaled_global_read_mismapping_rate
        self._largest_gap = rate / 10 if rate > 0 else math.inf
        # A lower log10 likelihood is either raised or that of a discarded read.
        self.lowest_of_use = 2 * _ONE_ERROR - self._largest_gap

    def qualities(self, reads: RegionReads, count: int, data: Bytes) -> tuple[Bytes, Bytes, Bytes]:
        """Base, insertion and deletion qualities, parallel to the reads' bases. `data` holds their BAM records."""
        size = len(reads.bases)
        out = np.empty(size, np.uint8), np.empty(size, np.uint8), np.empty(size, np.uint8)
        _model_qualities(reads.table[:count], reads.bases, reads.quals, data, self._threshold, self._pcr_caps, *out)
        return out

    def judge(
        self, reads: RegionReads, likelihoods: NDArray[np.float64], priority: NDArray[np.int64]
    ) -> NDArray[np.int64]:
        """Limit, in place, how far a read's log10 likelihoods [haplotype, read] fall below its best, and discard
        the reads that fit nowhere. Returns each read's best haplotype; near ties go to the highest priority."""
        best = np.empty(likelihoods.shape[1], np.int64)
        _judge(reads.table[: len(best)], likelihoods, self._largest_gap, priority, best)
        return best


def pcr_caps(model: str) -> Bytes:
    """The highest gap-open quality beside a tandem repeat, by its number of copies. Empty for no model."""
    factor = _PCR_RATE_FACTORS.get(model)
    if factor is None:
        return np.empty(0, np.uint8)
    caps = np.floor(41.5 - np.exp(np.arange(_MOST_COPIES + 1) / (factor * math.pi)))
    return np.array(np.maximum(10, caps), np.uint8)


@kernel
def _model_qualities(
    table: NDArray[Any],
    bases: Bytes,
    quals: Bytes,
    data: Bytes,
    threshold: int,
    caps: Bytes,
    base: Bytes,
    insertion: Bytes,
    deletion: Bytes,
) -> None:
    for index in range(len(table)):
        read = table[index]
        own = slice(read.begin, read.stop)
        given, capped, inserting, deleting, mapq = quals[own], base[own], insertion[own], deletion[own], read.mapq
        for offset in range(len(given)):
            inserting[offset] = deleting[offset] = _GAP_OPEN_QUALITY
        _load_gap_tags(read, data, inserting, deleting)
        if len(caps):
            _cap_beside_repeats(bases[own], caps, inserting, deleting, capped)
        for offset in range(len(given)):
            quality = min(given[offset], mapq)
            capped[offset] = quality if quality >= threshold else _LOWEST_QUALITY


@leaf
def _load_gap_tags(read: Read, data: Bytes, inserting: Bytes, deleting: Bytes) -> None:
    """Older recalibrators give each base its own gap-open qualities, in the tags BI and BD."""
    at, record_end = read.tags_at, read.record_at + 4 + load_u32(data, read.record_at)
    while at + 4 <= record_end:
        tag, first = load_u32(data, at) & 0xFFFFFF, at + 3 + read.begin - read.origin
        at = tag_end(data, at, record_end)
        if tag in (_INSERTION_TAG, _DELETION_TAG) and first + len(inserting) < at <= record_end:
            out = inserting if tag == _INSERTION_TAG else deleting
            for offset in range(len(out)):
                out[offset] = min(max(load_u8(data, first + offset) - 33, _LOWEST_QUALITY), _HIGHEST_QUALITY)


@leaf
def _cap_beside_repeats(bases: Bytes, caps: Bytes, inserting: Bytes, deleting: Bytes, scratch: Bytes) -> None:
    """At each base, take the shortest unit that repeats from the next base on, and count its copies both ways.

    Mostly the unit is that one base, and the count its run's length: this path has no branch to mispredict.
    """
    run = previous = 0
    for offset in range(len(bases)):
        base = load_u8(bases, offset)
        scratch[offset] = run = min(run * (base == previous) + 1, _MOST_COPIES)
        previous = base
    ahead = -1  # The next 16 bases, four bits each; all ones past the end.
    for step in range(1, len(bases)):
        following = len(bases) - step
        ahead = ahead << 4 | (load_u8(bases, following) >> 1) & 7
        doubled = _repeats(ahead, 1)
        run = max(run * doubled, load_u8(scratch, following))
        longer = False
        for unit in range(2, _LONGEST_UNIT + 1):
            longer |= _repeats(ahead, unit)
        cap = load_u8(caps, _copies(bases, following, ahead) if longer > doubled else run)
        at = np.uint64(following - 1)
        inserting[at], deleting[at] = min(inserting[at], cap), min(deleting[at], cap)


@leaf
def _repeats(ahead: int, unit: int) -> bool:
    return (ahead ^ (ahead >> 4 * unit)) & ((1 << 4 * unit) - 1) == 0


@leaf
def _copies(bases: Bytes, start: int, ahead: int) -> int:
    unit = 2
    while not _repeats(ahead, unit):
        unit += 1
    right = left = 0
    room = min(len(bases) - start - unit, unit * _MOST_COPIES)
    while right < room and load_u8(bases, start + right) == load_u8(bases, start + right + unit):
        right += 1
    room = min(start, unit * _MOST_COPIES)
    while left < room and load_u8(bases, start - 1 - left) == load_u8(bases, start - 1 - left + unit):
        left += 1
    return min(1 + right // unit + left // unit, _MOST_COPIES)


@kernel
def _judge(
    table: NDArray[Any],
    likelihoods: NDArray[np.float64],
    largest_gap: float,
    priority: NDArray[np.int64],
    best: NDArray[np.int64],
) -> None:
    for index in range(len(table)):
        read, chosen = table[index], 0
        for haplotype in range(1, len(priority)):
            if likelihoods[haplotype, index] > likelihoods[chosen, index]:
                chosen = haplotype
        top = likelihoods[chosen, index]
        for haplotype in range(len(priority)):
            likelihoods[haplotype, index] = max(likelihoods[haplotype, index], top - largest_gap)
            if top - likelihoods[haplotype, index] <= INFORMATIVE and priority[haplotype] > priority[chosen]:
                chosen = haplotype
        best[index] = chosen
        # One Q40 error is allowed in up to 50 bases, and two in a longer read.
        if top < _ONE_ERROR * (1 if read.stop - read.begin <= 50 else 2):
            read.role = DISCARDED
