"""Making one file out of pieces of others, by copy or by manifest."""

import secrets
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING
from urllib.parse import quote, urlencode

from ligate_fs import paths
from ligate_fs.errors import InputError, changed
from ligate_fs.loop import each
from ligate_fs.objects import manifests, records
from ligate_fs.objects.entries import Entry, check_writable, probe_many, require_file
from ligate_fs.objects.manifests import Manifest
from ligate_fs.objects.pieces import Piece
from ligate_fs.objects.uploads import Progress, join_by_copy
from ligate_fs.operations import cleanup
from ligate_fs.stores.store import ABSENT, WRITE_TOKEN

if TYPE_CHECKING:
    from ligate_fs.stores.s3.client import Client

_KEPT_HEADERS = (
    "x-amz-meta-",
    "content-type",
    "content-encoding",
    "content-disposition",
    "content-language",
    "cache-control",
)
_ENCRYPTION, _STORAGE_CLASS = "x-amz-server-side-encryption", "x-amz-storage-class"


def check_strategy(strategy: str) -> str:
    if strategy not in ("copy", "manifest"):
        raise InputError(f"the join strategy must be copy or manifest, not {strategy!r}")
    return strategy


async def pieces_of_all(client: "Client", entries: Sequence[Entry]) -> list[Piece]:
    return [piece for group in await each(lambda entry: manifests.pieces_of(client, entry), entries) for piece in group]


async def headers_of(client: "Client", entry: Entry, same_file: bool = True) -> dict[str, str]:
    """What a rewrite keeps: content headers, metadata, tags and, unless the options choose, KMS key and storage class.

    Those last two are the destination's business when the result is another file, or in another bucket.
    """
    headers = entry.headers
    if headers is None and entry.kind == "object" and (stored := await client.head(entry.path)):
        headers = stored.headers
    old = {name.lower(): value for name, value in (headers or {}).items()}
    kept = {
        name: value for name, value in old.items() if name.startswith(_KEPT_HEADERS) and "-meta-ligate-" not in name
    }
    chosen = dict(client.settings.write_headers) | client.settings.customer_key_headers()
    if same_file and "kms" in old.get(_ENCRYPTION, "") and not any(name.startswith(_ENCRYPTION) for name in chosen):
        kept |= {name: value for name, value in old.items() if name.startswith(_ENCRYPTION)}
    if same_file and _STORAGE_CLASS in old.keys() - chosen.keys():
        kept[_STORAGE_CLASS] = old[_STORAGE_CLASS]
    if old.get("x-amz-tagging-count", "0") != "0" and "x-amz-tagging" not in chosen:
        with suppress(PermissionError):
            kept["x-amz-tagging"] = urlencode(await client.tags(entry.path), quote_via=quote)
    return kept


async def token_of(client: "Client", entry: Entry | None) -> str:
    """Names the operation that last wrote this file, if that was ligate's and said so."""
    if entry is None or entry.kind in ("directory", "pending"):
        return ""
    if entry.kind != "object":
        return (await manifests.load(client, entry)).token
    stored = entry if entry.headers else await client.head(entry.path)
    return stored.headers.get(WRITE_TOKEN, "") if stored and stored.headers else ""


async def copy_file(
    client: "Client",
    source: Entry,
    path: str,
    *,
    token: str = "",
    expect: str | None = None,
    changes: Mapping[str, str] | None = None,
    progress: Progress = None,
    renaming: bool = True,
) -> str:
    """Copy on the server, to a plain object: in one request if it is small, and in parallel parts if not."""
    rules = client.rules
    whole = source.kind == "object" and source.size <= (rules.copy_part if rules.part_copy else rules.max_part)
    changes = {**(changes or {}), **({WRITE_TOKEN: token} if token else {})}
    same_file = renaming and paths.bucket(source.path) == paths.bucket(path)
    headers = None if whole and not (changes or same_file) else await headers_of(client, source, same_file) | changes
    if not whole:
        pieces = await manifests.pieces_of(client, source)
        return await join_by_copy(client, path, pieces, expect=expect, headers=headers, progress=progress)
    etag = await client.copy(source.path, source.etag, source.size, path, headers, exclusive=expect == ABSENT)
    if progress:
        progress(source.size)
    return etag


async def join_by_manifest(
    client: "Client",
    path: str,
    pieces: Sequence[Piece],
    old: Entry | None,
    *,
    take: Collection[str] = (),
    adopt: Collection[str] = (),
    token: str = "",
) -> None:
    """Make `path` a manifest of the pieces, in place of `old`.

    Objects named in `take` are about to go, so the manifest gets copies of its own. Those in `adopt` are already
    in the hidden folder, and become its own as they are. It inherits what it still needs from `old`.
    """
    used = {piece.path for piece in pieces}
    inherited = await manifests.owned_by(client, old.stand_ins) if old else []
    homes = {cleanup.home_of(owned) for owned in used.intersection(inherited)}
    owned = {
        *adopt,
        *(one for one in inherited if one in used or (cleanup.is_claim(one) and cleanup.home_of(one) in homes)),
    }
    taken = used.intersection({path, *take}) - owned
    if not taken:
        await manifests.publish(client, path, Manifest(list(pieces), sorted(owned), token), old)
        return
    name = secrets.token_hex(8)
    staging = paths.hidden_beside(path, f"pieces/{name}")
    lease = records.Lease(
        client, paths.hidden_beside(path, f"leases/pieces-{name}"), "pieces", {"path": path, "staging": staging}
    )
    await lease.take()
    try:
        claim = cleanup.claim_path(staging, path)
        await client.put(claim, [])
        copies = await _copy_objects(client, [piece for piece in pieces if piece.path in taken], staging)
        owned |= {claim, *(copy.path for copy in copies.values())}
        await manifests.publish(client, path, Manifest(redirect(pieces, copies), sorted(owned), token), old)
    except BaseException:
        await lease.stop()
        with suppress(OSError):
            await cleanup.briefly(cleanup.clear_staging(client, staging, lease.path))
        raise
    await lease.drop()


async def _copy_objects(client: "Client", pieces: Sequence[Piece], staging: str) -> dict[tuple[str, str], Piece]:
    """Copy each object that these pieces lie in, once."""
    ends: dict[tuple[str, str], int] = {}
    for piece in pieces:
        ends[piece.path, piece.version] = max(ends.get((piece.path, piece.version), 0), piece.start + piece.length)

    async def copy(numbered: tuple[int, tuple[str, str]]) -> Piece:
        number, (source, etag) = numbered
        path, size = f"{staging}/{number}", ends[source, etag]
        version = await copy_file(client, Entry(source, size, etag, kind="object", key=source), path, renaming=False)
        return Piece(paths.to_url(path), version, 0, size)

    return dict(zip(ends, await each(copy, enumerate(ends))))


def redirect(pieces: Sequence[Piece], copies: Mapping[tuple[str, str], Piece]) -> list[Piece]:
    """The same ranges, of the copy wherever an object (by path and version) has one."""
    found = ((piece, copies.get((piece.path, piece.version))) for piece in pieces)
    return [copy.cut(piece.start, piece.length) if copy else piece for piece, copy in found]


async def replace_by_copy(
    client: "Client",
    path: str,
    pieces: Sequence[Piece],
    old: Entry | None,
    *,
    expect: str | None = None,
    headers: Mapping[str, str] | None = None,
    progress: Progress = None,
) -> None:
    await join_by_copy(client, path, pieces, expect=expect, headers=headers, progress=progress)
    if old:
        await manifests.discard(client, old.stand_ins)


async def drop_shadowed(client: "Client", entry: Entry) -> None:
    """Remove the manifests that lost to this file, but not the pieces that it inherited from them."""
    if lost := [old for old in entry.shadowed if old.kind != "pending"]:
        await manifests.discard(client, lost, spare=await manifests.owned_by(client, [entry]))


def unchanged(entry: Entry) -> str:
    """The condition under which a rewrite of this file loses nobody else's write."""
    return entry.etag if entry.kind == "object" else ABSENT


async def merge(
    client: "Client",
    path: str,
    sources: Sequence[str],
    strategy: str,
    headers: Mapping[str, str] | None = None,
    progress: Progress = None,
) -> None:
    """Write the sources' bytes as `path`, and keep the sources."""
    check_writable(path)
    found = await probe_many(client, [path, *sources])
    pieces = await pieces_of_all(client, [require_file(source, found[source]) for source in sources])
    old = found[path] and require_file(path, found[path])
    if strategy == "manifest":
        await join_by_manifest(client, path, pieces, old)
    else:
        await replace_by_copy(client, path, pieces, old, headers=headers, progress=progress)


async def materialize(client: "Client", entry: Entry, progress: Progress = None) -> None:
    """Turn a manifest into a plain object. For one that is plain already, only clear what it shadows."""
    if entry.kind == "object":
        await drop_shadowed(client, entry)
        return
    pieces = await manifests.pieces_of(client, entry)
    try:
        await replace_by_copy(client, entry.path, pieces, entry, expect=unchanged(entry), progress=progress)
    except FileExistsError:
        raise changed(paths.to_url(entry.path)) from None
