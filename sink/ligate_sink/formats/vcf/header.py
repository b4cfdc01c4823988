"""The header of a VCF: parsing one, asking what it defines, and making one."""

import functools
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ligate_fs.errors import InputError

FIXED_COLUMNS = ("#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO")
MAGIC = "##fileformat=VCF"

_DEFINITION = re.compile(r"##(INFO|FORMAT|FILTER|ALT|contig)=<(.*)>")
_FIELD = re.compile(r'\s*([^=,]+)=("(?:[^"\\]|\\.)*"|[^,]*)')
_NO_DESCRIPTION = "Not described in the given header"
_RESERVED = {
    (kind, key): (number, value_type)
    for kind, number, value_type, keys in [
        ("INFO", "1", "Integer", "AN DP END MQ0 NS"),
        ("INFO", "1", "Float", "BQ MQ"),
        ("INFO", "1", "String", "AA SVTYPE"),
        ("INFO", "A", "Integer", "AC"),
        ("INFO", "A", "Float", "AF"),
        ("INFO", "R", "Integer", "AD ADF ADR"),
        ("INFO", ".", "Integer", "CIEND CIPOS SVLEN"),
        ("FORMAT", "1", "Integer", "DP GQ LEN MIN_DP MQ PQ PS"),
        ("FORMAT", "1", "String", "FT GT"),
        ("FORMAT", "R", "Integer", "AD ADF ADR"),
        ("FORMAT", "G", "Integer", "PL PP"),
        ("FORMAT", "G", "Float", "GL GP"),
    ]
    for key in keys.split()
}
_SOUND_KEY = re.compile(
    r"##\w+=<ID=[^,]+, *Number=(\d+|[AGRMP.]|L[AGR]), *Type=(Integer|Float|Flag|Character|String)(,.*)?>"
)


class Definition(NamedTuple):
    """A header line that defines an ID. `kind` is INFO, FORMAT, FILTER, ALT or contig. Values keep their quotes."""

    kind: str
    fields: dict[str, str]
    line: str

    @classmethod
    def parse(cls, line: str) -> "Definition | None":
        match = _DEFINITION.match(line)
        fields = dict(_FIELD.findall(match[2])) if match else {}
        return cls(match[1], fields, line) if match and "ID" in fields else None

    @property
    def id(self) -> str:
        return self.fields["ID"]


class Undeclared(NamedTuple):
    """A contig, FILTER, INFO key or FORMAT key that records use and their header does not define."""

    kind: str
    id: str
    has_value: bool

    @property
    def shape(self) -> tuple[str, str]:
        """Its Number and Type: the specification's, if the key is reserved."""
        return _RESERVED.get((self.kind, self.id), (".", "String")) if self.has_value else ("0", "Flag")

    @property
    def line(self) -> str:
        if self.kind == "contig":
            return contig_line(self.id)
        if self.kind == "FILTER":
            return id_line(self.kind, self.id, _NO_DESCRIPTION)
        return key_line(self.kind, self.id, *self.shape, _NO_DESCRIPTION)


def key_line(kind: str, key: str, number: str | int, value_type: str, description: str) -> str:
    """The line that defines an INFO or FORMAT key."""
    return f"##{kind}=<ID={key},Number={number},Type={value_type},Description={quoted(description)}>"


def id_line(kind: str, key: str, description: str) -> str:
    """The line that defines a FILTER or a symbolic ALT."""
    return f"##{kind}=<ID={key},Description={quoted(description)}>"


def contig_line(name: str, length: int | None = None) -> str:
    if "," in name or name.startswith("#"):
        raise InputError(f"a VCF cannot name the contig {name[:100]!r}, which has a comma or starts with #: rename it")
    return f"##contig=<ID={name}>" if length is None else f"##contig=<ID={name},length={length}>"


def quoted(text: str) -> str:
    """Any text as one value of a header line."""
    return '"{}"'.format(re.sub(r"[\r\n]", " ", text.replace("\\", "\\\\").replace('"', '\\"')))


@dataclass(frozen=True, repr=False)
class VcfHeader:
    """Bytes of `text` that are not UTF-8 survive a round trip."""

    text: str

    def __str__(self) -> str:
        return self.text

    def __getstate__(self) -> dict[str, str]:
        return {"text": self.text}

    @classmethod
    def of(cls, header: Any, name: str = "the header") -> "VcfHeader":
        """From text, bytes, a list of lines or a pysam.VariantHeader. Drops blank lines and blanks at lines' ends."""
        if isinstance(header, list | tuple):
            header = "\n".join(header)
        text = header.decode(errors="surrogateescape") if isinstance(header, bytes) else str(header)
        lines = [line for line in (line.rstrip("\r\t ") for line in text.removeprefix("\ufeff").split("\n")) if line]
        if not lines or not lines[0].startswith(MAGIC):
            raise InputError(f"{name} is not a VCF, or lacks its header: the first line must be {MAGIC}...")
        columns = lines[-1].split("\t")
        if tuple(columns[:9]) not in (FIXED_COLUMNS, (*FIXED_COLUMNS, "FORMAT")):
            expected = " ".join(FIXED_COLUMNS)
            raise InputError(f"{name}: the header must end with a line of the tab-separated columns {expected}")
        text = "\n".join(lines) + "\n"
        if text.count("\n##") != len(lines) - 2:
            raise InputError(f"{name}: every header line before #CHROM must start with ##")
        if len(set(columns[9:])) != len(columns[9:]):
            raise InputError(f"{name}: the sample {Counter(columns[9:]).most_common(1)[0][0]} is listed twice")
        if len(columns) == 9:  # htslib and htsjdk both refuse FORMAT with no sample after it
            text = text.removesuffix("\tFORMAT\n") + "\n"
        return cls(text)

    @classmethod
    def build(cls, lines: Iterable[str], samples: Sequence[str] = (), version: str = "4.2") -> "VcfHeader":
        """`lines` come between ##fileformat and #CHROM, in the order given."""
        return cls.of([f"{MAGIC}v{version}", *lines, "\t".join([*FIXED_COLUMNS, "FORMAT", *samples])])

    def with_lines(self, lines: Iterable[str]) -> "VcfHeader":
        """With more lines, just before #CHROM."""
        return VcfHeader("\n".join([*self.lines, *lines, "\t".join(self.columns), ""]))

    def with_contigs(self, lines: Iterable[str]) -> "VcfHeader":
        """With these ##contig lines in place of its own."""
        kept = [line for line in self.lines if not line.startswith("##contig=")]
        return VcfHeader("\n".join([*kept, *lines, "\t".join(self.columns), ""]))

    def declaring(self, undeclared: Iterable[Undeclared]) -> "VcfHeader":
        """With a line for each. A key that has had a value anywhere is no flag."""
        merged: dict[tuple[str, str], Undeclared] = {}
        for one in undeclared:
            merged[one[:2]] = max(merged.get(one[:2], one), one)
        return self.with_lines(one.line for one in sorted(merged.values(), key=lambda one: one.kind))

    def require_sound_keys(self, name: str) -> None:
        """htsjdk refuses a file unless each INFO and FORMAT line starts with ID, Number and Type."""
        for line in self.lines:
            if line.startswith(("##INFO=", "##FORMAT=")) and not _SOUND_KEY.fullmatch(line):
                raise InputError(
                    f"{name}: a key's header line must start with a valid ID, Number and Type: {line!r:.100}"
                )

    def encode(self) -> bytes:
        return self.text.encode(errors="surrogateescape")

    @property
    def lines(self) -> list[str]:
        """Those that start with ##."""
        return self.text.split("\n")[:-2]

    @functools.cached_property
    def columns(self) -> list[str]:
        return self.text[self.text.rindex("\n#CHROM") + 1 : -1].split("\t")

    @property
    def samples(self) -> list[str]:
        return self.columns[9:]

    def definitions(self, kind: str) -> Mapping[str, Definition]:
        """By ID, in the header's order. Of two with one ID the first counts, as in htslib."""
        return _definitions(self.text, kind)

    @functools.cached_property
    def lengths(self) -> Mapping[str, int]:
        """The contigs in order, with 0 for a length that is not stated."""
        stated = {name: contig.fields.get("length", "") for name, contig in self.definitions("contig").items()}
        return {name: int(length[:18]) if length.isdecimal() else 0 for name, length in stated.items()}


@functools.lru_cache(maxsize=16)  # Each task brings its own copy of a header.
def _definitions(text: str, kind: str) -> dict[str, Definition]:
    found: dict[str, Definition] = {}
    for line in text.split("\n"):
        if line.startswith(f"##{kind}=") and (definition := Definition.parse(line)):
            found.setdefault(definition.id, definition)
    return found
