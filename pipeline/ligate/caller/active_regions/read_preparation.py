"""Makes a region's own copy of its reads: clipped, sorted, and with the qualities of overlapping mates reconciled."""

import numpy as np

from ligate.caller.active_regions.clipped_read import (
    EVIDENCE,
    READ,
    SET_ASIDE,
    SHORTEST_EVIDENCE,
    Read,
    RegionReads,
    clip_ends,
    clip_to_span,
    offset_at,
)
from ligate.caller.active_regions.windows import Window
from ligate.caller.options import CallerOptions
from ligate.caller.sequences.arrays import BYTE_LANES, Cigar, N, Records, common_length, compare, load_codes
from ligate.caller.sequences.simd import clear, copy, splat, store, where_equal
from ligate.genotyping.genotypes import Indices, Ints
from ligate.reads.batch import ReadBatch
from ligate.reads.cigar import DELETION, HARD_CLIP, INSERTION, MATCH, PADDING, SOFT_CLIP, cigar_element
from ligate.reads.clipping import adaptor_boundary, is_sound_fragment
from ligate.reads.flags import MATE_UNMAPPED, PAIRED, REVERSE
from ligate_sink.formats.arrays import Bytes
from ligate_sink.formats.bam.layout import NAME_AT, NAME_LENGTH_AT, load_u8, load_u32
from ligate_sink.jit.kernels import kernel, leaf, leaf_kernel

# Two reads of one fragment share its PCR errors (Q40), so each may claim only half of that quality.
_OVERLAP_QUALITY = 20
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_A, _C, _G, _T = b"ACGT"


def prepare_reads(window: Window, sample_of_group: Ints, options: CallerOptions) -> RegionReads:
    """For each region the reads that overlap its padded span, cut to it, in GATK's order."""
    batch, regions = window.reads, window.regions
    count, bases, elements = _room(batch, regions)
    reads = RegionReads(
        np.empty(count, READ),
        np.zeros(len(regions) + 1, np.int64),
        np.empty(bases + 4 * BYTE_LANES, np.uint8),
        np.empty(bases + 4 * BYTE_LANES, np.uint8),
        np.empty(elements, np.uint32),
    )
    clipping = not options.dont_use_soft_clipped_bases, options.min_base_quality_score - 1
    _load(batch, regions, sample_of_group, options.mapping_quality_threshold_for_genotyping, *clipping, reads)
    order = np.arange(reads.edges[-1])
    _sort(reads.table, reads.edges, batch.data, batch.record_at, order)
    reads = reads._replace(table=reads.table.take(order))
    if not options.do_not_correct_overlapping_quality:
        _reconcile_mates(reads, batch.data, batch.record_at)
    return reads


def cut_reads(batch: ReadBatch, reads: RegionReads, spans: Records) -> RegionReads:
    """Each region's reads cut to a smaller padded span, without mere stubs. Those that are evidence come first."""
    cut = reads._replace(table=np.empty_like(reads.table), edges=np.zeros_like(reads.edges), cigar=reads.cigar.copy())
    _cut(batch.data, batch.record_at, reads.table, reads.edges, spans, cut)
    return cut._replace(table=cut.table[: cut.edges[-1]])


@leaf_kernel
def _cut(data: Bytes, record_at: Indices, table: Records, edges: Indices, spans: Records, cut: RegionReads) -> None:
    out, cigar, quals, count = cut.table, cut.cigar, cut.quals, 0
    for region in range(len(spans)):
        span = spans[region]
        for role in range(SET_ASIDE + 1 if span.start < span.end else 0):
            first = count
            for index in range(edges[region], edges[region + 1]):
                if table[index].role == role:
                    out[count] = table[index]
                    read = out[count]
                    clip_to_span(read, cigar, span.padded_start, span.padded_end)
                    if read.stop - read.begin >= SHORTEST_EVIDENCE and read.start < read.end:
                        count += role == EVIDENCE or not _is_repeat(out, first, count, quals, data, record_at)
        cut.edges[region + 1] = count


@leaf
def _is_repeat(table: Records, first: int, index: int, quals: Bytes, data: Bytes, record_at: Indices) -> bool:
    """Whether an equal record comes shortly before. GATK holds the reads that it sets aside in a set."""
    read = table[index]
    size = 4 + load_u32(data, record_at[read.source])
    while index > first and table[index - 1].flag == read.flag and table[index - 1].mate_start == read.mate_start:
        index -= 1
        other = table[index]
        if common_length(data, record_at[read.source], data, record_at[other.source], size) == size and not compare(
            quals, read.begin, read.stop, other.begin, other.stop
        ):
            return True
    return False


@leaf_kernel
def _room(batch: ReadBatch, regions: Records) -> tuple[int, int, int]:
    """How many reads, bases and CIGAR elements the regions may have."""
    count = bases = elements = 0
    for index in range(len(regions)):
        for source in range(np.uint64(regions[index].first_read), np.uint64(regions[index].last_read)):
            count, bases, elements = count + 1, bases + batch.length[source], elements + batch.cigar_count[source]
    return count, bases, elements


@leaf_kernel
def _load(
    batch: ReadBatch,
    regions: Records,
    sample_of_group: Ints,
    lowest_mapq: int,
    keep_clips: bool,
    low_quality: int,
    reads: RegionReads,
) -> None:
    data, (table, edges, bases, quals, cigar) = batch.data, reads
    count = bases_used = cigar_used = 0
    for index in range(len(regions)):
        region = regions[index]
        for source in range(np.uint64(region.first_read), np.uint64(region.last_read)):
            if batch.end[source] <= region.padded_start:
                continue
            read = table[count]
            read.source, read.start, read.end = source, batch.start[source], batch.end[source]
            read.begin, read.stop, read.cigar_begin = 0, batch.length[source], cigar_used
            read.flag, read.mapq, read.sample = (
                batch.flag[source],
                batch.mapq[source],
                sample_of_group[batch.group[source]],
            )
            has_mate = read.flag & (PAIRED | MATE_UNMAPPED) == PAIRED and batch.mate_contig[source] >= 0
            read.mate_start = batch.mate_start[source] if has_mate else -1
            read.template_length = batch.template_length[source]
            mate_is_elsewhere = read.mate_start >= 0 and batch.mate_contig[source] != batch.contig[source]
            read.role = SET_ASIDE if mate_is_elsewhere or read.mapq < lowest_mapq else EVIDENCE
            _load_cigar(read, cigar, data, batch.cigar_at[source], batch.cigar_count[source], keep_clips)
            _clip(read, cigar, data, batch.qual_at[source], low_quality, region.padded_start, region.padded_end)
            if read.start >= read.end:
                continue
            # Bases are unpacked in pairs, so a read may be preceded by one that it has lost.
            first, length = read.begin & ~1, read.stop - (read.begin & ~1)
            copy(quals, bases_used, data, batch.seq_at[source] + first // 2, (length + 1) // 2)
            _spell(quals, bases, bases_used, length)
            copy(quals, bases_used, data, batch.qual_at[source] + first, length)
            read.origin = bases_used - first
            read.begin, read.stop = read.origin + read.begin, read.origin + read.stop
            bases_used, cigar_used, count = read.stop, read.cigar_stop, count + 1
        edges[index + 1] = count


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


@leaf
def _spell(packed: Bytes, letters: Bytes, at: int, length: int) -> None:
    """Both arrays hold the bases from `at` on, and are touched beyond them."""
    for done in range(0, length, BYTE_LANES):
        codes = load_codes(packed, at + done // 2)
        spelled = splat(codes, N)
        for code, letter in ((1, _A), (2, _C), (4, _G), (8, _T)):
            spelled = where_equal(codes, splat(codes, code), splat(codes, letter), spelled)
        store(letters, at + done, spelled)


@leaf_kernel
def _sort(table: Records, edges: Indices, data: Bytes, record_at: Indices, order: Indices) -> None:
    """Shell sort of each region by start, strand and name: the reads are nearly in order, and it needs no memory."""
    for region in range(len(edges) - 1):
        first, gap = edges[region], 1
        while gap * 128 < edges[region + 1] - first:
            gap = 3 * gap + 1
        while gap:
            for index in range(first + gap, edges[region + 1]):
                moved = order[index]
                while index - gap >= first and _precedes(table[moved], table[order[index - gap]], data, record_at):
                    order[index] = order[index - gap]
                    index -= gap
                order[index] = moved
            gap //= 3


@leaf
def _precedes(read: Read, other: Read, data: Bytes, record_at: Indices) -> bool:
    difference: int = read.start - other.start or (read.flag & REVERSE) - (other.flag & REVERSE)
    if difference == 0:
        name, other_name = record_at[read.source] + NAME_AT, record_at[other.source] + NAME_AT
        length = min(
            load_u8(data, name - NAME_AT + NAME_LENGTH_AT), load_u8(data, other_name - NAME_AT + NAME_LENGTH_AT)
        )
        difference = compare(data, name, name + length, other_name, other_name + length)
    return bool((difference or read.flag - other.flag or read.mapq - other.mapq) < 0)


@kernel
def _reconcile_mates(reads: RegionReads, data: Bytes, record_at: Indices) -> None:
    """`waiting` is a hash table of a name's hash, then 1 + the read that waits for its mate, or -1."""
    table, edges, bases, quals, cigar = reads
    waiting = np.empty(8 * len(table) + 2, np.int64)
    for region in range(len(edges) - 1):
        size = 2
        while size < 4 * (edges[region + 1] - edges[region]):
            size *= 2
        clear(waiting, 0, size)
        for index in range(edges[region], edges[region + 1]):
            read = table[index]
            if not 0 <= read.mate_start < read.end:
                continue
            key = _name_hash(data, record_at[read.source]) ^ read.sample
            slot = key >> 20 & size - 2
            while waiting[slot + 1] != 0 and waiting[slot] != key:
                slot = slot + 2 & size - 2
            mate = waiting[slot + 1] - 1
            waiting[slot], waiting[slot + 1] = key, index + 1 if mate < 0 else -1
            if mate >= 0:
                _reconcile(table[mate], read, bases, quals, cigar)


@leaf
def _name_hash(data: Bytes, record: int) -> int:
    """Four letters at a time."""
    value, stop = np.uint64(0), record + NAME_AT + load_u8(data, record + NAME_LENGTH_AT)
    for at in range(record + NAME_AT, stop, 4):
        word = load_u32(data, at) & (1 << 8 * min(stop - at, 4)) - 1
        value = (value ^ value >> np.uint64(32) ^ np.uint64(word)) * _MIXER
    return int(np.int64(value >> np.uint64(1)))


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
