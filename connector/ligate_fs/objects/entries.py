"""Keys seen as files and directories.

A file is a plain object, or a *marker object*: a small record under a key of its own, whose name carries the file's
size so that a listing needs no further request. A plain object supersedes any marker, and a newer marker an older one.
The suffix sorts just before "/", so one listing finds a path's object, markers and children.

A directory exists while any key lies below it. An empty object with the name of such a directory is taken to stand for
it, as the tools that write those objects intend.
"""

import errno
import os
import re
import secrets
from collections.abc import Callable, Container, Iterable
from contextlib import aclosing, suppress
from pathlib import Path
from typing import Literal, NamedTuple, cast

from ligate_fs import paths
from ligate_fs.errors import InputError, NoSuchBucketError, StoreError, path_error
from ligate_fs.loop import each
from ligate_fs.objects.records import digest
from ligate_fs.stores.store import Attributes, Store, Stored

Kind = Literal["object", "directory", "manifest", "deferred", "pending"]

MARK = paths.MARK
_MARKER = re.compile(r"(.*[^/])\.~ligate\.(manifest|deferred|pending)\.([0-9a-f]{14})\.([0-9]{1,19})", re.DOTALL)
_PROBE_KEYS, PAGE = 20, 1000
_FOLDERS_SINGLY = 32


class Entry(NamedTuple):
    path: str
    size: int = 0
    etag: str = ""
    mtime: float = 0.0
    kind: Kind = "directory"
    key: str = ""
    """Where the object or the marker is stored. A directory has one only if an empty object bears its name."""
    superseded: tuple["Entry", ...] = ()
    """Markers for the same path that lost. Only a listing finds them."""
    attributes: Attributes | None = None
    storage_class: str = "STANDARD"
    hides_folder: bool = False
    """A listing showed keys below this file's name too."""

    @property
    def is_directory(self) -> bool:
        return self.kind == "directory"

    @property
    def markers(self) -> tuple["Entry", ...]:
        return self.superseded if self.kind in ("object", "directory") else (*self.superseded, self)

    @property
    def stamp(self) -> str:
        return self.key.rsplit(".", 2)[1]

    @property
    def identity(self) -> str:
        """Tells this object from a later one of the same name."""
        return digest(self.key, self.etag, self.mtime)


def entry_of(stored: Stored) -> Entry:
    path, size, etag, mtime = stored[:4]
    if MARK in path and not paths.is_local(path) and (match := _MARKER.fullmatch(path)):
        return Entry(match[1], int(match[4]), etag, mtime, cast(Kind, match[2]), path)
    return Entry(path, size, etag, mtime, "object", path, (), stored.attributes, stored.storage_class)


def marker_key(path: str, kind: Kind, size: int, old: Entry | None) -> str:
    """A key that wins over every marker of `old`."""
    generation = max((int(entry.stamp[:6], 16) for entry in old.markers), default=0) + 1 if old else 1
    return f"{path}{MARK}{kind}.{generation:06x}{secrets.token_hex(4)}.{size}"


def check_writable(path: str) -> None:
    if paths.is_read_only(path):
        raise InputError(f"{path}: such a URL can only be read; write to a local, s3:// or gs:// path")
    if paths.is_bucket(path):
        raise path_error(errno.EISDIR, paths.to_url(path), "a bucket is not a file")
    if MARK in path and _MARKER.fullmatch(path):
        raise InputError(f"{paths.to_url(path)}: names of this form are kept for ligate's own records")


def files_of(objects: Iterable[Stored]) -> dict[str, Entry]:
    """The files that these objects amount to. Keys that end with "/" are left out."""
    files: dict[str, Entry] = {}
    for stored in objects:
        if stored.path[-1] != "/":
            entry = entry_of(stored)
            if (other := files.setdefault(entry.path, entry)) is not entry:
                loser, winner = sorted([other, entry], key=lambda one: "~" if one.kind == "object" else one.stamp)
                files[entry.path] = winner._replace(superseded=(*other.superseded, loser._replace(superseded=())))
    return files


def names_a_folder(entry: Entry, folders: Container[str]) -> bool:
    return entry.size == 0 and entry.kind == "object" and entry.path in folders


def by_path(objects: Iterable[Stored], directories: Iterable[str]) -> dict[str, Entry]:
    found = files_of(objects)
    for path in directories:
        if (file := found.get(path)) is None:
            found[path] = Entry(path)
        elif names_a_folder(file, [path]):
            found[path] = file._replace(kind="directory")
        else:
            found[path] = file._replace(hides_folder=True)
    return found


def folders_of(objects: Iterable[Stored], root: str) -> set[str]:
    """The folders below `root` that these objects lie in."""
    folders: set[str] = set()
    for stored in objects:
        path = stored.path
        while len(path := paths.parent(path)) > len(root) and path not in folders:
            folders.add(path)
    return folders


def in_bucket(path: str) -> bool:
    """Whether the path is in an object store. The disk and web servers have no markers."""
    return not (paths.is_local(path) or paths.is_read_only(path))


def name_in(cloud: str, path: str) -> str:
    """What callers whose plain names mean this cloud, "" or `paths.GCS`, call the path. Elsewhere it is a URL."""
    return path.removeprefix(cloud) if path.startswith(paths.GCS) == bool(cloud) else paths.to_url(path)


async def probe(store: Store, path: str) -> Entry | None:
    """What is at this path, with its superseded markers. It takes one listing, or two among many similar names."""
    if paths.is_local(path) and Path(path).is_dir():
        return Entry(path)
    if not in_bucket(path):
        return entry_of(stored) if (stored := await store.head(path)) else None
    if paths.is_bucket(path):
        return Entry(path) if await _has_bucket(store, path) else None
    objects: list[Stored] = []
    try:
        for after in (None, path + MARK):
            async with aclosing(store.pages(path, shallow=True, after=after, limit=_PROBE_KEYS)) as pages:
                async for page in pages:
                    objects += [stored for stored in page.objects if stored not in objects]
                    last = max(
                        [stored.path for stored in page.objects] + [f"{d}/" for d in page.directories], default=""
                    )
                    if not page.truncated or last >= path + "/":
                        return by_path(objects, page.directories).get(path)
                    if after is None and last < path + MARK:
                        break
    except PermissionError:
        # A policy may allow listing only below this path, or no listing at all.
        with suppress(PermissionError):
            if stored := await store.head(path):
                return entry_of(stored)
        return Entry(path) if await has_children(store, path) else None
    return None


async def _has_bucket(store: Store, bucket: str) -> bool:
    try:
        await has_children(store, bucket)
    except NoSuchBucketError:
        return False
    return True


async def has_children(store: Store, path: str) -> bool:
    """Whether any key lies under the path, its own marker included."""
    async with aclosing(store.pages(path + "/", shallow=True, limit=2)) as pages:
        async for page in pages:
            if page.objects or page.directories:
                return True
    return False


async def lookup(store: Store, path: str) -> Entry | None:
    """Like `probe`, but cheaper for a plain object, whose attributes it brings and whose markers it misses."""
    if not in_bucket(path) or paths.is_bucket(path):
        return await probe(store, path)
    try:
        stored = await store.head(path)
    except (PermissionError, StoreError) as error:
        if isinstance(error, StoreError) and error.status != 400:
            raise
        # A HEAD has no body to say why. The listing either explains, or shows that this is no plain object.
        entry = await probe(store, path)
        if entry and entry.kind == "object":
            raise
        return entry
    if stored is None:
        return await probe(store, path)
    with suppress(PermissionError):
        if stored.size == 0 and await has_children(store, path):
            return entry_of(stored)._replace(kind="directory")
    return entry_of(stored)


def require_file(path: str, entry: Entry | None) -> Entry:
    if entry is None:
        raise path_error(errno.ENOENT, paths.to_url(path))
    if entry.is_directory:
        raise path_error(errno.EISDIR, paths.to_url(path))
    return entry


async def probe_many(store: Store, wanted: Iterable[str]) -> dict[str, Entry | None]:
    """Like `probe` for each path, but neighbours share a listing for as long as that is the cheaper way."""
    missing = sorted(set(wanted))
    found: dict[str, Entry | None] = {}

    async def scan(group: list[str], shallow: bool) -> None:
        objects: list[Stored] = []
        directories: set[str] = set()
        reached, pages_left = "", len(group) // 20 + 1
        prefix = os.path.commonprefix([group[0], group[-1]])  # noqa: RUF071
        after = group[0][:-1] if len(group[0]) > len(prefix) + 1 else None
        async with aclosing(store.pages(prefix, shallow=shallow, after=after, limit=PAGE)) as pages:
            async for page in pages:
                objects += page.objects
                directories.update(page.directories)
                pages_left -= 1
                reached = prefix + "\U0010ffff" if not page.truncated else objects[-1].path if objects else ""
                if not pages_left or reached > group[-1] + "/":
                    break
        named = by_path(objects, directories if shallow else folders_of(objects, ""))
        found.update((path, named.get(path)) for path in group if path + "/" < reached)

    def grouped(key: Callable[[str], str]) -> list[list[str]]:
        groups: dict[str, list[str]] = {}
        for path in missing:
            if path not in found and in_bucket(path) and not paths.is_bucket(path):
                groups.setdefault(key(path), []).append(path)
        return list(groups.values())

    with suppress(PermissionError):
        # Files that are spread over a tree share a listing of all of it.
        trees = [group for group in grouped(paths.bucket) if len(set(map(paths.parent, group))) > _FOLDERS_SINGLY]
        await each(lambda group: scan(group, shallow=False), trees)
        await each(lambda group: scan(group, shallow=True), [group for group in grouped(paths.parent) if group[2:]])
    rest = [path for path in missing if path not in found]
    return found | dict(zip(rest, await each(lambda path: probe(store, path), rest)))
