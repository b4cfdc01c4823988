"""The content-addressed cache: blobs named by their digest, and small JSON records that say which blobs a step made.

Everything is published by one atomic rename or link and never changed, so processes share a store without locks,
and a kill leaves nothing but scratch files. Whatever is read is checked, and what is damaged counts as missing.
"""

import contextlib
import json
import logging
import os
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from ligate.tune.data.batching import Keep
from ligate.tune.data.datasets import Blob, blob_of
from ligate.tune.errors import Evicted
from ligate_fs.errors import InputError

STORE_VERSION = 2

logger = logging.getLogger(__name__)


class Entry(NamedTuple):
    name: str
    size: int
    used: float


class Store(ABC):
    url: str
    wary = False  # set once a blob has been found damaged: `has` then looks at the content too

    @abstractmethod
    def has(self, blobs: Iterable[Blob]) -> bool: ...

    @abstractmethod
    def publish(self, file: str, blob: Blob) -> None:
        """Move a finished scratch file into the store."""

    @abstractmethod
    def entries(self, folder: str) -> list[Entry]: ...

    @abstractmethod
    def remove(self, folder: str, names: Iterable[str]) -> None: ...

    @abstractmethod
    def scratch(self) -> str:
        """An unused local path."""

    @abstractmethod
    def open_workspace(self, owner: str, name: str) -> str:
        """A folder that every worker can reach. It is as it was left, unless `gc` has freed it."""

    @abstractmethod
    def remove_workspace(self, owner: str, name: str) -> None: ...

    @abstractmethod
    def _load(self, name: str) -> bytes: ...

    @abstractmethod
    def _save(self, name: str, data: bytes, *, replace: bool) -> None:
        """Without `replace`, an existing file raises FileExistsError."""

    def record(self, name: str) -> Any:
        """None if it is missing or damaged."""
        try:
            return decode_record(self._load(f"{name}.json").decode(errors="replace"))
        except FileNotFoundError:
            return None

    def put_record(self, name: str, value: object, *, replace: bool = True) -> Any:
        """Returns the record that stands: without `replace`, the first one stored."""
        try:
            self._save(f"{name}.json", encode_record(value).encode(), replace=replace)
        except FileExistsError:
            first = self.record(name)
            return self.put_record(name, value) if first is None else first
        return value

    def read(self, blob: Blob) -> bytes:
        try:
            data = self._load_blob(blob) if blob.size else b""
        except FileNotFoundError:
            raise self._evicted(blob) from None
        if blob.size and blob_of(data) != blob:
            logger.info("%s in %s is damaged, and will be made again", blob.digest, self.url)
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

    def put(self, data: bytes | memoryview) -> Blob:
        with self.staging() as keep:
            return keep(data)

    @contextlib.contextmanager
    def staging(self) -> Iterator[Keep]:
        """Gives a function that keeps blobs. They are published only if the block ends well."""
        files: dict[Blob, str] = {}

        def keep(data: bytes | memoryview) -> Blob:
            if (blob := blob_of(data)) not in files and not self.has([blob]):
                files[blob] = self.scratch()
                write_new(files[blob], data)
            return blob

        try:
            yield keep
            for blob, file in files.items():
                self.publish(file, blob)
        finally:
            for file in files.values():
                discard(file)

    def _load_blob(self, blob: Blob) -> bytes:
        return self._load(f"blobs/{blob.digest}")

    def _forget(self, blob: Blob) -> None:
        self.remove("blobs", [blob.digest])

    def _check_version(self) -> None:
        found = self.record("ligate-tune")
        version = found.get("version", 0) if isinstance(found, dict) else 0
        if version > STORE_VERSION:
            raise InputError(f"{self.url} was made by a newer ligate (store version {version}): upgrade")
        if version < STORE_VERSION:  # It has no checksum, so that any ligate can read it.
            self._save("ligate-tune.json", json.dumps({"version": STORE_VERSION}).encode(), replace=True)

    def _evicted(self, blob: Blob) -> Evicted:
        return Evicted(f"{self.url} no longer holds {blob.digest}: it was freed or damaged, or the input changed")


def encode_record(value: object) -> str:
    """A line of JSON, and a line with its digest."""
    text = json.dumps(value)
    return f"{text}\n{blob_of(text.encode()).digest}"


def decode_record(record: str) -> Any:
    """None if it is damaged. Version 1 wrote no digest."""
    text, newline, digest = record.partition("\n")
    with contextlib.suppress(ValueError):
        return json.loads(text) if not newline or blob_of(text.encode()).digest == digest else None


def is_own_name(name: str) -> bool:
    """Only such files are ever freed, in case the store shares its folder with a user's own `scratch`."""
    return re.fullmatch(r"([0-9a-f]{24}|[0-9a-f]{40})(\.json)?", name) is not None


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
