"""Requests, responses, and what they mean. No I/O."""

import errno
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple
from urllib.parse import unquote_plus
from xml.etree import ElementTree

from ligate_fs.errors import NoSuchBucketError, StoreError, changed, path_error
from ligate_fs.paths import to_url
from ligate_fs.stores.store import Buffer, Page, Stored

_TRANSIENT_CODES = {
    "BadDigest",
    "ConditionalRequestConflict",
    "IncompleteBody",
    "InternalError",
    "KMS.ThrottlingException",
    "OperationAborted",
    "RequestLimitExceeded",
    "RequestTimeout",
    "ServiceUnavailable",
    "SlowDown",
    "Throttling",
    "ThrottlingException",
    "XAmzContentSHA256Mismatch",
}
EXPIRED_CODES = {"ExpiredToken", "TokenRefreshRequired"}
_REFUSED_CODES = {"AccessDenied", "InvalidAccessKeyId", "InvalidToken", "SignatureDoesNotMatch", *EXPIRED_CODES}
_ERROR_BODY = re.compile(rb"\s*(<\?xml[^>]*>\s*)?<Error[\s>]")


@dataclass(slots=True)
class Request:
    operation: str
    method: str
    path: str
    query: Mapping[str, str] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)
    body: Sequence[Buffer] = ()
    slow: bool = False
    """The store works for long before it answers, so it sends its 200 before it knows the outcome."""
    destination: Callable[[Mapping[str, str]], memoryview | None] | None = None
    """Given the headers of a successful response, the memory that its body goes into, if any."""
    repeated: bool = False
    """Set by the sender: an earlier attempt may have taken effect although its answer was lost."""
    unanswered: bool = False
    """Set by the sender: of those attempts, one got no answer at all."""


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes

    def xml(self) -> ElementTree.Element:
        try:
            return ElementTree.fromstring(self.body.lstrip())
        except ElementTree.ParseError:
            raise StoreError(errno.EIO, "the endpoint's answer is not S3's XML; is it an object store?") from None


class Failure(NamedTuple):
    status: int
    code: str
    message: str
    region: str | None = None

    @property
    def is_transient(self) -> bool:
        return self.status in (0, 408, 429, 500, 502, 503, 504) or self.code in _TRANSIENT_CODES

    @property
    def is_redirect(self) -> bool:
        return self.status in (301, 302, 307) or self.code == "IllegalLocationConstraintException"

    def to_error(self, operation: str, path: str, effort: str = "") -> OSError:
        url = to_url(path)
        if self.code == "NoSuchBucket":
            return NoSuchBucketError(errno.ENOENT, f"the bucket {path.partition('/')[0]} does not exist", url)
        if self.code == "NoSuchKey" or (self.status == 404 and not self.code):
            return path_error(errno.ENOENT, url)
        if self.status == 412 or self.code == "PreconditionFailed":
            return changed(url)
        cause = ": ".join(filter(None, [self.code or (f"HTTP {self.status}" if self.status else ""), self.message]))
        if self.status in (401, 403) or self.code in _REFUSED_CODES:
            return path_error(errno.EACCES, url, f"the store refused the credentials or denied {operation} ({cause})")
        error = StoreError(errno.EIO, f"{operation} failed{effort} ({cause})", url)
        error.code, error.status = self.code, self.status
        return error


def failure_of(request: Request, response: Response) -> Failure | None:
    # Any answer but an object's own bytes may be an error inside a 200.
    suspect = request.slow or (request.operation != "GetObject" and _ERROR_BODY.match(response.body))
    if response.status < 300 and not suspect:
        return None
    region = response.headers.get("x-amz-bucket-region")
    try:
        root = response.xml()
    except StoreError:
        # A 200 whose body was cut short says nothing of the outcome.
        return Failure(response.status if response.status >= 300 else 500, "", "", region)
    if response.status < 300 and not root.tag.endswith("Error"):
        return None
    code, message = root.findtext("{*}Code", ""), root.findtext("{*}Message", "")
    if (request.operation, code) == ("CompleteMultipartUpload", "ConditionalRequestConflict"):
        code = "PreconditionFailed"  # Another writer came between, and this upload can no longer be completed.
    return Failure(response.status, code, message, region or root.findtext("{*}Region"))


def key_decoder(listing: ElementTree.Element) -> Callable[[str], str]:
    return _unquote if listing.findtext("{*}EncodingType") == "url" else str


def _unquote(key: str) -> str:
    return unquote_plus(key) if "%" in key or "+" in key else key


def parse_page(bucket: str, response: Response, truncated: bool) -> Page:
    root = response.xml()
    if not root.tag.endswith(("ListBucketResult", "ListObjectsV2Response")):
        raise StoreError(errno.EIO, "the endpoint's answer is not a listing; is it an object store?", to_url(bucket))
    # A plain tag is looked up in C, several times as fast as one with a wildcard for the namespace.
    space = root.tag[: root.tag.find("}") + 1]
    if not truncated and root.findtext(space + "IsTruncated") == "true":
        raise StoreError(errno.EIO, "the store cut a listing short; it must support ListObjectsV2", to_url(bucket))
    decode = key_decoder(root)
    key, size, etag, modified = (space + tag for tag in ("Key", "Size", "ETag", "LastModified"))
    objects = [
        Stored(
            f"{bucket}/{decode(item.findtext(key, ''))}",
            int(item.findtext(size, "0")),
            item.findtext(etag, "").strip('"'),
            # Whole seconds, which is all that a HEAD gives.
            datetime.fromisoformat(item.findtext(modified, "")).timestamp() // 1,
        )
        for item in root.findall(space + "Contents")
    ]
    prefixes = (item.findtext(space + "Prefix", "") for item in root.findall(space + "CommonPrefixes"))
    return Page(objects, [f"{bucket}/{decode(prefix)[:-1]}" for prefix in prefixes], truncated)
