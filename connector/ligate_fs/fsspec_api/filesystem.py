"""The fsspec face. It keeps no listing cache, so another client's writes always show."""

import asyncio
import errno
import mimetypes
import os
from collections.abc import Sequence
from datetime import UTC, datetime
from glob import has_magic
from pathlib import Path
from typing import Any

import fsspec
from fsspec.callbacks import DEFAULT_CALLBACK
from fsspec.core import get_compression
from fsspec.utils import stringify_path

from ligate_fs import paths
from ligate_fs.errors import InputError, path_error
from ligate_fs.fsspec_api.browsing import BrowsingFileSystem, join_call, listed, one_call
from ligate_fs.fsspec_api.files import AsyncFile, ReadFile, WriteFile, compressing
from ligate_fs.loop import each, run
from ligate_fs.objects import manifests
from ligate_fs.objects.entries import check_writable, probe, probe_many, require_file
from ligate_fs.objects.pieces import read_object
from ligate_fs.objects.sources import Source, pin, source_of
from ligate_fs.objects.uploads import Progress
from ligate_fs.objects.writers import ObjectWriter
from ligate_fs.operations import concat, garbage, joining, namespace, transfers
from ligate_fs.operations.removal import remove_files, remove_tree
from ligate_fs.stores.settings import StorageOptions, object_headers
from ligate_fs.stores.store import ABSENT


def _blocking(name: str) -> Any:
    """Unlike the twin that fsspec would make, this stops the work and cleans up when it is interrupted."""

    def method(self: "LigateFileSystem", *args: Any, timeout: float | None = None, **kwargs: Any) -> Any:
        return run(asyncio.wait_for(getattr(self, f"_{name}")(*args, **kwargs), timeout))

    method.__name__, method.__doc__ = name, getattr(fsspec.AbstractFileSystem, name).__doc__
    return method


class LigateFileSystem(BrowsingFileSystem):
    """An S3 filesystem that takes s3fs's options, and adds `concat`, `merge` of any sizes, manifests and `gc`."""

    put, get, copy, pipe, rm = map(_blocking, ["put", "get", "copy", "pipe", "rm"])
    put_file, get_file, cp_file, pipe_file = map(_blocking, ["put_file", "get_file", "cp_file", "pipe_file"])

    async def _source(self, path: str) -> Source:
        if entry := listed(path):
            return await source_of(self._client, require_file(path, entry))
        return await pin(self._client, path)

    def sign(self, path: str, expiration: int = 3600, **kwargs: Any) -> str:
        """A URL from which anybody can fetch this plain object, for that many seconds."""
        if kwargs.get("client_method", "get_object") != "get_object":
            raise InputError(f"ligate signs only get_object, not {kwargs['client_method']}")
        if not 1 <= expiration <= 7 * 24 * 3600:
            raise InputError(f"a signed URL lasts from 1 second to 7 days, not {expiration} seconds")
        path = self._strip_protocol(path)
        if require_file(path, run(self._entry(path))).kind != "object":
            raise InputError(f"{paths.to_url(path)}: only ligate can read this file; materialize it first")
        return run(self._client.presign(path, expiration))

    def url(self, path: str, expires: int = 3600, **kwargs: Any) -> str:
        return self.sign(path, expires, **kwargs)

    async def set_session(self, **kwargs: Any) -> "_Session":
        """s3fs's asynchronous callers begin with this, and close its result."""
        return _Session()

    def checksum(self, path: str, refresh: bool = False) -> int:
        return int(super().checksum(path))

    def modified(self, path: str, refresh: bool = False) -> datetime:
        path = self._strip_protocol(path)
        return datetime.fromtimestamp(require_file(path, run(self._entry(path))).mtime, UTC)

    async def _cat_file(self, path: str, start: int | None = None, end: int | None = None, **kwargs: Any) -> bytes:
        _refuse_versions(kwargs)
        path = self._strip_protocol(path)
        if not paths.is_bucket(path) and (start or 0) >= 0 and (end is None or end > (start or 0)):
            try:
                return await read_object(self._client, path, start or 0, end)
            except FileNotFoundError:
                entry = require_file(path, await probe(self._client, path))
            source = await source_of(self._client, entry)
        else:
            source = await self._source(path)
        return await source.fetch(*slice(start, end).indices(source.size)[:2])

    async def _writer(self, path: str, mode: str, parameters: dict[str, Any], look: bool = True) -> ObjectWriter:
        """`mode` starts with "w", "x" or "a". Capitalised parameters, as boto3 spells them, describe the new object.

        `look` is for a manifest that the write may beat, at the cost of a request beside it.
        """
        old = None if mode[0] == "w" else await probe(self._client, path)
        if old and mode[0] == "x":
            raise path_error(errno.EEXIST, paths.to_url(path))
        if old:
            return await namespace.appender(self._client, require_file(path, old))
        expect = None if mode[0] == "w" else ABSENT
        return ObjectWriter(
            self._client, path, expect=expect, headers=_headers(parameters), replaces_manifest=look and expect is None
        )

    async def _pipe_file(self, path: str, value: Any, mode: str = "overwrite", **kwargs: Any) -> None:
        join_call()
        data = value.encode() if isinstance(value, str) else value
        data = data if isinstance(data, bytes) else bytes(memoryview(data))
        if os.fspath(path).endswith("/"):  # how users of s3fs make a folder
            if data:
                raise path_error(errno.EISDIR, os.fspath(path), "a name that ends with / is a directory")
            return await namespace.mkdirs(self._client, self._strip_protocol(path))
        writer = await self._writer(self._strip_protocol(path), "x" if mode == "create" else "w", kwargs, look=False)
        writer.add(data)
        await writer.finish()

    async def _touch(self, path: str, truncate: bool = True, **kwargs: Any) -> None:
        if not truncate and await self._exists(path):
            raise InputError(f"{path}: an object's time cannot be changed without writing it again")
        await self._pipe_file(path, b"", **kwargs)

    def touch(self, path: str, truncate: bool = True, **kwargs: Any) -> None:
        run(self._touch(path, truncate, **kwargs))

    async def _put_file(
        self, lpath: str, rpath: str, mode: str = "overwrite", callback: Any = DEFAULT_CALLBACK, **kwargs: Any
    ) -> None:
        join_call()
        if not Path(lpath).is_dir():
            callback.set_size(Path(lpath).stat().st_size)
            kind, encoding = mimetypes.guess_type(lpath)
            if kind and not encoding and "content-type" not in dict(self.settings.write_headers):
                kwargs.setdefault("ContentType", kind)
            path = self._strip_protocol(rpath)
            kwargs.get("written", set()).add(path)
            writer = await self._writer(path, "x" if mode == "create" else "w", kwargs, look="written" not in kwargs)
            await transfers.upload(lpath, writer, callback.relative_update)

    async def _get_file(self, rpath: str, lpath: str, callback: Any = DEFAULT_CALLBACK, **kwargs: Any) -> None:
        _refuse_versions(kwargs)
        join_call()
        try:
            source = await self._source(self._strip_protocol(rpath))
        except IsADirectoryError:
            Path(lpath).mkdir(parents=True, exist_ok=True)
        else:
            callback.set_size(source.size)
            await transfers.download(source, str(Path(lpath).absolute()), callback.relative_update)

    async def _get(self, *args: Any, **kwargs: Any) -> Any:
        async with one_call():
            return await super()._get(*map(stringify_path, args), **kwargs)

    async def _pipe(self, *args: Any, **kwargs: Any) -> Any:
        async with one_call():
            return await super()._pipe(*args, **kwargs)

    async def _put(self, *args: Any, **kwargs: Any) -> Any:
        return await self._write_many(super()._put, args, kwargs)

    async def _copy(
        self, path1: Any, path2: Any, recursive: bool = False, on_error: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        """In a recursive copy fsspec would ignore whatever is missing, the destination's bucket included."""
        return await self._write_many(super()._copy, [path1, path2, recursive, on_error or "raise", *args], kwargs)

    async def _write_many(self, method: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Each file's write notes its path, so that one look at the end finds the manifests that they beat."""
        written = kwargs.setdefault("written", set())
        async with one_call():
            result = await method(*map(stringify_path, args), **kwargs)
        await manifests.discard_beaten(self._client, written)
        return result

    async def _cp_file(self, path1: str, path2: str, progress: Progress = None, **kwargs: Any) -> None:
        """The copy of a manifest is a plain object, which depends on no source."""
        join_call()
        entry, path = await self._entry(self._strip_protocol(path1)), self._strip_protocol(path2)
        if entry.is_directory:
            return
        kwargs.pop("MetadataDirective", None)
        if "plan" in kwargs:
            kwargs["plan"].append((entry.path, path))
        elif entry.path != path:
            check_writable(path)
            kwargs.get("written", set()).add(path)
            changes = _headers(kwargs)
            write = joining.copy_file(self._client, entry, path, changes=changes, progress=progress, renaming=False)
            await (write if "written" in kwargs else manifests.replacing(self._client, path, write))

    async def _mv_file(self, path1: str, path2: str, progress: Progress = None) -> None:
        source, destination = self._strip_protocol(path1), self._strip_protocol(path2)
        await namespace.rename(self._client, source, destination, overwrite=True, progress=progress)

    def mv_file(self, path1: str, path2: str, progress: Progress = None) -> None:
        """Rename one file or tree. No name is taken for a pattern."""
        run(self._mv_file(path1, path2, progress))

    async def _mv(
        self, path1: Any, path2: Any, recursive: bool = False, maxdepth: int | None = None, **kwargs: Any
    ) -> None:
        """One file or tree is renamed as Hadoop does it, so an interrupted move can be run again."""
        if path1 == path2:
            return
        if not isinstance(path1, list) and not isinstance(path2, list) and maxdepth is None:
            source, destination = os.fspath(path1), os.fspath(path2)
            if not has_magic(source) and not source.endswith("/"):
                if not recursive and await self._isdir(source):
                    raise path_error(errno.EISDIR, source, "a directory moves only with recursive=True")
                if destination.endswith("/"):
                    destination += paths.name(source)
                return await self._mv_file(source, destination, kwargs.get("progress"))
        # fsspec's copy works out the names, and then exactly those pairs are moved.
        pairs: list[tuple[str, str]] = []
        trees: list[tuple[str, str]] = []
        if isinstance(path1, list) and isinstance(path2, list):
            if len(path1) != len(path2):
                raise InputError(f"cannot move {len(path1)} sources to {len(path2)} destinations")
            named = list(zip(self._strip_protocol(path1), self._strip_protocol(path2)))
            found = await probe_many(self._client, [source for source, _ in named])
            for source, destination in named:
                is_tree = recursive and (entry := found[source]) and entry.is_directory
                (trees if is_tree else pairs).append((source, destination))
        else:
            await self._copy(path1, path2, recursive, "raise", maxdepth, plan=pairs)
        await transfers.copy_files(pairs, self.settings, kwargs.get("progress"), move=True)
        for source, destination in trees:
            await self._mv_file(source, destination, kwargs.get("progress"))

    def mv(self, path1: Any, path2: Any, recursive: bool = False, maxdepth: int | None = None, **kwargs: Any) -> None:
        run(self._mv(path1, path2, recursive, maxdepth, **kwargs))

    async def _rm_file(self, path: str, **kwargs: Any) -> None:
        await self._remove([self._strip_protocol(path)], recursive=False)

    async def _rm(self, path: Any, recursive: bool = False, maxdepth: int | None = None, **kwargs: Any) -> None:
        """As in s3fs, a missing file is an error only with `recursive`."""
        named = self._strip_protocol(list(path) if isinstance(path, list | tuple | set) else [path])
        if maxdepth is None and not any(map(has_magic, named)):
            await self._remove(named, recursive)
        else:
            whole = recursive and maxdepth is None
            found = await self._expand_path(named, recursive=recursive and not whole, maxdepth=maxdepth)
            await self._remove(found, whole, skip_directories=True)

    async def _remove(self, named: Sequence[str], recursive: bool, skip_directories: bool = False) -> None:
        found = [entry for entry in (await probe_many(self._client, filter(None, named))).values() if entry]
        if recursive and named and not found:
            raise path_error(errno.ENOENT, paths.to_url(named[0]))
        trees = [entry.path for entry in found if entry.is_directory]
        if trees and not (recursive or skip_directories):
            raise path_error(errno.EISDIR, paths.to_url(trees[0]), "a directory is removed only with recursive=True")
        await remove_files(self._client, [entry for entry in found if not entry.is_directory])
        if recursive:
            # Some tools mark a folder with an empty object of its name.
            trees += [entry.path for entry in found if entry.hides_folder and not entry.size]
            await each(lambda tree: remove_tree(self._client, tree), trees, limit=16)

    def rm_literal(self, named: Sequence[str], recursive: bool = False) -> None:
        """Like `rm`, but no name is taken for a pattern."""
        run(self._remove(self._strip_protocol(list(named)), recursive))

    async def _mkdir(self, path: str, create_parents: bool = True, **kwargs: Any) -> None:
        """As in s3fs, only a bucket is really made. `HadoopFileSystem.mkdirs` makes lasting empty directories."""
        path = self._strip_protocol(path)
        if paths.is_bucket(path):
            if await probe(self._client, path):
                raise path_error(errno.EEXIST, paths.to_url(path))
            await self._client.create_bucket(path)

    async def _makedirs(self, path: str, exist_ok: bool = False) -> None:
        try:
            await self._mkdir(path)
        except FileExistsError:
            if not exist_ok:
                raise

    def rmdir(self, path: str) -> None:
        path = self._strip_protocol(path)
        if not run(self._entry(path)).is_directory:
            raise path_error(errno.ENOTDIR, paths.to_url(path))
        run(namespace.delete(self._client, path, recursive=False))
        if paths.is_bucket(path):
            run(self._client.delete_bucket(path))

    def open(
        self,
        path: str,
        mode: str = "rb",
        block_size: int | None = None,
        cache_options: Any = None,
        compression: str | None = None,
        **kwargs: Any,
    ) -> Any:
        if compression and mode in ("wb", "xb", "ab"):
            codec = get_compression(os.fspath(path), compression)
            return compressing(super().open(path, mode, block_size, **kwargs), codec)
        return super().open(path, mode, block_size, cache_options, compression, **kwargs)

    def _open(
        self, path: str, mode: str = "rb", block_size: int | None = None, autocommit: bool = True, **kwargs: Any
    ) -> Any:
        if mode not in ("rb", "wb", "xb", "ab"):
            raise NotImplementedError(f"an object cannot be opened in mode {mode!r}")
        if mode != "rb":
            return WriteFile(self, path, mode, run(self._writer(path, mode, kwargs)), autocommit)
        _refuse_versions(kwargs)
        cache = {name: kwargs.get(name) for name in ("cache_type", "cache_options")}
        return ReadFile(self, path, run(self._source(path)), block_size=block_size, **cache)

    async def open_async(self, path: str, mode: str = "rb", **kwargs: Any) -> AsyncFile:
        if mode not in ("rb", "wb", "xb", "ab") or kwargs.get("compression"):
            raise ValueError("open_async takes the modes rb, wb, xb and ab, and no compression")
        path = self._strip_protocol(path)
        return AsyncFile(
            self, path, mode, await (self._source(path) if mode == "rb" else self._writer(path, mode, kwargs))
        )

    async def _merge(
        self, path: str, filelist: Sequence[str], strategy: str = "copy", progress: Progress = None, **kwargs: Any
    ) -> None:
        target, *sources = self._strip_protocol([path, *_many(filelist)])
        await joining.merge(self._client, target, sources, joining.check_strategy(strategy), _headers(kwargs), progress)

    def merge(self, path: str, filelist: Sequence[str], strategy: str = "copy", **kwargs: Any) -> None:
        """Write the files of `filelist`, of any sizes, as one new file, and keep them."""
        run(self._merge(path, filelist, strategy, **kwargs))

    async def _concat(
        self, path: str, sources: Sequence[str], strategy: str = "copy", progress: Progress = None
    ) -> None:
        target, *named = self._strip_protocol([path, *_many(sources)])
        await concat.concat(self._client, target, named, joining.check_strategy(strategy), progress=progress)

    def concat(self, path: str, sources: Sequence[str], strategy: str = "copy", progress: Progress = None) -> None:
        """Append the sources to an existing file, and remove them. After an interruption, run it again."""
        run(self._concat(path, sources, strategy, progress))

    async def _materialize(self, path: str, progress: Progress = None) -> None:
        path = self._strip_protocol(path)
        await concat.fulfil_in_place(self._client, path)
        await joining.materialize(self._client, require_file(path, await probe(self._client, path)), progress)

    def materialize(self, path: str, progress: Progress = None) -> None:
        """Turn a manifest into a plain object, which any client reads."""
        run(self._materialize(path, progress))

    async def _gc(self, path: str, dry_run: bool = False, older_than: float | None = None) -> list[garbage.Leftover]:
        found = await garbage.find(self._client, self._strip_protocol(path), older_than)
        return (
            [item for item in found if item.expired]
            if dry_run
            else await garbage.clear(self._client, found, older_than)
        )

    def gc(self, path: str, dry_run: bool = False, older_than: float | None = None) -> list[garbage.Leftover]:
        """Clear the recorded work under a folder whose lease has expired, and return it."""
        return run(self._gc(path, dry_run, older_than))


class LigateS3FileSystem(LigateFileSystem):
    """The same, naming its files s3://."""

    protocol = ("s3", "s3a")


class _Session:
    async def close(self) -> None:
        """Connections are shared between instances, so none is this caller's to close."""


def _refuse_versions(parameters: dict[str, Any]) -> None:
    if parameters.get("version_id"):
        raise InputError("ligate reads only the current version of an object, so it takes no version_id")


def _many(sources: Sequence[str]) -> Sequence[str]:
    return [sources] if isinstance(sources, str) else sources


def _headers(parameters: dict[str, Any]) -> dict[str, str]:
    given = {name: value for name, value in parameters.items() if name[0].isupper()}
    if parameters.get("acl"):
        given["ACL"] = parameters["acl"]
    return object_headers(given | parameters.get("s3_additional_kwargs", {}))


def register(*protocols: str) -> None:
    """Serve these URL schemes in this process too: "s3" (the default) or "s3a"."""
    for protocol in protocols or ("s3",):
        if protocol not in paths.SCHEMES:
            raise InputError(f"ligate can serve {', '.join(paths.SCHEMES)}, not {protocol!r}")
        fsspec.register_implementation(
            protocol, LigateFileSystem if protocol == "ligate" else LigateS3FileSystem, clobber=True
        )


def resolve(url: paths.Url, storage_options: StorageOptions = None) -> tuple[Any, str]:
    """The fsspec filesystem for a URL or local path, and the path within it."""
    path = paths.from_url(url)
    return (fsspec.filesystem("file") if paths.is_local(path) else LigateFileSystem(**(storage_options or {}))), path
