"""The file objects of the fsspec API."""

import atexit
import os
import sys
import warnings
import weakref
from typing import Any

from fsspec.asyn import AbstractAsyncStreamedFile
from fsspec.compression import compr
from fsspec.spec import AbstractBufferedFile

from ligate_fs.fsspec_api.failed_blocks import leaving_a_failed_block
from ligate_fs.objects.sources import Source
from ligate_fs.objects.streams import OutputStream, ReadAhead
from ligate_fs.objects.writers import ObjectWriter


class ReadFile(AbstractBufferedFile):
    """Reads one version of a file. It reads ahead by itself, unless the caller picks one of fsspec's caches."""

    def __init__(
        self, fs: Any, path: str, source: Source, cache_type: str | None = None, size: int | None = None, **kwargs: Any
    ) -> None:
        self.source = source
        self._reader = ReadAhead(source) if cache_type is None else None
        super().__init__(
            fs,
            path,
            "rb",
            cache_type=cache_type or "none",
            size=source.size if size is None else min(size, source.size),
            **kwargs,
        )

    def url(self, **kwargs: Any) -> str:
        return str(self.fs.url(self.path, **kwargs))

    def _fetch_range(self, start: int, end: int) -> bytes:
        return (self._reader or self.source).read(start, min(end, self.size))

    def readuntil(self, char: bytes = b"\n", blocks: int | None = None) -> bytes:
        if self._reader is None or self.closed or len(char) != 1:
            return bytes(super().readuntil(char, blocks))
        line = self._reader.read_through(self.tell(), char)[: max(self.size - self.tell(), 0)]
        self.loc += len(line)
        return line

    def close(self) -> None:
        if self._reader:
            self._reader.drop()
        super().close()

    def __reduce__(self) -> tuple[Any, ...]:
        return ReadFile, (self.fs, self.path, self.source, None, self.size), {"loc": self.loc}


class WriteFile(AbstractBufferedFile):
    """Publishes on close, or on commit inside a transaction. A `with` block that fails publishes nothing."""

    def __init__(self, fs: Any, path: str, mode: str, writer: ObjectWriter, autocommit: bool) -> None:
        self._stream = OutputStream(writer)
        super().__init__(fs, path, mode, autocommit=autocommit)
        self.loc = writer.size
        self._earlier_error, self.pid = sys.exception(), os.getpid()
        _written.add(self)

    def write(self, data: Any) -> int:
        if self.closed:
            raise ValueError("I/O operation on closed file.")
        written = self._stream.write(data)
        self.loc += written
        return written

    def _upload_chunk(self, final: bool = False) -> bool:
        if final and self.autocommit:
            self.commit()
        return False

    def __hash__(self) -> int:
        return id(self)

    def commit(self) -> None:
        self._stream.close()

    def discard(self) -> None:
        self.autocommit = False
        self._stream.abort()

    def close(self) -> None:
        if not self.closed and sys.exception() is not self._earlier_error and leaving_a_failed_block():
            self.discard()
        super().close()


_written: weakref.WeakSet[WriteFile] = weakref.WeakSet()


@atexit.register
def _discard_unclosed() -> None:
    """A wrapper may still hold some of their bytes. Left to the garbage collector, they would wait on a dead loop."""
    for file in [file for file in _written if not file.closed]:
        if file.pid == os.getpid():
            file.discard()
            warnings.warn(f"{file.full_name} was never closed, so it was not written", stacklevel=1)
        file.autocommit = False


def compressing(file: WriteFile, compression: str | None) -> Any:
    """fsspec's compressor, made to close the file too. Left to the garbage collector, a failure would go unseen."""
    outer = compr[compression](file, mode="w")
    finish = outer.close

    def close() -> None:
        with file:
            finish()

    if outer is not file:
        outer.close = close
    return outer


class AsyncFile(AbstractAsyncStreamedFile):
    """What `open_async` returns: on a source to read, or on a writer to write."""

    def __init__(self, fs: Any, path: str, mode: str, end: Source | ObjectWriter) -> None:
        self._end = end
        super().__init__(fs, path, mode, cache_type="none", size=end.size)

    async def _fetch_range(self, start: int, end: int) -> bytes:
        assert isinstance(self._end, Source)
        return await self._end.fetch(start, end)

    async def _upload_chunk(self, final: bool = False) -> None:
        assert isinstance(self._end, ObjectWriter)
        self._end.add(self.buffer.getvalue())
        await (self._end.finish() if final else self._end.drain())

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind and isinstance(self._end, ObjectWriter):
            self.closed = True
            await self._end.abort()
        else:
            await self.close()

    def __del__(self) -> None:
        """Closing needs an event loop."""
