"""Pins, and freeing the store down to a size. Only outputs go: the history and its summaries stay."""

import contextlib
import math
import os
import time
from dataclasses import dataclass

from ligate.tune.cache.history import Version
from ligate.tune.cache.local_store import LocalStore
from ligate.tune.cache.stopping import oldest_start, owner_of
from ligate.tune.cache.store import Entry, Store, discard, is_own_name
from ligate.tune.config.tables import parse_size
from ligate.tune.data.datasets import Dataset, blobs_of, key_of
from ligate.tune.errors import Evicted
from ligate.tune.project import Project

# File times lag the clock by a tick.
_CLOCK_SLACK = 0.05
_ROOM_FOR_HISTORY = 1 << 20


@dataclass(frozen=True)
class Freed:
    """In bytes. `spared` is the part of `left` that is pinned or in use."""

    freed: int
    left: int
    spared: int


def pin(project: Project, version: Version, pinned: bool) -> None:
    name = key_of(project.file, version.number)
    if not pinned:
        return project.store.remove("pins", [f"{name}.json"])
    datasets = [data for run in version.runs for data in _datasets(project, run.result)]
    project.store.put_record(
        f"pins/{name}", sorted({blob.digest for data in datasets for blob in blobs_of(data.parts)})
    )
    if isinstance(project.store, LocalStore):
        with contextlib.suppress(Evicted):
            for blob in (
                blob for run in version.runs for data in _datasets(project, run.result)[-1:] for blob in data.content
            ):
                project.store.own(blob)


def store_size(project: Project) -> int:
    return sum(entry.size for entry in _entries(project.store, "blobs"))


def collect(project: Project, max_size: int | str) -> Freed:
    store, limit = project.store, parse_size(max_size)
    now = time.time()
    running = oldest_start(f"{project.home}/running")
    # Whatever a live run has written or reused since it began is in use.
    in_use_from = math.inf if running is None else running - (_CLOCK_SLACK if isinstance(store, LocalStore) else 900)
    pinned = _pinned(store)
    runs = [run.result for version in project.history() for run in version.runs]
    final = {blob.digest for key in runs for data in _datasets(project, key)[-1:] for blob in data.content}
    blobs = _entries(store, "blobs")
    free = [entry for entry in blobs if entry.name not in pinned and entry.used < in_use_from]
    left = before = sum(entry.size for entry in blobs)
    doomed = []
    for entry in sorted(free, key=lambda entry: (entry.name in final, entry.used)):
        if left <= limit:
            break
        doomed.append(entry.name)
        left -= entry.size
    store.remove("blobs", doomed)
    if isinstance(store, LocalStore):
        cutoff = min(in_use_from, now - _CLOCK_SLACK)
        store.remove("scratch", [entry.name for entry in _entries(store, "scratch") if entry.used < cutoff])
    elif running is None:
        store.remove_workspace(owner_of(f"{project.home}/running"), "")
    for name in os.listdir(project.home):
        if name.startswith("failed-input."):
            discard(f"{project.home}/{name}")
    return Freed(before - left, left, before - sum(entry.size for entry in free))


def make_room(store: Store) -> None:
    """On a full disk the history cannot be opened, so a little is freed without asking it what matters most."""
    pinned, freed = _pinned(store), 0
    for entry in sorted(_entries(store, "blobs"), key=lambda entry: entry.used):
        if freed < _ROOM_FOR_HISTORY and entry.name not in pinned:
            store.remove("blobs", [entry.name])
            freed += entry.size


def _pinned(store: Store) -> set[str]:
    return {digest for entry in _entries(store, "pins") for digest in store.record(f"pins/{entry.name[:-5]}") or ()}


def _entries(store: Store, folder: str) -> list[Entry]:
    return [entry for entry in store.entries(folder) if is_own_name(entry.name)]


def _datasets(project: Project, key: str) -> list[Dataset]:
    try:
        return list(map(Dataset.load, project.run_record(key)["datasets"]))
    except Evicted:
        return []
