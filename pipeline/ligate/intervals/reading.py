"""What users give to -L and -XL: regions, and BED, interval_list, region-list and VCF files."""

import functools
import operator
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from ligate.intervals.bed import are_bed_titles, is_bed_record, read_bed
from ligate.intervals.spans import Intervals, Span
from ligate.runtime import tables
from ligate_fs import paths
from ligate_fs.errors import InputError
from ligate_fs.stores.settings import StorageOptions
from ligate_sink.formats import contig_names
from ligate_sink.formats.delimited import Row, whole_number
from ligate_sink.formats.regions import FAR, parse_region
from ligate_sink.formats.spans import NO_CONTIG
from ligate_sink.formats.vcf.lines import scan_text, without_header
from ligate_sink.reading.sources import opened
from ligate_sink.reading.text import all_text

_FILE_KIND = re.compile(r"\.(bed|interval_list|intervals|list|vcf)(\.b?gz)?$", re.IGNORECASE)
_LIST_TITLES = ("region", "regions", "interval", "intervals", "locus", "contig", "chrom", "chromosome")
_UNPLACED_SPAN = (-1, 0, 0)

Error = Callable[[object], InputError]


def read_intervals(
    include: Sequence[str],
    exclude: Sequence[str],
    padding: int,
    names: Sequence[str],
    lengths: Sequence[int],
    storage_options: StorageOptions = None,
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
    genome = Intervals.of_genome(lengths)
    chosen = [parser.argument(text).padded(padding) for text in map(str, include)]
    combine = {"UNION": operator.or_, "INTERSECTION": operator.and_}[set_rule]
    result: Intervals = functools.reduce(combine, chosen) & (genome | Intervals.of([], True)) if chosen else genome
    for text in map(str, exclude):
        result -= parser.argument(text).padded(exclusion_padding)
    if not result.bases and not result.unplaced:
        asked = [*(f"-L {text}" for text in include), *(f"-XL {text}" for text in exclude)]
        raise InputError(f"No part of the genome is selected by {contig_names.some(asked)}")
    return result


class _Parser:
    def __init__(self, names: Sequence[str], lengths: Sequence[int], storage_options: StorageOptions) -> None:
        self._names, self._lengths = names, lengths
        self._index = {name: index for index, name in enumerate(names)}
        self._storage_options = storage_options

    def argument(self, text: str) -> Intervals:
        kind = None if text in self._index else _FILE_KIND.search(paths.shown(text) if "://" in text else text)
        if kind is None:
            is_path = "/" in text or os.path.isfile(text)  # noqa: PTH113 (Path raises on an overlong name)
            if is_path and text.rpartition(":")[0] not in self._index and text not in self._index:
                raise InputError(
                    f"{text}: an interval file must end in .bed, .interval_list, .intervals, .list or .vcf"
                )
            return _collect(
                [self._region(text.strip(), lambda problem: InputError(f"Interval {text[:80]}: {problem}"))]
            )
        read = {"bed": self._bed_spans, "vcf": self._vcf_spans}.get(kind[1].lower(), self._list_spans)
        return _collect(read(text))

    def _region(self, text: str, error: Error) -> Span:
        try:
            name, start, end = parse_region(text, self._index)
        except InputError as problem:
            raise error(problem) from None
        return (
            _UNPLACED_SPAN if name == NO_CONTIG else self._span(name, start, None if end == FAR > start else end, error)
        )

    def _bed_spans(self, url: str) -> Iterator[Span]:
        for row, name, start, end in read_bed(url, self._storage_options, self._index):
            yield self._span(name, start, end, row.error)

    def _list_spans(self, url: str) -> Iterator[Span]:
        """Picard's interval list, or one region a line."""

        def fits(cells: list[str]) -> bool:
            return is_bed_record(cells) and cells[0] in self._index

        for row in tables.read_table(url, self._storage_options, fits):
            cells = row.cells
            if cells[0].startswith("@"):
                self._check_length(row)
            elif len(cells) < 3:
                text = " ".join(cells).rstrip(",;").strip("'")
                if text in self._index or text.lower() not in _LIST_TITLES:
                    yield self._region(text, row.error)
            elif len(cells) > 3 and cells[3] in ("+", "-"):
                yield self._span(cells[0], row.integer(1) - 1, row.integer(2), row.error)
            elif not are_bed_titles(cells):
                raise row.error(
                    "it has no strand, so it is unclear whether positions count from 0 or 1: "
                    "name the file .bed if they count from 0, or else write CONTIG:START-END"
                )

    def _check_length(self, row: Row) -> None:
        kind, *fields = " ".join(row.cells).split()
        tags = {field[:2]: field[3:] for field in fields}
        contig, length = self._index.get(tags.get("SN", "")), whole_number(tags.get("LN", ""))
        if kind == "@SQ" and contig is not None and length not in (None, self._lengths[contig]):
            raise row.error(
                f"{tags['SN']} is {length:,} bases long here but {self._lengths[contig]:,} in the reads: "
                "they were made for different references"
            )

    def _vcf_spans(self, url: str) -> Iterator[Span]:
        source = opened(url, self._storage_options)
        for buffer in all_text(source):
            records = scan_text(without_header(buffer), source.url)[1]
            for contig, start, end in zip(records.contig.tolist(), records.start.tolist(), records.end.tolist()):
                yield self._span(records.names[contig], start, end, lambda fault: InputError(f"{source.url}: {fault}"))

    def _span(self, name: str, start: int, end: int | None, error: Error) -> Span:
        """With no `end` it runs to the contig's."""
        if name not in self._index:
            problem = f"the reads have no contig {name[:80]}."
            raise error(contig_names.mismatch(problem, "intervals", [name], "reads", self._names))
        length = self._lengths[self._index[name]]
        last = max(start + 1, end or 0)
        if start < 0:
            raise error("positions count from 1 here, not from 0")
        if last > length and start != end:
            raise error(f"position {last:,} is past the end of {name}, which has {length:,} bases")
        if end is not None and end < start:
            raise error("it ends before it starts")
        return (self._index[name], start, length if end is None else end) if start != end else (0, 0, 0)


def _collect(spans: Iterable[Span]) -> Intervals:
    found = list(spans)
    return Intervals.of((span for span in found if span != _UNPLACED_SPAN), _UNPLACED_SPAN in found)
