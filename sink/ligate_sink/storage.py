"""The few things that the sink asks of the connector beyond jobs and sources."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from ligate_fs import entries, paths
from ligate_fs.errors import InputError
from ligate_fs.loop import each, run
from ligate_fs.pieces import Piece
from ligate_fs.settings import Settings
from ligate_fs.sources import Source, open_source, source_of
from ligate_fs.store import client_for, store_for


def absolute(url: paths.Url) -> str:
    """A URL that means the same in every process."""
    return paths.to_url(paths.from_url(url))


def file_url(url: paths.Url) -> str:
    """As `absolute`, for an output that is one file."""
    if os.fspath(url) == "-" or os.fspath(url).endswith("/"):
        raise InputError(f"{url}: the output must be a file's name, not a folder or standard output")
    return absolute(url)


def find_sources(urls: Sequence[str], settings: Settings) -> list[Source | None]:
    """The file at each URL, or None. Neighbours in a store share a listing."""
    wanted = [paths.from_url(url) for url in urls]
    found: dict[str, Source] = {}
    for path in filter(paths.is_local, wanted):
        try:
            found[path] = open_source(path)
        except (FileNotFoundError, IsADirectoryError):
            continue

    if remote := [path for path in wanted if not paths.is_local(path)]:
        found.update(_pinned(run(entries.probe_many(client_for(settings), remote)).values(), settings))
    return [found.get(paths.to_url(path)) for path in wanted]


def list_sources(folder: str, settings: Settings) -> dict[str, Source]:
    """The files directly in a folder, by URL; none if there is no such folder."""
    path = paths.from_url(folder)
    if paths.is_local(path):
        files = [str(file) for file in Path(path).glob("*") if file.is_file()]
        return {source.url: source for source in find_sources(files, settings) if source}
    children = run(entries.children(client_for(settings), path))
    return _pinned(children or [], settings)


def _pinned(found: Iterable[entries.Entry | None], settings: Settings) -> dict[str, Source]:
    client = client_for(settings)
    files = [entry for entry in found if entry and not entry.is_directory]
    return {source.url: source for source in run(each(lambda entry: source_of(client, entry), files))}


def remove(urls: Sequence[str], settings: Settings) -> None:
    """Remove plain files that lie side by side, whether or not they exist."""
    if doomed := [paths.from_url(url) for url in urls]:
        run(store_for(doomed[0], settings).delete(doomed))


def damage(piece: Piece, source: Source | None) -> str | None:
    """What has become of a piece, given the file that is now at its URL."""
    if source is None:
        return "is missing"
    if source.size < piece.start + piece.length:
        return f"is short: it has {source.size:,} of {piece.start + piece.length:,} bytes"
    return None if source.version == piece.version else "was changed after it was written"


def write(url: str, data: bytes, settings: Settings) -> None:
    path = paths.from_url(url)
    run(store_for(path, settings).put(path, [data]))
