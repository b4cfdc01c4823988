"""Tables and lists as people save them, from an editor or a spreadsheet.

A cell is what the file's separator makes it, and it stays text until it is asked for as a number. A number is read
whole or refused. Blank rows and rows that start with `#` are passed over.
"""

import codecs
import csv
import itertools
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from ligate_fs.errors import InputError

_SEPARATORS = "\t;,| "  # Of two that suit a file equally well, the earlier is taken.
_ROWS_SAMPLED = 200
_EMPTY = ' \t\xa0,;|"'
_DIGIT_GROUPS = re.compile(r"[1-9][0-9]{0,2}([, '\xa0\u2009\u202f\u2019])[0-9]{3}(?:\1[0-9]{3})*(?:\.0+)?")
_DOTTED_GROUPS = re.compile(r"[1-9][0-9]{0,2}(?:\.[0-9]{3}){2,}")
# 1.000 is a thousand in much of the world and one in the rest, so it is not here.
_ZERO_DECIMALS = re.compile(r"(?![1-9][0-9]{0,2}\.000$)\+?([0-9]+)(?:[.,]0+)?")
_MOST_DIGITS = 18


class Row(NamedTuple):
    """`number` is the line of `file` on which the row starts. Cells are unquoted and stripped."""

    file: str
    number: int
    cells: list[str]
    separator: str = "\t"

    def error(self, problem: object) -> InputError:
        return InputError(f"{self.file}, line {self.number}: {problem}")

    def integer(self, column: int) -> int:
        text = self.cells[column] if column < len(self.cells) else ""
        if (value := whole_number(text)) is None:
            raise self.error(f"expected a whole number in column {column + 1}, in plain digits, not {text[:40]!r}")
        return value


def whole_number(text: str) -> int | None:
    """The value of `12500`, `12,500`, `12 500` or `12500.0`. None if it is anything else, such as `1.25E+04`."""
    if not (text.isascii() and text.isdigit()):
        if _DIGIT_GROUPS.fullmatch(text):
            text = re.sub(r"\..*|[^0-9]", "", text)
        elif _DOTTED_GROUPS.fullmatch(text):
            text = text.replace(".", "")
        elif match := _ZERO_DECIMALS.fullmatch(text):
            text = match[1]
        else:
            return None
    return int(text) if len(text) <= _MOST_DIGITS else None


def text_lines(buffers: Iterable[bytes], file: str) -> Iterator[str]:
    """The lines in buffers of whole lines of UTF-8, without their ends, which may be LF, CRLF or CR."""
    for buffer in buffers:
        if b"\0" in buffer:
            raise InputError(f"{file} is not UTF-8 text: it is binary, or was saved as UTF-16")
        for line in buffer.splitlines():
            yield line.removeprefix(codecs.BOM_UTF8).decode(errors="surrogateescape")


def parse_table(lines: Iterable[str], file: str, fits: Callable[[list[str]], bool]) -> Iterator[Row]:
    """Every row, titles included. `fits` says whether cells look like the table's, and serves to find the separator.

    A line that has a tab is cut at tabs alone. Others are cut at semicolons, commas, bars or spaces: whichever makes
    the most of the first rows fit. Empty cells at a row's end are left out.
    """
    numbered: Iterator[tuple[int, str]] = enumerate(lines, 1)
    first = list(itertools.islice((item for item in numbered if _has_content(item[1])), 1))
    first += itertools.islice(numbered, _ROWS_SAMPLED)
    untabbed = [line for _, line in first if _has_content(line) and "\t" not in line.strip()]
    separator = max(_SEPARATORS, key=lambda one: sum(fits(_cells(line, one, (), False)) for line in untabbed))
    numbered = itertools.chain(first, numbered)
    following = (f"\n{line}" for _, line in numbered)
    for number, line in numbered:
        if _has_content(line):
            own = "\t" if "\t" in line.strip() else separator
            try:
                yield Row(file, number, _cells(line, own, following, True), own)
            except csv.Error:
                raise Row(file, number, []).error("a quoted cell is not closed where it should be") from None


def parse_titled_table(
    lines: Iterable[str], file: str, columns: Mapping[str, Collection[str]], required: Collection[str]
) -> Iterator[Row]:
    """The rows under a row of column titles, with one cell for each of `columns`, in that order: "" if it is absent.

    `columns` maps each title to others that mean the same. Case, spaces, `_` and `-` in a title do not matter, and
    other columns are ignored. The title row is the first that has all of `required`.
    """
    meanings = {_plain(title): name for name, others in columns.items() for title in (name, *others)}

    def named(cells: list[str]) -> list[str | None]:
        return [meanings.get(_plain(cell)) for cell in cells]

    def are_titles(cells: list[str]) -> bool:
        return set(required) <= set(named(cells))

    def uncommented(line: str) -> str:
        return line[1:] if line[:1] == "#" and are_titles(re.split(f"[{_SEPARATORS}]", line)) else line

    rows = parse_table(map(uncommented, lines), file, lambda cells: len(cells) > 1 and are_titles(cells))
    if (titles := next((row for row in rows if are_titles(row.cells)), None)) is None:
        raise InputError(f"{file} needs a row of column titles that has {', '.join(required)}")
    names = named(titles.cells)
    if twice := [name for name in columns if names.count(name) > 1]:
        raise titles.error(f"more than one column is titled {twice[0]}")
    for row in rows:
        if len(row.cells) > len(names):
            raise row.error(f"it has {len(row.cells)} cells, but line {titles.number} has {len(names)} titles")
        if row.cells != titles.cells:
            cells = dict(zip(names, row.cells))
            yield row._replace(cells=[cells.get(name, "") for name in columns])


def parse_list(lines: Iterable[str], file: str, titles: Collection[str] = ()) -> Iterator[Row]:
    """One cell a line, which may hold spaces and commas, as a path does. A line that is one of `titles` is left out."""
    plain_titles = set(map(_plain, titles))
    for number, line in enumerate(lines, 1):
        item = line.strip().rstrip(",;\t ").strip("\"'").strip()
        if _has_content(item) and _plain(item) not in plain_titles:
            yield Row(file, number, [item])


def _has_content(line: str) -> bool:
    return line.lstrip(_EMPTY)[:1] not in ("", "#")


def _plain(title: str) -> str:
    return re.sub(r'[\s_#"-]', "", title).lower()


def _cells(line: str, separator: str, following: Iterable[str], strict: bool) -> list[str]:
    """A quoted cell may run on into the `following` lines."""
    if '"' in line:
        text = itertools.chain([line.strip(" ")], following)
        cells = next(csv.reader(text, delimiter=separator, skipinitialspace=True, strict=strict))
    else:
        cells = line.split(None if separator == " " else separator)
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells
