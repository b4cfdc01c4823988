"""The content-addressed cache: blobs named by their digest, and small JSON records that say which blobs a step made.

Everything is published by one atomic rename or link and never changed, so processes share a store without locks,
and a kill leaves nothing but scratch files.
"""

import contextlib
import itertools
import json
import os
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from ligate.tune.datasets import Blob, blob_of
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


class LocalStore(Store):
    def __init__(self, folder: str) -> None:
        self.url = folder
        self._borrowed: dict[Blob, tuple[str, int]] = {}
        # Per blob, the times and inode of the file at the moment when its content was known to be right.
        self._sound: dict[Blob, tuple[int, int]] = {}
        for name in ("blobs", "steps", "pins", "scratch"):
            os.makedirs(f"{folder}/{name}", exist_ok=True)
        self._check_version()

    def __getstate__(self) -> dict[str, Any]:
        return {"url": self.url, "wary": self.wary, "_borrowed": dict(self._borrowed), "_sound": {}}

    def borrow(self, path: str, status: os.stat_result, blobs: Sequence[Blob]) -> None:
        """Use an input file in place of copies of it: when it had this status, it was these blobs end to end."""
        offsets = itertools.accumulate((blob.size for blob in blobs), initial=0)
        lent = {blob: (path, offset) for blob, offset in zip(blobs, offsets)}
        self._borrowed = {blob: place for blob, place in self._borrowed.items() if place[0] != path} | lent
        self._sound.update(dict.fromkeys(lent, _stamp(status)))

    def own(self, blob: Blob) -> None:
        """Copy a borrowed blob in, so that it outlives the input."""
        if blob in self._borrowed:
            write_new(file := self.scratch(), self.read(blob))
            self.publish(file, blob)

    def has(self, blob: Blob) -> bool:
        if not blob.size or blob in self._borrowed:
            return True
        try:
            status = os.stat(self._blob_path(blob))
        except FileNotFoundError:
            return False
        sound = self._sound.get(blob) == _stamp(status)
        if status.st_size != blob.size or (self.wary and not sound and not self.is_readable(blob)):
            return False
        self._mark_used(blob, sound=sound or self.wary)
        return True

    def publish(self, file: str, blob: Blob) -> None:
        os.replace(file, self._blob_path(blob))
        self._mark_used(blob, sound=True)

    def _mark_used(self, blob: Blob, *, sound: bool) -> None:
        with contextlib.suppress(OSError):  # it may be another user's
            os.utime(self._blob_path(blob))
            if sound:
                self._sound[blob] = _stamp(os.stat(self._blob_path(blob)))

    def record(self, name: str) -> Any:
        try:
            with open(f"{self.url}/{name}.json", "rb") as file:
                return json.loads(file.read())
        except (FileNotFoundError, ValueError):  # a power cut can leave an empty file
            return None

    def put_record(self, name: str, value: object, *, replace: bool = True) -> Any:
        file, path = self.scratch(), f"{self.url}/{name}.json"
        try:
            write_new(file, json.dumps(value).encode())
            if not replace:
                with contextlib.suppress(OSError):  # it exists, or the filesystem has no links
                    os.link(file, path)
                    return value
                if (first := self.record(name)) is not None:
                    return first
            os.replace(file, path)
            return value
        finally:
            discard(file)

    def entries(self, folder: str) -> list[Entry]:
        found = []
        for entry in list(os.scandir(f"{self.url}/{folder}")):
            with contextlib.suppress(FileNotFoundError):
                found.append(Entry(entry.name, entry.stat().st_size, entry.stat().st_mtime))
        return found

    def remove(self, folder: str, names: Iterable[str]) -> None:
        for name in names:
            discard(f"{self.url}/{folder}/{name}")

    def scratch(self) -> str:
        return f"{self.url}/scratch/{os.urandom(12).hex()}"

    def read_ranges(self, blob: Blob, ranges: Sequence[tuple[int, int]]) -> list[bytes]:
        if len(ranges) > blob.size >> 12:
            return super().read_ranges(blob, ranges)
        with self._opened(blob) as (source, offset):
            return [os.pread(source, end - start, offset + start) for start, end in ranges]

    def send(self, blob: Blob, descriptor: int) -> None:
        if blob.size < 1 << 16 or not hasattr(os, "splice"):  # only Linux can send a file to a pipe or a file
            return super().send(blob, descriptor)
        with self._opened(blob) as (source, offset):
            end = offset + blob.size
            while offset < end:
                if not (sent := os.sendfile(descriptor, source, offset, end - offset)):
                    raise self._evicted(blob)
                offset += sent

    @contextlib.contextmanager
    def _opened(self, blob: Blob) -> Iterator[tuple[int, int]]:
        """A descriptor and an offset at which the blob lies, checked unless the file is as it was when last checked."""
        path, offset = self._place(blob)
        try:
            source = os.open(path, os.O_RDONLY)
        except FileNotFoundError:
            raise self._evicted(blob) from None
        try:
            stamp = _stamp(os.fstat(source))
            if self._sound.get(blob) != stamp:
                self.read(blob)
                self._sound[blob] = stamp
            yield source, offset
            if blob in self._borrowed and _stamp(os.fstat(source)) != stamp:
                raise self._evicted(blob)
        finally:
            os.close(source)

    def _read(self, blob: Blob) -> bytes:
        path, offset = self._place(blob)
        with open(path, "rb") as file:
            file.seek(offset)
            return file.read(blob.size)

    def _forget(self, blob: Blob) -> None:
        if self._borrowed.pop(blob, None) is None:
            super()._forget(blob)

    def _place(self, blob: Blob) -> tuple[str, int]:
        return self._borrowed.get(blob) or (self._blob_path(blob), 0)

    def _blob_path(self, blob: Blob) -> str:
        return f"{self.url}/blobs/{blob.digest}"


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


def _stamp(status: os.stat_result) -> tuple[int, int]:
    return status.st_ctime_ns, status.st_ino
