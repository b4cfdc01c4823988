"""The interface of a place that holds files: an object store, the local disk or a web server."""

import errno
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from typing import Any, NamedTuple

from ligate_fs import paths
from ligate_fs.errors import changed, path_error
from ligate_fs.stores.rules import DISK_RULES, Rules
from ligate_fs.stores.settings import Settings

Buffer = bytes | bytearray | memoryview

Attributes = Mapping[str, Any]
"""What an object has beside its bytes, under the names that s3fs's callers know: ContentType, Metadata and so on."""

ABSENT = ""
"""As the `expect` of a write: nothing may be there yet. An ETag demands that version, and None accepts anything."""

_TOKEN = "ligate-write"


def with_token(attributes: Attributes | None, token: str) -> Attributes:
    """A token names the write that made an object, so that the writer knows its own work when an answer was lost."""
    return {**(attributes or {}), "Metadata": {**(attributes or {}).get("Metadata", {}), _TOKEN: token}}


def token_in(attributes: Attributes | None) -> str:
    return str((attributes or {}).get("Metadata", {}).get(_TOKEN, ""))


class Stored(NamedTuple):
    """One version of an object. Its `etag` is opaque: a copy's may differ. Listings give no attributes."""

    path: str
    size: int
    etag: str
    mtime: float
    attributes: Attributes | None = None
    storage_class: str = "STANDARD"

    def has_token(self, token: str) -> bool:
        return bool(token) and token_in(self.attributes) == token


class Page(NamedTuple):
    objects: list[Stored]
    directories: list[str]
    truncated: bool


class OpenUpload(NamedTuple):
    path: str
    id: str
    begun: float


class Piece(NamedTuple):
    """`length` bytes from `start` of one version of an object or file."""

    url: str
    version: str
    start: int
    length: int

    @classmethod
    def whole(cls, stored: Stored) -> "Piece":
        return cls(paths.to_url(stored.path), stored.etag, 0, stored.size)

    @property
    def path(self) -> str:
        return self.url[5:] if self.url.startswith("s3://") else paths.from_url(self.url)

    def cut(self, start: int, length: int) -> "Piece":
        """A range of this piece, counted from its own start."""
        return Piece(self.url, self.version, self.start + start, length)

    def split(self, size: int) -> list["Piece"]:
        return [self.cut(at, min(size, self.length - at)) for at in range(0, self.length, size)]


Into = Callable[[Stored], memoryview | None] | None
"""Given the version that is being read, the memory that the bytes go into, if any. A retry calls it again."""


class Store(ABC):
    """Every store can be read. What else it cannot do raises an OSError that says so.

    Failures are OSErrors that name the URL: FileNotFoundError, PermissionError, FileChangedError for a version that is
    gone, FileExistsError for a write that expected ABSENT, and otherwise StoreError. Retries have been made by then.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def rules(self, path: str) -> Rules:
        return DISK_RULES

    def now(self, stored: Stored) -> float:
        """The store's own time when it answered `head` or `get`, since this machine's clock may be wrong."""
        return (stored.attributes or {}).get("Date") or time.time()

    def new_attributes(self, path: str, given: Attributes | None) -> Attributes:
        """What a new object gets from the storage options and from its writer."""
        common, given = self.settings.attributes, given or {}
        merged = {**common, **given, "Metadata": {**common.get("Metadata", {}), **given.get("Metadata", {})}}
        if f"/{paths.HIDDEN}/" in path or paths.MARK in path:
            # A record or staged part must not be archived or locked: it is read back and deleted within hours.
            return {
                name: value for name, value in merged.items() if not name.startswith(("StorageClass", "ObjectLock"))
            }
        return merged

    @abstractmethod
    async def head(self, path: str) -> Stored | None: ...

    @abstractmethod
    async def get(
        self, path: str, *, start: int = 0, end: int | None = None, etag: str | None = None, into: Into = None
    ) -> tuple[bytes, Stored]:
        """A range that is not empty, of the version `etag` or else the latest. Like a slice, it stops at the end.

        Bytes that go `into` memory are not returned. If they do not fill it exactly, the file has changed.
        """

    def pages(
        self, prefix: str, *, shallow: bool = False, after: str | None = None, limit: int | None = None
    ) -> AsyncGenerator[Page, None]:
        """Objects whose paths start with `prefix` and sort after `after`, with at most `limit` on a page.

        A `shallow` listing gives the directories directly under the prefix in place of what is in them.
        """
        raise _unable(prefix, "be listed")

    async def put(
        self, path: str, body: Sequence[Buffer], *, expect: str | None = None, attributes: Attributes | None = None
    ) -> str:
        """Write a whole object, all at once or not at all, and return its ETag."""
        raise _unable(path)

    async def delete(self, doomed: Sequence[str]) -> None:
        """Missing objects count as deleted."""
        if doomed:
            raise _unable(doomed[0])

    def can_copy(self, source: Piece, path: str) -> bool:
        """Whether the store itself can make a part of `path` out of these bytes."""
        return False

    async def copy(
        self, source: Piece, path: str, *, exclusive: bool = False, attributes: Attributes | None = None
    ) -> str:
        """Copy a whole object of at most `max_part` bytes. It keeps its attributes unless others are given."""
        raise _unable(path)

    async def inherited(self, stored: Stored, same_file: bool) -> Attributes:
        """The attributes that a rewrite or copy of this object keeps. It needs the answer of `head` or `get`.

        Encryption and storage class are the destination's business, unless the result is the `same_file`.
        """
        old = stored.attributes or {}
        metadata = {name: text for name, text in old.get("Metadata", {}).items() if not name.startswith("ligate-")}
        kept = {name: value for name, value in old.items() if name.startswith(("Content", "Cache"))}
        if same_file and "StorageClass" in old.keys() - self.settings.attributes.keys():
            kept["StorageClass"] = old["StorageClass"]
        return kept | {"Metadata": metadata}

    async def create_upload(self, path: str, attributes: Attributes) -> tuple[str, bool]:
        """Begin an object in parts. Returns the upload's id, and whether a lost attempt may have begun another."""
        raise _unable(path)

    async def upload_part(self, path: str, upload_id: str, number: int, body: Sequence[Buffer]) -> str:
        """Returns a receipt, which is nearly always the part's MD5. Attempts that overlap must send the same bytes."""
        raise _unable(path)

    async def copy_part(self, path: str, upload_id: str, number: int, source: Piece) -> str:
        """Returns a receipt."""
        raise _unable(path)

    async def complete_upload(
        self, path: str, upload_id: str, receipts: Sequence[str], token: str, expect: str | None
    ) -> str:
        """Publish parts 1..n, and return the ETag. Raises NoSuchUploadError if the upload was aborted or defeated.

        `token` is the one that the upload was created with. Completing it a second time succeeds.
        """
        raise _unable(path)

    async def abort_upload(self, path: str, upload_id: str) -> None:  # noqa: B027
        """Free the parts. An upload that is already gone counts as aborted."""

    async def uploads(self, prefix: str) -> list[OpenUpload]:
        """The unfinished uploads to paths that start with `prefix`, where the store keeps a list of them."""
        return []

    async def empty_uploads(self, path: str, earliest: float, latest: float) -> list[str]:
        """The ids of uploads to exactly this path that began between these times and have no parts."""
        return []

    async def presign(self, path: str, seconds: int) -> str:
        """A URL from which anybody can read the object for this long."""
        raise _unable(path, "be signed")

    async def buckets(self, scheme: str = "") -> list[str]:
        """The paths of the caller's buckets: on S3, or with `paths.GCS` on Google Cloud Storage."""
        return []

    async def create_bucket(self, bucket: str) -> None:
        raise _unable(bucket)

    async def delete_bucket(self, bucket: str) -> None:
        raise _unable(bucket)


def _unable(path: str, action: str = "be written") -> OSError:
    return path_error(errno.EROFS, paths.to_url(path), f"such a URL cannot {action}; use a local, s3:// or gs:// path")


def deliver(data: bytes, stored: Stored, into: Into) -> tuple[bytes, Stored]:
    """What `get` returns, for a store that has the bytes at hand."""
    if (memory := into(stored) if into else None) is None:
        return data, stored
    if len(memory) != len(data):
        raise changed(paths.to_url(stored.path))
    memory[:] = data
    return b"", stored


async def list_objects(store: Store, prefix: str) -> list[Stored]:
    return [stored async for page in store.pages(prefix) for stored in page.objects]
