"""The half of the fsspec face that finds and describes files."""

import asyncio
import errno
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import lru_cache
from itertools import chain
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from fsspec.asyn import AsyncFileSystem

from ligate_fs import paths
from ligate_fs.errors import NoSuchBucketError, path_error
from ligate_fs.loop import cancel, each, get_loop, run
from ligate_fs.objects.entries import Entry, lookup
from ligate_fs.objects.listings import children, descendants, within_levels
from ligate_fs.stores.settings import Settings
from ligate_fs.stores.store import client_for

if TYPE_CHECKING:
    from ligate_fs.stores.s3.client import Client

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


class BrowsingFileSystem(AsyncFileSystem):
    protocol: str | tuple[str, ...] = "ligate"
    root_marker = ""
    # Instances hold only their settings. Connections are shared below them, and follow the environment.
    cachable = False

    def __init__(
        self, asynchronous: bool = False, loop: Any = None, batch_size: int | None = None, **options: Any
    ) -> None:
        self.settings = Settings.parse(options)
        # fsspec would start 1,280 at once, and walk through all that wait each time one ends.
        batch_size = batch_size or 2 * self.settings.connections
        super().__init__(asynchronous=asynchronous, loop=loop or get_loop(), batch_size=batch_size)

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        """Unlike fsspec's own, this works after a fork."""
        return self._loop if self._loop and self._pid == os.getpid() else get_loop()

    @property
    def _client(self) -> "Client":
        return client_for(self.settings)

    @classmethod
    def _strip_protocol(cls, path: Any) -> Any:
        if isinstance(path, list):
            return [cls._strip_protocol(item) for item in path]
        text = os.fspath(path)
        scheme, separator, rest = text.partition("://")
        return (rest if separator and scheme in paths.SCHEMES else text).strip("/")

    async def _entry(self, path: str) -> Entry:
        if entry := (listed(path) or await lookup(self._client, path)) if path else Entry(""):
            return entry
        raise path_error(errno.ENOENT, paths.to_url(path))

    async def _info(self, path: str, **kwargs: Any) -> Info:
        entry = await self._entry(self._strip_protocol(path))
        return _describe(entry) | ({"ContentType": entry.headers.get("content-type")} if entry.headers else {})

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
        path = self._strip_protocol(path)
        found = await children(self._client, path) if path else [Entry(name) for name in await self._client.buckets()]
        if found is None:
            found = [await self._entry(path)]
        return [_describe(entry) for entry in found] if detail else [entry.path for entry in found]

    def ls(self, path: str, detail: bool = False, **kwargs: Any) -> list[Any]:
        return run(self._ls(path, detail))

    async def _find(
        self,
        path: str,
        maxdepth: int | None = None,
        withdirs: bool = False,
        detail: bool = False,
        prefix: str = "",
        **kwargs: Any,
    ) -> list[str] | dict[str, Info]:
        path = self._strip_protocol(path)
        if maxdepth is not None and maxdepth < 1:
            raise ValueError("maxdepth must be at least 1")
        known = listed(path)
        found = (
            [known]
            if known and not (known.is_directory or known.hides_folder)
            else await self._below(path, maxdepth, prefix)
        )
        if not found and not prefix:
            with suppress(FileNotFoundError):
                found = [await self._entry(path)]
        if (remembered := _listed.get(None)) is not None:
            remembered.update((entry.path, entry) for entry in found)
        found = sorted((entry for entry in found if withdirs or entry.kind != "directory"), key=attrgetter("path"))
        return {entry.path: _describe(entry) for entry in found} if detail else [entry.path for entry in found]

    async def _below(self, path: str, levels: int | None, stem: str) -> list[Entry]:
        if not path:
            buckets = await self._client.buckets()
            deeper = (
                await each(lambda name: self._below(name, levels - 1, ""), buckets) if levels and levels > 1 else []
            )
            return list({entry.path: entry for entry in chain(map(Entry, buckets), *deeper)}.values())
        try:
            if levels:
                return await within_levels(self._client, path, levels, stem)
            return [entry async for batch in descendants(self._client, path, stem) for entry in batch]
        except NoSuchBucketError:
            return []

    async def _du(
        self, path: str, total: bool = True, maxdepth: int | None = None, withdirs: bool = False, **kwargs: Any
    ) -> Any:
        found: Any = await self._find(path, maxdepth, withdirs, detail=True)
        sizes = {name: info["size"] for name, info in found.items()}
        return sum(sizes.values()) if total else sizes


@lru_cache(maxsize=1024)
def _moment(mtime: float) -> datetime:
    return datetime.fromtimestamp(mtime, UTC)


def _describe(entry: Entry) -> Info:
    if entry.kind == "directory":
        return {"name": entry.path, "size": 0, "type": "directory"}
    return {
        "name": entry.path,
        "size": entry.size,
        "type": "file",
        "Key": entry.path,
        "Size": entry.size,
        "ETag": f'"{entry.etag}"',
        "LastModified": _moment(entry.mtime),
        "mtime": entry.mtime,
        "manifest": entry.kind in ("manifest", "deferred"),
    }
