"""One version of a file, readable by ranges from any thread or process."""

import errno
from bisect import bisect_right
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from itertools import accumulate
from typing import cast

from ligate_fs import paths
from ligate_fs.errors import FileChangedError, path_error
from ligate_fs.loop import each, run, submit
from ligate_fs.objects import manifests
from ligate_fs.objects.entries import Entry, in_bucket, probe, probe_many, require_file
from ligate_fs.objects.pieces import broken_manifest, fill, read_pieces
from ligate_fs.stores import local
from ligate_fs.stores.routing import open_store
from ligate_fs.stores.settings import Settings, StorageOptions
from ligate_fs.stores.store import Piece, Store

_BEGINNING = 64 << 10
_OPENED_SINGLY = 8
BRIEF = 256 << 10
"""Less than this is read from a disk or written to it sooner than it is handed to a thread."""


class Source:
    """A local file, an object or a manifest. Reads raise FileChangedError once that version is gone."""

    allocate: Callable[[int], memoryview | None] | None = None
    """May offer memory for a read of this size, which then returns that memory in place of new bytes."""

    def __init__(self, url: str, version: str, mtime: float, pieces: Sequence[Piece], settings: Settings) -> None:
        self.path, self.version, self.mtime = paths.from_url(url), version, mtime
        self.url = paths.shown(url)
        """Safe to print. Only `path` and the pieces keep the signature of a presigned URL."""
        self._pieces, self._store = pieces, open_store(settings)
        self._starts = [0, *accumulate(piece.length for piece in pieces)]
        self.size = self._starts[-1]
        self.beginning = b""
        """The first bytes, if they came with the opening. A pickled copy leaves them behind."""

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "beginning": b""}

    def __repr__(self) -> str:
        return f"Source({self.url!r}, size={self.size})"

    def pieces(self, start: int = 0, end: int | None = None) -> list[Piece]:
        """Where the bytes of this range lie. Like a slice, the range stops at the end of the file."""
        if start < 0:
            raise path_error(errno.EINVAL, self.url, f"cannot read from offset {start}")
        start, end = int(start), self.size if end is None else min(int(end), self.size)
        found = []
        at = bisect_right(self._starts, start) - 1
        while start < end:
            length = min(end, self._starts[at + 1]) - start
            found.append(self._pieces[at].cut(start - self._starts[at], length))
            start, at = start + length, at + 1
        return found

    async def fetch(self, start: int, end: int) -> bytes:
        if 0 <= start <= min(end, self.size) <= len(self.beginning):
            return self.beginning[start:end]
        pieces = self.pieces(start, end)
        try:
            if memory := self.allocate and self.allocate(sum(piece.length for piece in pieces)):
                await fill(self._store, pieces, memory[:])
                return cast(bytes, memory)
            return await read_pieces(self._store, pieces)
        except (FileNotFoundError, FileChangedError) as error:
            if not in_bucket(self.path) or error.filename == paths.to_url(self.path):
                raise
            raise broken_manifest(self.path, error) from None

    def read(self, start: int, end: int) -> bytes:
        if paths.is_local(self.path):
            return b"".join(local.read_range(*piece) for piece in self.pieces(start, end))
        return run(self.fetch(start, end))

    def read_ahead(self, start: int, end: int) -> Future[bytes]:
        if end - start > BRIEF or not paths.is_local(self.path):
            return submit(self.fetch(start, end))
        done: Future[bytes] = Future()
        done.set_result(self.read(start, end))
        return done


async def source_of(store: Store, entry: Entry, url: str | None = None) -> Source:
    pieces = await manifests.pieces_of(store, entry)
    return Source(url or paths.to_url(entry.path), entry.etag, entry.mtime, pieces, store.settings)


async def pin(store: Store, path: str, url: str | None = None) -> Source:
    """Open a remote file. For a plain object, the one request also brings the first bytes: all of a small file."""
    if paths.is_bucket(path):
        raise path_error(errno.EISDIR, paths.to_url(path))
    try:
        data, stored = await store.get(path, end=_BEGINNING)
    except (FileNotFoundError, PermissionError) as error:
        if not in_bucket(path):
            raise
        entry = await probe(store, path)
        if isinstance(error, PermissionError) and entry and entry.kind == "object":
            raise
        return await source_of(store, require_file(path, entry), url)
    source = Source(url or paths.to_url(path), stored.etag, stored.mtime, [Piece.whole(stored)], store.settings)
    source.beginning = data
    return source


def open_source(url: paths.Url, storage_options: StorageOptions = None) -> Source:
    """Pin the file that is at this URL now. Raises FileNotFoundError if there is none."""
    return open_sources([url], storage_options)[0]


def open_sources(urls: Sequence[paths.Url], storage_options: StorageOptions = None) -> list[Source]:
    """Like `open_source` for each, in a few requests for thousands of neighbours."""
    named = {paths.from_url(url): str(url) for url in urls}
    sources = {path: _local_source(path) for path in named if paths.is_local(path)}
    if remote := [path for path in named if path not in sources]:
        store = open_store(Settings.parse(storage_options))

        async def pin_all() -> list[Source]:
            if len(remote) <= _OPENED_SINGLY:
                return await each(lambda path: pin(store, path, named[path]), remote)
            found = await probe_many(store, remote)
            return await each(lambda path: source_of(store, require_file(path, found[path]), named[path]), remote)

        sources.update(zip(remote, run(pin_all())))
    return [sources[paths.from_url(url)] for url in urls]


def _local_source(path: str) -> Source:
    stored = local.describe(path)
    return Source(path, stored.etag, stored.mtime, [Piece.whole(stored)], Settings())
