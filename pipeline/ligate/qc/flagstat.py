"""Records counted by their flags, as `samtools flagstat` gives them."""

from collections import Counter

import numpy as np

from ligate.qc.histogram import count_values
from ligate.reads import flags
from ligate.reads.batch import ReadBatch

# Two more facts about a record, in bits that SAM leaves unused.
_MATE_ELSEWHERE, _MAPQ_5 = 1 << 16, 1 << 17

_NOT_PRIMARY = flags.SECONDARY | flags.SUPPLEMENTARY
_EITHER_UNMAPPED = flags.UNMAPPED | flags.MATE_UNMAPPED
# A line's label, the bits that must be set, those that must be clear, and the line of which it gives a percentage.
_TOTAL = "in total (QC-passed reads + QC-failed reads)"
_LINES = (
    (_TOTAL, 0, 0, ""),
    ("primary", 0, _NOT_PRIMARY, ""),
    ("secondary", flags.SECONDARY, 0, ""),
    ("supplementary", flags.SUPPLEMENTARY, flags.SECONDARY, ""),
    ("duplicates", flags.DUPLICATE, 0, ""),
    ("primary duplicates", flags.DUPLICATE, _NOT_PRIMARY, ""),
    ("mapped", 0, flags.UNMAPPED, _TOTAL),
    ("primary mapped", 0, flags.UNMAPPED | _NOT_PRIMARY, "primary"),
    ("paired in sequencing", flags.PAIRED, _NOT_PRIMARY, ""),
    ("read1", flags.PAIRED | flags.FIRST_OF_PAIR, _NOT_PRIMARY, ""),
    ("read2", flags.PAIRED | flags.SECOND_OF_PAIR, _NOT_PRIMARY, ""),
    ("properly paired", flags.PAIRED | flags.PROPER_PAIR, flags.UNMAPPED | _NOT_PRIMARY, "paired in sequencing"),
    ("with itself and mate mapped", flags.PAIRED, _EITHER_UNMAPPED | _NOT_PRIMARY, ""),
    ("singletons", flags.PAIRED | flags.MATE_UNMAPPED, flags.UNMAPPED | _NOT_PRIMARY, "paired in sequencing"),
    ("with mate mapped to a different chr", flags.PAIRED | _MATE_ELSEWHERE, _EITHER_UNMAPPED | _NOT_PRIMARY, ""),
    (
        "with mate mapped to a different chr (mapQ>=5)",
        flags.PAIRED | _MATE_ELSEWHERE | _MAPQ_5,
        _EITHER_UNMAPPED | _NOT_PRIMARY,
        "",
    ),
)


def count_flags(batch: ReadBatch) -> Counter[int]:
    more = (batch.contig != batch.mate_contig) * _MATE_ELSEWHERE | (batch.mapq >= 5) * _MAPQ_5
    return count_values((batch.flag | more).astype(np.int32))


def records_with(counts: Counter[int], set_bits: int = 0, clear_bits: int = 0) -> int:
    return sum(count for flag, count in counts.items() if flag & (set_bits | clear_bits) == set_bits)


def duplicate_share(counts: Counter[int]) -> float | None:
    """Of the primary mapped reads: Picard's PERCENT_DUPLICATION."""
    examined = records_with(counts, 0, flags.UNMAPPED | _NOT_PRIMARY)
    return records_with(counts, flags.DUPLICATE, flags.UNMAPPED | _NOT_PRIMARY) / examined if examined else None


def flagstat(counts: Counter[int]) -> str:
    found: dict[str, tuple[int, int]] = {}
    lines = []
    for label, set_bits, clear_bits, of in _LINES:
        passed = records_with(counts, set_bits, clear_bits | flags.QC_FAILED)
        found[label] = passed, records_with(counts, set_bits | flags.QC_FAILED, clear_bits)
        shares = [f"{part / whole:.2%}" if whole else "N/A" for part, whole in zip(found[label], found.get(of, ()))]
        lines.append("{} + {} {}".format(*found[label], label) + (f" ({' : '.join(shares)})" if of else "") + "\n")
    return "".join(lines)
