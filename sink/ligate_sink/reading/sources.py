"""A source: one version of a file, read by ranges. These hold some or all of its bytes in memory."""

from collections.abc import Sequence
from concurrent.futures import Future
from typing import Protocol

import ligate_fs
from ligate_fs import paths
from ligate_fs.paths import Url
from ligate_fs.stores.settings import StorageOptions

READ_SIZE = 4 << 20


class Source(Protocol):
    """What `ligate_fs.open_source` returns."""

    @property
    def url(self) -> str: ...
    @property
    def size(self) -> int: ...
    def read(self, start: int, end: int) -> bytes: ...
    def read_ahead(self, start: int, end: int) -> Future[bytes]: ...


def opened(file: "Url | ligate_fs.Source", storage_options: StorageOptions) -> "ligate_fs.Source":
    """A file that is open already stays at the version that it had then."""
    return file if isinstance(file, ligate_fs.Source) else ligate_fs.open_source(file, storage_options)


def full_url(source: Source) -> str:
    """With any signature, which `url` leaves out and which may cover the files beside it too. Never print it."""
    return paths.to_url(source.path) if isinstance(source, ligate_fs.Source) else source.url


class InMemory:
    """A source whose bytes are already here."""

    def __init__(self, url: str, data: bytes) -> None:
        self.url, self.size = url, len(data)
        self._data = data

    def read(self, start: int, end: int) -> bytes:
        return self._data[start:end]

    def read_ahead(self, start: int, end: int) -> Future[bytes]:
        return _finished(self.read(start, end))


class Prefetched:
    """A source of which some ranges are fetched once and side by side. Other reads go to the source itself."""

    def __init__(self, source: Source, ranges: Sequence[tuple[int, int]]) -> None:
        self.url, self.size, self._source = source.url, source.size, source
        self._ranges = [(start, end, source.read_ahead(start, min(end, source.size))) for start, end in ranges]

    def read(self, start: int, end: int) -> bytes:
        return self.read_ahead(start, end).result()

    def read_ahead(self, start: int, end: int) -> Future[bytes]:
        for low, high, fetched in self._ranges:
            if low <= start and min(end, self.size) <= high:
                return _finished(fetched.result()[start - low : end - low])
        return self._source.read_ahead(start, end)


def _finished(data: bytes) -> Future[bytes]:
    done: Future[bytes] = Future()
    done.set_result(data)
    return done
