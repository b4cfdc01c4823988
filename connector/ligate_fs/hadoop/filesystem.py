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
from ligate_fs.objects.entries import Entry, probe, require_file
from ligate_fs.objects.listings import descendants
from ligate_fs.objects.sources import pin, source_of
from ligate_fs.objects.streams import InputStream, OutputStream
from ligate_fs.objects.writers import ObjectWriter
from ligate_fs.operations import commit as attempts
from ligate_fs.operations import concat, moving, namespace
from ligate_fs.operations.joining import check_strategy
from ligate_fs.stores.settings import Settings
from ligate_fs.stores.store import client_for

if TYPE_CHECKING:
    from ligate_fs.fsspec_api.filesystem import LigateFileSystem
    from ligate_fs.stores.s3.client import Client

T = TypeVar("T")
_STAND_IN_ETAG = "ligate-"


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
        self._settings = Settings.parse(fs) if fs is None or isinstance(fs, Mapping) else fs.settings
        self.concat_strategy = check_strategy(concat_strategy)
        self.block_size, self.direct_commit = block_size, direct_commit
        self._shortcuts = Shortcuts(pipelined_commit)

    @property
    def _client(self) -> "Client":
        return client_for(self._settings)

    def _run(self, work: Coroutine[Any, Any, T], *touched: str) -> T:
        """Run an operation once whatever was put off at these paths is done."""

        async def settled() -> T:
            try:
                await self._shortcuts.settle(self._client, touched)
            except BaseException:
                work.close()
                raise
            return await work

        return run(settled())

    def _status(self, entry: Entry) -> FileStatus:
        self._shortcuts.note_seen(entry)
        etag = entry.etag if entry.kind in ("object", "directory") else _STAND_IN_ETAG + entry.etag
        return FileStatus(entry.path, entry.size, entry.is_directory, int(entry.mtime * 1000), self.block_size, etag)

    def _find(self, path: str) -> Entry | None:
        try:
            return run(self._shortcuts.status(self._client, normalize(path)))
        except FileNotFoundError:
            return None

    def get_default_block_size(self, path: str | None = None) -> int:
        return self.block_size

    def get_file_status(self, path: str) -> FileStatus:
        path = normalize(path)
        if entry := run(self._shortcuts.status(self._client, path)):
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
        path = normalize(path)
        listing = run(self._shortcuts.listing(self._client, path))
        return [self.get_file_status(path)] if listing is None else [self._status(entry) for entry in listing]

    def list_files(self, path: str, recursive: bool = False) -> Iterator[FileStatus]:
        """Files only. A recursive listing is fetched a page at a time, as it is consumed."""
        found = map(self._status, self._walk(normalize(path))) if recursive else self.list_status(path)
        return (status for status in found if status.is_file)

    def _walk(self, path: str) -> Iterator[Entry]:
        """The path itself and all below it. A missing path fails at once."""
        batches = descendants(self._client, path)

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
        if entry := self._find(path):
            return iter([entry])
        raise path_error(errno.ENOENT, paths.to_url(path))

    def glob_status(self, pattern: str) -> list[FileStatus] | None:
        """The matches by path, or None if the pattern has no wildcard and names nothing."""
        pattern = normalize(pattern)
        found = self._run(globs.search(self._client, pattern), pattern.partition("/")[0])
        return None if found is None else [self._status(entry) for entry in found]

    def get_content_summary(self, path: str) -> ContentSummary:
        length = files = directories = 0
        for entry in self._walk(normalize(path)):
            length += entry.size
            files += not entry.is_directory
            directories += entry.is_directory
        return ContentSummary(length, files, directories)

    def mkdirs(self, path: str) -> bool:
        path = normalize(path)
        self._run(namespace.mkdirs(self._client, path), path)
        return True

    def create(self, path: str, overwrite: bool = True) -> OutputStream:
        """The file appears when the stream closes. Without `overwrite`, only one of several racing closes succeeds."""
        path = normalize(path)
        return OutputStream(self._run(self._writer(path, overwrite, make_parents=True), path))

    def create_non_recursive(self, path: str, overwrite: bool = True) -> OutputStream:
        path = normalize(path)
        return OutputStream(self._run(self._writer(path, overwrite, make_parents=False), path))

    async def _writer(self, path: str, overwrite: bool, make_parents: bool) -> ObjectWriter:
        direct = self.direct_commit and attempts.attempt_of(path) is not None
        if direct and make_parents and self._shortcuts.is_new(path):
            old = None
        else:
            old = await namespace.check_create(self._client, path, overwrite, make_parents)
        if direct:
            return attempts.AttemptWriter(self._client, path, old, self._shortcuts.note_closed)
        return namespace.writer_for(self._client, path, old, overwrite)

    def append(self, path: str) -> OutputStream:
        path = normalize(path)
        return OutputStream(
            run(namespace.appender(self._client, require_file(path, self._run(probe(self._client, path), path))))
        )

    def open(self, path: str, status: FileStatus | None = None) -> InputStream:
        """Given the file's status, this sends no request, and the stream is pinned to that version."""
        path = normalize(path)
        if status and status.is_file and status.etag and not status.etag.startswith(_STAND_IN_ETAG):
            entry = Entry(path, status.length, status.etag, status.modification_time / 1000, "object", path)
            return InputStream(run(source_of(self._client, entry)))
        return InputStream(self._run(pin(self._client, path), path))

    def truncate(self, path: str, length: int) -> bool:
        path = normalize(path)
        self._run(namespace.truncate(self._client, path, length), path)
        return True

    def rename(self, source: str, destination: str) -> bool:
        source, destination = normalize(source), normalize(destination)

        async def rename() -> None:
            if not await self._shortcuts.rename(self._client, source, destination):
                await namespace.rename(self._client, source, destination)
                await namespace.keep_parent(self._client, source)

        run(rename())
        return True

    def rename_exactly(self, source: str, destination: str, overwrite: bool = False) -> None:
        """FileContext's rename: the destination is the new name itself, and its parent must exist.

        Logs and checkpoints commit by this. A file is replaced in one step, and of several racing for a name one wins.
        """
        source, destination = normalize(source), normalize(destination)
        self._run(_rename_exactly(self._client, source, destination, overwrite), source, destination)

    def delete(self, path: str, recursive: bool = False) -> bool:
        path = normalize(path)

        async def delete() -> bool:
            await self._shortcuts.before_delete(self._client, path, recursive)
            return await namespace.delete(self._client, path, recursive)

        return run(delete())

    def concat(self, target: str, sources: Sequence[str], strategy: str | None = None) -> None:
        """Append the sources, which must lie beside the target, and remove them."""
        sources = [sources] if isinstance(sources, str) else sources
        target, sources = normalize(target), [normalize(source) for source in sources]
        strategy = check_strategy(strategy or self.concat_strategy)
        concat.check_same_directory(target, sources)
        # Disq renames this file next. Its folder has another name if the user chose one.
        starts_with_header = bool(sources) and paths.name(sources[0]) in ("header", "header.bgz")
        defer = target.endswith(".parts/output") or (target.endswith("/output") and starts_with_header)
        if self._run(concat.concat(self._client, target, sources, strategy, defer=defer), paths.parent(target)):
            self._shortcuts.note_deferred(target)

    def close(self) -> None:
        """Finish whatever was put off."""
        run(self._shortcuts.settle(self._client, None))


async def _rename_exactly(client: "Client", source: str, destination: str, overwrite: bool) -> None:
    entry, old, has_parent = await together(
        probe(client, source), probe(client, destination), namespace.check_ancestors(client, destination)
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
            await namespace.delete(client, destination, recursive=False)
        await namespace.rename(client, source, destination)
    else:
        await moving.move_file(client, entry, destination, old, overwrite=overwrite, contested=True)
    if paths.parent(source) != paths.parent(destination):
        await namespace.keep_parent(client, source)


def normalize(path: str) -> str:
    """As Hadoop's Path does: no scheme, no doubled slashes, and no "." or ".."."""
    path = os.fspath(path)
    scheme, separator, rest = path.partition("://")
    names: list[str] = []
    for name in (rest if separator and "/" not in scheme else path).split("/"):
        if name == ".." and len(names) > 1:
            names.pop()
        elif name not in ("", ".", ".."):
            names.append(name)
    if not names:
        raise InputError(f"{path!r} names no bucket")
    return "/".join(names)
