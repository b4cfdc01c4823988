"""A concatenation that a driver plans and completes, and that workers anywhere carry out."""

import asyncio
import logging
import os
import secrets
from abc import ABC, abstractmethod
from collections.abc import Coroutine, Iterable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from itertools import accumulate
from typing import Any, NamedTuple

from ligate_fs import paths
from ligate_fs.counters import count
from ligate_fs.errors import InputError, NoSuchUploadError
from ligate_fs.loop import run, submit, together
from ligate_fs.objects import manifests, records, uploads
from ligate_fs.objects.entries import check_writable, in_bucket, probe
from ligate_fs.objects.pieces import READ_CHUNK, Loose, read_pieces
from ligate_fs.operations import cleanup, parts
from ligate_fs.operations.merging import check_strategy as check_strategy
from ligate_fs.operations.merging import write_manifest
from ligate_fs.operations.parts import PartTask as PartTask
from ligate_fs.stores import local
from ligate_fs.stores.store import Buffer, Piece, Store

log = logging.getLogger(__name__)

_EMPTY = PartTask(1, False, (), 0, 0)
_LOST = ""
"""In a receipt: the upload is gone, so the driver must start again."""


class Receipt(NamedTuple):
    number: int
    etag: str


class Join(ABC):
    """Run every one of `tasks`, in any order and any process, then `complete` with the receipts.

    A pickled copy can only `run`: it leaves the plan behind, so that sending it with each task stays cheap.
    """

    def __init__(self, store: Store, path: str, tasks: list[PartTask]) -> None:
        self.path, self.tasks, self._store = path, tasks, store
        self.size = sum(task.size for task in tasks)
        self._task_count = len(tasks)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "tasks": [], "_pieces": [], "_completed": set(), "_writer": None}

    @abstractmethod
    def run(self, task: PartTask) -> Receipt: ...

    def complete(self, receipts: Iterable[Receipt]) -> None:
        """Publish the output, all at once."""
        etags = dict(receipts)
        numbers = range(1, self._task_count + 1)
        if missing := [number for number in numbers if number not in etags]:
            raise InputError(f"{paths.to_url(self.path)}: join task {missing[0]} of {len(numbers)} was not run")
        self._publish([etags[number] for number in numbers])

    @abstractmethod
    def _publish(self, etags: list[str]) -> None: ...

    def abort(self) -> None:  # noqa: B027
        """Free at once what would otherwise go when the job ends."""


class JobUploads:
    """The uploads of a job, as the process that holds the job knows them."""

    def __init__(self, store: Store, staging: str) -> None:
        self.store, self.staging = store, staging
        self.expected: dict[str, Future[tuple[uploads.Upload, str]]] = {}
        self.completed: set[str] = set()
        """Records that the job's end removes with the rest, and need not read."""

    async def _begin(self, path: str) -> tuple[uploads.Upload, str]:
        # The job's lease covers this record, and the job's end removes it.
        beside = f"{self.staging}/join"
        upload, lease = await uploads.begin(self.store, path, beside=beside, seconds=records.UNRENEWED_SECONDS)
        await lease.stop()
        return upload, lease.path

    def expect(self, path: str) -> None:
        if not paths.is_local(path) and path not in self.expected:
            check_writable(path)
            self.expected[path] = submit(self._begin(path))

    def take(self, path: str) -> tuple[uploads.Upload, str]:
        """An upload to this path, and the key that records it."""
        early = self.expected.pop(path, None)
        return early.result() if early and not early.exception() else run(self._begin(path))

    async def wait(self) -> None:
        """Wait until those that were never taken are recorded, so that the job's end finds them."""
        await asyncio.gather(*map(asyncio.wrap_future, self.expected.values()), return_exceptions=True)


class _SmallJoin(Join):
    """An output of one part. Its task stages it whole and the store copies that, in fewer requests than an upload."""

    def __init__(self, store: Store, staging: str, path: str, tasks: list[PartTask]) -> None:
        super().__init__(store, path, tasks or [_EMPTY])
        self._staging = staging

    def run(self, task: PartTask) -> Receipt:
        name = secrets.token_hex(8)  # An attempt that ends late must not replace the one that counts.
        etag = run(parts.write_object(self._store, f"{self._staging}/whole-{name}", task.pieces))
        return Receipt(task.number, f"{name} {etag}")

    def _publish(self, etags: list[str]) -> None:
        name, etag = etags[0].split(" ", 1)
        whole = Piece(paths.to_url(f"{self._staging}/whole-{name}"), etag, 0, self.size)
        run(manifests.replacing(self._store, self.path, self._store.copy(whole, self.path, attributes={})))


class OpenJoin(Join):
    """A concatenation through an upload in parts, which may begin before all its pieces are known.

    A lifecycle rule can abort the upload, and on AWS a delete of its key defeats it. `complete` then starts again from
    the pieces.
    """

    def __init__(self, known: JobUploads, path: str, pieces: Sequence[Piece | bytes]) -> None:
        self.path, self._store, self._completed = path, known.store, known.completed
        self.plan(pieces)
        self._upload, self._record = known.take(path)

    def plan(self, pieces: Sequence[Piece | bytes], sent: int = 0) -> None:
        """Plan again. The receipt of a task that is the same as before stays valid.

        If these same bytes have all come by `send`, say in how many parts, and there are no tasks.
        """
        self._pieces = _as_pieces(pieces)
        super().__init__(self._store, self.path, parts.plan_tasks(self._store, self.path, self._pieces) or [_EMPTY])
        if sent:
            self.tasks, self._task_count = [], sent

    def run(self, task: PartTask) -> Receipt:
        return _receipt(task.number, parts.run_task(self._store, self._upload, task))

    def send(self, number: int, body: Sequence[Buffer]) -> Receipt:
        """Upload a part, from any process. Every attempt at one number must send the same bytes."""
        return _receipt(number, self._upload.put_part(self._store, number, body))

    def _publish(self, etags: list[str]) -> None:
        run(manifests.replacing(self._store, self.path, self._complete(etags)))

    async def _complete(self, etags: list[str]) -> str:
        if _LOST not in etags:
            with suppress(NoSuchUploadError):
                etag = await self._upload.complete(self._store, etags)
                self._completed.add(self._record)
                return etag
        log.warning("%s: its upload was aborted, so its parts are concatenated again", paths.to_url(self.path))
        return await parts.write_object(self._store, self.path, self._pieces)

    def abort(self) -> None:
        run(uploads.tidy(self._store.abort_upload(self.path, self._upload.id)))


def _receipt(number: int, part: Coroutine[Any, Any, str]) -> Receipt:
    try:
        return Receipt(number, run(part))
    except NoSuchUploadError:
        return Receipt(number, _LOST)


class _ManifestJoin(Join):
    """Staged pieces stay where they are, and pass from the job to the manifest."""

    def __init__(self, store: Store, staging: str, path: str, pieces: Sequence[Piece | Loose]) -> None:
        super().__init__(store, path, [])
        self._staging = staging
        self._pieces = _with_loose_staged(store, staging, [piece for piece in pieces if piece.length])
        self.size = sum(piece.length for piece in pieces)
        if outside := next((piece.url for piece in self._pieces if not in_bucket(piece.path)), None):
            raise InputError(f"{outside}: a manifest can refer only to files in a bucket; concatenate by copy")

    def run(self, task: PartTask) -> Receipt:
        raise InputError("a manifest has no tasks")

    def _publish(self, etags: list[str]) -> None:
        store = self._store
        staged = {piece.path for piece in self._pieces if paths.is_within(piece.path, self._staging)}

        async def publish() -> None:
            old, _ = await together(probe(store, self.path), manifests.check_pieces(store, self._pieces))
            if self._staging.startswith(paths.hidden_beside(self.path, "")):
                claim = cleanup.claim_path(self._staging, self.path)
                await store.put(claim, [])
                await write_manifest(store, self.path, self._pieces, old, adopt={claim, *staged})
            else:
                await write_manifest(store, self.path, self._pieces, old, take=staged)

        run(publish())


def _with_loose_staged(store: Store, staging: str, pieces: Sequence[Piece | Loose]) -> list[Piece]:
    """The same bytes, with all that are loose now in one staged object."""
    path, loose = f"{staging}/loose-{secrets.token_hex(8)}", [one.data for one in pieces if isinstance(one, Loose)]
    version = run(store.put(path, loose)) if loose else ""
    starts = accumulate(map(len, loose), initial=0)
    return [
        Piece(paths.to_url(path), version, next(starts), piece.length) if isinstance(piece, Loose) else piece
        for piece in pieces
    ]


class _DiskJoin(Join):
    """Tasks fill their ranges of one hidden file, which is then renamed."""

    def __init__(self, store: Store, staging: str, path: str, pieces: Sequence[Piece | Loose]) -> None:
        super().__init__(store, path, parts.plan_tasks(store, path, pieces))
        # The staging may be on another disk, unless it lies beside the output.
        staged = staging.startswith(paths.hidden_beside(path, ""))
        local.replaceable(path)
        self._writer = local.LocalWriter(f"{staging}/{secrets.token_hex(8)}" if staged else path, shared=not staged)
        self._temporary = self._writer.temporary
        if staged:
            self._writer.file.close()  # The job's lease covers it, and a sharded output has thousands.

    def run(self, task: PartTask) -> Receipt:
        with self._temporary.open("r+b") as file:
            file.seek(task.offset)
            for block in self._blocks([chunk for piece in task.pieces for chunk in piece.split(READ_CHUNK)]):
                with local.naming(self.path):
                    file.write(block)
                    file.flush()
        count(written=task.size)
        return Receipt(task.number, "")

    def _blocks(self, chunks: Sequence[Piece | Loose]) -> Iterable[bytes]:
        if any(isinstance(chunk, Piece) and not paths.is_local(chunk.url) for chunk in chunks):
            return [run(read_pieces(self._store, chunks))]
        return (chunk.data if isinstance(chunk, Loose) else local.read_range(*chunk) for chunk in chunks)

    def _publish(self, etags: list[str]) -> None:
        with local.naming(self.path), self._temporary.open("r+b") as file:
            os.fsync(file.fileno())
            local.replace(self._temporary, self.path)
        self._writer.file.close()

    def abort(self) -> None:
        self._temporary.unlink(missing_ok=True)
        self._writer.file.close()


def _as_pieces(given: Sequence[Piece | bytes]) -> list[Piece | Loose]:
    return [piece if isinstance(piece, Piece) else Loose(bytes(piece)) for piece in given]


def begin_join(known: JobUploads, path: str, given: Sequence[Piece | bytes], strategy: str) -> Join:
    check_strategy(strategy)
    store, staging, pieces = known.store, known.staging, _as_pieces(given)
    if paths.is_local(path):
        return _DiskJoin(store, staging, path, pieces)
    check_writable(path)
    if strategy == "manifest":
        return _ManifestJoin(store, staging, path, pieces)
    tasks = parts.plan_tasks(store, path, pieces)
    if parts.fit_one_request(tasks) and path not in known.expected and paths.bucket(staging) == paths.bucket(path):
        return _SmallJoin(store, staging, path, tasks)
    return OpenJoin(known, path, given)
