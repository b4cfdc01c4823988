"""The check, before any work, that nothing which a command writes would destroy something that it reads or writes."""

import os
from collections.abc import Hashable, Iterable, Iterator
from pathlib import Path

from ligate_fs import Source, paths
from ligate_fs.errors import InputError
from ligate_sink.formats.side_files import side_files


def refuse_overwriting(inputs: Iterable[paths.Url | Source], outputs: Iterable[paths.Url]) -> None:
    """Compares files and their indexes, however they are spelled or linked. An open manifest counts with its pieces."""
    written = list(map(str, outputs))
    endings = {url.rpartition(".")[2] for url in written}
    uses: dict[Hashable, str] = {}
    for file in inputs:
        url = file.url if isinstance(file, Source) else paths.shown(file)
        # Thousands of shards have many times as many names beside them, so those that cannot matter are left out.
        beside = [side for side in side_files(url) if side.rpartition(".")[2] in endings or os.path.lexists(side)]
        uses |= {_identity(side): f"a side file of the input {url}" for side in beside}
        if isinstance(file, Source):
            uses |= {_identity(part): f"a part of the input {url}" for part in {piece.url for piece in file.pieces()}}
        uses[_identity(url)] = "an input"
    folders: dict[Hashable, str] = {}
    for url in written:
        if paths.is_read_only(paths.from_url(url)):
            raise InputError(f"{paths.shown(url)} can only be read: an output must be local, s3:// or gs://")
        if url.endswith("/") or Path(url).is_dir():
            raise InputError(f"{url or 'an empty name'} is a folder, but an output needs a file's name")
        if use := uses.get(_identity(url)) or folders.get(_identity(url)):
            raise InputError(f"{url} is also {use}: give each output a name of its own")
        # Publishing a file replaces or removes every index that it may have had.
        indexes = {_identity(index): index for index in side_files(url)}
        if taken := next((identity for identity in indexes if identity in uses), None):
            raise InputError(f"{indexes[taken]}, the index of {url}, is also {uses[taken]}: choose another name")
        for folder in _folders(url):
            if folder in uses and not uses[folder].startswith("a side"):
                raise InputError(f"the folder of {url} is also {uses[folder]}: choose another name")
            folders[folder] = f"a folder of the output {url}"
        uses |= dict.fromkeys(indexes, f"the index of the output {url}") | {_identity(url): "another output"}


def _folders(url: str) -> Iterator[Hashable]:
    path = paths.from_url(url)
    while "/" in (path := paths.parent(path)):
        yield _identity(paths.to_url(path))


def _identity(url: str) -> Hashable:
    path = paths.from_url(url)
    if not paths.is_local(path):
        return path
    try:
        status = Path(path).stat()
    except OSError:
        return Path(path).resolve()
    return status.st_dev, status.st_ino
