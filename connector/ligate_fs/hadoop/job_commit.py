"""The driver's side of FileOutputCommitter's first algorithm, without its round trips.

That committer lists the job's folder, and then asks, lists and renames for one task after another. Here its questions
are answered from one listing, and its renames run side by side. The last rename waits for all, and reports a failure.
"""

import asyncio
import errno
import time

from ligate_fs import paths
from ligate_fs.errors import StoreError
from ligate_fs.objects.entries import Entry, files_of
from ligate_fs.objects.listings import children, is_hidden
from ligate_fs.operations import commit, moving
from ligate_fs.stores.store import Store, Stored

_IDLE_SECONDS = 5
_RENAMES_AT_ONCE = 48


class JobCommit:
    def __init__(self, store: Store, folder: str, output: str, objects: list[Stored]) -> None:
        self.folder, self.output = folder, output
        self._store = store
        self._listings: dict[str, dict[str, Entry]] = {folder: {}}
        self._objects: dict[str, list[Stored]] = {}
        for stored in objects:
            directory = paths.parent(stored.path)
            while directory != folder:
                self._objects.setdefault(directory, []).append(stored)
                if not is_hidden(directory + "/", folder):
                    self._listings.setdefault(directory, {})
                    self._listings.setdefault(paths.parent(directory), {})[directory] = Entry(directory)
                directory = paths.parent(directory)
        files = files_of(stored for stored in objects if not is_hidden(stored.path, folder))
        for entry in files.values():
            self._listings[paths.parent(entry.path)][entry.path] = entry
        self._unmoved = {path for path in files if self._is_committed(path)}
        self._taken: set[str] = set()
        self._moves: list[asyncio.Task[list[str]]] = []
        self._slots = asyncio.Semaphore(_RENAMES_AT_ONCE)
        self._used = time.monotonic()

    def _is_committed(self, path: str) -> bool:
        return path.startswith(self.folder + "/task_")

    def knows(self, path: str) -> bool:
        """Whether the committer may ask about this path, and the commit is still under way."""
        if not self._unmoved or time.monotonic() - self._used > _IDLE_SECONDS:
            return False
        in_output = paths.is_within(path, self.output) and not paths.is_within(path, paths.parent(self.folder))
        return in_output or self._is_committed(path)

    async def status(self, path: str) -> Entry | None:
        self._used = time.monotonic()
        if path in (self.output, self.folder):
            return Entry(path)
        directory = paths.parent(path)
        if directory not in self._listings:
            above = await self.status(directory)
            found = await children(self._store, directory) if above and above.is_directory else None
            self._listings.setdefault(directory, {entry.path: entry for entry in found or []})
            self._used = time.monotonic()
        return self._listings[directory].get(path)

    def listing(self, path: str) -> list[Entry] | None:
        """The entries of the job's folder or of a task's, if it is still there."""
        known = path == self.folder or (self._is_committed(path) and path in self._listings)
        return sorted(self._listings[path].values(), key=lambda entry: entry.path) if known else None

    async def rename(self, source: str, destination: str) -> bool:
        """Start the rename if it is one of the commit's own, and say whether it was."""
        if not (self._is_committed(source) and self.knows(destination) and commit.follows_commit(source, destination)):
            return False
        entry, above = await self.status(source), await self.status(paths.parent(destination))
        if not entry or entry.kind not in ("pending", "directory") or not (above and above.is_directory):
            return False
        if await self.status(destination) or self._is_committed(destination):
            return False
        objects = [stored for stored in self._objects.get(source, []) if stored.path not in self._taken]
        self._taken.update([entry.key, *(stored.path for stored in objects)])
        self._relabel(entry, destination)
        self._moves.append(asyncio.create_task(self._move(entry, destination, objects)))
        if not self._unmoved:
            await self.end()
        return True

    def _relabel(self, entry: Entry, destination: str) -> None:
        self._unmoved.discard(entry.path)
        self._listings.setdefault(paths.parent(destination), {})[destination] = entry._replace(path=destination)
        if entry.is_directory:
            self._listings[destination] = {}
            for child in list(self._listings[entry.path].values()):
                self._relabel(child, f"{destination}/{paths.name(child.path)}")
            del self._listings[entry.path]
        del self._listings[paths.parent(entry.path)][entry.path]

    async def _move(self, entry: Entry, destination: str, objects: list[Stored]) -> list[str]:
        async with self._slots:
            if entry.is_directory:
                return await moving.advance(self._store, moving.Tree(entry.path, destination, objects))
            return await commit.move(self._store, entry, destination)

    async def end(self) -> None:
        """Wait for the renames under way. From then on this knows nothing, and the store is asked again."""
        self._unmoved.clear()
        moves, self._moves = self._moves, []
        outcomes = await asyncio.gather(*moves, return_exceptions=True)
        await self._store.delete([key for outcome in outcomes if isinstance(outcome, list) for key in outcome])
        for outcome in outcomes:
            # The call that hears of this may be asking about another path, and would take it for that one's absence.
            if isinstance(outcome, FileNotFoundError):
                raise StoreError(errno.EIO, "it vanished during the job's commit", outcome.filename)
            if isinstance(outcome, BaseException):
                raise outcome
