"""Streams of bytes, as inputs, tools and the store give them: chained, inflated, or two FASTQ files interleaved."""

import gzip
import io
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any

from ligate.tune.data.formats import BOM, Malformed, without_blank_end

Stream = io.BufferedReader

_GZIP_MAGIC = b"\x1f\x8b"
_LINES_AT_ONCE = 40_000


class _Readable(io.RawIOBase):
    def __init__(self, read_into: Callable[[memoryview], int]) -> None:
        self._read_into = read_into

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._read_into(buffer)


def stream_from(read_into: Callable[[memoryview], int]) -> Stream:
    return io.BufferedReader(_Readable(read_into))


def stream_of(chunks: Iterable[bytes]) -> Stream:
    pieces, rest = filter(None, chunks), memoryview(b"")

    def read_into(buffer: memoryview) -> int:
        nonlocal rest
        rest = rest or memoryview(next(pieces, b""))
        count = min(len(buffer), len(rest))
        buffer[:count], rest = rest[:count], rest[count:]
        return count

    return stream_from(read_into)


def is_gzip(stream: Stream) -> bool:
    return stream.peek(2).startswith(_GZIP_MAGIC)


def inflated(stream: Stream) -> Stream:
    """The stream itself, unless it is gzipped."""

    def chunks() -> Iterator[bytes]:
        from isal import igzip, isal_zlib

        try:
            with igzip.open(stream) as file:  # type: ignore[no-untyped-call]
                yield from iter(lambda: file.read(1 << 20), b"")
        except (EOFError, gzip.BadGzipFile, isal_zlib.error) as error:  # type: ignore[misc]
            raise Malformed(-1, f"it is truncated or damaged: {error}") from None

    return stream_of(chunks()) if is_gzip(stream) else stream


def interleave(first: IO[bytes], second: IO[bytes]) -> Iterator[bytes]:
    """One FASTQ with each read followed by its mate."""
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


def _take_reads(file: IO[bytes]) -> list[bytes]:
    lines = without_blank_end(list(itertools.islice(file, _LINES_AT_ONCE)))
    if len(lines) % 4:
        raise Malformed(-1, "the last read of one file is cut off")
    if lines:
        lines[0] = lines[0].removeprefix(BOM)
        if not lines[-1].endswith(b"\n"):
            lines[-1] += b"\r\n" if lines[-2].endswith(b"\r\n") else b"\n"
    return lines
