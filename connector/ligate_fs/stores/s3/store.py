"""Each S3 operation that ligate uses, written once. ETags carry no quotes."""

import asyncio
import errno
import html
import re
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any
from urllib.parse import quote, urlencode

from ligate_fs import paths
from ligate_fs.counters import count
from ligate_fs.errors import (
    CopyRefusedError,
    FileChangedError,
    NoSuchBucketError,
    NoSuchUploadError,
    StoreError,
    changed,
    path_error,
)
from ligate_fs.loop import cancel, each
from ligate_fs.stores.rules import Rules
from ligate_fs.stores.s3 import answers
from ligate_fs.stores.s3.connection import Call
from ligate_fs.stores.s3.library import Library
from ligate_fs.stores.s3.locks import lock
from ligate_fs.stores.settings import Settings
from ligate_fs.stores.store import ABSENT, Attributes, Buffer, OpenUpload, Page, Piece, Stored, token_in
from ligate_fs.stores.transport import Answer, Destination, Headers, RangedStore

_NEXT_PAGE = re.compile(rb"<NextContinuationToken>([^<]+)<")
_DELETE_BATCH = 1000
_ENCRYPTION = ("ServerSideEncryption", "SSEKMSKeyId")


class S3Store(RangedStore):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._library = Library(settings)
        self._rules = self._library.rules

    def rules(self, path: str) -> Rules:
        return self._rules

    async def _call(self, operation: str, path: str, **parameters: Any) -> dict[str, Any]:
        return await self._library.call(Call(operation, path, parameters))

    async def _send(self, call: Call) -> Answer:
        await self._library.call(call)
        assert isinstance(call.outcome, Answer)
        if call.outcome.status == 404:
            raise path_error(errno.ENOENT, paths.to_url(call.path))
        return call.outcome

    async def _paged(self, operation: str, path: str, markers: Sequence[str], **parameters: Any) -> list[Any]:
        """Every page. Each of `markers` is a parameter that continues from the answer's Next<marker>."""
        found = [await self._call(operation, path, **parameters)]
        while found[-1].get("IsTruncated"):
            following = {marker: found[-1].get(f"Next{marker}") for marker in markers}
            found.append(await self._call(operation, path, **parameters, **following))
        return found

    # Reading

    async def head(self, path: str) -> Stored | None:
        try:
            try:
                return answers.describe(path, (await self._send(Call("HeadObject", path))).headers)
            except StoreError as error:
                if error.status != 400:
                    raise
                # A HEAD has no body to name the cause, which may be as passing as an expired token.
                answer = await self._fetch(path, "bytes=0-0", None, None)
                answer = await self._fetch(path, None, None, None) if answer.status == 416 else answer
                return answers.describe(path, answer.headers)
        except FileNotFoundError:
            return None

    async def _fetch(self, path: str, byte_range: str | None, etag: str | None, destination: Destination) -> Answer:
        parameters = {"Range": byte_range, "IfMatch": etag and f'"{etag}"'}
        return await self._send(Call("GetObject", path, parameters, destination=destination))

    def _describe(self, path: str, headers: Headers) -> Stored:
        return answers.describe(path, headers)

    async def pages(
        self, prefix: str, *, shallow: bool = False, after: str | None = None, limit: int | None = None
    ) -> AsyncGenerator[Page, None]:
        """With no `limit`, the next page is fetched while one is parsed."""
        bucket, _, key_prefix = prefix.partition("/")
        query = {"EncodingType": "url", "Prefix": key_prefix, "Delimiter": "/" if shallow else None, "MaxKeys": limit}
        answer = await self._send(
            Call("ListObjectsV2", bucket, query | {"StartAfter": after and after.partition("/")[2]})
        )
        while found := _NEXT_PAGE.search(answer.body):
            call = Call("ListObjectsV2", bucket, query | {"ContinuationToken": html.unescape(found[1].decode())})
            if limit:
                yield answers.parse_page(bucket, answer.body, True)
                answer = await self._send(call)
                continue
            following = asyncio.ensure_future(self._send(call))
            try:
                await asyncio.sleep(0.0005)
                yield answers.parse_page(bucket, answer.body, True)
                answer = await following
            finally:
                await cancel([following])
        yield answers.parse_page(bucket, answer.body, False)

    async def inherited(self, stored: Stored, same_file: bool) -> Attributes:
        kept, old, chosen = dict(await super().inherited(stored, same_file)), stored.attributes or {}, self.settings
        is_chosen = chosen.customer_key or chosen.attributes.keys() & _ENCRYPTION
        if same_file and "kms" in old.get("ServerSideEncryption", "") and not is_chosen:
            kept |= {name: old[name] for name in _ENCRYPTION if name in old}
            kept |= {"BucketKeyEnabled": True} if old.get("BucketKeyEnabled") == "true" else {}
        if old.get("TagCount", "0") != "0" and "Tagging" not in chosen.attributes:
            with suppress(PermissionError):
                tags = (await self._call("GetObjectTagging", stored.path))["TagSet"]
                kept["Tagging"] = urlencode({tag["Key"]: tag["Value"] for tag in tags}, quote_via=quote)
        return kept

    async def presign(self, path: str, seconds: int) -> str:
        bucket, _, key = path.partition("/")
        boto = await self._library.boto()
        return str(await boto.generate_presigned_url("get_object", {"Bucket": bucket, "Key": key}, seconds))

    # Writing whole objects

    async def put(
        self, path: str, body: Sequence[Buffer], *, expect: str | None = None, attributes: Attributes | None = None
    ) -> str:
        attributes = self._attributes_to_put(path, attributes, expect)
        return await self._publish(Call("PutObject", path, dict(attributes), body), expect, token_in(attributes))

    async def _publish(self, call: Call, expect: str | None, token: str) -> str:
        """Send a write that may fail when repeated, and tell that failure from a real one by the object's token."""
        url = paths.to_url(call.path)
        try:
            async with self._provided(call, expect):
                return answers.etag_in(call.path, await self._send(call))
        except (StoreError, FileNotFoundError) as error:
            is_upload = "UploadId" in call.parameters
            if isinstance(error, NoSuchBucketError) or (expect is None and not is_upload):
                raise
            stored = await self.head(call.path)
            if stored and stored.has_token(token):
                return stored.etag
            is_as_expected = expect in (None, stored.etag if stored else ABSENT)
            if isinstance(error, FileChangedError) and is_as_expected and '"' in call.parameters.get("IfMatch", ""):
                # Some releases of Ceph compare the ETag with its quotes left on.
                call.parameters["IfMatch"] = expect
                return await self._publish(call, expect, token)
            collided = isinstance(error, StoreError) and error.code == "ConditionalRequestConflict"
            if collided and is_upload and is_as_expected:
                raise _defeated(url) from None
            if collided or isinstance(error, FileChangedError):
                raise path_error(errno.EEXIST, url) if expect == ABSENT else changed(url) from None
            raise

    @asynccontextmanager
    async def _provided(self, call: Call, expect: str | None) -> AsyncIterator[None]:
        """Make the write, which is sent inside this block, depend on what is at its path."""
        if expect is None:
            yield
        elif self._rules.conditional_writes:
            call.parameters.setdefault(*(("IfNoneMatch", "*") if expect == ABSENT else ("IfMatch", f'"{expect}"')))
            yield
        else:
            async with lock(self, call.path):
                stored = await self.head(call.path)
                if (stored.etag if stored else ABSENT) != expect:
                    raise changed(paths.to_url(call.path))
                yield

    async def delete(self, doomed: Sequence[str]) -> None:
        """All are in one bucket. XML cannot carry every character that a key can."""
        together = [path for path in doomed if path.isprintable()] if self._rules.bulk_delete and doomed[1:] else []
        batches = [together[at : at + _DELETE_BATCH] for at in range(0, len(together), _DELETE_BATCH)]
        failed = [path for group in await each(self._delete_batch, batches, limit=4) for path in group]
        await each(self._delete_one, [*failed, *(set(doomed) - set(together))])

    async def _delete_batch(self, batch: list[str]) -> list[str]:
        """Returns those that failed. Deleting them singly either succeeds or tells why."""
        bucket, objects = paths.bucket(batch[0]), [{"Key": path.partition("/")[2]} for path in batch]
        result = await self._call("DeleteObjects", bucket, Delete={"Objects": objects, "Quiet": True})
        return [f"{bucket}/{failure['Key']}" for failure in result.get("Errors", ())]

    async def _delete_one(self, path: str) -> None:
        try:
            await self._call("DeleteObject", path)
        except FileNotFoundError as error:
            if isinstance(error, NoSuchBucketError):
                raise

    # Copying

    def can_copy(self, source: Piece, path: str) -> bool:
        return self._rules.part_copy

    async def copy(
        self, source: Piece, path: str, *, exclusive: bool = False, attributes: Attributes | None = None
    ) -> str:
        call = Call("CopyObject", path, dict(self.new_attributes(path, attributes)))
        call.parameters["MetadataDirective"] = None if attributes is None else "REPLACE"
        call.parameters["TaggingDirective"] = "REPLACE" if "Tagging" in call.parameters else None
        try:
            async with self._provided(call, ABSENT if exclusive else None):
                return await self._copy(call, source, pinned=True)
        except FileChangedError:
            # Either end's condition gives this answer, and so does a repeat of a copy that worked.
            stored = await self.head(path) if exclusive else None
            if stored is None:
                raise
            if stored.has_token(token_in(attributes)):
                return stored.etag
            raise path_error(errno.EEXIST, paths.to_url(path)) from None

    async def copy_part(self, path: str, upload_id: str, number: int, source: Piece) -> str:
        async def copy(byte_range: str | None) -> str:
            call = Call("UploadPartCopy", path, {"UploadId": upload_id, "PartNumber": number})
            call.parameters["CopySourceRange"] = byte_range
            return _receipt(await self._copy(call, source, self._rules.pinned_part_copy), call, source.length)

        try:
            return await copy(f"bytes={source.start}-{source.start + source.length - 1}")
        except StoreError as error:
            # AWS takes no range of a source that is not above the minimum, but then the range is all of it.
            if error.code != "InvalidRequest" or source[2:] != (0, self._rules.min_part):
                raise
            stored = await self.head(source.path)
            if stored is None or stored.size != source.length:
                raise
            return await copy(None)

    async def _copy(self, call: Call, source: Piece, pinned: bool) -> str:
        """Where the store cannot pin the source's version, a look before and after does."""
        bucket, _, key = source.path.partition("/")
        call.parameters["CopySource"] = {"Bucket": bucket, "Key": key}
        call.parameters["CopySourceIfMatch"] = f'"{source.version}"' if pinned else None
        if not pinned:
            await self._check_unchanged(source)
        try:
            answer = await self._send(call)
        except OSError as error:
            is_unknown = isinstance(error, StoreError) and error.status == 501
            # SeaweedFS refuses the true ETag of an object that was made of copied parts.
            if pinned and (is_unknown or (isinstance(error, FileChangedError) and "-" in source.version)):
                return await self._copy(call, source, pinned=False)
            # A VPC endpoint, for one, denies a copy from another region.
            if is_unknown or (isinstance(error, PermissionError) and bucket != paths.bucket(call.path)):
                raise CopyRefusedError(errno.EXDEV, str(error.strerror), source.url) from None
            if isinstance(error, FileNotFoundError | FileChangedError) and not isinstance(error, NoSuchBucketError):
                error.filename = source.url
            raise
        if not pinned:
            await self._check_unchanged(source)
        count(copied=source.length)
        return answers.etag_in(call.path, answer)

    # Uploads in parts

    async def create_upload(self, path: str, attributes: Attributes) -> tuple[str, bool]:
        # With a checksum algorithm, every part and the completion would have to carry that checksum.
        call = Call("CreateMultipartUpload", path, {**self.new_attributes(path, attributes), "ChecksumAlgorithm": None})
        if not (upload_id := (await self._library.call(call)).get("UploadId")):
            raise answers.not_a_store(path)
        return upload_id, call.unanswered

    async def upload_part(self, path: str, upload_id: str, number: int, body: Sequence[Buffer]) -> str:
        call = Call("UploadPart", path, {"UploadId": upload_id, "PartNumber": number}, body)
        return _receipt(answers.etag_in(path, await self._send(call)), call, sum(map(len, body)))

    async def complete_upload(
        self, path: str, upload_id: str, receipts: Sequence[str], token: str, expect: str | None
    ) -> str:
        async def complete(etags: Sequence[str]) -> str:
            parts = [{"PartNumber": number, "ETag": f'"{etag}"'} for number, etag in enumerate(etags, 1)]
            parameters = {"UploadId": upload_id, "MultipartUpload": {"Parts": parts}}
            return await self._publish(Call("CompleteMultipartUpload", path, parameters), expect, token)

        etags = [receipt.partition(" ")[0] for receipt in receipts]
        try:
            etag = await complete(etags)
        except StoreError as error:
            if error.code != "InvalidPart" or not (latest := await self._twins(path, upload_id, receipts)):
                raise
            etag = await complete([latest.get(number, etag) for number, etag in enumerate(etags, 1)])
        # On AWS, a delete of the key while the upload was open can win, though the completion reports success.
        with suppress(PermissionError):
            if expect is None and await self.head(path) is None:
                raise _defeated(paths.to_url(path))
        return etag

    async def _twins(self, path: str, upload_id: str, receipts: Sequence[str]) -> dict[int, str]:
        """The present ETags of encrypted parts. A second attempt at one replaces it, under another ETag."""
        sizes = {number: receipt.partition(" ")[2] for number, receipt in enumerate(receipts, 1)}
        with suppress(PermissionError):
            pages = await self._paged("ListParts", path, ["PartNumberMarker"], UploadId=upload_id)
            parts = [part for page in pages for part in page.get("Parts", ())]
            same = [part for part in parts if sizes.get(part["PartNumber"]) == str(part["Size"])]
            return {part["PartNumber"]: part["ETag"].strip('"') for part in same}
        return {}

    async def abort_upload(self, path: str, upload_id: str) -> None:
        with suppress(NoSuchUploadError):
            await self._call("AbortMultipartUpload", path, UploadId=upload_id)

    async def uploads(self, prefix: str) -> list[OpenUpload]:
        bucket, _, key = prefix.partition("/")
        pages = await self._paged("ListMultipartUploads", bucket, ["KeyMarker", "UploadIdMarker"], Prefix=key)
        found = (item for page in pages for item in page.get("Uploads", ()) if "Initiated" in item)
        return [
            OpenUpload(f"{bucket}/{item['Key']}", item["UploadId"], item["Initiated"].timestamp()) for item in found
        ]

    async def empty_uploads(self, path: str, earliest: float, latest: float) -> list[str]:
        empty = []
        for upload in await self.uploads(path):
            if upload.path == path and earliest <= upload.begun <= latest:
                with suppress(NoSuchUploadError):
                    if not (await self._call("ListParts", path, UploadId=upload.id, MaxParts=1)).get("Parts"):
                        empty.append(upload.id)
        return empty

    # Buckets

    async def buckets(self, scheme: str = "") -> list[str]:
        names, token = [], None
        while True:
            # AWS refuses to list without paging for an account that may have more than this.
            page = await self._call("ListBuckets", "", MaxBuckets=10_000, ContinuationToken=token)
            names += [bucket["Name"] for bucket in page.get("Buckets", ())]
            if not (token := page.get("ContinuationToken")):
                return names

    async def create_bucket(self, bucket: str) -> None:
        region = (await self._library.boto()).meta.region_name
        place = None if region in ("us-east-1", "auto") else {"LocationConstraint": region}
        await self._call("CreateBucket", bucket, CreateBucketConfiguration=place)

    async def delete_bucket(self, bucket: str) -> None:
        await self._call("DeleteBucket", bucket)


def _receipt(etag: str, call: Call, size: int) -> str:
    """Under KMS or a customer's key, an ETag says nothing of the bytes, so the part's size goes with it."""
    assert isinstance(call.outcome, Answer)
    encryption = call.outcome.headers.get("x-amz-server-side-encryption", "")
    return f"{etag} {size}" if "kms" in encryption or "SSECustomerKey" in call.parameters else etag


def _defeated(url: str) -> NoSuchUploadError:
    return NoSuchUploadError(errno.EIO, "it was deleted while it was being written, which ended the upload", url)
