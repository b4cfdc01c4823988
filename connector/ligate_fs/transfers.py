"""Whole files between the local disk and the store."""

import asyncio
import os
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ligate_fs import joining, manifests, paths
from ligate_fs.entries import Entry, check_writable, probe_many, require_file
from ligate_fs.local import LocalWriter, replaceable
from ligate_fs.loop import cancel, each, run
from ligate_fs.settings import Settings
from ligate_fs.sources import Source, open_source, source_of
from ligate_fs.store import client_for
from ligate_fs.uploads import Progress
from ligate_fs.writers import ObjectWriter

if TYPE_CHECKING:
    from ligate_fs.s3.client import Client

_FILES_AT_ONCE = 16
_BLOCK, _BLOCKS_AT_ONCE = 8 << 20, 8


async def upload(local_path: str, writer: ObjectWriter, progress: Progress = None) -> None:
    try:
        with Path(local_path).open("rb") as file:
            while block := await asyncio.to_thread(file.read, _BLOCK):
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
    writer = LocalWriter(os.path.realpath(local_path))
    starts = deque(range(0, source.size, _BLOCK))
    fetching: deque[asyncio.Task[bytes]] = deque()
    try:
        while starts or fetching:
            while starts and len(fetching) < _BLOCKS_AT_ONCE:
                start = starts.popleft()
                fetching.append(asyncio.create_task(source.fetch(start, start + _BLOCK)))
            block = await fetching.popleft()
            await asyncio.to_thread(writer.write, [block])
            if progress:
                progress(len(block))
        writer.publish()
    except BaseException:
        await cancel(fetching)
        writer.discard()
        raise


async def copy(
    client: "Client", entry: Entry, path: str, progress: Progress = None, headers: Mapping[str, str] | None = None
) -> None:
    check_writable(path)
    write = joining.copy_file(client, entry, path, changes=headers, progress=progress)
    await (manifests.replacing(client, path, write) if path in client.manifests_seen else write)


def copy_files(pairs: Sequence[tuple[str, str]], progress: Progress = None) -> None:
    """Copy each (source, destination), where either may be local or in the store that the AWS settings name."""
    settings = Settings.parse(None)
    remote = [path for pair in pairs for path in pair if not paths.is_local(path)]
    found = run(probe_many(client_for(settings), remote)) if remote else {}

    async def copy_one(pair: tuple[str, str]) -> None:
        source, path = pair
        if paths.is_local(source) and paths.is_local(path):
            return await download(open_source(source), path, progress)
        client = client_for(settings)
        if (old := found.get(path)) and require_file(path, old).stand_ins:
            client.manifests_seen.add(path)
        if paths.is_local(source):
            return await upload(source, ObjectWriter(client, path), progress)
        entry = require_file(source, found[source])
        if paths.is_local(path):
            return await download(await source_of(client, entry), path, progress)
        return await copy(client, entry, path, progress)

    run(each(copy_one, pairs, _FILES_AT_ONCE))
