"""Hadoop's rules for directories, create, rename and delete, on top of plain keys."""

import errno

from ligate_fs import paths
from ligate_fs.errors import InputError, NoSuchBucketError, path_error
from ligate_fs.loop import each, together
from ligate_fs.objects.entries import Entry, check_writable, has_children, lookup, probe, require_file
from ligate_fs.objects.manifests import pieces_of
from ligate_fs.objects.pieces import Loose, read_pieces
from ligate_fs.objects.sources import source_of
from ligate_fs.objects.writers import ObjectWriter
from ligate_fs.operations import commit, copying, merging, moving, parts
from ligate_fs.operations.concat import finish_applied
from ligate_fs.operations.removal import remove_files, remove_tree
from ligate_fs.stores.store import ABSENT, Store


async def status(store: Store, path: str) -> Entry | None:
    """Ask in the way that is likely to need one request: a HEAD for what looks like a plain file, else a listing."""
    name = paths.name(path)
    looks_plain = ("." in name or name.startswith("part-")) and commit.final_path(path) is None
    return await (lookup if looks_plain else probe)(store, path)


async def check_ancestors(store: Store, path: str) -> bool:
    """Refuse a path below a file, and say whether its parent exists. The search stops at the first directory."""
    ancestors = [path[:at] for at in range(len(path) - 1, path.find("/"), -1) if path[at] == "/"]
    start, width = 0, 1
    while batch := ancestors[start : start + width]:
        if entry := next(filter(None, await each(lambda ancestor: probe(store, ancestor), batch)), None):
            if not entry.is_directory:
                raise path_error(errno.ENOTDIR, paths.to_url(path), f"{paths.to_url(entry.path)} is a file")
            return entry.path == ancestors[0]
        start, width = start + width, width * 4
    return not ancestors


async def mkdirs(store: Store, path: str) -> None:
    entry, _ = await together(probe(store, path), check_ancestors(store, path))
    if entry and not entry.is_directory:
        raise path_error(errno.EEXIST, paths.to_url(path))
    if not entry and paths.is_bucket(path):
        raise NoSuchBucketError(errno.ENOENT, f"the bucket {path} does not exist", paths.to_url(path))
    if not entry:
        await store.put(path + "/", [])


async def keep_parent(store: Store, path: str) -> None:
    """A directory outlives its last child. Nobody needs that of a committer's own folders."""
    directory = paths.parent(path)
    if not paths.is_bucket(directory) and commit.final_path(path) is None and not await has_children(store, directory):
        await store.put(directory + "/", [])


async def check_create(store: Store, path: str, overwrite: bool, make_parents: bool) -> Entry | None:
    """Returns the file that the new one will replace."""
    check_writable(path)
    found, has_parent = await together(probe(store, path), check_ancestors(store, path))
    old: Entry | None = found
    if old:
        require_file(path, old)
        if not overwrite:
            raise path_error(errno.EEXIST, paths.to_url(path))
    if not (has_parent or make_parents):
        raise path_error(errno.ENOENT, paths.to_url(paths.parent(path)))
    return old


def writer_for(store: Store, path: str, old: Entry | None, overwrite: bool) -> ObjectWriter:
    replaces_manifest = bool(old and old.markers)
    return ObjectWriter(store, path, expect=None if overwrite else ABSENT, replaces_manifest=replaces_manifest)


async def appender(store: Store, old: Entry) -> ObjectWriter:
    """A writer that starts with the file's bytes, and fails at the end if somebody else changed it meanwhile."""
    pieces, attributes, _ = await together(
        pieces_of(store, old), copying.attributes_of(store, old), finish_applied(store, old)
    )
    writer = ObjectWriter(
        store, old.path, expect=copying.unchanged(old), attributes=attributes, replaces_manifest=bool(old.markers)
    )
    # One byte more stands for what is to come, so the last part is the one that it has to share.
    *whole, shared = parts.plan_tasks(store, old.path, [*pieces, Loose(b"?")])
    try:
        if whole:
            writer.start_after(await parts.run_tasks(store, await writer.upload(), whole), shared.offset)
        writer.add(await read_pieces(store, shared.pieces[:-1]))
    except BaseException:
        await writer.abort()
        raise
    return writer


async def truncate(store: Store, path: str, length: int) -> None:
    old = require_file(path, await probe(store, path))
    if not 0 <= length <= old.size:
        raise InputError(f"{paths.to_url(path)}: cannot truncate {old.size} bytes to {length}")
    if length == old.size:
        return
    await finish_applied(store, old)
    pieces = (await source_of(store, old)).pieces(0, length)
    if old.kind == "manifest":
        await merging.write_manifest(store, path, pieces, old)
    else:
        attributes = await copying.attributes_of(store, old)
        await copying.replace_file(store, path, pieces, old, expect=copying.unchanged(old), attributes=attributes)


async def delete(store: Store, path: str, recursive: bool) -> bool:
    entry = await probe(store, path)
    if entry is None:
        return False
    if not entry.is_directory:
        await remove_files(store, [entry])
    elif not recursive and not await _is_empty(store, path):
        raise path_error(errno.ENOTEMPTY, paths.to_url(path))
    elif paths.is_bucket(path):
        # As HDFS and S3A do: one mistyped path must not empty a bucket.
        return False
    else:
        await remove_tree(store, entry)
    await keep_parent(store, path)
    return True


async def _is_empty(store: Store, path: str, but: str = "") -> bool:
    """Whether the directory holds nothing, or nothing `but` the folder of this name."""
    async for page in store.pages(path + "/", shallow=True, limit=3):
        if {*page.directories, *(stored.path for stored in page.objects)} - {f"{path}/", f"{path}/{but}"}:
            return False
    return True


async def rename(store: Store, source: str, asked: str) -> None:
    """A directory as the destination means "into it", but a directory takes an empty one's place, as on S3A."""
    if paths.is_bucket(source):
        raise path_error(errno.EINVAL, paths.to_url(source), "the root cannot be renamed")
    is_commit = source != asked and commit.follows_commit(source, asked)
    if is_commit and commit.is_task_folder(source) and await moving.commit_tree(store, source, asked):
        return
    entry, old = await together(probe(store, source), probe(store, asked))
    if entry and entry.is_directory and is_commit and (old is None or old.is_directory):
        await moving.commit_tree(store, source, asked)
        return
    journal = None if entry and not entry.is_directory else await moving.journal_of(store, [source], asked)
    if journal and journal.moves:
        async with moving.sole_rename_to(store, *journal.moves[0]):
            await moving.move(store, journal, journal.moves)
        return
    if entry is None:
        raise path_error(errno.ENOENT, paths.to_url(source))
    destination = asked
    if old and old.is_directory:
        if journal and not paths.is_bucket(asked) and await _is_empty(store, asked, paths.HIDDEN):
            old = None
        else:
            destination = f"{asked}/{paths.name(source)}"
            old = await probe(store, destination)
    elif not old and not is_commit:
        await check_ancestors(store, asked)
    if destination == source:
        return
    if journal is None:
        await moving.move_file(store, entry, destination, old)
        return
    if paths.is_within(destination, source):
        raise path_error(errno.EINVAL, paths.to_url(source), "a directory cannot be moved into itself")
    async with moving.sole_rename_to(store, source, destination):
        if old or not await _is_empty(store, destination, paths.HIDDEN):
            raise path_error(errno.EEXIST, paths.to_url(destination))
        await moving.move(store, journal, [(source, destination)], found={source: entry, destination: None})
