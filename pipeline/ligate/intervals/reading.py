"""What users give to -L and -XL: regions, and BED, interval_list, region-list and VCF files."""

import functools
import operator
import os
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

import ligate_fs
from ligate.intervals.spans import Intervals, Span
from ligate.reference import contig_names
from ligate.runtime import streams
from ligate_fs.errors import InputError

UNPLACED = "unmapped"
_FILE_KIND = re.compile(r"\.(bed|interval_list|intervals|list|vcf)(\.b?gz)?$", re.IGNORECASE)
_NUMBER = r"\d{1,3}(?:,\d{3})+|\d+"
_RANGE = re.compile(rf"\s*({_NUMBER})\s*(?:(\+)|-\s*({_NUMBER}))?", re.ASCII)
_END = re.compile(r"(?:^|;)END=(\d+)", re.ASCII)
_BED_TITLE = re.compile(r"(track|browser)\s|chr\w*\W+\w*start\W+\w*(end|stop)\b", re.IGNORECASE)


def read_intervals(
    include: Sequence[str],
    exclude: Sequence[str],
    padding: int,
    names: Sequence[str],
    lengths: Sequence[int],
    storage_options: dict[str, Any] | None = None,
    *,
    exclusion_padding: int = 0,
    set_rule: str = "UNION",
) -> Intervals | None:
    """None if nothing was asked for. As in GATK, `padding` widens -L only, and before the arguments are combined."""
    if min(padding, exclusion_padding) < 0:
        raise InputError(f"Interval padding must be at least 0, not {min(padding, exclusion_padding)}")
    if not include and not exclude:
        return None
    parser = _Parser(names, lengths, storage_options)
    sizes = np.array(lengths, np.int64)
    chosen = [parser.argument(str(text)).padded(padding, sizes) for text in include]
    combine = {"UNION": operator.or_, "INTERSECTION": operator.and_}[set_rule]
    everything = ((contig, 0, length) for contig, length in enumerate(lengths))
    result: Intervals = functools.reduce(combine, chosen) if chosen else Intervals.of(everything)
    for text in exclude:
        result -= parser.argument(str(text)).padded(exclusion_padding, sizes)
    if not result.bases and not result.unplaced:
        asked = [*(f"-L {text}" for text in include), *(f"-XL {text}" for text in exclude)]
        raise InputError(f"No part of the genome is selected by {contig_names.some(asked)}")
    return result


class _Parser:
    def __init__(self, names: Sequence[str], lengths: Sequence[int], storage_options: dict[str, Any] | None) -> None:
        self._names, self._lengths = names, lengths
        self._index = {name: index for index, name in enumerate(names)}
        self._storage_options = storage_options

    def argument(self, text: str) -> Intervals:
        kind = None if text in self._index else _FILE_KIND.search(text)
        if kind is None:
            is_path = "/" in text or os.path.isfile(text)  # noqa: PTH113 (Path raises on an overlong name)
            if is_path and text.rpartition(":")[0] not in self._index and text not in self._index:
                raise InputError(
                    f"{text}: an interval file must end in .bed, .interval_list, .intervals, .list or .vcf"
                )
            return self._parse([text.strip()], self._region, lambda _: f"Interval {text}")
        parse_line = {"bed": self._bed_line, "vcf": self._vcf_line}.get(kind[1].lower(), self._list_line)
        lines = (line.strip() for line in streams.lines(ligate_fs.open_source(text, self._storage_options)))
        return self._parse(lines, parse_line, lambda number: f"{text}, line {number}")

    def _parse(
        self, lines: Iterable[str], parse_line: Callable[[str], Span | None], place: Callable[[int], str]
    ) -> Intervals:
        spans, unplaced = [], False
        for number, line in enumerate(lines, 1):
            if line == UNPLACED and line not in self._index:
                unplaced = True
            elif line and not line.startswith("#"):
                try:
                    span = parse_line(line)
                except InputError as error:
                    raise InputError(f"{place(number)}: {error}") from None
                if span is not None:
                    spans.append(span)
        return Intervals.of(spans, unplaced)

    def _region(self, text: str) -> Span:
        """Contig names may hold colons (HLA-A*01:01), so the whole text is tried as a name first."""
        name, colon, coordinates = text.rpartition(":")
        match = _RANGE.fullmatch(coordinates)
        if text in self._index or not colon:
            if match and name in self._index:
                raise InputError(f"this is both a contig and a part of {name}: give it in a BED file")
            contig = self._contig(text)
            return contig, 0, self._lengths[contig]
        contig = self._contig(name.strip())
        if match is None:
            raise InputError(f"expected {name}:START-END, {name}:START+ or {name}:POSITION, not {text[:80]!r}")
        first = _integer(match[1])
        return self._span(contig, first - 1, self._lengths[contig] if match[2] else _integer(match[3] or match[1]))

    def _bed_line(self, line: str) -> Span | None:
        if (record := bed_record(line)) is None:
            return None
        contig, start, end = self._contig(record[0]), record[1], record[2]
        return None if start == end else self._span(contig, start, end)

    def _list_line(self, line: str) -> Span | None:
        if line.startswith("@"):
            self._check_length(line)
            return None
        fields = line.split(maxsplit=4)
        if len(fields) < 3 or (":" in fields[0] and fields[0] not in self._index):
            return self._region(line)
        if len(fields) < 4 or fields[3] not in "+-":
            raise InputError(
                f"{line[:80]!r} has no strand, so it is unclear whether positions count from 0 or 1: "
                "name the file .bed if they count from 0, or else write CONTIG:START-END"
            )
        start, end = _integer(fields[1]) - 1, _integer(fields[2])
        contig = self._contig(fields[0])
        return None if start == end else self._span(contig, start, end)

    def _check_length(self, line: str) -> None:
        tags = {field[:2]: field[3:] for field in line.split()[1:]}
        contig = self._index.get(tags.get("SN", "")) if line.startswith("@SQ") else None
        if contig is not None and "LN" in tags and _integer(tags["LN"]) != self._lengths[contig]:
            raise InputError(
                f"{tags['SN']} is {_integer(tags['LN']):,} bases long here but {self._lengths[contig]:,} in the reads: "
                "they were made for different references"
            )

    def _vcf_line(self, line: str) -> Span:
        fields = line.split("\t", 8)
        if len(fields) < 5:
            raise InputError(f"expected a VCF record with tabs between its columns, not {line[:80]!r}")
        start = _integer(fields[1]) - 1
        end = _END.search(fields[7]) if len(fields) > 7 else None
        return self._span(self._contig(fields[0]), start, _integer(end[1]) if end else start + len(fields[3]))

    def _contig(self, name: str) -> int:
        if name not in self._index:
            problem = f"the reads have no contig {name[:80]}."
            raise contig_names.mismatch(problem, "intervals", [name], "reads", self._names)
        return self._index[name]

    def _span(self, contig: int, start: int, end: int) -> Span:
        name, length = self._names[contig], self._lengths[contig]
        if start < 0:
            raise InputError("positions count from 1 here, not from 0")
        if max(start + 1, end) > length:
            raise InputError(f"position {max(start + 1, end):,} is past the end of {name}, which has {length:,} bases")
        if end <= start:
            raise InputError("it ends before it starts")
        return contig, start, end


def bed_record(line: str) -> tuple[str, int, int] | None:
    """The contig, start and end on a line of a BED file. None if the line is blank, a comment or a title."""
    fields = line.split(maxsplit=3)
    if not fields or fields[0].startswith("#") or _BED_TITLE.match(line):
        return None
    if len(fields) < 3:
        raise InputError(f"expected a contig, a start and an end with tabs between them, not {line[:80]!r}")
    return fields[0], _integer(fields[1]), _integer(fields[2])


def _integer(text: str) -> int:
    if len(text) > 18 or not ((text.isascii() and text.isdigit()) or re.fullmatch(_NUMBER, text, re.ASCII)):
        raise InputError(f"{text[:40]!r} is not a position: expected a whole number")
    return int(text.replace(",", ""))
