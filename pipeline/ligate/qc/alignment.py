"""The alignment summary, as Picard's CollectAlignmentSummaryMetrics gives it."""

from collections import Counter, defaultdict

import numpy as np

from ligate.qc.histogram import Histogram, ratio
from ligate.qc.insert_sizes import orientations
from ligate.reads import cigar, flags
from ligate.reads.batch import ReadBatch
from ligate.reads.cigar import base_code, cigar_element, consumes_read, consumes_reference, is_aligned
from ligate_sink.formats.arrays import Bytes, Offsets
from ligate_sink.formats.bam.encoding import BASE_CODES
from ligate_sink.formats.bam.header import BamHeader
from ligate_sink.formats.bam.layout import load_u8, load_u16, load_u32, tag_end
from ligate_sink.formats.picard_metrics import Cell
from ligate_sink.jit.kernels import kernel, leaf
from ligate_sink.reading.reference import Reference

# By category, table (sums, read lengths, or mismatches in a read) and column.
AlignmentCounts = Counter[tuple[str, str, int]]

_HIGH_QUALITY = 20  # Of a mapping, and of a base.
_LONGEST_INSERT = 100_000
_SA, _MQ = (int.from_bytes(tag, "little") for tag in (b"SA", b"MQ"))
_FIRST, _SECOND, _PAIR, _UNPAIRED = "FIRST_OF_PAIR", "SECOND_OF_PAIR", "PAIR", "UNPAIRED"
_CATEGORIES = _FIRST, _SECOND, _UNPAIRED
_PAIR_FLAGS = flags.PAIRED | flags.MATE_UNMAPPED

# Columns of the sums: reads, and then bases. "HQ" is of high mapping quality, and an end clip is at the 3' end.
_SUMS = 18
_READS, _MAPPED, _FORWARD, _IN_PAIRS, _IMPROPER, _EXAMINED, _CHIMERAS, _HQ_READS, _END_CLIPS, _INDELS = range(10)
_BASES, _MISMATCHES, _HQ_BASES, _HQ_Q20_BASES, _UNCLIPPED, _SOFT_CLIPPED, _HARD_CLIPPED, _END_CLIPPED = range(10, _SUMS)


def count_alignments(batch: ReadBatch, header: BamHeader, reference: Reference) -> AlignmentCounts:
    sums = np.zeros((len(_CATEGORIES), _SUMS), np.int64)
    lengths, errors = np.zeros((2, len(_CATEGORIES), batch.length.max(initial=0) + 1), np.int64)
    for reads in batch.windows():
        contig, start, end = int(reads.contig[0]), int(reads.start[0]), int(reads.end.max())
        bases = np.empty(0, np.uint8)
        if contig >= 0:
            bases = BASE_CODES[reference.fetch(header.contigs[contig], start, min(end, header.lengths[contig]))]
        _count(reads, orientations(reads), bases, start, sums, lengths, errors)
    return Counter(
        {
            (_CATEGORIES[category], name, at): int(table[category, at])
            for name, table in (("sums", sums), ("lengths", lengths), ("errors", errors))
            for category, at in np.argwhere(table).tolist()
        }
    )


def alignment_summary(counts: AlignmentCounts) -> list[dict[str, Cell]]:
    """Picard's rows: first reads, second reads and both, then unpaired reads; each only if there are any."""
    rows = []
    if counts[_FIRST, "sums", _READS] or counts[_SECOND, "sums", _READS]:
        rows += [_row(counts, _FIRST), _row(counts, _SECOND), _row(counts, _PAIR)]
    return [*rows, _row(counts, _UNPAIRED)] if counts[_UNPAIRED, "sums", _READS] or not rows else rows


def _row(counts: AlignmentCounts, category: str) -> dict[str, Cell]:
    tables = defaultdict[str, Counter[int]](Counter)
    for (own, name, at), count in counts.items():
        if own == category or (category == _PAIR and own != _UNPAIRED):
            tables[name][at] += count
    sums, lengths, errors = tables["sums"], Histogram.of(tables["lengths"]), Histogram.of(tables["errors"])
    mapped, bases = sums[_MAPPED], sums[_BASES]
    return {
        "CATEGORY": category,
        "TOTAL_READS": sums[_READS],
        "PF_READS": lengths.total,
        "PCT_PF_READS": ratio(lengths.total, sums[_READS]),
        "PF_READS_ALIGNED": mapped,
        "PCT_PF_READS_ALIGNED": ratio(mapped, lengths.total),
        "PF_ALIGNED_BASES": bases,
        "PF_HQ_ALIGNED_READS": sums[_HQ_READS],
        "PF_HQ_ALIGNED_BASES": sums[_HQ_BASES],
        "PF_HQ_ALIGNED_Q20_BASES": sums[_HQ_Q20_BASES],
        "PF_HQ_MEDIAN_MISMATCHES": errors.median,  # Picard counts a read of low MAPQ as having none.
        "PF_MISMATCH_RATE": ratio(sums[_MISMATCHES], bases),
        "PF_HQ_ERROR_RATE": ratio(errors.sum, sums[_HQ_BASES]),
        "PF_INDEL_RATE": ratio(sums[_INDELS], bases),
        "MEAN_READ_LENGTH": lengths.mean,
        "SD_READ_LENGTH": lengths.standard_deviation,
        "MEDIAN_READ_LENGTH": lengths.median,
        "MAD_READ_LENGTH": lengths.deviations.median,
        "MIN_READ_LENGTH": lengths.minimum,
        "MAX_READ_LENGTH": lengths.maximum,
        "MEAN_ALIGNED_READ_LENGTH": ratio(sums[_UNCLIPPED], lengths.total),
        "READS_ALIGNED_IN_PAIRS": sums[_IN_PAIRS],
        "PCT_READS_ALIGNED_IN_PAIRS": ratio(sums[_IN_PAIRS], mapped),
        "PF_READS_IMPROPER_PAIRS": sums[_IMPROPER],
        "PCT_PF_READS_IMPROPER_PAIRS": ratio(sums[_IMPROPER], mapped),
        "STRAND_BALANCE": ratio(sums[_FORWARD], mapped),
        "PCT_CHIMERAS": ratio(sums[_CHIMERAS], sums[_EXAMINED]),
        "PCT_SOFTCLIP": ratio(sums[_SOFT_CLIPPED], lengths.sum),
        "PCT_HARDCLIP": ratio(sums[_HARD_CLIPPED], lengths.sum),
        "AVG_POS_3PRIME_SOFTCLIP_LENGTH": ratio(sums[_END_CLIPPED], sums[_END_CLIPS]),
    }


@leaf
def _mismatches(data: Bytes, seq_at: int, in_read: int, bases: Bytes, in_reference: int, size: int) -> int:
    """Whole bytes of two bases are compared in a loop that the compiler can vectorise."""
    odd = min(in_read & 1, size)
    found = np.int32(odd and base_code(data, seq_at, in_read) != load_u8(bases, in_reference))
    at, to = seq_at + (in_read + 1) // 2, in_reference + odd
    for pair in range((size - odd) // 2):
        both = data[np.uint64(at + pair)]
        first, second = bases[np.uint64(to + 2 * pair)], bases[np.uint64(to + 2 * pair + 1)]
        found = np.int32(found + (np.uint8(both >> 4) != first) + (np.uint8(both & 15) != second))
    if (size - odd) & 1:
        return int(found) + (base_code(data, seq_at, in_read + size - 1) != load_u8(bases, in_reference + size - 1))
    return int(found)


@leaf
def _good_bases(data: Bytes, at: int, size: int) -> int:
    found = np.int32(0)
    for offset in range(size):
        found = np.int32(found + (np.int8(data[np.uint64(at + offset)]) >= _HIGH_QUALITY))  # No quality reads as -1.
    return int(found)


@leaf
def _chimera_tags(batch: ReadBatch, read: int) -> tuple[bool, int]:
    """Whether the read has supplementary alignments, and its mate's MAPQ or -1."""
    data, is_split, mate_mapq = batch.data, False, -1
    at, end = (
        batch.qual_at[read] + batch.length[read],
        batch.record_at[read] + 4 + load_u32(data, batch.record_at[read]),
    )
    while at < end:
        is_split |= load_u16(data, at) == _SA
        if load_u16(data, at) == _MQ:
            mate_mapq = load_u8(data, at + 3)  # The low byte, whatever the integer's width.
        at = tag_end(data, at, end)
    return is_split, mate_mapq


@kernel
def _count(
    batch: ReadBatch, orientation: Offsets, bases: Bytes, origin: int, sums: Offsets, lengths: Offsets, errors: Offsets
) -> None:
    """Add to the tables, by category. `bases` has the reference's codes from `origin` on, up to the contig's end."""
    for read in range(len(orientation)):
        flag, length = int(batch.flag[read]), int(batch.length[read])
        if flag & (flags.SECONDARY | flags.SUPPLEMENTARY):
            continue
        row = 2 if not flag & flags.PAIRED else 0 if flag & flags.FIRST_OF_PAIR else 1
        sums[row, _READS] += 1
        if flag & flags.QC_FAILED:
            continue

        in_read, in_reference = 0, int(batch.start[read]) - origin
        aligned = mismatches = good = indels = clipped = leading_clip = 0
        for index in range(batch.cigar_count[read]):
            element = cigar_element(batch.data, batch.cigar_at[read], index)
            operator, size = element & 15, element >> 4
            if is_aligned(operator):
                compared = max(min(size, length - in_read, len(bases) - in_reference), 0)
                mismatches += _mismatches(batch.data, batch.seq_at[read], in_read, bases, in_reference, compared)
                good += _good_bases(batch.data, batch.qual_at[read] + in_read, compared)
                aligned += compared
            elif operator == cigar.SOFT_CLIP:
                clipped, leading_clip = clipped + size, leading_clip + size * (in_read == 0)
            elif operator == cigar.HARD_CLIP:
                sums[row, _HARD_CLIPPED] += size
            indels += operator == cigar.INSERTION or operator == cigar.DELETION
            in_read += size * consumes_read(operator)
            in_reference += size * consumes_reference(operator)
        lengths[row, length] += 1
        sums[row, _UNCLIPPED] += in_read - clipped  # Some unmapped reads have a CIGAR, and Picard counts it.
        if flag & flags.UNMAPPED:
            continue

        confident, in_pair = batch.mapq[read] >= _HIGH_QUALITY, flag & _PAIR_FLAGS == flags.PAIRED
        end_clip = leading_clip if flag & flags.REVERSE else clipped - leading_clip
        is_split, mate_mapq = _chimera_tags(batch, read)
        examined = (in_pair and mate_mapq < 0) or (confident and (not in_pair or mate_mapq >= _HIGH_QUALITY))
        is_far = abs(batch.template_length[read]) > _LONGEST_INSERT or batch.contig[read] != batch.mate_contig[read]
        errors[row, mismatches * confident] += 1
        sums[row, _MAPPED] += 1
        sums[row, _FORWARD] += flag & flags.REVERSE == 0
        sums[row, _IN_PAIRS] += in_pair
        sums[row, _IMPROPER] += flag & (flags.PAIRED | flags.PROPER_PAIR) == flags.PAIRED
        sums[row, _EXAMINED] += examined
        sums[row, _CHIMERAS] += examined and (is_split or (in_pair and (is_far or orientation[read] != 0)))
        sums[row, _BASES] += aligned
        sums[row, _MISMATCHES] += mismatches
        sums[row, _INDELS] += indels
        sums[row, _HQ_READS] += confident
        sums[row, _HQ_BASES] += aligned * confident
        sums[row, _HQ_Q20_BASES] += good * confident
        sums[row, _SOFT_CLIPPED] += clipped
        sums[row, _END_CLIPS] += end_clip > 0
        sums[row, _END_CLIPPED] += end_clip
