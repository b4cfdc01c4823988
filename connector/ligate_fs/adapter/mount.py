"""One bucket, as io.ligate.LigateFileSystem calls it. Paths are absolute within the bucket."""

import errno
import itertools
import json
import posixpath
from collections.abc import Iterator
from weakref import WeakValueDictionary

from ligate_fs.adapter.remote_streams import Reader, Writer
from ligate_fs.adapter.server import Remote, operation
from ligate_fs.adapter.settings import BucketSettings, bucket_settings
from ligate_fs.counters import traffic
from ligate_fs.errors import path_error
from ligate_fs.hadoop.filesystem import FileStatus, HadoopFileSystem

PAGE_ENTRIES = 1000

_CAPABILITIES = {
    f"fs.capability.{name}" for name in ("paths.append", "paths.concat", "paths.truncate", "etags.available")
}

StatusFields = tuple[str, bool, int, int, str]


def _fields(status: FileStatus) -> StatusFields:
    path = "/" + status.path.removeprefix("gs://").partition("/")[2]
    return path, status.is_directory, status.length, status.modification_time, status.etag


class Listing(Remote):
    def __init__(self, statuses: Iterator[FileStatus]) -> None:
        self._statuses = statuses

    @operation
    def next_page(self) -> tuple[bool, list[StatusFields]]:
        """Whether more may follow, and some files."""
        page = [_fields(status) for status in itertools.islice(self._statuses, PAGE_ENTRIES)]
        return len(page) == PAGE_ENTRIES, page


class Mount(Remote):
    def __init__(self, settings: BucketSettings) -> None:
        self._root = settings.root
        self._block_size = settings.block_size
        self._appending: WeakValueDictionary[str, Writer] = WeakValueDictionary()
        self._fs = HadoopFileSystem(
            settings.storage_options,
            concat_strategy=settings.concat_strategy,
            block_size=settings.block_size,
            direct_commit=settings.direct_commit,
            pipelined_commit=settings.direct_commit,
        )

    def _path(self, path: str) -> str:
        return f"{self._root}/{path.lstrip('/')}".rstrip("/")

    @operation
    def get_file_status(self, path: str) -> StatusFields:
        return _fields(self._fs.get_file_status(self._path(path)))

    @operation
    def list_status(self, path: str) -> list[StatusFields]:
        return [_fields(status) for status in self._fs.list_status(self._path(path))]

    @operation
    def list_files(self, path: str, recursive: bool) -> tuple[Listing, tuple[bool, list[StatusFields]]]:
        listing = Listing(iter(self._fs.list_files(self._path(path), recursive)))
        return listing, listing.next_page()

    @operation
    def get_content_summary(self, path: str) -> tuple[int, int, int]:
        summary = self._fs.get_content_summary(self._path(path))
        return summary.length, summary.file_count, summary.directory_count

    @operation
    def open(self, path: str) -> tuple[Reader, int]:
        return self._open(path, None)

    @operation
    def open_known(self, path: str, length: int, modified: int, etag: str) -> tuple[Reader, int]:
        """Opens the version that an earlier status described, with no request."""
        return self._open(path, FileStatus(self._path(path), length, False, modified, self._block_size, etag))

    def _open(self, path: str, status: FileStatus | None) -> tuple[Reader, int]:
        try:
            stream = self._fs.open(self._path(path), status)
        except IsADirectoryError as error:
            raise path_error(errno.ENOENT, error.filename, "it is a directory") from None
        return Reader(stream), stream.size

    @operation
    def create(self, path: str, overwrite: bool, make_parents: bool) -> tuple[Writer, int]:
        create = self._fs.create if make_parents else self._fs.create_non_recursive
        return Writer(create(self._path(path), overwrite)), 0

    @operation
    def append(self, path: str) -> tuple[Writer, int]:
        stream = self._fs.append(self._path(path))
        writer = self._appending[path] = Writer(stream)
        return writer, stream.tell()

    @operation
    def concat(self, target: str, *sources: str) -> None:
        self._fs.concat(self._path(target), [self._path(source) for source in sources])

    @operation
    def truncate(self, path: str, length: int) -> bool:
        return self._fs.truncate(self._path(path), length)

    @operation
    def rename(self, source: str, destination: str) -> bool:
        writer = self._appending.pop(source, None)
        if writer is None:
            return self._fs.rename(self._path(source), self._path(destination))
        # As on HDFS, a stream that is appending follows its file.
        path = source
        with writer.paused(lambda: self._fs.append(self._path(path))):
            try:
                into = self._fs.is_directory(self._path(destination))
                self._fs.rename(self._path(source), self._path(destination))
                path = posixpath.join(destination, posixpath.basename(source)) if into else destination
            finally:
                self._appending[path] = writer
        return True

    @operation
    def rename_exactly(self, source: str, destination: str, overwrite: bool) -> None:
        self._fs.rename_exactly(self._path(source), self._path(destination), overwrite)

    @operation
    def delete(self, path: str, recursive: bool) -> bool:
        return self._fs.delete(self._path(path), recursive)

    @operation
    def mkdirs(self, path: str) -> bool:
        return self._fs.mkdirs(self._path(path))

    @operation
    def has_capability(self, name: str) -> bool:
        return name.lower() in _CAPABILITIES

    @operation
    def traffic(self) -> str:
        return json.dumps(vars(traffic()))

    @operation
    def close(self) -> None:
        self._fs.close()

    def release(self) -> None:
        self.close()


def mount(url: str, conf: dict[str, str]) -> tuple[Mount, int]:
    settings = bucket_settings(url, conf)
    return Mount(settings), settings.block_size
