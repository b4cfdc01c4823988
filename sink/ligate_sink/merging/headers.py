"""One header from many. The first shard's stands, and gains whatever only later ones define."""

from dataclasses import replace
from typing import Any

from ligate_fs.errors import InputError
from ligate_sink.formats.bam.format import BamFormat
from ligate_sink.formats.bam.header import BamHeader
from ligate_sink.formats.cram.format import CramFormat
from ligate_sink.formats.vcf.format import VcfFormat
from ligate_sink.formats.vcf.header import Definition

# Definitions of one ID may differ in wording, but not in these.
_BINDING_FIELDS = {"INFO": ("Number", "Type"), "FORMAT": ("Number", "Type"), "contig": ("length", "md5")}


def _conflict(first: str, second: str, problem: str) -> InputError:
    return InputError(f"{first} and {second} have conflicting headers: {problem}")


def _require_samples(first: str, theirs: list[str], second: str, own: list[str]) -> None:
    if own == theirs:
        return
    if sorted(own) == sorted(theirs):
        raise InputError(f"{first} and {second} have the same samples in a different order")
    odd = min(set(own) ^ set(theirs))
    raise InputError(f"{first} and {second} have different samples: {odd} is only in {second if odd in own else first}")


class VcfHeaders:
    def __init__(self, first: VcfFormat, url: str) -> None:
        self._first, self._url = first.header, url
        self._seen: set[str] = set()
        self._defined: dict[tuple[str, str], tuple[dict[str, str], str]] = {}
        self._added: list[str] = []
        self._contig_lines: dict[str, str] = {}
        self._contigs: list[str] = []
        self._contig_lists: set[int] = set()
        self.add(first, url)
        self._added.clear()

    def add(self, file_format: VcfFormat, url: str) -> None:
        header = file_format.header
        _require_samples(self._url, self._first.samples, url, header.samples)
        lines = header.text.split("\n")
        version = self._first.text.partition("\n")[0]
        if lines[0] != version:
            raise _conflict(self._url, url, f"{version} against {lines[0]}")
        for line in lines:
            if line not in self._seen and (found := Definition.parse(line)):
                self._seen.add(line)
                self._define(*found, url)
        listing = hash(tuple(line for line in lines if line.startswith("##contig=")))
        if listing not in self._contig_lists:
            self._contig_lists.add(listing)
            self._order(list(header.lengths), url)

    def merged(self) -> VcfFormat:
        header = self._first
        if self._contigs != list(header.lengths):
            header = header.with_contigs(self._contig_lines[contig] for contig in self._contigs)
        return VcfFormat(header.with_lines(self._added))

    def _define(self, kind: str, fields: dict[str, str], line: str, url: str) -> None:
        key = kind, fields["ID"]
        if key not in self._defined:
            self._defined[key] = fields, url
            if kind == "contig":
                self._contig_lines[fields["ID"]] = line
            else:
                self._added.append(line)
            return
        theirs, owner = self._defined[key]
        for field in _BINDING_FIELDS.get(kind, ()):
            if owner == url or field not in fields:
                continue
            if theirs.setdefault(field, fields[field]).strip('"').lower() != fields[field].strip('"').lower():
                raise _conflict(owner, url, f"{kind} {key[1]} has {field}={theirs[field]} against {fields[field]}")

    def _order(self, contigs: list[str], url: str) -> None:
        """A new contig goes just before the next one of its own header that is already known."""
        ranks = {contig: rank for rank, contig in enumerate(self._contigs)}
        merged: list[str] = []
        new: list[str] = []
        done = 0
        for contig in contigs:
            if contig not in ranks:
                new.append(contig)
            elif ranks[contig] < done:
                problem = f"they list the contigs {contig} and {self._contigs[done - 1]} in different orders"
                raise _conflict(self._defined["contig", contig][1], url, problem)
            else:
                merged += [*self._contigs[done : ranks[contig]], *new, contig]
                new, done = [], ranks[contig] + 1
        self._contigs = [*merged, *self._contigs[done:], *new]


class BamHeaders:
    def __init__(self, first: BamFormat, url: str) -> None:
        self._first, self._url = first.header, url
        self._format, self._claims_order = first, first.claims_order
        self._digests = _digests(first.header)
        self._groups = {group["ID"]: (group, url) for group in first.header.read_groups}
        self._seen = {_identity(line) for kind in ("@RG", "@PG", "@CO") for line in first.header.lines(kind)}
        self._added: list[str] = []

    def add(self, file_format: BamFormat, url: str) -> None:
        header = file_format.header
        if (header.contigs, header.lengths) != (self._first.contigs, self._first.lengths):
            raise _conflict(self._url, url, "their @SQ lines differ in names, lengths or order")
        for contig, digest in _digests(header).items():
            if self._digests.get(contig, digest) != digest:
                raise _conflict(self._url, url, f"their @SQ lines give {contig} different M5 sums")
        if (file_format.claims_order is False) != (self._claims_order is False):
            raise _conflict(self._url, url, f"SO:{self._first.sort_order} against SO:{header.sort_order}")
        _require_samples(self._url, _samples(self._first), url, _samples(header))
        for group in header.read_groups:
            theirs, owner = self._groups.setdefault(group["ID"], (group, url))
            if theirs != group and owner != url:
                raise _conflict(owner, url, f"they describe the read group {group['ID']} differently")
        if isinstance(file_format, CramFormat) and isinstance(self._format, CramFormat):
            if file_format.version != self._format.version:
                raise _conflict(self._url, url, "they are different versions of CRAM")
            if [group["ID"] for group in header.read_groups] != list(self._groups)[: len(header.read_groups)]:
                raise _conflict(self._url, url, "CRAM names read groups by number, and their @RG lines differ in order")
        for line in (*header.lines("@RG"), *header.lines("@PG"), *header.lines("@CO")):
            if _identity(line) not in self._seen:
                self._seen.add(_identity(line))
                self._added.append(line)

    def merged(self) -> BamFormat:
        header = self._first.with_lines(self._added)
        # Unsorted shards are only laid end to end, so an order by name does not carry over.
        return replace(
            self._format, header=header.with_sort_order("unsorted") if self._claims_order is False else header
        )


def _digests(header: BamHeader) -> dict[str, str]:
    return {line["SN"]: line["M5"].lower() for line in header.fields("@SQ") if {"SN", "M5"} <= line.keys()}


def _samples(header: BamHeader) -> list[str]:
    return sorted({group["SM"] for group in header.read_groups if "SM" in group})


def _identity(line: str) -> str:
    """Each shard's @PG line has its own command, under the same ID; one of them is kept."""
    ids = [field for field in line.split("\t") if field.startswith("ID:")]
    return line[:3] + ids[0] if ids and not line.startswith("@CO") else line


class HeaderUnion:
    """Takes headers one at a time, so that thousands of them need not be held."""

    def __init__(self, first: VcfFormat | BamFormat, url: str) -> None:
        self.first, self._url, self._last = first, url, first
        self._union: Any = VcfHeaders(first, url) if isinstance(first, VcfFormat) else BamHeaders(first, url)

    def add(self, header: VcfFormat | BamFormat, url: str) -> None:
        if header.kind != self.first.kind:
            raise InputError(f"{self._url} is a {self.first.kind} and {url} a {header.kind}")
        if header != self._last:
            self._union.add(header, url)
            self._last = header

    def merged(self) -> VcfFormat | BamFormat:
        return self._union.merged()  # type: ignore[no-any-return]
