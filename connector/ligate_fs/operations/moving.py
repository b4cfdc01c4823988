"""Renaming files and trees. Nothing is removed until all is copied, and a second run knows the first one's work."""

import errno
import re
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING

from ligate_fs import paths
from ligate_fs.errors import path_error
from ligate_fs.loop import each, together
from ligate_fs.objects import manifests, records
from ligate_fs.objects.entries import Entry, check_writable, entry_of, files_of, probe
from ligate_fs.objects.pieces import Piece
from ligate_fs.objects.uploads import Progress, join_by_copy
from ligate_fs.operations import cleanup, concat, joining
from ligate_fs.operations import commit as attempts
from ligate_fs.operations.removal import remove_files, remove_objects
from ligate_fs.stores.store import ABSENT, WRITE_TOKEN, Stored, list_objects

if TYPE_CHECKING:
    from ligate_fs.stores.s3.client import Client

# Whatever else lies in a hidden folder is the user's, and moves with its tree.
_OWN_WORK = re.compile(rf"/{re.escape(paths.HIDDEN)}/(jobs|pieces|leases)/")


async def move_file(
    client: "Client",
    source: Entry,
    path: str,
    old: Entry | None,
    *,
    overwrite: bool = False,
    contested: bool = False,
    progress: Progress = None,
) -> None:
    """Both entries must come from listings. Without `overwrite`, only this very move's own copy may be at `path`.

    Of several `contested` moves to one new path, only one succeeds, even where CopyObject ignores conditions.
    """
    check_writable(path)
    if old and old.is_directory:
        raise path_error(errno.EEXIST, paths.to_url(path))
    if source.kind == "pending":
        if old and (old.kind, old.key[len(path) :]) not in (
            ("object", ""),
            ("pending", source.key[len(source.path) :]),
        ):
            raise path_error(errno.EEXIST, paths.to_url(path))
        await client.delete(await attempts.move(client, source, path))
        return
    plan = earlier = None
    if source.kind == "deferred":
        journal = concat.journal_path(path)
        plan, earlier = await together(manifests.load(client, source), records.read(client, journal, "concat"))
    token = plan.token if plan else records.digest(source.key, source.etag, source.mtime)
    copied = old is not None and await joining.token_of(client, old) == token
    if old and not copied and not overwrite:
        raise path_error(errno.EEXIST, paths.to_url(path))
    if plan:
        if earlier:
            await concat.settle(client, journal, earlier[0])
        if not copied:
            await concat.fulfil(client, source, plan, path, old)
            return
    elif old and copied:
        await joining.drop_shadowed(client, old)
    elif source.kind == "manifest":
        await _move_manifest(client, source, path, old, {}, token)
    elif contested and not old:
        headers = await joining.headers_of(client, source) | {WRITE_TOKEN: token}
        await join_by_copy(client, path, await manifests.pieces_of(client, source), expect=ABSENT, headers=headers)
    else:
        await joining.copy_file(client, source, path, token=token, expect=None if old else ABSENT, progress=progress)
        await manifests.discard(client, old.stand_ins if old else ())
    await remove_files(client, [source])


async def _move_manifest(
    client: "Client",
    source: Entry,
    path: str,
    old: Entry | None,
    moved: Mapping[tuple[str, str], Piece],
    token: str = "",
) -> None:
    manifest = await manifests.load(client, source)
    pieces = joining.redirect(manifest.pieces, moved)
    await joining.join_by_manifest(client, path, pieces, old, take=manifest.owned, token=token)


def journal_path(source: str, destination: str) -> str:
    return paths.hidden_beside(source, f"leases/rename-{records.digest(paths.name(source), destination)}")


async def move_tree(
    client: "Client",
    source: str,
    asked: str,
    destination: str,
    earlier: records.Record | None,
    progress: Progress = None,
) -> None:
    """Move a tree to `destination`, which is what `asked` came to mean. The journal keeps that meaning for a rerun."""
    objects = await list_objects(client, source + "/")
    if earlier and earlier["copied"]:
        copied = set(map(str, earlier["copied"]))
        await remove_objects(client, source, [stored for stored in objects if _identity(stored) in copied])
        objects = [stored for stored in objects if _identity(stored) not in copied]
    _check_moves(objects, source, destination)
    journal = records.Lease(
        client, journal_path(source, asked), "rename", {"path": destination, "source": source, "copied": []}
    )
    try:
        if objects:
            await journal.take()
            await _copy_tree(client, source, destination, objects, progress)
            await journal.write(copied=[_identity(stored) for stored in objects])
            await remove_objects(client, source, objects)
    finally:
        await journal.stop()
    await journal.drop()


def _identity(stored: Stored) -> str:
    return records.digest(stored.path, stored.etag, stored.mtime)


def _check_moves(objects: Sequence[Stored], source: str, destination: str) -> None:
    for entry in map(entry_of, objects):
        if entry.kind == "pending":
            attempts.check_move(entry.path, destination + entry.path[len(source) :])


async def _copy_tree(
    client: "Client", source: str, destination: str, objects: Sequence[Stored], progress: Progress = None
) -> list[str]:
    """Returns the keys of the uncommitted files' records, which must be deleted without aborting their uploads."""
    visible = [stored for stored in objects if not _OWN_WORK.search(stored.path, len(source))]
    files = files_of(visible).values()
    moved: dict[tuple[str, str], Piece] = {}
    spent: list[str] = []

    def place(path: str) -> str:
        return destination + path[len(source) :]

    async def copy(entry: Entry) -> None:
        if entry.kind == "pending":
            spent.extend(await attempts.move(client, entry, place(entry.path)))
        else:
            etag = await joining.copy_file(client, entry, place(entry.path), progress=progress)
            moved[entry.path, entry.etag] = Piece(paths.to_url(place(entry.path)), etag, 0, entry.size)

    async def copy_manifest(entry: Entry) -> None:
        # A manifest's sources that moved with it are followed to their new place.
        await _move_manifest(client, entry, place(entry.path), await probe(client, place(entry.path)), moved)

    await each(copy, [entry for entry in files if entry.kind in ("object", "pending")])
    await each(copy_manifest, [entry for entry in files if entry.kind in ("manifest", "deferred")], limit=8)
    markers = [place(stored.path) for stored in visible if stored.path.endswith("/") and not stored.size]
    filled = [stored for stored in visible if stored.path.endswith("/") and stored.size]
    await each(lambda stored: client.copy(stored.path, stored.etag, stored.size, place(stored.path)), filled)
    await each(lambda marker: client.put(marker, []), markers if visible else [destination + "/"])
    return spent


async def commit_tree(client: "Client", source: str, destination: str, *, is_vacant: bool = False) -> bool:
    """Take a task's folder one step towards its final place. False if the source is no folder.

    It needs no journal, since such a step can never mean "into" its destination.
    """
    is_shared = attempts.is_task_folder(destination) and not is_vacant
    folders = [source, destination] if is_shared else [source]
    objects, *others = await each(lambda folder: list_objects(client, folder + "/"), folders)
    present = files_of(chain(*others)).values()
    if not objects:
        return False
    mine = {stored.path[len(source) :] for stored in objects}
    if strangers := [entry for entry in present if entry.key[len(destination) :] not in mine]:
        raise path_error(errno.EEXIST, paths.to_url(strangers[0].path), "another attempt is already committed there")
    await client.delete(await advance(client, source, destination, objects))
    return True


async def advance(client: "Client", source: str, destination: str, objects: Sequence[Stored]) -> list[str]:
    """Put the listed objects of a task's folder at the destination, and return the keys that can then be deleted."""
    _check_moves(objects, source, destination)
    spent = set(await _copy_tree(client, source, destination, objects))
    rest = [stored.path for stored in objects if stored.path not in spent]
    # Uploads of files that were never closed.
    await cleanup.abort_recorded(client, [path for path in rest if cleanup.is_upload_lease(path)])
    return [*sorted(spent), *rest]
