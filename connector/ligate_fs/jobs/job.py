"""A job: hidden staging beside an output, under a lease. It ends with the output, or is resumed by a later run."""

import errno
import logging
import os
import secrets
import socket
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import psutil

from ligate_fs import paths
from ligate_fs.errors import FileChangedError, InputError, path_error
from ligate_fs.jobs.join import JobUploads, Join, OpenJoin, begin_join
from ligate_fs.loop import run, submit
from ligate_fs.objects import records
from ligate_fs.objects.entries import check_writable
from ligate_fs.objects.pieces import read_object
from ligate_fs.objects.streams import OutputStream
from ligate_fs.objects.uploads import tidy
from ligate_fs.objects.writers import ObjectWriter
from ligate_fs.operations import cleanup
from ligate_fs.stores import local
from ligate_fs.stores.routing import open_store
from ligate_fs.stores.rules import Rules
from ligate_fs.stores.settings import Settings, StorageOptions
from ligate_fs.stores.store import ABSENT, Piece, Store, list_objects

log = logging.getLogger(__name__)

_held: dict[tuple[int, str], tuple[records.Lease, JobUploads]] = {}
"""The jobs whose leases this process renews, by its id and the job's staging."""


@dataclass(frozen=True)
class Job:
    """Picklable: any process can stage files and run the tasks of a `Join`. The one that started it ends it."""

    staging: str
    lease_path: str
    settings: Settings
    storage_options: StorageOptions = field(default=None, repr=False, compare=False)
    resumed: bool = False

    @classmethod
    def start(cls, output_url: paths.Url, key: str | None = None, storage_options: StorageOptions = None) -> "Job":
        """A job with the same output and `key` whose owner is gone is resumed, with all that it had staged."""
        output = paths.from_url(output_url)
        settings = Settings.parse(storage_options)
        try:
            if not paths.is_local(output):
                check_writable(output)
                run(_check_deletes(open_store(settings), output))
            return replace(run(cls._start(output, key, settings)), storage_options=storage_options)
        except OSError as error:
            if paths.HIDDEN in str(error.filename):
                error.filename = paths.to_url(output)
            raise

    @classmethod
    async def _start(cls, output: str, key: str | None, settings: Settings) -> "Job":
        store = open_store(settings)
        name = records.digest(paths.name(output), secrets.token_hex() if key is None else key)
        path = paths.hidden_beside(output, f"leases/job-{name}")
        owner = [_machine(), os.getpid(), psutil.Process().create_time()]

        async def take(staging: str | None, expect: str) -> "Job":
            job = cls(staging or paths.hidden_beside(output, f"jobs/{secrets.token_hex(8)}"), path, settings)
            lease = records.Lease(store, path, "job", {"path": output, "staging": job.staging, "owner": owner})
            await lease.take(expect)
            _held[os.getpid(), job.staging] = lease, JobUploads(store, job.staging)
            log.info(
                "%s the job for %s in %s",
                "resuming" if staging else "starting",
                *map(paths.to_url, (output, job.staging)),
            )
            return replace(job, resumed=bool(staging))

        if key is None:
            return await take(None, ABSENT)
        with suppress(FileExistsError):
            return await take(None, ABSENT)
        # Whatever stands in the way of resuming, the work can still be done afresh under a name of its own.
        with suppress(FileExistsError, FileChangedError, InputError):
            earlier = await records.read(store, path, "job")
            if earlier and (records.has_expired(store, *earlier) or not _may_be_alive(earlier[0]["owner"])):
                staging = cleanup.staging_of(path, earlier[0])
                # Once a manifest owns the staged parts, they must never be written again.
                if not await cleanup.kept_in(store, staging):
                    return await take(staging, earlier[1].etag)
                await cleanup.clear_staging(store, staging, path)
                return await take(None, ABSENT)
        return await cls._start(output, None, settings)

    @property
    def _uploads(self) -> JobUploads:
        held = _held.get((os.getpid(), self.staging))
        return held[1] if held else JobUploads(self._store, self.staging)

    @property
    def _store(self) -> Store:
        return open_store(self.settings)

    @property
    def rules(self) -> Rules:
        """The limits of the store that the job stages in."""
        return self._store.rules(self.staging)

    def _path(self, name: str) -> str:
        if {"", ".", ".."} & set(name.split("/")):
            raise InputError(f"{name!r} is not a name for a staged file")
        return f"{self.staging}/{name}"

    def url(self, name: str) -> str:
        return paths.to_url(self._path(name))

    def create(self, name: str) -> OutputStream:
        """A stream whose `piece` is set when it closes. Attempts that may overlap must use different names."""
        return _create(self._path(name), self.settings)

    def put(self, name: str, data: Any) -> Piece:
        with self.create(name) as stream:
            stream.write(data)
        return stream.piece

    def put_behind(self, name: str, data: bytes) -> Future[Any]:
        """As `put`, for a small file, while the caller gets on with other things."""
        return submit(self._store.put(self._path(name), [data]))

    def get(self, name: str) -> bytes | None:
        path = self._path(name)
        try:
            if paths.is_local(path):
                return local.read_range(*Piece.whole(local.describe(path)))
            return run(read_object(self._store, path))
        except FileNotFoundError:
            return None

    def names(self, prefix: str = "") -> list[str]:
        """The full names, sorted, of the staged files that start with `prefix`."""
        found = run(list_objects(self._store, f"{self.staging}/{prefix}"))
        relative = (stored.path[len(self.staging) :] for stored in found)
        return sorted(name[1:] for name in relative if f"/{paths.HIDDEN}" not in name)

    def remove(self, names: Sequence[str]) -> None:
        """Free staged files before the job ends."""
        run(self._store.delete([self._path(name) for name in names]))

    def expect_join(self, output_url: paths.Url) -> None:
        """Returns at once, and starts the upload that a large output will need, so that `begin_join` need not wait."""
        if (os.getpid(), self.staging) in _held:
            self._uploads.expect(paths.from_url(output_url))

    def begin_join(self, output_url: paths.Url, pieces: Sequence[Piece | bytes], strategy: str = "copy") -> Join:
        """Plan the output from these pieces and bytes. A local output is always a plain file."""
        return begin_join(self._uploads, paths.from_url(output_url), pieces, strategy)

    def open_join(self, output_url: paths.Url) -> OpenJoin | None:
        """A concatenation by copy with no plan yet. None on disk, and in a store whose parts must all have one size."""
        path = paths.from_url(output_url)
        if paths.is_local(path) or self._store.rules(path).equal_parts:
            return None
        check_writable(path)
        return OpenJoin(self._uploads, path, [])

    async def _let_go(self) -> tuple[records.Lease, JobUploads] | None:
        if held := _held.pop((os.getpid(), self.staging), None):
            await held[0].stop()
            await held[1].wait()
        return held

    def finish(self) -> None:
        """Remove everything of the job, except parts that a manifest has come to own."""

        async def finish() -> None:
            held = await self._let_go()
            await cleanup.clear_staging(self._store, self.staging, self.lease_path, held[1].completed if held else ())

        run(finish())

    def release(self) -> None:
        """Give up, and keep what is staged for a later run or `gc`. A job that staged nothing leaves nothing."""

        async def release() -> None:
            if held := await self._let_go():
                if await cleanup.abort_uploads(self._store, self.staging):
                    await held[0].write(owner=[])
                else:
                    await cleanup.clear_staging(self._store, self.staging, self.lease_path)

        run(tidy(release()))


async def _check_deletes(store: Store, output: str) -> None:
    """A job ends by deleting its staging. Deleting an absent key shows whether it may, and leaves nothing."""
    try:
        await store.delete([paths.hidden_beside(output, "leases/none")])
    except PermissionError as error:
        cause = f"a job must be able to write, list and delete in the output's folder: {error.strerror}"
        raise path_error(errno.EACCES, paths.to_url(output), cause) from None


def _machine() -> str:
    """Differs wherever process ids mean something else: another host, or another container on this one."""
    namespace = Path("/proc/self/ns/pid")
    return f"{socket.gethostname()} {namespace.readlink() if namespace.exists() else ''}"


def _may_be_alive(owner: list[Any]) -> bool:
    if len(owner) != 3:
        return False
    machine, pid, started = owner
    if machine != _machine():
        return True
    try:
        process = psutil.Process(pid)
        return bool(abs(process.create_time() - started) < 2 and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False


def _create(path: str, settings: Settings, replaces_manifest: bool = False) -> OutputStream:
    if paths.is_local(path):
        return OutputStream(local.LocalWriter(path))
    return OutputStream(ObjectWriter(open_store(settings), path, replaces_manifest=replaces_manifest))


def write_bytes(url: paths.Url, data: Any, storage_options: StorageOptions = None) -> None:
    """Replace a file with these bytes, all at once or not at all."""
    with _create(paths.from_url(url), Settings.parse(storage_options), replaces_manifest=True) as stream:
        stream.write(data)
