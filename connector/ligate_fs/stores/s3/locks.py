"""Conditions for a store that takes none on writes: ligate's writers of one path hold a lock, and each checks first.

A writer announces itself and then lists. Listings are consistent, so of two that overlap at least one sees the other.
"""

import asyncio
import hashlib
import itertools
import json
import random
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from ligate_fs import paths
from ligate_fs.stores.store import Store, list_objects

SECONDS = 30.0
"""How long a killed writer holds up the others."""


@asynccontextmanager
async def lock(store: Store, path: str) -> AsyncIterator[None]:
    """An announcement has the form of a lease, so that `gc` clears one that a killed writer left."""
    name = hashlib.sha256(json.dumps([paths.name(path)]).encode()).hexdigest()[:24]
    prefix = paths.hidden_beside(path, f"leases/turn-{name}-")
    record = [json.dumps({"ligate": "turn", "version": 1, "path": path, "seconds": SECONDS}).encode()]

    async def renew(own: str, released: asyncio.Event) -> None:
        while not released.is_set():
            try:
                await asyncio.wait_for(released.wait(), SECONDS / 4)
            except TimeoutError:
                with suppress(OSError):
                    await store.put(own, record)

    for attempt in itertools.count():
        own, released = prefix + secrets.token_hex(8), asyncio.Event()
        renewal = asyncio.create_task(renew(own, released))
        try:
            await store.put(own, record)
            *others, newest = sorted(await list_objects(store, prefix), key=lambda stored: stored.mtime)
            if newest.path == own and all(newest.mtime - other.mtime > SECONDS for other in others):
                await store.delete([other.path for other in others])
                yield
                return
        finally:
            released.set()
            await renewal  # A write under way could land after the removal.
            with suppress(OSError):
                await store.delete([own])
        await asyncio.sleep(random.uniform(0.025, 0.075) * 2 ** min(attempt, 5))
