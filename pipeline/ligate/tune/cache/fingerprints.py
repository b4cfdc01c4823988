"""Digests of files, remembered for as long as their size, times and inode stay the same."""

import hashlib
import os
import time
from typing import Any

from blake3 import blake3

from ligate.tune.cache.history import History
from ligate.tune.data.datasets import DIGEST_BYTES, key_of
from ligate_fs import paths
from ligate_fs.stores.settings import StorageOptions


class Fingerprints:
    def __init__(self, history: History | None, storage_options: StorageOptions) -> None:
        self._history, self.storage_options = history, storage_options
        self._known: dict[str, tuple[str, str]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_history": None, "_known": dict(self._known)}

    def of(self, url: str) -> str:
        """A local file by its content; an object by its version."""
        if "://" not in url:
            return self._entry(url)[: 2 * DIGEST_BYTES]
        import ligate_fs

        source = ligate_fs.open_source(url, self.storage_options)
        return key_of(paths.shown(url), source.size, str(source.version))

    def interpreter(self, path: str) -> list[str]:
        """The words of a script's #! line."""
        return self._entry(path)[2 * DIGEST_BYTES :].split()

    def _entry(self, path: str) -> str:
        signature = signature_of(status := os.stat(path))
        known, entry = self._known.get(path, ("", ""))
        if known == signature:
            return entry
        is_lasting = has_aged(status)
        recalled: str | None = self._history.recall(path, signature) if self._history else None
        entry = recalled or _read_entry(path)
        if is_lasting:
            self._known[path] = signature, entry
            if self._history and not recalled:
                self._history.remember(path, entry, signature)
        return entry


def is_object(word: str) -> bool:
    """Whether this is the URL of an object in a bucket."""
    return bool(word.partition("://")[2].strip("/")) and not (
        word.startswith("file://") or paths.is_read_only(paths.from_url(word)) or "/" in word.partition("://")[0]
    )


def signature_of(status: os.stat_result) -> str:
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino} {status.st_dev}"


def has_aged(status: os.stat_result) -> bool:
    """Whether a write from now on would change the file's times, which tick coarsely."""
    tick = 2_000_000_000 if status.st_ctime_ns % 1_000_000_000 == 0 else 20_000_000
    return time.time_ns() - status.st_ctime_ns > tick


def _read_entry(path: str) -> str:
    with open(path, "rb") as file:
        first = file.readline(256)
        file.seek(0)
        hasher: Any = hashlib.file_digest(file, blake3)  # type: ignore[type-var]
    digest: str = hasher.hexdigest(DIGEST_BYTES)
    return digest + (first[2:].decode(errors="replace") if first.startswith(b"#!") else "")
