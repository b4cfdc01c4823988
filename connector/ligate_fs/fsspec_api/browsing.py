"""The half of the fsspec API that finds and describes files."""

import asyncio
import errno
import os
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, nullcontext, suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import lru_cache
from glob import has_magic
from itertools import chain
from operator import attrgetter
from typing import Any

from fsspec.asyn import AsyncFileSystem

from ligate_fs import paths
from ligate_fs.errors import InputError, NoSuchBucketError, path_error
from ligate_fs.loop import cancel, each, get_loop, run
from ligate_fs.objects.entries import Entry, in_bucket, lookup, name_in, probe_many
from ligate_fs.objects.listings import children, descendants, within_levels
from ligate_fs.stores.routing import open_store
from ligate_fs.stores.settings import Settings

Info = dict[str, Any]
_listed: ContextVar[dict[str, Entry]] = ContextVar("listed")
_tasks: ContextVar[set[asyncio.Task[Any]]] = ContextVar("tasks")


@asynccontextmanager
async def one_call() -> AsyncIterator[None]:
    """Around a call on many files, to make up for two habits of fsspec's.

    It lists the files and then asks about each, which that listing can answer. And when the call is cancelled, it
    leaves the files' tasks running.
    """
    tasks: set[asyncio.Task[Any]] = set()
    tokens = _listed.set(_listed.get({})), _tasks.set(tasks)
    try:
        yield
    finally:
        _listed.reset(tokens[0])
        _tasks.reset(tokens[1])
        await cancel(tasks - {asyncio.current_task()})


def join_call() -> None:
    """This task ends with the call that it works for."""
    if (tasks := _tasks.get(None)) is not None and (task := asyncio.current_task()):
        tasks.add(task)
        task.add_done_callback(tasks.discard)


def listed(path: str) -> Entry | None:
    return _listed.get({}).get(path)


class _StoreVariables:
    """The environment variables that choose a store, as fsspec reads them when it looks for an equal instance."""

    def __get__(self, instance: object, owner: type) -> list[tuple[str, str]]:
        return sorted(item for item in os.environ.items() if item[0].startswith(("AWS_", "GOOGLE_", "STORAGE_")))


class BrowsingFileSystem(AsyncFileSystem):
    """Callers give *names*, such as "bucket/key". Below this layer they are paths: see `ligate_fs.paths`."""

    protocol: str | tuple[str, ...] = "ligate"
    root_marker = ""
    cloud = ""
    """What a name with no scheme gets in front, to be a path."""

    # Equal options give one instance, so that a file that is opened by its URL takes part in a transaction.
    _store_variables = _StoreVariables()
    _extra_tokenize_attributes = ("_store_variables",)

    def __init__(
        self, asynchronous: bool = False, loop: Any = None, batch_size: int | None = None, **options: Any
    ) -> None:
        self.settings = Settings.parse(options)
        self._store = open_store(self.settings)
        self._known_buckets: set[str] = set()
        # fsspec would start 1,280 at once, and walk through all that wait each time one ends.
        batch_size = batch_size or 2 * self.settings.connections
        super().__init__(asynchronous=asynchronous, loop=loop or get_loop(), batch_size=batch_size)

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        """Unlike fsspec's own, this works after a fork."""
        return self._loop if self._loop and self._pid == os.getpid() else get_loop()

    @classmethod
    def _path(cls, name: paths.Url) -> str:
        text = os.fspath(name)
        scheme, separator, rest = text.partition("://")
        if not separator or "/" in scheme or not rest.strip("/"):
            return cls.cloud + ("" if separator and "/" not in scheme else text.strip("/"))
        if paths.is_local(path := paths.from_url(text)):
            raise InputError(f"{text}: use get or put for a local file")
        return path

    @classmethod
    def _name(cls, path: str) -> str:
        return name_in(cls.cloud, path)

    @classmethod
    def _strip_protocol(cls, path: Any) -> Any:
        return [cls._strip_protocol(one) for one in path] if isinstance(path, list) else cls._name(cls._path(path))

    def unstrip_protocol(self, name: str) -> str:
        return name if "://" in name else str(super().unstrip_protocol(name))

    def split_path(self, path: str) -> tuple[str, str, None]:
        """The bucket, the key and, as ligate reads only current versions, None."""
        bucket, _, key = self._path(path).removeprefix(paths.GCS).partition("/")
        return bucket, key, None

    async def _entry(self, path: str) -> Entry:
        if entry := (listed(path) or await lookup(self._store, path)) if path != self.cloud else Entry(path):
            return entry
        raise path_error(errno.ENOENT, paths.to_url(path))

    async def _info(self, path: str, **kwargs: Any) -> Info:
        entry = await self._entry(self._path(path))
        if entry.attributes is None:
            return self._describe(entry) | ({"VersionId": None} if paths.is_bucket(entry.path) else {})
        return self._describe(entry) | {name: entry.attributes.get(name) for name in ("ContentType", "VersionId")}

    async def _isfile(self, path: str) -> bool:
        return await self._type(path) == "file"

    async def _isdir(self, path: str) -> bool:
        return await self._type(path) == "directory"

    async def _type(self, path: str) -> str | None:
        """Unlike fsspec's own checks, this does not take an unreachable store for a missing file."""
        try:
            return str((await self._info(path))["type"])
        except FileNotFoundError:
            return None

    async def _ls(self, path: str, detail: bool = False, **kwargs: Any) -> list[Info] | list[str]:
        path = self._path(path)
        found = (
            await self._buckets()
            if path == self.cloud
            else await children(self._store, path)
            if in_bucket(path)
            else None
        )
        if found is None:
            found = [await self._entry(path)]
        return [self._describe(entry) for entry in found] if detail else [self._name(entry.path) for entry in found]

    async def _buckets(self) -> list[Entry]:
        return [Entry(path) for path in await self._store.buckets(self.cloud)]

    def ls(self, path: str, detail: bool = False, **kwargs: Any) -> list[Any]:
        return run(self._ls(path, detail))

    async def _find(
        self,
        path: str,
        maxdepth: int | None = None,
        withdirs: bool = False,
        detail: bool = False,
        prefix: str | None = None,
        **kwargs: Any,
    ) -> list[str] | dict[str, Info]:
        path = self._path(path)
        if maxdepth is not None and maxdepth < 1:
            raise ValueError("maxdepth must be at least 1")
        known = listed(path)
        is_file = known and not (known.is_directory or known.hides_folder)
        found = [known] if known and is_file else await self._below(path, maxdepth, prefix or "")
        if not found and not prefix:
            with suppress(FileNotFoundError):
                found = [await self._entry(path)]
        if (remembered := _listed.get(None)) is not None:
            remembered.update((entry.path, entry) for entry in found)
        left_out = path if prefix or (paths.is_bucket(path) and not maxdepth) else None  # as in s3fs
        found = [entry for entry in found if not entry.is_directory or (withdirs and entry.path != left_out)]
        found.sort(key=attrgetter("path"))
        names = [self._name(entry.path) for entry in found]
        return dict(zip(names, map(self._describe, found))) if detail else names

    async def _below(self, path: str, levels: int | None, stem: str) -> list[Entry]:
        if path == self.cloud:
            if not levels:
                raise InputError("name a bucket: one search cannot cover all of them")
            buckets = await self._buckets()
            deeper = await each(lambda one: self._below(one.path, levels - 1, ""), buckets if levels > 1 else [])
            return list({entry.path: entry for entry in chain(buckets, *deeper)}.values())
        if not in_bucket(path):
            return []
        try:
            if levels:
                return await within_levels(self._store, path, levels, stem)
            return [entry async for batch in descendants(self._store, path, stem) for entry in batch]
        except NoSuchBucketError:
            return []

    async def _literal(self, names: Iterable[str]) -> set[str]:
        """Those that look like patterns, but name a file or folder as they stand. That one is then meant."""
        doubtful = {self._path(name): name for name in names if has_magic(name)}
        found = await probe_many(self._store, [path for path in doubtful if not has_magic(paths.bucket(path))])
        return {doubtful[path] for path, entry in found.items() if entry}

    async def _expand_path(self, path: Any, recursive: bool = False, maxdepth: int | None = None, **kwargs: Any) -> Any:
        names = [path] if isinstance(path, str) else [os.fspath(name) for name in path]
        literal = set() if kwargs.get("assume_literal") else await self._literal(names)
        found = set(self._strip_protocol(list(literal)))
        for name in literal if recursive else ():
            found.update(await self._find(name, maxdepth, withdirs=True))
        with suppress(FileNotFoundError) if found else nullcontext():
            rest = [name for name in names if name not in literal]
            found.update(await super()._expand_path(rest, recursive, maxdepth, **kwargs))
        return sorted(found)

    async def _du(
        self, path: str, total: bool = True, maxdepth: int | None = None, withdirs: bool = False, **kwargs: Any
    ) -> Any:
        found: Any = await self._find(path, maxdepth, withdirs, detail=True)
        sizes = {name: info["size"] for name, info in found.items()}
        return sum(sizes.values()) if total else sizes

    def _describe(self, entry: Entry) -> Info:
        name = self._name(entry.path)
        if entry.kind == "directory":
            return {"name": name, "size": 0, "type": "directory"}
        return {
            "name": name,
            "size": entry.size,
            "type": "file",
            "Key": name,
            "Size": entry.size,
            "ETag": f'"{entry.etag}"',
            "LastModified": _moment(entry.mtime),
            "StorageClass": (entry.attributes or {}).get("StorageClass", entry.storage_class),
            "mtime": entry.mtime,
            "manifest": entry.kind in ("manifest", "deferred"),
        }


@lru_cache(maxsize=1024)
def _moment(mtime: float) -> datetime:
    return datetime.fromtimestamp(mtime, UTC)
