"""The commonest requests, sent in a fraction of the library's CPU time.

A request is sent once, to where the library would send it, with the library's credentials. If its answer is not a
plain one, the caller repeats it through the library.
"""

import hashlib
import hmac
import re
import time
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

from ligate_fs.stores.pool import FAILURES, Pool
from ligate_fs.stores.rules import Rules
from ligate_fs.stores.s3.connection import Call
from ligate_fs.stores.transport import Answer, digest, read_answer

OPERATIONS = ("GetObject", "HeadObject", "PutObject", "UploadPart", "ListObjectsV2", "DeleteObject", "CopyObject")
REHEARSED_KEY = "key"
_PLAIN_PARAMETERS = {
    *("Range", "IfMatch", "IfNoneMatch", "ContentMD5", "ContentType", "Metadata", "PartNumber", "UploadId", "ACL"),
    *("Prefix", "Delimiter", "MaxKeys", "StartAfter", "ContinuationToken", "EncodingType", "RequestPayer"),
    *("StorageClass", "ServerSideEncryption", "SSEKMSKeyId", "ExpectedBucketOwner"),
    *("SSECustomerKey", "SSECustomerKeyMD5", "SSECustomerAlgorithm"),
    *("CopySource", "CopySourceIfMatch", "MetadataDirective"),
}
_EMPTY_SHA256 = hashlib.sha256().hexdigest()
_ERROR_BODY = re.compile(rb"\s*(<\?xml[^>]*>\s*)?<Error[\s>]")


class Route(NamedTuple):
    """Where the library sends a bucket's requests, and how it signs them. An unsigned route has no region."""

    origin: str
    host: str
    base: str
    region: str

    @classmethod
    def of(cls, request: Any) -> "Route | None":
        """None for the kinds of bucket that are signed in other ways."""
        url, signature = urlsplit(request.url), request.headers.get("Authorization", "")
        signature = signature.decode() if isinstance(signature, bytes) else signature
        signed = re.match(r"AWS4-HMAC-SHA256 Credential=.*/\d{8}/([^/]+)/s3/aws4_request", signature)
        if signature and not signed:
            return None
        host = url.netloc.removesuffix(":443" if url.scheme == "https" else ":80")
        base = url.path.removesuffix(f"/{REHEARSED_KEY}")
        return cls(f"{url.scheme}://{url.netloc}", host, base, signed[1] if signed else "")


def can_send(call: Call, rules: Rules) -> bool:
    if rules.copy_condition_prefix and call.operation == "CopyObject":
        return False
    return call.operation in OPERATIONS and call.parameters.keys() <= _PLAIN_PARAMETERS


async def send(call: Call, pool: Pool, route: Route, model: Any, credentials: Any) -> bool:
    """Whether the answer was plain. `model` is the library's description of the operation."""
    method, key = model.http["method"], call.path.partition("/")[2]
    path = f"{route.base}/{quote(key)}" if key else route.base or "/"
    headers, query = {"host": route.host}, ["list-type=2"] if call.operation == "ListObjectsV2" else []
    for parameter, value in call.parameters.items():
        place = model.input_shape.members[parameter].serialization
        if place["location"] == "querystring":
            query.append(f"{place['name']}={quote(str(value), safe='')}")
        elif parameter == "CopySource":
            headers[place["name"]] = quote(f"{value['Bucket']}/{value['Key']}")
        elif place["location"] == "header":
            headers[place["name"].lower()] = value
        else:
            headers.update({place["name"] + name.lower(): text for name, text in value.items()})
    query.sort()
    if route.region:
        payload = _EMPTY_SHA256
        if call.body is not None:
            payload = "UNSIGNED-PAYLOAD" if "content-md5" in headers else (await digest("sha256", call.body)).hex()
        _sign(method, path, "&".join(query), headers, payload, route.region, credentials)
    if call.body is not None:
        headers["content-length"] = str(sum(map(len, call.body)))
    url = route.origin + path + ("?" + "&".join(query) if query else "")
    try:
        with call.attempt():
            response = await pool.send(method, url, headers, call.body)
            call.was_heard = True
            call.outcome = await read_answer(response, call.path, call.destination)
    except FAILURES as error:
        call.outcome = error
        return False
    return _is_plain(call.operation, call.outcome)


def _is_plain(operation: str, answer: Answer) -> bool:
    if operation == "GetObject":
        return answer.status in (200, 206, 416) or (answer.status == 404 and b"<Code>NoSuchKey<" in answer.body)
    if operation == "HeadObject":
        return answer.status in (200, 404)
    if operation == "CopyObject":  # It may fail, or be cut short, after its 200.
        return answer.status == 200 and b"</CopyObjectResult>" in answer.body
    return answer.status in (200, 204) and not _ERROR_BODY.match(answer.body)


def _sign(method: str, path: str, query: str, headers: dict[str, str], payload: str, region: str, keys: Any) -> None:
    """Signature Version 4. botocore's signer would double the CPU time of a small read."""
    now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    headers["x-amz-date"], headers["x-amz-content-sha256"] = now, payload
    if keys.token:
        headers["x-amz-security-token"] = keys.token
    names = sorted(headers)
    lines = "".join(f"{name}:{' '.join(headers[name].split())}\n" for name in names)
    request = "\n".join([method, path, query, lines, ";".join(names), payload])
    scope = f"{now[:8]}/{region}/s3/aws4_request"
    text = f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{hashlib.sha256(request.encode()).hexdigest()}"
    signature = hmac.digest(_signing_key(keys.secret_key, scope), text.encode(), "sha256").hex()
    headers["authorization"] = (
        f"AWS4-HMAC-SHA256 Credential={keys.access_key}/{scope}, SignedHeaders={';'.join(names)}, Signature={signature}"
    )


@lru_cache(maxsize=32)
def _signing_key(secret: str, scope: str) -> bytes:
    key = f"AWS4{secret}".encode()
    for step in scope.split("/"):
        key = hmac.digest(key, step.encode(), "sha256")
    return key
