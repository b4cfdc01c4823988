"""Hadoop's concat: append files to a target, and remove them.

A journal names the sources and a token before anything changes. The new target carries that token. So a later run can
tell whether the bytes were appended, and then only has to remove those very sources.
"""

import secrets
from collections.abc import Sequence
from typing import Any

from ligate_fs import paths
from ligate_fs.errors import InputError, changed
from ligate_fs.loop import each, together
from ligate_fs.objects import manifests, records, uploads
from ligate_fs.objects.entries import Entry, probe, probe_many, require_file
from ligate_fs.objects.manifests import Manifest
from ligate_fs.operations import copying, merging
from ligate_fs.operations.parts import Progress
from ligate_fs.operations.removal import remove_files
from ligate_fs.stores.store import ABSENT, Store, list_objects, with_token


def journal_path(target: str) -> str:
    return paths.hidden_beside(target, f"leases/concat-{records.digest(paths.name(target))}")


def _identity(entry: Entry) -> list[str]:
    return [entry.path, entry.identity]


async def concat(
    store: Store,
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
        probe_many(store, [target, *sources]), records.read(store, journal_path(target), "concat")
    )
    old = require_file(target, found[target])
    if earlier or old.kind == "deferred":
        if earlier:
            await recover(store, journal_path(target), earlier[0])
        await fulfil_in_place(store, target)
        found = await probe_many(store, [target, *sources])
        old = require_file(target, found[target])
    names = records.digest(list(sources))
    if not any(found[source] for source in sources) and (await copying.token_of(store, old)).startswith(names):
        return False
    entries = [require_file(source, found[source]) for source in sources]
    pieces = await merging.pieces_of_all(store, [old, *entries])
    plan = Manifest(pieces, [], f"{names}-{secrets.token_hex(8)}", strategy, [_identity(entry) for entry in entries])
    if defer and old.size == 0 and all(entry.kind == "object" for entry in entries):
        await manifests.publish(store, target, plan, old, "deferred")
        return True
    await _carry_out(store, target, old, plan, progress)
    return False


async def _carry_out(store: Store, path: str, old: Entry | None, plan: Manifest, progress: Progress = None) -> None:
    fields = {"path": path, "token": plan.token, "sources": plan.consumes}
    journal = records.Lease(store, journal_path(path), "concat", fields)
    await journal.take()
    try:
        await _write(store, path, old, plan, progress)
    except BaseException:
        await journal.stop()
        await uploads.tidy(recover(store, journal.path, fields))
        raise
    await journal.stop()
    await _remove_sources(store, journal.path, plan.consumes)


async def _write(store: Store, path: str, old: Entry | None, plan: Manifest, progress: Progress) -> None:
    if plan.strategy == "manifest":
        # The result depends on nothing: not on the sources, and not on what they or the target referred to.
        used = {piece.path for piece in plan.pieces}
        await merging.write_manifest(store, path, plan.pieces, old, take=used, token=plan.token)
        return
    attributes = with_token(await copying.attributes_of(store, old) if old else {}, plan.token)
    try:
        expect = copying.unchanged(old) if old else ABSENT
        await copying.replace_file(
            store, path, plan.pieces, old, expect=expect, attributes=attributes, progress=progress
        )
    except FileExistsError:
        raise changed(paths.to_url(path)) from None


async def _remove_sources(store: Store, journal: str, identities: Sequence[Any]) -> None:
    """A source that somebody has replaced meanwhile is another file, and stays."""
    if not all(isinstance(item, list) and [type(value) for value in item] == [str, str] for item in identities):
        raise records.damaged(journal)
    found = await probe_many(store, [path for path, _ in identities])
    await remove_files(store, [entry for item in identities if (entry := found[item[0]]) and _identity(entry) == item])
    await store.delete([journal])


async def recover(store: Store, journal: str, record: records.Record) -> None:
    """End an interrupted concat: forwards if its bytes were appended, and backwards if not."""
    target, token = record["path"], record["token"]
    leases = await list_objects(store, uploads.lease_prefix(target))
    for found in await each(lambda stored: records.read(store, stored.path, "upload"), leases):
        if found and found[0].get("token") == token:
            await uploads.abort_recorded(store, [found[1].path])
            await store.delete([found[1].path])
    entry = await probe(store, target)
    applied = entry is not None and entry.kind != "deferred" and await copying.token_of(store, entry) == token
    if entry and not entry.is_directory:
        await merging.drop_superseded(store, entry)
    await _remove_sources(store, journal, record["sources"] if applied else [])


async def finish_applied(store: Store, target: Entry) -> None:
    """Call before rewriting a file: that drops its token, the only proof that an interrupted concat was applied."""
    journal = journal_path(target.path)
    earlier = await records.read(store, journal, "concat")
    if earlier and await copying.token_of(store, target) == earlier[0]["token"]:
        await _remove_sources(store, journal, earlier[0]["sources"])


async def fulfil(store: Store, deferred: Entry, plan: Manifest, destination: str, old: Entry | None) -> None:
    """Carry out a deferred concat straight at its destination, so that its bytes are copied once."""
    if destination != deferred.path:
        plan = plan._replace(consumes=[*plan.consumes, _identity(deferred)])
    await _carry_out(store, destination, old, plan)


async def fulfil_in_place(store: Store, path: str) -> None:
    entry = await probe(store, path)
    if entry and entry.kind == "deferred":
        await fulfil(store, entry, await manifests.load(store, entry), path, entry)


def check_same_directory(target: str, sources: Sequence[str]) -> None:
    for source in sources:
        if paths.parent(source) != paths.parent(target):
            raise InputError(f"{paths.to_url(source)}: a source of concat must be in the directory of its target")
