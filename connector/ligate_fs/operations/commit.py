"""Commit without rename.

A file that a task writes under Hadoop's attempt path is a multipart upload to its final key, left incomplete. A small
marker at the attempt path holds the upload's id. Renames move the marker, and the rename that reaches the final
key completes the upload. Each attempt has its own upload, so no client ever sees one that was not committed.
"""

import asyncio
import errno
import hashlib
import re
import secrets
from collections.abc import Callable, Sequence
from itertools import chain

from ligate_fs import paths
from ligate_fs.errors import InputError, NoSuchUploadError, StoreError
from ligate_fs.loop import each
from ligate_fs.objects import records, uploads
from ligate_fs.objects.entries import MARK, Entry, lookup, marker_key, require_file
from ligate_fs.objects.writers import ObjectWriter
from ligate_fs.operations.copying import copy_file, token_of
from ligate_fs.stores.store import ABSENT, Store, with_token

_TASK = re.compile(r"(.+)/_temporary/\d+/(?:_temporary/(attempt_[^/]+)|task_[^/]+)(/.+)?", re.DOTALL)
_SPARK_STAGING = re.compile(r"(.+)/\.spark-staging-[^/]+(/.+)?", re.DOTALL)
_JOB = re.compile(r"(.+)/_temporary/\d+", re.DOTALL)
_REMEMBERED = 100_000

_written: dict[tuple[str, str], records.Record] = {}
"""Markers by key and ETag, so that the process that wrote one need not fetch it."""


def final_path(path: str) -> str | None:
    """Where the committer will put what is at this path, or None if it is no committer's."""
    task = _TASK.fullmatch(path) if "/_temporary/" in path else None
    committed = task[1] + (task[3] or "") if task else path
    # For a dynamic partition overwrite, Spark commits into a folder that it then empties into the output.
    if "/.spark-staging-" in committed and (staged := _SPARK_STAGING.fullmatch(committed)):
        return staged[1] + (staged[2] or "")
    return committed if task else None


def attempt_of(path: str) -> str | None:
    """The name of the task attempt whose folder this file is in."""
    task = _TASK.fullmatch(path)
    return task[2] if task and task[3] else None


def task_folder(path: str) -> str:
    """The folder of the attempt or committed task that this path is in, or "" if there is none."""
    task = _TASK.fullmatch(path)
    return path.removesuffix(task[3] or "") if task else ""


def is_task_folder(path: str) -> bool:
    return task_folder(path) == path


def output_of_job(path: str) -> str | None:
    """The output folder, if this is the folder in which a job gathers its committed tasks."""
    job = _JOB.fullmatch(path)
    return job[1] if job else None


def output_of_staging(path: str) -> str | None:
    """The output folder, if this is the folder in which Spark gathers a dynamic partition overwrite."""
    staged = _SPARK_STAGING.fullmatch(path)
    return staged[1] if staged and not staged[2] else None


def follows_commit(source: str, destination: str) -> bool:
    """Whether this rename is a step on the way that was inferred for the source."""
    final = final_path(source)
    return final is not None and final in (destination, final_path(destination))


def check_move(source: str, destination: str) -> None:
    if not follows_commit(source, destination):
        cause = (
            f"this uncommitted task output can only become {paths.to_url(final_path(source) or '')}, "
            f"not {paths.to_url(destination)}; turn direct commit off for jobs that move it elsewhere"
        )
        raise StoreError(errno.EXDEV, cause, paths.to_url(source))


class AttemptWriter(ObjectWriter):
    """Ends by recording its upload in place of completing it."""

    def __init__(self, store: Store, path: str, old: Entry | None, on_close: Callable[[Entry], None]) -> None:
        super().__init__(store, path)
        self._old, self._on_close = old, on_close
        self._final = final_path(path) or path

    async def _begin(self) -> tuple[uploads.Upload, records.Lease]:
        return await uploads.begin(self._store, self._final, beside=self.path, seconds=records.UNRENEWED_SECONDS)

    async def _record(self, key: str, upload: uploads.Upload, etags: list[str], leases: list[str]) -> Entry:
        record = {
            "path": upload.path,
            "upload": upload.id,
            "token": upload.token,
            "etags": etags,
            "attempt": attempt_of(self.path),
            "leftovers": leases,
            "seconds": records.UNRENEWED_SECONDS,
        }
        return await _write_marker(self._store, key, record)

    async def _send_as_one_part(self, key: str) -> Entry:
        """The marker is also the lease, so it goes before the part. It can: a part's ETag is nearly always its MD5."""
        store, body = self._store, b"".join(self._take(self._waiting_size))
        digest = await asyncio.to_thread(hashlib.md5, body, usedforsecurity=False)
        upload = uploads.Upload(self._final, "", secrets.token_hex(12))
        try:
            if self._rules.keeps_empty_uploads:
                await self._record(key, upload, [], [])
            upload = upload._replace(id=(await store.create_upload(upload.path, with_token({}, upload.token)))[0])
            entry = await self._record(key, upload, [digest.hexdigest()], [])
            etag = await upload.put_part(store, 1, [body])
            return entry if etag == digest.hexdigest() else await self._record(key, upload, [etag], [])
        except BaseException:
            await uploads.abandon(store, upload, records.Lease(store, key, "pending", {}))
            raise

    async def _publish(self) -> str:
        await self.drain()
        key = marker_key(self.path, "pending", self.size, self._old)
        if self._upload is None:
            entry = await self._send_as_one_part(key)
        else:
            upload, lease = await self._send_rest()
            await lease.stop()
            entry = await self._record(key, upload, self._receipts, [lease.path])
            self._upload = None
        if self._old:
            replaced = [entry for entry in self._old.markers if entry.kind == "pending"]
            await self._store.delete(sorted({self._old.key, *await abandon(self._store, replaced, self.path)}))
        self._on_close(entry)
        return entry.etag


async def _write_marker(store: Store, key: str, record: records.Record) -> Entry:
    etag = await store.put(key, records.encode("pending", record))
    if len(_written) >= _REMEMBERED:
        _written.clear()
    _written[key, etag] = record
    return Entry(key.rpartition(MARK)[0], int(key.rpartition(".")[2]), etag, kind="pending", key=key)


async def load(store: Store, entry: Entry) -> records.Record:
    if record := _written.pop((entry.key, entry.etag), None):
        return record
    record = records.decode((await store.get(entry.key))[0], entry.key, "pending")
    if record["path"] != final_path(entry.path) or not all(
        isinstance(text, str) for text in record["etags"] + record["leftovers"]
    ):
        raise records.damaged(entry.key)
    return record


def _leases(entry: Entry, record: records.Record) -> list[str]:
    """The upload's own lease lies in the attempt's folder, until the marker first leaves that."""
    prefix = uploads.lease_prefix(entry.path)
    return [path for path in record["leftovers"] if path.startswith(prefix)]


async def _complete(store: Store, entry: Entry, record: records.Record, expect: str | None) -> None:
    try:
        if record["upload"]:
            await store.complete_upload(record["path"], record["upload"], record["etags"], record["token"], expect)
            return
    except NoSuchUploadError:
        pass
    cause = "its upload was aborted before the commit, or another writer deleted its destination"
    raise StoreError(errno.EIO, cause, paths.to_url(entry.path))


async def rescue(store: Store, entry: Entry) -> None:
    """Make an uncommitted file an ordinary object, because the object at its final key is about to be deleted.

    A committer deletes what it replaces, and on AWS that defeats every upload that is open on the key. A commit that
    is run again also deletes the file that it had published, whose upload is spent.
    """
    final = final_path(entry.path) or ""
    doomed = await lookup(store, final)
    if not (doomed and doomed.kind == "object" and await store.head(entry.key)):
        return
    record = await load(store, entry)
    if record["token"] != await token_of(store, doomed):
        await _complete(store, entry, record, None)
        doomed = require_file(final, await lookup(store, final))
    else:
        await uploads.abort(store, record, entry.mtime)  # On GCS, parts outlive a completion that was interrupted.
    await copy_file(store, doomed, entry.path)
    await store.delete([*_leases(entry, record), entry.key])


async def move(store: Store, entry: Entry, destination: str) -> list[str]:
    """Take the file one step on. Doing so twice is harmless. Returns the keys that the caller must then delete."""
    check_move(entry.path, destination)
    record = await load(store, entry)
    if destination == record["path"]:
        await _complete(store, entry, record, ABSENT)
    else:
        await _write_marker(store, destination + entry.key[len(entry.path) :], {**record, "leftovers": [entry.key]})
    return [*_leases(entry, record), entry.key]


async def abandon(store: Store, entries: Sequence[Entry], doomed_tree: str) -> list[str]:
    """Abort the uploads of files that are being deleted, and return their keys with those of their leases.

    A committer that repeats an interrupted rename first deletes the half-made destination. Then the files go back to
    their source, even those that had already left it.
    """

    async def inspect(entry: Entry) -> tuple[Entry, records.Record, str, bool] | None:
        try:
            record = await load(store, entry)
        except (FileNotFoundError, InputError):
            return None
        earlier = next(
            (key for key in record["leftovers"] if MARK in key and not paths.is_within(key, doomed_tree)), ""
        )
        return entry, record, earlier, bool(earlier and await store.head(earlier))

    found = list(filter(None, await each(inspect, entries)))
    interrupted = {task_folder(earlier) for _, _, earlier, is_there in found if is_there}

    async def drop(item: tuple[Entry, records.Record, str, bool]) -> list[str]:
        entry, record, earlier, is_there = item
        if not (earlier and task_folder(earlier) in interrupted):
            await uploads.abort(store, record, entry.mtime)
        elif not is_there:
            await _write_marker(store, earlier, {**record, "leftovers": []})
        return _leases(entry, record)

    return [*chain(*await each(drop, found)), *(entry.key for entry in entries)]
