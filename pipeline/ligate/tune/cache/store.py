"""The content-addressed cache: blobs named by their digest, and small JSON records that say which blobs a step made.

Everything is published by one atomic rename or link and never changed, so processes share a store without locks,
and a kill leaves nothing but scratch files.
"""

import contextlib
import os
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from ligate.tune.data.datasets import Blob, blob_of
from ligate.tune.errors import Evicted
from ligate_fs.errors import InputError

STORE_VERSION = 1


def is_own_name(name: str) -> bool:
    """Only such files are ever freed, in case the store shares its folder with a user's own `scratch`."""
    return re.fullmatch(r"([0-9a-f]{24}|[0-9a-f]{40})(\.json)?", name) is not None


class Entry(NamedTuple):
    name: str
    size: int
    used: float


class Store(ABC):
    url: str
    wary = False  # set once a blob has been found damaged: `has` then looks at the content too

    @abstractmethod
    def has(self, blob: Blob) -> bool: ...

    @abstractmethod
    def publish(self, file: str, blob: Blob) -> None:
        """Move a finished scratch file into the store."""

    @abstractmethod
    def record(self, name: str) -> Any:
        """The record, or None."""

    @abstractmethod
    def put_record(self, name: str, value: object, *, replace: bool = True) -> Any:
        """Returns the record that stands: without `replace`, the first one stored."""

    @abstractmethod
    def entries(self, folder: str) -> list[Entry]: ...

    @abstractmethod
    def remove(self, folder: str, names: Iterable[str]) -> None: ...

    @abstractmethod
    def _read(self, blob: Blob) -> bytes: ...

    @abstractmethod
    def scratch(self) -> str:
        """An unused local path."""

    @abstractmethod
    def open_workspace(self, owner: str, name: str) -> str:
        """A folder that every worker can reach. It is as it was left, unless `gc` has freed it."""

    @abstractmethod
    def remove_workspace(self, owner: str, name: str) -> None: ...

    def read(self, blob: Blob) -> bytes:
        if not blob.size:
            return b""
        try:
            data = self._read(blob)
        except FileNotFoundError:
            raise self._evicted(blob) from None
        if blob_of(data) != blob:
            self._forget(blob)
            raise self._evicted(blob)
        return data

    def is_readable(self, blob: Blob) -> bool:
        try:
            self.read(blob)
        except Evicted:
            return False
        return True

    def read_ranges(self, blob: Blob, ranges: Sequence[tuple[int, int]]) -> list[bytes]:
        data = self.read(blob)
        return [data[start:end] for start, end in ranges]

    def send(self, blob: Blob, descriptor: int) -> None:
        """Write a blob to a pipe or a file."""
        write_all(descriptor, self.read(blob))

    def has_all(self, blobs: Iterable[Blob]) -> bool:
        return all(map(self.has, blobs))

    def put(self, data: bytes | memoryview, blob: Blob | None = None) -> Blob:
        with self.staging() as staging:
            return staging.add(data, blob or blob_of(data))

    @contextlib.contextmanager
    def staging(self) -> Iterator["Staging"]:
        """Blobs that are published only if the block ends well."""
        staging = Staging(self)
        try:
            yield staging
            for blob, file in staging.files.items():
                self.publish(file, blob)
        finally:
            for file in staging.files.values():
                discard(file)

    def _forget(self, blob: Blob) -> None:
        self.remove("blobs", [blob.digest])

    def _check_version(self) -> None:
        found = self.record("ligate-tune") or self.put_record("ligate-tune", {"version": STORE_VERSION}, replace=False)
        if found["version"] > STORE_VERSION:
            raise InputError(f"{self.url} was made by a newer ligate (store version {found['version']}): upgrade")

    def _evicted(self, blob: Blob) -> Evicted:
        return Evicted(f"{self.url} no longer holds {blob.digest}: it was freed or damaged, or the input changed")


class Staging:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.files: dict[Blob, str] = {}

    def add(self, data: bytes | memoryview, blob: Blob) -> Blob:
        if blob not in self.files and not self._store.has(blob):
            self.files[blob] = self._store.scratch()
            write_new(self.files[blob], data)
        return blob


def write_all(descriptor: int, data: bytes | memoryview) -> None:
    with memoryview(data) as view:
        done = 0
        while done < len(view):
            done += os.write(descriptor, view[done:])


def write_new(path: str, data: bytes | memoryview) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o444)
    try:
        write_all(descriptor, data)
    except OSError as error:
        error.filename = os.path.dirname(path)
        raise
    finally:
        os.close(descriptor)


def discard(path: str) -> None:
    try:
        os.unlink(path)
    except FileNotFoundError:
        pass
    except OSError:
        shutil.rmtree(path, ignore_errors=True)
