"""VCF and gVCF."""

import functools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from ligate_fs.errors import InputError
from ligate_sink.formats.bgzf import Buffer
from ligate_sink.formats.records import Records

FIXED_COLUMNS = ("#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO")
_DEFINITION = re.compile(r"##(INFO|FORMAT|FILTER|ALT|contig)=<(.*)>")
_FIELD = re.compile(r'\s*([^=,]+)=("(?:[^"\\]|\\.)*"|[^,]*)')


def definition(line: str) -> tuple[str, dict[str, str]] | None:
    """The kind and the fields of a header line that defines an ID, such as a contig or an INFO key."""
    match = _DEFINITION.match(line)
    fields = dict(_FIELD.findall(match[2])) if match else {}
    return (match[1], fields) if match and "ID" in fields else None


@dataclass(frozen=True, repr=False)
class VcfFormat:
    text: str

    kind: ClassVar[str] = "VCF"
    index_kinds: ClassVar[tuple[str, ...]] = ("tbi", "csi")
    shard_ending: ClassVar[str] = ".vcf.gz"
    default_level: ClassVar[int] = 5

    @classmethod
    def of(cls, header: Any, name: str = "the header") -> "VcfFormat":
        """From text, bytes, a list of lines or a pysam.VariantHeader. Drops blank lines and blanks at lines' ends."""
        if isinstance(header, list | tuple):
            header = "\n".join(header)
        text = header.decode(errors="surrogateescape") if isinstance(header, bytes) else str(header)
        lines = [line for line in (line.rstrip("\r\t ") for line in text.removeprefix("\ufeff").split("\n")) if line]
        if not lines or not lines[0].startswith("##fileformat=VCF"):
            raise InputError(f"{name} is not a VCF, or lacks its header: the first line must be ##fileformat=VCF...")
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

    @property
    def header_bytes(self) -> bytes:
        return self.text.encode(errors="surrogateescape")

    @functools.cached_property
    def columns(self) -> list[str]:
        return self.text[self.text.rindex("\n#CHROM") + 1 : -1].split("\t")

    @property
    def samples(self) -> list[str]:
        return self.columns[9:]

    @property
    def lengths(self) -> Mapping[str, int]:
        return _contig_lengths(self.text)

    @property
    def ranks(self) -> Mapping[str, int]:
        return {}

    @property
    def claims_order(self) -> bool | None:
        return True

    def is_compressed(self, url: str) -> bool:
        if url.lower().endswith((".bam", ".sam", ".cram", ".bcf")):
            raise InputError(f"{url} is no name for a VCF: end it in .vcf.gz or .vcf")
        return url.lower().endswith((".gz", ".bgz", ".bgzf"))

    def scan(self, data: Buffer, name: str) -> Records:
        from ligate_sink.formats.vcf.lines import scan_lines

        return scan_lines(data, name, len(self.columns))

    def prepare(self, data: Buffer, name: str) -> tuple[Buffer, Records]:
        from ligate_sink.formats.vcf.lines import UntidyError, tidy

        try:
            return data, self.scan(data, name)
        except UntidyError:
            data = tidy(data)
            return data, self.scan(data, name)

    def encode(self, records: Iterable[Any], name: str) -> Iterator[Buffer]:
        from ligate_sink.formats.vcf.conversion import encode

        return encode(records, self, name)


@functools.lru_cache(maxsize=4)
def _contig_lengths(text: str) -> dict[str, int]:
    found = (definition(line) for line in text.split("\n") if line.startswith("##contig="))
    stated = ((fields["ID"], fields.get("length", "")) for _, fields in filter(None, found))
    return {contig: int(length) if length.isdecimal() else 0 for contig, length in stated}
