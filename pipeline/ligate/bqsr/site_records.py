"""The spans of known sites in VCF or BED text."""

import re
from collections.abc import Container, Mapping
from typing import NamedTuple

import numpy as np

from ligate.intervals.bed import parse_bed
from ligate_sink.formats.arrays import Offsets
from ligate_sink.formats.delimited import text_lines
from ligate_sink.formats.loci import MAX_START, loci_of
from ligate_sink.formats.vcf.lines import scan_text, without_header

_Columns = tuple[tuple[str, ...], Offsets, Offsets, Offsets]


class Sites(NamedTuple):
    """Half-open ranges of loci, and the names of all contigs met, those that the reads lack too."""

    loci: Offsets
    end_loci: Offsets
    names: tuple[str, ...]


def is_bed(url: str) -> bool:
    return re.search(r"\.bed(\.b?gz)?$", url, re.IGNORECASE) is not None


def parse_sites(text: bytes, url: str, contig_numbers: Mapping[str, int]) -> Sites:
    """`text` is whole lines from anywhere in the file."""
    names, contig, start, end = _bed_columns(text, url, contig_numbers) if is_bed(url) else _vcf_columns(text, url)
    contig = np.array([contig_numbers.get(name, -1) for name in names], np.int64)[contig]
    kept = (contig >= 0) & (start < end) & (start < MAX_START)
    return Sites(loci_of(contig[kept], start[kept]), loci_of(contig[kept], np.minimum(end[kept], MAX_START)), names)


def _vcf_columns(text: bytes, url: str) -> _Columns:
    if b"\r" in text:
        text = b"\n".join([*text.splitlines(), b""])
    records = scan_text(without_header(text), url)[1]
    return records.names, records.contig, records.start, records.end


def _bed_columns(text: bytes, url: str, contigs: Container[str]) -> _Columns:
    numbers: dict[str, int] = {}
    records = parse_bed(text_lines([text], url), url, contigs)
    rows = [(numbers.setdefault(name, len(numbers)), start, end) for _, name, start, end in records]
    contig, start, end = np.array(rows, np.int64).reshape(-1, 3).T
    return tuple(numbers), contig, start, end
