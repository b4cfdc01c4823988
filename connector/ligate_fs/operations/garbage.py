"""Finding and clearing the work that dead processes left. Only what is recorded, with an expired lease, is touched."""

from pathlib import Path
from typing import NamedTuple

from ligate_fs import paths
from ligate_fs.errors import InputError
from ligate_fs.loop import each
from ligate_fs.objects import records, uploads
from ligate_fs.objects.entries import MARK, entry_of, probe, probe_many
from ligate_fs.objects.listings import is_hidden
from ligate_fs.operations import cleanup, commit, concat, merging, moving
from ligate_fs.stores import local
from ligate_fs.stores.store import Store, Stored, list_objects

_LEASES = f"/{paths.HIDDEN}/leases"


class Leftover(NamedTuple):
    """Unfinished work towards the file or folder at `url`."""

    url: str
    kind: str
    """A lease's kind, or: pending (task's file), replaced (manifest), stray (staging), partial (file), unreadable."""
    record: str
    idle_seconds: float
    staged_bytes: int
    expired: bool
    """Whether `gc` clears it."""


async def find(store: Store, path: str, older_than: float | None = None) -> list[Leftover]:
    """All recorded work under a folder, live or not. `older_than`, in seconds, replaces the length of every lease."""
    found: list[str] = []
    stagings: dict[str, bool] = {}
    async for page in store.pages(path + "/"):
        found += [stored.path for stored in page.objects if _is_record(stored) or _is_partial(stored.path)]
        for stored in page.objects:
            if is_hidden(stored.path, path) and (home := cleanup.home_of(stored.path)):
                stagings[home] = stagings.get(home, False) or cleanup.is_claim(stored.path)
    found += [home for home, claimed in stagings.items() if not claimed]
    return [leftover for leftover in await each(lambda record: _inspect(store, record, older_than), found) if leftover]


def _is_record(stored: Stored) -> bool:
    if paths.parent(stored.path).endswith(_LEASES):
        return not paths.name(stored.path).startswith(".")
    return MARK in stored.path and not paths.is_local(stored.path) and entry_of(stored).kind != "object"


def _is_partial(path: str) -> bool:
    return paths.is_local(path) and bool(local.PARTIAL.fullmatch(paths.name(path))) and not cleanup.home_of(path)


def _is_over(idle: float, older_than: float | None, lease: float | None = None) -> bool:
    return idle >= next(limit for limit in (older_than, lease, records.LEASE_SECONDS) if limit is not None)


async def _inspect_partial(store: Store, path: str, older_than: float | None) -> Leftover | None:
    """A local file that is being written. Its age counts too, since not every shared disk has working locks."""
    if (stored := await store.head(path)) is None:
        return None
    idle = store.now(stored) - stored.mtime
    return Leftover(
        path, "partial", path, idle, stored.size, _is_over(idle, older_than) and local.is_abandoned(Path(path))
    )


async def _is_half_done(store: Store, moves: moving.Moves) -> bool:
    return any((await probe_many(store, dict(moves))).values()) and await moving.has_begun(store, moves)


async def _inspect_stray(store: Store, staging: str, older_than: float | None) -> Leftover | None:
    """Staging that no lease names and no manifest claims: a task wrote it after its job had ended."""
    hidden = paths.parent(paths.parent(staging))
    leases = await list_objects(store, f"{hidden}/leases/{paths.name(paths.parent(staging))[:3]}")
    try:
        found = await each(lambda stored: records.read(store, stored.path), leases)
        if any(cleanup.staging_of(lease[1].path, lease[0]) == staging for lease in found if lease):
            return None
    except InputError:
        return None
    staged = await list_objects(store, staging + "/")
    if not staged or any(cleanup.is_claim(stored.path) for stored in staged):
        return None
    newest = max(staged, key=lambda stored: stored.mtime)
    idle = store.now(await store.head(newest.path) or newest) - newest.mtime
    expired = _is_over(idle, older_than)
    return Leftover(paths.to_url(staging), "stray", staging, idle, sum(stored.size for stored in staged), expired)


async def _inspect(store: Store, path: str, older_than: float | None) -> Leftover | None:
    if cleanup.home_of(path + "/") == path:
        return await _inspect_stray(store, path, older_than)
    if _is_partial(path):
        return await _inspect_partial(store, path, older_than)
    try:
        if (found := await records.read(store, path)) is None:
            return None
        record, stored = found
        kind = record["ligate"]
        if (kind == "manifest" and MARK not in path) or (paths.is_local(path) and kind not in ("job", "rename")):
            raise records.damaged(path)
        staging = cleanup.staging_of(path, record) if kind in ("job", "pieces") else None
        moves = moving.moves_of(record, path) if kind == "rename" else []
    except InputError:
        return Leftover(paths.to_url(path), "unreadable", path, 0, 0, False)
    if kind == "manifest":
        winner = await probe(store, entry_of(stored).path)
        if winner is None or winner.key == path:
            return None
        # For a moment, a new manifest also lies behind the object that it replaces.
        kind, record = "replaced", {"path": winner.path, "seconds": records.LEASE_SECONDS}
    staged = await list_objects(store, staging + "/") if staging else []
    idle = store.now(stored) - stored.mtime
    # Without its journal, running a half-done move again would put a tree into its own copy.
    expired = _is_over(idle, older_than, record["seconds"]) and not await _is_half_done(store, moves)
    return Leftover(paths.to_url(record["path"]), kind, path, idle, sum(item.size for item in staged), expired)


async def clear(store: Store, leftovers: list[Leftover], older_than: float | None = None) -> list[Leftover]:
    """Clear those that are still expired, since a job may have been resumed after it was found. Returns them."""

    async def clear_one(leftover: Leftover) -> bool:
        now = await _inspect(store, leftover.record, older_than)
        if now and now.expired and now.kind == "stray":
            await cleanup.clear_staging(store, now.record, None)
            return True
        if now and now.expired and now.kind == "partial":
            await store.delete([now.record])
            return True
        found = await records.read(store, leftover.record) if now and now.expired else None
        if found is None:
            return now is None
        record, stored = found
        if leftover.kind in ("job", "pieces"):
            await cleanup.clear_staging(store, cleanup.staging_of(stored.path, record), stored.path)
        elif leftover.kind == "concat":
            await concat.recover(store, stored.path, record)
        elif leftover.kind == "replaced":
            if winner := await probe(store, entry_of(stored).path):
                lost = tuple(entry for entry in winner.superseded if entry.key == stored.path)
                await merging.drop_superseded(store, winner._replace(superseded=lost))
        elif leftover.kind == "pending":
            await store.delete(await commit.abandon(store, [entry_of(stored)], ""))
        else:
            await uploads.abort_recorded(store, [stored.path] if leftover.kind == "upload" else [])
            await store.delete([stored.path])
        return True

    expired = [leftover for leftover in leftovers if leftover.expired]
    return [leftover for leftover, cleared in zip(expired, await each(clear_one, expired, limit=8)) if cleared]
