"""From what users type (paths, globs, folders, list files) to pinned shards and their indexes."""

import errno
import fnmatch
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import ligate_fs
from ligate_fs import Source, paths
from ligate_fs.errors import InputError, path_error
from ligate_fs.stores.settings import StorageOptions
from ligate_sink.formats.delimited import parse_list, text_lines
from ligate_sink.formats.side_files import index_urls
from ligate_sink.writing.folders import CURRENT, SHARD_NAME, SUCCESS, current_files, is_vouched_for
from ligate_sink.writing.urls import absolute

MAX_LIST_BYTES = 64 << 20
_DATA_ENDINGS = (".vcf", ".gvcf", ".gz", ".bgz", ".bgzf", ".bam", ".cram")
_SIDE_ENDINGS = (".tbi", ".csi", ".bai", ".crai", ".sbi", ".idx", ".gzi", ".md5", ".crc", ".stats")
_LIST_ENDINGS = (".list", ".lst", ".txt", ".args", ".fofn")
_NO_SHARDS = "no such file, nor a folder with shards directly in it; for deeper ones, quote a glob"
_GLOB = re.compile(r"[*?\[]")


@dataclass(frozen=True)
class Found:
    shards: list[tuple[Source, Source | None]]  # each with its index
    lists: list[str]
    unordered: bool  # some came from a glob or a folder, whose order means nothing

    @property
    def is_laborious(self) -> bool:
        """Whether more processes would repay their start: there are many shards, or a great deal to index."""
        return len(self.shards) >= 300 or sum(source.size for source, index in self.shards if not index) >= 4 << 30


def find_shards(
    words: Sequence[paths.Url], lists: Sequence[str], output: str | None, storage_options: StorageOptions
) -> Found:
    """A glob or a folder leaves out index files, and an older `output`."""
    output = output and _real(absolute(output))
    named, read = [], list(lists)
    for word in map(str, words):
        is_list = paths.shown(word).lower().endswith(_LIST_ENDINGS)
        named += _read_list(word, storage_options) if is_list else [word]
        read += [word] * is_list
    named += [word for url in lists for word in _read_list(url, storage_options)]
    if not named:
        raise InputError("there are no shards to read")

    finder = _Finder(storage_options)
    urls: list[str] = []
    unordered = False
    for word in named:
        url = absolute(word)
        may_be_many = _GLOB.search(word) or not url.lower().endswith(_DATA_ENDINGS) or len(named) == 1
        matches = finder.expand(url) if may_be_many and not paths.is_read_only(paths.from_url(url)) else None
        if matches is None:
            urls.append(url)
        elif matches := sorted((match for match in matches if _real(match) != output), key=_natural):
            urls += matches
            unordered = True
        else:
            raise path_error(errno.ENOENT, word, "no shard matches")
    indexes = {index for url in urls for index in index_urls(url)}  # the shell expands folder/* to these too
    urls = [url for url in urls if url not in indexes]
    if len(set(urls)) < len(urls):
        raise InputError(f"{Counter(urls).most_common(1)[0][0]} is named twice, and so overlaps itself")
    return Found(finder.pin(urls), read, unordered)


class _Finder:
    """Lists no folder twice: with thousands of shards, a listing takes seconds."""

    def __init__(self, storage_options: StorageOptions) -> None:
        self._options = storage_options
        self._folders: dict[str, dict[str, Source]] = {}

    def expand(self, url: str) -> list[str] | None:
        """The shards of a glob or a folder, or None if the URL is neither."""
        if self._find([url])[url]:
            return None
        folder, name = paths.parent(url), paths.name(url)
        if _GLOB.search(folder) and not self._list(folder):  # a folder's own name may hold such a character
            filesystem, path = ligate_fs.resolve(url, self._options)
            found = filesystem.glob(path, detail=True)
            matches = [paths.to_url(name) for name, details in found.items() if details["type"] != "directory"]
            matches = [
                file
                for file in matches
                if not SHARD_NAME.fullmatch(paths.name(file)) or file in self._list(paths.parent(file))
            ]
            return [file for file in matches if _is_shard(file) and f"/{paths.HIDDEN}/" not in file]
        if _GLOB.search(name):
            return [
                file for file in self._list(folder) if fnmatch.fnmatchcase(paths.name(file), name) and _is_shard(file)
            ]
        files = self._list(url)
        shards = [file for file in files if _is_shard(file) and file.lower().endswith(_DATA_ENDINGS)]
        if shards and all(SHARD_NAME.fullmatch(paths.name(file)) for file in shards) and not is_vouched_for(url, files):
            raise InputError(
                f"{url} has no {SUCCESS}, so its writer did not finish; if it did, name the shards by a glob"
            )
        return shards if files else None

    def pin(self, urls: list[str]) -> list[tuple[Source, Source | None]]:
        found = self._find([candidate for url in urls for candidate in (url, *index_urls(url))])
        shards = []
        for url in urls:
            if (source := found[url]) is None:
                raise path_error(errno.ENOENT, url, None if url.lower().endswith(_DATA_ENDINGS) else _NO_SHARDS)
            shards.append((source, next(filter(None, (found[index] for index in index_urls(url))), None)))
        return shards

    def _list(self, folder: str) -> dict[str, Source]:
        if folder not in self._folders:
            self._folders[folder] = current_files(folder, ligate_fs.list_sources(folder or "/", self._options))
        return self._folders[folder]

    def _find(self, urls: list[str]) -> dict[str, Source | None]:
        unknown = [url for url in urls if paths.parent(url) not in self._folders]
        found = dict(zip(unknown, ligate_fs.find_sources(unknown, self._options)))
        return {url: found[url] if url in found else self._folders[paths.parent(url)].get(url) for url in urls}


def _read_list(url: str, storage_options: StorageOptions) -> list[str]:
    """One path a line. A relative one is taken from the working folder, as GATK does, or from beside a stored list."""
    source = ligate_fs.open_source(url, storage_options)
    if source.size > MAX_LIST_BYTES:
        raise InputError(f"{url} is too large for a list of shards: the limit is {MAX_LIST_BYTES >> 20} MiB")
    lines = text_lines([source.read(0, source.size)], url)
    words = [row.cells[0] for row in parse_list(lines, url, titles=("path", "file", "shard", "url"))]
    if not words:
        raise InputError(f"{url} names no shards")
    folder = paths.parent(paths.shown(absolute(url)))
    beside = not paths.is_local(folder)
    return [f"{folder}/{word}" if beside and "://" not in word and word[0] != "/" else word for word in words]


def _real(url: str) -> str:
    return os.path.realpath(url) if paths.is_local(url) else url


def _is_shard(url: str) -> bool:
    name = paths.name(url).lower()
    return not (
        name.endswith(_SIDE_ENDINGS + _LIST_ENDINGS) or name.startswith(".") or name.upper() in (SUCCESS, CURRENT)
    )


def _natural(url: str) -> list[str | int]:
    """Sorts shard-2 before shard-10."""
    return [int(word) if at % 2 else word for at, word in enumerate(re.split(r"([0-9]+)", url))]
