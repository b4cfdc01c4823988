"""Whole files between the local disk and the store."""

import asyncio
from collections import deque
from pathlib import Path

from ligate_fs.local import LocalWriter
from ligate_fs.loop import cancel
from ligate_fs.sources import Source
from ligate_fs.uploads import Progress
from ligate_fs.writers import ObjectWriter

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
    """The local file appears whole or not at all."""
    writer = LocalWriter(local_path)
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
