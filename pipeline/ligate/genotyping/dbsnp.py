"""Names calls after the known variants of --dbsnp."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ligate.genotyping.variant_file import VariantFile, minimal_alleles
from ligate_sink.formats.vcf.records import VcfRecord


def add_ids(lines: Sequence[bytes], dbsnp: VariantFile) -> list[bytes]:
    """Sorted VCF lines of one contig, with ID and DB set where an unfiltered record at their POS shares an ALT.

    As in GATK, the IDs of several such records are joined.
    """
    if not lines:
        return []
    rows = [line.split(b"\t", 8) for line in lines]
    positions, known = np.array([int(row[1]) for row in rows]), defaultdict(list)
    for record in dbsnp.overlapping(rows[0][0].decode(), positions - 1, positions):
        if not record.is_filtered:
            known[record.position].append(record)
    named = list(lines)
    for index, (row, position) in enumerate(zip(rows, positions.tolist())):
        if position in known:
            own = _changes(VcfRecord("", position, ".", row[3].decode(), row[4].decode()))
            if ids := [record.id for record in known[position] if own & _changes(record)]:
                fields = {*row[7].rstrip(b"\n").split(b";"), b"DB"} - {b"."}
                row[2] = ";".join(ids).encode(errors="surrogateescape")
                row[7] = b";".join(sorted(fields, key=lambda field: field.partition(b"=")[0]))
                named[index] = b"\t".join(row) + b"\n" * (len(row) == 8)
    return named


def _changes(record: VcfRecord) -> set[tuple[int, str, str]]:
    """GATK trims the start of an allele only when it splits a record."""
    return set(minimal_alleles(record, trim_start=len(record.alts) > 1))
