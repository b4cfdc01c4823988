"""One VCF record as Python values, for code that looks at few of them. `lines` scans many at once."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ligate_fs.errors import InputError


class VcfRecord(NamedTuple):
    """The columns as they are spelled, but for POS. `genotypes` is all the samples' columns, with their tabs."""

    contig: str
    position: int  # 1-based
    id: str
    ref: str
    alt: str
    qual: str = "."
    filter: str = "."
    info: str = "."
    format: str = ""
    genotypes: str = ""

    @classmethod
    def parse(cls, line: str, name: str) -> "VcfRecord":
        fields = line.rstrip("\r\n\t ").split("\t", 9)
        if len(fields) < 5 or not re.fullmatch(r"\+?[0-9]{1,18}", fields[1]):
            raise InputError(f"{name}: expected a VCF record with tabs between its columns, not {line[:80]!r}")
        return cls(fields[0], int(fields[1]), *fields[2:])

    def __str__(self) -> str:
        return "\t".join(map(str, self)).rstrip("\t") + "\n"

    @property
    def alts(self) -> list[str]:
        return [] if self.alt == "." else self.alt.split(",")

    @property
    def is_filtered(self) -> bool:
        return self.filter not in (".", "PASS")

    @property
    def is_reference_block(self) -> bool:
        """Whether it names no allele but the reference's and "any other", as a gVCF's blocks do."""
        return self.alt in ("<NON_REF>", "<*>", ".")

    @property
    def info_values(self) -> dict[str, str]:
        """A flag's value is empty."""
        return {} if self.info == "." else dict(entry.partition("=")[::2] for entry in self.info.split(";"))

    def sample_values(self, sample: int = 0) -> dict[str, str]:
        """By FORMAT key. Empty if the record has no samples."""
        column = self.genotypes.split("\t", sample + 1)[sample]
        return dict(zip(self.format.split(":"), column.split(":"))) if column else {}


def parse_records(buffers: Iterable[bytes], name: str) -> Iterator[VcfRecord]:
    """The records in buffers of whole lines from anywhere in a file. Header lines and blank lines are passed over."""
    for buffer in buffers:
        for line in buffer.removeprefix(b"\xef\xbb\xbf").splitlines():
            if line.strip() and not line.startswith(b"#"):
                yield VcfRecord.parse(line.decode(errors="surrogateescape"), name)
