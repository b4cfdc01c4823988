"""The store in a bucket, through the connector, and the concatenation of blobs into one object."""

import atexit
import contextlib
import functools
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import ligate_fs
from ligate.runtime.scratch import remove_abandoned, scratch_folder
from ligate.tune.cache.store import Entry, Store
from ligate.tune.data.datasets import Blob
from ligate.tune.errors import Evicted
from ligate_fs.stores.settings import StorageOptions

_COPY_THREADS = 16
_LARGE_BLOB = 1 << 20


class BucketStore(Store):
    def __init__(self, url: str, storage_options: StorageOptions) -> None:
        self.url, self._options = url.rstrip("/"), storage_options
        self._check_version()

    def has(self, blobs: Iterable[Blob]) -> bool:
        wanted = [blob for blob in blobs if blob.size]
        try:
            is_whole = [source.size for source in self._open(wanted)] == [blob.size for blob in wanted]
        except FileNotFoundError:
            return False
        return is_whole and (not self.wary or all(map(self.is_readable, wanted)))

    def publish(self, file: str, blob: Blob) -> None:
        self._save(f"blobs/{blob.digest}", Path(file).read_bytes(), replace=True)
        if blob.size >= _LARGE_BLOB:
            self.put_record(f"steps/etag-{blob.digest}", str(self._open([blob])[0].version))

    def checked_sources(self, blobs: list[Blob]) -> list["ligate_fs.Source"]:
        """For the server to copy. A large blob is not read if it is still the object that was published."""

        def check(blob: Blob, source: "ligate_fs.Source") -> None:
            if blob.size < _LARGE_BLOB or self.record(f"steps/etag-{blob.digest}") != str(source.version):
                self.read(blob)

        try:
            sources = self._open(blobs)
        except FileNotFoundError as error:
            raise Evicted(f"{error.filename} has been freed") from None
        with ThreadPoolExecutor(_COPY_THREADS) as threads:
            list(threads.map(check, blobs, sources))
        return sources

    def entries(self, folder: str) -> list[Entry]:
        filesystem, path = self._resolve(folder)
        found = filesystem.find(path, detail=True)
        return [
            Entry(name.rpartition("/")[2], each["size"], each["LastModified"].timestamp())
            for name, each in found.items()
        ]

    def remove(self, folder: str, names: Iterable[str]) -> None:
        filesystem, path = self._resolve(folder)
        if paths := [f"{path}/{name}" for name in names]:
            with contextlib.suppress(FileNotFoundError):
                filesystem.rm(paths)

    def scratch(self) -> str:
        return f"{_scratch_folder(os.getpid())}/{os.urandom(12).hex()}"

    def open_workspace(self, owner: str, name: str) -> str:
        return f"{self.url}/scratch/{owner}/{name}"

    def remove_workspace(self, owner: str, name: str) -> None:
        """Without a name, all of the owner's."""
        filesystem, path = self._resolve(f"scratch/{owner}/{name}")
        with contextlib.suppress(FileNotFoundError):
            filesystem.rm(path, recursive=True)

    def _load(self, name: str) -> bytes:
        filesystem, path = self._resolve(name)
        data: bytes = filesystem.cat_file(path)
        return data

    def _save(self, name: str, data: bytes, *, replace: bool) -> None:
        filesystem, path = self._resolve(name)
        filesystem.pipe_file(path, data, mode="overwrite" if replace else "create")

    def _open(self, blobs: list[Blob]) -> list["ligate_fs.Source"]:
        return ligate_fs.open_sources([f"{self.url}/blobs/{blob.digest}" for blob in blobs], self._options)

    def _resolve(self, name: str) -> tuple[Any, str]:
        return ligate_fs.resolve(f"{self.url}/{name}", self._options)


@functools.cache
def _scratch_folder(process: int) -> Path:
    """It lasts as long as the process. If that is killed, a later one removes it."""
    remove_abandoned()
    atexit.register((stack := contextlib.ExitStack()).close)
    return stack.enter_context(scratch_folder("tune"))


def concatenate(store: Store, pieces: Iterable[Blob | bytes], url: str, storage_options: StorageOptions) -> None:
    """Blobs that lie in a bucket are copied by the server; anything else is uploaded."""
    job = ligate_fs.Job.start(url, storage_options=storage_options)
    try:
        if isinstance(store, BucketStore):
            blobs = [piece if isinstance(piece, Blob) else store.put(piece) for piece in pieces]
            stored = [piece for source in store.checked_sources(blobs) for piece in source.pieces()]
        else:
            with job.create("output") as stream:
                for piece in pieces:
                    stream.write(store.read(piece) if isinstance(piece, Blob) else piece)
            stored = [stream.piece]
        join = job.begin_join(url, stored)
        try:
            with ThreadPoolExecutor(_COPY_THREADS) as threads:
                join.complete(list(threads.map(join.run, join.tasks)))
        except BaseException:
            join.abort()
            raise
    finally:
        job.finish()
