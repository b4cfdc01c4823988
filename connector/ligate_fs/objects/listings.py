"""Listing a directory, a few levels or a whole tree, as files and directories."""

import os
from collections.abc import AsyncIterator
from contextlib import aclosing
from itertools import chain, compress
from operator import not_
from pathlib import Path

from ligate_fs import paths
from ligate_fs.errors import InputError
from ligate_fs.loop import each
from ligate_fs.objects.entries import MARK, PAGE, Entry, by_path, files_of, folders_of, names_a_folder
from ligate_fs.stores import local
from ligate_fs.stores.store import Store, Stored, list_objects


def is_hidden(path: str, root: str) -> bool:
    """Whether the path lies in a hidden folder below `root`."""
    return f"/{paths.HIDDEN}/" in path[len(root) :]


async def tree(store: Store, path: str) -> list[Stored]:
    """Every object below a path, hidden or not. An empty folder on the disk counts as a key that ends with "/"."""
    if not paths.is_local(path):
        return await list_objects(store, path + "/")

    def refuse(error: OSError) -> None:
        raise error

    objects = []
    for folder, folders, names in os.walk(path, onerror=refuse):
        if link := next((name for name in folders if Path(folder, name).is_symlink()), None):
            raise InputError(f"{folder}/{link} is a link to a folder, which is not followed; nothing was copied")
        objects += [local.describe(f"{folder}/{name}") for name in names if not local.PARTIAL.fullmatch(name)]
        if not (folders or names):
            objects.append(Stored(folder + "/", 0, "", 0.0))
    # Links come first, so that an interrupted removal leaves none that points to nothing.
    return sorted(objects, key=lambda stored: not Path(stored.path).is_symlink())


async def children(store: Store, path: str, stem: str = "") -> list[Entry] | None:
    """A directory's entries, by name, or None if there is no such directory. `stem` keeps names that start with it."""
    objects: list[Stored] = []
    directories: list[str] = []
    async for page in store.pages(f"{path}/{stem}", shallow=True):
        objects += page.objects
        directories += page.directories
    if not (objects or directories or paths.is_bucket(path)):
        return None
    shown = [name for name in directories if paths.name(name) not in (paths.HIDDEN, "")]
    return sorted(by_path(objects, shown).values(), key=lambda entry: entry.path)


async def within_levels(store: Store, path: str, levels: int, stem: str = "") -> list[Entry]:
    """A directory and what lies at most this many levels below it. A tree that fits one page takes one request."""
    if levels > 1:
        async with aclosing(store.pages(f"{path}/{stem}", limit=PAGE)) as pages:
            page = await anext(pages)
        if not page.truncated:
            objects = [stored for stored in page.objects if not is_hidden(stored.path, path)]
            folders = [name for name in folders_of(page.objects, paths.parent(path)) if _is_shown(name, path)]
            depth = path.count("/") + levels
            return [entry for entry in by_path(objects, folders).values() if entry.path.count("/") <= depth]
    level = await children(store, path, stem)
    if level is None:
        return []
    folders = [entry.path for entry in level if entry.is_directory and levels > 1]
    deeper = await each(lambda folder: within_levels(store, folder, levels - 1), folders)
    return list({entry.path: entry for entry in chain([Entry(path)], level, *deeper)}.values())


def _is_shown(folder: str, root: str) -> bool:
    return not is_hidden(folder + "/", root) and folder[-1] != "/"


async def descendants(store: Store, path: str, stem: str = "") -> AsyncIterator[list[Entry]]:
    """All files and directories below a path, a page at a time. `stem` keeps those whose names start with it.

    The path itself comes first, as a directory, if anything lies below it.
    """
    seen = {paths.parent(path)}
    held: list[Stored] = []
    async for page in store.pages(f"{path}/{stem}"):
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
            # A file's markers may be on the next page.
            last = objects[-1].path
            near = [last.startswith(name := stored.path.partition(MARK)[0]) and last < name + "/" for stored in objects]
            held = list(compress(objects, near))
            objects = list(compress(objects, map(not_, near)))
        yield batch + [entry for entry in files_of(objects).values() if not names_a_folder(entry, seen)]
