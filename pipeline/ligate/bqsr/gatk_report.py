"""GATKReport 1.1, the text format of recalibration tables: named tables of fixed-width columns."""

import itertools
import re
from collections.abc import Iterable, Sequence
from typing import Any

from ligate_fs.errors import InputError

_VERSION = "v1.1"
_TITLE = "#:GATKReport."
_TABLE = "#:GATKTable:"
_NUMBER = re.compile(r"-?\d+(\.\d*)?|null")

Columns = dict[str, tuple[str, ...]]


def format_report(tables: Sequence[str]) -> str:
    return f"{_TITLE}{_VERSION}:{len(tables)}\n" + "".join(tables)


def format_table(name: str, description: str, formats: dict[str, str], rows: Sequence[Sequence[Any]]) -> str:
    titles, columns = [], []
    for (title, form), values in zip(formats.items(), _columns(rows, len(formats))):
        texts = {value: form % value for value in set(values)}
        width = max(map(len, [title, *texts.values()]))
        align = str.rjust if all(map(_NUMBER.fullmatch, texts.values())) else str.ljust
        padded = {value: align(text, width) for value, text in texts.items()}
        titles.append(title.ljust(width))
        columns.append(map(padded.__getitem__, values))
    head = [f"{_TABLE}{len(formats)}:{len(rows)}:{':'.join(formats.values())}:;", f"{_TABLE}{name}:{description}"]
    return "\n".join([*head, "  ".join(titles), *map("  ".join, zip(*columns)), "", ""])


def parse_report(text: Iterable[str], name: str) -> dict[str, Columns]:
    """Each table's columns, as text. Only a table's first column may hold spaces."""
    lines = (line.strip() for line in text if line.strip())
    title = next(lines, "")
    if not title.startswith(_TITLE):
        raise InputError(f"{name} is not a recalibration table: it does not start with {_TITLE}{_VERSION}")
    if (version := title.removeprefix(_TITLE).partition(":")[0]) != _VERSION:
        raise InputError(f"{name} is a GATKReport {version[:20]}, and only {_VERSION} can be read")
    tables = {}
    for line in lines:
        shape, label = re.match(_TABLE + r"\d+:(\d{1,9}):", line), re.match(_TABLE + r"(\w+)", next(lines, ""))
        if shape is None or label is None:
            raise InputError(f"{name} is damaged: expected the start of a table, not {line[:60]!r}")
        titles = next(lines, "").split()
        rows = [row.rsplit(maxsplit=len(titles) - 1) for row in itertools.islice(lines, int(shape[1]))]
        if len(rows) < int(shape[1]) or any(len(row) != len(titles) for row in rows):
            raise InputError(f"{name} is truncated or damaged: {label[1]} lacks some of its rows or values")
        tables[label[1]] = dict(zip(titles, _columns(rows, len(titles))))
    return tables


def _columns(rows: Sequence[Sequence[Any]], count: int) -> list[tuple[Any, ...]]:
    return list(zip(*rows)) or [()] * count
