"""Deleting files and trees, with the pieces and uploads that belong to them."""

from collections.abc import Sequence

from ligate_fs.loop import together
from ligate_fs.objects import manifests, uploads
from ligate_fs.objects.entries import MARK, Entry, entry_of
from ligate_fs.operations import commit as attempts
from ligate_fs.stores.store import Store, Stored

_AT_ONCE = 4000


async def remove_files(store: Store, files: Sequence[Entry]) -> None:
    """The entries must come from a listing. What a file supersedes goes before it, so that nothing old comes back."""
    for layer in ([old for entry in files for old in entry.superseded], files):
        pending = [entry for entry in layer if entry.kind == "pending"]
        await store.delete(await manifests.owned_by(store, layer))
        leases = await attempts.abandon(store, pending, "")
        await store.delete([*leases, *(entry.key for entry in layer if entry.kind != "pending")])


async def remove_objects(store: Store, root: str, objects: Sequence[Stored]) -> None:
    """Remove listed objects of a tree that is going as a whole, so the pieces of its manifests are among them."""
    markers = [entry for stored in objects if MARK in stored.path and (entry := entry_of(stored)).kind != "object"]
    await together(
        attempts.abandon(store, [entry for entry in markers if entry.kind == "pending"], root),
        uploads.abort_recorded(store, [stored.path for stored in objects if uploads.is_lease(stored.path)]),
    )
    first = {entry.key for entry in markers}
    await store.delete(sorted(first))
    await store.delete([stored.path for stored in objects if stored.path not in first])


async def remove_tree(store: Store, entry: Entry) -> list[str]:
    """Remove everything under a directory, a few pages at a time. Returns the keys."""
    removed: list[str] = []
    objects: list[Stored] = []
    async for page in store.pages(entry.path + "/"):
        objects += page.objects
        if len(objects) >= _AT_ONCE or not page.truncated:
            await remove_objects(store, entry.path, objects)
            removed += [stored.path for stored in objects]
            objects = []
    await remove_files(store, [entry] if entry.key else [])
    return removed
