"""Writing an object whose size is not known beforehand."""

import asyncio
import errno
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

from ligate_fs import paths
from ligate_fs.errors import path_error
from ligate_fs.loop import cancel
from ligate_fs.objects import manifests, uploads
from ligate_fs.objects.entries import check_writable
from ligate_fs.objects.records import Lease
from ligate_fs.stores.store import Attributes, Buffer, Store

_MOST_IN_FLIGHT = 256 << 20


class ObjectWriter:
    """Gathers bytes into parts and uploads several at once. A short file is one PUT. Nothing shows until `finish`."""

    def __init__(
        self,
        store: Store,
        path: str,
        *,
        expect: str | None = None,
        attributes: Attributes | None = None,
        replaces_manifest: bool = False,
    ) -> None:
        check_writable(path)
        self.path = path
        self.size = 0
        self._store, self._expect, self._attributes = store, expect, attributes
        self._rules = store.rules(path)
        self._replaces_manifest = replaces_manifest
        self._waiting: deque[memoryview] = deque()
        self._waiting_size = 0
        self._in_flight_limit = uploads.MEMORY
        self._upload: tuple[uploads.Upload, Lease] | None = None
        self._receipts: list[str] = []
        self._sending: dict[asyncio.Task[None], int] = {}

    def add(self, data: bytes | memoryview) -> bool:
        """Take bytes that will not change. Needs no event loop; true means that it is time to `drain`."""
        if data:
            self._waiting.append(memoryview(data))
            self._waiting_size += len(data)
            self.size += len(data)
            # Bytes that are in memory already cost nothing more while they are under way.
            self._in_flight_limit = max(self._in_flight_limit, min(len(data), _MOST_IN_FLIGHT))
        return self._waiting_size > self._part_size()

    def _part_size(self) -> int:
        """Doubles after each tenth of the parts allowed, so that 10,000 parts hold 8 TB where sizes may differ."""
        rules = self._rules
        roomy = self._in_flight_limit > _MOST_IN_FLIGHT // 2
        doublings = 0 if rules.equal_parts else max(len(self._receipts) * 10 // rules.max_parts, roomy)
        return min(max(rules.upload_part, rules.min_part) << doublings, rules.max_part)

    def start_after(self, receipts: Sequence[str], size: int) -> None:
        """The caller has made the first parts of `upload()` itself."""
        self._receipts, self.size = list(receipts), size

    async def drain(self) -> None:
        while self._waiting_size > self._part_size():
            await self._send(self._take(self._part_size()))

    def _take(self, size: int) -> list[Buffer]:
        taken: list[Buffer] = []
        self._waiting_size -= size
        while size:
            view = self._waiting.popleft()
            if len(view) > size:
                self._waiting.appendleft(view[size:])
            taken.append(view[:size])
            size -= len(taken[-1])
        return [b"".join(taken)] if len(taken) > 256 else taken

    async def _begin(self) -> tuple[uploads.Upload, Lease]:
        return await uploads.begin(self._store, self.path, self._attributes)

    async def upload(self) -> uploads.Upload:
        self._upload = self._upload or await self._begin()
        return self._upload[0]

    async def _send(self, body: list[Buffer]) -> None:
        upload, size = await self.upload(), sum(map(len, body))
        if len(self._receipts) == self._rules.max_parts:
            raise path_error(errno.EFBIG, paths.to_url(self.path), "the stream is too long for this store's parts")
        await self._wait_until(self._in_flight_limit - size)
        self._receipts.append("")
        number = len(self._receipts)

        async def send() -> None:
            self._receipts[number - 1] = await upload.put_part(self._store, number, body)

        self._sending[asyncio.create_task(send())] = size

    async def _wait_until(self, bytes_in_flight: int) -> None:
        while self._sending and sum(self._sending.values()) > bytes_in_flight:
            done, _ = await asyncio.wait(self._sending, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
                del self._sending[task]

    async def _send_rest(self) -> tuple[uploads.Upload, Lease]:
        await self.drain()
        if self._waiting_size or not self._receipts:
            await self._send(self._take(self._waiting_size))
        await self._wait_until(-1)
        assert self._upload
        return self._upload

    async def finish(self) -> str:
        """Publish the object and return its ETag. A failure leaves nothing behind."""
        try:
            return await self._publish()
        except BaseException:
            await self.abort()
            raise

    async def _publish(self) -> str:
        store = self._store
        await self.drain()
        if self._upload is None:
            body = self._take(self._waiting_size)
            write = store.put(self.path, body, expect=self._expect, attributes=self._attributes)
            if self._replaces_manifest or self.path in manifests.seen:
                return await manifests.replacing(store, self.path, write)
            return await write
        upload, lease = await self._send_rest()
        etag = await manifests.replacing(store, self.path, upload.complete(store, self._receipts, self._expect))
        self._upload = None
        with suppress(PermissionError):
            await lease.drop()
        return etag

    async def abort(self) -> None:
        await cancel(self._sending)
        self._sending.clear()
        self._waiting.clear()
        if self._upload:
            upload, self._upload = self._upload, None
            await uploads.abandon(self._store, *upload)
