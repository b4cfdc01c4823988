"""Carrying out one S3 operation on aiobotocore, with the fast path tried first where it applies."""

import asyncio
import base64
import errno
import hashlib
import random
from collections.abc import Awaitable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from botocore import exceptions, handlers, xform_name
from botocore.parsers import ResponseParserError

from ligate_fs import paths
from ligate_fs.errors import InputError, StoreError, path_error
from ligate_fs.stores.pool import Pool
from ligate_fs.stores.s3 import answers, configuration, fast_path
from ligate_fs.stores.s3.connection import Call, Connections, Rehearsed, current_call
from ligate_fs.stores.settings import Settings
from ligate_fs.stores.transport import Answer, PerLoop, digest, log_retry

_ATTEMPTS_WHEN_UNREACHED = 3
_CREDENTIAL_PAUSES = (0.2, 1.0)
_UNAVAILABLE = (exceptions.NoCredentialsError, exceptions.CredentialRetrievalError, exceptions.MetadataRetrievalError)
_NO_CREDENTIALS = (
    "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or choose a profile with --profile; "
    "for a public bucket, use --no-sign-request, or anon=True in Python"
)


@dataclass
class _Client:
    boto: Any
    credentials: Any
    routes: dict[str, fast_path.Route | None] = field(default_factory=dict)


@dataclass
class _LoopState:
    slots: asyncio.Semaphore
    clients: AsyncExitStack
    opening: asyncio.Lock = field(default_factory=asyncio.Lock)
    client: _Client | None = None


class Library:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._session = settings, configuration.new_session(settings)
        self._endpoint = configuration.endpoint_of(settings, self._session)
        self.rules = configuration.rules_of(settings, self._endpoint)
        self._attempts = configuration.attempts_of(settings, self._session)
        self._is_encrypted = self._endpoint.startswith("https") if self._endpoint else settings.use_ssl
        self._reached = False
        self._pool = Pool(settings, configuration.certificates_of(settings, self._session, self._endpoint))
        self._states = PerLoop(self._new_state)
        self._common = configuration.common_parameters(settings)

    async def _new_state(self, clients: AsyncExitStack) -> _LoopState:
        return _LoopState(asyncio.Semaphore(self._settings.connections), clients)

    async def _client(self, state: _LoopState) -> _Client:
        async with state.opening:
            if state.client is None:
                settings, session = self._settings, self._session
                credentials = None if settings.anonymous else await _asking(session.get_credentials())
                if credentials is None and not settings.anonymous:
                    raise exceptions.NoCredentialsError
                arguments = configuration.client_arguments(settings, session, self._endpoint, Connections)
                boto = await state.clients.enter_async_context(session.create_client("s3", **arguments))
                # Ceph's tenants have buckets with a colon in their names.
                boto.meta.events.unregister("before-parameter-build.s3", handlers.validate_bucket_name)
                boto.meta.events.register_first("needs-retry.s3", self._overrule_retry)
                boto.meta.events.register("before-sign.s3.DeleteObjects", _use_md5)
                boto.meta.events.register("before-sign.s3.CopyObject", self._rename_condition)
                state.client = _Client(boto, credentials)
            return state.client

    async def call(self, call: Call) -> dict[str, Any]:
        """The library's parsed answer. The fast path's operations leave theirs in `call.outcome` instead."""
        state = await self._states.get()
        pauses, moved = iter(_CREDENTIAL_PAUSES), False
        if call.body is not None and self._needs_md5(call):
            call.parameters["ContentMD5"] = base64.b64encode(await digest("md5", call.body)).decode()
        while True:
            client = state.client
            try:
                client = client or await self._client(state)
                # Sign only once a connection is free, or a long queue would outlast the signature.
                async with state.slots:
                    return await self._attempt(client, call)
            except (exceptions.BotoCoreError, exceptions.ClientError, ResponseParserError, UnicodeError) as error:
                if _code_of(error) == "IllegalLocationConstraintException" and not moved:
                    # The library has learnt the region, but gives up if the bucket does not name it a second time.
                    moved = True
                    continue
                if not _blames_credentials(error) or (pause := next(pauses, None)) is None:
                    raise self._explain(error, call) from None
                log_retry(call.operation, call.path, f"a failure of the credentials ({type(error).__name__})")
                if state.client is client:  # Of many requests that fail together, one asks the chain again.
                    state.client, self._session = None, configuration.new_session(self._settings, is_repeat=True)
                await asyncio.sleep(pause)

    def _needs_md5(self, call: Call) -> bool:
        """Without TLS, the signature covers the body. A bucket with Object Lock demands an MD5 all the same."""
        return self._is_encrypted or self._settings.anonymous or "ObjectLockMode" in call.parameters

    async def _attempt(self, client: _Client, call: Call) -> dict[str, Any]:
        model = client.boto.meta.service_model.operation_model(call.operation)
        known, bucket = model.input_shape.members, paths.bucket(call.path)
        given = {**self._common, **call.parameters}
        call.parameters = {name: value for name, value in given.items() if name in known and value is not None}
        keys = client.credentials and await _asking(client.credentials.get_frozen_credentials())
        if self._attempts > 1 and fast_path.can_send(call, self.rules):
            if bucket not in client.routes:
                client.routes[bucket] = await _rehearse(client.boto, bucket)
            if route := client.routes[bucket]:
                if await fast_path.send(call, self._pool, route, model, keys):
                    self._reached = True
                    return {}
                try:
                    return await _through_library(client.boto, call)
                finally:
                    client.routes.pop(bucket, None)  # The library may have been sent elsewhere.
        return await _through_library(client.boto, call)

    async def boto(self) -> Any:
        """The library's client, for what sends no request."""
        try:
            return (await self._client(await self._states.get())).boto
        except exceptions.BotoCoreError as error:
            raise self._explain(error, Call("", "")) from None

    def _overrule_retry(self, response: Any, **_: Any) -> float | bool | None:
        """The library's policy stands, but the fast path's attempt counts and a mistyped endpoint fails soon."""
        call = current_call.get()
        self._reached |= call.was_heard
        is_patient = self._reached or self._attempts != configuration.ATTEMPTS
        is_spent = call.attempts >= (self._attempts if is_patient else _ATTEMPTS_WHEN_UNREACHED)
        if response is None or response[0].status_code >= 500:
            return False if is_spent else None
        # AWS asks for a repeat of a write that collided with another. A multipart upload cannot be repeated so.
        collided = response[1].get("Error", {}).get("Code") == "ConditionalRequestConflict"
        return random.uniform(0, 0.2) if collided and not is_spent and "UploadId" not in call.parameters else None

    def _rename_condition(self, request: Any, **_: Any) -> None:
        if (prefix := self.rules.copy_condition_prefix) and "If-None-Match" in request.headers:
            request.headers[f"{prefix}If-None-Match"] = request.headers["If-None-Match"]
            del request.headers["If-None-Match"]

    def _explain(self, error: Exception, call: Call) -> Exception:
        url = paths.to_url(call.path)
        if isinstance(error, exceptions.ClientError) and error.operation_name == call.operation:
            failure, status = error.response.get("Error", {}), error.response["ResponseMetadata"]["HTTPStatusCode"]
            code, message = failure.get("Code", ""), failure.get("Message") or ""
            return answers.error_for(call.operation, call.path, status, code, message, call.attempts)
        if _blames_credentials(error) or isinstance(error, exceptions.ClientError):
            cause = _NO_CREDENTIALS if isinstance(error, exceptions.NoCredentialsError) else error
            return path_error(errno.EACCES, url, f"no AWS credentials: {cause}")
        if isinstance(error, ResponseParserError):
            return answers.not_a_store(call.path)
        if isinstance(error, UnicodeError):
            return InputError(f"{url!a}: a name in a store must be valid UTF-8")
        if isinstance(error, exceptions.ConnectionError | exceptions.HTTPClientError):
            # aiohttp's error for a garbled response would show the request's headers.
            inner = error.kwargs.get("error")
            cause = getattr(inner, "message", None) or str(inner) or "timed out"
            origin = urlsplit(error.kwargs.get("endpoint_url") or self._endpoint or "")
            effort = f"{call.operation} failed after {call.attempts} attempts"
            return StoreError(errno.EIO, f"{effort} (no answer from {origin.scheme}://{origin.netloc}: {cause})", url)
        return InputError(f"{url}: {' '.join(str(error).split())}")


async def _asking(for_credentials: Awaitable[Any]) -> Any:
    """A program that is to print credentials may be missing, which must not pass for a missing object."""
    try:
        return await for_credentials
    except (OSError, RuntimeError, ValueError) as error:
        raise exceptions.CredentialRetrievalError(provider="the AWS configuration", error_msg=error) from None


def _code_of(error: Exception) -> str | None:
    return error.response.get("Error", {}).get("Code") if isinstance(error, exceptions.ClientError) else None


def _blames_credentials(error: Exception) -> bool:
    return isinstance(error, _UNAVAILABLE) or _code_of(error) in answers.EXPIRED


async def _through_library(boto: Any, call: Call) -> dict[str, Any]:
    bucket, _, key = call.path.partition("/")
    place = {name: value for name, value in (("Bucket", bucket), ("Key", key)) if value}
    body = {} if call.body is None else {"Body": b"".join(call.body)}
    token = current_call.set(call)
    try:
        result: dict[str, Any] = await getattr(boto, xform_name(call.operation))(**place, **body, **call.parameters)
    except exceptions.ClientError:
        if call.operation == "GetObject" and isinstance(call.outcome, Answer) and call.outcome.status == 416:
            return {}
        raise
    finally:
        current_call.reset(token)
    return result


async def _rehearse(boto: Any, bucket: str) -> fast_path.Route | None:
    try:
        await _through_library(boto, Call("HeadObject", f"{bucket}/{fast_path.REHEARSED_KEY}", is_rehearsal=True))
    except Rehearsed as rehearsed:
        return fast_path.Route.of(*rehearsed.args)
    return None


def _use_md5(request: Any, **_: Any) -> None:
    """The library gives a bulk delete a CRC32, which most stores other than AWS refuse in place of the MD5."""
    for name in ("x-amz-checksum-crc32", "x-amz-sdk-checksum-algorithm", "Content-MD5"):
        del request.headers[name]
    md5 = hashlib.md5(request.body, usedforsecurity=False)
    request.headers["Content-MD5"] = base64.b64encode(md5.digest()).decode()
