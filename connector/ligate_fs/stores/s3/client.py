"""Each S3 operation that ligate uses, written once. Paths are "bucket/key"; ETags carry no quotes."""

import asyncio
import errno
import html
import re
import secrets
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import quote

from ligate_fs.counters import count
from ligate_fs.errors import FileChangedError, NoSuchBucketError, StoreError, changed, path_error
from ligate_fs.loop import cancel, each
from ligate_fs.paths import HIDDEN, MARK, to_url
from ligate_fs.stores.s3.locks import lock as turn_at
from ligate_fs.stores.s3.messages import Failure, Request, Response, key_decoder, parse_page
from ligate_fs.stores.s3.sender import Sender, pause
from ligate_fs.stores.settings import Settings
from ligate_fs.stores.store import ABSENT, WRITE_TOKEN, Buffer, Page, Stored, describe

Headers = Mapping[str, str] | None
_NEXT_PAGE = re.compile(rb"<NextContinuationToken>([^<]+)<")
_DELETE_BATCH = 1000


class Client:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.rules = settings.rules
        self.manifests_seen: set[str] = set()
        """Paths that this process has known as manifests. It only prompts tidying, and answers no question."""
        self.records_written: dict[tuple[str, str], dict[str, Any]] = {}
        """Records by key and ETag, so that the process that wrote one need not fetch it."""
        self._sender = Sender(settings)
        self._send, self.presign = self._sender.send, self._sender.presign
        self._key_headers = settings.customer_key_headers()

    async def head(self, path: str) -> Stored | None:
        try:
            return describe(
                path, (await self._send(Request("HeadObject", "HEAD", path, {}, {**self._key_headers}))).headers
            )
        except FileNotFoundError:
            return None

    async def get(self, path: str, limit: int | None = None) -> tuple[bytes, Stored]:
        """The object, or its first `limit` bytes."""
        try:
            response = await self.get_range(path, f"0-{limit - 1}" if limit else None)
        except StoreError as error:
            if error.code != "InvalidRange":
                raise
            response = await self.get_range(path, None)  # An empty object has no range.
        return response.body, describe(path, response.headers)

    async def get_range(
        self,
        path: str,
        byte_range: str | None,
        etag: str | None = None,
        destination: Callable[[Mapping[str, str]], memoryview | None] | None = None,
    ) -> Response:
        headers = {**self._key_headers}
        if byte_range:
            headers["range"] = f"bytes={byte_range}"
        if etag:
            headers["if-match"] = f'"{etag}"'
        return await self._send(Request("GetObject", "GET", path, {}, headers, destination=destination))

    def now(self, stored: Stored) -> float:
        date = (stored.headers or {}).get("date")
        return parsedate_to_datetime(date).timestamp() if date else time.time()

    async def put(
        self, path: str, body: Sequence[Buffer], *, expect: str | None = None, headers: Headers = None
    ) -> str:
        request = Request("PutObject", "PUT", path, {}, self._new_object_headers(path, headers), body)
        if expect is None:
            return _etag((await self._send(request)).headers["etag"])
        return await self._publish(request, expect, request.headers.setdefault(WRITE_TOKEN, secrets.token_hex(12)))

    async def copy(
        self, source: str, etag: str, size: int, path: str, headers: Headers = None, exclusive: bool = False
    ) -> str:
        """Copy a whole object, of at most 5 GiB. It keeps its metadata unless `headers` are given."""
        sent = self._new_object_headers(path, headers) | self._copy_headers(source, etag)
        if headers is not None:
            sent["x-amz-metadata-directive"] = "REPLACE"
        if "x-amz-tagging" in sent:
            sent["x-amz-tagging-directive"] = "REPLACE"
        request = Request("CopyObject", "PUT", path, {}, sent, slow=True)
        try:
            async with self._provided(request, ABSENT if exclusive else None):
                return await self._send_copy(request, source, size)
        except FileChangedError:
            # Either end's condition gives this answer, and so does a repeat of a copy that worked.
            stored = await self.head(path) if exclusive else None
            if stored is None:
                raise
            if (stored.headers or {}).get(WRITE_TOKEN, "") == sent.get(WRITE_TOKEN):
                return stored.etag
            raise path_error(errno.EEXIST, to_url(path)) from None

    async def create_upload(self, path: str, headers: Headers) -> tuple[str, bool]:
        """The upload's id, and whether an earlier attempt went unanswered."""
        sent = self._new_object_headers(path, headers)
        request = Request("CreateMultipartUpload", "POST", path, {"uploads": ""}, sent)
        return (await self._send(request)).xml().findtext("{*}UploadId", ""), request.unanswered

    async def uploads_to(self, path: str) -> list[tuple[str, float]]:
        """The ids and starting times of the first 1,000 unfinished uploads to exactly this path."""
        bucket, _, key = path.partition("/")
        query = {"uploads": "", "prefix": key, "encoding-type": "url"}
        root = (await self._send(Request("ListMultipartUploads", "GET", bucket, query))).xml()
        return [
            (item.findtext("{*}UploadId", ""), datetime.fromisoformat(begun).timestamp())
            for item in root.iterfind("{*}Upload")
            if key_decoder(root)(item.findtext("{*}Key", "")) == key and (begun := item.findtext("{*}Initiated"))
        ]

    async def upload_is_empty(self, path: str, upload_id: str) -> bool:
        try:
            response = await self._send(Request("ListParts", "GET", path, {"uploadId": upload_id, "max-parts": "1"}))
        except StoreError as error:
            if error.code == "NoSuchUpload":
                return False
            raise
        return response.xml().find("{*}Part") is None

    async def upload_part(self, path: str, upload_id: str, number: int, body: Sequence[Buffer]) -> str:
        query = {"partNumber": str(number), "uploadId": upload_id}
        response = await self._send(Request("UploadPart", "PUT", path, query, {**self._key_headers}, body))
        return _etag(response.headers["etag"])

    async def copy_part(
        self, path: str, upload_id: str, number: int, source: str, etag: str, start: int, size: int
    ) -> str:
        headers = self._key_headers | self._copy_headers(source, etag)
        query = {"partNumber": str(number), "uploadId": upload_id}
        ranged = headers | {"x-amz-copy-source-range": f"bytes={start}-{start + size - 1}"}
        try:
            return await self._send_copy(Request("UploadPartCopy", "PUT", path, query, ranged, slow=True), source, size)
        except StoreError as error:
            # AWS takes no range of a source that is not above the minimum, but then the range is all of it.
            if error.code != "InvalidRequest" or (start, size) != (0, self.rules.min_part):
                raise
            stored = await self.head(source)
            if stored is None or stored.size != size:
                raise
            return await self._send_copy(
                Request("UploadPartCopy", "PUT", path, query, headers, slow=True), source, size
            )

    async def complete_upload(
        self, path: str, upload_id: str, etags: Sequence[str], token: str, expect: str | None
    ) -> str:
        """`token` is the WRITE_TOKEN that the upload was created with. Completing it a second time succeeds."""
        parts = "".join(
            f'<Part><PartNumber>{number}</PartNumber><ETag>"{html.escape(etag)}"</ETag></Part>'
            for number, etag in enumerate(etags, 1)
        )
        body = [f"<CompleteMultipartUpload>{parts}</CompleteMultipartUpload>".encode()]
        headers = {**self._key_headers, "content-type": "application/xml"}
        request = Request("CompleteMultipartUpload", "POST", path, {"uploadId": upload_id}, headers, body, slow=True)
        return await self._publish(request, expect, token)

    async def abort_upload(self, path: str, upload_id: str) -> None:
        try:
            await self._send(Request("AbortMultipartUpload", "DELETE", path, {"uploadId": upload_id}))
        except StoreError as error:
            if error.code != "NoSuchUpload":
                raise

    async def delete(self, doomed: Sequence[str]) -> None:
        """Delete objects, in any buckets. Missing ones count as deleted."""
        by_bucket: dict[str, list[str]] = {}
        for path in doomed:
            by_bucket.setdefault(path.partition("/")[0], []).append(path)
        size = _DELETE_BATCH if self.rules.bulk_delete else 1
        batches = [group[at : at + size] for group in by_bucket.values() for at in range(0, len(group), size)]
        await each(self._delete_batch, batches, limit=4 if size > 1 else 32)

    async def _delete_batch(self, batch: list[str]) -> None:
        bucket = batch[0].partition("/")[0]
        # XML cannot carry every character that a key can.
        for path in batch if len(batch) == 1 else [path for path in batch if not path.isprintable()]:
            try:
                await self._send(Request("DeleteObject", "DELETE", path))
            except FileNotFoundError as error:
                if isinstance(error, NoSuchBucketError):
                    raise
        keys = [path.partition("/")[2] for path in batch if path.isprintable() and len(batch) > 1]
        attempt = 0
        while keys:
            attempt += 1
            objects = "".join(f"<Object><Key>{html.escape(key)}</Key></Object>" for key in keys)
            body = [f"<Delete><Quiet>true</Quiet>{objects}</Delete>".encode()]
            request = Request(
                "DeleteObjects", "POST", bucket, {"delete": ""}, {"content-type": "application/xml"}, body
            )
            keys = []
            for item in (await self._send(request)).xml().iterfind("{*}Error"):
                failure = Failure(200, item.findtext("{*}Code", ""), item.findtext("{*}Message", ""))
                if failure.is_transient and attempt < self.settings.attempts:
                    keys.append(item.findtext("{*}Key", ""))
                elif failure.code != "NoSuchKey":
                    raise failure.to_error("DeleteObjects", f"{bucket}/{item.findtext('{*}Key')}")
            if keys:
                await pause(attempt)

    async def pages(
        self, prefix: str, *, shallow: bool = False, after: str | None = None, limit: int | None = None
    ) -> AsyncGenerator[Page, None]:
        """Objects whose paths start with `prefix`. With no `limit`, the next page is fetched while one is parsed."""
        bucket, _, key_prefix = prefix.partition("/")
        query = {"list-type": "2", "encoding-type": "url", "prefix": key_prefix}
        if shallow:
            query["delimiter"] = "/"
        if limit:
            query["max-keys"] = str(limit)
        first = query | {"start-after": after.partition("/")[2]} if after else query
        response = await self._send(Request("ListObjectsV2", "GET", bucket, first))
        while found := _NEXT_PAGE.search(response.body):
            token = html.unescape(found[1].decode())
            request = Request("ListObjectsV2", "GET", bucket, query | {"continuation-token": token})
            if limit:
                yield parse_page(bucket, response, True)
                response = await self._send(request)
                continue
            following = asyncio.ensure_future(self._send(request))
            try:
                await asyncio.sleep(0.0005)
                yield parse_page(bucket, response, True)
                response = await following
            finally:
                await cancel([following])
        yield parse_page(bucket, response, False)

    async def buckets(self) -> list[str]:
        names: list[str] = []
        query = {"max-buckets": "10000"}  # AWS refuses to list without paging for an account that may have more
        while True:
            root = (await self._send(Request("ListBuckets", "GET", "", query))).xml()
            names += [name.text or "" for name in root.iterfind("{*}Buckets/{*}Bucket/{*}Name")]
            if not (token := root.findtext("{*}ContinuationToken")):
                return names
            query = {**query, "continuation-token": token}

    async def tags(self, path: str) -> dict[str, str]:
        root = (await self._send(Request("GetObjectTagging", "GET", path, {"tagging": ""}))).xml()
        return {tag.findtext("{*}Key", ""): tag.findtext("{*}Value", "") for tag in root.iterfind("{*}TagSet/{*}Tag")}

    async def create_bucket(self, bucket: str) -> None:
        region = self._sender.region(bucket)
        place = (
            f"<CreateBucketConfiguration><LocationConstraint>{region}</LocationConstraint></CreateBucketConfiguration>"
        )
        await self._send(
            Request("CreateBucket", "PUT", bucket, body=[] if region in ("us-east-1", "auto") else [place.encode()])
        )

    async def delete_bucket(self, bucket: str) -> None:
        await self._send(Request("DeleteBucket", "DELETE", bucket))

    def _new_object_headers(self, path: str, headers: Headers) -> dict[str, str]:
        sent = {**dict(self.settings.write_headers), **self._key_headers, **(headers or {})}
        if f"/{HIDDEN}/" in path or MARK in path:
            # An archived record or staged part could not be read back, and would be billed for months.
            sent.pop("x-amz-storage-class", None)
        return sent

    def _copy_headers(self, source: str, etag: str) -> dict[str, str]:
        pinned = {"x-amz-copy-source": quote(source), "x-amz-copy-source-if-match": f'"{etag}"'}
        return pinned | self.settings.customer_key_headers("x-amz-copy-source-")

    async def _send_copy(self, request: Request, source: str, size: int) -> str:
        try:
            response = await self._send_pinned(request, source)
        except (FileNotFoundError, FileChangedError) as error:
            if not isinstance(error, NoSuchBucketError):
                error.filename = to_url(source)
            raise
        count(copied=size)
        return _etag(response.xml().findtext("{*}ETag", ""))

    async def _send_pinned(self, request: Request, source: str) -> Response:
        """SeaweedFS refuses the true ETag of an object made of copied parts. Then a look before and after pins it."""

        async def is_unchanged() -> bool:
            stored = await self.head(source)
            return stored is not None and stored.etag == etag

        try:
            return await self._send(request)
        except FileChangedError:
            etag = _etag(request.headers.pop("x-amz-copy-source-if-match"))
            if "-" not in etag or not await is_unchanged():
                raise
        response = await self._send(request)
        if not await is_unchanged():
            raise changed(to_url(source))
        return response

    @asynccontextmanager
    async def _provided(self, request: Request, expect: str | None) -> AsyncIterator[None]:
        """Make the write, which is sent inside this block, depend on what is at its path."""
        if expect is None:
            yield
        elif self.rules.conditional_writes:
            prefix = self.rules.copy_condition_prefix if request.operation == "CopyObject" else ""
            name, value = ("if-none-match", "*") if expect == ABSENT else ("if-match", f'"{expect}"')
            request.headers[prefix + name] = value
            yield
        else:
            async with turn_at(self, request.path):
                stored = await self.head(request.path)
                if (stored.etag if stored else ABSENT) != expect:
                    raise changed(to_url(request.path))
                yield

    async def _publish(self, request: Request, expect: str | None, token: str) -> str:
        """Send a write that fails when repeated, and tell that failure from a real one by the object's token."""
        try:
            async with self._provided(request, expect):
                response = await self._send(request)
        except (StoreError, FileNotFoundError) as error:
            if request.repeated or request.slow:
                stored = await self.head(request.path)
                if stored and stored.headers and stored.headers.get(WRITE_TOKEN) == token:
                    return stored.etag
            if expect == ABSENT and isinstance(error, FileChangedError):
                raise path_error(errno.EEXIST, to_url(request.path)) from None
            raise
        return _etag(response.xml().findtext("{*}ETag", "") if request.slow else response.headers["etag"])


def _etag(text: str) -> str:
    return text.strip('"')
