"""A layer in front of moto that refuses what real stores refuse, and fails on request.

moto accepts much that AWS documents as an error. This enforces those rules, at whatever scale `rules` has, and with
`equal_parts` those of Cloudflare R2. A test makes requests fail by setting `fault`.
"""

import asyncio
import base64
import hashlib
import html
import re
import threading
from abc import ABC, abstractmethod
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import unquote

import aiohttp
from aiohttp import web
from yarl import URL

from ligate_fs.stores.rules import Rules

SMALL = Rules(min_part=100, max_part=4000, max_parts=20, upload_part=160, copy_part=400)


@dataclass
class Call:
    operation: str
    path: str
    headers: dict
    body: bytes
    query: dict


class Refusal(Exception):
    def __init__(self, status, code):
        self.status, self.code = status, code


def error(status, code):
    return web.Response(status=status, text=f"<Error><Code>{code}</Code><Message>strict layer</Message></Error>")


def operation_of(request):
    query, copies = request.query, "x-amz-copy-source" in request.headers
    if "uploadId" in query:
        put = "UploadPartCopy" if copies else "UploadPart"
        return {"PUT": put, "POST": "Complete", "DELETE": "Abort", "GET": "ListParts"}[request.method]
    if request.method == "POST":
        return "DeleteObjects" if "delete" in query else "CreateUpload"
    if "uploads" in query:
        return "ListUploads"
    if "list-type" in query:
        return "List"
    return "Copy" if copies else request.method.title()


class Relay(ABC):
    """`fault(call)` returns None, or one of: a response, (status, code), "lose answer", "reset", "fail first key"."""

    default_rules = SMALL

    def __init__(self, upstream):
        self.upstream = upstream
        self.reset()

    def reset(self, rules=None):
        self.rules, self.fault, self.calls, self.refused = rules or self.default_rules, None, [], []

    @abstractmethod
    def describe(self, request, body): ...

    @abstractmethod
    def error(self, status, code): ...

    @abstractmethod
    async def serve(self, request, call, fault):
        """The status, headers and body of the answer, or a Refusal."""

    async def handle(self, request):
        call = self.describe(request, await request.read())
        self.calls.append(call)
        fault = self.fault(call) if self.fault else None
        if isinstance(fault, tuple | web.Response):
            return self.error(*fault) if isinstance(fault, tuple) else fault
        # One at a time, since the emulators' conditional writes are not atomic.
        async with self._turn:
            try:
                status, headers, content = await self.serve(request, call, fault)
            except Refusal as refusal:
                self.refused.append(refusal.code)
                return self.error(refusal.status, refusal.code)
        if request.method != "HEAD":
            headers["Content-Length"] = str(len(content))
        if fault == "reset":
            response = web.StreamResponse(status=status, headers=headers)
            await response.prepare(request)
            await response.write(content[: len(content) // 2])
        if fault in ("reset", "lose answer"):
            request.transport.abort()
        return web.Response(status=status, headers=headers, body=content)

    async def _forward(self, method, raw_path, headers, body=b""):
        sent = {name: value for name, value in headers.items() if name.lower() not in ("content-length", "expect")}
        url = URL(self.upstream + raw_path, encoded=True)
        async with self._session.request(
            method,
            url,
            headers=sent,
            data=body or None,
            skip_auto_headers=["content-type", "accept-encoding"],
            allow_redirects=False,
        ) as answer:
            dropped = ("connection", "server", "transfer-encoding")
            kept = {name: value for name, value in answer.headers.items() if name.lower() not in dropped}
            return answer.status, kept, await answer.read()

    async def start(self):
        self._turn = asyncio.Lock()
        self._session = aiohttp.ClientSession(auto_decompress=False)
        application = web.Application(client_max_size=1 << 30)
        application.router.add_route("*", "/{path:(?s:.*)}", self.handle)
        self._runner = web.AppRunner(application, access_log=None, shutdown_timeout=1, auto_decompress=False)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.endpoint_url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def stop(self):
        await self._runner.cleanup()
        await self._session.close()


class StrictLayer(Relay):
    def reset(self, rules=None):
        super().reset(rules)
        self._parts, self._paths, self._defeated = {}, {}, set()
        self._begun = defaultdict(lambda: b"2010-01-01T00:00:00Z")  # moto gives every upload one date

    def describe(self, request, body):
        return Call(operation_of(request), unquote(request.rel_url.raw_path)[1:], request.headers, body, request.query)

    def error(self, status, code):
        return error(status, code)

    async def serve(self, request, call, fault):
        size = await self._check(call, request.query)
        if call.operation == "Complete" and request.query["uploadId"] in self._defeated:
            return await self._complete_defeated(request, call)
        failed = re.search(rb"<Object><Key>(.*?)</Key></Object>", call.body) if fault == "fail first key" else None
        body = call.body.replace(failed[0], b"<Object><Key>no such key</Key></Object>") if failed else call.body
        status, headers, content = await self._forward(request.method, request.raw_path, call.headers, body)
        self._note(call, request.query, status, content, size)
        if call.operation == "ListUploads":
            content = re.sub(rb"(?s)(<UploadId>(.*?)<.*?<Initiated>)[^<]*", lambda m: m[1] + self._begun[m[2]], content)
        if failed:
            content = b"<DeleteResult><Error><Key>%s</Key><Code>InternalError</Code></Error></DeleteResult>" % failed[1]
        return status, headers, content

    async def _complete_defeated(self, request, call):
        """On AWS, a delete of a key takes precedence over an upload that was already open on it."""
        if "If-None-Match" in call.headers or "If-Match" in call.headers:
            raise Refusal(409, "ConditionalRequestConflict")
        await self._forward("DELETE", request.raw_path, {"Authorization": call.headers["Authorization"]})
        del self._parts[request.query["uploadId"]]
        return 200, {}, b'<CompleteMultipartUploadResult><ETag>"00-1"</ETag></CompleteMultipartUploadResult>'

    async def _head(self, raw_path, call):
        status, headers, _ = await self._forward(
            "HEAD", "/" + raw_path, {"Authorization": call.headers["Authorization"]}
        )
        if status != 200:
            raise Refusal(404, "NoSuchKey")
        headers = {name.lower(): value for name, value in headers.items()}
        return int(headers["content-length"]), headers["etag"]

    async def _check(self, call, query):
        """Returns the size of the part or object that the call writes."""
        rules, headers, size = self.rules, call.headers, len(call.body)
        _require(len(call.path.partition("/")[2].encode()) <= 1024, "KeyTooLongError")
        _require(
            headers.get("x-amz-content-sha256") in (None, "UNSIGNED-PAYLOAD", hashlib.sha256(call.body).hexdigest()),
            "BadSha",
        )
        if call.operation in ("Put", "Copy", "Complete") and not rules.conditional_writes:
            _require("If-Match" not in headers and "If-None-Match" not in headers, "NotImplemented")
        if "uploadId" in query and query["uploadId"] not in self._parts:
            raise Refusal(404, "NoSuchUpload")
        if call.operation == "DeleteObjects":
            _require(rules.bulk_delete, "NotImplemented")
            _require(
                headers.get("Content-MD5") == base64.b64encode(hashlib.md5(call.body).digest()).decode(),
                "MissingContentMD5",
            )
            _require(1 <= call.body.count(b"<Object>") <= 1000, "MalformedXML")
        if call.operation in ("Copy", "UploadPartCopy"):
            _require(rules.part_copy or call.operation == "Copy", "NotImplemented")
            size, etag = await self._head(headers["x-amz-copy-source"], call)
            if call.operation == "UploadPartCopy" and not rules.pinned_part_copy:
                _require("x-amz-copy-source-if-match" not in headers, "NotImplemented")
            if headers.get("x-amz-copy-source-if-match", etag) != etag:
                raise Refusal(412, "PreconditionFailed")
            if rules.copy_condition_prefix + "If-None-Match" in headers:
                status, *_ = await self._forward(
                    "HEAD", "/" + URL(call.path).raw_path, {"Authorization": headers["Authorization"]}
                )
                if status == 200:
                    raise Refusal(412, "PreconditionFailed")
            if byte_range := headers.get("x-amz-copy-source-range"):
                first, last = map(int, re.findall(r"\d+", byte_range))
                _require(size > rules.min_part, "InvalidRequest")
                _require(first <= last < size, "InvalidArgument")
                size = last + 1 - first
            _require(size <= rules.max_part, "InvalidRequest")
        if "partNumber" in query:
            _require(1 <= int(query["partNumber"]) <= rules.max_parts, "InvalidArgument")
            _require(size <= rules.max_part, "EntityTooLarge")
        if call.operation == "Complete":
            self._check_parts(
                self._parts[query["uploadId"]], list(map(int, re.findall(rb"<PartNumber>(\d+)", call.body)))
            )
            if "If-Match" in headers and (await self._head(URL(call.path).raw_path, call))[1] != headers["If-Match"]:
                raise Refusal(412, "PreconditionFailed")
        return size

    def _check_parts(self, uploaded, numbers):
        _require(numbers and numbers == list(range(1, len(numbers) + 1)), "InvalidPartOrder")
        _require(set(numbers) <= uploaded.keys(), "InvalidPart")
        *sizes, last = [uploaded[number] for number in numbers]
        _require(all(size >= self.rules.min_part for size in sizes), "EntityTooSmall")
        _require(not self.rules.equal_parts or all(size == sizes[0] >= last for size in sizes), "InvalidPart")

    def _note(self, call, query, status, content, size):
        if status >= 300:
            return
        if call.operation == "CreateUpload":
            upload = html.unescape(re.search(r"<UploadId>(.*?)<", content.decode())[1])
            self._parts[upload], self._paths[upload] = {}, call.path
            self._begun[re.search(rb"<UploadId>(.*?)<", content)[1]] = datetime.now(UTC).isoformat().encode()
        elif "partNumber" in query:
            self._parts[query["uploadId"]][int(query["partNumber"])] = size
        elif call.operation in ("Complete", "Abort"):
            del self._parts[query["uploadId"]]
        elif call.operation in ("Delete", "DeleteObjects"):
            keys = re.findall(r"<Key>(.*?)</Key>", call.body.decode())
            gone = {call.path, *(f"{call.path}/{html.unescape(key)}" for key in keys)}
            self._defeated |= {upload for upload in self._parts if self._paths[upload] in gone}


def _require(condition, code):
    if not condition:
        raise Refusal(400, code)


@contextmanager
def strict_layer(upstream, kind=StrictLayer):
    """A moto that is `upstream` must be started with S3_UPLOAD_PART_MIN_SIZE=1, for rules on a small scale."""
    layer, loop = kind(upstream), asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    asyncio.run_coroutine_threadsafe(layer.start(), loop).result()
    try:
        yield layer
    finally:
        asyncio.run_coroutine_threadsafe(layer.stop(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
