"""Each Google Cloud Storage operation that ligate uses.

An ETag here is "generation-size". An upload in parts is a set of objects in the bucket's hidden folder, which a tree of
compose requests concatenates. A part that is a whole object already is named in place, and is never copied.
"""

import base64
import errno
import io
import json
import secrets
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from ligate_fs import paths
from ligate_fs.counters import count
from ligate_fs.errors import (
    FileChangedError,
    InputError,
    NoSuchBucketError,
    NoSuchUploadError,
    StoreError,
    changed,
    no_bucket,
    path_error,
)
from ligate_fs.loop import each
from ligate_fs.stores.gcs.fast_path import FastPath, NotPlain
from ligate_fs.stores.gcs.library import Library
from ligate_fs.stores.rules import COMPOSE_RULES, Rules
from ligate_fs.stores.settings import Settings
from ligate_fs.stores.store import (
    ABSENT,
    Attributes,
    Buffer,
    Into,
    Page,
    Piece,
    Stored,
    deliver,
    list_objects,
    token_in,
)
from ligate_fs.stores.transport import Answer, Destination, Headers, RangedStore, digest, http_time, size_in

COMPOSED_AT_ONCE = 32
_LISTED = "items(name,size,generation,updated,storageClass),prefixes,nextPageToken"
_PROPERTIES = {
    "CacheControl": "cache_control",
    "ContentDisposition": "content_disposition",
    "ContentEncoding": "content_encoding",
    "ContentLanguage": "content_language",
    "ContentType": "content_type",
    "Metadata": "metadata",
    "StorageClass": "storage_class",
}
"""The attributes that this store has, with the library's names for them. It ignores those that only S3 has."""


class GcsStore(RangedStore):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._library = Library(settings)
        self._fast = FastPath(settings, self._library)

    def rules(self, path: str) -> Rules:
        chosen = self.settings.chosen_rules
        return chosen if chosen and chosen.whole_objects else COMPOSE_RULES

    # Reading

    async def head(self, path: str) -> Stored | None:
        try:
            answer = await self._fast.send("HeadObject", path, {})
        except NotPlain:
            name = path.partition("/")[2]
            blob = await self._library.call(
                "HeadObject", path, lambda **how: self._library.bucket(path).get_blob(name, **how)
            )
            return blob and _of_blob(path, blob)
        if answer.status == 404:
            return None
        item = json.loads(answer.body)
        attributes = {name: item[field] for name in _PROPERTIES if (field := name[0].lower() + name[1:]) in item}
        attributes = {"Metadata": {}, **attributes, "Date": http_time(answer.headers.get("date"))}
        return _of_item(paths.bucket(path), item)._replace(attributes=attributes)

    async def get(
        self, path: str, *, start: int = 0, end: int | None = None, etag: str | None = None, into: Into = None
    ) -> tuple[bytes, Stored]:
        with suppress(NotPlain):
            return await super().get(path, start=start, end=end, etag=etag, into=into)
        if (stored := await self.head(path)) is None:
            raise path_error(errno.ENOENT, paths.to_url(path))
        if etag not in (None, stored.etag):
            raise changed(paths.to_url(path))
        wanted = range(stored.size)[start:end]

        def download(**how: Any) -> bytes:
            how |= {"start": wanted.start, "end": wanted.stop - 1, "if_generation_match": _generation(stored.etag)}
            return bytes(self._library.blob(path).download_as_bytes(raw_download=True, checksum=None, **how))

        data = await self._library.call("GetObject", path, download) if wanted else b""
        if len(data) != len(wanted):
            raise changed(paths.to_url(path))
        count(read=len(data))
        return deliver(data, stored, into)

    async def _fetch(self, path: str, byte_range: str | None, etag: str | None, destination: Destination) -> Answer:
        query = {"alt": "media", "ifGenerationMatch": _generation(etag)}
        answer = await self._fast.send("GetObject", path, query, byte_range, destination)
        if answer.status == 404:
            raise path_error(errno.ENOENT, paths.to_url(path))
        return answer

    def _describe(self, path: str, headers: Headers) -> Stored:
        """A download carries none of the object's metadata."""
        size, attributes = size_in(headers), {"Date": http_time(headers.get("date"))}
        return Stored(
            path, size, f"{headers['x-goog-generation']}-{size}", http_time(headers["last-modified"]), attributes
        )

    async def inherited(self, stored: Stored, same_file: bool) -> Attributes:
        whole = stored if "Metadata" in (stored.attributes or {}) else await self.head(stored.path)
        return await super().inherited(whole or stored, same_file)

    async def pages(
        self, prefix: str, *, shallow: bool = False, after: str | None = None, limit: int | None = None
    ) -> AsyncGenerator[Page, None]:
        bucket, _, start = prefix.partition("/")
        delimiter, offset, token = "/" if shallow else None, after and after.partition("/")[2], None
        while True:
            objects, folders, token = await self._page(bucket, start, delimiter, offset, limit, token)
            if after:  # The offset itself is included.
                objects = [stored for stored in objects if stored.path != after]
            yield Page(objects, [f"{bucket}/{folder[:-1]}" for folder in folders], bool(token))
            if not token:
                return

    async def _page(
        self, bucket: str, prefix: str, delimiter: str | None, offset: str | None, limit: int | None, token: str | None
    ) -> tuple[list[Stored], list[str], str | None]:
        with suppress(NotPlain):
            query = {"prefix": prefix, "delimiter": delimiter, "startOffset": offset, "maxResults": limit}
            query |= {"pageToken": token, "fields": _LISTED, "prettyPrint": "false"}
            page = json.loads((await self._fast.send("ListObjects", bucket, query)).body)
            objects = [_of_item(bucket, item) for item in page.get("items") or ()]
            return objects, page.get("prefixes") or [], page.get("nextPageToken")

        def fetch(**how: Any) -> tuple[list[Stored], list[str], str | None]:
            how |= {"prefix": prefix, "delimiter": delimiter, "start_offset": offset, "page_size": limit}
            listing = self._library.bucket(bucket).list_blobs(page_token=token, **how)
            blobs = next(listing.pages)
            objects = [_of_blob(f"{bucket}/{blob.name}", blob) for blob in blobs]
            return objects, sorted(blobs.prefixes), listing.next_page_token

        try:
            return await self._library.call("ListObjects", bucket, fetch)
        except FileNotFoundError:
            raise _no_bucket(bucket) from None

    async def presign(self, path: str, seconds: int) -> str:
        def sign(**_: Any) -> str:
            return str(self._library.blob(path).generate_signed_url(timedelta(seconds=seconds), version="v4"))

        try:
            return await self._library.call("", path, sign)
        except AttributeError:
            raise InputError(f"{paths.to_url(path)}: only a service account's key can sign a URL") from None

    # Writing

    def _new_blob(self, path: str, attributes: Attributes) -> Any:
        blob = self._library.blob(path)
        for name in attributes.keys() & _PROPERTIES.keys():
            setattr(blob, _PROPERTIES[name], attributes[name])
        return blob

    async def _publish(
        self,
        operation: str,
        path: str,
        write: Callable[..., Any],
        expect: str | None,
        token: str,
        sources: Sequence[Piece] = (),
        size: int = 0,
    ) -> str:
        """`write` returns the new blob. A repeat of a write that worked fails, which the object's token reveals."""
        condition = {"if_generation_match": 0 if expect == ABSENT else _generation(expect)}
        try:
            blob = await self._library.call(operation, path, lambda **how: write(**how, **condition), size)
        except (FileChangedError, FileNotFoundError):
            stored, url = await self.head(path), paths.to_url(path)
            if stored and stored.has_token(token):
                return stored.etag
            if expect in (None, stored.etag if stored else ABSENT):
                await each(self._check_unchanged, [source for source in sources if source.version])
                raise (
                    NoSuchUploadError(errno.EIO, "a part of its upload is gone", url)
                    if operation == "ComposeObject"
                    else _no_bucket(path)
                ) from None
            raise path_error(errno.EEXIST, url) if expect == ABSENT else changed(url) from None
        return f"{blob.generation}-{blob.size}"

    async def put(
        self, path: str, body: Sequence[Buffer], *, expect: str | None = None, attributes: Attributes | None = None
    ) -> str:
        given, size = self._attributes_to_put(path, attributes, expect), sum(map(len, body))

        def upload(**how: Any) -> Any:
            blob = self._new_blob(path, given)
            blob.upload_from_file(io.BytesIO(b"".join(body)), size=size, **how)
            return blob

        return await self._publish("PutObject", path, upload, expect, token_in(given), size=size)

    async def delete(self, doomed: Sequence[str]) -> None:
        async def delete(path: str) -> None:
            try:
                await self._fast.send("DeleteObject", path, {})
            except NotPlain:
                with suppress(FileNotFoundError):
                    await self._library.call("DeleteObject", path, lambda **how: self._library.blob(path).delete(**how))

        await each(delete, doomed, self.settings.connections)

    def can_copy(self, source: Piece, path: str) -> bool:
        return source.start == 0 and source.version.endswith(f"-{source.length}")

    async def copy(
        self, source: Piece, path: str, *, exclusive: bool = False, attributes: Attributes | None = None
    ) -> str:
        given = {} if attributes is None else self.new_attributes(path, attributes)

        def rewrite(**how: Any) -> Any:
            """Between regions or storage classes, a large object takes several requests."""
            blob, origin = self._new_blob(path, given), self._library.blob(source.path)
            how["if_source_generation_match"] = _generation(source.version)
            token = blob.rewrite(origin, **how)[0]
            while token:
                token = blob.rewrite(origin, token, **how)[0]
            return blob

        etag = await self._publish(
            "CopyObject", path, rewrite, ABSENT if exclusive else None, token_in(given), [source]
        )
        count(copied=source.length)
        return etag

    # Uploads in parts

    async def create_upload(self, path: str, attributes: Attributes) -> tuple[str, bool]:
        """Nothing is stored yet. The id carries the attributes to whichever process completes the upload."""
        given = {name: value for name, value in self.new_attributes(path, attributes).items() if name in _PROPERTIES}
        return f"{secrets.token_hex(12)}.{base64.urlsafe_b64encode(json.dumps(given).encode()).decode()}", False

    async def upload_part(self, path: str, upload_id: str, number: int, body: Sequence[Buffer]) -> str:
        """A part is named by its bytes, so a late attempt can never replace it with others."""
        md5 = (await digest("md5", body)).hex()
        await self.put(f"{_folder(path, upload_id)}{number}-{md5}", body)
        return md5

    async def copy_part(self, path: str, upload_id: str, number: int, source: Piece) -> str:
        if paths.bucket(source.path) != paths.bucket(path):
            source = await self._brought(source, _folder(path, upload_id))
        return json.dumps([source.path, source.version])

    async def _brought(self, source: Piece, folder: str) -> Piece:
        """A copy in the bucket of the upload, with that bucket's default storage class."""
        path = folder + secrets.token_hex(8)
        return Piece(paths.to_url(path), await self.copy(source, path, attributes={}), 0, source.length)

    async def complete_upload(
        self, path: str, upload_id: str, receipts: Sequence[str], token: str, expect: str | None
    ) -> str:
        folder = _folder(path, upload_id)
        parts = [_part(folder, number, receipt) for number, receipt in enumerate(receipts, 1)]
        attributes = json.loads(base64.urlsafe_b64decode(upload_id.partition(".")[2]))
        outside = [part for part in parts if not part.path.startswith(folder)]
        try:
            etag = await self._compose(parts, path, folder, attributes, expect)
        except OSError as error:
            if isinstance(error, StoreError) and error.status == 400 and outside:
                # Sources must share one storage class.
                copies = dict(zip(outside, await each(lambda part: self._brought(part, folder), outside)))
                etag = await self._compose([copies.get(part, part) for part in parts], path, folder, attributes, expect)
            elif (stored := await self.head(path)) and stored.has_token(token):
                etag = stored.etag  # An earlier completion has removed the parts.
            else:
                raise
        count(copied=sum(part.length for part in outside))
        with suppress(PermissionError):
            await self.abort_upload(path, upload_id)
        return etag

    async def _compose(
        self, parts: Sequence[Piece], path: str, folder: str, attributes: Attributes, expect: str | None
    ) -> str:
        async def compose_group(group: Sequence[Piece]) -> Piece:
            name = folder + secrets.token_hex(8)
            await self._compose(group, name, folder, {}, None)
            return Piece(paths.to_url(name), "", 0, 0)

        while len(parts) > COMPOSED_AT_ONCE:
            groups = [parts[at : at + COMPOSED_AT_ONCE] for at in range(0, len(parts), COMPOSED_AT_ONCE)]
            parts = await each(compose_group, groups, self.settings.connections)

        def compose(**how: Any) -> Any:
            blob = self._new_blob(path, {"ContentType": "application/octet-stream", **attributes})
            pins = [_generation(part.version) for part in parts]
            blob.compose([self._library.blob(part.path) for part in parts], if_source_generation_match=pins, **how)
            return blob

        return await self._publish("ComposeObject", path, compose, expect, token_in(attributes), parts)

    async def abort_upload(self, path: str, upload_id: str) -> None:
        await self.delete([stored.path for stored in await list_objects(self, _folder(path, upload_id))])

    # Buckets

    async def buckets(self, scheme: str = "") -> list[str]:
        def names(**how: Any) -> list[str]:
            return [paths.GCS + bucket.name for bucket in self._library.client.list_buckets(**how)]

        return await self._library.call("ListBuckets", paths.GCS, names)

    async def create_bucket(self, bucket: str) -> None:
        def create(**how: Any) -> None:
            self._library.client.create_bucket(self._library.bucket(bucket), **how)

        await self._library.call("CreateBucket", bucket, create)

    async def delete_bucket(self, bucket: str) -> None:
        await self._library.call("DeleteBucket", bucket, lambda **how: self._library.bucket(bucket).delete(**how))


def _generation(etag: str | None) -> int | None:
    """-1 for an ETag of another store's, which can match nothing here."""
    generation = (etag or "").partition("-")[0]
    return None if not etag else int(generation) if generation.isdecimal() else -1


def _of_item(bucket: str, item: Mapping[str, str]) -> Stored:
    size = int(item.get("size", 0))
    # Whole seconds, which is all that a download gives.
    modified = datetime.fromisoformat(item["updated"]).timestamp() // 1
    return Stored(
        f"{bucket}/{item['name']}",
        size,
        f"{item['generation']}-{size}",
        modified,
        None,
        item.get("storageClass", "STANDARD"),
    )


def _of_blob(path: str, blob: Any) -> Stored:
    attributes: dict[str, Any] = {"Metadata": {}} | {
        name: value for name, field in _PROPERTIES.items() if (value := getattr(blob, field))
    }
    size, modified = blob.size or 0, blob.updated.timestamp() // 1
    return Stored(path, size, f"{blob.generation}-{size}", modified, attributes, blob.storage_class or "STANDARD")


def _folder(path: str, upload_id: str) -> str:
    """Not beside the output: Hadoop's committer deletes a destination's folder just before it publishes into it."""
    return f"{paths.bucket(path)}/{paths.HIDDEN}/uploads/{upload_id.partition('.')[0]}/"


def _part(folder: str, number: int, receipt: str) -> Piece:
    if not receipt.startswith("["):
        return Piece(paths.to_url(f"{folder}{number}-{receipt}"), "", 0, 0)
    path, version = json.loads(receipt)
    return Piece(paths.to_url(path), version, 0, int(version.partition("-")[2]))


def _no_bucket(path: str) -> NoSuchBucketError:
    return no_bucket(paths.bucket(path).removeprefix(paths.GCS), paths.to_url(path))
