"""Conditions for a store that takes none on writes: ligate's writers of one path take turns, and each checks first.

A writer announces itself and then lists. Listings are consistent, so of two that overlap at least one sees the other.
"""

import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from itertools import count

from ligate_fs import paths
from ligate_fs.objects import records
from ligate_fs.stores.s3.sender import pause
from ligate_fs.stores.store import Store, list_objects

SECONDS = 30.0
"""How long a killed writer holds up the others."""


@asynccontextmanager
async def turn_at(store: Store, path: str) -> AsyncIterator[None]:
    prefix = paths.hidden_beside(path, f"leases/turn-{records.digest(paths.name(path))}-")
    for attempt in count(1):
        lease = records.Lease(store, prefix + secrets.token_hex(8), "turn", {"path": path}, SECONDS)
        try:
            await lease.take()
            *others, newest = sorted(await list_objects(store, prefix), key=lambda stored: stored.mtime)
            if newest.path == lease.path and all(newest.mtime - other.mtime > SECONDS for other in others):
                await store.delete([other.path for other in others])
                yield
                return
        finally:
            with suppress(OSError):
                await lease.drop()
        await pause(min(attempt, 6))
