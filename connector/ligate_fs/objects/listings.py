"""Listing a directory, a few levels or a whole tree, as files and directories."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from itertools import chain, compress
from operator import not_
from typing import TYPE_CHECKING

from ligate_fs import paths
from ligate_fs.loop import each
from ligate_fs.objects.entries import MARK, PAGE, Entry, by_path, files_of, folders_of
from ligate_fs.stores.store import Stored

if TYPE_CHECKING:
    from ligate_fs.stores.s3.client import Client


def is_hidden(path: str, root: str) -> bool:
    """Whether the path lies in a hidden folder below `root`."""
    return f"/{paths.HIDDEN}/" in path[len(root) :]


async def children(client: "Client", path: str, stem: str = "") -> list[Entry] | None:
    """A directory's entries, by name, or None if there is no such directory. `stem` keeps names that start with it."""
    objects: list[Stored] = []
    directories: list[str] = []
    async for page in client.pages(f"{path}/{stem}", shallow=True):
        objects += page.objects
        directories += page.directories
    if not (objects or directories or paths.is_bucket(path)):
        return None
    shown = [name for name in directories if paths.name(name) not in (paths.HIDDEN, "")]
    return sorted(by_path(objects, shown).values(), key=lambda entry: entry.path)


async def within_levels(client: "Client", path: str, levels: int, stem: str = "") -> list[Entry]:
    """A directory and what lies at most this many levels below it. A tree that fits one page takes one request."""
    if levels > 1:
        async with aclosing(client.pages(f"{path}/{stem}", limit=PAGE)) as pages:
            page = await anext(pages)
        if not page.truncated:
            objects = [stored for stored in page.objects if not is_hidden(stored.path, path)]
            folders = [name for name in folders_of(page.objects, paths.parent(path)) if _is_shown(name, path)]
            depth = path.count("/") + levels
            return [entry for entry in by_path(objects, folders).values() if entry.path.count("/") <= depth]
    level = await children(client, path, stem)
    if level is None:
        return []
    folders = [entry.path for entry in level if entry.is_directory and levels > 1]
    deeper = await each(lambda folder: within_levels(client, folder, levels - 1), folders)
    return list({entry.path: entry for entry in chain([Entry(path)], level, *deeper)}.values())


def _is_shown(folder: str, root: str) -> bool:
    return not is_hidden(folder + "/", root) and folder[-1] != "/"


async def descendants(client: "Client", path: str, stem: str = "") -> AsyncIterator[list[Entry]]:
    """All files and directories below a path, a page at a time. `stem` keeps those whose names start with it.

    The path itself comes first, as a directory, if anything lies below it.
    """
    seen = {paths.parent(path)}
    held: list[Stored] = []
    async for page in client.pages(f"{path}/{stem}"):
        batch: list[Entry] = []
        for directory in dict.fromkeys(stored.path.rpartition("/")[0] for stored in page.objects):
            missing = []
            while directory not in seen:
                seen.add(directory)
                if _is_shown(directory, path):
                    missing.append(Entry(directory))
                directory = paths.parent(directory)
            batch += reversed(missing)
        objects = held + [stored for stored in page.objects if not is_hidden(stored.path, path)]
        held = []
        if page.truncated and objects:
            # A file's stand-ins may be on the next page.
            last = objects[-1].path
            near = [last.startswith(name := stored.path.partition(MARK)[0]) and last < name + "/" for stored in objects]
            held = list(compress(objects, near))
            objects = list(compress(objects, map(not_, near)))
        yield batch + list(files_of(objects).values())
