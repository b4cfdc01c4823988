"""Makes a region's own copy of its reads: clipped, sorted, and with the qualities of overlapping mates reconciled."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ligate.caller.clipped_read import (
    EVIDENCE,
    READ,
    SET_ASIDE,
    SHORTEST_EVIDENCE,
    Cigar,
    Read,
    RegionReads,
    clip_ends,
    clip_to_span,
    offset_at,
)
from ligate.caller.options import CallerOptions
from ligate.caller.read_filter import name_hash
from ligate.caller.simd import copy
from ligate.reads.batch import ReadBatch
from ligate.reads.cigar import (
    BASE_LETTERS,
    DELETION,
    HARD_CLIP,
    INSERTION,
    MATCH,
    PADDING,
    SOFT_CLIP,
    base_code,
    cigar_element,
)
from ligate.reads.clipping import adaptor_boundary, is_sound_fragment
from ligate.reads.flags import MATE_UNMAPPED, PAIRED, REVERSE
from ligate_sink.formats.arrays import Bytes
from ligate_sink.formats.bam.layout import NAME_AT, load_u8
from ligate_sink.jit.kernels import kernel, leaf

# Two reads of one fragment share its PCR errors (Q40), so each may claim only half of that quality.
_OVERLAP_QUALITY = 20


class ReadPreparer:
    """Prepares the reads of one filtered batch, for one region after another."""

    def __init__(self, batch: ReadBatch, sample_of_group: NDArray[np.int32], options: CallerOptions) -> None:
        self.batch = batch
        self._options = options
        self._sample = sample_of_group[batch.group]
        has_mate = (batch.flag & (PAIRED | MATE_UNMAPPED) == PAIRED) & (batch.mate_contig >= 0)
        self._set_aside = has_mate & (batch.mate_start >= 0) & (batch.mate_contig != batch.contig)
        self._set_aside |= batch.mapq < options.mapping_quality_threshold_for_genotyping
        self._longest = int(batch.length.max(initial=0))
        self._most_elements = int(batch.cigar_count.max(initial=0))

    def prepare(self, first: int, last: int, start: int, end: int) -> RegionReads:
        """Those of reads `first` to `last` that overlap the span, cut to it, in GATK's order."""
        options, count = self._options, last - first
        size = count * self._longest
        reads = RegionReads(
            np.empty(count, READ),
            np.empty(size, np.uint8),
            np.empty(size, np.uint8),
            np.empty(count * self._most_elements, np.uint32),
        )
        keep_clips, low_quality = not options.dont_use_soft_clipped_bases, options.min_base_quality_score - 1
        count = _load(self.batch, self._sample, self._set_aside, first, start, end, keep_clips, low_quality, *reads)
        order = np.arange(count)
        _sort(reads.table, self.batch.data, order)
        table = reads.table.take(order)
        if not options.do_not_correct_overlapping_quality:
            waiting = np.zeros(4 << count.bit_length(), np.int64)
            _reconcile_mates(table, reads.bases, reads.quals, reads.cigar, self.batch.data, waiting)
        return RegionReads(table, reads.bases, reads.quals, reads.cigar)


def cut_reads(reads: RegionReads, start: int, end: int) -> tuple[RegionReads, int]:
    """The reads cut to a smaller span, without mere stubs, and how many are evidence. Those come first."""
    table, cigar = np.empty_like(reads.table), reads.cigar.copy()
    evidence, count = _cut(reads.table, cigar, start, end, table)
    return RegionReads(table[:count], reads.bases, reads.quals, cigar), evidence


@kernel
def _cut(table: NDArray[Any], cigar: Cigar, start: int, end: int, out: NDArray[Any]) -> tuple[int, int]:
    evidence = count = 0
    for role in (EVIDENCE, SET_ASIDE):
        evidence = count
        for index in range(len(table)):
            if table[index].role == role:
                out[count] = table[index]
                read = out[count]
                clip_to_span(read, cigar, start, end)
                if read.stop - read.begin >= SHORTEST_EVIDENCE and read.start < read.end:
                    count += 1
    return evidence, count


@kernel
def _load(
    batch: ReadBatch,
    sample: NDArray[np.int32],
    set_aside: NDArray[np.bool_],
    first: int,
    start: int,
    end: int,
    keep_clips: bool,
    low_quality: int,
    table: NDArray[Any],
    bases: Bytes,
    quals: Bytes,
    cigar: Cigar,
) -> int:
    data = batch.data
    count = bases_used = cigar_used = 0
    for source in range(first, first + len(table)):
        if batch.end[source] <= start:
            continue
        read = table[count]
        read.start, read.end = batch.start[source], batch.end[source]
        read.begin, read.stop = 0, batch.length[source]
        read.flag, read.mapq, read.sample = batch.flag[source], batch.mapq[source], sample[source]
        read.mate_start, read.template_length = batch.mate_start[source], batch.template_length[source]
        read.record_at, read.tags_at = batch.record_at[source], batch.qual_at[source] + batch.length[source]
        read.role = SET_ASIDE if set_aside[source] else EVIDENCE
        read.cigar_begin = cigar_used
        _load_cigar(read, cigar, data, batch.cigar_at[source], batch.cigar_count[source], keep_clips)
        _clip(read, cigar, data, batch.qual_at[source], low_quality, start, end)
        if read.start >= read.end:
            continue
        length = read.stop - read.begin
        _decode(data, batch.seq_at[source], read.begin, bases[bases_used : bases_used + length])
        copy(quals, bases_used, data, batch.qual_at[source] + read.begin, length)
        read.origin, read.begin, read.stop = bases_used - read.begin, bases_used, bases_used + length
        bases_used, cigar_used = read.stop, read.cigar_stop
        count += 1
    return count


@leaf
def _load_cigar(read: Read, cigar: Cigar, data: Bytes, cigar_at: int, count: int, keep_clips: bool) -> None:
    """Soft clips become matches where the fragment is sound, and are cut off elsewhere."""
    keep_clips = keep_clips and is_sound_fragment(
        read.flag, read.start, read.end, read.mate_start, read.template_length
    )
    read.clipped_left = read.clipped_right = 0
    left = right = 0
    at = read.cigar_begin
    for index in range(count):
        element = cigar_element(data, cigar_at, index)
        operator, length = element & 15, element >> 4
        leading = at == read.cigar_begin
        if operator == HARD_CLIP:
            read.clipped_left += length if leading else 0
            read.clipped_right += 0 if leading else length
            continue
        if operator == PADDING:
            continue
        if operator == SOFT_CLIP and leading:
            read.start -= length
            left = max(0, -read.start) if keep_clips else length
        elif operator == SOFT_CLIP:
            read.end += length
            right = 0 if keep_clips else length
        if operator != INSERTION and operator != DELETION:
            operator = MATCH
        if not leading and cigar[at - 1] & 15 == operator:
            cigar[at - 1] += length << 4
        else:
            cigar[at] = length << 4 | operator
            at += 1
    read.cigar_stop = at
    clip_ends(read, cigar, left, right)


@leaf
def _clip(read: Read, cigar: Cigar, data: Bytes, qual_at: int, low_quality: int, start: int, end: int) -> None:
    """Cut off ends of low quality, then the adaptor, then all that is outside the span."""
    begin, stop = read.begin, read.stop
    while begin < stop and load_u8(data, qual_at + begin) <= low_quality:
        begin += 1
    while begin < stop and load_u8(data, qual_at + stop - 1) <= low_quality:
        stop -= 1
    clip_ends(read, cigar, begin - read.begin, read.stop - stop)
    adaptor = adaptor_boundary(read.flag, read.start, read.end, read.mate_start, read.template_length)
    if read.start <= adaptor < read.end:
        if read.flag & REVERSE:
            start = max(start, adaptor + 1)
        else:
            end = min(end, adaptor)
    clip_to_span(read, cigar, start, max(start, end))


_LETTER_PAIRS = np.stack([np.repeat(BASE_LETTERS, 16), np.tile(BASE_LETTERS, 16)], axis=1).ravel()


@leaf
def _decode(data: Bytes, seq_at: int, begin: int, out: Bytes) -> None:
    out[0] = BASE_LETTERS[base_code(data, seq_at, begin)]
    out[len(out) - 1] = BASE_LETTERS[base_code(data, seq_at, begin + len(out) - 1)]
    pairs, packed = out[begin & 1 :], data[seq_at + (begin + 1 >> 1) :]
    for index in range(len(pairs) >> 1):
        at = 2 * np.int64(packed[index])
        left, right = _LETTER_PAIRS[at], _LETTER_PAIRS[at + 1]
        pairs[np.uint64(2 * index)] = left
        pairs[np.uint64(2 * index + 1)] = right


@kernel
def _sort(table: NDArray[Any], data: Bytes, order: NDArray[np.int64]) -> None:
    """Shell sort by start, strand and name: the reads are nearly in order, and it needs no memory."""
    gap = 1
    while gap * 16 < len(order):
        gap = 3 * gap + 1
    while gap:
        for index in range(gap, len(order)):
            moved = order[index]
            while index >= gap and _precedes(table[moved], table[order[index - gap]], data):
                order[index] = order[index - gap]
                index -= gap
            order[index] = moved
        gap //= 3


@leaf
def _precedes(read: Read, other: Read, data: Bytes) -> bool:
    difference: int = read.start - other.start
    if difference == 0:
        difference = (read.flag & REVERSE) - (other.flag & REVERSE)
    at = NAME_AT
    while difference == 0:
        letter = load_u8(data, read.record_at + at)
        difference = letter - load_u8(data, other.record_at + at)
        if difference == 0 and letter == 0:
            return bool(read.flag < other.flag)
        at += 1
    return difference < 0


@kernel
def _reconcile_mates(
    table: NDArray[Any], bases: Bytes, quals: Bytes, cigar: Cigar, data: Bytes, waiting: NDArray[np.int64]
) -> None:
    """`waiting` is a hash table of pairs: a name's hash, then 1 + the read that waits for its mate, or -1."""
    mask = len(waiting) - 2
    for index in range(len(table)):
        read = table[index]
        if read.flag & (PAIRED | MATE_UNMAPPED) != PAIRED or not 0 <= read.mate_start < read.end:
            continue
        key = name_hash(data, read.record_at) + read.sample
        slot = (key >> 20) & mask
        while waiting[slot + 1] != 0 and waiting[slot] != key:
            slot = (slot + 2) & mask
        mate = waiting[slot + 1] - 1
        waiting[slot], waiting[slot + 1] = key, index + 1 if mate < 0 else -1
        if mate >= 0 and table[mate].start < read.start:
            _reconcile(table[mate], read, bases, quals, cigar)
        elif mate >= 0:
            _reconcile(read, table[mate], bases, quals, cigar)


@leaf
def _reconcile(earlier: Read, later: Read, bases: Bytes, quals: Bytes, cigar: Cigar) -> None:
    """Step along both from the later read's start, heedless of further indels, as GATK does."""
    if earlier.end <= later.start:
        return
    one = earlier.begin + offset_at(earlier, cigar, later.start)[0]
    two = later.begin + offset_at(later, cigar, later.start)[0]
    last_one = earlier.begin + offset_at(earlier, cigar, earlier.end - 1)[0]
    last_two = later.begin + offset_at(later, cigar, later.end - 1)[0]
    for step in range(min(last_one - one, last_two - two) + 1):
        cap = _OVERLAP_QUALITY if bases[one + step] == bases[two + step] else 0
        quals[one + step] = min(quals[one + step], cap)
        quals[two + step] = min(quals[two + step], cap)
