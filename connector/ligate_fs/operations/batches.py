"""Finding, listing and removing many files at once, in a store or on disk, with neighbours sharing requests."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from ligate_fs import paths
from ligate_fs.loop import each, run
from ligate_fs.objects import entries
from ligate_fs.objects import listings as trees
from ligate_fs.objects.sources import Source, open_source, source_of
from ligate_fs.operations import removal
from ligate_fs.stores.settings import Settings, StorageOptions
from ligate_fs.stores.store import client_for, store_for


def find_sources(urls: Sequence[str], storage_options: StorageOptions = None) -> list[Source | None]:
    """The file at each URL, or None."""
    wanted = [paths.from_url(url) for url in urls]
    found: dict[str, Source] = {}
    for path in filter(paths.is_local, wanted):
        with suppress(FileNotFoundError, IsADirectoryError):
            found[path] = open_source(path)
    if remote := [path for path in wanted if not paths.is_local(path)]:
        settings = Settings.parse(storage_options)
        found.update(_pinned(run(entries.probe_many(client_for(settings), remote)).values(), settings))
    return [found.get(paths.to_url(path)) for path in wanted]


def list_sources(folder: str, storage_options: StorageOptions = None) -> dict[str, Source]:
    """The files directly in a folder, by URL; none if there is no such folder."""
    path = paths.from_url(folder)
    if paths.is_local(path):
        files = [str(file) for file in Path(path).glob("*") if file.is_file()]
        return {source.url: source for source in find_sources(files) if source}
    settings = Settings.parse(storage_options)
    children = run(trees.children(client_for(settings), path))
    return _pinned(children or [], settings)


def remove_files(urls: Sequence[str], storage_options: StorageOptions = None, *, plain: bool = False) -> None:
    """Remove those that exist of some files that lie side by side. If none is a manifest, `plain` spares a listing."""
    doomed, settings = [paths.from_url(url) for url in urls], Settings.parse(storage_options)
    if doomed and (plain or paths.is_local(doomed[0])):
        run(store_for(doomed[0], settings).delete(doomed))
    elif doomed:
        client = client_for(settings)
        run(removal.remove_files(client, _files(run(entries.probe_many(client, doomed)).values())))


def _files(found: Iterable[entries.Entry | None]) -> list[entries.Entry]:
    return [entry for entry in found if entry and not entry.is_directory]


def _pinned(found: Iterable[entries.Entry | None], settings: Settings) -> dict[str, Source]:
    client = client_for(settings)
    return {source.url: source for source in run(each(lambda entry: source_of(client, entry), _files(found)))}
