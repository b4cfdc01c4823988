"""Reads, listings and deletes, sent once on aiohttp with the library's endpoint and token."""

from typing import Any
from urllib.parse import quote

from ligate_fs import paths
from ligate_fs.stores.gcs.library import Library
from ligate_fs.stores.pool import FAILURES, Pool
from ligate_fs.stores.settings import Settings
from ligate_fs.stores.transport import Answer, Destination, attempt, log_retry, read_answer

_PLAIN = {
    "GetObject": (200, 206, 404, 416),
    "HeadObject": (200, 404),
    "ListObjects": (200,),
    "DeleteObject": (200, 204, 404),
}


class NotPlain(Exception):
    """The request is to be repeated through the library."""


class FastPath:
    def __init__(self, settings: Settings, library: Library) -> None:
        self._library, self._pool = library, Pool(settings, settings.verify)

    async def send(
        self, operation: str, path: str, query: dict[str, Any], byte_range: str | None = None, into: Destination = None
    ) -> Answer:
        library = self._library
        await library.connected.get()
        if not library.credentials.valid:  # The library's request renews the token.
            raise NotPlain
        headers = {"range": byte_range} if byte_range else {}
        if library.credentials.token:
            library.credentials.apply(headers)
        bucket, _, name = path.removeprefix(paths.GCS).partition("/")
        resource = f"/storage/v1/b/{quote(bucket)}/o" + (f"/{quote(name, safe='')}" if name else "")
        if operation == "GetObject":
            # Otherwise an object with Content-Encoding gzip would come inflated, and whole.
            resource, headers["accept-encoding"] = f"/download{resource}", "gzip"
        given = {**query, "userProject": library.payer}
        url = f"{library.endpoint}{resource}?" + "&".join(
            f"{key}={quote(str(value), safe='')}" for key, value in given.items() if value
        )
        method = "DELETE" if operation == "DeleteObject" else "GET"
        try:
            with attempt(operation, path):
                response = await self._pool.send(method, url, headers)
                is_data = operation == "GetObject" and response.status < 300
                is_described = "x-goog-generation" in response.headers and "last-modified" in response.headers
                if response.status in _PLAIN[operation] and (is_described or not is_data):
                    return await read_answer(response, path, into)
                response.close()
                cause = f"HTTP {response.status}"
        except FAILURES as error:
            cause = type(error).__name__
        log_retry(operation, path, cause)
        raise NotPlain
