"""An existing VCF or BAM: which it is, its header, and where its records begin."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ligate_fs.errors import InputError
from ligate_sink.formats import bgzf
from ligate_sink.formats.arrays import Bytes, Offsets
from ligate_sink.formats.bam.format import BamFormat
from ligate_sink.formats.bam.header import MAX_TEXT_BYTES, BamHeader
from ligate_sink.formats.spans import RecordSpans
from ligate_sink.formats.vcf.format import VcfFormat
from ligate_sink.reading import text
from ligate_sink.reading.blocks import read_blocks
from ligate_sink.reading.sources import READ_SIZE, Source

_FIRST_READ = 1 << 16
_SCAN_BYTES = 1 << 20
_RECORD_LINE = re.compile(rb"\n[^#\s]")


@dataclass(frozen=True)
class InputFile:
    source: Source
    format: VcfFormat | BamFormat
    compression: str  # "bgzf", "gzip" or "plain"
    header_size: int  # inflated, as stored
    body: int  # in BGZF, the virtual offset of the first record

    @classmethod
    def open(cls, source: Source) -> "InputFile":
        compression = text.compression(source)
        starts, offsets = [0], [0]

        def blocks() -> Iterator[bytes]:
            for data, found in read_blocks(source, expected_end=0):
                first = starts[-1]
                for end in found.starts[1:].tolist():
                    inflated = bgzf.inflate(data[starts[-1] - first : end - first], source.url, starts[-1])
                    starts.append(end)
                    offsets.append(offsets[-1] + len(inflated))
                    yield inflated.tobytes()

        header, size = _read_header(
            blocks() if compression == "bgzf" else text.all_text(source, _FIRST_READ), source.url
        )
        body = bgzf.Blocks(np.array(starts), np.array(offsets)).virtual(np.array([size]))[0] if len(starts) > 1 else 0
        return cls(source, header, compression, size, int(body))

    def scan(
        self, begin: int, end: int | None = None, expected_end: int | None = None
    ) -> Iterator[tuple[Bytes, RecordSpans, Offsets]]:
        """Batches of a BGZF file from a record's virtual offset: the bytes, their records, and those records' offsets.

        The last batch is the one that reaches the virtual offset `end`; it may go beyond. `expected_end` is as in
        `read_blocks`.
        """
        name = self.source.url
        held: Bytes = np.empty(0, np.uint8)
        stop = None if end is None else (end >> 16) + bool(end & 0xFFFF)
        skip = begin & 0xFFFF
        for packed, blocks in read_blocks(self.source, begin >> 16, stop, _SCAN_BYTES, expected_end):
            data = np.empty(len(held) + blocks.inflated_size, np.uint8)
            data[: len(held)] = held
            bgzf.inflate_into(packed, blocks, data[len(held) :], name)
            records = self.format.scan(data[skip:], name)
            offsets = np.append(begin, blocks.virtual(records.offsets[1:] + (skip - len(held))))
            yield data[skip:], records, offsets
            held, begin, skip = data[skip + records.size :], int(offsets[-1]), 0
            if len(held) > text.MAX_LINE:
                raise InputError(f"{name} has a record longer than the limit of {text.MAX_LINE:,} bytes")
        if len(held) and (end is None or begin < end):
            raise CutRecordError(f"{name} is truncated: it ends in the middle of a record")

    def body_lines(self, read_size: int = READ_SIZE) -> Iterator[bytes]:
        """A VCF's records, in buffers of whole lines."""
        return skip_bytes(text.all_text(self.source, read_size), self.header_size)


class CutRecordError(InputError):
    """The last record is not whole. In a VCF it may lack only its newline."""


def skip_bytes(buffers: Iterator[bytes], size: int) -> Iterator[bytes]:
    for buffer in buffers:
        if size < len(buffer):
            yield buffer[size:]
        size = max(size - len(buffer), 0)


def _read_header(pieces: Iterator[bytes], name: str) -> tuple[VcfFormat | BamFormat, int]:
    """The header and its size. Trying only when the bytes in hand have doubled keeps a huge header's cost linear."""
    head = bytearray()
    tried = 0
    for piece in pieces:
        head += piece
        if len(head) > max(2 * tried, 3):
            if found := _header(head, name):
                return found
            tried = len(head)
    if head and (found := _header(head + b"\n" * (not head.startswith(b"BAM\1")), name)):
        return found[0], min(found[1], len(head))
    raise InputError(f"{name} is truncated: it ends within its header" if head else f"{name} is empty")


def _header(head: bytearray, name: str) -> tuple[VcfFormat | BamFormat, int] | None:
    """The header and its size, or None if `head` ends within it."""
    if head.startswith(b"BAM\1"):
        found = BamHeader.decode(bytes(head), name)
        return (BamFormat(found[0]), found[1]) if found else None
    start = bytes(head[:256]).removeprefix(b"\xef\xbb\xbf").lstrip()[:16]
    if not b"##fileformat=VCF".startswith(start):
        kind = {b"CRAM": "CRAM", b"BCF\2": "BCF", b"@HD\t": "SAM", b"@SQ\t": "SAM"}.get(start[:4])
        if kind:
            raise InputError(f"{name} is {kind}; only VCF and BAM can be read here")
        raise InputError(f"{name} is neither a BAM nor a VCF, whose first line is ##fileformat=VCF...")
    at = head.find(b"\n#CHROM")
    end = head.find(b"\n", at + 1) + 1 if at >= 0 else 0
    if at < 0 and b"\r#CHROM" in head:
        raise InputError(f"{name} ends its lines with a carriage return alone; a VCF needs LF or CRLF")
    if at < 0 and _RECORD_LINE.search(head):
        raise InputError(f"{name} lacks the #CHROM line that must end its header")
    if (end or len(head)) > MAX_TEXT_BYTES:
        raise InputError(f"{name} has a header longer than the limit of {MAX_TEXT_BYTES >> 20} MiB")
    return (VcfFormat.of(bytes(head[:end]), name), end) if end else None
