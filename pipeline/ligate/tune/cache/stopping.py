"""A run's sign of life. Removing it stops the run's tools, in any process of this machine; `gc` spares its work."""

import contextlib
import fcntl
import os
import threading
import time
from collections.abc import Iterator
from typing import Any

from ligate.tune.cache.store import discard, is_own_name
from ligate.tune.data.datasets import key_of
from ligate.tune.errors import Stopped


class Stop:
    """One attempt at a run. It also counts as set once the caller's `cancel` is."""

    def __init__(self, folder: str, cancel: threading.Event | None) -> None:
        self._folder = folder
        self._marker = f"{folder}/{os.urandom(12).hex()}"
        self._host = os.uname().nodename
        self._cancel, self._stopped = cancel, False
        self._descriptor: int | None = os.open(self._marker, os.O_WRONLY | os.O_CREAT, 0o644)
        fcntl.flock(self._descriptor, fcntl.LOCK_EX)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_cancel": None, "_descriptor": None}

    def set(self) -> None:
        self._stopped = True
        discard(self._marker)

    def is_set(self) -> bool:
        if self._cancel is not None and self._cancel.is_set():
            self.set()
        if self._stopped or self._descriptor is not None:
            return self._stopped
        return self._host == os.uname().nodename and not is_held(self._marker)

    def check(self) -> None:
        if self.is_set():
            raise Stopped

    @property
    def owner(self) -> str:
        return owner_of(self._folder)

    @contextlib.contextmanager
    def claim(self, name: str) -> Iterator[bool]:
        """Whether this run has the name to itself, for as long as the block lasts. Nobody has the empty name."""
        if not name:
            yield False
            return
        with open(f"{self._folder}/{name}", "wb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                own = False
            else:
                own = True
            yield own

    def close(self) -> None:
        self.set()
        if self._descriptor is not None:
            os.close(self._descriptor)


def owner_of(folder: str) -> str:
    """A name for the runs that show their signs of life in this folder of this machine."""
    return key_of(os.uname().nodename, folder)


def oldest_start(folder: str) -> float | None:
    """When the oldest of the runs that are alive began."""
    starts = []
    for entry in [entry for entry in os.scandir(folder) if is_own_name(entry.name)]:
        with contextlib.suppress(FileNotFoundError):
            if is_held(entry.path):
                starts.append(entry.stat().st_mtime)
            elif entry.stat().st_mtime < time.time() - 60:  # a younger one may be about to be locked
                discard(entry.path)
    return min(starts, default=None)


def is_held(marker: str) -> bool:
    try:
        with open(marker, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False
