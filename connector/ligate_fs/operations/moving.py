"""Moving files and trees. Nothing is removed until all is copied, and a second run knows the first one's work."""

import errno
import glob
import logging
import re
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from ligate_fs import paths
from ligate_fs.errors import InputError, path_error
from ligate_fs.loop import each, together
from ligate_fs.objects import listings, manifests, records, uploads
from ligate_fs.objects.entries import (
    Entry,
    check_writable,
    entry_of,
    files_of,
    folders_of,
    in_bucket,
    names_a_folder,
    probe,
    probe_many,
)
from ligate_fs.operations import commit, concat, copying, merging, transfers
from ligate_fs.operations.parts import Progress
from ligate_fs.operations.removal import remove_files, remove_objects
from ligate_fs.stores import local
from ligate_fs.stores.store import ABSENT, Store, Stored, list_objects

# Whatever else lies in a hidden folder is the user's, and moves with its tree.
_OWN_WORK = re.compile(rf"/{re.escape(paths.HIDDEN)}/(jobs|pieces|leases|uploads)/")
_LOCK_SECONDS = 60

log = logging.getLogger(__name__)

Moves = Sequence[tuple[str, str]]
"""Each source, a file or a tree, with the very path that it gets."""


class Journal(NamedTuple):
    """Where a move is recorded and, if an earlier run was interrupted, what that had decided and done."""

    path: str
    moves: Moves = ()
    copied: Sequence[str] = ()


class Tree(NamedTuple):
    source: str
    destination: str
    objects: Sequence[Stored]

    def place(self, path: str) -> str:
        return self.destination + path[len(self.source) :]


async def journal_of(store: Store, sources: Sequence[str], asked: str) -> Journal:
    """It is found by the arguments as they were given, since what they mean changes while the move goes on."""
    if url := next(filter(paths.is_read_only, sources), None):
        raise InputError(f"{url}: such a URL can only be read; use cp")
    first = sources[0].split("/")
    fixed = next((at for at, name in enumerate(first) if glob.has_magic(name)), len(first) - 1)
    name = records.digest("/".join(first[fixed:]), asked, *sources[1:])
    path = f"{'/'.join(first[: max(fixed, 1)])}/{paths.HIDDEN}/leases/rename-{name}"
    earlier = await records.read(store, path, "rename")
    if not (earlier and await has_begun(store, moves := moves_of(earlier[0], path))):
        return Journal(path)
    log.info("finishing an interrupted move to %s", paths.to_url(moves[0][1]))
    return Journal(path, moves, list(map(str, earlier[0]["copied"])))


async def has_begun(store: Store, moves: Moves) -> bool:
    return any((await probe_many(store, [path for _, path in moves])).values())


def moves_of(record: records.Record, path: str) -> Moves:
    moves = [[record["source"], record["path"]], *record.get("others", [])]
    if not all(isinstance(move, list) and [type(name) for name in move] == [str, str] for move in moves):
        raise records.damaged(path)
    return [(source, destination) for source, destination in moves]


def outermost(moves: Moves) -> Moves:
    """Leave out the sources that lie in another source, and so move with it."""
    sources = dict(moves)
    return [move for move in moves if sources.keys().isdisjoint(folders_of([Stored(move[0], 0, "", 0)], ""))]


async def move(
    store: Store,
    journal: Journal,
    moves: Moves,
    progress: Progress = None,
    found: Mapping[str, Entry | None] | None = None,
) -> None:
    """Files replace files, and trees are merged. Give the journal's own moves if it has any.

    `found` is what is at these paths, if the caller has just asked.
    """
    if not (moves := [(source, path) for source, path in moves if source != path]):
        return
    found = found or await probe_many(store, chain(*moves))
    if not journal.moves and (missing := [source for source, _ in moves if not found[source]]):
        raise path_error(errno.ENOENT, paths.to_url(missing[0]))
    for source, path in moves:
        transfers.check_outside(source, path)
    (source, path), *others = moves
    entry = found[source]
    if entry and not (journal.moves or others or _is_tree(entry)) and in_bucket(source) and in_bucket(path):
        await move_file(store, entry, path, found[path], overwrite=True, progress=progress)
        return
    files, trees = await _survey(store, moves, found, journal.path)
    if journal.copied and all(found[path] for _, path in moves):
        files, trees = await _remove_copied(store, files, trees, set(journal.copied))
    pairs = [(entry.path, path) for entry, path in files]
    pairs += [(path, tree.place(path)) for tree in trees for path in files_of(tree.objects)]
    transfers.check_pairs(pairs)
    _check_commits(trees)
    fields = {"path": path, "source": source, "others": others, "copied": []}
    lease = records.Lease(store, journal.path, "rename", fields)
    try:
        if files or trees:
            await lease.take()
            merged = any(found[tree.destination] for tree in trees)
            present = await probe_many(store, [path for _, path in pairs]) if merged else found
            await _copy(store, files, trees, present, progress)
            copied = [entry.identity for entry, _ in files]
            copied += [entry_of(stored).identity for tree in trees for stored in tree.objects]
            await lease.write(copied=copied)
            # A source that somebody has replaced meanwhile is another file, and stays.
            found = {**found, **await probe_many(store, [entry.path for entry, _ in files])}
            await _remove_copied(store, *await _survey(store, moves, found, journal.path), set(copied))
    except BaseException:
        await lease.stop()
        await uploads.tidy(_drop_unless_begun(store, lease, moves))
        raise
    for source in filter(paths.is_local, dict(moves)):
        local.remove_empty_folders(source)
    await lease.drop()


async def _drop_unless_begun(store: Store, lease: records.Lease, moves: Moves) -> None:
    if not await has_begun(store, moves):
        await lease.drop()


def _is_tree(entry: Entry) -> bool:
    return entry.is_directory or entry.hides_folder


async def _survey(
    store: Store, moves: Moves, found: Mapping[str, Entry | None], journal: str
) -> tuple[list[tuple[Entry, str]], list[Tree]]:
    """What is at the sources now. An object and a folder of the same name both move."""

    async def listed(move: tuple[str, str]) -> Tree:
        return Tree(*move, [stored for stored in await listings.tree(store, move[0]) if stored.path != journal])

    entries = [(entry, path) for source, path in moves if (entry := found[source])]
    files = [(entry, path) for entry, path in entries if entry.key]
    return files, await each(listed, [(entry.path, path) for entry, path in entries if _is_tree(entry)])


async def _remove_copied(
    store: Store, files: Sequence[tuple[Entry, str]], trees: Sequence[Tree], copied: set[str]
) -> tuple[list[tuple[Entry, str]], list[Tree]]:
    """Returns the rest."""

    async def remove(tree: Tree) -> Tree:
        # The disk's folders go at the end, with those that this empties.
        objects = [stored for stored in tree.objects if in_bucket(stored.path) or stored.path[-1] != "/"]
        await remove_objects(store, tree.source, [one for one in objects if entry_of(one).identity in copied])
        return tree._replace(objects=[one for one in objects if entry_of(one).identity not in copied])

    await remove_files(store, [entry for entry, _ in files if entry.identity in copied])
    rest = [tree for tree in await each(remove, trees) if tree.objects]
    return [(entry, path) for entry, path in files if entry.identity not in copied], rest


def _is_own_work(path: str, root: str) -> bool:
    """On the disk such a folder may be another tool's copy of a bucket, with the pieces of its manifests."""
    return in_bucket(path) and bool(_OWN_WORK.search(path, len(root)))


def _check_commits(trees: Sequence[Tree]) -> None:
    for tree in trees:
        for entry in map(entry_of, tree.objects):
            if entry.kind == "pending":
                commit.check_move(entry.path, tree.place(entry.path))


async def _copy(
    store: Store,
    files: Sequence[tuple[Entry, str]],
    trees: Sequence[Tree],
    present: Mapping[str, Entry | None],
    progress: Progress = None,
) -> list[str]:
    """Returns the keys of the uncommitted files' markers, which must be deleted without aborting their uploads.

    A manifest in a tree stays one: the pieces that it owns move too, and it follows every source that moves with it.
    """
    plain = [(entry, path) for entry, path in files if not entry.is_directory]
    pending, listed, folders = [], [], []
    for tree in trees:
        visible = [one for one in tree.objects if not _is_own_work(one.path, tree.source)]
        folders += [tree.place(stored.path) for stored in visible if stored.path[-1] == "/" and not stored.size]
        folders += [] if visible else [tree.destination + "/"]
        plain += [(entry_of(one), tree.place(one.path)) for one in visible if one.path[-1] == "/" and one.size]
        on_disk = folders_of(visible, tree.source) if paths.is_local(tree.destination) else ()
        for entry in files_of(visible).values():
            if entry.kind == "pending":
                pending.append((entry, tree.place(entry.path)))
            elif entry.kind != "object" and in_bucket(tree.destination):
                listed.append((entry, tree))
            elif not names_a_folder(entry, on_disk):
                plain.append((entry, tree.place(entry.path)))
    loaded = await each(lambda item: manifests.load(store, item[0]), listed)
    owned = {path for manifest in loaded for path in manifest.owned}
    plain += [(entry_of(one), tree.place(one.path)) for tree in trees for one in tree.objects if one.path in owned]
    going = {stored.path for tree in trees for stored in tree.objects}
    copies = await transfers.copy_files(store, plain, present, progress, renaming=True)

    async def move_manifest(item: tuple[tuple[Entry, Tree], manifests.Manifest]) -> None:
        (entry, tree), manifest = item
        path, pieces = tree.place(entry.path), merging.redirect(manifest.pieces, copies)
        adopted = [tree.place(one) for one in manifest.owned if one in going]
        await merging.write_manifest(store, path, pieces, await probe(store, path), take=going, adopt=adopted)

    async def make_folder(path: str) -> None:
        if paths.is_local(path):
            transfers.check_inside(path)
            Path(path).mkdir(parents=True, exist_ok=True)
        else:
            await store.put(path, [])

    await each(move_manifest, zip(listed, loaded), limit=8)
    await each(make_folder, folders)
    return list(chain(*await each(lambda item: commit.move(store, *item), pending)))


@asynccontextmanager
async def sole_rename_to(store: Store, source: str, path: str) -> AsyncIterator[None]:
    """Of renames that race for a name, one enters. This is for trees and manifests, which no one write can claim."""
    key = paths.hidden_beside(path, f"leases/target-{records.digest(paths.name(path))}")
    lock = records.Lease(store, key, "turn", {"path": path, "source": source}, _LOCK_SECONDS)
    try:
        await lock.take(ABSENT)
    except FileExistsError:
        held = await records.read(store, key, "turn")
        if not (held and (held[0].get("source") == source or records.has_expired(store, *held))):
            raise path_error(errno.EEXIST, paths.to_url(path), "another rename is writing there") from None
        await lock.take(held[1].etag)
    try:
        yield
    finally:
        await uploads.tidy(lock.drop())


async def move_file(
    store: Store,
    source: Entry,
    path: str,
    old: Entry | None,
    *,
    overwrite: bool = False,
    progress: Progress = None,
) -> None:
    """Both entries must come from listings. Without `overwrite`, only this very move's own copy may be at `path`.

    Of several moves to one new path, only one then succeeds.
    """
    check_writable(path)
    if old and old.is_directory:
        raise path_error(errno.EEXIST, paths.to_url(path))
    if source.kind == "pending":
        # An object may be this very upload, completed, and then completing it again succeeds.
        if old and old.key not in (path, path + source.key[len(source.path) :]):
            raise path_error(errno.EEXIST, paths.to_url(path))
        await store.delete(await commit.move(store, source, path))
        return
    plan = earlier = None
    if source.kind == "deferred":
        journal = concat.journal_path(path)
        plan, earlier = await together(manifests.load(store, source), records.read(store, journal, "concat"))
    token = plan.token if plan else source.identity
    copied = old is not None and await copying.token_of(store, old) == token
    if old and not copied and not overwrite:
        raise path_error(errno.EEXIST, paths.to_url(path))
    if plan:
        if earlier:
            await concat.recover(store, journal, earlier[0])
        if not copied:
            await concat.fulfil(store, source, plan, path, old)
            return
    elif old and copied:
        await merging.drop_superseded(store, old)
    elif source.kind == "manifest":
        manifest = await manifests.load(store, source)
        async with sole_rename_to(store, source.path, path):
            if not overwrite and await probe(store, path):
                raise path_error(errno.EEXIST, paths.to_url(path))
            await merging.write_manifest(store, path, manifest.pieces, old, take=manifest.owned, token=token)
    else:
        # A committer lets only one attempt commit, so its renames need no condition.
        exclusive = not (overwrite or commit.follows_commit(source.path, path))
        await copying.copy_file(store, source, path, token=token, exclusive=exclusive, progress=progress)
        await manifests.discard(store, old.markers if old else ())
    await remove_files(store, [source])


async def commit_tree(store: Store, source: str, destination: str, *, is_vacant: bool = False) -> bool:
    """Take a task's folder one step towards its final place. False if the source is no folder.

    It needs no journal, since such a step can never mean "into" its destination.
    """
    is_shared = commit.is_task_folder(destination) and not is_vacant
    folders = [source, destination] if is_shared else [source]
    objects, *others = await each(lambda folder: list_objects(store, folder + "/"), folders)
    present = files_of(chain(*others)).values()
    if not objects:
        return False
    mine = {stored.path[len(source) :] for stored in objects}
    if strangers := [entry for entry in present if entry.key[len(destination) :] not in mine]:
        raise path_error(errno.EEXIST, paths.to_url(strangers[0].path), "another attempt is already committed there")
    await store.delete(await advance(store, Tree(source, destination, objects)))
    return True


async def advance(store: Store, tree: Tree) -> list[str]:
    """Put the listed objects of a task's folder at the destination, and return the keys that can then be deleted."""
    _check_commits([tree])
    spent = set(await _copy(store, [], [tree], {}))
    rest = [stored.path for stored in tree.objects if stored.path not in spent]
    # Uploads of files that were never closed.
    await uploads.abort_recorded(store, list(filter(uploads.is_lease, rest)))
    return [*sorted(spent), *rest]
