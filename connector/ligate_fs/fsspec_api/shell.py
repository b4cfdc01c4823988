"""The rules of a shell's ls, cp and mv, for arguments that may be local, in any store, or quoted patterns."""

import errno
import glob
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

from ligate_fs import paths
from ligate_fs.errors import InputError, path_error
from ligate_fs.fsspec_api.browsing import listed, one_call
from ligate_fs.fsspec_api.filesystem import LigateFileSystem
from ligate_fs.loop import each
from ligate_fs.objects import listings
from ligate_fs.objects.entries import Entry, entry_of, in_bucket, lookup, probe, probe_many
from ligate_fs.operations import moving, namespace, transfers
from ligate_fs.operations.parts import Progress
from ligate_fs.stores import local
from ligate_fs.stores.settings import StorageOptions


class Shell:
    def __init__(self, storage_options: StorageOptions) -> None:
        self.fs = LigateFileSystem(**(storage_options or {}))
        self.store = self.fs._store

    async def matches(self, urls: Sequence[str]) -> list[Entry]:
        """What each argument names: itself if it exists, or else its matches as a pattern, in name order."""
        return list(chain(*await each(self._matches, urls)))

    async def _matches(self, url: str) -> list[Entry]:
        path = paths.from_url(url)
        if not glob.has_magic(paths.bucket(path)) and (entry := await lookup(self.store, path)):
            return [entry]
        found: Sequence[Entry | None] = []
        if glob.has_magic(path) and paths.is_local(path):
            found = await self._on_disk(glob.glob(path, recursive=True, include_hidden=True))  # noqa: PTH207
        elif glob.has_magic(path) and in_bucket(path):
            async with one_call():
                found = [listed(self.fs._path(name)) for name in await self.fs._glob(paths.to_url(path))]
        if not found:
            raise path_error(errno.ENOENT, paths.to_url(path))
        return list(filter(None, found))

    async def _on_disk(self, names: Iterable[str]) -> list[Entry]:
        shown = [name.rstrip("/") for name in names if not _is_work(name)]
        return list(filter(None, (await probe_many(self.store, shown)).values()))

    async def children(self, entry: Entry) -> list[Entry]:
        """A directory's entries. A file lists as itself."""
        if not entry.is_directory:
            return [entry]
        if paths.is_local(entry.path):
            return await self._on_disk(str(one) for one in Path(entry.path).iterdir() if one.is_file() or one.is_dir())
        return await listings.children(self.store, entry.path) or []

    async def files(self, entry: Entry) -> list[Entry]:
        """The file itself, or all that lie below a directory, by path."""
        if not entry.is_directory:
            return [entry]
        if paths.is_local(entry.path):
            found = [
                entry_of(stored) for stored in await listings.tree(self.store, entry.path) if stored.path[-1] != "/"
            ]
        else:
            found = [one async for batch in listings.descendants(self.store, entry.path) for one in batch]
        return sorted((one for one in found if not one.is_directory), key=lambda one: one.path)

    async def _placed(self, urls: Sequence[str], destination: str, recursive: bool) -> list[tuple[Entry, str]]:
        """Each source with the path that it gets."""
        if destination == "-":
            raise InputError("to write to standard output, use `ligate fs cat`")
        sources, target = {entry.path: entry for entry in await self.matches(urls)}, paths.from_url(destination)
        present = await probe(self.store, target)
        into = destination.endswith("/") or bool(present and present.is_directory)
        if into and present and not present.is_directory:
            raise path_error(errno.ENOTDIR, destination)
        if len(sources) > 1 and not into:
            raise InputError(f"{destination}: several sources need a directory; end its name with /")
        placed = []
        for source, entry in sources.items():
            path = f"{target.rstrip('/')}/{paths.name(paths.shown(source)).removeprefix(paths.GCS)}" if into else target
            if entry.is_directory and not recursive:
                raise path_error(errno.EISDIR, paths.to_url(source), "this is a directory; add -r")
            transfers.check_outside(source, path)
            placed.append((entry, path))
        transfers.check_pairs([(entry.path, path) for entry, path in placed])
        return placed

    async def copies(self, urls: Sequence[str], destination: str, recursive: bool) -> list[tuple[Entry, str]]:
        """Each file that `cp` copies, with the path of its copy."""
        placed = await self._placed(urls, destination, recursive)
        files = [
            (file, path + file.path[len(entry.path) :]) for entry, path in placed for file in await self.files(entry)
        ]
        transfers.check_pairs([(file.path, path) for file, path in files])
        return files

    async def copy(self, files: Sequence[tuple[Entry, str]], progress: Progress) -> None:
        await transfers.copy_files(
            self.store, files, await probe_many(self.store, [path for _, path in files]), progress
        )

    async def move(self, urls: Sequence[str], destination: str, progress: Progress) -> None:
        journal = await moving.journal_of(
            self.store, [paths.from_url(url) for url in urls], paths.from_url(destination)
        )
        await moving.move(self.store, journal, journal.moves or await self._moves(urls, destination), progress)

    async def _moves(self, urls: Sequence[str], destination: str) -> moving.Moves:
        placed = await self._placed(urls, destination, recursive=True)
        trees = [path for entry, path in placed if entry.is_directory and in_bucket(entry.path) and in_bucket(path)]
        if taken := next(filter(None, (await probe_many(self.store, trees)).values()), None):
            raise path_error(errno.EEXIST, paths.to_url(taken.path))
        if in_bucket(placed[0][1]):
            await namespace.check_ancestors(self.store, placed[0][1])
        return moving.outermost([(entry.path, path) for entry, path in placed])


def _is_work(path: str) -> bool:
    return paths.name(path) == paths.HIDDEN or bool(local.PARTIAL.fullmatch(paths.name(path)))
