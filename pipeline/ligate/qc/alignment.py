"""The alignment summary, as Picard's CollectAlignmentSummaryMetrics gives it."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ligate.qc.histogram import Histogram, count_values, ratio
from ligate.qc.insert_sizes import orientations
from ligate.reads import cigar, flags
from ligate.reads.batch import ReadBatch
from ligate.reads.cigar import BASE_LETTERS, base_code, cigar_element, consumes_read, consumes_reference, is_aligned
from ligate_sink.formats.arrays import Bytes
from ligate_sink.formats.bam.header import BamHeader
from ligate_sink.formats.bam.layout import load_u8, load_u16, load_u32, tag_end
from ligate_sink.formats.picard_metrics import Cell
from ligate_sink.jit.kernels import kernel
from ligate_sink.reading.reference import Reference

# By category, then by what was counted, then by a value for the histograms and 0 for the sums.
AlignmentCounts = Counter[tuple[str, str, int]]

_HIGH_QUALITY = 20  # Of a mapping, and of a base.
_NO_QUALITY = 255
_LONGEST_INSERT = 100_000
_WINDOW_BITS = 18  # The reference is fetched for the reads that start in one window.
_SA, _MQ = (int.from_bytes(tag, "little") for tag in (b"SA", b"MQ"))
_FIRST, _SECOND, _PAIR, _UNPAIRED = "FIRST_OF_PAIR", "SECOND_OF_PAIR", "PAIR", "UNPAIRED"


class _Measures(NamedTuple):
    """A value for each read that has a CIGAR, as some unmapped ones do."""

    aligned: NDArray[np.int32]
    q20: NDArray[np.int32]
    mismatches: NDArray[np.int32]
    indels: NDArray[np.int32]
    soft_clipped: NDArray[np.int32]
    soft_clipped_3_prime: NDArray[np.int32]
    hard_clipped: NDArray[np.int32]
    has_supplementary: NDArray[np.int32]
    mate_mapq: NDArray[np.int32]  # -1 if the read does not say.


def count_alignments(batch: ReadBatch, header: BamHeader, reference: Reference) -> AlignmentCounts:
    batch = batch.take(batch.flag & (flags.SECONDARY | flags.SUPPLEMENTARY) == 0)
    flag, measures = batch.flag, _measure(batch, header, reference)
    paired, passed = flag & flags.PAIRED != 0, flag & flags.QC_FAILED == 0
    mapped = passed & (flag & flags.UNMAPPED == 0)
    confident = mapped & (batch.mapq >= _HIGH_QUALITY)
    in_pair = mapped & paired & (flag & flags.MATE_UNMAPPED == 0)
    examined = np.where(
        in_pair, (measures.mate_mapq < 0) | confident & (measures.mate_mapq >= _HIGH_QUALITY), confident
    )
    discordant = (np.abs(batch.template_length) > _LONGEST_INSERT) | (batch.contig != batch.mate_contig)
    chimeric = (measures.has_supplementary != 0) | in_pair & (discordant | (orientations(batch) != 0))
    sums = {
        "reads": np.ones(batch.count, np.bool_),
        "mapped": mapped,
        "confident": confident,
        "forward": mapped & (flag & flags.REVERSE == 0),
        "in pairs": in_pair,
        "improper": mapped & paired & (flag & flags.PROPER_PAIR == 0),
        "examined for chimeras": examined,
        "chimeras": examined & chimeric,
        "aligned bases": measures.aligned * mapped,
        "mismatches": measures.mismatches * mapped,
        "indels": measures.indels * mapped,
        "unclipped bases": (batch.length - measures.soft_clipped) * passed * (batch.cigar_count > 0),
        "confident bases": measures.aligned * confident,
        "confident Q20 bases": measures.q20 * confident,
        "soft-clipped bases": measures.soft_clipped * mapped,
        "hard-clipped bases": measures.hard_clipped,
        "3' clipped bases": measures.soft_clipped_3_prime * mapped,
        "3' clipped reads": mapped & (measures.soft_clipped_3_prime > 0),
    }
    first = flag & flags.FIRST_OF_PAIR != 0
    counts: AlignmentCounts = Counter()
    for category, own in ((_FIRST, paired & first), (_SECOND, paired & ~first), (_UNPAIRED, ~paired)):
        if len(rows := np.flatnonzero(own)):
            counts.update({(category, name, 0): int(values[rows].sum()) for name, values in sums.items()})
            histograms = {
                "length": batch.length[own & passed],
                "errors": (measures.mismatches * confident)[own & mapped],
            }
            for name, values in histograms.items():
                counts.update({(category, name, value): count for value, count in count_values(values).items()})
    return counts


def alignment_summary(counts: AlignmentCounts) -> list[dict[str, Cell]]:
    """Picard's rows: first reads, second reads and both, then unpaired reads; each only if there are any."""
    rows = []
    if counts[_FIRST, "reads", 0] or counts[_SECOND, "reads", 0]:
        rows += [_row(counts, _FIRST), _row(counts, _SECOND), _row(counts, _PAIR)]
    return [*rows, _row(counts, _UNPAIRED)] if counts[_UNPAIRED, "reads", 0] or not rows else rows


def _row(counts: AlignmentCounts, category: str) -> dict[str, Cell]:
    def by_value(what: str) -> Counter[int]:
        found = Counter[int]()
        for (own, name, value), count in counts.items():
            if name == what and (own == category or (category == _PAIR and own != _UNPAIRED)):
                found[value] += count
        return found

    def total(what: str) -> int:
        return by_value(what)[0]

    lengths, errors = Histogram.of(by_value("length")), Histogram.of(by_value("errors"))
    mapped, bases = total("mapped"), total("aligned bases")
    return {
        "CATEGORY": category,
        "TOTAL_READS": total("reads"),
        "PF_READS": lengths.total,
        "PCT_PF_READS": ratio(lengths.total, total("reads")),
        "PF_READS_ALIGNED": mapped,
        "PCT_PF_READS_ALIGNED": ratio(mapped, lengths.total),
        "PF_ALIGNED_BASES": bases,
        "PF_HQ_ALIGNED_READS": total("confident"),
        "PF_HQ_ALIGNED_BASES": total("confident bases"),
        "PF_HQ_ALIGNED_Q20_BASES": total("confident Q20 bases"),
        "PF_HQ_MEDIAN_MISMATCHES": errors.median,  # Picard counts a read of low MAPQ as having none.
        "PF_MISMATCH_RATE": ratio(total("mismatches"), bases),
        "PF_HQ_ERROR_RATE": ratio(errors.sum, total("confident bases")),
        "PF_INDEL_RATE": ratio(total("indels"), bases),
        "MEAN_READ_LENGTH": lengths.mean,
        "SD_READ_LENGTH": lengths.standard_deviation,
        "MEDIAN_READ_LENGTH": lengths.median,
        "MAD_READ_LENGTH": lengths.deviations.median,
        "MIN_READ_LENGTH": lengths.minimum,
        "MAX_READ_LENGTH": lengths.maximum,
        "MEAN_ALIGNED_READ_LENGTH": ratio(total("unclipped bases"), lengths.total),
        "READS_ALIGNED_IN_PAIRS": total("in pairs"),
        "PCT_READS_ALIGNED_IN_PAIRS": ratio(total("in pairs"), mapped),
        "PF_READS_IMPROPER_PAIRS": total("improper"),
        "PCT_PF_READS_IMPROPER_PAIRS": ratio(total("improper"), mapped),
        "STRAND_BALANCE": ratio(total("forward"), mapped),
        "PCT_CHIMERAS": ratio(total("chimeras"), total("examined for chimeras")),
        "PCT_SOFTCLIP": ratio(total("soft-clipped bases"), lengths.sum),
        "PCT_HARDCLIP": ratio(total("hard-clipped bases"), lengths.sum),
        "AVG_POS_3PRIME_SOFTCLIP_LENGTH": ratio(total("3' clipped bases"), total("3' clipped reads")),
    }


def _measure(batch: ReadBatch, header: BamHeader, reference: Reference) -> _Measures:
    measures = _Measures(*np.zeros((len(_Measures._fields), batch.count), np.int32))
    placed = np.flatnonzero((batch.flag & flags.QC_FAILED == 0) & (batch.contig >= 0))
    changes = np.diff(batch.contig[placed]) | np.diff(batch.start[placed] >> _WINDOW_BITS)
    for reads in np.split(placed, np.flatnonzero(changes) + 1) if len(placed) else ():
        contig, origin = int(batch.contig[reads[0]]), int(batch.start[reads[0]])
        end = min(int(batch.end[reads].max()), header.lengths[contig])
        _walk(batch, reads, reference.fetch(header.contigs[contig], origin, end), origin, measures)
    return measures


@kernel
def _walk(batch: ReadBatch, reads: NDArray[np.int64], bases: Bytes, origin: int, out: _Measures) -> None:
    """Measure these reads. `bases` is the reference from `origin` on, and stops at the contig's end."""
    data = batch.data
    for read in reads:
        seq_at, qual_at, length = batch.seq_at[read], batch.qual_at[read], int(batch.length[read])
        in_read, in_reference = 0, batch.start[read] - origin
        mismatches = q20 = leading_clip = 0
        for index in range(batch.cigar_count[read]):
            element = cigar_element(data, batch.cigar_at[read], index)
            operator, size = element & 15, element >> 4
            if is_aligned(operator):
                compared = max(min(size, length - in_read, len(bases) - in_reference), 0)
                for offset in range(compared):
                    letter = BASE_LETTERS[base_code(data, seq_at, in_read + offset)]
                    mismatches += letter != load_u8(bases, in_reference + offset)
                for at in range(qual_at + in_read, qual_at + in_read + compared):
                    q20 += (load_u8(data, at) >= _HIGH_QUALITY) & (load_u8(data, at) != _NO_QUALITY)
                out.aligned[read] += compared
            elif operator == cigar.SOFT_CLIP:
                out.soft_clipped[read] += size
                leading_clip += size * (in_read == 0)
            elif operator == cigar.HARD_CLIP:
                out.hard_clipped[read] += size
            elif operator == cigar.INSERTION or operator == cigar.DELETION:
                out.indels[read] += 1
            in_read += size * consumes_read(operator)
            in_reference += size * consumes_reference(operator)
        out.mismatches[read], out.q20[read] = mismatches, q20
        reverse = batch.flag[read] & flags.REVERSE
        out.soft_clipped_3_prime[read] = leading_clip if reverse else out.soft_clipped[read] - leading_clip

        out.mate_mapq[read] = -1
        at, record_end = qual_at + length, batch.record_at[read] + 4 + load_u32(data, batch.record_at[read])
        while at < record_end:
            if load_u16(data, at) == _SA:
                out.has_supplementary[read] = 1
            elif load_u16(data, at) == _MQ:
                out.mate_mapq[read] = load_u8(data, at + 3)  # The low byte, whatever the integer's width.
            at = tag_end(data, at, record_end)
