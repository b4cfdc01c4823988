"""The spans of known sites in VCF or BED text."""

import codecs
import re
from collections.abc import Container, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ligate.intervals.bed import parse_bed
from ligate.intervals.spans import OFFSET_MASK, positions
from ligate_fs.errors import InputError
from ligate_sink.formats.delimited import text_lines
from ligate_sink.formats.vcf.lines import scan_lines, tidy

_HEADER = re.compile(rb"(?:#[^\n]*\n)*+")
_COMMENTS = re.compile(rb"^#[^\n]*\n", re.MULTILINE)


class Sites(NamedTuple):
    """Half-open spans as genome positions, and the names of all contigs met, those that the reads lack too."""

    starts: NDArray[np.int64]
    ends: NDArray[np.int64]
    names: tuple[str, ...]


def is_bed(url: str) -> bool:
    return re.search(r"\.bed(\.b?gz)?$", url, re.IGNORECASE) is not None


def parse_sites(text: bytes, url: str, contig_numbers: Mapping[str, int]) -> Sites:
    """`text` is whole lines from anywhere in the file."""
    text = text.removeprefix(codecs.BOM_UTF8)
    names, contig, start, end = _bed_columns(text, url, contig_numbers) if is_bed(url) else _vcf_columns(text, url)
    contig = np.array([contig_numbers.get(name, -1) for name in names], np.int64)[contig]
    kept = (contig >= 0) & (start < end) & (start < OFFSET_MASK)
    contig = contig[kept]
    return Sites(positions(contig, start[kept]), positions(contig, np.minimum(end[kept], OFFSET_MASK)), names)


_Columns = tuple[tuple[str, ...], NDArray[np.int64], NDArray[np.int64], NDArray[np.int64]]


def _vcf_columns(text: bytes, url: str) -> _Columns:
    if b"\r" in text:
        text = b"\n".join([*text.splitlines(), b""])
    header = _HEADER.match(text)
    try:
        records = scan_lines(memoryview(text)[header.end() if header else 0 :], url)
    except InputError:  # Tidying is slow, so it waits until it is needed. A real fault is raised again.
        records = scan_lines(_COMMENTS.sub(b"", tidy(text)), url)
    return records.names, records.contig, records.start, records.end


def _bed_columns(text: bytes, url: str, contigs: Container[str]) -> _Columns:
    numbers: dict[str, int] = {}
    records = parse_bed(text_lines([text], url), url, contigs)
    rows = [(numbers.setdefault(name, len(numbers)), start, end) for _, name, start, end in records]
    contig, start, end = np.array(rows, np.int64).reshape(-1, 3).T
    return tuple(numbers), contig, start, end
