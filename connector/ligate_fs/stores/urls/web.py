"""Files on web servers, presigned URLs among them.

A file is read by ranges if its server honours them and tells versions apart. Otherwise each process downloads it once,
and its checksum is its version.
"""

import asyncio
import errno
import hashlib
import os
import random
import string
import tempfile
from collections.abc import Awaitable, Callable
from typing import IO, TypeVar
from urllib.parse import quote

import aiohttp

from ligate_fs import paths
from ligate_fs.counters import count
from ligate_fs.errors import InputError, StoreError, changed, path_error
from ligate_fs.stores.pool import FAILURES, Pool
from ligate_fs.stores.settings import Settings
from ligate_fs.stores.store import Into, Stored, deliver
from ligate_fs.stores.transport import (
    Answer,
    Destination,
    Headers,
    RangedStore,
    attempt,
    http_time,
    log_retry,
    read_answer,
    size_in,
)

T = TypeVar("T")

LARGEST_DOWNLOAD = 4 << 30
"""Enough for a human reference. Every worker would keep a copy of a larger file."""
FIRST_PAUSE = 0.25
_ATTEMPTS, _ATTEMPTS_WHEN_UNREACHED = 8, 3
_PASSING = (408, 429, 500, 502, 503, 504)
_CHECKSUM, _FIRST_BYTE = "sha256-", "bytes=0-0"


class _NeedsDownload(Exception):
    pass


class WebStore(RangedStore):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._pool = Pool(settings, settings.verify, follows_redirects=True)
        self._downloads: dict[tuple[str, str], tuple[IO[bytes], Stored]] = {}
        self._downloading: dict[tuple[asyncio.AbstractEventLoop, str], asyncio.Lock] = {}

    async def head(self, path: str) -> Stored | None:
        """A presigned URL is valid for GET alone."""
        try:
            return (await self.get(path, end=1))[1]
        except FileNotFoundError:
            return None

    async def get(
        self, path: str, *, start: int = 0, end: int | None = None, etag: str | None = None, into: Into = None
    ) -> tuple[bytes, Stored]:
        if not (etag or "").startswith(_CHECKSUM) and (path, etag) not in self._downloads:
            try:
                return await super().get(path, start=start, end=end, etag=etag or await self._version(path), into=into)
            except _NeedsDownload:
                pass
        async with self._downloading.setdefault((asyncio.get_running_loop(), path), asyncio.Lock()):
            file, stored = self._downloads.get((path, etag or "")) or await self._download(path, etag)
        return deliver(await asyncio.to_thread(_read, file, range(stored.size)[start:end]), stored, into)

    async def _version(self, path: str) -> str:
        """A time in whole seconds tells versions apart only once that second is over."""
        for pause in (0, 1):
            await asyncio.sleep(pause)
            answer = await self._fetch(path, _FIRST_BYTE, None, None)
            headers = answer.headers
            if answer.status == 416:
                break
            modified = http_time(headers.get("last-modified"))
            if headers.get("etag", "").startswith('"') or 0 < modified < http_time(headers.get("date")):
                return self._describe(path, headers).etag
            if not modified:
                break
        raise _NeedsDownload

    def _describe(self, path: str, headers: Headers) -> Stored:
        size, modified = size_in(headers), http_time(headers.get("last-modified"))
        tag = headers.get("etag", "")
        # Mirrors behind one name may differ in their times, though their ETags agree.
        version = f"{tag[1:-1]}-{size:x}" if tag.startswith('"') else f"{tag}{int(modified):x}-{size:x}"
        return Stored(path, size, version, modified, {"ContentType": headers.get("content-type")})

    async def _fetch(self, path: str, byte_range: str | None, etag: str | None, destination: Destination) -> Answer:
        async def read(response: aiohttp.ClientResponse) -> Answer:
            if response.status != 416 and not response.headers.get("content-range", "*")[-1].isdigit():
                raise _NeedsDownload
            return await read_answer(response, path, destination)

        return await self._request(path, {"range": byte_range or "bytes=0-"}, read)

    async def _download(self, path: str, etag: str | None) -> tuple[IO[bytes], Stored]:
        async def read(response: aiohttp.ClientResponse) -> tuple[IO[bytes], Stored]:
            file, checksum = tempfile.TemporaryFile(), hashlib.sha256()  # noqa: SIM115
            async for chunk in response.content.iter_any():
                if max(response.content_length or 0, file.tell()) > LARGEST_DOWNLOAD:
                    raise InputError(
                        f"{paths.shown(path)}: its server ignores Range requests, or gives no ETag or date, and it is "
                        f"larger than {LARGEST_DOWNLOAD >> 30} GiB; copy it to a disk or a bucket first"
                    )
                file.write(chunk)
                checksum.update(chunk)
                count(read=len(chunk))
            file.flush()
            stored = self._describe(path, response.headers)._replace(size=file.tell())
            # A cache may ignore Range only now and then, for a file that was opened by its ETag.
            return file, stored if etag == stored.etag else stored._replace(etag=_CHECKSUM + checksum.hexdigest())

        file, stored = await self._request(path, {}, read)
        if etag not in (None, stored.etag):
            raise changed(paths.shown(path))
        return self._downloads.setdefault((path, stored.etag), (file, stored))

    async def _request(self, path: str, headers: Headers, read: Callable[[aiohttp.ClientResponse], Awaitable[T]]) -> T:
        url, target, attempts = paths.shown(path), quote(path, safe=string.punctuation), 0
        reached = headers.get("range") != _FIRST_BYTE  # Any other request follows that one.
        while True:
            try:
                with attempt("GetObject", path):
                    async with await self._pool.send("GET", target, headers) as response:
                        reached = True
                        if response.status in (200, 206) or (response.status == 416 and headers):
                            return await read(response)
                cause = f"HTTP {response.status} {response.reason}"
                if response.status not in _PASSING:
                    raise _refusal(url, response.status, cause)
            except (aiohttp.InvalidURL, aiohttp.TooManyRedirects) as error:
                raise InputError(f"{url}: it cannot be fetched ({type(error).__name__})") from None
            except FAILURES as error:
                cause = getattr(error, "message", None) or str(error) or "timed out"
            attempts += 1
            if attempts >= (self.settings.max_attempts or (_ATTEMPTS if reached else _ATTEMPTS_WHEN_UNREACHED)):
                raise StoreError(errno.EIO, f"GET failed after {attempts} attempts ({cause})", url)
            log_retry("GET", path, cause)
            await asyncio.sleep(FIRST_PAUSE * 2 ** (attempts - 1) * random.uniform(0.5, 1.5))


def _read(file: IO[bytes], wanted: range) -> bytes:
    """One read of the system's stops at 2 GiB."""
    step = 1 << 30
    return b"".join(os.pread(file.fileno(), min(step, wanted.stop - at), at) for at in wanted[::step])


def _refusal(url: str, status: int, cause: str) -> OSError:
    if status in (404, 410):
        return path_error(errno.ENOENT, url)
    if status in (400, 401, 403):
        return path_error(errno.EACCES, url, f"the server refused it ({cause}); a signed URL may have expired")
    return StoreError(errno.EIO, f"GET failed ({cause})", url)
