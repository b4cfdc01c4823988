"""The header of a BAM file: its text and its list of contigs."""

import dataclasses
import functools
import itertools
import struct
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from ligate_fs.errors import InputError

MAGIC = b"BAM\x01"
MAX_TEXT_BYTES = 1 << 29
MAX_CONTIGS = 1 << 23
_MAX_NAME_BYTES = 1 << 16


@dataclasses.dataclass(frozen=True, repr=False)
class BamHeader:
    """Records name a contig by its index in `contigs`. Bytes of `text` that are not UTF-8 survive a round trip."""

    text: str
    contigs: tuple[str, ...]
    lengths: tuple[int, ...]

    def __repr__(self) -> str:
        return f"BamHeader({len(self.contigs)} contigs, {len(self.read_groups)} read groups)"

    @classmethod
    def from_text(cls, text: str, name: str = "the header") -> "BamHeader":
        """Take the contigs from the @SQ lines of a SAM header."""
        text = "".join(f"{line}\n" for line in _lines(text))
        sequences = _fields(text, "@SQ")
        for line in sequences:
            if "SN" not in line or not line.get("LN", "").isdecimal() or int(line["LN"]) >= 2**31:
                raise InputError(f"{name}: an @SQ line needs a name (SN) and a length (LN) under 2^31, but has {line}")
        return cls(text, tuple(line["SN"] for line in sequences), tuple(int(line["LN"]) for line in sequences))

    @classmethod
    def decode(cls, data: bytes | memoryview, name: str) -> "tuple[BamHeader, int] | None":
        """The header at the start of inflated `data` and its size in bytes, or None if `data` ends within it."""
        if not MAGIC.startswith(bytes(data[:4])):
            raise InputError(f"{name} is not a BAM file")
        try:
            text, at = _counted_bytes(data, 4, MAX_TEXT_BYTES, name)
            (count,) = struct.unpack_from("<I", data, at)
            if count > MAX_CONTIGS:
                raise InputError(f"{name}: the header claims {count:,} contigs; the limit is {MAX_CONTIGS:,}")
            at += 4
            contigs, lengths = [], []
            for _ in range(count):
                contig, at = _counted_bytes(data, at, _MAX_NAME_BYTES, name)
                contigs.append(contig)
                lengths.append(struct.unpack_from("<i", data, at)[0])
                at += 4
        except struct.error:
            return None
        if min(lengths, default=0) < 0:
            raise InputError(f"{name}: the header is damaged: a contig has a negative length")
        return cls("".join(f"{line}\n" for line in _lines(text)), tuple(contigs), tuple(lengths)), at

    def encode(self) -> bytes:
        """The bytes that open a BAM file, before compression."""
        text = self.text.encode(errors="surrogateescape")
        pieces = [MAGIC, struct.pack("<I", len(text)), text, struct.pack("<I", len(self.contigs))]
        for contig, length in zip(self.contigs, self.lengths):
            name = contig.encode(errors="surrogateescape") + b"\0"
            pieces += [struct.pack("<I", len(name)), name, struct.pack("<i", length)]
        return b"".join(pieces)

    @functools.cached_property
    def read_groups(self) -> list[dict[str, str]]:
        """The fields of each @RG line that has an ID, in the header's order."""
        return [group for group in _fields(self.text, "@RG") if "ID" in group]

    @functools.cached_property
    def length_array(self) -> NDArray[np.int64]:
        return np.array(self.lengths, np.int64)

    @functools.cached_property
    def sort_order(self) -> str:
        """What the @HD line claims, which may be untrue."""
        return next(iter(_fields(self.text, "@HD")), {}).get("SO", "unknown")

    def lines(self, kind: str) -> list[str]:
        """The lines of one kind, such as "@PG"."""
        return [line for line in _lines(self.text) if line.startswith(kind + "\t")]

    def fields(self, kind: str) -> list[dict[str, str]]:
        """The fields of each line of one kind."""
        return _fields(self.text, kind)

    def with_sort_order(self, order: str) -> "BamHeader":
        if order == self.sort_order:
            return self
        version = next(iter(_fields(self.text, "@HD")), {}).get("VN", "1.6")
        rest = "".join(f"{line}\n" for line in _lines(self.text) if not line.startswith("@HD"))
        return dataclasses.replace(self, text=f"@HD\tVN:{version}\tSO:{order}\n{rest}")

    def with_program(self, name: str, **fields: str) -> "BamHeader":
        """With one more @PG line, such as `with_program("ligate", VN="1.0")`, that follows the last program."""
        programs = self.fields("@PG")
        taken, followed = ({program.get(tag) for program in programs} for tag in ("ID", "PP"))
        own = next(one for number in itertools.count() if (one := f"{name}.{number}" if number else name) not in taken)
        last = [program["ID"] for program in programs if "ID" in program and program["ID"] not in followed][-1:]
        tags = {"ID": own, "PN": name} | dict(zip(["PP"], last)) | fields
        return self.with_lines(["\t".join(["@PG", *(f"{tag}:{' '.join(text.split())}" for tag, text in tags.items())])])

    def with_lines(self, lines: Iterable[str]) -> "BamHeader":
        """Append lines other than @HD and @SQ."""
        return dataclasses.replace(self, text="".join(f"{line}\n" for line in (*_lines(self.text), *lines)))


def _counted_bytes(data: bytes | memoryview, at: int, limit: int, name: str) -> tuple[str, int]:
    (size,) = struct.unpack_from("<I", data, at)
    if size > limit:
        raise InputError(f"{name}: the header is damaged: a field claims {size:,} bytes; the limit is {limit:,}")
    (raw,) = struct.unpack_from(f"{size}s", data, at + 4)
    return raw.partition(b"\0")[0].decode(errors="surrogateescape"), at + 4 + size


def _lines(text: str) -> list[str]:
    return [line for line in text.replace("\r\n", "\n").split("\n") if line]


def _fields(text: str, kind: str) -> list[dict[str, str]]:
    rows = (line.split("\t")[1:] for line in _lines(text) if line.startswith(kind + "\t"))
    return [{field[:2]: field[3:] for field in row if field[2:3] == ":"} for row in rows]
