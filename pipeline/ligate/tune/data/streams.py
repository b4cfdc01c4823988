"""Adapters between the streams that inputs, tools and the cutter speak."""

import gzip
import io
import itertools
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any

from ligate.tune.data.formats import BOM, Malformed

ReadInto = Callable[[memoryview], int]

_LINES_AT_ONCE = 40_000
_READ_SIZE = 64 << 20  # the connector fetches it in several requests at once


class Stream(io.RawIOBase):
    def __init__(self, read: ReadInto) -> None:
        self._read = read

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._read(memoryview(buffer))


def reader_of(chunks: Iterable[bytes]) -> ReadInto:
    pieces: Iterator[bytes] = filter(None, chunks)
    rest = memoryview(b"")

    def read(into: memoryview) -> int:
        nonlocal rest
        rest = rest or memoryview(next(pieces, b""))
        count = min(len(into), len(rest))
        into[:count], rest = rest[:count], rest[count:]
        return count

    return read


def object_reader(url: str, storage_options: dict[str, Any] | None) -> ReadInto:
    import ligate_fs

    source = ligate_fs.open_source(url, storage_options)
    return reader_of(source.read(at, min(at + _READ_SIZE, source.size)) for at in range(0, source.size, _READ_SIZE))


def buffered(read: ReadInto) -> "io.BufferedReader":
    return io.BufferedReader(Stream(read), 1 << 16)


def inflating(file: IO[bytes]) -> ReadInto:
    stream = gzip.GzipFile(fileobj=file)

    def read(into: memoryview) -> int:
        try:
            return stream.readinto(into[: 1 << 20])
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise DamagedGzip(str(error)) from None

    return read


class DamagedGzip(Exception):
    """Whoever knows the stream's name turns this into an error for the user."""


def interleave(first: Iterator[bytes], second: Iterator[bytes]) -> Iterator[bytes]:
    """One FASTQ with each read followed by its mate, from the lines of two."""
    done = 0
    while True:
        reads, mates = _take_reads(first), _take_reads(second)
        if len(reads) != len(mates):
            shorter = "first" if len(reads) < len(mates) else "second"
            raise Malformed(-1, f"the {shorter} file ends after {(done + min(len(reads), len(mates))) // 4:,} reads")
        if not reads:
            return
        done += len(reads)
        lines = [b""] * (2 * len(reads))
        for line in range(4):
            lines[line::8], lines[line + 4 :: 8] = reads[line::4], mates[line::4]
        yield b"".join(lines)


def deinterleave(data: bytes) -> tuple[bytes, bytes]:
    lines = data.splitlines(keepends=True)
    reads = [b"".join(lines[at : at + 4]) for at in range(0, len(lines), 4)]
    return b"".join(reads[::2]), b"".join(reads[1::2])


def _take_reads(source: Iterator[bytes]) -> list[bytes]:
    lines = list(itertools.islice(source, _LINES_AT_ONCE))
    used = len(lines)
    while used and not lines[used - 1].strip():
        used -= 1
    del lines[used + -used % 4 :]
    if len(lines) % 4:
        raise Malformed(-1, "the last read of one file is cut off")
    if lines:
        lines[0] = lines[0].removeprefix(BOM)
        if not lines[-1].endswith(b"\n"):
            lines[-1] += b"\r\n" if lines[-2].endswith(b"\r\n") else b"\n"
    return lines
