"""Copying or rewriting one file as a plain object, and what it keeps besides its bytes."""

from collections.abc import Sequence

from ligate_fs import paths
from ligate_fs.objects import manifests
from ligate_fs.objects.entries import Entry
from ligate_fs.operations.parts import Progress, write_object
from ligate_fs.stores.rules import MIB
from ligate_fs.stores.store import ABSENT, Attributes, Piece, Store, Stored, token_in, with_token

_MOST_RELAYED = 64 * MIB
"""A copy that the store refuses passes through memory whole."""


async def _described(store: Store, entry: Entry) -> Stored | None:
    if entry.kind != "object":
        return None
    return Stored(*entry[:4], entry.attributes) if entry.attributes else await store.head(entry.path)


async def attributes_of(store: Store, entry: Entry, same_file: bool = True) -> Attributes:
    stored = await _described(store, entry)
    return await store.inherited(stored, same_file) if stored else {}


async def token_of(store: Store, entry: Entry) -> str:
    """Names the operation that last wrote this file, if that was ligate's and said so."""
    if entry.kind in ("manifest", "deferred"):
        return (await manifests.load(store, entry)).token
    stored = await _described(store, entry)
    return token_in(stored and stored.attributes)


def unchanged(entry: Entry) -> str:
    """The condition under which a rewrite of this file loses nobody else's write."""
    return entry.etag if entry.kind == "object" else ABSENT


async def copy_file(
    store: Store,
    source: Entry,
    path: str,
    *,
    token: str = "",
    exclusive: bool = False,
    changes: Attributes | None = None,
    progress: Progress = None,
    renaming: bool = True,
) -> str:
    """Copy on the server: in one request if the file is small, and in parallel parts if not.

    An `exclusive` copy is always made of parts or a put, since many stores ignore a condition on CopyObject.
    """
    piece = Piece(paths.to_url(source.path), source.etag, 0, source.size)
    rules, same_bucket = store.rules(path), paths.bucket(source.path) == paths.bucket(path)
    limit = rules.max_part if same_bucket and not rules.part_copy else min(rules.copy_part, _MOST_RELAYED)
    whole = source.kind == "object" and source.size <= limit and not exclusive
    attributes: Attributes | None = None
    if not whole or changes or token or (renaming and same_bucket):
        attributes = {**await attributes_of(store, source, renaming and same_bucket), **(changes or {})}
    attributes = with_token(attributes, token) if token else attributes
    if not whole:
        pieces, expect = await manifests.pieces_of(store, source), ABSENT if exclusive else None
        return await write_object(store, path, pieces, expect=expect, attributes=attributes, progress=progress)
    etag = await store.copy(piece, path, attributes=attributes)
    if progress:
        progress(source.size)
    return etag


async def replace_file(
    store: Store,
    path: str,
    pieces: Sequence[Piece],
    old: Entry | None,
    *,
    expect: str | None = None,
    attributes: Attributes | None = None,
    progress: Progress = None,
) -> None:
    """Write the pieces as a plain object in place of `old`, which may be a manifest."""
    await write_object(store, path, pieces, expect=expect, attributes=attributes, progress=progress)
    await manifests.discard(store, old.markers if old else ())
