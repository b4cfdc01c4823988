"""A join that a driver plans and completes, and that workers anywhere carry out."""

import asyncio
import os
import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

from ligate_fs import paths
from ligate_fs.counters import count
from ligate_fs.errors import InputError
from ligate_fs.loop import run, submit, together
from ligate_fs.objects import manifests, records, uploads
from ligate_fs.objects.entries import check_writable, probe
from ligate_fs.objects.pieces import READ_CHUNK, Loose, Piece, in_store, read_nearby, read_pieces
from ligate_fs.objects.uploads import PartTask
from ligate_fs.operations import cleanup
from ligate_fs.operations.joining import check_strategy as check_strategy
from ligate_fs.operations.joining import join_by_manifest
from ligate_fs.operations.planner import Rules
from ligate_fs.stores import local
from ligate_fs.stores.settings import Settings
from ligate_fs.stores.store import Buffer, client_for, store_for

_DISK_RULES = Rules(upload_part=64 << 20, part_copy=False)


class Receipt(NamedTuple):
    number: int
    etag: str


class Join(ABC):
    """Run every one of `tasks`, in any order and any process, then `complete` with the receipts.

    A pickled copy can only `run`: it leaves the plan behind, so that sending it with each task stays cheap.
    """

    def __init__(self, path: str, tasks: list[PartTask], settings: Settings) -> None:
        self.path, self.tasks, self._settings = path, tasks, settings
        self.size = sum(task.size for task in tasks)
        self._task_count = len(tasks)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "tasks": [], "_completed": set()}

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

    @abstractmethod
    def abort(self) -> None: ...


class JobUploads:
    """The uploads of a job's joins, as the process that holds the job knows them."""

    def __init__(self, staging: str, settings: Settings) -> None:
        self._staging, self._settings = staging, settings
        self._expected: dict[str, Future[tuple[uploads.Upload, list[str]]]] = {}
        self.completed: set[str] = set()
        """Records that the job's end removes with the rest, and need not read."""

    async def _begin(self, path: str) -> tuple[uploads.Upload, list[str]]:
        client = client_for(self._settings)
        if paths.is_local(self._staging):
            return await uploads.create(client, path), []
        # The job's lease covers this record, and the job's end removes it.
        beside = f"{self._staging}/join"
        upload, lease = await uploads.begin(client, path, beside=beside, seconds=records.UNRENEWED_SECONDS)
        await lease.stop()
        return upload, [lease.path]

    def expect(self, path: str) -> None:
        if not paths.is_local(path) and not paths.is_local(self._staging) and path not in self._expected:
            check_writable(path)
            self._expected[path] = submit(self._begin(path))

    def take(self, path: str) -> tuple[uploads.Upload, list[str]]:
        """An upload to this path, and the keys that record it."""
        early = self._expected.pop(path, None)
        return early.result() if early and not early.exception() else run(self._begin(path))

    async def settle(self) -> None:
        """Wait until those that were never taken are recorded, so that the job's end finds them."""
        await asyncio.gather(*map(asyncio.wrap_future, self._expected.values()), return_exceptions=True)


class _UploadJoin(Join):
    def __init__(self, known: JobUploads, path: str, pieces: Sequence[Piece | Loose], settings: Settings) -> None:
        super().__init__(path, uploads.plan_tasks(pieces, settings.rules) or [PartTask(1, False, (), 0, 0)], settings)
        self._upload, self._records = known.take(path)
        self._completed = known.completed

    def run(self, task: PartTask) -> Receipt:
        return Receipt(task.number, run(self._upload.run(client_for(self._settings), task)))

    def _publish(self, etags: list[str]) -> None:
        client = client_for(self._settings)
        run(manifests.replacing(client, self.path, self._upload.complete(client, etags)))
        self._completed.update(self._records)

    def abort(self) -> None:
        with suppress(OSError):
            run(cleanup.briefly(client_for(self._settings).abort_upload(self.path, self._upload.id)))


class OpenJoin(_UploadJoin):
    """A join by copy that begins before all its pieces are known."""

    def plan(self, given: Sequence[Piece | bytes]) -> None:
        """Plan again. The receipt of a task that is the same as before stays valid."""
        Join.__init__(self, self.path, uploads.plan_tasks(_as_pieces(given), self._settings.rules), self._settings)

    def plan_nothing(self, parts: int) -> None:
        """This many parts come by `send`."""
        self.tasks, self._task_count = [], parts

    def send(self, number: int, body: Sequence[Buffer]) -> Receipt:
        """Upload a part, from any process. Every attempt at one number must send the same bytes."""
        return Receipt(number, run(self._upload.put_part(client_for(self._settings), number, body)))


class _ManifestJoin(Join):
    """Staged pieces stay where they are, and pass from the job to the manifest."""

    def __init__(self, staging: str, path: str, pieces: Sequence[Piece | Loose], settings: Settings) -> None:
        super().__init__(path, [], settings)
        self._staging = staging
        self._pieces = _with_loose_staged([piece for piece in pieces if piece.length], staging, settings)
        self.size = sum(piece.length for piece in pieces)
        if outside := next((piece.url for piece in self._pieces if paths.is_local(piece.path)), None):
            raise InputError(f"{outside}: a manifest cannot refer to a local file; join by copy")

    def run(self, task: PartTask) -> Receipt:
        raise InputError("a join by manifest has no tasks")

    def _publish(self, etags: list[str]) -> None:
        client = client_for(self._settings)
        staged = {piece.path for piece in self._pieces if paths.is_within(piece.path, self._staging)}

        async def publish() -> None:
            old, _ = await together(probe(client, self.path), manifests.check_pieces(client, self._pieces))
            if self._staging.startswith(paths.hidden_beside(self.path, "")):
                claim = cleanup.claim_path(self._staging, self.path)
                await client.put(claim, [])
                await join_by_manifest(client, self.path, self._pieces, old, adopt={claim, *staged})
            else:
                await join_by_manifest(client, self.path, self._pieces, old, take=staged)

        run(publish())

    def abort(self) -> None:
        """Nothing is written before `complete`."""


def _with_loose_staged(pieces: Sequence[Piece | Loose], staging: str, settings: Settings) -> list[Piece]:
    """The same bytes, with all that are loose now in one staged object."""
    path, loose = f"{staging}/loose-{secrets.token_hex(8)}", [one.data for one in pieces if isinstance(one, Loose)]
    version = run(store_for(path, settings).put(path, loose)) if loose else ""
    starts = accumulate(map(len, loose), initial=0)
    return [
        Piece(paths.to_url(path), version, next(starts), piece.length) if isinstance(piece, Loose) else piece
        for piece in pieces
    ]


class _DiskJoin(Join):
    """Tasks fill their ranges of one hidden file, which is then renamed."""

    def __init__(self, staging: str, path: str, pieces: Sequence[Piece | Loose], settings: Settings) -> None:
        super().__init__(path, uploads.plan_tasks(pieces, _DISK_RULES), settings)
        local.replaceable(path)
        folder = staging if staging.startswith(paths.hidden_beside(path, "")) else paths.parent(path)
        self._temporary = Path(f"{folder}/{paths.HIDDEN}-{secrets.token_hex(8)}")
        with local.naming(path):
            self._temporary.parent.mkdir(parents=True, exist_ok=True)
            self._temporary.touch()

    def run(self, task: PartTask) -> Receipt:
        chunks = [chunk for piece in task.pieces for chunk in piece.split(READ_CHUNK)]
        blocks = [run(read_pieces(self._settings, chunks))] if any(map(in_store, chunks)) else map(read_nearby, chunks)
        with self._temporary.open("r+b") as file:
            file.seek(task.offset)
            for block in blocks:
                with local.naming(self.path):
                    file.write(block)
                    file.flush()
        count(written=task.size)
        return Receipt(task.number, "")

    def _publish(self, etags: list[str]) -> None:
        with local.naming(self.path), self._temporary.open("r+b") as file:
            os.fsync(file.fileno())
            local.replace(self._temporary, self.path)

    def abort(self) -> None:
        self._temporary.unlink(missing_ok=True)


def _as_pieces(given: Sequence[Piece | bytes]) -> list[Piece | Loose]:
    return [piece if isinstance(piece, Piece) else Loose(bytes(piece)) for piece in given]


def begin_join(
    staging: str, known: JobUploads, path: str, given: Sequence[Piece | bytes], strategy: str, settings: Settings
) -> Join:
    check_strategy(strategy)
    pieces = _as_pieces(given)
    if paths.is_local(path):
        return _DiskJoin(staging, path, pieces, settings)
    check_writable(path)
    if strategy == "manifest":
        return _ManifestJoin(staging, path, pieces, settings)
    return _UploadJoin(known, path, pieces, settings)
