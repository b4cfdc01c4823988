"""aiohttp's connections, for the stores that bring none of their own."""

import asyncio
import os
import ssl
import urllib.request
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import cache

import aiohttp
from yarl import URL

from ligate_fs.errors import InputError
from ligate_fs.stores.settings import Settings
from ligate_fs.stores.transport import LOOPBACK, Headers, PerLoop, attempt

FAILURES = (aiohttp.ClientError, TimeoutError, ConnectionError)


class Pool:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._sessions = PerLoop(self._open)

    async def _open(self, closing: AsyncExitStack) -> tuple[aiohttp.ClientSession, asyncio.Semaphore]:
        settings = self._settings
        session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=_trust(settings.verify)),
            timeout=aiohttp.ClientTimeout(sock_connect=settings.connect_timeout, sock_read=settings.read_timeout),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"user-agent": "ligate", "accept-encoding": "identity"},
            auto_decompress=False,
            requote_redirect_url=False,  # A signature covers the URL as it is spelled.
        )
        return await closing.enter_async_context(session), asyncio.Semaphore(settings.connections)

    @asynccontextmanager
    async def request(
        self, operation: str, path: str, method: str, url: str, headers: Headers
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """One attempt."""
        session, slots = await self._sessions.get()
        target = URL(url, encoded=True)
        async with slots:
            with attempt(operation, path):
                proxy = _proxy(target.scheme, target.host or "")
                async with session.request(method, target, headers=headers, proxy=proxy) as response:
                    yield response


def _trust(verify: bool | str | None) -> ssl.SSLContext | bool:
    bundle = os.environ.get("REQUESTS_CA_BUNDLE") if verify is None else verify
    try:
        return ssl.create_default_context(cafile=bundle) if isinstance(bundle, str) else bundle is not False
    except OSError as error:
        raise InputError(f"{bundle}: cannot read these trusted certificates: {error.strerror}") from None


@cache
def _proxy(scheme: str, host: str) -> str | None:
    """aiohttp would look it up in a thread for every request."""
    return None if host in LOOPBACK or urllib.request.proxy_bypass(host) else urllib.request.getproxies().get(scheme)
