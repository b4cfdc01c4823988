"""The likelihood of each read on each haplotype: the qualities that go into the PairHMM, and what is made of it."""

import math
from typing import NamedTuple

import numpy as np

from ligate.caller.active_regions.clipped_read import DISCARDED, EVIDENCE, Read, RegionReads
from ligate.caller.assembly.haplotypes import Haplotypes
from ligate.caller.likelihoods.pairhmm import GROUP, PairHmm, Qualities, Sequences
from ligate.caller.options import CallerOptions
from ligate.caller.sequences.arrays import BYTE_LANES, Records, load_bytes
from ligate.caller.sequences.simd import equal_bits, lowest_bit
from ligate.genotyping.genotypes import Doubles, Indices
from ligate.reads.batch import ReadBatch
from ligate_sink.formats.arrays import Bytes
from ligate_sink.formats.bam.layout import load_u8, load_u32, tag_end
from ligate_sink.jit.kernels import leaf, leaf_kernel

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


class ReadLikelihoods(NamedTuple):
    groups: Records  # For each region a GROUP: its reads that were scored, its haplotypes, and where the values are.
    values: Doubles  # log10
    best: Indices  # For each read that was scored, the row of its haplotype.

    def of(self, region: int) -> Doubles:
        """As [haplotype, read]."""
        first_read, last_read, first_haplotype, last_haplotype, at = self.groups[region].tolist()
        shape = last_haplotype - first_haplotype, last_read - first_read
        return self.values[at : at + math.prod(shape)].reshape(shape)


class ReadScorer:
    """It holds workspaces, so it serves one thread."""

    def __init__(self, options: CallerOptions) -> None:
        self._threshold = options.base_quality_score_threshold
        self._pcr_caps = pcr_caps(options.pcr_indel_model)
        rate = options.phred_scaled_global_read_mismapping_rate
        self._largest_gap = rate / 10 if rate > 0 else math.inf
        # A lower log10 likelihood is either raised or that of a discarded read.
        self._hmm = PairHmm(options.pair_hmm_gap_continuation_penalty, exact_above=2 * _ONE_ERROR - self._largest_gap)

    def score(self, batch: ReadBatch, reads: RegionReads, haplotypes: Haplotypes) -> ReadLikelihoods:
        """Score the reads that are evidence, which come first in each region. One that fits nowhere is DISCARDED."""
        groups = np.empty(len(reads.edges) - 1, GROUP)
        evidence = np.diff(np.append(0, (reads.table["role"] == EVIDENCE).cumsum())[reads.edges])
        groups["first_read"], groups["last_read"] = reads.edges[:-1], reads.edges[:-1] + evidence
        groups["first_haplotype"], groups["last_haplotype"] = haplotypes.edges[:-1], haplotypes.edges[1:]
        sizes = evidence * np.diff(haplotypes.edges)
        groups["at"] = sizes.cumsum() - sizes
        pair = [
            Sequences(each.bases, each.table["begin"].copy(), each.table["stop"].copy()) for each in (reads, haplotypes)
        ]
        values = self._hmm.log10_likelihoods(pair[0], self.qualities(batch, reads), pair[1], groups)
        scored = ReadLikelihoods(groups, values, np.zeros(len(reads.table), np.int64))
        _normalise(reads.table, haplotypes.table, self._largest_gap, scored)
        return scored

    def qualities(self, batch: ReadBatch, reads: RegionReads) -> Qualities:
        out = Qualities(*np.empty((3, len(reads.bases)), np.uint8))
        _model_qualities(batch, reads, self._threshold, self._pcr_caps, out)
        return out


def pcr_caps(model: str) -> Bytes:
    """The highest gap-open quality beside a tandem repeat, by its number of copies. Empty for no model."""
    factor = _PCR_RATE_FACTORS.get(model)
    if factor is None:
        return np.empty(0, np.uint8)
    caps = np.floor(41.5 - np.exp(np.arange(_MOST_COPIES + 1) / (factor * math.pi)))
    return np.array(np.maximum(10, caps), np.uint8)


@leaf_kernel
def _model_qualities(batch: ReadBatch, reads: RegionReads, threshold: int, caps: Bytes, out: Qualities) -> None:
    data, record_at, qual_at, length = batch.data, batch.record_at, batch.qual_at, batch.length
    table, _, bases, quals, _ = reads
    base, insertion, deletion = out
    for index in range(len(table)):
        read = table[index]
        usual, mapq = np.uint8(caps[1] if len(caps) else _GAP_OPEN_QUALITY), np.uint8(read.mapq)
        for at in range(np.uint64(read.begin), np.uint64(read.stop)):
            quality = min(quals[at], mapq)
            base[at] = quality if quality >= np.uint8(threshold) else np.uint8(_LOWEST_QUALITY)
        for at in range(np.uint64(read.begin), np.uint64(read.stop)):
            insertion[at] = deletion[at] = usual
        insertion[read.stop - 1] = deletion[read.stop - 1] = _GAP_OPEN_QUALITY
        record = record_at[read.source]
        tags_at, record_end = qual_at[read.source] + length[read.source], record + 4 + load_u32(data, record)
        if record_end - tags_at > length[read.source]:
            _load_gap_tags(
                read, data, tags_at, record_end, usual if len(caps) else np.uint8(_HIGHEST_QUALITY), insertion, deletion
            )
        if len(caps):
            _cap_beside_repeats(bases, read.begin, read.stop, caps, insertion, deletion)


@leaf
def _load_gap_tags(
    read: Read, data: Bytes, at: int, record_end: int, cap: np.uint8, insertion: Bytes, deletion: Bytes
) -> None:
    """Older recalibrators give each base gap-open qualities, in the tags BI and BD. The last is never capped."""
    while at + 4 <= record_end:
        tag, shift = load_u32(data, at) & 0xFFFFFF, at + 3 - read.origin
        at = tag_end(data, at, record_end)
        if tag in (_INSERTION_TAG, _DELETION_TAG) and shift + read.stop < at <= record_end:
            out = insertion if tag == _INSERTION_TAG else deletion
            for base in range(read.begin, read.stop):
                highest = np.int64(cap) if base + 1 < read.stop else _HIGHEST_QUALITY
                out[base] = min(max(load_u8(data, shift + base) - 33, _LOWEST_QUALITY), highest)


@leaf
def _cap_beside_repeats(bases: Bytes, begin: int, stop: int, caps: Bytes, insertion: Bytes, deletion: Bytes) -> None:
    """Lower the gap-open qualities of the base before each one that is in a repeat. `bases` has room to spare.

    The usual cap holds for a few copies, so bits first mark the bases that lie in a repeat of more.
    """
    few, carried = 1 + (caps[2] == caps[1]) + (caps[3] == caps[1]), 0
    for chunk in range(begin, stop, BYTE_LANES):
        low, high, marked = load_bytes(bases, chunk), load_bytes(bases, chunk + BYTE_LANES), carried
        for unit in range(1, _LONGEST_UNIT + 1):
            starts = equal_bits(low, load_bytes(bases, chunk + unit))
            starts |= equal_bits(high, load_bytes(bases, chunk + BYTE_LANES + unit)) << BYTE_LANES
            run = 1
            for _ in range(5):
                step = min(run, few * unit - run)
                starts, run = starts & starts >> step, run + step
            starts &= (1 << BYTE_LANES) - 1
            while starts:
                marked |= (1 << (few + 1) * unit) - 1 << lowest_bit(starts)
                starts &= starts - 1
        carried, marked = marked >> BYTE_LANES, marked & (1 << min(BYTE_LANES, stop - chunk)) - 1
        while marked:
            at, marked = chunk + lowest_bit(marked), marked & marked - 1
            if at > begin:
                cap = caps[_copies(bases, begin, stop, at)]
                insertion[at - 1], deletion[at - 1] = min(insertion[at - 1], cap), min(deletion[at - 1], cap)


@leaf
def _copies(bases: Bytes, begin: int, stop: int, at: int) -> int:
    """Take the shortest unit that repeats from `at` on, or else that one base, and count its copies both ways."""
    unit = right = left = 0
    while right < unit or not unit:
        unit, right = unit + 1, 0
        if unit > _LONGEST_UNIT:
            unit = 1
            break
        room = min(stop - at - unit, unit * _MOST_COPIES)
        while right < room and load_u8(bases, at + right) == load_u8(bases, at + right + unit):
            right += 1
    room = min(at - begin, unit * _MOST_COPIES)
    while left < room and load_u8(bases, at - 1 - left) == load_u8(bases, at - 1 - left + unit):
        left += 1
    return min(1 + right + left if unit == 1 else 1 + right // unit + left // unit, _MOST_COPIES)


@leaf_kernel
def _normalise(reads: Records, haplotypes: Records, largest_gap: float, scored: ReadLikelihoods) -> None:
    """Limit how far a read's likelihoods fall below its best, and choose its haplotype.

    Where haplotypes explain a read about equally, the reference and then the simplest one is taken.
    """
    groups, values, best = scored
    for region in range(len(groups)):
        group = groups[region]
        count, own = group.last_read - group.first_read, haplotypes[group.first_haplotype : group.last_haplotype]
        for index in range(count):
            read, chosen, column = reads[group.first_read + index], 0, group.at + index
            for row in range(1, len(own)):
                chosen = row if values[column + row * count] > values[column + chosen * count] else chosen
            top = values[column + chosen * count]
            for row in range(len(own)):
                values[column + row * count] = value = max(values[column + row * count], top - largest_gap)
                if top - value <= INFORMATIVE and _priority(own, row) > _priority(own, chosen):
                    chosen = row
            best[group.first_read + index] = group.first_haplotype + chosen
            # One Q40 error is allowed in up to 50 bases, and two in a longer read.
            if top < _ONE_ERROR * (1 if read.stop - read.begin <= 50 else 2):
                read.role = DISCARDED


@leaf
def _priority(haplotypes: Records, row: int) -> int:
    return int(haplotypes[row].is_reference - (haplotypes[row].cigar_stop - haplotypes[row].cigar_begin))
