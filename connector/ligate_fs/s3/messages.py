"""Requests, responses, and what a failed response means. No I/O."""

import errno
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple
from xml.etree import ElementTree

from ligate_fs.errors import NoSuchBucketError, StoreError, changed, path_error
from ligate_fs.paths import to_url
from ligate_fs.store import Buffer

_TRANSIENT_CODES = {
    "BadDigest",
    "ConditionalRequestConflict",
    "IncompleteBody",
    "InternalError",
    "OperationAborted",
    "RequestTimeout",
    "ServiceUnavailable",
    "SlowDown",
    "XAmzContentSHA256Mismatch",
}
EXPIRED_CODES = {"ExpiredToken", "TokenRefreshRequired"}
_REFUSED_CODES = {"AccessDenied", "InvalidAccessKeyId", "InvalidToken", "SignatureDoesNotMatch", *EXPIRED_CODES}


@dataclass(slots=True)
class Request:
    operation: str
    method: str
    path: str
    query: Mapping[str, str] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)
    body: Sequence[Buffer] = ()
    slow: bool = False
    """The store works for long before it answers, and may report a failure in the body of a 200."""
    destination: Callable[[Mapping[str, str]], memoryview] | None = None
    """Given the headers of a successful response, the memory that its body goes into."""
    repeated: bool = False
    """Set by the sender: an earlier attempt may have taken effect although its answer was lost."""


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
    if response.status < 300 and not request.slow:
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
    return Failure(response.status, code, message, region or root.findtext("{*}Region"))
