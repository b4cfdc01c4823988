"""What the stores that speak HTTP share: sending and receiving bodies, reading by ranges, and logging requests."""

import asyncio
import errno
import hashlib
import logging
import secrets
import time
from abc import abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from email.utils import parsedate_to_datetime
from functools import lru_cache
from typing import Generic, NamedTuple, TypeVar

import aiohttp

from ligate_fs import paths
from ligate_fs.counters import count
from ligate_fs.errors import changed, path_error, redact
from ligate_fs.stores.receiving import receive
from ligate_fs.stores.store import Attributes, Buffer, Into, Piece, Store, Stored, deliver, token_in, with_token

T = TypeVar("T")

Headers = Mapping[str, str]
Destination = Callable[[Headers], memoryview | None] | None
"""Given the headers of a successful response, the memory that its body goes into, if any."""

LOOPBACK = ("localhost", "127.0.0.1", "::1")
"""These hosts are never reached through a proxy, whose loopback is not this machine's."""
SLOW_SECONDS = 5.0
SENT_AT_ONCE = 64 << 10
"""A body of this size fits a socket's buffer, so sending it cannot stall."""
_SLICE = 1 << 20

log = logging.getLogger(__name__)


class Answer(NamedTuple):
    status: int
    headers: Headers
    body: bytes


class PerLoop(Generic[T]):
    """Connections belong to one event loop. They open on first use, and close when it shuts down its generators."""

    def __init__(self, opener: Callable[[AsyncExitStack], Awaitable[T]]) -> None:
        self._opener = opener
        self._open: dict[asyncio.AbstractEventLoop, tuple[T, object]] = {}
        self._locks: dict[asyncio.AbstractEventLoop, asyncio.Lock] = {}

    async def get(self) -> T:
        loop = asyncio.get_running_loop()
        if loop not in self._open:
            async with self._locks.setdefault(loop, asyncio.Lock()):
                if loop not in self._open:
                    holder = self._hold(loop)
                    self._open[loop] = await anext(holder), holder
        return self._open[loop][0]

    async def _hold(self, loop: asyncio.AbstractEventLoop) -> AsyncIterator[T]:
        async with AsyncExitStack() as closing:
            value = await self._opener(closing)
            try:
                yield value
            finally:
                del self._open[loop], self._locks[loop]


@contextmanager
def attempt(operation: str, path: str, written: int = 0) -> Iterator[None]:
    """Counts one request, and logs it if it is slow."""
    count(operation, written=written)
    started = time.monotonic()
    try:
        yield
    finally:
        if (seconds := time.monotonic() - started) >= SLOW_SECONDS:
            log.info("%s of %s took %.0f s", operation, paths.shown(paths.to_url(path)), seconds)


def log_retry(operation: str, path: str, cause: object) -> None:
    log.info("%s of %s is repeated after %s", operation, paths.shown(paths.to_url(path)), redact(str(cause)))


@asynccontextmanager
async def sending(body: Sequence[Buffer], seconds: float) -> AsyncIterator["bytes | _Slices"]:
    """The body as aiohttp takes it. The block times out if the other side stops reading, or never says Continue."""
    if sum(map(len, body)) <= SENT_AT_ONCE:
        yield b"".join(body)
    else:
        async with asyncio.timeout(seconds) as stall:
            yield _Slices(body, stall, seconds)


class _Slices:
    """aiohttp's own timeout starts only once the body is sent. It may send it twice, so this is no generator."""

    def __init__(self, body: Sequence[Buffer], stall: asyncio.Timeout, seconds: float) -> None:
        self._body, self._stall, self._seconds = body, stall, seconds

    async def __aiter__(self) -> AsyncIterator[memoryview]:
        for buffer in self._body:
            for start in range(0, len(buffer), _SLICE):
                self._stall.reschedule(asyncio.get_running_loop().time() + self._seconds)
                yield memoryview(buffer)[start : start + _SLICE]
        self._stall.reschedule(None)


async def digest(algorithm: str, body: Sequence[Buffer]) -> bytes:
    def compute() -> bytes:
        state = hashlib.new(algorithm, usedforsecurity=False)
        for buffer in body:
            state.update(buffer)
        return state.digest()

    return compute() if sum(map(len, body)) < _SLICE else await asyncio.to_thread(compute)


async def read_answer(response: aiohttp.ClientResponse, path: str, destination: Destination = None) -> Answer:
    try:
        memory = destination(response.headers) if destination and response.status < 300 else None
        if memory is None:
            body = await response.read()
            count(read=len(body))
            return Answer(response.status, response.headers, body)
        count(read=(length := await receive(response, memory)))
        if length != len(memory):
            raise changed(paths.to_url(path))
        return Answer(response.status, response.headers, b"")
    except BaseException:
        response.close()
        raise


@lru_cache(maxsize=256)
def http_time(text: str | None) -> float:
    try:
        return parsedate_to_datetime(text or "").timestamp()
    except ValueError:
        return 0.0


def size_in(headers: Headers) -> int:
    """Of the whole file, whether or not the answer holds all of it."""
    return int(headers.get("content-range", "").rpartition("/")[2] or headers.get("content-length", "0"))


class RangedStore(Store):
    """A store that is read with HTTP's Range header. A server may ignore the pin, so the version is checked here."""

    @abstractmethod
    async def _fetch(self, path: str, byte_range: str | None, etag: str | None, destination: Destination) -> Answer:
        """The answer to a GET, if it is a success or a 416."""

    @abstractmethod
    def _describe(self, path: str, headers: Headers) -> Stored: ...

    async def _check_unchanged(self, source: Piece) -> None:
        if (stored := await self.head(source.path)) is None:
            raise path_error(errno.ENOENT, source.url)
        if stored.etag != source.version:
            raise changed(source.url)

    def _attributes_to_put(self, path: str, given: Attributes | None, expect: str | None) -> Attributes:
        """A repeat of a conditional write that worked fails, so such a write needs a token."""
        attributes = self.new_attributes(path, given)
        return attributes if expect is None or token_in(attributes) else with_token(attributes, secrets.token_hex(12))

    async def get(
        self, path: str, *, start: int = 0, end: int | None = None, etag: str | None = None, into: Into = None
    ) -> tuple[bytes, Stored]:
        stored, placed = None, False

        def destination(headers: Headers) -> memoryview | None:
            nonlocal stored, placed
            stored = self._describe(path, headers)
            sent = headers.get("content-range")
            if etag not in (None, stored.etag) or (sent and not sent.startswith(f"bytes {start}-")):
                raise changed(paths.to_url(path))
            memory = into(stored) if into and sent else None
            placed = memory is not None
            return memory

        byte_range = f"bytes={start}-{'' if end is None else end - 1}" if start or end else None
        answer = await self._fetch(path, byte_range, etag, destination)
        if answer.status == 416 or stored is None:
            stored = await self.head(path)
            if stored is None or stored.size > start or etag not in (None, stored.etag):
                raise changed(paths.to_url(path))
            return deliver(b"", stored, into)
        if "content-range" not in answer.headers:
            return deliver(answer.body[start:end], stored, into)
        if not placed and len(answer.body) != len(range(stored.size)[start:end]):
            raise changed(paths.to_url(path))
        return answer.body, stored
