"""A folder of shards that changes as a whole, though its files cannot.

Each run's shards have names of their own, so the old ones stay until all the new ones are there. While a folder holds
both, it has no `_SUCCESS`, which warns other readers, and a list tells ligate's readers which shards count.
"""

import contextlib
import json
import re
from collections.abc import Collection, Iterator

import ligate_fs
from ligate_fs import Source, paths
from ligate_fs.errors import InputError, LigateError
from ligate_fs.stores.settings import StorageOptions

SUCCESS = "_SUCCESS"
CURRENT = "_CURRENT"
SHARD_NAME = re.compile(r"part-(r-)?\d{5,}[-\w]*\.(vcf\.b?gz|vcf|bam|cram)(\.(tbi|bai|csi|sbi|crai))?")
_VERSION = 1


def is_vouched_for(folder: str, files: Collection[str]) -> bool:
    """Whether a writer has said that the folder's shards, or its current ones, are all there."""
    return f"{folder}/{SUCCESS}" in files or f"{folder}/{CURRENT}" in files


def current_files(folder: str, files: dict[str, Source]) -> dict[str, Source]:
    """Of a folder's files, all but the shards that a writer has yet to commit or to remove."""
    if (record := files.get(f"{folder}/{CURRENT}")) is None:
        return files
    names = _decode(record)
    if missing := sorted(names - set(map(paths.name, files))):
        raise InputError(f"{folder} lacks {missing[0]}: it is being replaced, or the file was removed")
    left_out = set(_shards(files)) - {f"{folder}/{name}" for name in names}
    return {url: source for url, source in files.items() if url not in left_out}


@contextlib.contextmanager
def replacing(folder: str, new: Collection[str], options: StorageOptions) -> Iterator[None]:
    """The block publishes the files `new`. They then take the place of the folder's other shards, all at once."""
    before = ligate_fs.list_sources(folder, options)
    old = _shards(current_files(folder, before))

    def name_current(urls: Collection[str]) -> None:
        record = {"ligate": "shards", "version": _VERSION, "names": sorted(map(paths.name, urls))}
        ligate_fs.write_bytes(f"{folder}/{CURRENT}", json.dumps(record).encode(), options)

    def keep_only(urls: Collection[str], whole: bool) -> None:
        ligate_fs.remove_files(sorted({*_shards(before), *new}.difference(urls)), options)
        if whole:
            ligate_fs.write_bytes(f"{folder}/{SUCCESS}", b"", options)
        ligate_fs.remove_files([f"{folder}/{CURRENT}"], options, plain=True)

    name_current(old)
    try:
        ligate_fs.remove_files([f"{folder}/{SUCCESS}"], options, plain=True)
        yield
    except BaseException:
        with contextlib.suppress(OSError):  # the first error is the one to report
            keep_only(old, bool(old) and is_vouched_for(folder, before))
        raise
    name_current(new)
    keep_only(new, True)
    if set(_shards(ligate_fs.list_sources(folder, options))) != set(new):
        ligate_fs.remove_files([f"{folder}/{SUCCESS}"], options, plain=True)
        raise LigateError(f"{folder} was written by another writer at the same time: write it again")


def _shards(urls: Collection[str]) -> list[str]:
    return [url for url in urls if SHARD_NAME.fullmatch(paths.name(url))]


def _decode(source: Source) -> set[str]:
    try:
        record = json.loads(source.read(0, source.size))
        if record["version"] <= _VERSION:
            return set(map(str, record["names"]))
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{source.url}: this record of ligate's is damaged") from error
    raise InputError(f"{source.url}: written by a newer ligate (format {record['version']}); upgrade to use it")
