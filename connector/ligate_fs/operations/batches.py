"""Finding, listing and removing many files at once, in a store or on disk, with neighbours sharing requests."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from ligate_fs import paths
from ligate_fs.loop import each, run, together
from ligate_fs.objects.entries import Entry, probe, probe_many
from ligate_fs.objects.listings import children
from ligate_fs.objects.sources import Source, source_of
from ligate_fs.operations import removal
from ligate_fs.stores.routing import open_store
from ligate_fs.stores.settings import Settings, StorageOptions
from ligate_fs.stores.store import Store


def find_sources(urls: Sequence[str], storage_options: StorageOptions = None) -> list[Source | None]:
    """The file at each URL, or None."""
    store, wanted = open_store(Settings.parse(storage_options)), [paths.from_url(url) for url in urls]

    async def guess(path: str) -> Entry | None:
        """A presigned URL's signature covers no other name, so a server refuses what it does not show."""
        with suppress(PermissionError):
            return await probe(store, path)
        return None

    async def find() -> dict[str, Source]:
        listed, guessed = await together(
            probe_many(store, [path for path in wanted if not paths.is_read_only(path)]),
            each(guess, filter(paths.is_read_only, wanted)),
        )
        return await _pinned(store, [*listed.values(), *guessed])

    found = run(find())
    return [found.get(path) for path in wanted]


def list_sources(folder: str, storage_options: StorageOptions = None) -> dict[str, Source]:
    """The files directly in a folder, by URL; none if there is no such folder."""
    store, path = open_store(Settings.parse(storage_options)), paths.from_url(folder)
    if paths.is_local(path):
        sources = find_sources([str(file) for file in Path(path).glob("*") if file.is_file()])
        return {source.url: source for source in sources if source}
    found = None if paths.is_read_only(path) else run(children(store, path))
    return {source.url: source for source in run(_pinned(store, found or [])).values()}


def remove_files(urls: Sequence[str], storage_options: StorageOptions = None, *, plain: bool = False) -> None:
    """Remove those that exist of some files that lie side by side. If none is a manifest, `plain` spares a listing."""
    store, doomed = open_store(Settings.parse(storage_options)), [paths.from_url(url) for url in urls]
    if plain or all(map(paths.is_local, doomed)):
        run(store.delete(doomed))
    else:
        run(removal.remove_files(store, _files(run(probe_many(store, doomed)).values())))


def _files(found: Iterable[Entry | None]) -> list[Entry]:
    return [entry for entry in found if entry and not entry.is_directory]


async def _pinned(store: Store, found: Iterable[Entry | None]) -> dict[str, Source]:
    files = _files(found)
    return dict(zip([entry.path for entry in files], await each(lambda entry: source_of(store, entry), files)))
