"""The store that the layers above use. It takes any path, and hands it to the right store under the right identity."""

import asyncio
import os
from collections.abc import AsyncGenerator, Sequence
from functools import lru_cache

from ligate_fs import paths
from ligate_fs.errors import CopyRefusedError, changed
from ligate_fs.loop import each
from ligate_fs.stores.rules import Rules
from ligate_fs.stores.settings import Settings
from ligate_fs.stores.store import ABSENT, Attributes, Buffer, Into, OpenUpload, Page, Piece, Store, Stored

_RELAYED_AT_ONCE = 4
_IDENTITY = (
    *("AWS_PROFILE", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_REGION"),
    *("AWS_DEFAULT_REGION", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "GOOGLE_APPLICATION_CREDENTIALS"),
)
_opened: dict[tuple[object, ...], Store] = {}


def open_store(settings: Settings) -> Store:
    """It costs nothing and can be pickled. Equal settings share connections within a process, but not across a fork."""
    return _Router(settings)


def _kind_of(path: str) -> str:
    if paths.is_local(path):
        return "local"
    if paths.is_read_only(path):
        return "http" if path.startswith(("http:", "https:")) else "fsspec"
    return "gcs" if path.startswith(paths.GCS) else "s3"


def _new_store(kind: str, settings: Settings) -> Store:
    """Each is imported on first use, since their libraries are slow to load."""
    if kind == "local":
        from ligate_fs.stores.local import LocalStore

        return LocalStore(settings)
    if kind == "gcs":
        from ligate_fs.stores.gcs.store import GcsStore

        return GcsStore(settings)
    if kind == "http":
        from ligate_fs.stores.urls.web import WebStore

        return WebStore(settings)
    if kind == "fsspec":
        from ligate_fs.stores.urls.packages import FsspecStore

        return FsspecStore(settings)
    from ligate_fs.stores.s3.store import S3Store

    return S3Store(settings)


@lru_cache(maxsize=4)
def _relay_slots(loop: asyncio.AbstractEventLoop) -> asyncio.Semaphore:
    return asyncio.Semaphore(_RELAYED_AT_ONCE)


class _Router(Store):
    """A copy that no store can make by itself, such as one between two clouds, is relayed through this process."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._by_bucket: dict[tuple[int, str, str], Store] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return open_store, (self.settings,)

    def _at(self, path: str) -> Store:
        """The environment is read when a bucket is first used."""
        place = (os.getpid(), kind := _kind_of(path), paths.bucket(path))
        if place not in self._by_bucket:
            settings = self.settings.for_path(path)
            key = (os.getpid(), kind, settings, *map(os.environ.get, _IDENTITY))
            self._by_bucket[place] = _opened.get(key) or _opened.setdefault(key, _new_store(kind, settings))
        return self._by_bucket[place]

    def rules(self, path: str) -> Rules:
        return self._at(path).rules(path)

    async def head(self, path: str) -> Stored | None:
        return await self._at(path).head(path)

    async def get(
        self, path: str, *, start: int = 0, end: int | None = None, etag: str | None = None, into: Into = None
    ) -> tuple[bytes, Stored]:
        return await self._at(path).get(path, start=start, end=end, etag=etag, into=into)

    def pages(
        self, prefix: str, *, shallow: bool = False, after: str | None = None, limit: int | None = None
    ) -> AsyncGenerator[Page, None]:
        return self._at(prefix).pages(prefix, shallow=shallow, after=after, limit=limit)

    async def put(
        self, path: str, body: Sequence[Buffer], *, expect: str | None = None, attributes: Attributes | None = None
    ) -> str:
        return await self._at(path).put(path, body, expect=expect, attributes=attributes)

    async def delete(self, doomed: Sequence[str]) -> None:
        by_bucket: dict[str, list[str]] = {}
        for path in doomed:
            by_bucket.setdefault(paths.bucket(path), []).append(path)
        await each(lambda group: self._at(group[0]).delete(group), by_bucket.values())

    def can_copy(self, source: Piece, path: str) -> bool:
        return self._share_a_store(source.path, path) and self._at(path).can_copy(source, path)

    def _share_a_store(self, one: str, other: str) -> bool:
        return paths.bucket(one) == paths.bucket(other) or self._at(one) is self._at(other)

    async def copy(
        self, source: Piece, path: str, *, exclusive: bool = False, attributes: Attributes | None = None
    ) -> str:
        if self._share_a_store(source.path, path):
            try:
                return await self._at(path).copy(source, path, exclusive=exclusive, attributes=attributes)
            except CopyRefusedError:
                pass
        async with _relay_slots(asyncio.get_running_loop()):
            data, stored = await self.get(source.path, etag=source.version)
            attributes = await self.inherited(stored, False) if attributes is None else attributes
            return await self.put(path, [data], expect=ABSENT if exclusive else None, attributes=attributes)

    async def copy_part(self, path: str, upload_id: str, number: int, source: Piece) -> str:
        if self.can_copy(source, path):
            try:
                return await self._at(path).copy_part(path, upload_id, number, source)
            except CopyRefusedError:
                pass
        async with _relay_slots(asyncio.get_running_loop()):
            end = source.start + source.length
            data, _ = await self.get(source.path, start=source.start, end=end, etag=source.version)
            if len(data) != source.length:
                raise changed(source.url)
            return await self.upload_part(path, upload_id, number, [data])

    async def inherited(self, stored: Stored, same_file: bool) -> Attributes:
        return await self._at(stored.path).inherited(stored, same_file)

    async def create_upload(self, path: str, attributes: Attributes) -> tuple[str, bool]:
        return await self._at(path).create_upload(path, attributes)

    async def upload_part(self, path: str, upload_id: str, number: int, body: Sequence[Buffer]) -> str:
        return await self._at(path).upload_part(path, upload_id, number, body)

    async def complete_upload(
        self, path: str, upload_id: str, receipts: Sequence[str], token: str, expect: str | None
    ) -> str:
        return await self._at(path).complete_upload(path, upload_id, receipts, token, expect)

    async def abort_upload(self, path: str, upload_id: str) -> None:
        await self._at(path).abort_upload(path, upload_id)

    async def uploads(self, prefix: str) -> list[OpenUpload]:
        return await self._at(prefix).uploads(prefix)

    async def empty_uploads(self, path: str, earliest: float, latest: float) -> list[str]:
        return await self._at(path).empty_uploads(path, earliest, latest)

    async def presign(self, path: str, seconds: int) -> str:
        return await self._at(path).presign(path, seconds)

    async def buckets(self, scheme: str = "") -> list[str]:
        return await self._at(scheme).buckets()

    async def create_bucket(self, bucket: str) -> None:
        await self._at(bucket).create_bucket(bucket)

    async def delete_bucket(self, bucket: str) -> None:
        await self._at(bucket).delete_bucket(bucket)
