"""Google Cloud Storage on loopback: fake-gcs-server, and a layer that refuses what the real service refuses.

The emulator ignores the preconditions of downloads, copies and compose requests, and the storage classes of a compose's
sources. It takes any number of writes a second to one name, and gives a composite object an MD5.
"""

import json
import re
import time
import urllib.request
import uuid
from contextlib import contextmanager
from dataclasses import dataclass, replace
from urllib.parse import quote, unquote

from aiohttp import web

from harness.stores import free_port, serving
from harness.stores_strict import Call, Refusal, Relay
from ligate_fs.stores.rules import COMPOSE_RULES

UPLOADS = ".ligate/uploads/"


@dataclass(frozen=True)
class GcsBucket:
    """One bucket, and what a plain client sees in it. It has the methods of stores.Bucket."""

    endpoint_url: str
    bucket: str

    @property
    def options(self):
        return {"gcs_emulator": self.endpoint_url}

    @property
    def environ(self):
        return {"STORAGE_EMULATOR_HOST": self.endpoint_url}

    @property
    def root(self):
        return f"gs:{self.bucket}"

    def url(self, key):
        return f"gs://{self.bucket}/{key}"

    def request(self, resource, body=None, kind="application/json"):
        request = urllib.request.Request(self.endpoint_url + resource, body, {"content-type": kind})
        with urllib.request.urlopen(request) as answer:
            return answer.read()

    def put(self, key, data):
        resource = f"/upload/storage/v1/b/{self.bucket}/o?uploadType=media&name={quote(key, safe='')}"
        self.request(resource, data.encode() if isinstance(data, str) else bytes(data), "application/octet-stream")

    def get(self, key):
        return self.request(f"/download/storage/v1/b/{self.bucket}/o/{quote(key, safe='')}?alt=media")

    def _names(self):
        return [item["name"] for item in json.loads(self.request(f"/storage/v1/b/{self.bucket}/o")).get("items", [])]

    def keys(self):
        return [name for name in self._names() if not name.startswith(UPLOADS)]

    def uploads(self):
        """The folders of unfinished uploads."""
        return sorted({name.rpartition("/")[0] for name in self._names() if name.startswith(UPLOADS)})


def new_gcs_bucket(endpoint_url):
    bucket = GcsBucket(endpoint_url, f"test-{uuid.uuid4().hex[:12]}")
    bucket.request("/storage/v1/b", json.dumps({"name": bucket.bucket}).encode())
    return bucket


@contextmanager
def gcs_server():
    """Yields the endpoint's URL."""
    port = free_port()
    endpoint = f"http://127.0.0.1:{port}"
    place = ["-scheme", "http", "-host", "127.0.0.1", "-port", str(port), "-external-url", endpoint]
    with serving(
        ["fake-gcs-server", *place, "-backend", "memory", "-log-level", "error"], f"{endpoint}/_internal/healthcheck"
    ):
        yield endpoint


class StrictGcsLayer(Relay):
    """Calls have the names of their S3 counterparts. `write_interval` is a second on the real service."""

    default_rules = replace(COMPOSE_RULES, upload_part=160)

    def reset(self, rules=None):
        super().reset(rules)
        self.write_interval, self._written = 0.002, {}

    def describe(self, request, body):
        bucket, name, action = re.fullmatch(
            r".*/v1/b(?:/([^/]*))?(?:/o(?:/([^/]*)(.*))?)?", _last_object(request)
        ).groups("")
        if request.path.startswith("/upload"):
            operation = "Put"
            described = request.method == "POST" and "name" not in request.query
            name = quote(
                json.loads(re.search(rb"\{.*\}", body)[0])["name"] if described else request.query.get("name", "")
            )
        elif request.method == "POST":
            operation = "Complete" if action else "Copy" if name else "CreateBucket"
        elif request.method == "GET":
            operation = "Get" if request.query.get("alt") == "media" else "Head" if name else "List"
        else:
            operation = request.method.title()
        return Call(
            operation,
            f"gs:{bucket}/{unquote(name)}".removesuffix("" if name else "/"),
            request.headers,
            body,
            request.query,
        )

    def error(self, status, code):
        return web.json_response({"error": {"code": status, "message": code}}, status=status)

    async def _item(self, path):
        bucket, _, name = path.removeprefix("gs:").partition("/")
        status, _, content = await self._forward("GET", f"/storage/v1/b/{bucket}/o/{quote(name, safe='')}", {})
        return json.loads(content) if status == 200 else None

    async def _source(self, path, generation):
        if (item := await self._item(path)) is None:
            raise Refusal(404, "notFound")
        if generation and str(generation) != item["generation"]:
            raise Refusal(412, "conditionNotMet")
        return item

    async def serve(self, request, call, fault):
        query, is_write = request.query, call.operation in ("Put", "Copy", "Complete") and "/" in call.path
        if call.operation == "Get":
            await self._source(call.path, query.get("ifGenerationMatch"))
        elif (
            "ifGenerationMatch" in query
            and (await self._item(call.path) or {}).get("generation", "0") != query["ifGenerationMatch"]
        ):
            raise Refusal(412, "conditionNotMet")
        if call.operation == "Copy":
            bucket, name = re.match(r"/storage/v1/b/([^/]*)/o/([^/]*)", request.rel_url.raw_path).groups()
            await self._source(f"{bucket}/{unquote(name)}", query.get("ifSourceGenerationMatch"))
        if call.operation == "Complete":
            await self._check_sources(call)
        if is_write and time.monotonic() < self._written.get(call.path, -1) + self.write_interval:
            raise Refusal(429, "rateLimitExceeded")
        status, headers, content = await self._forward(request.method, request.raw_path, call.headers, call.body)
        if is_write and status == 200:
            self._written[call.path] = time.monotonic()
        if call.operation == "Complete":
            content = re.sub(rb'"md5Hash":"[^"]*",', b"", content)
        if call.operation == "Get":  # Only the XML API sends metadata with the bytes.
            headers = {name: value for name, value in headers.items() if not name.lower().startswith("x-goog-meta-")}
        return status, headers, content

    async def _check_sources(self, call):
        sources, classes = json.loads(call.body)["sourceObjects"], set()
        for source in sources:
            generation = source.get("objectPreconditions", {}).get("ifGenerationMatch")
            item = await self._source(f"{call.path.partition('/')[0]}/{source['name']}", generation)
            classes.add(item.get("storageClass") or "STANDARD")
        if not 1 <= len(sources) <= 32 or len(classes) > 1:
            raise Refusal(400, "invalid")


def _last_object(request):
    """A rewrite names its source and then its destination."""
    return re.sub(r"/b/.*/rewriteTo", "", request.rel_url.raw_path)
