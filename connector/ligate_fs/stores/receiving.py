"""Reading a response's body into memory that the caller has set aside."""

import asyncio

import aiohttp
from aiohttp.client_proto import ResponseHandler


async def receive(answer: aiohttp.ClientResponse, destination: memoryview) -> int:
    """Returns the body's length. A body that is too long does not fill the memory."""
    body, filled = answer.content, 0
    is_exact = answer.content_length == len(destination)
    while chunk := body.read_nowait() if is_exact else await body.readany():
        if filled + len(chunk) <= len(destination):
            destination[filled : filled + len(chunk)] = chunk
        filled += len(chunk)
    if not is_exact or filled == len(destination):
        return filled
    assert answer.connection and answer.connection.protocol is not None
    bypass = _Bypass(answer.connection.protocol, body, destination[filled:])
    try:
        await body.wait_eof()
    finally:
        bypass.end()
    return len(destination)


class _Bypass(asyncio.BufferedProtocol):
    """Borrows the connection for the rest of a body. aiohttp would copy each byte twice more, for twice the CPU time.

    Timeouts and lost connections stay with aiohttp's handler, which reports them through the body.
    """

    def __init__(self, handler: ResponseHandler, body: aiohttp.StreamReader, rest: memoryview) -> None:
        assert handler.transport
        self._handler, self._transport, self._body, self._rest = handler, handler.transport, body, rest
        self._transport.set_protocol(self)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._rest

    def buffer_updated(self, nbytes: int) -> None:
        self._rest = self._rest[nbytes:]
        if self._rest:
            self._handler.start_timeout()
        else:
            self.end()
            self._body.feed_eof()

    def connection_lost(self, exc: Exception | None) -> None:
        self._handler.connection_lost(exc)

    def end(self) -> None:
        """From now on nothing is written to the memory."""
        if self._rest is not _ENDED and not self._transport.is_closing():
            self._transport.set_protocol(self._handler)
        self._rest = _ENDED


_ENDED = memoryview(b"")
