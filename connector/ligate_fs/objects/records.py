"""The small versioned JSON documents that ligate keeps in a store, and the leases among them."""

import asyncio
import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ligate_fs.errors import InputError
from ligate_fs.paths import to_url
from ligate_fs.stores.store import Store, Stored

VERSION = 1
LEASE_SECONDS = 600.0
UNRENEWED_SECONDS = 7 * 24 * 3600.0
"""For work that outlives the process that recorded it, such as a finished task's uncommitted file."""

Record = dict[str, Any]

_FIELDS: dict[str, dict[str, type | tuple[type, ...]]] = {
    "manifest": {"path": str, "pieces": list, "owned": list, "token": str, "strategy": str, "consumes": list},
    "pending": {
        "path": str,
        "upload": str,
        "etags": list,
        "token": str,
        "attempt": str,
        "leftovers": list,
        "seconds": (int, float),
    },
    "upload": {"path": str, "upload": str, "seconds": (int, float)},
    "job": {"path": str, "staging": str, "owner": list, "seconds": (int, float)},
    "concat": {"path": str, "token": str, "sources": list, "seconds": (int, float)},
    "rename": {"path": str, "source": str, "copied": list, "seconds": (int, float)},
    "turn": {"path": str, "seconds": (int, float)},
    "pieces": {"path": str, "staging": str, "seconds": (int, float)},
}


def encode(kind: str, fields: Mapping[str, Any]) -> list[bytes]:
    return [json.dumps({"ligate": kind, "version": VERSION, **fields}, separators=(",", ":")).encode()]


def decode(data: bytes, path: str, kind: str | None = None) -> Record:
    try:
        record = json.loads(data)
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict) or not isinstance(record.get("version"), int):
        raise damaged(path)
    if record["version"] > VERSION:
        raise InputError(f"{to_url(path)}: written by a newer ligate (format {record['version']}); upgrade to use it")
    found = str(record.get("ligate"))
    if found not in _FIELDS or found != (kind or found):
        raise damaged(path)
    if not all(isinstance(record.get(name), types) for name, types in _FIELDS[found].items()):
        raise damaged(path)
    return record


def damaged(path: str) -> InputError:
    return InputError(f"{to_url(path)}: this record of ligate's is damaged")


async def read(store: Store, path: str, kind: str | None = None) -> tuple[Record, Stored] | None:
    try:
        data, stored = await store.get(path)
    except FileNotFoundError:
        return None
    return decode(data, path, kind), stored


def digest(*values: object) -> str:
    """A short name that is the same for the same values."""
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:24]


def has_expired(store: Store, record: Record, stored: Stored) -> bool:
    return bool(store.now(stored) - stored.mtime >= record["seconds"])


class Lease:
    """A record of unfinished work. It is rewritten while the work goes on, so its age tells `gc` when to step in."""

    def __init__(self, store: Store, path: str, kind: str, fields: Record, seconds: float | None = None) -> None:
        self.path = path
        self.fields = {**fields, "seconds": LEASE_SECONDS if seconds is None else seconds}
        self._store, self._kind = store, kind
        self._renewal: asyncio.Task[None] | None = None
        self._writing = asyncio.Lock()

    async def write(self, expect: str | None = None, **changes: Any) -> None:
        async with self._writing:
            self.fields.update(changes)
            await self._store.put(self.path, encode(self._kind, self.fields), expect=expect)

    async def take(self, expect: str | None = None) -> None:
        await self.write(expect)
        self._renewal = asyncio.create_task(self._renew())

    async def _renew(self) -> None:
        while True:
            await asyncio.sleep(self.fields["seconds"] / 4)
            with suppress(OSError):
                await self.write()

    async def stop(self) -> None:
        """Stop renewing, but never in the middle of a write, which could land after the record's removal."""
        if self._renewal:
            async with self._writing:
                self._renewal.cancel()

    async def drop(self) -> None:
        await self.stop()
        await self._store.delete([self.path])
