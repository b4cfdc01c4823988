"""One operation's record, and aiobotocore's connections, through which each of the library's attempts passes."""

import copy
import io
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import aiohttp
from aiobotocore.httpsession import AIOHTTPSession
from botocore.exceptions import ConnectionClosedError, ReadTimeoutError

from ligate_fs.stores.store import Buffer
from ligate_fs.stores.transport import SENT_AT_ONCE, Answer, Destination, attempt, log_retry, read_answer, sending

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

    def attempt(self) -> AbstractContextManager[None]:
        if self.attempts:
            last = self.outcome
            log_retry(
                self.operation, self.path, f"HTTP {last.status}" if isinstance(last, Answer) else type(last).__name__
            )
        self.attempts += 1
        return attempt(self.operation, self.path, sum(map(len, self.body)) if self.body else 0)


current_call: ContextVar[Call] = ContextVar("current_call")


class Rehearsed(Exception):
    """Carries the request that the library would have sent."""


class Connections(AIOHTTPSession):
    """Adds what the library lacks: a timeout on sending, and a body that is read while a failure is still retried."""

    def __init__(self, *, timeout: tuple[float, float], **options: Any) -> None:
        super().__init__(timeout=timeout, **options)
        self._stall_seconds = timeout[1]

    async def send(self, request: Any) -> Any:
        call = current_call.get()
        if call.is_rehearsal:
            raise Rehearsed(request)
        if request.method == "HEAD" and call.operation != "HeadObject":  # The library asks a bucket for its region.
            call = Call("HeadBucket", call.path)
        try:
            with call.attempt():
                return await self._exchange(call, copy.copy(request))
        except TimeoutError as error:
            failure = ReadTimeoutError(endpoint_url=request.url, error=error)
        except (aiohttp.ClientError, ConnectionError) as error:
            failure = ConnectionClosedError(endpoint_url=request.url, error=error)
        except Exception as error:
            failure = error
        call.outcome, call.unanswered = failure, True
        raise failure

    async def _exchange(self, call: Call, request: Any) -> Any:
        request.stream_output = True
        request.context = {"read_timeout": _SLOW_READ_TIMEOUT} if call.operation in _SLOW_OPERATIONS else None
        if sum(map(len, call.body or ())) <= SENT_AT_ONCE:
            request.headers.pop("Expect", None)  # It would cost a round trip, and save nothing.
        # The library wraps a body to which it appends a checksum.
        is_plain = isinstance(request.body, io.BytesIO)
        async with (
            sending(call.body, self._stall_seconds)
            if call.body and is_plain
            else nullcontext(request.body) as request.body
        ):
            response = await super().send(request)
        call.was_heard = True
        call.outcome = await read_answer(response.raw, call.path, call.destination)
        return response
