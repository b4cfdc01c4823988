"""The fsspec API. It keeps no listing cache, so another client's writes always show."""

import asyncio
import errno
import mimetypes
import os
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import fsspec
from fsspec.callbacks import DEFAULT_CALLBACK
from fsspec.core import get_compression

from ligate_fs import paths
from ligate_fs.errors import InputError, no_bucket, path_error
from ligate_fs.fsspec_api.browsing import join_call, listed
from ligate_fs.fsspec_api.bulk import BulkFileSystem
from ligate_fs.fsspec_api.files import AsyncFile, ReadFile, WriteFile, compressing
from ligate_fs.loop import run
from ligate_fs.objects import manifests
from ligate_fs.objects.entries import check_writable, probe, require_file
from ligate_fs.objects.pieces import read_object
from ligate_fs.objects.sources import Source, pin, source_of
from ligate_fs.objects.writers import ObjectWriter
from ligate_fs.operations import concat, copying, garbage, merging, namespace, transfers
from ligate_fs.operations.parts import Progress
from ligate_fs.stores.settings import StorageOptions, check_attributes
from ligate_fs.stores.store import ABSENT, Attributes


def _blocking(name: str) -> Any:
    """Unlike the twin that fsspec would make, this stops the work and cleans up when it is interrupted."""

    def method(self: "LigateFileSystem", *args: Any, timeout: float | None = None, **kwargs: Any) -> Any:
        return run(asyncio.wait_for(getattr(self, f"_{name}")(*args, **kwargs), timeout))

    method.__name__, method.__doc__ = name, getattr(fsspec.AbstractFileSystem, name).__doc__
    return method


class LigateFileSystem(BulkFileSystem):
    """It takes s3fs's options, and adds `concat`, `merge` of any sizes, manifests, `gc` and gs:// URLs."""

    put, get, copy, pipe, rm = map(_blocking, ["put", "get", "copy", "pipe", "rm"])
    put_file, get_file, cp_file, pipe_file = map(_blocking, ["put_file", "get_file", "cp_file", "pipe_file"])

    async def _source(self, path: str) -> Source:
        if entry := listed(path):
            return await source_of(self._store, require_file(path, entry))
        return await pin(self._store, path)

    def sign(self, path: str, expiration: int = 3600, **kwargs: Any) -> str:
        """A URL from which anybody can fetch this plain object, for that many seconds."""
        if kwargs.get("client_method", "get_object") != "get_object":
            raise InputError(f"ligate signs only get_object, not {kwargs['client_method']}")
        if not 1 <= expiration <= 7 * 24 * 3600:
            raise InputError(f"a signed URL lasts from 1 second to 7 days, not {expiration} seconds")
        path = self._path(path)
        if require_file(path, run(self._entry(path))).kind != "object":
            raise InputError(f"{paths.to_url(path)}: only ligate can read this file; materialize it first")
        return run(self._store.presign(path, expiration))

    def url(self, path: str, expires: int = 3600, **kwargs: Any) -> str:
        return self.sign(path, expires, **kwargs)

    async def set_session(self, **kwargs: Any) -> "_Session":
        """s3fs's asynchronous callers begin with this, and close its result."""
        return _Session()

    def checksum(self, path: str, refresh: bool = False) -> int:
        return int(super().checksum(path))

    def modified(self, path: str, refresh: bool = False) -> datetime:
        path = self._path(path)
        return datetime.fromtimestamp(require_file(path, run(self._entry(path))).mtime, UTC)

    async def _cat_file(self, path: str, start: int | None = None, end: int | None = None, **kwargs: Any) -> bytes:
        _refuse_versions(kwargs)
        path = self._path(path)
        if not paths.is_bucket(path) and (start or 0) >= 0 and (end is None or end > (start or 0)):
            try:
                return await read_object(self._store, path, start or 0, end)
            except FileNotFoundError:
                entry = require_file(path, await probe(self._store, path))
            source = await source_of(self._store, entry)
        else:
            source = await self._source(path)
        return await source.fetch(*slice(start, end).indices(source.size)[:2])

    async def _writer(self, path: str, mode: str, parameters: dict[str, Any], look: bool = True) -> ObjectWriter:
        """`mode` starts with "w", "x" or "a". Capitalised parameters, as boto3 spells them, describe the new object.

        `look` is for a manifest that the write may supersede, at the cost of a request beside it.
        """
        old = None if mode[0] == "w" else await probe(self._store, path)
        if old and mode[0] == "x":
            raise path_error(errno.EEXIST, paths.to_url(path))
        if old:
            return await namespace.appender(self._store, require_file(path, old))
        expect = None if mode[0] == "w" else ABSENT
        return ObjectWriter(
            self._store,
            path,
            expect=expect,
            attributes=_attributes(parameters),
            replaces_manifest=look and expect is None,
        )

    async def _pipe_file(self, path: str, value: Any, mode: str = "overwrite", **kwargs: Any) -> None:
        join_call()
        data = value.encode() if isinstance(value, str) else value
        data = data if isinstance(data, bytes) else bytes(memoryview(data))
        if os.fspath(path).endswith("/"):  # how users of s3fs make a folder
            if data:
                raise path_error(errno.EISDIR, os.fspath(path), "a name that ends with / is a directory")
            return await namespace.mkdirs(self._store, self._path(path))
        writer = await self._writer(self._path(path), "x" if mode == "create" else "w", kwargs, look=False)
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
            path = self._path(rpath)
            kind, encoding = mimetypes.guess_type(lpath)
            if kind and not encoding and "ContentType" not in self.settings.for_path(path).attributes:
                kwargs.setdefault("ContentType", kind)
            kwargs.get("written", set()).add(path)
            writer = await self._writer(path, "x" if mode == "create" else "w", kwargs, look="written" not in kwargs)
            await transfers.upload(lpath, writer, callback.relative_update)

    async def _get_file(self, rpath: str, lpath: str, callback: Any = DEFAULT_CALLBACK, **kwargs: Any) -> None:
        _refuse_versions(kwargs)
        join_call()
        try:
            source = await self._source(self._path(rpath))
        except IsADirectoryError:
            Path(lpath).mkdir(parents=True, exist_ok=True)
        else:
            callback.set_size(source.size)
            await transfers.download(source, str(Path(lpath).absolute()), callback.relative_update, in_place=True)

    async def _cp_file(self, path1: str, path2: str, progress: Progress = None, **kwargs: Any) -> None:
        """The copy of a manifest is a plain object, which depends on no source."""
        join_call()
        entry, path = await self._entry(self._path(path1)), self._path(path2)
        kwargs.pop("MetadataDirective", None)
        if "plan" in kwargs:
            kwargs["plan"].append((entry, path))
        elif entry.path != path and not entry.is_directory:
            check_writable(path)
            kwargs.get("written", set()).add(path)
            changes = _attributes(kwargs)
            write = copying.copy_file(self._store, entry, path, changes=changes, progress=progress, renaming=False)
            await (write if "written" in kwargs else manifests.replacing(self._store, path, write))

    async def _mkdir(self, path: str, create_parents: bool = True, **kwargs: Any) -> None:
        """As in s3fs, only a bucket is really made. `touch("bucket/folder/")` makes a lasting empty directory."""
        if (path := self._path(path)) == self.cloud:
            raise InputError("name the bucket or directory to make")
        bucket = paths.bucket(path)
        if bucket in self._known_buckets and path != bucket:
            return
        try:
            exists = await probe(self._store, bucket) is not None
        except PermissionError:  # A policy may allow listing only some folders.
            exists = True
        if exists:
            self._known_buckets.add(bucket)
            if path == bucket:
                raise path_error(errno.EEXIST, paths.to_url(path))
        elif path == bucket or create_parents:
            await self._store.create_bucket(bucket)
        else:
            raise no_bucket(bucket, paths.to_url(path))

    async def _makedirs(self, path: str, exist_ok: bool = False) -> None:
        """fsspec calls this with `exist_ok` before it writes, and a mistyped name must not make a bucket then."""
        with suppress(FileExistsError) if exist_ok else nullcontext():
            await self._mkdir(path, create_parents=not exist_ok)

    def rmdir(self, path: str) -> None:
        path = self._path(path)
        if not run(self._entry(path)).is_directory:
            raise path_error(errno.ENOTDIR, paths.to_url(path))
        try:
            run(namespace.delete(self._store, path, recursive=False))
        except OSError as error:
            raise FileExistsError(*error.args, error.filename) if error.errno == errno.ENOTEMPTY else error from None
        if paths.is_bucket(path):
            self._known_buckets.discard(path)
            run(self._store.delete_bucket(path))

    def list_multipart_uploads(self, bucket: str) -> list[dict[str, Any]]:
        """The unfinished uploads in a bucket, by any program."""
        return [
            {"Key": one.path.partition("/")[2], "UploadId": one.id, "Initiated": datetime.fromtimestamp(one.begun, UTC)}
            for one in run(self._store.uploads(self._path(bucket) + "/"))
        ]

    def clear_multipart_uploads(self, bucket: str) -> None:
        """Abort them all, live ones too. `gc` clears only ligate's own, once their writers are gone."""
        for upload in run(self._store.uploads(self._path(bucket) + "/")):
            run(self._store.abort_upload(upload.path, upload.id))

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
        name, path = self._strip_protocol(path), self._path(path)
        if paths.is_bucket(path):
            raise InputError(f"{paths.to_url(path)}: name a file in a bucket to open")
        if mode != "rb":
            return WriteFile(self, name, mode, run(self._writer(path, mode, kwargs)), autocommit)
        _refuse_versions(kwargs)
        options = {option: kwargs.get(option) for option in ("cache_type", "cache_options", "size")}
        return ReadFile(self, name, run(self._source(path)), block_size=block_size, **options)

    async def open_async(self, path: str, mode: str = "rb", **kwargs: Any) -> AsyncFile:
        if mode not in ("rb", "wb", "xb", "ab") or kwargs.get("compression"):
            raise ValueError("open_async takes the modes rb, wb, xb and ab, and no compression")
        end = await (self._source(self._path(path)) if mode == "rb" else self._writer(self._path(path), mode, kwargs))
        return AsyncFile(self, self._strip_protocol(path), mode, end)

    async def _merge(
        self, path: str, filelist: Sequence[str], strategy: str = "copy", progress: Progress = None, **kwargs: Any
    ) -> None:
        target, *sources = map(self._path, [path, *_many(filelist)])
        await merging.merge(
            self._store, target, sources, merging.check_strategy(strategy), _attributes(kwargs), progress
        )

    def merge(self, path: str, filelist: Sequence[str], strategy: str = "copy", **kwargs: Any) -> None:
        """Write the files of `filelist`, of any sizes, as one new file, and keep them."""
        run(self._merge(path, filelist, strategy, **kwargs))

    async def _concat(
        self, path: str, sources: Sequence[str], strategy: str = "copy", progress: Progress = None
    ) -> None:
        target, *named = map(self._path, [path, *_many(sources)])
        await concat.concat(self._store, target, named, merging.check_strategy(strategy), progress=progress)

    def concat(self, path: str, sources: Sequence[str], strategy: str = "copy", progress: Progress = None) -> None:
        """Append the sources to an existing file, and remove them. After an interruption, run it again."""
        run(self._concat(path, sources, strategy, progress))

    async def _materialize(self, path: str, progress: Progress = None) -> None:
        path = self._path(path)
        await concat.fulfil_in_place(self._store, path)
        await merging.materialize(self._store, require_file(path, await probe(self._store, path)), progress)

    def materialize(self, path: str, progress: Progress = None) -> None:
        """Turn a manifest into a plain object, which any client reads."""
        run(self._materialize(path, progress))

    async def _gc(self, path: str, dry_run: bool = False, older_than: float | None = None) -> list[garbage.Leftover]:
        found = await garbage.find(self._store, self._path(path), older_than)
        return (
            [item for item in found if item.expired] if dry_run else await garbage.clear(self._store, found, older_than)
        )

    def gc(self, path: str, dry_run: bool = False, older_than: float | None = None) -> list[garbage.Leftover]:
        """Clear the recorded work under a folder whose lease has expired, and return it."""
        return run(self._gc(path, dry_run, older_than))


class LigateS3FileSystem(LigateFileSystem):
    """The same, naming its files s3://."""

    protocol = ("s3", "s3a")


class LigateGcsFileSystem(LigateFileSystem):
    """The same, on Google Cloud Storage."""

    protocol = ("gs", "gcs")
    cloud = paths.GCS


class _Session:
    async def close(self) -> None:
        """Connections are shared between instances, so none is this caller's to close."""


def _refuse_versions(parameters: dict[str, Any]) -> None:
    if parameters.get("version_id"):
        raise InputError("ligate reads only the current version of an object, so it takes no version_id")


def _many(sources: Sequence[str]) -> Sequence[str]:
    return [sources] if isinstance(sources, str) else sources


def _attributes(parameters: dict[str, Any]) -> Attributes:
    given = {name: value for name, value in parameters.items() if name[0].isupper()}
    if parameters.get("acl"):
        given["ACL"] = parameters["acl"]
    return check_attributes(given | parameters.get("s3_additional_kwargs", {}))


def register(*protocols: str) -> None:
    """Serve these URL schemes in this process too: "s3" (the default), "s3a", "gs" or "gcs"."""
    classes = {"ligate": LigateFileSystem} | {
        protocol: kind for kind in (LigateS3FileSystem, LigateGcsFileSystem) for protocol in kind.protocol
    }
    for protocol in protocols or ("s3",):
        if protocol not in classes:
            raise InputError(f"ligate can serve {', '.join(classes)}, not {protocol!r}")
        fsspec.register_implementation(protocol, classes[protocol], clobber=True)


def resolve(url: paths.Url, storage_options: StorageOptions = None) -> tuple[Any, str]:
    """The fsspec filesystem for a URL or local path, and the file's name in it."""
    path = paths.from_url(url)
    if paths.is_local(path):
        return fsspec.filesystem("file"), path
    return LigateFileSystem(**(storage_options or {})), LigateFileSystem._name(path)
