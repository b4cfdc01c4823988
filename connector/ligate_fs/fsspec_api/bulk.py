"""The calls of the fsspec API that take patterns, lists and trees: get, put, copy, mv and rm."""

import errno
import os
from collections.abc import Sequence
from glob import has_magic
from pathlib import Path
from typing import Any

from fsspec.implementations.local import LocalFileSystem, make_path_posix
from fsspec.utils import other_paths, stringify_path

from ligate_fs import paths
from ligate_fs.errors import InputError, no_bucket, path_error
from ligate_fs.fsspec_api.browsing import BrowsingFileSystem, one_call
from ligate_fs.loop import each, run
from ligate_fs.objects import manifests
from ligate_fs.objects.entries import Entry, probe_many
from ligate_fs.operations import moving, namespace, transfers
from ligate_fs.operations.parts import Progress
from ligate_fs.operations.removal import remove_files, remove_tree


def _as_list(names: Any) -> list[str]:
    return [os.fspath(name) for name in (names if isinstance(names, list | tuple | set) else [names])]


def _paired(sources: Any, found: list[str], destination: str, is_directory: bool) -> tuple[list[str], list[str]]:
    """fsspec takes two lists as they stand. So this spells out a call whose names it would take for patterns."""
    into = isinstance(sources, str) and is_directory and not sources.endswith("/")
    return found, other_paths(found, destination, exists=into, flatten=not isinstance(sources, str))


class BulkFileSystem(BrowsingFileSystem):
    """fsspec works out which file goes where, and calls the subclass for each."""

    async def _named_literally(
        self, sources: Any, destination: Any, recursive: bool, maxdepth: Any
    ) -> list[str] | None:
        """The files to copy, if fsspec would take a real name among the sources for a pattern."""
        if not (isinstance(sources, str) and isinstance(destination, str) and await self._literal([sources])):
            return None
        found = await self._expand_path(sources, recursive, maxdepth)
        return found if recursive and maxdepth is None else [name for name in found if await self._isfile(name)]

    async def _is_directory(self, name: str) -> bool:
        return name.endswith("/") or bool(await self._isdir(name))

    async def _get(self, rpath: Any, lpath: Any, recursive: bool = False, *args: Any, **kwargs: Any) -> Any:
        rpath, lpath = stringify_path(rpath), stringify_path(lpath)
        async with one_call():
            if found := await self._named_literally(rpath, lpath, recursive, kwargs.get("maxdepth")):
                is_directory = lpath.endswith("/") or Path(lpath).is_dir()
                rpath, lpath = _paired(rpath, found, make_path_posix(lpath), is_directory)
                for path in lpath:
                    transfers.check_inside(path)
            return await super()._get(rpath, lpath, recursive, *args, **kwargs)

    async def _pipe(self, *args: Any, **kwargs: Any) -> Any:
        async with one_call():
            return await super()._pipe(*args, **kwargs)

    async def _put(self, lpath: Any, rpath: Any, recursive: bool = False, *args: Any, **kwargs: Any) -> Any:
        lpath, rpath, disk = stringify_path(lpath), stringify_path(rpath), LocalFileSystem()
        if isinstance(rpath, str) and any(has_magic(name) and disk.exists(name) for name in _as_list(lpath)):
            found: list[str] = []
            for name in map(disk._strip_protocol, _as_list(lpath)):
                matches = [name] if disk.exists(name) or not has_magic(name) else disk.glob(name)
                found += matches
                for folder in filter(disk.isdir, matches if recursive else []):
                    found += disk.find(folder, kwargs.get("maxdepth"))
            lpath, rpath = _paired(lpath, found, self._strip_protocol(rpath), await self._is_directory(rpath))
        return await self._write_many(super()._put, [lpath, rpath, recursive, *args], kwargs)

    async def _copy(
        self,
        path1: Any,
        path2: Any,
        recursive: bool = False,
        on_error: str | None = None,
        maxdepth: int | None = None,
        **kwargs: Any,
    ) -> Any:
        path1, path2 = stringify_path(path1), stringify_path(path2)
        if found := await self._named_literally(path1, path2, recursive, maxdepth):
            path1, path2 = _paired(path1, found, path2, await self._is_directory(path2))
        # In a recursive copy fsspec would ignore whatever is missing, the destination's bucket included.
        return await self._write_many(super()._copy, [path1, path2, recursive, on_error or "raise", maxdepth], kwargs)

    async def _write_many(self, method: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Each file's write notes its path, so that one look at the end finds the manifests that they superseded."""
        written = kwargs.setdefault("written", set())
        async with one_call():
            result = await method(*args, **kwargs)
        await manifests.discard_superseded(self._store, written)
        return result

    async def _mv(
        self, path1: Any, path2: Any, recursive: bool = False, maxdepth: int | None = None, **kwargs: Any
    ) -> None:
        """An interrupted move is finished by the same call."""
        if path1 != path2 and (sources := _as_list(path1)):
            path1, path2 = stringify_path(path1), stringify_path(path2)
            asked = "\0".join(map(self._path, _as_list(path2)))
            journal = await moving.journal_of(self._store, [self._path(name) for name in sources], asked)
            moves = journal.moves or await self._plan_moves(path1, path2, recursive, maxdepth)
            await moving.move(self._store, journal, moves, kwargs.get("progress"))

    async def _plan_moves(self, path1: Any, path2: Any, recursive: bool, maxdepth: int | None) -> moving.Moves:
        is_pair = isinstance(path1, str) and isinstance(path2, str)
        if isinstance(path1, list) and isinstance(path2, list):
            if len(path1) != len(path2):
                raise InputError(f"cannot move {len(path1)} sources to {len(path2)} destinations")
            moves = list(zip(map(self._path, path1), map(self._path, path2)))
        elif is_pair and maxdepth is None and (not has_magic(path1) or await self._literal([path1])):
            source, path = self._path(path1), self._path(path2)
            into = not path1.endswith("/") and await self._is_directory(path2)
            moves = [(source, f"{path}/{paths.name(source)}" if into else path)]
            await namespace.check_ancestors(self._store, moves[0][1])
        else:
            plan: list[tuple[Entry, str]] = []
            await self._copy(path1, path2, recursive, "raise", maxdepth, plan=plan)
            # A list of sources is flattened into one folder, so its trees do not move as such.
            whole_trees = is_pair and recursive and maxdepth is None
            return moving.outermost(
                [(entry.path, path) for entry, path in plan if whole_trees or not entry.is_directory]
            )
        found = {} if recursive else await probe_many(self._store, dict(moves))
        if folder := next((path for path, entry in found.items() if entry and entry.is_directory), None):
            raise path_error(errno.EISDIR, paths.to_url(folder), "a directory moves only with recursive=True")
        return moves

    def mv(self, path1: Any, path2: Any, recursive: bool = False, maxdepth: int | None = None, **kwargs: Any) -> None:
        run(self._mv(path1, path2, recursive, maxdepth, **kwargs))

    async def _mv_file(self, path1: str, path2: str, progress: Progress = None) -> None:
        await self._mv([path1], [path2], recursive=True, progress=progress)

    def mv_file(self, path1: str, path2: str, progress: Progress = None) -> None:
        """Give one file or tree this very name."""
        run(self._mv_file(path1, path2, progress))

    async def _rm_file(self, path: str, **kwargs: Any) -> None:
        await self._remove([path], recursive=False)

    async def _rm(self, path: Any, recursive: bool = False, maxdepth: int | None = None, **kwargs: Any) -> list[str]:
        """As in s3fs, a missing file is an error only with `recursive`. Returns what was removed."""
        names = _as_list(path)
        if maxdepth is None and not set(filter(has_magic, names)) - await self._literal(names):
            return await self._remove(names, recursive)
        whole = recursive and maxdepth is None
        found = await self._expand_path(names, recursive=recursive and not whole, maxdepth=maxdepth)
        return await self._remove(found, whole, skip_directories=True)

    async def _remove(self, names: Sequence[str], recursive: bool, skip_directories: bool = False) -> list[str]:
        asked = await probe_many(self._store, [path for path in map(self._path, names) if path != self.cloud])
        found = [entry for entry in asked.values() if entry]
        if bucket := next((path for path, entry in asked.items() if paths.is_bucket(path) and not entry), None):
            raise no_bucket(bucket, paths.to_url(bucket))
        if recursive and asked and not found:
            raise path_error(errno.ENOENT, paths.to_url(min(asked)))
        trees = [entry for entry in found if entry.is_directory and (recursive or not entry.key)]
        if trees and not (recursive or skip_directories):
            cause = "a directory is removed only with recursive=True"
            raise path_error(errno.EISDIR, paths.to_url(trees[0].path), cause)
        files = [entry for entry in found if entry.key and not (entry.is_directory and recursive)]
        await remove_files(self._store, files)
        below = await each(lambda tree: remove_tree(self._store, tree), trees if recursive else [], limit=16)
        return [self._name(path) for group in ([entry.path for entry in files], *below) for path in group]
