"""Making one file out of pieces of others, by copy or by manifest."""

import secrets
from collections.abc import Collection, Mapping, Sequence

from ligate_fs import paths
from ligate_fs.errors import InputError, changed
from ligate_fs.loop import each
from ligate_fs.objects import manifests, records
from ligate_fs.objects.entries import Entry, check_writable, probe_many, require_file
from ligate_fs.objects.manifests import Manifest
from ligate_fs.objects.uploads import tidy
from ligate_fs.operations import cleanup
from ligate_fs.operations.copying import copy_file, replace_file, unchanged
from ligate_fs.operations.parts import Progress
from ligate_fs.stores.store import Attributes, Piece, Store


def check_strategy(strategy: str) -> str:
    if strategy not in ("copy", "manifest"):
        raise InputError(f"the join strategy must be copy or manifest, not {strategy!r}")
    return strategy


async def pieces_of_all(store: Store, entries: Sequence[Entry]) -> list[Piece]:
    return [piece for group in await each(lambda entry: manifests.pieces_of(store, entry), entries) for piece in group]


async def write_manifest(
    store: Store,
    path: str,
    pieces: Sequence[Piece],
    old: Entry | None,
    *,
    take: Collection[str] = (),
    adopt: Collection[str] = (),
    token: str = "",
) -> None:
    """Make `path` a manifest of the pieces, in place of `old`.

    It gets copies of its own of the objects named in `take`. Those in `adopt` are already in the hidden
    folder, and become its own as they are. It inherits what it still needs from `old`.
    """
    used = {piece.path for piece in pieces}
    inherited = await manifests.owned_by(store, old.markers) if old else []
    homes = {cleanup.home_of(owned) for owned in used.intersection(inherited)}
    owned = {
        *adopt,
        *(one for one in inherited if one in used or (cleanup.is_claim(one) and cleanup.home_of(one) in homes)),
    }
    taken = used.intersection({path, *take}) - owned
    if not taken:
        await manifests.publish(store, path, Manifest(list(pieces), sorted(owned), token), old)
        return
    name = secrets.token_hex(8)
    staging = paths.hidden_beside(path, f"pieces/{name}")
    lease = records.Lease(
        store, paths.hidden_beside(path, f"leases/pieces-{name}"), "pieces", {"path": path, "staging": staging}
    )
    await lease.take()
    try:
        claim = cleanup.claim_path(staging, path)
        await store.put(claim, [])
        copies = await _copy_objects(store, [piece for piece in pieces if piece.path in taken], staging)
        owned |= {claim, *(copy.path for copy in copies.values())}
        await manifests.publish(store, path, Manifest(redirect(pieces, copies), sorted(owned), token), old)
    except BaseException:
        await lease.stop()
        await tidy(cleanup.clear_staging(store, staging, lease.path))
        raise
    await lease.drop()


async def _copy_objects(store: Store, pieces: Sequence[Piece], staging: str) -> dict[tuple[str, str], Piece]:
    """Copy each object that these pieces lie in, once."""
    ends: dict[tuple[str, str], int] = {}
    for piece in pieces:
        ends[piece.path, piece.version] = max(ends.get((piece.path, piece.version), 0), piece.start + piece.length)

    async def copy(numbered: tuple[int, tuple[str, str]]) -> Piece:
        number, (source, etag) = numbered
        path, size = f"{staging}/{number}", ends[source, etag]
        version = await copy_file(store, Entry(source, size, etag, kind="object", key=source), path, renaming=False)
        return Piece(paths.to_url(path), version, 0, size)

    return dict(zip(ends, await each(copy, enumerate(ends))))


def redirect(pieces: Sequence[Piece], copies: Mapping[tuple[str, str], Piece]) -> list[Piece]:
    """The same ranges, of the copy wherever an object (by path and version) has one."""
    found = ((piece, copies.get((piece.path, piece.version))) for piece in pieces)
    return [copy.cut(piece.start, piece.length) if copy else piece for piece, copy in found]


async def drop_superseded(store: Store, entry: Entry) -> None:
    """Remove the manifests that lost to this file, but not the pieces that it inherited from them."""
    if lost := [old for old in entry.superseded if old.kind != "pending"]:
        await manifests.discard(store, lost, spare=await manifests.owned_by(store, [entry]))


async def merge(
    store: Store,
    path: str,
    sources: Sequence[str],
    strategy: str,
    attributes: Attributes | None = None,
    progress: Progress = None,
) -> None:
    """Write the sources' bytes as `path`, and keep the sources."""
    check_writable(path)
    found = await probe_many(store, [path, *sources])
    pieces = await pieces_of_all(store, [require_file(source, found[source]) for source in sources])
    old = found[path] and require_file(path, found[path])
    if strategy == "manifest":
        await write_manifest(store, path, pieces, old)
    else:
        await replace_file(store, path, pieces, old, attributes=attributes, progress=progress)


async def materialize(store: Store, entry: Entry, progress: Progress = None) -> None:
    """Turn a manifest into a plain object. For one that is plain already, only clear what it supersedes."""
    if entry.kind == "object":
        await drop_superseded(store, entry)
        return
    pieces = await manifests.pieces_of(store, entry)
    try:
        await replace_file(store, entry.path, pieces, entry, expect=unchanged(entry), progress=progress)
    except FileExistsError:
        raise changed(paths.to_url(entry.path)) from None
