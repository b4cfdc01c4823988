"""The one place that sends requests, and the one retry policy."""

import asyncio
import base64
import hashlib
import random
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from urllib.parse import quote

import aiohttp
from yarl import URL

from ligate_fs.counters import count
from ligate_fs.errors import InputError, changed
from ligate_fs.paths import to_url
from ligate_fs.stores.receiving import receive
from ligate_fs.stores.s3 import tls
from ligate_fs.stores.s3.messages import EXPIRED_CODES, Failure, Request, Response, failure_of
from ligate_fs.stores.s3.signing import Address, Signer
from ligate_fs.stores.settings import Settings
from ligate_fs.stores.store import Buffer

_SLICE = 1 << 20
_SENT_AT_ONCE = 64 << 10
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 10.0
_ATTEMPTS_WHEN_UNREACHED = 4
_SLOW_READ_TIMEOUT = 900


class Sender:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._signer = Signer(settings)
        self._pools: dict[asyncio.AbstractEventLoop, tuple[aiohttp.ClientSession, asyncio.Semaphore, object]] = {}
        self._reached = False
        self._timeouts = [
            aiohttp.ClientTimeout(sock_connect=settings.connect_timeout, sock_read=seconds)
            for seconds in (settings.read_timeout, _SLOW_READ_TIMEOUT)
        ]

    def region(self, bucket: str) -> str:
        return self._signer.address(bucket).region

    async def presign(self, path: str, seconds: int) -> str:
        bucket, _, key = path.partition("/")
        address = self._signer.address(bucket)
        return await self._signer.presign(f"{address.url}/{quote(key)}", address.region, seconds)

    async def send(self, request: Request) -> Response:
        """Send until it succeeds or fails for good. Callers of requests that cannot be repeated check `repeated`."""
        bucket = request.path.partition("/")[0]
        if self._settings.requester_pays:
            request.headers["x-amz-request-payer"] = "requester"
        payload_hash = await self._digest(request, self._signer.address(bucket))
        started, attempt, renewed, moved = time.monotonic(), 0, False, False
        while True:
            attempt += 1
            address = self._signer.address(bucket)
            try:
                response = await self._exchange(request, address, payload_hash)
                failure = failure_of(request, response)
            except UnicodeEncodeError:
                raise InputError(f"{to_url(request.path)!a}: a name in a store must be valid UTF-8") from None
            except aiohttp.InvalidURL:
                raise InputError(f"{address.url} is not a valid endpoint and bucket") from None
            except (aiohttp.ClientError, TimeoutError, ConnectionError) as error:
                # aiohttp's errors for a garbled response would show the request's headers.
                cause = error.message if isinstance(error, aiohttp.ClientResponseError) else str(error)
                failure = Failure(0, "", f"no answer from {URL(address.url).origin()}: {cause or 'timed out'}")
            if failure is None:
                return response
            region = None if moved else await self._region_named(failure, address)
            if region and region != address.region:
                self._signer.move(bucket, region)
                moved = True
            elif not renewed and (failure.code in EXPIRED_CODES or (failure.status, request.method) == (400, "HEAD")):
                self._signer.forget_credentials(started)
                renewed = True
            elif failure.is_transient and attempt < self._attempts():
                request.repeated = True
                request.unanswered |= failure.status == 0 and self._reached
                await pause(attempt)
            else:
                effort = f" after {attempt} attempts in {time.monotonic() - started:.0f} s" if attempt > 1 else ""
                raise failure.to_error(request.operation, request.path, effort)

    async def _region_named(self, failure: Failure, address: Address) -> str | None:
        """Where a bucket is, if this failure says that it is elsewhere. A HEAD of the bucket always names the place."""
        if failure.is_redirect and not failure.region:
            with suppress(aiohttp.ClientError, TimeoutError):
                answer = await self._exchange(Request("HeadBucket", "HEAD", ""), address, hashlib.sha256().hexdigest())
                return answer.headers.get("x-amz-bucket-region")
        return failure.region if failure.is_redirect or failure.status == 400 else None

    def _attempts(self) -> int:
        """A mistyped endpoint should fail soon; a store that has answered before gets time to come back."""
        return self._settings.attempts if self._reached else min(self._settings.attempts, _ATTEMPTS_WHEN_UNREACHED)

    async def _digest(self, request: Request, address: Address) -> str:
        """Protect the body as botocore does: by Content-MD5 under TLS, and otherwise by signing its SHA-256."""
        # A bucket with Object Lock demands the MD5 of an empty object too.
        under_tls = bool(request.body or request.operation == "PutObject") and address.url.startswith("https")
        if under_tls or request.operation == "DeleteObjects":
            request.headers["content-md5"] = base64.b64encode(await _hash("md5", request.body)).decode()
        return "UNSIGNED-PAYLOAD" if under_tls else (await _hash("sha256", request.body)).hex()

    async def _exchange(self, request: Request, address: Address, payload_hash: str) -> Response:
        key = request.path.partition("/")[2]
        url = f"{address.url}/{quote(key)}" if key or address.url.count("/") == 2 else address.url
        if request.query:
            url += "?" + "&".join(f"{name}={quote(value, safe='')}" for name, value in request.query.items())
        size = sum(map(len, request.body))
        session, slots = await self._pool()
        # Sign only once a connection is free, or a long queue would outlast the signature.
        async with slots, asyncio.timeout(None) as stall:
            headers = await self._signer.sign(request.method, url, address, request.headers, payload_hash)
            body: bytes | AsyncIterator[memoryview] | None = None
            if size:
                body = (
                    b"".join(request.body)
                    if size <= _SENT_AT_ONCE
                    else _slices(request.body, stall, self._settings.read_timeout)
                )
                headers = {**headers, "content-length": str(size)}
            count(request.operation, written=size)
            async with session.request(
                request.method,
                URL(url, encoded=True),
                headers=headers,
                data=body,
                proxy=address.proxy,
                ssl=tls.context_for(self._signer.verify) if url.startswith("https") else True,
                allow_redirects=False,
                timeout=self._timeouts[request.slow],
            ) as answer:
                self._reached = True
                destination = (
                    request.destination(answer.headers) if request.destination and answer.status < 300 else None
                )
                if destination is not None:
                    count(read=(length := await receive(answer, destination)))
                    if length != len(destination):
                        raise changed(to_url(request.path))
                    return Response(answer.status, answer.headers, b"")
                content = await answer.read()
                count(read=len(content))
                return Response(answer.status, answer.headers, content)

    async def _pool(self) -> tuple[aiohttp.ClientSession, asyncio.Semaphore]:
        """Connections belong to one event loop, and close when that loop shuts down its generators."""
        loop = asyncio.get_running_loop()
        if loop not in self._pools:
            session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=12),
                cookie_jar=aiohttp.DummyCookieJar(),
                headers={"user-agent": "ligate", "accept-encoding": "identity"},
                skip_auto_headers=["content-type"],
                auto_decompress=False,
                read_bufsize=_SLICE,
                middlewares=[_without_retry],
            )
            closer = self._close_with_loop(loop, session)
            self._pools[loop] = session, asyncio.Semaphore(self._settings.connections), closer
            await anext(closer)
        return self._pools[loop][:2]

    async def _close_with_loop(
        self, loop: asyncio.AbstractEventLoop, session: aiohttp.ClientSession
    ) -> AsyncIterator[None]:
        try:
            yield
        finally:
            del self._pools[loop]
            await session.close()


async def _without_retry(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """On these errors aiohttp would silently repeat a PUT, and a conditional one would then clash with itself."""
    try:
        return await send(request)
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise aiohttp.ClientConnectionError(str(error)) from None


async def pause(attempt: int) -> None:
    await asyncio.sleep(min(_FIRST_PAUSE * 2 ** (attempt - 1), _LONGEST_PAUSE) * random.uniform(0.5, 1.5))


async def _hash(algorithm: str, body: Sequence[Buffer]) -> bytes:
    def digest() -> bytes:
        state = hashlib.new(algorithm, usedforsecurity=False)
        for buffer in body:
            state.update(buffer)
        return state.digest()

    return digest() if sum(map(len, body)) < _SLICE else await asyncio.to_thread(digest)


async def _slices(body: Sequence[Buffer], stall: asyncio.Timeout, seconds: float) -> AsyncIterator[memoryview]:
    """aiohttp's timeout starts only once the body is sent, so it would miss a store that stops reading."""
    for buffer in body:
        for start in range(0, len(buffer), _SLICE):
            stall.reschedule(asyncio.get_running_loop().time() + seconds)
            yield memoryview(buffer)[start : start + _SLICE]
    stall.reschedule(None)
