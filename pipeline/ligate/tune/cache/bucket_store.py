"""The store in a bucket, through the connector, and the join that makes one object of a dataset's blobs."""

import contextlib
import json
import os
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import ligate_fs
from ligate.tune.cache.store import Entry, Store
from ligate.tune.data.datasets import Blob
from ligate.tune.errors import Evicted

_JOIN_THREADS = 16


class BucketStore(Store):
    def __init__(self, url: str, storage_options: dict[str, Any] | None) -> None:
        self.url, self._options = url.rstrip("/"), storage_options
        self._check_version()

    def blob_url(self, blob: Blob) -> str:
        return f"{self.url}/blobs/{blob.digest}"

    def has(self, blob: Blob) -> bool:
        return self.has_all([blob])

    def has_all(self, blobs: Iterable[Blob]) -> bool:
        wanted = [blob for blob in blobs if blob.size]
        try:
            sources = ligate_fs.open_sources([self.blob_url(blob) for blob in wanted], self._options)
        except FileNotFoundError:
            return False
        is_whole = all(source.size == blob.size for source, blob in zip(sources, wanted))
        return is_whole and (not self.wary or all(map(self.is_readable, wanted)))

    def publish(self, file: str, blob: Blob) -> None:
        ligate_fs.write_bytes(self.blob_url(blob), Path(file).read_bytes(), self._options)

    def record(self, name: str) -> Any:
        filesystem, path = self._resolve(f"{name}.json")
        try:
            return json.loads(filesystem.cat_file(path))
        except FileNotFoundError:
            return None

    def put_record(self, name: str, value: object, *, replace: bool = True) -> Any:
        filesystem, path = self._resolve(f"{name}.json")
        try:
            filesystem.pipe_file(path, json.dumps(value).encode(), mode="overwrite" if replace else "create")
        except FileExistsError:
            return self.record(name) or value
        return value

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
        return os.path.join(tempfile.gettempdir(), f"ligate-tune-{os.urandom(12).hex()}")

    def open_workspace(self, owner: str, name: str) -> str:
        return f"{self.url}/scratch/{owner}/{name}"

    def remove_workspace(self, owner: str, name: str) -> None:
        """Without a name, all of the owner's."""
        filesystem, path = self._resolve(f"scratch/{owner}/{name}")
        with contextlib.suppress(FileNotFoundError):
            filesystem.rm(path, recursive=True)

    def _read(self, blob: Blob) -> bytes:
        filesystem, path = self._resolve(f"blobs/{blob.digest}")
        data: bytes = filesystem.cat_file(path)
        return data

    def _resolve(self, name: str) -> tuple[Any, str]:
        return ligate_fs.resolve(f"{self.url}/{name}", self._options)


def assemble(store: Store, pieces: Iterable[Blob | bytes], url: str, storage_options: dict[str, Any] | None) -> None:
    """Blobs that lie in a bucket are copied by the server; anything else is uploaded."""
    job = ligate_fs.Job.start(url, storage_options=storage_options)
    try:
        if isinstance(store, BucketStore):
            blobs = [piece if isinstance(piece, Blob) else store.put(piece) for piece in pieces]
            try:
                sources = ligate_fs.open_sources([store.blob_url(blob) for blob in blobs], storage_options)
            except FileNotFoundError as error:
                raise Evicted(f"{error.filename} has been freed") from None
            stored = [piece for source in sources for piece in source.pieces()]
        else:
            with job.create("output") as stream:
                for piece in pieces:
                    stream.write(store.read(piece) if isinstance(piece, Blob) else piece)
            stored = [stream.piece]
        join = job.begin_join(url, stored)
        try:
            with ThreadPoolExecutor(_JOIN_THREADS) as threads:
                join.complete(list(threads.map(join.run, join.tasks)))
        except BaseException:
            join.abort()
            raise
    finally:
        job.finish()
