"""Uploads in parts, recorded under a lease so that none is ever lost track of."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Awaitable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

from ligate_fs import paths
from ligate_fs.errors import InputError
from ligate_fs.loop import each
from ligate_fs.objects import records
from ligate_fs.stores.store import Attributes, Buffer, Store, token_in, with_token

MEMORY = 64 << 20
"""The most that an upload holds of bytes on their way through the client, unless one part is larger."""

_LEASE = f"/{paths.HIDDEN}/leases/upload-"
_ANNOUNCED_SECONDS = 5


class Upload(NamedTuple):
    path: str
    id: str
    token: str

    async def put_part(self, store: Store, number: int, body: Sequence[Buffer]) -> str:
        return await store.upload_part(self.path, self.id, number, body)

    async def complete(self, store: Store, receipts: Sequence[str], expect: str | None = None) -> str:
        return await store.complete_upload(self.path, self.id, receipts, self.token, expect)


def lease_prefix(path: str) -> str:
    """Where uploads that write this path are recorded."""
    return paths.hidden_beside(path, f"leases/upload-{records.digest(paths.name(path))}-")


def is_lease(path: str) -> bool:
    return _LEASE in path


async def begin(
    store: Store,
    path: str,
    attributes: Attributes | None = None,
    *,
    beside: str | None = None,
    seconds: float | None = None,
) -> tuple[Upload, records.Lease]:
    """Create an upload, announced before and recorded after. Deleting the tree that `beside` is in aborts it."""
    upload, prefix = Upload(path, "", token_in(attributes) or secrets.token_hex(12)), lease_prefix(beside or path)
    fields = {"path": path, "upload": "", "token": upload.token}
    lease = records.Lease(store, prefix + secrets.token_hex(12), "upload", fields, seconds)
    try:
        # A policy that allows writing only this one key must not stop the write.
        with suppress(PermissionError):
            if store.rules(path).keeps_empty_uploads:
                await lease.write()
        upload_id, unanswered = await store.create_upload(path, with_token(attributes, upload.token))
        upload = upload._replace(id=upload_id)
        if unanswered:
            # That attempt may have made an upload too, so the announcement stays for `gc`.
            lease.path = prefix + secrets.token_hex(12)
        lease.fields["upload"] = upload_id
        with suppress(PermissionError):
            await lease.take()
    except BaseException:
        await abandon(store, upload, lease)
        raise
    return upload, lease


async def tidy(work: Awaitable[object]) -> None:
    """Clean up after a failure, which a second one must not hide. If the store is gone, the records stay for `gc`."""
    with suppress(OSError):
        async with asyncio.timeout(10):
            await work


async def abandon(store: Store, upload: Upload, lease: records.Lease) -> None:
    async def abort() -> None:
        await (store.abort_upload(upload.path, upload.id) if upload.id else abort_recorded(store, [lease.path]))
        await lease.drop()

    await lease.stop()
    await tidy(abort())


@asynccontextmanager
async def uploading(store: Store, path: str, attributes: Attributes | None) -> AsyncIterator[Upload]:
    upload, lease = await begin(store, path, attributes)
    try:
        yield upload
    except BaseException:
        await abandon(store, upload, lease)
        raise
    with suppress(PermissionError):
        await lease.drop()


async def abort_recorded(store: Store, leases: Sequence[str]) -> None:
    async def read_and_abort(path: str) -> None:
        with suppress(InputError):
            if (found := await records.read(store, path)) and "upload" in found[0]:
                await abort(store, found[0], found[1].mtime)

    await each(read_and_abort, leases)


async def abort(store: Store, record: records.Record, written: float) -> None:
    """Abort the upload that a record names or, if its maker never learned or recorded the id, announces.

    A store tells only an upload's key, time and parts. So it must then be the one with no parts that began just then.
    """
    if record["upload"]:
        await store.abort_upload(record["path"], record["upload"])
        return
    with suppress(PermissionError):
        empty = await store.empty_uploads(record["path"], written - 1, written + _ANNOUNCED_SECONDS)
        if len(empty) == 1:
            await store.abort_upload(record["path"], empty[0])
