"""Staging areas: what a manifest owns in one, and clearing away the rest."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from ligate_fs import paths
from ligate_fs.loop import each
from ligate_fs.objects import manifests, records, uploads
from ligate_fs.objects.entries import probe_many
from ligate_fs.stores import local
from ligate_fs.stores.store import Store, Stored, list_objects

_ONE_DELETE = 1000


def staging_of(lease_path: str, record: records.Record) -> str:
    """The staging that a lease covers, which can only be in the same hidden folder."""
    tail = re.search(r"/(jobs|pieces)/[0-9a-f]+$", record["staging"])
    if tail is None:
        raise records.damaged(lease_path)
    return paths.parent(paths.parent(lease_path)) + tail[0]


async def abort_uploads(store: Store, staging: str) -> int:
    """Abort and forget the uploads of a job, and return how many other objects it has staged."""
    objects = await list_objects(store, staging + "/")
    leases = [stored.path for stored in objects if uploads.is_lease(stored.path[len(staging) :])]
    await uploads.abort_recorded(store, leases)
    await store.delete(leases)
    return len(objects) - len(leases)


def claim_path(staging: str, output: str) -> str:
    """An empty object here says that the manifest at `output`, beside the hidden folder, may own staged objects."""
    return f"{staging}/{paths.HIDDEN}/claims/{paths.name(output)}"


def is_claim(path: str) -> bool:
    return paths.parent(path).endswith(f"/{paths.HIDDEN}/claims")


def home_of(path: str) -> str:
    """The staging area that an owned object lies in."""
    found = re.match(rf".*/{re.escape(paths.HIDDEN)}/(jobs|pieces)/[0-9a-f]+(?=/)", path, re.DOTALL)
    return found[0] if found else ""


async def kept_in(store: Store, staging: str, objects: Sequence[Stored] | None = None) -> set[str]:
    """The staged objects that a published manifest owns."""
    prefix = claim_path(staging, "")
    claims = await list_objects(store, prefix) if objects is None else objects
    directory = paths.parent(paths.parent(paths.parent(staging)))
    outputs = [f"{directory}/{paths.name(stored.path)}" for stored in claims if stored.path.startswith(prefix)]
    if not outputs:
        return set()
    found = await probe_many(store, outputs)
    live = [entry for entry in found.values() if entry and entry.kind == "manifest"]
    owned = await each(lambda entry: manifests.load(store, entry), live)
    return {path for manifest in owned for path in manifest.owned if paths.is_within(path, staging)}


async def clear_staging(store: Store, staging: str, lease_path: str | None, completed: Collection[str] = ()) -> None:
    """Remove a staging area and then its lease. What a manifest owns stays, and so does its claim.

    `completed` names the records of uploads that are known to need no abort.
    """
    objects = await list_objects(store, staging + "/")
    kept = await kept_in(store, staging, objects)
    doomed = [stored.path for stored in objects if stored.path not in kept]
    await uploads.abort_recorded(
        store, [path for path in doomed if uploads.is_lease(path[len(staging) :]) and path not in completed]
    )
    if lease_path and len(doomed) < _ONE_DELETE and not paths.is_local(staging) and store.rules(staging).bulk_delete:
        await store.delete([*doomed, lease_path])
        return
    await store.delete(doomed)
    if paths.is_local(staging):
        local.remove_empty_folders(staging)
        with suppress(OSError):
            Path(staging).parent.rmdir()
    await store.delete([lease_path] if lease_path else [])
