"""From what users type (paths, globs, folders, list files) to pinned shards and their indexes."""

import errno
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import ligate_fs
from ligate_fs import Source, paths
from ligate_fs.errors import InputError, path_error
from ligate_fs.settings import Settings
from ligate_sink import storage
from ligate_sink.indexes.reading import index_urls
from ligate_sink.output import SHARD_NAME, SUCCESS

MAX_LIST_BYTES = 64 << 20
_DATA_ENDINGS = (".vcf", ".gvcf", ".gz", ".bgz", ".bgzf", ".bam")
_SIDE_ENDINGS = (".tbi", ".csi", ".bai", ".sbi", ".idx", ".gzi", ".md5", ".crc", ".stats")
_LIST_ENDINGS = (".list", ".lst", ".txt", ".args", ".fofn")
_GLOB = re.compile(r"[*?\[]")


@dataclass(frozen=True)
class Found:
    shards: list[tuple[Source, Source | None]]  # each with its index
    unordered: bool  # some came from a glob or a folder, whose order means nothing


def find_shards(
    words: Sequence[paths.Url], lists: Sequence[str], output: str | None, storage_options: dict[str, Any] | None
) -> Found:
    """A glob or a folder leaves out index files, and an older `output`."""
    settings = Settings.parse(storage_options)
    output = output and storage.absolute(output)
    named = []
    for word in map(str, words):
        named += _read_list(word, storage_options) if word.lower().endswith(_LIST_ENDINGS) else [word]
    named += [word for url in lists for word in _read_list(url, storage_options)]
    if not named:
        raise InputError("there are no shards to read")

    urls: list[str] = []
    unordered = False
    for word in named:
        url = storage.absolute(word)
        is_glob = _GLOB.search(word) and not storage.find_sources([url], settings)[0]
        if is_glob or not (url.lower().endswith(_DATA_ENDINGS) and len(named) > 1):
            matches = _matches(url, storage_options) if is_glob else _in_folder(url, settings)
            if matches := sorted((match for match in matches if match != output), key=_natural):
                urls += matches
                unordered = True
                continue
            if is_glob:
                raise path_error(errno.ENOENT, word, "no shard matches")
        urls.append(url)
    if output in urls:
        raise InputError(f"{output} is both the output and a shard")
    if len(set(urls)) < len(urls):
        raise InputError(f"{Counter(urls).most_common(1)[0][0]} is named twice, and so overlaps itself")
    return Found(_pin(urls, settings), unordered)


def _pin(urls: list[str], settings: Settings) -> list[tuple[Source, Source | None]]:
    wanted = [candidate for url in urls for candidate in (url, *index_urls(url))]
    found = dict(zip(wanted, storage.find_sources(wanted, settings)))
    shards = []
    for url in urls:
        if (source := found[url]) is None:
            raise path_error(errno.ENOENT, url, "there is no such file, nor a folder with a VCF or BAM")
        shards.append((source, next(filter(None, (found[index] for index in index_urls(url))), None)))
    return shards


def _read_list(url: str, storage_options: dict[str, Any] | None) -> list[str]:
    """One path a line. A relative one is taken from the working folder, as GATK does, or from beside a stored list."""
    source = ligate_fs.open_source(url, storage_options)
    if source.size > MAX_LIST_BYTES:
        raise InputError(f"{url} is too large for a list of shards: the limit is {MAX_LIST_BYTES >> 20} MiB")
    text = source.read(0, source.size).decode("utf-8-sig", errors="surrogateescape")
    if "\0" in text:
        raise InputError(f"{url} is not a list of paths in UTF-8: it is binary, or was saved as UTF-16")
    lines = [line.strip().strip("\"'") for line in text.splitlines()]
    words = [line for line in lines if line and not line.startswith("#")]
    if not words:
        raise InputError(f"{url} names no shards")
    folder = paths.parent(storage.absolute(url))
    beside = not paths.is_local(folder)
    return [f"{folder}/{word}" if beside and "://" not in word and word[0] != "/" else word for word in words]


def _matches(pattern: str, storage_options: dict[str, Any] | None) -> list[str]:
    filesystem, path = ligate_fs.resolve(pattern, storage_options)
    found = filesystem.glob(path, detail=True)
    return [
        paths.to_url(name)
        for name, details in found.items()
        if details["type"] != "directory" and _is_shard(name) and f"/{paths.HIDDEN}/" not in name
    ]


def _in_folder(folder: str, settings: Settings) -> list[str]:
    files = storage.list_files(folder, settings)
    shards = [url for url in files if _is_shard(url) and url.lower().endswith(_DATA_ENDINGS)]
    if shards and all(SHARD_NAME.fullmatch(paths.name(url)) for url in shards) and f"{folder}/{SUCCESS}" not in files:
        raise InputError(
            f"{folder} has no {SUCCESS}, so its writer did not finish; if it did, name the shards by a glob"
        )
    return shards


def _is_shard(url: str) -> bool:
    name = paths.name(url).lower()
    return not (name.endswith(_SIDE_ENDINGS + _LIST_ENDINGS) or name.startswith(".") or name == SUCCESS.lower())


def _natural(url: str) -> list[str | int]:
    """Sorts shard-2 before shard-10."""
    return [int(word) if at % 2 else word for at, word in enumerate(re.split(r"([0-9]+)", url))]
