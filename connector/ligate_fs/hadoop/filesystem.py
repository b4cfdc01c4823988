"""Hadoop's FileSystem contract, in snake_case."""

import errno
import os
from collections.abc import Coroutine, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from ligate_fs import paths
from ligate_fs.errors import InputError, path_error
from ligate_fs.hadoop import globs
from ligate_fs.hadoop.shortcuts import Shortcuts
from ligate_fs.loop import run, together
from ligate_fs.objects.entries import Entry, name_in, probe, require_file
from ligate_fs.objects.listings import descendants
from ligate_fs.objects.sources import pin, source_of
from ligate_fs.objects.streams import InputStream, OutputStream
from ligate_fs.objects.writers import ObjectWriter
from ligate_fs.operations import commit, concat, moving, namespace
from ligate_fs.operations.merging import check_strategy
from ligate_fs.stores.routing import open_store
from ligate_fs.stores.settings import Settings
from ligate_fs.stores.store import Store

if TYPE_CHECKING:  # fsspec is slow to import
    from ligate_fs.fsspec_api.filesystem import LigateFileSystem

T = TypeVar("T")
_MARKER_ETAG = "ligate-"


class FileStatus(NamedTuple):
    path: str
    length: int
    is_directory: bool
    modification_time: int
    """Milliseconds since 1970; 0 for a directory."""
    block_size: int
    etag: str

    @property
    def is_file(self) -> bool:
        return not self.is_directory


class ContentSummary(NamedTuple):
    length: int
    file_count: int
    directory_count: int


class HadoopFileSystem:
    """Blocking and thread-safe. Paths are "bucket/key" or URLs. Where HDFS returns false from rename, this raises.

    `direct_commit` sends task attempts' files to their final keys with no copy. `pipelined_commit` is for a caller that
    runs Hadoop's own committer: it answers that committer's questions from memory and overlaps its renames, so a rename
    of a job commit is certain only when the last one has returned.
    """

    def __init__(
        self,
        fs: "LigateFileSystem | Mapping[str, Any] | None" = None,
        *,
        concat_strategy: str = "copy",
        block_size: int = 128 << 20,
        direct_commit: bool = True,
        pipelined_commit: bool = False,
    ) -> None:
        if fs is None or isinstance(fs, Mapping):
            self._store, self._cloud = open_store(Settings.parse(fs)), ""
        else:
            self._store, self._cloud = open_store(fs.settings), fs.cloud
        self.concat_strategy = check_strategy(concat_strategy)
        self.block_size, self.direct_commit = block_size, direct_commit
        self._shortcuts = Shortcuts(pipelined_commit)

    def _path(self, name: str) -> str:
        """As Hadoop's Path does: no doubled slashes, and no "." or ".."."""
        text = os.fspath(name)
        scheme, separator, rest = text.partition("://")
        has_scheme = separator and "/" not in scheme
        names: list[str] = []
        for part in (rest if has_scheme else text).split("/"):
            if part == ".." and len(names) > 1:
                names.pop()
            elif part not in ("", ".", ".."):
                names.append(part)
        if not names:
            raise InputError(f"{text!r} names no bucket")
        cloud = (paths.GCS if scheme in ("gs", "gcs") else "") if has_scheme else self._cloud
        return cloud + "/".join(names)

    def _name(self, path: str) -> str:
        return name_in(self._cloud, path)

    def _run(self, work: Coroutine[Any, Any, T], *touched: str) -> T:
        """Run an operation once whatever was put off at these paths is done."""

        async def flushed() -> T:
            try:
                await self._shortcuts.flush(self._store, touched)
            except BaseException:
                work.close()
                raise
            return await work

        return run(flushed())

    def _status(self, entry: Entry) -> FileStatus:
        self._shortcuts.note_seen(entry)
        etag = entry.etag if entry.kind in ("object", "directory") else _MARKER_ETAG + entry.etag
        return FileStatus(
            self._name(entry.path), entry.size, entry.is_directory, int(entry.mtime * 1000), self.block_size, etag
        )

    def _find(self, path: str) -> Entry | None:
        try:
            return run(self._shortcuts.status(self._store, self._path(path)))
        except FileNotFoundError:
            return None

    def get_default_block_size(self, path: str | None = None) -> int:
        return self.block_size

    def get_file_status(self, path: str) -> FileStatus:
        path = self._path(path)
        if entry := run(self._shortcuts.status(self._store, path)):
            return self._status(entry)
        raise path_error(errno.ENOENT, paths.to_url(path))

    def exists(self, path: str) -> bool:
        return self._find(path) is not None

    def is_file(self, path: str) -> bool:
        entry = self._find(path)
        return entry is not None and not entry.is_directory

    def is_directory(self, path: str) -> bool:
        entry = self._find(path)
        return entry is not None and entry.is_directory

    def list_status(self, path: str) -> list[FileStatus]:
        """A directory's entries by name. A file lists as itself."""
        path = self._path(path)
        listing = run(self._shortcuts.listing(self._store, path))
        return (
            [self.get_file_status(self._name(path))] if listing is None else [self._status(entry) for entry in listing]
        )

    def list_files(self, path: str, recursive: bool = False) -> Iterator[FileStatus]:
        """Files only. A recursive listing is fetched a page at a time, as it is consumed."""
        found = map(self._status, self._walk(self._path(path))) if recursive else self.list_status(path)
        return (status for status in found if status.is_file)

    def _walk(self, path: str) -> Iterator[Entry]:
        """The path itself and all below it. A missing path fails at once."""
        batches = descendants(self._store, path)

        async def advance() -> list[Entry]:
            async for batch in batches:
                if batch:
                    return batch
            return []

        def walk(batch: list[Entry]) -> Iterator[Entry]:
            while batch:
                yield from batch
                batch = run(advance())

        if first := self._run(advance(), path):
            return walk(first)
        if entry := self._find(self._name(path)):
            return iter([entry])
        raise path_error(errno.ENOENT, paths.to_url(path))

    def glob_status(self, pattern: str) -> list[FileStatus] | None:
        """The matches by path, or None if the pattern has no wildcard and names nothing."""
        pattern = self._path(pattern)
        found = self._run(globs.search(self._store, pattern), pattern.partition("/")[0])
        return None if found is None else [self._status(entry) for entry in found]

    def get_content_summary(self, path: str) -> ContentSummary:
        length = files = directories = 0
        for entry in self._walk(self._path(path)):
            length += entry.size
            files += not entry.is_directory
            directories += entry.is_directory
        return ContentSummary(length, files, directories)

    def mkdirs(self, path: str) -> bool:
        path = self._path(path)
        self._run(namespace.mkdirs(self._store, path), path)
        return True

    def create(self, path: str, overwrite: bool = True) -> OutputStream:
        """The file appears when the stream closes. Without `overwrite`, only one of several racing closes succeeds."""
        path = self._path(path)
        return OutputStream(self._run(self._writer(path, overwrite, make_parents=True), path))

    def create_non_recursive(self, path: str, overwrite: bool = True) -> OutputStream:
        path = self._path(path)
        return OutputStream(self._run(self._writer(path, overwrite, make_parents=False), path))

    async def _writer(self, path: str, overwrite: bool, make_parents: bool) -> ObjectWriter:
        direct = self.direct_commit and commit.attempt_of(path) is not None
        if direct and make_parents and self._shortcuts.is_new(path):
            old = None
        else:
            old = await namespace.check_create(self._store, path, overwrite, make_parents)
        if direct:
            return commit.AttemptWriter(self._store, path, old, self._shortcuts.note_closed)
        return namespace.writer_for(self._store, path, old, overwrite)

    def append(self, path: str) -> OutputStream:
        path = self._path(path)
        return OutputStream(
            run(namespace.appender(self._store, require_file(path, self._run(probe(self._store, path), path))))
        )

    def open(self, path: str, status: FileStatus | None = None) -> InputStream:
        """Given the file's status, this sends no request, and the stream is pinned to that version."""
        path = self._path(path)
        if status and status.is_file and status.etag and not status.etag.startswith(_MARKER_ETAG):
            entry = Entry(path, status.length, status.etag, status.modification_time / 1000, "object", path)
            return InputStream(run(source_of(self._store, entry)))
        return InputStream(self._run(pin(self._store, path), path))

    def truncate(self, path: str, length: int) -> bool:
        path = self._path(path)
        self._run(namespace.truncate(self._store, path, length), path)
        return True

    def rename(self, source: str, destination: str) -> bool:
        source, destination = self._path(source), self._path(destination)

        async def rename() -> None:
            if not await self._shortcuts.rename(self._store, source, destination):
                await namespace.rename(self._store, source, destination)
                await namespace.keep_parent(self._store, source)

        run(rename())
        return True

    def rename_exactly(self, source: str, destination: str, overwrite: bool = False) -> None:
        """FileContext's rename: the destination is the new name itself, and its parent must exist.

        Logs and checkpoints commit by this. A file is replaced in one step, and of several racing for a name one wins.
        """
        source, destination = self._path(source), self._path(destination)
        self._run(_rename_exactly(self._store, source, destination, overwrite), source, destination)

    def delete(self, path: str, recursive: bool = False) -> bool:
        path = self._path(path)

        async def delete() -> bool:
            await self._shortcuts.before_delete(self._store, path, recursive)
            return await namespace.delete(self._store, path, recursive)

        return run(delete())

    def concat(self, target: str, sources: Sequence[str], strategy: str | None = None) -> None:
        """Append the sources, which must lie beside the target, and remove them."""
        sources = [sources] if isinstance(sources, str) else sources
        target, sources = self._path(target), [self._path(source) for source in sources]
        strategy = check_strategy(strategy or self.concat_strategy)
        concat.check_same_directory(target, sources)
        # Disq renames this file next. Its folder has another name if the user chose one.
        starts_with_header = bool(sources) and paths.name(sources[0]) in ("header", "header.bgz")
        defer = target.endswith(".parts/output") or (target.endswith("/output") and starts_with_header)
        if self._run(concat.concat(self._store, target, sources, strategy, defer=defer), paths.parent(target)):
            self._shortcuts.note_deferred(target)

    def close(self) -> None:
        """Finish whatever was put off."""
        run(self._shortcuts.flush(self._store, None))


async def _rename_exactly(store: Store, source: str, destination: str, overwrite: bool) -> None:
    entry, old, has_parent = await together(
        probe(store, source), probe(store, destination), namespace.check_ancestors(store, destination)
    )
    if not (entry and has_parent):
        raise path_error(errno.ENOENT, paths.to_url(paths.parent(destination) if entry else source))
    if old and (source == destination or not overwrite):
        raise path_error(errno.EEXIST, paths.to_url(destination))
    if old and old.is_directory != entry.is_directory:
        raise path_error(errno.EINVAL, paths.to_url(destination), "a file and a directory cannot replace each other")
    if paths.is_within(destination, source):
        raise path_error(errno.EINVAL, paths.to_url(source), "a directory cannot be moved into itself")
    if entry.is_directory:
        if old:
            await namespace.delete(store, destination, recursive=False)
        await namespace.rename(store, source, destination)
    else:
        await moving.move_file(store, entry, destination, old, overwrite=overwrite)
    if paths.parent(source) != paths.parent(destination):
        await namespace.keep_parent(store, source)
