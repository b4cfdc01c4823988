"""The store on a disk. It reads the batches of an unchanged input file from that file, and keeps no copies."""

import contextlib
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from blake3 import blake3

from ligate.tune.cache.store import Entry, Store, discard, write_new
from ligate.tune.data.datasets import DIGEST_BYTES, Blob, key_of

_PIECE = 1 << 17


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
        if blob in self._borrowed and not os.path.exists(self._blob_path(blob)):
            write_new(file := self.scratch(), self.read(blob))
            self.publish(file, blob)

    def has(self, blobs: Iterable[Blob]) -> bool:
        return all(map(self._has, blobs))

    def _has(self, blob: Blob) -> bool:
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

    def _load(self, name: str) -> bytes:
        return Path(self.url, name).read_bytes()

    def _save(self, name: str, data: bytes, *, replace: bool) -> None:
        file, path = self.scratch(), f"{self.url}/{name}"
        try:
            write_new(file, data)
            if not replace:
                with contextlib.suppress(OSError):  # it exists, or the filesystem has no links
                    return os.link(file, path)
                if os.path.exists(path):
                    raise FileExistsError(path)
            os.replace(file, path)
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

    def open_workspace(self, owner: str, name: str) -> str:
        os.makedirs(folder := f"{self.url}/scratch/{key_of(owner, name)}", exist_ok=True)
        os.utime(folder)
        return folder

    def remove_workspace(self, owner: str, name: str) -> None:
        self.remove("scratch", [key_of(owner, name)])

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
                if _digest_of(source, offset, blob.size) != blob.digest:
                    self._forget(blob)
                    raise self._evicted(blob)
                self._sound[blob] = stamp
            yield source, offset
            if blob in self._borrowed and _stamp(os.fstat(source)) != stamp:
                raise self._evicted(blob)
        finally:
            os.close(source)

    def _load_blob(self, blob: Blob) -> bytes:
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


def _digest_of(descriptor: int, offset: int, size: int) -> str:
    """In pieces that stay in the processor's cache."""
    hasher = blake3()
    for at in range(0, size, _PIECE):
        hasher.update(os.pread(descriptor, min(_PIECE, size - at), offset + at))
    return hasher.hexdigest(DIGEST_BYTES)


def _stamp(status: os.stat_result) -> tuple[int, int]:
    return status.st_ctime_ns, status.st_ino
