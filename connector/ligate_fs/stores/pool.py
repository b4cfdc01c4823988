"""aiohttp's connections, for web servers and the fast paths."""

import os
import ssl
import urllib.request
from collections.abc import Sequence
from contextlib import AsyncExitStack
from functools import cache
from typing import Any

import aiohttp
from yarl import URL

from ligate_fs.errors import InputError
from ligate_fs.stores.settings import Settings
from ligate_fs.stores.store import Buffer
from ligate_fs.stores.transport import LOOPBACK, Headers, PerLoop, sending

FAILURES = (aiohttp.ClientError, TimeoutError, ConnectionError)


class Pool:
    def __init__(self, settings: Settings, verify: bool | str | None, *, follows_redirects: bool = False) -> None:
        self._settings, self._verify, self._follows_redirects = settings, verify, follows_redirects
        self._sessions = PerLoop(self._open)

    async def _open(self, closing: AsyncExitStack) -> aiohttp.ClientSession:
        settings = self._settings
        session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=settings.connections, ssl=_trust(self._verify), keepalive_timeout=12),
            timeout=aiohttp.ClientTimeout(sock_connect=settings.connect_timeout, sock_read=settings.read_timeout),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"user-agent": "ligate", "accept-encoding": "identity"},
            skip_auto_headers=["content-type"],
            auto_decompress=False,
            read_bufsize=1 << 20,
            requote_redirect_url=False,  # A signature covers the URL as it is spelled.
        )
        return await closing.enter_async_context(session)

    async def send(
        self, method: str, url: str, headers: Headers, body: Sequence[Buffer] | None = None
    ) -> aiohttp.ClientResponse:
        """One attempt. The caller reads the response to its end, or closes it."""
        session, target = await self._sessions.get(), URL(url, encoded=True)
        options: dict[str, Any] = {
            "headers": headers,
            "allow_redirects": self._follows_redirects,
            "proxy": _proxy(target.scheme, target.raw_host),
        }
        if body is None:
            return await session.request(method, target, **options)
        async with sending(body, self._settings.read_timeout) as data:
            return await session.request(method, target, data=data, **options)


def _trust(verify: bool | str | None) -> ssl.SSLContext | bool:
    bundle = os.environ.get("REQUESTS_CA_BUNDLE") if verify is None else verify
    try:
        return ssl.create_default_context(cafile=bundle) if isinstance(bundle, str) else bundle is not False
    except OSError as error:
        raise InputError(f"{bundle}: cannot read these trusted certificates: {error.strerror}") from None


@cache
def _proxy(scheme: str, host: str | None) -> str | None:
    """aiohttp would look it up in a thread for every request."""
    return (
        None
        if not host or host in LOOPBACK or urllib.request.proxy_bypass(host)
        else urllib.request.getproxies().get(scheme)
    )
