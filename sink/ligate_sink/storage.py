"""The few things that the sink asks of the connector beyond jobs and sources."""

from collections.abc import Sequence
from pathlib import Path

from ligate_fs import entries, paths
from ligate_fs.loop import each, run
from ligate_fs.pieces import Piece
from ligate_fs.settings import Settings
from ligate_fs.sources import Source, open_source, source_of
from ligate_fs.store import client_for, store_for


def absolute(url: paths.Url) -> str:
    """A URL that means the same in every process."""
    return paths.to_url(paths.from_url(url))


def find_sources(urls: Sequence[str], settings: Settings) -> list[Source | None]:
    """The file at each URL, or None. Neighbours in a store share a listing."""
    wanted = [paths.from_url(url) for url in urls]
    found: dict[str, Source] = {}
    for path in filter(paths.is_local, wanted):
        try:
            found[path] = open_source(path)
        except (FileNotFoundError, IsADirectoryError):
            continue

    async def pin(remote: list[str]) -> list[tuple[str, Source]]:
        client = client_for(settings)
        files = [
            entry for entry in (await entries.probe_many(client, remote)).values() if entry and not entry.is_directory
        ]
        return list(zip((entry.path for entry in files), await each(lambda entry: source_of(client, entry), files)))

    if remote := [path for path in wanted if not paths.is_local(path)]:
        found.update(run(pin(remote)))
    return [found.get(path) for path in wanted]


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


def list_files(folder: str, settings: Settings) -> list[str]:
    """The URLs of the files directly in a folder; none if there is no such folder."""
    path = paths.from_url(folder)
    if paths.is_local(path):
        return sorted(str(file) for file in Path(path).glob("*") if file.is_file())
    found = run(entries.children(client_for(settings), path)) or []
    return [paths.to_url(entry.path) for entry in found if not entry.is_directory]
