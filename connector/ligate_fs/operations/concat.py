"""Hadoop's concat: append files to a target, and remove them.

A journal names the sources and a token before anything changes. The new target carries that token. So a later run can
tell whether the bytes were appended, and then only has to remove those very sources.
"""

import secrets
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ligate_fs import paths
from ligate_fs.errors import InputError, changed
from ligate_fs.loop import each, together
from ligate_fs.objects import manifests, records, uploads
from ligate_fs.objects.entries import Entry, probe, probe_many, require_file
from ligate_fs.objects.manifests import Manifest
from ligate_fs.objects.pieces import Piece
from ligate_fs.objects.uploads import Progress
from ligate_fs.operations import cleanup, joining
from ligate_fs.operations.removal import remove_files
from ligate_fs.stores.store import ABSENT, WRITE_TOKEN, list_objects

if TYPE_CHECKING:
    from ligate_fs.stores.s3.client import Client


def journal_path(target: str) -> str:
    return paths.hidden_beside(target, f"leases/concat-{records.digest(paths.name(target))}")


def _identity(entry: Entry) -> list[Any]:
    """Tells a source from a later file of the same name."""
    return [entry.path, records.digest(entry.key, entry.etag, entry.mtime)]


async def concat(
    client: "Client",
    target: str,
    sources: Sequence[str],
    strategy: str,
    *,
    defer: bool = False,
    progress: Progress = None,
) -> bool:
    """With `defer`, a concat onto an empty file only records what to do, for a rename that is expected next.

    Returns whether it was deferred.
    """
    if not sources:
        raise InputError(f"{paths.to_url(target)}: concat needs at least one source")
    if len({target, *sources}) <= len(sources):
        raise InputError(f"{paths.to_url(target)}: a source of concat is repeated, or is the target itself")
    found, earlier = await together(
        probe_many(client, [target, *sources]), records.read(client, journal_path(target), "concat")
    )
    old = require_file(target, found[target])
    if earlier or old.kind == "deferred":
        if earlier:
            await settle(client, journal_path(target), earlier[0])
        await fulfil_in_place(client, target)
        found = await probe_many(client, [target, *sources])
        old = require_file(target, found[target])
    names = records.digest(list(sources))
    if not any(found[source] for source in sources) and (await joining.token_of(client, old)).startswith(names):
        return False
    entries = [require_file(source, found[source]) for source in sources]
    pieces = await joining.pieces_of_all(client, [old, *entries])
    plan = Manifest(pieces, [], f"{names}-{secrets.token_hex(8)}", strategy, [_identity(entry) for entry in entries])
    if defer and old.size == 0 and all(entry.kind == "object" for entry in entries):
        await manifests.publish(client, target, plan, old, "deferred")
        return True
    going = {*sources, *await manifests.owned_by(client, entries)}
    await _carry_out(client, target, old, plan, going, progress)
    return False


async def _carry_out(
    client: "Client", path: str, old: Entry | None, plan: Manifest, going: set[str], progress: Progress = None
) -> None:
    fields = {"path": path, "token": plan.token, "sources": plan.consumes}
    journal = records.Lease(client, journal_path(path), "concat", fields)
    await journal.take()
    try:
        await _join(client, path, old, plan, going, progress)
    except BaseException:
        await journal.stop()
        with suppress(OSError):
            await cleanup.briefly(settle(client, journal.path, fields))
        raise
    await journal.stop()
    await _remove_sources(client, journal.path, plan.consumes)


async def _join(
    client: "Client", path: str, old: Entry | None, plan: Manifest, going: set[str], progress: Progress
) -> None:
    pieces: Sequence[Piece] = plan.pieces
    if plan.strategy == "manifest":
        await joining.join_by_manifest(client, path, pieces, old, take=going, token=plan.token)
        return
    headers = (await joining.headers_of(client, old) if old else {}) | {WRITE_TOKEN: plan.token}
    try:
        expect = joining.unchanged(old) if old else ABSENT
        await joining.replace_by_copy(client, path, pieces, old, expect=expect, headers=headers, progress=progress)
    except FileExistsError:
        raise changed(paths.to_url(path)) from None


async def _remove_sources(client: "Client", journal: str, identities: Sequence[Any]) -> None:
    """A source that somebody has replaced meanwhile is another file, and stays."""
    if not all(isinstance(item, list) and [type(value) for value in item] == [str, str] for item in identities):
        raise records.damaged(journal)
    found = await probe_many(client, [path for path, _ in identities])
    await remove_files(client, [entry for item in identities if (entry := found[item[0]]) and _identity(entry) == item])
    await client.delete([journal])


async def settle(client: "Client", journal: str, record: records.Record) -> None:
    """End an interrupted concat: forwards if its bytes were appended, and backwards if not."""
    target, token = record["path"], record["token"]
    leases = await list_objects(client, uploads.lease_prefix(target))
    for found in await each(lambda stored: records.read(client, stored.path, "upload"), leases):
        if found and found[0].get("token") == token:
            await cleanup.abort_recorded(client, [found[1].path])
            await client.delete([found[1].path])
    entry = await probe(client, target)
    applied = entry is not None and entry.kind != "deferred" and await joining.token_of(client, entry) == token
    if entry and not entry.is_directory:
        await joining.drop_shadowed(client, entry)
    await _remove_sources(client, journal, record["sources"] if applied else [])


async def finish_applied(client: "Client", target: Entry) -> None:
    """Call before rewriting a file: that drops its token, the only proof that an interrupted concat was applied."""
    journal = journal_path(target.path)
    earlier = await records.read(client, journal, "concat")
    if earlier and await joining.token_of(client, target) == earlier[0]["token"]:
        await _remove_sources(client, journal, earlier[0]["sources"])


async def fulfil(client: "Client", deferred: Entry, plan: Manifest, destination: str, old: Entry | None) -> None:
    """Carry out a deferred concat straight at its destination, so that its bytes are copied once."""
    if destination != deferred.path:
        plan = plan._replace(consumes=[*plan.consumes, _identity(deferred)])
    await _carry_out(client, destination, old, plan, {piece.path for piece in plan.pieces})


async def fulfil_in_place(client: "Client", path: str) -> None:
    entry = await probe(client, path)
    if entry and entry.kind == "deferred":
        await fulfil(client, entry, await manifests.load(client, entry), path, entry)


def check_same_directory(target: str, sources: Sequence[str]) -> None:
    for source in sources:
        if paths.parent(source) != paths.parent(target):
            raise InputError(f"{paths.to_url(source)}: a source of concat must be in the directory of its target")
