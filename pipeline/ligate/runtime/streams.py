"""Reading users' files, wherever they live and whether or not they are gzipped."""

import itertools
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from typing import TypeAlias

import ligate_fs
from ligate_fs.paths import Url
from ligate_fs.stores.settings import StorageOptions
from ligate_sink.formats.delimited import text_lines
from ligate_sink.reading.sources import READ_SIZE, Source
from ligate_sink.reading.text import all_text

File: TypeAlias = Url | ligate_fs.Source


def opened(file: File, storage_options: StorageOptions) -> "ligate_fs.Source":
    """A file that is open already stays at the version that it had then."""
    return file if isinstance(file, ligate_fs.Source) else ligate_fs.open_source(file, storage_options)


def lines(source: Source, read_size: int = READ_SIZE) -> Iterator[str]:
    """A text file's lines without their ends, which may be LF, CRLF or CR."""
    return text_lines(all_text(source, read_size), source.url)


def stage_together(job: ligate_fs.Job, name: str, contents: Sequence[bytes]) -> list[ligate_fs.Piece]:
    """Where each is staged. They share a file, so that one request stores them all."""
    whole = job.put(name, b"".join(contents))
    starts = itertools.accumulate(map(len, contents), initial=0)
    return [whole.cut(start, len(data)) for start, data in zip(starts, contents)]


def staged_source(job: ligate_fs.Job, pieces: Sequence[ligate_fs.Piece], name: str = "staged") -> ligate_fs.Source:
    """Pieces of files in a job, as one file."""
    return ligate_fs.Source(job.url(name), "", 0.0, pieces, job.settings)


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
