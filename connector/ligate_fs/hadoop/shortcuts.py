"""What one HadoopFileSystem remembers between calls, so that Spark's and Disq's fixed sequences need less of the store.

All of it is used on the event loop. Any call that strays from those sequences first has the work that was put off done.
"""

import asyncio
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ligate_fs import paths
from ligate_fs.hadoop.job_commit import JobCommit
from ligate_fs.objects.entries import Entry, lookup
from ligate_fs.objects.listings import children
from ligate_fs.operations import commit as attempts
from ligate_fs.operations import concat, joining, moving, namespace
from ligate_fs.stores.store import list_objects

if TYPE_CHECKING:
    from ligate_fs.stores.s3.client import Client

_REMEMBERED = 100_000


def _overlap(one: str, other: str) -> bool:
    return paths.is_within(one, other) or paths.is_within(other, one)


class Shortcuts:
    def __init__(self, pipelined: bool) -> None:
        self._pipelined = pipelined
        self._commits: dict[str, JobCommit] = {}
        self._deferred: dict[str, asyncio.Task[None] | None] = {}
        self._closed: dict[str, dict[str, Entry]] = {}
        """By attempt folder, the files that this process closed there. An attempt has one process."""
        self._seen: dict[str, Entry] = {}
        """Uncommitted files that the caller has been shown, by their final paths."""
        self._vacant: set[str] = set()
        """Task folders that were just found absent. The committer asks that right before it renames an attempt."""

    def __reduce__(self) -> tuple[type, tuple[bool]]:
        return Shortcuts, (self._pipelined,)

    def note_deferred(self, path: str) -> None:
        self._deferred.setdefault(path)

    def note_closed(self, entry: Entry) -> None:
        if self._pipelined:
            self._closed.setdefault(attempts.task_folder(entry.path), {})[entry.path] = entry._replace(
                mtime=time.time() // 1
            )

    def note_seen(self, entry: Entry) -> None:
        if entry.kind == "pending" and (final := attempts.final_path(entry.path)):
            if len(self._seen) >= _REMEMBERED:
                self._seen.clear()
            self._seen[final] = entry

    def is_new(self, path: str) -> bool:
        return self._pipelined and path not in self._closed.get(attempts.task_folder(path), ())

    async def settle(self, client: "Client", touched: Sequence[str] | None) -> None:
        """Finish what was put off at, above or below these paths; with None, everywhere."""

        def is_touched(directory: str) -> bool:
            return touched is None or any(_overlap(path, directory) for path in touched)

        for commit in [commit for commit in self._commits.values() if is_touched(commit.output)]:
            self._commits.pop(commit.folder, None)
            await commit.end()
        for path in [path for path in list(self._deferred) if is_touched(paths.parent(path))]:
            if path in self._deferred:
                task = self._deferred[path] or asyncio.create_task(concat.fulfil_in_place(client, path))
                self._deferred[path] = task
                try:
                    await task
                finally:
                    self._deferred.pop(path, None)

    async def status(self, client: "Client", path: str) -> Entry | None:
        for commit in self._commits.values():
            if commit.knows(path):
                return await commit.status(path)
        folder = attempts.task_folder(path)
        if (files := self._closed.get(folder)) and (path == folder or path in files):
            return files.get(path, Entry(path))
        # Neither a deferred file's own status nor that of a folder above it depends on the work being done.
        if not any(paths.is_within(deferred, path) for deferred in list(self._deferred)):
            await self.settle(client, [path])
        self._vacant.discard(path)
        entry = await namespace.status(client, path)
        if self._pipelined and entry is None and path == folder and not attempts.attempt_of(path + "/file"):
            self._vacant.add(path)
        return entry

    async def listing(self, client: "Client", path: str) -> list[Entry] | None:
        for commit in self._commits.values():
            if commit.knows(path) and (known := commit.listing(path)) is not None:
                return known
        await self.settle(client, [path])
        output = attempts.output_of_job(path) if self._pipelined else None
        if output and (objects := await list_objects(client, path + "/")):
            self._commits[path] = JobCommit(client, path, output, objects)
            return self._commits[path].listing(path)
        found = await children(client, path)
        # Another process put this off, and the listing would show sources that should be gone.
        if deferred := [entry.path for entry in found or [] if entry.kind == "deferred"]:
            self.note_deferred(deferred[0])
            return await self.listing(client, path)
        return found

    async def rename(self, client: "Client", source: str, destination: str) -> bool:
        """Take the rename over if it belongs to a commit. Otherwise prepare for it, and return false."""
        for commit in list(self._commits.values()):
            if commit.knows(source) and await commit.rename(source, destination):
                return True
        self._forget(source)
        if (
            source in self._deferred
            and self._deferred[source] is None
            and not _overlap(destination, paths.parent(source))
        ):
            del self._deferred[source]
        await self.settle(client, [source, destination])
        if destination not in self._vacant:
            return False
        self._vacant.remove(destination)
        is_attempt = attempts.is_task_folder(source) and attempts.follows_commit(source, destination)
        return is_attempt and await moving.commit_tree(client, source, destination, is_vacant=True)

    async def before_delete(self, client: "Client", path: str, recursive: bool) -> None:
        self._forget(path)
        for deferred, task in list(self._deferred.items()):
            if recursive and task is None and paths.is_within(paths.parent(deferred), path):
                del self._deferred[deferred]
        await self.settle(client, [path])
        if pending := self._seen.pop(path, None):
            await _rescue(client, pending, path)

    def _forget(self, path: str) -> None:
        for folder in [folder for folder in self._closed if _overlap(folder, path)]:
            del self._closed[folder]


async def _rescue(client: "Client", pending: Entry, path: str) -> None:
    """A commit that is run again deletes the file that it had published, and then renames the attempt's once more.

    That upload is spent, so the bytes are first copied back to the attempt's path.
    """
    published = await lookup(client, path)
    if not (published and published.kind == "object" and await client.head(pending.key)):
        return
    if (await attempts.load(client, pending))["token"] == await joining.token_of(client, published):
        await joining.copy_file(client, published, pending.path)
        await client.delete([pending.key])
