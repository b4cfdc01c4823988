"""aiobotocore's connections, through which every attempt at a request passes, the fast path's too."""

import asyncio
import copy
import io
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import aiohttp
from aiobotocore.httpsession import AIOHTTPSession
from botocore.exceptions import ConnectionClosedError, ReadTimeoutError

from ligate_fs.stores.store import Buffer
from ligate_fs.stores.transport import SENT_AT_ONCE, Answer, Destination, Slices, attempt, log_retry, read_answer

_SLOW_OPERATIONS = ("CopyObject", "UploadPartCopy", "CompleteMultipartUpload")
_SLOW_READ_TIMEOUT = 900


@dataclass(slots=True)
class Call:
    """One operation, over all its attempts. `parameters` are boto3's, without the bucket, the key and the body."""

    operation: str
    path: str
    parameters: dict[str, Any] = field(default_factory=dict)
    body: Sequence[Buffer] | None = None
    destination: Destination = None
    is_rehearsal: bool = False
    """The request is not sent, but raised as Rehearsed."""
    attempts: int = 0
    was_heard: bool = False
    """An answer began to arrive, so the endpoint exists."""
    unanswered: bool = False
    """An attempt got no answer, so it may have taken effect."""
    outcome: Answer | Exception | None = None


current_call: ContextVar[Call] = ContextVar("current_call")


class Rehearsed(Exception):
    def __init__(self, connections: "Connections", request: Any) -> None:
        self.connections, self.request = connections, request


class Connections(AIOHTTPSession):
    """Adds what the library lacks: a timeout on sending, and a body that is read while a failure is still retried."""

    def __init__(self, *, timeout: tuple[float, float], **options: Any) -> None:
        super().__init__(timeout=timeout, **options)
        self._stall_seconds = timeout[1]

    async def send(self, request: Any) -> Any:
        call = current_call.get()
        if call.is_rehearsal:
            raise Rehearsed(self, request)
        request = copy.copy(request)
        if call.body is not None and request.method == "HEAD":  # the library asks a bucket for its region
            call = Call("HeadBucket", call.path)
        return await self.exchange(call, request)

    async def exchange(self, call: Call, request: Any) -> Any:
        if call.attempts:
            last = call.outcome
            log_retry(call.operation, call.path, f"HTTP {last.status}" if isinstance(last, Answer) else last)
        call.attempts += 1
        try:
            return await self._exchange(call, request)
        except TimeoutError as error:
            failure = ReadTimeoutError(endpoint_url=request.url, error=error)
        except (aiohttp.ClientError, ConnectionError) as error:
            failure = ConnectionClosedError(endpoint_url=request.url, error=error)
        except Exception as error:
            failure = error
        call.outcome, call.unanswered = failure, True
        raise failure

    async def _exchange(self, call: Call, request: Any) -> Any:
        size = sum(map(len, call.body or ()))
        request.stream_output = True
        request.context = {"read_timeout": _SLOW_READ_TIMEOUT} if call.operation in _SLOW_OPERATIONS else None
        with attempt(call.operation, call.path, size):
            # The timeout runs from the start, since aiohttp would wait for ever for a 100 Continue.
            async with asyncio.timeout(self._stall_seconds if size > SENT_AT_ONCE else None) as stall:
                if size <= SENT_AT_ONCE:
                    request.headers.pop("Expect", None)
                if call.body is not None and isinstance(request.body, io.BytesIO | None):
                    small = size <= SENT_AT_ONCE
                    request.body = b"".join(call.body) if small else Slices(call.body, stall, self._stall_seconds)
                elif size > SENT_AT_ONCE:  # the library has wrapped it, to append a checksum
                    stall.reschedule(None)
                response = await super().send(request)
            call.was_heard = True
            is_own = request.method != "HEAD"
            call.outcome = await read_answer(response.raw, call.path, call.destination if is_own else None)
        return response
