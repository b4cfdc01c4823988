"""Freeing the store down to a size. Only outputs go: the history and its summaries stay."""

import math
import os
import time
from collections.abc import Container
from dataclasses import dataclass

from ligate.tune.cache.local_store import LocalStore
from ligate.tune.cache.stopping import oldest_start, owner_of
from ligate.tune.cache.store import Entry, Store, discard, is_own_name
from ligate_fs.errors import LigateError

_CLOCK_SLACK = 0.05  # File times lag the clock by a tick.
_BUCKET_CLOCK_SLACK = 900
_ROOM_FOR_HISTORY = 1 << 20


@dataclass(frozen=True)
class Freed:
    """In bytes. `spared` is the share of `left` that is pinned or in use."""

    freed: int
    left: int
    spared: int


def store_size(store: Store) -> int:
    return sum(entry.size for entry in _entries(store, "blobs"))


def collect(store: Store, home: str, limit: int, final: Container[str] = ()) -> Freed:
    """Free the oldest blobs first, and those in `final` last. `home` is the folder that holds the history."""
    now, running, is_local = time.time(), oldest_start(f"{home}/running"), isinstance(store, LocalStore)
    # Whatever a live run has written or reused since it began is in use.
    in_use_from = math.inf if running is None else running - (_CLOCK_SLACK if is_local else _BUCKET_CLOCK_SLACK)
    pinned, blobs = _pinned(store), _entries(store, "blobs")
    free = [entry for entry in blobs if entry.name not in pinned and entry.used < in_use_from]
    left = before = sum(entry.size for entry in blobs)
    doomed = []
    for entry in sorted(free, key=lambda entry: (entry.name in final, entry.used)):
        if left <= limit:
            break
        doomed.append(entry.name)
        left -= entry.size
    store.remove("blobs", doomed)
    if is_local:
        cutoff = min(in_use_from, now - _CLOCK_SLACK)
        store.remove("scratch", [entry.name for entry in _entries(store, "scratch") if entry.used < cutoff])
    elif running is None:
        store.remove_workspace(owner_of(f"{home}/running"), "")
    for name in os.listdir(home):
        if name.startswith("failed-input."):
            discard(f"{home}/{name}")
    return Freed(before - left, left, before - sum(entry.size for entry in free))


def make_room(store: LocalStore) -> None:
    """On a full disk the history cannot be opened, so a little is freed without asking it what matters most."""
    if not (disk := os.statvfs(store.url)).f_bavail and disk.f_blocks:
        collect(store, store.url, store_size(store) - _ROOM_FOR_HISTORY)


def _pinned(store: Store) -> set[str]:
    pinned = set()
    for entry in _entries(store, "pins"):
        if (digests := store.record(f"pins/{entry.name[:-5]}")) is None:
            raise LigateError(f"{store.url}/pins/{entry.name} is damaged, so nothing is freed: remove it to go on")
        pinned.update(digests)
    return pinned


def _entries(store: Store, folder: str) -> list[Entry]:
    return [entry for entry in store.entries(folder) if is_own_name(entry.name)]
