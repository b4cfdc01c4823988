"""BED files: a contig, a 0-based start and an exclusive end in the first three columns."""

import itertools
import re
from collections.abc import Container, Iterable, Iterator
from typing import NamedTuple

from ligate.runtime import streams
from ligate_fs.stores.settings import StorageOptions
from ligate_sink.formats.delimited import Row, parse_table, whole_number
from ligate_sink.reading.sources import opened

_DIRECTIVE = re.compile(r"(track|browser)(\s|$)", re.IGNORECASE)
_TITLES = re.compile(r".*(start|begin|from).*\t.*(end|stop|to)", re.IGNORECASE)
_FIRST_WORD = re.compile(r"[^\s:;,|]*")


class BedRecord(NamedTuple):
    row: Row
    contig: str
    start: int
    end: int


def read_bed(file: streams.File, storage_options: StorageOptions, contigs: Container[str]) -> Iterator[BedRecord]:
    source = opened(file, storage_options)
    return parse_bed(streams.lines(source), source.url, contigs)


def parse_bed(lines: Iterable[str], file: str, contigs: Container[str]) -> Iterator[BedRecord]:
    """Any text may stand above the first record, unless it starts with one of `contigs`: then it is a faulty record."""
    begun = False
    for row in parse_table(("" if _DIRECTIVE.match(line) else line for line in lines), file, is_bed_record):
        name = row.cells[0]
        begun = begun or is_bed_record(row.cells) or name in contigs or _FIRST_WORD.findall(name)[0] in contigs
        if begun and not are_bed_titles(row.cells):
            if len(row.cells) < 3:
                raise row.error(f"expected a contig, a start and an end in cells of their own, not {row.cells}"[:160])
            if row.separator in " ," and _may_be_cut_in_numbers(row.cells):
                raise row.error("its positions may have thousands separators; put tabs between the columns")
            yield BedRecord(row, name, row.integer(1), row.integer(2))


def is_bed_record(cells: list[str]) -> bool:
    return len(cells) > 2 and whole_number(cells[1]) is not None and whole_number(cells[2]) is not None


def are_bed_titles(cells: list[str]) -> bool:
    return len(cells) > 2 and not cells[1].isdigit() and _TITLES.match(f"{cells[1]}\t{cells[2]}") is not None


def _may_be_cut_in_numbers(cells: list[str]) -> bool:
    """`chr2 12 500 15 800` is 12 to 500 with a name and a score, or else 12,500 to 15,800."""
    groups = list(itertools.takewhile(lambda cell: len(cell) <= 3, cells[1:9]))
    for middle, stop in itertools.combinations(range(1, len(groups) + 1), 2):
        start, end = whole_number(" ".join(groups[:middle])), whole_number(" ".join(groups[middle:stop]))
        if stop > 2 and start is not None and end is not None and start < end:
            return True
    return False
