"""Lanes of FASTQ: plain or gzipped; single, interleaved or in two files."""

import codecs
import dataclasses
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from isal import igzip, isal_zlib

from ligate.align.lanes import Stretch
from ligate.align.options import Fastq
from ligate.align.read_groups import header_lines, read_groups
from ligate.align.unaligned import PHRED_OFFSET, Names, UnalignedReads
from ligate.reads import flags
from ligate_fs import Source
from ligate_fs.errors import InputError
from ligate_fs.objects.streams import InputStream
from ligate_sink.formats.arrays import Buffer, Bytes, as_array
from ligate_sink.formats.fastq import FastqRecords, scan_fastq
from ligate_sink.reading.text import all_text, compression

_TEXT_AT_ONCE = 1 << 19
_PEEKED_BYTES = 1 << 14
_PEEKED_RECORDS = 20
_BASES_A_BYTE = {"plain": 0.42, "gzip": 1.8, "bgzf": 1.8}
_SRA_FIRST_READ = re.compile(r".+\.\d+\.1")  # fastq-dump --readids ends mates' names with .1 and .2.
# Read as Phred+33, Phred+64 has no quality below 26, and its best are above any that a short-read sequencer gives.
_PHRED_64_LOWEST, _PHRED_64_HIGHEST = PHRED_OFFSET + 26, range(PHRED_OFFSET + 56, PHRED_OFFSET + 78)


class _Block(NamedTuple):
    """Whole records of a file. `before` counts those that precede them."""

    url: str
    data: Bytes
    records: FastqRecords
    before: int
    progress: float

    @property
    def size(self) -> int:
        return len(self.records.end)

    @property
    def text(self) -> Bytes:
        return self.data[self.records.name_at[0] - 1 : self.records.end[-1]]

    def names(self, suffix: int = 0) -> Names:
        return Names(self.data, self.records.name_at, np.maximum(self.records.name_size - suffix, 1))

    def part(self, start: int, stop: int | None = None) -> "_Block":
        records = FastqRecords(*(column[start:stop] for column in self.records))
        return self._replace(records=records, before=self.before + start)

    def describe(self, record: int) -> str:
        return f"record {self.before + record + 1:,} of {self.url} is {self.names().text(record)}"


@dataclasses.dataclass(frozen=True)
class FastqLane:
    files: tuple[Source, ...]
    paired: bool
    suffix: int  # Characters at the end of a name that tell mates apart, besides /1 and /2.
    read_group: str
    estimated_bases: int

    def stretches(self) -> Iterator[Stretch]:
        if len(self.files) == 2:
            yield from self._side_by_side()
            return
        for block in _blocks(self.files[0], 2 if self.paired else 1):
            names, step = block.names(self.suffix), 2 if self.paired else 1
            like_next = names.take(slice(0, -1, step)).equal(names.take(slice(1, None, step)))
            if len(wrong := np.flatnonzero(like_next != self.paired) * step):
                problem = "mates are out of step" if self.paired else "the file starts with single reads, but has pairs"
                raise InputError(f"{problem}: {block.describe(wrong[0])}, and the next is {names.text(wrong[0] + 1)}")
            yield Stretch(block.text, b"", block.progress)

    def parse(self, first: Buffer, second: Buffer) -> UnalignedReads:
        tag = f"RGZ{self.read_group}\0".encode()
        data, (first_at, second_at, tag_at) = UnalignedReads.lay_out(first, second, tag)
        records = scan_fastq(data[first_at:tag_at], "a batch of FASTQ")
        order = np.arange(len(records.end))
        if second_at < tag_at:
            order = order.reshape(2, -1).T.ravel()
        name_at, name_size, bases_at, qualities_at, length = (column[order] for column in records[:5])
        mates = np.tile([flags.FIRST_OF_PAIR, flags.SECOND_OF_PAIR], len(order) // 2) | flags.PAIRED
        return UnalignedReads(
            data,
            name_at + first_at,
            np.maximum(name_size - self.suffix, 1),
            bases_at + first_at,
            qualities_at + first_at,
            length,
            np.full(len(order), tag_at),
            np.full(len(order), len(tag)),
            mates if self.paired else np.zeros_like(order),
        )

    def _side_by_side(self) -> Iterator[Stretch]:
        streams = [_blocks(file, 1) for file in self.files]
        one, other = (next(stream, None) for stream in streams)
        while one and other:
            size = min(one.size, other.size)
            first, second = one.part(0, size), other.part(0, size)
            if len(wrong := np.flatnonzero(~first.names(self.suffix).equal(second.names(self.suffix)))):
                raise InputError(f"mates are out of step: {first.describe(wrong[0])}, but {second.describe(wrong[0])}")
            yield Stretch(first.text, second.text, first.progress)
            one, other = (
                block.part(size) if block.size > size else next(stream, None)
                for block, stream in zip((one, other), streams)
            )
        if longer := one or other:
            shorter = self.files[longer is one].url
            raise InputError(f"{shorter} ends after {longer.before:,} records, but {longer.describe(0)}")


class FastqFiles(NamedTuple):
    lanes: list[FastqLane]
    read_group_lines: list[str]


def open_fastq(fastq: Fastq, first: Sequence[Source], second: Sequence[Source]) -> FastqFiles:
    """It reads only the start of each file."""
    heads = [_peek(file) for file in (*first, *second)]
    starts: dict[bytes, str] = {}
    for head in heads:
        if (text := head.text.tobytes().replace(b"\r", b"")) in starts:
            raise InputError(f"the same reads are given twice: {head.url} repeats {starts[text]} from record 1 on")
        starts[text] = head.url

    lanes = []
    groups = read_groups(fastq, [head.names().text(0) for head in heads[: len(first)]])
    for number, group in enumerate(groups):
        files, own = (*first, *second)[number :: len(first)], heads[number :: len(first)]
        name = own[0].names().text(0)
        mate = own[1].names().text(0) if second else own[0].names().text(1) if own[0].size > 1 else ""
        suffix = 2 if _SRA_FIRST_READ.fullmatch(name) and mate == name[:-1] + "2" else 0
        bases = sum(int(file.size * _BASES_A_BYTE[compression(file)]) for file in files)
        lanes.append(FastqLane(files, bool(second or suffix or mate == name), suffix, group["ID"], bases))
    return FastqFiles(lanes, header_lines(groups))


def _peek(source: Source) -> _Block:
    text = b""
    for lines in all_text(source, _PEEKED_BYTES):
        text = (text + lines).removeprefix(codecs.BOM_UTF8)
        if text.startswith((b"BAM\1", b"CRAM", b"@HD\t")):
            raise InputError(f"{source.url} is not FASTQ: give BAM, CRAM and SAM as -I")
        if len(scan_fastq(text, source.url).end) >= _PEEKED_RECORDS:
            break
    block = _Block(source.url, as_array(bytearray(text)), scan_fastq(text, source.url), 0, 0)
    if not block.size:
        raise InputError(f"{source.url} has no whole FASTQ record of four lines that end in LF or CRLF")
    _refuse_phred_64(block)
    return block.part(0, _PEEKED_RECORDS)


def _blocks(source: Source, multiple: int) -> Iterator[_Block]:
    """Each has a `multiple` of records."""
    raw = InputStream(source)
    stream = raw if compression(source) == "plain" else igzip.GzipFile(fileobj=raw)  # type: ignore[no-untyped-call]
    left, before, ended = b"", 0, False
    while not ended:
        try:
            read = stream.read(_TEXT_AT_ONCE)
        except (EOFError, igzip.BadGzipFile, isal_zlib.error) as error:  # type: ignore[misc]
            fault = "truncated" if isinstance(error, EOFError) else f"corrupt ({error})"
            raise InputError(f"{source.url} is {fault} after record {before:,}") from error
        ended = not read
        text = bytearray(left) + (read or b"\n")
        if not before:
            text = text.removeprefix(codecs.BOM_UTF8)
        block = _Block(
            source.url, as_array(text), scan_fastq(text, source.url, before), before, raw.tell() / source.size
        )
        if ended and block.size % multiple:
            raise InputError(f"the last read has no mate: {block.describe(block.size - 1)}")
        block = block.part(0, block.size - block.size % multiple)
        left, before = bytes(text[block.records.end[-1] if block.size else 0 :]), before + block.size
        if block.size >= _PEEKED_RECORDS:  # A few reads at the end may all be good by chance.
            _refuse_phred_64(block)
        if block.size:
            yield block
    if left.strip():
        raise InputError(f"{source.url} is truncated: it ends within record {before + 1:,}")


def _refuse_phred_64(block: _Block) -> None:
    highest = block.records.highest
    if block.records.lowest.min() >= _PHRED_64_LOWEST and highest.max() in _PHRED_64_HIGHEST:
        raise InputError(
            f"{block.url} has Phred+64 qualities, as record {block.before + highest.argmax() + 1:,} shows. "
            "Convert them to Phred+33, for example with `seqtk seq -Q64 -V`"
        )
