"""What S3's answers mean: an object's description, a page of a listing, or an error for the user. No I/O."""

import errno
import html
import re
from datetime import datetime
from typing import Any
from urllib.parse import unquote_plus
from xml.etree import ElementTree

from ligate_fs import paths
from ligate_fs.errors import NoSuchUploadError, StoreError, changed, no_bucket, path_error
from ligate_fs.stores.store import Page, Stored
from ligate_fs.stores.transport import Answer, Headers, http_time, size_in

_ATTRIBUTES = {
    "cache-control": "CacheControl",
    "content-disposition": "ContentDisposition",
    "content-encoding": "ContentEncoding",
    "content-language": "ContentLanguage",
    "content-type": "ContentType",
    "x-amz-server-side-encryption": "ServerSideEncryption",
    "x-amz-server-side-encryption-aws-kms-key-id": "SSEKMSKeyId",
    "x-amz-server-side-encryption-bucket-key-enabled": "BucketKeyEnabled",
    "x-amz-storage-class": "StorageClass",
    "x-amz-version-id": "VersionId",
    "x-amz-tagging-count": "TagCount",
}
EXPIRED = ("ExpiredToken", "TokenRefreshRequired")
_EXPLAINED = {
    "InvalidObjectState": "the object is archived; restore it first, with aws s3api restore-object for instance",
    "RequestTimeTooSkewed": "this machine's clock is too far from the store's; set it right",
}
"""These come with status 403, but have nothing to do with permissions."""


def describe(path: str, headers: Headers) -> Stored:
    if "etag" not in headers or "last-modified" not in headers:
        raise not_a_store(path)
    metadata: dict[str, str] = {}
    attributes: dict[str, Any] = {"Metadata": metadata, "Date": http_time(headers.get("date"))}
    for header, value in headers.items():
        if (header := header.lower()) in _ATTRIBUTES:
            attributes[_ATTRIBUTES[header]] = value
        elif header.startswith("x-amz-meta-"):
            metadata[header.removeprefix("x-amz-meta-")] = value
    etag, modified = headers["etag"].strip('"'), http_time(headers["last-modified"])
    return Stored(path, size_in(headers), etag, modified, attributes, attributes.get("StorageClass", "STANDARD"))


def etag_in(path: str, answer: Answer) -> str:
    """Of what was written. A copy or a completed upload has it in the body."""
    found = re.search(rb"<ETag>([^<]+)<", answer.body)
    if not (etag := html.unescape(found[1].decode()) if found else answer.headers.get("etag")):
        raise not_a_store(path)
    return etag.strip('"')


def parse_page(bucket: str, body: bytes, truncated: bool) -> Page:
    """botocore's parser takes fifteen times as long."""
    try:
        root = ElementTree.fromstring(body.lstrip())
    except ElementTree.ParseError:
        raise not_a_store(bucket) from None
    if not root.tag.endswith(("ListBucketResult", "ListObjectsV2Response")):
        raise not_a_store(bucket)
    # A plain tag is looked up in C, several times as fast as one with a wildcard for the namespace.
    space = root.tag[: root.tag.find("}") + 1]
    if not truncated and root.findtext(space + "IsTruncated") == "true":
        raise StoreError(errno.EIO, "the store cut a listing short; it must support ListObjectsV2", f"s3://{bucket}")
    decode = _unquote if root.findtext(space + "EncodingType") == "url" else str
    key, size, etag, modified, kind = (space + tag for tag in ("Key", "Size", "ETag", "LastModified", "StorageClass"))
    objects = [
        Stored(
            f"{bucket}/{decode(item.findtext(key, ''))}",
            int(item.findtext(size, "0")),
            item.findtext(etag, "").strip('"'),
            # Whole seconds, which is all that a HEAD gives.
            datetime.fromisoformat(item.findtext(modified, "")).timestamp() // 1,
            None,
            item.findtext(kind, "STANDARD"),
        )
        for item in root.findall(space + "Contents")
    ]
    prefixes = (item.findtext(space + "Prefix", "") for item in root.findall(space + "CommonPrefixes"))
    return Page(objects, [f"{bucket}/{decode(prefix)[:-1]}" for prefix in prefixes], truncated)


def _unquote(key: str) -> str:
    return unquote_plus(key) if "%" in key or "+" in key else key


def not_a_store(path: str) -> StoreError:
    return StoreError(errno.EIO, "the endpoint's answer is not S3's; is it an object store?", paths.to_url(path))


def error_for(operation: str, path: str, status: int, code: str, message: str, attempts: int = 1) -> OSError:
    url = paths.to_url(path)
    if code == "NoSuchBucket":
        return no_bucket(paths.bucket(path), url)
    if code in ("NoSuchKey", "404"):
        return path_error(errno.ENOENT, url)
    if status == 412 or code == "PreconditionFailed":
        return changed(url)
    cause = ": ".join(filter(None, [code, message]))
    if code not in _EXPLAINED and (status in (401, 403) or code in ("InvalidToken", *EXPIRED)):
        return path_error(errno.EACCES, url, f"the store refused the credentials or denied {operation} ({cause})")
    effort = f" after {attempts} attempts" if attempts > 1 else ""
    kind = NoSuchUploadError if code == "NoSuchUpload" else StoreError
    error = kind(errno.EIO, f"{_EXPLAINED.get(code, f'{operation} failed{effort}')} ({cause})", url)
    error.code, error.status = code, status
    return error
