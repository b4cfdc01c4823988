"""How records are stored: as they are, in BGZF blocks, or in CRAM containers. Runs of each can be concatenated."""

from dataclasses import dataclass
from typing import ClassVar, Protocol

from ligate_sink.formats import bgzf
from ligate_sink.formats.arrays import Buffer, Offsets
from ligate_sink.formats.base import Format
from ligate_sink.formats.cram import containers
from ligate_sink.formats.cram.crai import CramIndex
from ligate_sink.formats.cram.format import CramFormat
from ligate_sink.formats.spans import RecordSpans
from ligate_sink.reading.reference import Reference


class Packing(Protocol):
    batch_bytes: ClassVar[int]

    def ends(self, file_format: Format) -> tuple[bytes, bytes]:
        """What comes before and after the records, as stored."""

    def pack(self, data: Buffer, records: RecordSpans, position: int, name: str) -> tuple[Buffer, Offsets | CramIndex]:
        """The bytes to store at a position, and where the records then lie."""


@dataclass(frozen=True)
class Plain:
    batch_bytes: ClassVar[int] = 2 << 20

    def ends(self, file_format: Format) -> tuple[bytes, bytes]:
        return file_format.header.encode(), b""

    def pack(self, data: Buffer, records: RecordSpans, position: int, name: str) -> tuple[Buffer, Offsets]:
        return data, records.offsets + position


@dataclass(frozen=True)
class Bgzf:
    level: int

    batch_bytes: ClassVar[int] = 2 << 20

    def ends(self, file_format: Format) -> tuple[bytes, bytes]:
        return bgzf.deflate(file_format.header.encode(), self.level)[0].tobytes(), bgzf.EOF_BLOCK

    def pack(self, data: Buffer, records: RecordSpans, position: int, name: str) -> tuple[Buffer, Offsets]:
        packed, blocks = bgzf.deflate(data, self.level, position)
        return packed, blocks.virtual(records.offsets)


@dataclass(frozen=True)
class Cram:
    format: CramFormat
    reference: Reference | None
    level: int

    batch_bytes: ClassVar[int] = 16 << 20

    def ends(self, file_format: Format) -> tuple[bytes, bytes]:
        version = self.format.version
        return containers.encode_opening(file_format.text, version), containers.EOF_CONTAINERS[version[0]]

    def pack(self, data: Buffer, records: RecordSpans, position: int, name: str) -> tuple[Buffer, CramIndex]:
        from ligate_sink.formats.cram.encoding import Encoder

        return Encoder(self.format.header, self._letters, self.level).encode(data, records, position, name)

    def _letters(self, contig: str, start: int, end: int) -> bytes:
        assert self.reference, "a header with contigs is refused without one"
        return self.reference.letters(contig, start, end)
