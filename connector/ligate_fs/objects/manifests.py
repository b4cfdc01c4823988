"""Files that list their pieces in place of holding their bytes."""

import errno
from collections.abc import Awaitable, Collection, Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from ligate_fs import paths
from ligate_fs.errors import InputError, StoreError, changed, path_error
from ligate_fs.loop import each, together
from ligate_fs.objects import records
from ligate_fs.objects.entries import Entry, Kind, in_bucket, marker_key, probe, probe_many
from ligate_fs.stores.store import Piece, Store

MAX_BYTES = 256 << 20

seen: set[str] = set()
"""Paths that this process has known as manifests. It only prompts tidying, and answers no question."""


class Manifest(NamedTuple):
    pieces: list[Piece]
    owned: list[str]
    """Objects that exist only for this manifest, and go with it."""
    token: str = ""
    """Names the operation that wrote it, as an object's metadata does."""
    strategy: str = ""
    consumes: Sequence[Any] = ()
    """These two say how a deferred concat is to be carried out, and which files then go."""


def parse(data: bytes, entry: Entry) -> Manifest:
    record = records.decode(data, entry.key, "manifest")
    if not all(map(_is_piece, record["pieces"])) or not all(isinstance(path, str) for path in record["owned"]):
        raise records.damaged(entry.key)
    pieces = [Piece(paths.to_url(path), etag, start, length) for path, etag, start, length in record["pieces"]]
    if sum(piece.length for piece in pieces) != entry.size:
        raise records.damaged(entry.key)
    # A copy that another tool made owns nothing, and no manifest can have files outside the hidden folder deleted.
    home = paths.hidden_beside(entry.path, "")
    owned = [path for path in record["owned"] if record["path"] == entry.path and _is_plainly_under(path, home)]
    return Manifest(pieces, owned, record["token"], record["strategy"], record["consumes"])


def _is_plainly_under(path: str, prefix: str) -> bool:
    return path.startswith(prefix) and ".." not in path[len(prefix) :].split("/")


def _is_piece(item: Any) -> bool:
    if not isinstance(item, list) or [type(value) for value in item] != [str, str, int, int]:
        return False
    path, etag, start, length = item
    is_text = not any("\ud800" <= letter <= "\udfff" for letter in path if letter > "~")
    is_key = "/" in path and in_bucket(path) and is_text
    return is_key and bool(etag) and etag.isascii() and etag.isprintable() and start >= 0 and length > 0


async def load(store: Store, entry: Entry) -> Manifest:
    seen.add(entry.path)
    data, _ = await store.get(entry.key, end=MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise InputError(f"{paths.to_url(entry.key)}: a manifest may hold at most {MAX_BYTES >> 20} MiB")
    return parse(data, entry)


async def pieces_of(store: Store, entry: Entry) -> list[Piece]:
    if entry.kind == "object":
        return [Piece(paths.to_url(entry.path), entry.etag, 0, entry.size)] if entry.size else []
    if entry.kind == "pending":
        raise uncommitted(entry.path, "read")
    return (await load(store, entry)).pieces


def uncommitted(path: str, action: str) -> StoreError:
    cause = f"a task attempt's file cannot be {action} before it is committed, unless direct commit is turned off"
    return StoreError(errno.EBUSY, cause, paths.to_url(path))


async def publish(store: Store, path: str, manifest: Manifest, old: Entry | None, kind: Kind = "manifest") -> None:
    """Make `path` this manifest in place of `old`. Readers see the old file until its plain object goes."""
    pieces = [[piece.path, piece.version, piece.start, piece.length] for piece in manifest.pieces if piece.length]
    body = records.encode("manifest", {**manifest._asdict(), "path": path, "pieces": pieces})
    if len(body[0]) > MAX_BYTES:
        raise InputError(
            f"{paths.to_url(path)}: {len(pieces):,} pieces are too many for a manifest; concatenate by copy"
        )
    key = marker_key(path, kind, sum(piece.length for piece in manifest.pieces), old)
    await store.put(key, body)
    seen.add(path)
    # Sources are about to be removed, so another writer's change must not be lost, nor this one. No condition can span
    # two keys; of two racing writers, at least the later one sees the other here, and withdraws.
    if manifest.token and not _versions(await probe(store, path), key) <= _versions(old, key):
        await store.delete([key])
        raise changed(paths.to_url(path))
    if old:
        if old.kind == "object":
            await store.delete([path])
        await discard(store, old.markers, spare=manifest.owned)


def _versions(entry: Entry | None, but: str) -> set[tuple[str, str]]:
    return {(one.key, one.etag) for one in (entry, *entry.superseded) if one.key != but} if entry else set()


async def owned_by(store: Store, markers: Iterable[Entry]) -> list[str]:
    """A manifest that is damaged or already gone owns nothing, so that it can always be removed."""

    async def owned(entry: Entry) -> list[str]:
        try:
            return (await load(store, entry)).owned
        except (FileNotFoundError, InputError):
            return []

    return [path for group in await each(owned, [e for e in markers if e.kind == "manifest"]) for path in group]


async def discard(store: Store, markers: Sequence[Entry], spare: Collection[str] = ()) -> None:
    """Remove manifests that have been replaced. Their pieces go first, since nothing else records them."""
    freed = set(await owned_by(store, markers)).difference(spare)
    await store.delete(sorted(freed))
    await store.delete([entry.key for entry in markers])


async def replacing(store: Store, path: str, write: Awaitable[str]) -> str:
    """Carry out a plain write, and then remove the manifests that it superseded. They are looked for meanwhile."""
    etag, old = await together(write, _look(store, [path]))
    await discard(store, [entry for found in old for entry in found.markers if entry.kind != "pending"])
    seen.discard(path)
    return str(etag)


async def discard_superseded(store: Store, written: Collection[str]) -> None:
    """The same for many files, after they were written, in a few listings."""
    found = [entry for entry in await _look(store, written) if entry.kind == "object"]
    await discard(store, [old for entry in found for old in entry.superseded if old.kind != "pending"])


async def _look(store: Store, wanted: Collection[str]) -> list[Entry]:
    with suppress(PermissionError):
        return [entry for entry in (await probe_many(store, wanted)).values() if entry]
    return []


async def check_pieces(store: Store, pieces: Sequence[Piece]) -> None:
    """A manifest copies nothing, so nothing else would notice a piece that is missing, changed or short."""
    found = await probe_many(store, [piece.path for piece in pieces])
    for piece in pieces:
        entry = found[piece.path]
        if entry is None or entry.kind != "object":
            raise path_error(errno.ENOENT, piece.url)
        if entry.etag != piece.version or entry.size < piece.start + piece.length:
            raise changed(piece.url)
