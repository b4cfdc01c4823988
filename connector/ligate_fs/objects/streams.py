"""Blocking streams over the connector's sources and writers."""

import errno
import io
import os
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any, Self

from ligate_fs import paths
from ligate_fs.errors import path_error
from ligate_fs.loop import each, run, submit
from ligate_fs.objects.pieces import READ_CHUNK
from ligate_fs.objects.sources import Source
from ligate_fs.objects.writers import ObjectWriter
from ligate_fs.stores.local import LocalWriter
from ligate_fs.stores.store import Piece

_FIRST_BLOCK, _LONG_HEADER, _FURTHEST_AHEAD = 256 << 10, 1 << 20, 96 << 20
_GAP_WORTH_READING, _LARGEST_GROUP = 128 << 10, 8 << 20


class OutputStream:
    """`close` publishes the file. One that fails, is aborted or is just dropped publishes nothing."""

    piece: Piece
    """The whole file, once it is closed."""

    def __init__(self, writer: ObjectWriter | LocalWriter) -> None:
        self.closed = False
        self._writer = writer
        self._position = writer.size if isinstance(writer, ObjectWriter) else 0
        self._failure: BaseException | None = None
        self._pid = os.getpid()

    def write(self, data: Any) -> int:
        """Takes any contiguous buffer, which the caller may reuse afterwards."""
        if self.closed:
            raise path_error(errno.EBADF, paths.to_url(self._writer.path), "the stream is closed")
        view = memoryview(data)
        try:
            if isinstance(self._writer, LocalWriter):
                self._writer.write([view.cast("B")] if view.nbytes else [])
            elif self._writer.add(data if isinstance(data, bytes) else view.tobytes()):
                run(self._writer.drain())
        except BaseException as error:
            self._failure = error
            self.abort()
            raise
        self._position += view.nbytes
        return view.nbytes

    def tell(self) -> int:
        return self._position

    def flush(self) -> None:
        """An object store cannot show part of a file."""

    def close(self) -> None:
        if self._failure:
            raise path_error(errno.EIO, paths.to_url(self._writer.path), f"not written: {self._failure}")
        if self.closed:
            return
        try:
            version = self._writer.publish() if isinstance(self._writer, LocalWriter) else run(self._writer.finish())
        except BaseException:
            self.abort()
            raise
        self.closed = True
        self.piece = Piece(paths.to_url(self._writer.path), version, 0, self._position)

    def abort(self) -> None:
        if not self.closed:
            self.closed = True
            self._writer.discard() if isinstance(self._writer, LocalWriter) else run(self._writer.abort())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.abort() if kind else self.close()

    def __del__(self) -> None:
        if not self.closed and self._pid == os.getpid():
            self._writer.discard() if isinstance(self._writer, LocalWriter) else submit(self._writer.abort())


class ReadAhead:
    """Serves ranges of a source. It fetches little after a jump, and more and further ahead while reads follow on.

    What is fetched ahead may be wasted, so it stays in proportion to what has been read, and reaches far only for a
    reader that has had to wait or that seems to want the whole file.
    """

    def __init__(self, source: Source) -> None:
        self._source = source
        self._start, self._block = 0, source.beginning
        self._ahead: deque[tuple[int, Future[bytes]]] = deque()
        self._run_start, self._limit = 0, READ_CHUNK
        self._pid = os.getpid()

    def read(self, start: int, end: int) -> bytes:
        end = min(end, self._source.size)
        if self._pid != os.getpid():
            self._pid, self._ahead = os.getpid(), deque()
        found = []
        while start < end:
            if not self._start <= start < self._start + len(self._block):
                self._advance(start, end)
            found.append(memoryview(self._block)[start - self._start : end - self._start])
            start += len(found[-1])
        return self._block if len(found) == 1 and len(found[0]) == len(self._block) else b"".join(found)

    def view(self, start: int, end: int) -> memoryview:
        """The block that holds `start`, from there on and with no copy. It may stop short of `end`, or run past it."""
        if not self._start <= start < self._start + len(self._block):
            self._advance(start, end)
        return memoryview(self._block)[start - self._start :]

    def read_through(self, start: int, byte: bytes) -> bytes:
        """From `start` up to and with the next such byte."""
        found: list[bytes] = []
        while start < self._source.size and not (found and found[-1].endswith(byte)):
            self.read(start, start + 1)
            offset = start - self._start
            found.append(self._block[offset : self._block.find(byte, offset) + 1 or None])
            start += len(found[-1])
        return b"".join(found)

    def _advance(self, start: int, end: int) -> None:
        if not (self._block and start == self._start + len(self._block)):
            self.drop()
            self._run_start, self._limit = start, READ_CHUNK
        elif not (self._ahead and self._ahead[0][1].done()):
            self._limit = min(2 * self._limit, _FURTHEST_AHEAD)
        if not self._ahead:
            self._request(start, end)
        # Whoever has read on from the first byte, and past any header, most likely wants the whole file.
        wants_all = self._run_start == 0 and start >= _LONG_HEADER
        window = min(32 * start, _FURTHEST_AHEAD) if wants_all else min(8 * (start - self._run_start), self._limit)
        goal = min(start + window, self._source.size)
        while (reached := self._ahead[-1][0]) < goal:
            self._request(reached, reached)
        self._start, self._block = start, b""
        self._block = self._ahead.popleft()[1].result()

    def _request(self, start: int, end: int) -> None:
        """Each block is as long as those before it together, or reaches `end` if that is further."""
        end = max(end, start + min(_FIRST_BLOCK + start - self._run_start, READ_CHUNK))
        self._ahead.append((end, self._source.read_ahead(start, end)))

    def drop(self) -> None:
        while self._ahead:
            self._ahead.pop()[1].cancel()
        self._block = b""


class InputStream(io.RawIOBase):
    """A seekable stream on one version of a file. Positioned reads leave the position alone, from any thread."""

    def __init__(self, source: Source) -> None:
        self.source, self.size = source, source.size
        self._position = 0
        self._reader = ReadAhead(source)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self.size)[whence]
        self._check(position, 0, whole=True)
        self._position = position
        return position

    def read(self, size: int | None = -1) -> bytes:
        self._check(self._position, 0)
        data = self._reader.read(self._position, self.size if size is None or size < 0 else self._position + size)
        self._position += len(data)
        return data

    def readall(self) -> bytes:
        return self.read()

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        data = self.read(len(view))
        view[: len(data)] = data
        return len(data)

    def pread(self, position: int, length: int) -> bytes:
        """Up to `length` bytes; fewer at the end of the file."""
        self._check(position, length)
        return self.source.read(position, position + length)

    def read_fully(self, position: int, length: int) -> bytes:
        self._check(position, length, whole=True)
        return self.source.read(position, position + length)

    def read_vectored(self, ranges: Sequence[tuple[int, int]]) -> list[bytes]:
        """The bytes of each (position, length), fetched at once. Near neighbours share a request."""
        groups: list[list[int]] = []
        group_of = {}
        for position, length in sorted(map(tuple, ranges)):
            self._check(position, length, whole=True)
            if not groups or position > groups[-1][1] + _GAP_WORTH_READING or position > groups[-1][0] + _LARGEST_GROUP:
                groups.append([position, position])
            groups[-1][1] = max(groups[-1][1], position + length)
            group_of[position, length] = len(groups) - 1
        blocks = run(each(lambda group: self.source.fetch(*group), groups))
        found = []
        for position, length in ranges:
            group = group_of[position, length]
            offset = position - groups[group][0]
            found.append(blocks[group][offset : offset + length])
        return found

    def _check(self, position: int, length: int, whole: bool = False) -> None:
        if self.closed:
            raise path_error(errno.EBADF, self.source.url, "the stream is closed")
        if length < 0:
            raise ValueError(f"{self.source.url}: cannot read {length} bytes")
        if position < 0 or (whole and position + length > self.size):
            raise EOFError(f"{self.source.url}: offset {position + length} is outside its {self.size} bytes")

    def close(self) -> None:
        self._reader.drop()
        super().close()
