"""Whole files between the local disk and the store."""

import asyncio
import os
from collections import deque
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import lru_cache
from pathlib import Path

from ligate_fs import paths
from ligate_fs.errors import InputError
from ligate_fs.loop import cancel, each
from ligate_fs.objects import manifests
from ligate_fs.objects.entries import check_writable, probe_many, require_file
from ligate_fs.objects.sources import Source, open_source, source_of
from ligate_fs.objects.uploads import Progress
from ligate_fs.objects.writers import ObjectWriter
from ligate_fs.operations import joining
from ligate_fs.operations.removal import remove_files
from ligate_fs.stores.local import LocalWriter, replaceable
from ligate_fs.stores.settings import Settings
from ligate_fs.stores.store import client_for

_BLOCK, _BLOCKS_AT_ONCE = 8 << 20, 8
_FILES_AT_ONCE, _LARGE_FILES_AT_ONCE = 64, 4
_BRIEF = 256 << 10
"""Less than this is read or written sooner than it is handed to a thread."""


@lru_cache(maxsize=4)
def _large_slots(loop: asyncio.AbstractEventLoop) -> asyncio.Semaphore:
    return asyncio.Semaphore(_LARGE_FILES_AT_ONCE)


def _room_for(size: int) -> AbstractAsyncContextManager[None]:
    """A large transfer holds several blocks in memory, so few run at once."""
    return _large_slots(asyncio.get_running_loop()) if size > _BLOCK else nullcontext()


async def upload(local_path: str, writer: ObjectWriter, progress: Progress = None) -> None:
    async with _room_for(size := Path(local_path).stat().st_size):
        try:
            with Path(local_path).open("rb") as file:
                while block := file.read(_BLOCK) if 0 < size < _BRIEF else await asyncio.to_thread(file.read, _BLOCK):
                    if writer.add(block):
                        await writer.drain()
                    if progress:
                        progress(len(block))
        except BaseException:
            await writer.abort()
            raise
        await writer.finish()


async def download(source: Source, local_path: str, progress: Progress = None) -> None:
    """The local file appears whole or not at all. A link is written through, as cp does."""
    replaceable(local_path)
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
                writer.write([block]) if len(block) < _BRIEF else await asyncio.to_thread(writer.write, [block])
                if progress:
                    progress(len(block))
            writer.publish()
        except BaseException:
            writer.discard()
            await cancel(fetching)
            raise


async def copy_files(
    pairs: Sequence[tuple[str, str]], settings: Settings, progress: Progress = None, move: bool = False
) -> None:
    """Copy each (source, destination), where either may be local. With `move`, sources in the store then go."""
    origins: dict[str, str] = {}
    for source, path in pairs:
        if origins.setdefault(path, source) != source:
            raise InputError(f"{paths.to_url(source)} and {paths.to_url(origins[path])} would get the same name")
    pairs = [(source, path) for path, source in origins.items() if source != path]
    if both := next((source for source, _ in pairs if source in origins), None):
        raise InputError(f"{paths.to_url(both)} is both a source and a destination")
    remote = [path for pair in pairs for path in pair if not paths.is_local(path)]
    if not remote:
        await each(lambda pair: download(open_source(pair[0]), pair[1], progress), pairs, _FILES_AT_ONCE)
        return
    client = client_for(settings)
    found = await probe_many(client, remote)
    sources = {path: require_file(path, found[path]) for path, _ in pairs if path in found}
    replaced = {path: require_file(path, old) for _, path in pairs if (old := found.get(path))}

    async def copy_one(pair: tuple[str, str]) -> None:
        entry, path = sources.get(pair[0]), pair[1]
        if paths.is_local(path):
            await download(await source_of(client, entry) if entry else open_source(pair[0]), path, progress)
        elif entry:
            check_writable(path)
            await joining.copy_file(client, entry, path, progress=progress, renaming=move)
        else:
            await upload(pair[0], ObjectWriter(client, path), progress)

    await each(copy_one, pairs, _FILES_AT_ONCE)
    await manifests.discard(client, [old for entry in replaced.values() for old in entry.stand_ins])
    if move:
        await remove_files(client, list(sources.values()))
