"""Copying many whole files, within a store or between stores and the local disk."""

import asyncio
import os
import shutil
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import lru_cache
from pathlib import Path

from ligate_fs import paths
from ligate_fs.errors import InputError
from ligate_fs.loop import cancel, each
from ligate_fs.objects import manifests
from ligate_fs.objects.entries import Entry, check_writable, require_file
from ligate_fs.objects.sources import BRIEF, Source, source_of
from ligate_fs.objects.writers import ObjectWriter
from ligate_fs.operations.copying import copy_file
from ligate_fs.operations.parts import Progress
from ligate_fs.stores.local import LocalWriter, naming, replaceable
from ligate_fs.stores.store import Piece, Store

_BLOCK, _BLOCKS_AT_ONCE = 8 << 20, 8
_FILES_AT_ONCE, _LARGE_FILES_AT_ONCE = 64, 4


@lru_cache(maxsize=4)
def _large_slots(loop: asyncio.AbstractEventLoop) -> asyncio.Semaphore:
    return asyncio.Semaphore(_LARGE_FILES_AT_ONCE)


def _room_for(size: int) -> AbstractAsyncContextManager[None]:
    """A large transfer holds several blocks in memory, so few run at once."""
    return _large_slots(asyncio.get_running_loop()) if size > _BLOCK else nullcontext()


async def upload(local_path: str, writer: ObjectWriter, progress: Progress = None) -> str:
    async with _room_for(size := Path(local_path).stat().st_size):
        try:
            with Path(local_path).open("rb") as file:
                while block := file.read(_BLOCK) if 0 < size < BRIEF else await asyncio.to_thread(file.read, _BLOCK):
                    if writer.add(block):
                        await writer.drain()
                    if progress:
                        progress(len(block))
        except BaseException:
            await writer.abort()
            raise
        return await writer.finish()


async def download(source: Source, local_path: str, progress: Progress = None, in_place: bool = False) -> None:
    """The local file changes only once all of it has come. A link is written through, as cp does.

    A new file takes the old one's place, unless that is empty, has other names or is wanted `in_place`. Then it is
    filled, since somebody may hold it open.
    """
    old = None if replaceable(local_path) is None else Path(local_path).stat()
    async with _room_for(source.size):
        writer = LocalWriter(os.path.realpath(local_path))
        starts = deque(range(0, source.size, _BLOCK))
        fetching: deque[asyncio.Task[bytes]] = deque()
        try:
            while starts or fetching:
                while starts and len(fetching) < _BLOCKS_AT_ONCE:
                    start = starts.popleft()
                    fetching.append(asyncio.create_task(source.fetch(start, start + _BLOCK)))
                block = await fetching.popleft()
                writer.write([block]) if len(block) < BRIEF else await asyncio.to_thread(writer.write, [block])
                if progress:
                    progress(len(block))
            if old and (in_place or not old.st_size or old.st_nlink > 1):
                with naming(local_path):
                    writer.file.flush()
                    await asyncio.to_thread(shutil.copyfile, writer.temporary, local_path)
                writer.discard()
            else:
                writer.publish()
        except BaseException:
            writer.discard()
            await cancel(fetching)
            raise


def check_inside(path: str) -> None:
    """A key may hold "..", which means nothing in a bucket."""
    if paths.is_local(path) and ".." in path.split("/"):
        raise InputError(f"{path}: this name would lead out of the destination")


def check_outside(source: str, path: str) -> None:
    if paths.is_within(_real(path), _real(source)):
        raise InputError(f"{paths.to_url(source)}: the destination is the source itself, or lies inside it")


def check_pairs(pairs: Sequence[tuple[str, str]]) -> None:
    """Refuse a set of copies, each a source and a destination, that would lose one of its own files."""
    origins: dict[str, str] = {}
    for source, path in pairs:
        check_inside(path)
        if (other := origins.setdefault(_real(path), source)) != source:
            raise InputError(f"{paths.to_url(source)} and {paths.to_url(other)} would get the same name")
    if both := next((source for source, _ in pairs if _real(source) in origins), None):
        raise InputError(f"{paths.to_url(both)} is both a source and a destination")


def _real(path: str) -> str:
    return os.path.realpath(path) if paths.is_local(path) else path


async def copy_files(
    store: Store,
    files: Sequence[tuple[Entry, str]],
    present: Mapping[str, Entry | None],
    progress: Progress = None,
    renaming: bool = False,
) -> dict[tuple[str, str], Piece]:
    """Copy each file to a plain one at its path, in place of what is `present` there.

    Returns the copies that are in a store, by their originals' paths and versions.
    """
    replaced = [old if old.key else require_file(path, old) for _, path in files if (old := present.get(path))]
    copies = {}

    async def copy_one(file: tuple[Entry, str]) -> None:
        entry, path = file
        if paths.is_local(path):
            await download(await source_of(store, entry), path, progress)
            if renaming and paths.is_local(entry.path):
                shutil.copystat(entry.path, path)
            return
        check_writable(path)
        if paths.is_local(entry.path):
            etag = await upload(entry.path, ObjectWriter(store, path), progress)
        else:
            etag = await copy_file(store, entry, path, progress=progress, renaming=renaming)
        copies[entry.path, entry.etag] = Piece(paths.to_url(path), etag, 0, entry.size)

    await each(copy_one, files, _FILES_AT_ONCE)
    await manifests.discard(store, [marker for old in replaced for marker in old.markers])
    return copies
