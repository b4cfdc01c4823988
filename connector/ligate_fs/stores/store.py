"""What jobs and leases need of a place that holds objects: an S3 store or the local disk."""

import errno
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

from ligate_fs import paths
from ligate_fs.errors import StoreError
from ligate_fs.stores.settings import Settings

if TYPE_CHECKING:
    from ligate_fs.stores.s3.client import Client

Buffer = bytes | bytearray | memoryview

ABSENT = ""
"""As the `expect` of a write: nothing may be there yet. An ETag demands that version, and None accepts anything."""

WRITE_TOKEN = "x-amz-meta-ligate-write"
"""Names the write that made an object, so that the writer knows its own work when an answer was lost."""


class Stored(NamedTuple):
    """One object as the store has it. Listings give no headers."""

    path: str
    size: int
    etag: str
    mtime: float
    headers: Mapping[str, str] | None = None


def describe(path: str, headers: Mapping[str, str]) -> Stored:
    """The object that a HEAD or GET was answered from."""
    from email.utils import parsedate_to_datetime  # slow to import, and local work needs none

    if "etag" not in headers or "last-modified" not in headers:
        raise StoreError(errno.EIO, "the endpoint's answer has no ETag; is it an object store?", paths.to_url(path))
    size = headers.get("content-range", "").rpartition("/")[2] or headers.get("content-length", "0")
    modified = parsedate_to_datetime(headers["last-modified"]).timestamp()
    return Stored(path, int(size), headers["etag"].strip('"'), modified, headers)


class Page(NamedTuple):
    objects: list[Stored]
    directories: list[str]
    truncated: bool


class Store(Protocol):
    async def get(self, path: str) -> tuple[bytes, Stored]: ...

    async def put(self, path: str, body: Sequence[Buffer], *, expect: str | None = None) -> str: ...

    async def delete(self, doomed: Sequence[str]) -> None: ...

    def pages(self, prefix: str) -> AsyncIterator[Page]: ...

    async def abort_upload(self, path: str, upload_id: str) -> None: ...

    def now(self, stored: Stored) -> float:
        """The store's own time when it answered `get`, since this machine's clock may be wrong."""


async def list_objects(store: Store, prefix: str) -> list[Stored]:
    return [stored async for page in store.pages(prefix) for stored in page.objects]


_clients: dict[tuple[object, ...], "Client"] = {}
_IDENTITY = (
    "AWS_PROFILE",
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_REGION",
    "AWS_DEFAULT_REGION",
    "AWS_CONFIG_FILE",
    "AWS_SHARED_CREDENTIALS_FILE",
)


def client_for(settings: Settings) -> "Client":
    """Equal settings share connections and credentials within a process, and never across a fork."""
    key = (os.getpid(), settings, *map(os.environ.get, _IDENTITY))
    if (client := _clients.get(key)) is None:
        from ligate_fs.stores.s3.client import Client

        client = _clients.setdefault(key, Client(settings))
    return client


def store_for(path: str, settings: Settings) -> Store:
    if paths.is_local(path):
        from ligate_fs.stores.local import LocalStore

        return LocalStore()
    return client_for(settings)
