"""SAM text, plain or gzipped, cut into pieces that workers convert."""

import codecs
import dataclasses
import re
from collections.abc import Iterator

from ligate.reads.batch import ReadBatch
from ligate.reads.decoding import Decoder
from ligate.reads.files.bam import Split
from ligate.reads.files.htslib import Htslib
from ligate.runtime.work import Work
from ligate_fs.errors import InputError
from ligate_sink.formats.bam.header import MAX_TEXT_BYTES, BamHeader
from ligate_sink.reading import text
from ligate_sink.reading.sources import Source

_TEXT_AT_ONCE = 32 << 20
_HEADER_LINES = re.compile(rb"(?:@[^\n]*\n|[ \t\r]*\n)*")
_BLANK_LINES = re.compile(rb"\n[ \t\r\n]*\n")


@dataclasses.dataclass(frozen=True)
class SamFile:
    source: Source
    header: BamHeader
    compression: str

    @classmethod
    def open(cls, source: Source) -> "SamFile":
        head, first_read = bytearray(), b""
        for lines in text.all_text(source, 1 << 18):
            end = _header_end(lines)
            head += lines[:end].removeprefix(codecs.BOM_UTF8)
            if (first_read := lines[end:].partition(b"\n")[0]) or len(head) > MAX_TEXT_BYTES:
                break
        if (first_read.count(b"\t") < 10 if first_read else not head.strip()) or len(head) > MAX_TEXT_BYTES:
            kind = "FASTQ: align it first" if re.match(rb"[A-Z]+\r?$", first_read) and head else "not BAM, CRAM or SAM"
            raise InputError(f"{source.url} is {kind if source.size else 'empty'}")
        if re.search(rb"\r[^\r\n]", head + first_read):
            raise InputError(f"{source.url} ends its lines with CR alone: save it with LF or CRLF")
        lines_kept = "\n".join(line for line in head.decode(errors="surrogateescape").split("\n") if line.strip())
        return cls(source, BamHeader.from_text(lines_kept + "\n", source.url), text.compression(source))

    @property
    def name(self) -> str:
        return self.source.url

    @property
    def inflated_size(self) -> int:
        return self.source.size * (1 if self.compression == "plain" else 4)

    def splits(self, size: int, work: Work) -> list[Split]:
        """Ranges of bytes that hold about as many reads as `size` bytes of BAM."""
        count, size = -(-self.inflated_size // (4 * size)), self.source.size
        count = 1 if self.compression == "gzip" else min(count, max(size // (2 * len(self.header.text) + 1), 1))
        return [(size * number // count, size * (number + 1) // count) for number in range(count)]

    def read(self, split: Split, decoder: Decoder) -> Iterator[ReadBatch]:
        if self.compression == "gzip":
            buffers = text.all_text(self.source)
        else:
            buffers = text.split_text(self.source, *split, self.compression == "bgzf")
        held: list[bytes] = []
        in_header = split[0] == 0
        for lines in buffers:
            if in_header:
                lines = lines[_header_end(lines) :]
                in_header = not lines
            if b"\n\n" in lines or b"\n\r\n" in lines or lines[:1].isspace() or lines[-3:].isspace():
                lines = _BLANK_LINES.sub(b"\n", b"\n" + lines)[1:]
            held.append(lines)
            if sum(map(len, held)) > _TEXT_AT_ONCE:
                yield from self._convert(held, decoder)
                held = []
        yield from self._convert(held, decoder)

    def _convert(self, lines: list[bytes], decoder: Decoder) -> Iterator[ReadBatch]:
        if any(lines):
            header = self.header.text.encode(errors="surrogateescape")
            yield from Htslib.of_thread().decode(self.name, [header, *lines], decoder)


def _header_end(lines: bytes) -> int:
    found = _HEADER_LINES.match(lines, len(codecs.BOM_UTF8) if lines.startswith(codecs.BOM_UTF8) else 0)
    return found.end() if found else 0
