"""Pinned ranges of objects or local files, and reading them."""

import asyncio
import errno
import io
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ligate_fs import paths
from ligate_fs.errors import FileChangedError, StoreError, changed
from ligate_fs.loop import cancel, each
from ligate_fs.stores import local
from ligate_fs.stores.settings import Settings
from ligate_fs.stores.store import Stored, client_for, describe

if TYPE_CHECKING:
    from ligate_fs.stores.s3.client import Client

READ_CHUNK = 16 << 20
"""Longer reads are cut into requests of this size, since one connection to S3 carries under 100 MB/s."""
_SMALL = 256 << 10


class Piece(NamedTuple):
    """`length` bytes from `start` of one version of an object or local file."""

    url: str
    version: str
    start: int
    length: int

    @classmethod
    def whole(cls, stored: Stored) -> "Piece":
        return cls(paths.to_url(stored.path), stored.etag, 0, stored.size)

    @property
    def path(self) -> str:
        return self.url[5:] if self.url.startswith("s3://") else paths.from_url(self.url)

    def cut(self, start: int, length: int) -> "Piece":
        """A range of this piece, counted from its own start."""
        return Piece(self.url, self.version, self.start + start, length)

    def split(self, size: int) -> list["Piece"]:
        return [self.cut(at, min(size, self.length - at)) for at in range(0, self.length, size)]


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


def in_store(piece: Piece | Loose) -> bool:
    return isinstance(piece, Piece) and not paths.is_local(piece.path)


def read_nearby(piece: Piece | Loose) -> bytes:
    """The bytes of a piece that is not in a store."""
    return piece.data if isinstance(piece, Loose) else local.read_range(piece.path, *piece[1:])


def _allocate(size: int) -> io.BytesIO:
    """Memory that can be filled in place and then becomes a `bytes` with no copy."""
    return io.BytesIO(bytes(size))


async def read_pieces(settings: Settings, pieces: Sequence[Piece | Loose]) -> bytes:
    buffer = _allocate(sum(piece.length for piece in pieces))
    await fill(settings, pieces, buffer.getbuffer())
    return buffer.getvalue()


async def fill(settings: Settings, pieces: Sequence[Piece | Loose], memory: memoryview) -> None:
    """Read the pieces into the memory, and release that view of it."""
    places, at = [], 0
    for chunk in (chunk for piece in pieces for chunk in piece.split(READ_CHUNK)):
        places.append((chunk, memory[at : at + chunk.length]))
        at += chunk.length

    async def fetch(place: tuple[Piece | Loose, memoryview]) -> None:
        chunk, view = place
        if isinstance(chunk, Loose) or not in_store(chunk):
            view[:] = await asyncio.to_thread(read_nearby, chunk)
            return
        try:
            byte_range = f"{chunk.start}-{chunk.start + chunk.length - 1}"
            await client_for(settings).get_range(chunk.path, byte_range, chunk.version, lambda _: view)
        except StoreError as error:
            raise changed(chunk.url) if error.code == "InvalidRange" else error from None

    try:
        await each(fetch, places)
    finally:
        # A view that is still alive would make getvalue() copy.
        for _, view in places:
            view.release()
        memory.release()


async def read_object(client: "Client", path: str, start: int = 0, end: int | None = None) -> bytes:
    """Read without asking for the size first. The first answer's headers pin the version and start the rest."""
    first_end = start + READ_CHUNK if end is None else min(end, start + READ_CHUNK)
    large: _LargeRead | None = None

    def destination(headers: Mapping[str, str]) -> memoryview | None:
        nonlocal large
        if large is None and "content-range" in headers and int(headers.get("content-length", READ_CHUNK)) > _SMALL:
            large = _LargeRead(client.settings, describe(path, headers), start, end)
        return large.first(headers) if large else None

    try:
        response = await client.get_range(path, f"{start}-{first_end - 1}", None, destination)
        if large:
            return await large.result()
    except StoreError as error:
        if error.code == "InvalidRange" and not large:
            return b""
        raise
    finally:
        if large:
            await cancel([large.rest])
    return response.body if "content-range" in response.headers else response.body[start:end]


class _LargeRead:
    """Memory for a whole read, of which the first chunk is already on its way."""

    def __init__(self, settings: Settings, stored: Stored, start: int, end: int | None) -> None:
        self._piece = Piece.whole(stored).cut(start, min(end or stored.size, stored.size) - start)
        self._buffer = _allocate(self._piece.length)
        self._first = self._buffer.getbuffer()[:READ_CHUNK]
        others = self._piece.split(READ_CHUNK)[1:]
        self.rest = asyncio.create_task(fill(settings, others, self._buffer.getbuffer()[READ_CHUNK:]))

    def first(self, headers: Mapping[str, str]) -> memoryview:
        """A repeat of the first request may meet a newer version."""
        if headers["etag"].strip('"') != self._piece.version:
            raise changed(self._piece.url)
        return self._first

    async def result(self) -> bytes:
        await self.rest
        self._first.release()
        return self._buffer.getvalue()


def broken_manifest(path: str, error: OSError) -> FileChangedError:
    """Not a FileNotFoundError, which callers would take to mean that the manifest itself is absent."""
    fate = "removed" if isinstance(error, FileNotFoundError) else "changed"
    return FileChangedError(errno.ESTALE, f"its source {error.filename} was {fate} after the join", paths.to_url(path))
