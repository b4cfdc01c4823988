"""Hadoop's rules for directories, create, rename and delete, on top of plain keys."""

import errno
from typing import TYPE_CHECKING

from ligate_fs import paths
from ligate_fs.errors import InputError, NoSuchBucketError, path_error
from ligate_fs.loop import each, together
from ligate_fs.objects import records
from ligate_fs.objects.entries import Entry, check_writable, has_children, lookup, probe, require_file
from ligate_fs.objects.manifests import pieces_of
from ligate_fs.objects.sources import source_of
from ligate_fs.objects.uploads import Progress
from ligate_fs.objects.writers import ObjectWriter
from ligate_fs.operations import commit as attempts
from ligate_fs.operations import joining, moving
from ligate_fs.operations.concat import finish_applied
from ligate_fs.operations.removal import remove_files, remove_tree
from ligate_fs.stores.store import ABSENT

if TYPE_CHECKING:
    from ligate_fs.stores.s3.client import Client


async def status(client: "Client", path: str) -> Entry | None:
    """Ask in the way that is likely to need one request: a HEAD for what looks like a plain file, else a listing."""
    name = paths.name(path)
    looks_plain = ("." in name or name.startswith("part-")) and attempts.final_path(path) is None
    return await (lookup if looks_plain else probe)(client, path)


async def check_ancestors(client: "Client", path: str) -> bool:
    """Refuse a path below a file, and say whether its parent exists. The search stops at the first directory."""
    ancestors = [path[:at] for at in range(len(path) - 1, path.find("/"), -1) if path[at] == "/"]
    start, width = 0, 1
    while batch := ancestors[start : start + width]:
        if entry := next(filter(None, await each(lambda ancestor: probe(client, ancestor), batch)), None):
            if not entry.is_directory:
                raise path_error(errno.ENOTDIR, paths.to_url(path), f"{paths.to_url(entry.path)} is a file")
            return entry.path == ancestors[0]
        start, width = start + width, width * 4
    return not ancestors


async def mkdirs(client: "Client", path: str) -> None:
    entry, _ = await together(probe(client, path), check_ancestors(client, path))
    if entry and not entry.is_directory:
        raise path_error(errno.EEXIST, paths.to_url(path))
    if not entry and paths.is_bucket(path):
        raise NoSuchBucketError(errno.ENOENT, f"the bucket {path} does not exist", paths.to_url(path))
    if not entry:
        await client.put(path + "/", [])


async def keep_parent(client: "Client", path: str) -> None:
    """A directory outlives its last child. Nobody needs that of a committer's own folders."""
    directory = paths.parent(path)
    if (
        not paths.is_bucket(directory)
        and attempts.final_path(path) is None
        and not await has_children(client, directory)
    ):
        await client.put(directory + "/", [])


async def check_create(client: "Client", path: str, overwrite: bool, make_parents: bool) -> Entry | None:
    """Returns the file that the new one will replace."""
    check_writable(path)
    found, has_parent = await together(probe(client, path), check_ancestors(client, path))
    old: Entry | None = found
    if old:
        require_file(path, old)
        if not overwrite:
            raise path_error(errno.EEXIST, paths.to_url(path))
    if not (has_parent or make_parents):
        raise path_error(errno.ENOENT, paths.to_url(paths.parent(path)))
    return old


def writer_for(client: "Client", path: str, old: Entry | None, overwrite: bool) -> ObjectWriter:
    replaces_manifest = bool(old and old.stand_ins)
    return ObjectWriter(client, path, expect=None if overwrite else ABSENT, replaces_manifest=replaces_manifest)


async def appender(client: "Client", old: Entry) -> ObjectWriter:
    """A writer that starts with the file's bytes, and fails at the end if somebody else changed it meanwhile."""
    pieces, headers, _ = await together(
        pieces_of(client, old), joining.headers_of(client, old), finish_applied(client, old)
    )
    writer = ObjectWriter(
        client, old.path, expect=joining.unchanged(old), headers=headers, replaces_manifest=bool(old.stand_ins)
    )
    try:
        await writer.start_from(pieces)
    except BaseException:
        await writer.abort()
        raise
    return writer


async def truncate(client: "Client", path: str, length: int) -> None:
    old = require_file(path, await probe(client, path))
    if not 0 <= length <= old.size:
        raise InputError(f"{paths.to_url(path)}: cannot truncate {old.size} bytes to {length}")
    if length == old.size:
        return
    await finish_applied(client, old)
    pieces = (await source_of(client, old)).pieces(0, length)
    if old.kind == "manifest":
        await joining.join_by_manifest(client, path, pieces, old)
    else:
        headers = await joining.headers_of(client, old)
        await joining.replace_by_copy(client, path, pieces, old, expect=joining.unchanged(old), headers=headers)


async def delete(client: "Client", path: str, recursive: bool) -> bool:
    entry = await probe(client, path)
    if entry is None:
        return False
    if not entry.is_directory:
        await remove_files(client, [entry])
    elif not recursive and not await _is_empty(client, path):
        raise path_error(errno.ENOTEMPTY, paths.to_url(path))
    elif paths.is_bucket(path):
        # As HDFS and S3A do: one mistyped path must not empty a bucket.
        return False
    else:
        await remove_tree(client, path)
    await keep_parent(client, path)
    return True


async def _is_empty(client: "Client", path: str) -> bool:
    async for page in client.pages(path + "/", shallow=True, limit=2):
        if page.directories or any(stored.path != path + "/" for stored in page.objects):
            return False
    return True


async def rename(
    client: "Client", source: str, asked: str, *, overwrite: bool = False, progress: Progress = None
) -> None:
    """An existing directory as the destination means "into it"."""
    if paths.is_bucket(source):
        raise path_error(errno.EINVAL, paths.to_url(source), "the root cannot be renamed")
    is_commit = source != asked and attempts.follows_commit(source, asked)
    if is_commit and attempts.is_task_folder(source) and await moving.commit_tree(client, source, asked):
        return
    entry, old = await together(probe(client, source), probe(client, asked))
    if entry and entry.is_directory and is_commit and (old is None or old.is_directory):
        await moving.commit_tree(client, source, asked)
        return
    if entry is None or entry.is_directory:
        if earlier := await records.read(client, moving.journal_path(source, asked), "rename"):
            await moving.move_tree(client, source, asked, earlier[0]["path"], earlier[0], progress)
            return
        if entry is None:
            raise path_error(errno.ENOENT, paths.to_url(source))
    destination = asked
    if old and old.is_directory:
        destination = f"{asked}/{paths.name(source)}"
        old = await probe(client, destination)
    elif not old and not is_commit:
        await check_ancestors(client, asked)
    if destination == source:
        return
    if not entry.is_directory:
        await moving.move_file(client, entry, destination, old, overwrite=overwrite, progress=progress)
    elif paths.is_within(destination, source):
        raise path_error(errno.EINVAL, paths.to_url(source), "a directory cannot be moved into itself")
    elif old:
        raise path_error(errno.EEXIST, paths.to_url(destination))
    else:
        await moving.move_tree(client, source, asked, destination, None, progress)
