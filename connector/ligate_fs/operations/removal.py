"""Deleting files and trees, with the pieces and uploads that belong to them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ligate_fs.loop import together
from ligate_fs.objects import manifests
from ligate_fs.objects.entries import MARK, Entry, entry_of
from ligate_fs.operations import cleanup
from ligate_fs.operations import commit as attempts
from ligate_fs.stores.store import Stored

if TYPE_CHECKING:
    from ligate_fs.stores.s3.client import Client

_AT_ONCE = 4000


async def remove_files(client: "Client", files: Sequence[Entry]) -> None:
    """The entries must come from a listing. What a file shadows goes before it, so that nothing old comes back."""
    for layer in ([old for entry in files for old in entry.shadowed], files):
        pending = [entry for entry in layer if entry.kind == "pending"]
        await client.delete(await manifests.owned_by(client, layer))
        leases = await attempts.abandon(client, pending, "")
        await client.delete([*leases, *(entry.key for entry in layer if entry.kind != "pending")])


async def remove_objects(client: "Client", root: str, objects: Sequence[Stored]) -> None:
    """Remove listed objects of a tree that is going as a whole, so the pieces of its manifests are among them."""
    stand_ins = [entry for stored in objects if MARK in stored.path and (entry := entry_of(stored)).kind != "object"]
    await together(
        attempts.abandon(client, [entry for entry in stand_ins if entry.kind == "pending"], root),
        cleanup.abort_recorded(client, [stored.path for stored in objects if cleanup.is_upload_lease(stored.path)]),
    )
    first = {entry.key for entry in stand_ins}
    await client.delete(sorted(first))
    await client.delete([stored.path for stored in objects if stored.path not in first])


async def remove_tree(client: "Client", path: str) -> None:
    """Remove everything under a path, a few pages at a time."""
    objects: list[Stored] = []
    async for page in client.pages(path + "/"):
        objects += page.objects
        if len(objects) >= _AT_ONCE or not page.truncated:
            await remove_objects(client, path, objects)
            objects = []
