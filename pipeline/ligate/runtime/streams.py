"""Reading users' files, wherever they live and whether or not they are gzipped."""

from collections.abc import Iterator
from concurrent.futures import Future
from typing import TypeAlias

import ligate_fs
from ligate_fs.paths import Url
from ligate_fs.stores.settings import StorageOptions
from ligate_sink.formats.bgzf import READ_SIZE, Source
from ligate_sink.formats.delimited import text_lines
from ligate_sink.reading.text import all_text

File: TypeAlias = "Url | ligate_fs.Source"


def opened(file: File, storage_options: StorageOptions) -> "ligate_fs.Source":
    """A file that is open already stays at the version that it had then."""
    return file if isinstance(file, ligate_fs.Source) else ligate_fs.open_source(file, storage_options)


def lines(source: Source, read_size: int = READ_SIZE) -> Iterator[str]:
    """A text file's lines without their ends, which may be LF, CRLF or CR."""
    return text_lines(all_text(source, read_size), source.url)


class InMemory:
    """A source whose bytes are already here."""

    def __init__(self, url: str, data: bytes) -> None:
        self.url, self.size = url, len(data)
        self._data = data

    def read(self, start: int, end: int) -> bytes:
        return self._data[start:end]

    def read_ahead(self, start: int, end: int) -> Future[bytes]:
        done: Future[bytes] = Future()
        done.set_result(self.read(start, end))
        return done
