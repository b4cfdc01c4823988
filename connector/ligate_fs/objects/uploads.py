"""Multipart uploads, recorded under a lease so that none is ever lost track of, and joining pieces by copy."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, NamedTuple

from ligate_fs import paths
from ligate_fs.loop import each, together
from ligate_fs.objects import records
from ligate_fs.objects.pieces import Loose, Piece, in_store, read_pieces
from ligate_fs.operations import cleanup
from ligate_fs.operations.planner import Part, Rules, plan_join
from ligate_fs.stores.store import WRITE_TOKEN, Buffer

if TYPE_CHECKING:
    from ligate_fs.stores.s3.client import Client

FETCH_MEMORY = 64 << 20
"""The most that a join holds of bytes on their way through the client, unless one part is larger."""

Progress = Callable[[int], object] | None
"""Told how many more bytes are done."""


class PartTask(NamedTuple):
    """Everything needed to make one part. Doing it twice, anywhere, gives the same part."""

    number: int
    copied: bool
    pieces: tuple[Piece | Loose, ...]
    offset: int
    size: int


def plan_tasks(pieces: Sequence[Piece | Loose], rules: Rules) -> list[PartTask]:
    parts = plan_join([piece.length for piece in pieces], rules, [in_store(piece) for piece in pieces])
    return tasks_of(parts, pieces)


def tasks_of(parts: Sequence[Part], pieces: Sequence[Piece | Loose]) -> list[PartTask]:
    tasks, offset = [], 0
    for part in parts:
        ranges = tuple(pieces[span.source].cut(span.start, span.length) for span in part.spans)
        tasks.append(PartTask(part.number, part.copied, ranges, offset, part.size))
        offset += part.size
    return tasks


class Upload(NamedTuple):
    path: str
    id: str
    token: str

    async def put_part(self, client: "Client", number: int, body: Sequence[Buffer]) -> str:
        return await client.upload_part(self.path, self.id, number, body)

    async def run(self, client: "Client", task: PartTask) -> str:
        piece = task.pieces[0] if task.copied else None
        if not isinstance(piece, Piece):
            return await self.put_part(client, task.number, [await read_pieces(client.settings, task.pieces)])
        return await client.copy_part(
            self.path, self.id, task.number, piece.path, piece.version, piece.start, task.size
        )

    async def run_all(self, client: "Client", tasks: Sequence[PartTask], progress: Progress = None) -> list[str]:
        etags = {}

        async def run(task: PartTask) -> None:
            etags[task.number] = await self.run(client, task)
            if progress:
                progress(task.size)

        fetched = [task for task in tasks if not task.copied]
        at_once = max(FETCH_MEMORY // max((task.size for task in fetched), default=1), 1)
        await together(each(run, fetched, at_once), each(run, [task for task in tasks if task.copied]))
        return [etags[task.number] for task in tasks]

    async def complete(self, client: "Client", etags: Sequence[str], expect: str | None = None) -> str:
        return await client.complete_upload(self.path, self.id, etags, self.token, expect)


async def create(client: "Client", path: str) -> Upload:
    token = secrets.token_hex(12)
    return Upload(path, (await client.create_upload(path, {WRITE_TOKEN: token}))[0], token)


def lease_prefix(path: str) -> str:
    """Where uploads that write this path are recorded."""
    return paths.hidden_beside(path, f"leases/upload-{records.digest(paths.name(path))}-")


async def begin(
    client: "Client",
    path: str,
    headers: Mapping[str, str] | None = None,
    *,
    beside: str | None = None,
    seconds: float | None = None,
) -> tuple[Upload, records.Lease]:
    """Create an upload, announced before and recorded after. Deleting the tree that `beside` is in aborts it."""
    headers = {WRITE_TOKEN: secrets.token_hex(12), **(headers or {})}
    upload, prefix = Upload(path, "", headers[WRITE_TOKEN]), lease_prefix(beside or path)
    fields = {"path": path, "upload": "", "token": upload.token}
    lease = records.Lease(client, prefix + secrets.token_hex(12), "upload", fields, seconds)
    try:
        # A policy that allows writing only this one key must not stop the write.
        with suppress(PermissionError):
            await lease.write()
        upload_id, unanswered = await client.create_upload(path, headers)
        upload = upload._replace(id=upload_id)
        if unanswered:
            # That attempt may have made an upload too, so the announcement stays for `gc`.
            lease.path = prefix + secrets.token_hex(12)
        lease.fields["upload"] = upload_id
        with suppress(PermissionError):
            await lease.take()
    except BaseException:
        await abandon(client, upload, lease)
        raise
    return upload, lease


async def abandon(client: "Client", upload: Upload, lease: records.Lease) -> None:
    """Clean up after a failure. If the store is out of reach, the record stays for `gc`."""
    await lease.stop()
    with suppress(OSError):
        async with asyncio.timeout(10):
            if upload.id:
                await client.abort_upload(upload.path, upload.id)
            else:
                await cleanup.abort_recorded(client, [lease.path])
            await lease.drop()


@asynccontextmanager
async def uploading(client: "Client", path: str, headers: Mapping[str, str] | None) -> AsyncIterator[Upload]:
    upload, lease = await begin(client, path, headers)
    try:
        yield upload
    except BaseException:
        await abandon(client, upload, lease)
        raise
    with suppress(PermissionError):
        await lease.drop()


async def join_by_copy(
    client: "Client",
    path: str,
    pieces: Sequence[Piece],
    *,
    expect: str | None = None,
    headers: Mapping[str, str] | None = None,
    progress: Progress = None,
) -> str:
    """Write the pieces as one plain object, all at once or not at all, and return its ETag."""
    tasks = plan_tasks(pieces, client.rules)
    if len(tasks) > 1 or (tasks and tasks[0].copied):
        async with uploading(client, path, headers) as upload:
            return await upload.complete(client, await upload.run_all(client, tasks, progress), expect)
    data = await read_pieces(client.settings, pieces)
    etag = await client.put(path, [data], expect=expect, headers=headers)
    if progress:
        progress(len(data))
    return etag
