"""Reading a whole input from start to end, wherever it lives and whether or not it is gzipped."""

import gzip
import io
import zlib
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Any, Protocol

from ligate_fs.errors import InputError

GZIP_MAGIC = b"\x1f\x8b"
MAX_TEXT_BYTES = 1 << 30
_STEP = 4 << 20
_REQUESTS_AHEAD = 4


class Bytes(Protocol):
    """The part of `ligate_fs.open_source`'s result that readers need."""

    @property
    def url(self) -> str: ...
    @property
    def size(self) -> int: ...
    @property
    def version(self) -> Any: ...
    def read(self, start: int, end: int) -> bytes: ...
    def read_ahead(self, start: int, end: int) -> Future[bytes]: ...


def raw_chunks(source: Bytes, start: int = 0, step: int = _STEP) -> Iterator[bytes]:
    """The stored bytes. Requests run ahead only once the first chunk has proved too little."""
    if start >= source.size:
        return
    yield source.read(start, min(start + step, source.size))
    pending: deque[Future[bytes]] = deque()
    for at in range(start + step, source.size, step):
        pending.append(source.read_ahead(at, min(at + step, source.size)))
        if len(pending) == _REQUESTS_AHEAD:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def chunks(source: Bytes, step: int = _STEP) -> Iterator[bytes]:
    """The content, inflated if it is gzipped."""
    raw = io.BufferedReader(_Joined(raw_chunks(source, step=step)), step)
    stream = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(GZIP_MAGIC) else raw
    try:
        while chunk := stream.read(step):
            yield chunk
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{source.url} is truncated or damaged: {error}") from error


def lines(source: Bytes, step: int = _STEP) -> Iterator[str]:
    """The lines of a UTF-8 text file, without their ends."""
    text = io.TextIOWrapper(io.BufferedReader(_Joined(chunks(source, step))), encoding="utf-8-sig", errors="replace")
    while line := text.readline(MAX_TEXT_BYTES):
        if "\0" in line:
            raise InputError(f"{source.url} is not UTF-8 text: it is binary, or was saved as UTF-16")
        yield line.rstrip("\n")


class _Joined(io.RawIOBase):
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = pieces
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._rest:
            self._rest = memoryview(next(self._pieces, b""))
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        return count
