"""Reading pinned ranges of objects or local files into memory."""

import asyncio
import errno
import io
from collections.abc import Sequence
from typing import NamedTuple

from ligate_fs import paths
from ligate_fs.errors import FileChangedError, changed
from ligate_fs.loop import cancel, each
from ligate_fs.stores.store import Piece, Store, Stored

READ_CHUNK = 16 << 20
"""Longer reads are cut into requests of this size, since one connection to S3 carries under 100 MB/s."""
_SMALL = 256 << 10


class Loose(NamedTuple):
    """Bytes at hand, such as a header, in the place of a piece."""

    data: bytes

    @property
    def length(self) -> int:
        return len(self.data)

    def cut(self, start: int, length: int) -> "Loose":
        return Loose(self.data[start : start + length])

    def split(self, size: int) -> list["Loose"]:
        return [self]


def _allocate(size: int) -> io.BytesIO:
    """Memory that can be filled in place and then becomes a `bytes` with no copy."""
    return io.BytesIO(bytes(size))


async def read_pieces(store: Store, pieces: Sequence[Piece | Loose]) -> bytes:
    buffer = _allocate(sum(piece.length for piece in pieces))
    await fill(store, pieces, buffer.getbuffer())
    return buffer.getvalue()


async def fill(store: Store, pieces: Sequence[Piece | Loose], memory: memoryview) -> None:
    """Read the pieces into the memory, and release that view of it."""
    places, at = [], 0
    for chunk in (chunk for piece in pieces for chunk in piece.split(READ_CHUNK)):
        places.append((chunk, memory[at : at + chunk.length]))
        at += chunk.length

    async def fetch(place: tuple[Piece | Loose, memoryview]) -> None:
        chunk, view = place
        if isinstance(chunk, Loose):
            view[:] = chunk.data
        else:
            end = chunk.start + chunk.length
            await store.get(chunk.path, start=chunk.start, end=end, etag=chunk.version, into=lambda _: view)

    try:
        await each(fetch, places)
    finally:
        # A view that is still alive would make getvalue() copy.
        for _, view in places:
            view.release()
        memory.release()


async def read_object(store: Store, path: str, start: int = 0, end: int | None = None) -> bytes:
    """Read without asking for the size first. The first answer's headers pin the version and start the rest."""
    first_end = start + READ_CHUNK if end is None else min(end, start + READ_CHUNK)
    large: _LargeRead | None = None

    def into(stored: Stored) -> memoryview | None:
        nonlocal large
        if large is None and min(first_end, stored.size) - start > _SMALL:
            large = _LargeRead(store, stored, start, end)
        return large.first(stored) if large else None

    try:
        data, _ = await store.get(path, start=start, end=first_end, into=into)
        return await large.result() if large else data
    finally:
        if large:
            await cancel([large.rest])


class _LargeRead:
    """Memory for a whole read, of which the first chunk is already on its way."""

    def __init__(self, store: Store, stored: Stored, start: int, end: int | None) -> None:
        self._piece = Piece.whole(stored).cut(start, min(end or stored.size, stored.size) - start)
        self._buffer = _allocate(self._piece.length)
        self._first = self._buffer.getbuffer()[:READ_CHUNK]
        others = self._piece.split(READ_CHUNK)[1:]
        self.rest = asyncio.create_task(fill(store, others, self._buffer.getbuffer()[READ_CHUNK:]))

    def first(self, stored: Stored) -> memoryview:
        """A repeat of the first request may meet a newer version."""
        if stored.etag != self._piece.version:
            raise changed(self._piece.url)
        return self._first

    async def result(self) -> bytes:
        await self.rest
        self._first.release()
        return self._buffer.getvalue()


def broken_manifest(path: str, error: OSError) -> FileChangedError:
    """Not a FileNotFoundError, which callers would take to mean that the manifest itself is absent."""
    fate = "removed" if isinstance(error, FileNotFoundError) else "changed"
    cause = f"its source {error.filename} was {fate} after the manifest was written"
    return FileChangedError(errno.ESTALE, cause, paths.to_url(path))
