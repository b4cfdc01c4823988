"""What one HadoopFileSystem remembers between calls, so that Spark's and Disq's fixed sequences need less of the store.

All of it is used on the event loop. Any call that strays from those sequences first has the work that was put off done.
"""

import asyncio
import time
from collections.abc import Sequence

from ligate_fs import paths
from ligate_fs.hadoop.job_commit import JobCommit
from ligate_fs.loop import each
from ligate_fs.objects.entries import Entry, files_of, probe_many
from ligate_fs.objects.listings import children
from ligate_fs.operations import commit, concat, moving, namespace
from ligate_fs.stores.store import Store, list_objects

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
        self._stagings: dict[str, str] = {}
        """By output, the folder whose partitions Spark is about to put in the place of the output's own."""
        self._vacant: set[str] = set()
        """Task folders that were just found absent. The committer asks that right before it renames an attempt."""

    def __reduce__(self) -> tuple[type, tuple[bool]]:
        return Shortcuts, (self._pipelined,)

    def note_deferred(self, path: str) -> None:
        self._deferred.setdefault(path)

    def note_closed(self, entry: Entry) -> None:
        if self._pipelined:
            self._closed.setdefault(commit.task_folder(entry.path), {})[entry.path] = entry._replace(
                mtime=time.time() // 1
            )

    def note_seen(self, entry: Entry) -> None:
        if entry.kind == "pending" and (final := commit.final_path(entry.path)):
            if len(self._seen) >= _REMEMBERED:
                self._seen.clear()
            self._seen[final] = entry

    def is_new(self, path: str) -> bool:
        return self._pipelined and path not in self._closed.get(commit.task_folder(path), ())

    async def flush(self, store: Store, touched: Sequence[str] | None) -> None:
        """Finish what was put off at, above or below these paths; with None, everywhere."""

        def is_touched(directory: str) -> bool:
            return touched is None or any(_overlap(path, directory) for path in touched)

        for job in [job for job in self._commits.values() if is_touched(job.output)]:
            self._commits.pop(job.folder, None)
            await job.end()
        for path in [path for path in list(self._deferred) if is_touched(paths.parent(path))]:
            if path in self._deferred:
                task = self._deferred[path] or asyncio.create_task(concat.fulfil_in_place(store, path))
                self._deferred[path] = task
                try:
                    await task
                finally:
                    self._deferred.pop(path, None)

    async def status(self, store: Store, path: str) -> Entry | None:
        for job in self._commits.values():
            if job.knows(path):
                return await job.status(path)
        folder = commit.task_folder(path)
        if (files := self._closed.get(folder)) and (path == folder or path in files):
            return files.get(path, Entry(path))
        # Neither a deferred file's own status nor that of a folder above it depends on the work being done.
        if not any(paths.is_within(deferred, path) for deferred in list(self._deferred)):
            await self.flush(store, [path])
        self._vacant.discard(path)
        entry = await namespace.status(store, path)
        if self._pipelined and entry is None and path == folder and not commit.attempt_of(path + "/file"):
            self._vacant.add(path)
        return entry

    async def listing(self, store: Store, path: str) -> list[Entry] | None:
        for job in self._commits.values():
            if job.knows(path) and (known := job.listing(path)) is not None:
                return known
        await self.flush(store, [path])
        output = commit.output_of_job(path) if self._pipelined else None
        if output and (objects := await list_objects(store, path + "/")):
            self._commits[path] = JobCommit(store, path, output, objects)
            return self._commits[path].listing(path)
        found = await children(store, path)
        # Another process put this off, and the listing would show sources that should be gone.
        if deferred := [entry.path for entry in found or [] if entry.kind == "deferred"]:
            self.note_deferred(deferred[0])
            return await self.listing(store, path)
        return found

    async def rename(self, store: Store, source: str, destination: str) -> bool:
        """Take the rename over if it belongs to a commit. Otherwise prepare for it, and return false."""
        for job in list(self._commits.values()):
            if job.knows(source) and await job.rename(source, destination):
                return True
        self._forget(source)
        if (
            source in self._deferred
            and self._deferred[source] is None
            and not _overlap(destination, paths.parent(source))
        ):
            del self._deferred[source]
        await self.flush(store, [source, destination])
        if destination not in self._vacant:
            return False
        self._vacant.remove(destination)
        is_attempt = commit.is_task_folder(source) and commit.follows_commit(source, destination)
        return is_attempt and await moving.commit_tree(store, source, destination, is_vacant=True)

    async def before_delete(self, store: Store, path: str, recursive: bool) -> None:
        self._forget(path)
        for deferred, task in list(self._deferred.items()):
            if recursive and task is None and paths.is_within(paths.parent(deferred), path):
                del self._deferred[deferred]
        await self.flush(store, [path])
        await each(lambda entry: commit.rescue(store, entry), await self._replacing(store, path))

    async def _replacing(self, store: Store, path: str) -> list[Entry]:
        """The uncommitted files that are to take the place of what is being deleted."""
        if seen := self._seen.pop(path, None):
            self._forget(seen.path)
            return [seen]
        if output := commit.output_of_staging(path):
            self._stagings.pop(output, None)
        elif paths.name(path) == "_temporary" and (output := commit.output_of_staging(paths.parent(path))):
            self._stagings[output] = paths.parent(path)
        for output, staging in list(self._stagings.items()):
            if path.startswith(output + "/") and not paths.is_within(path, staging):
                staged = files_of(await list_objects(store, f"{staging}{path[len(output) :]}/")).values()
                finals = {output + entry.path[len(staging) :]: entry for entry in staged if entry.kind == "pending"}
                return [finals[final] for final, old in (await probe_many(store, finals)).items() if old]
        return []

    def _forget(self, path: str) -> None:
        for folder in [folder for folder in self._closed if _overlap(folder, path)]:
            del self._closed[folder]
