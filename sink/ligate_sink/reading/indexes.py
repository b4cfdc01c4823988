"""Finding the index of a BAM or of bgzipped text, and the one test of whether an index fits its file."""

import contextlib
import functools
import io
import struct
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import ligate_fs
from ligate_fs import paths
from ligate_fs.errors import InputError
from ligate_fs.paths import Url
from ligate_fs.stores.settings import StorageOptions
from ligate_sink.formats.indexes.model import Index
from ligate_sink.formats.indexes.parsing import parse_index
from ligate_sink.formats.side_files import index_urls
from ligate_sink.reading.blocks import read_inflated
from ligate_sink.reading.inputs import InputFile
from ligate_sink.reading.sources import Source, full_url
from ligate_sink.reading.text import whole_lines

_SPOT_CHECKS = 2
_BAM_POSITION = struct.Struct("<4xii")


class UnfitIndexError(InputError):
    """An index is damaged, or was made for another file or for another version of this one."""


def find_index(
    source: Source, storage_options: StorageOptions = None, *, url: Url | None = None, first_record: int | None = None
) -> Index | None:
    """The index at `url`, or else the one beside the file, if there is one. The rest is as in `load_index`."""
    file = find_beside(source, storage_options, url)
    return load_index(file, source, first_record) if file else None


def find_beside(source: Source, storage_options: StorageOptions, url: Url | None = None) -> Source | None:
    """The index file at `url`, which must exist, or else the first that does of those that `source` may have."""
    if url is not None:
        return ligate_fs.open_source(url, storage_options)
    for beside in index_urls(full_url(source)):
        # A presigned URL's signature covers no other name, so its server refuses what it does not show.
        is_guess = paths.is_read_only(paths.from_url(beside))
        with contextlib.suppress(FileNotFoundError, *[PermissionError] * is_guess):
            return ligate_fs.open_source(beside, storage_options)
    return None


def load_index(file: Source, indexed: Source, first_record: int | None = None, spots: int = _SPOT_CHECKS) -> Index:
    """Parse an index, and raise UnfitIndexError unless it fits the file `indexed`.

    It fits if it holds the file's first record, the one that starts its own last chunk and those at a few `spots`
    in between, each where it is, and if no placed record follows its end. That of another version hardly ever does.
    Giving the virtual offset of the `first_record` spares reading the header again.
    """
    with contextlib.suppress(InputError):  # It is damaged, or points at something that is not a block or a record.
        index = parse_index(file.read(0, file.size), file.url)
        if _fits(index, indexed, first_record, spots):
            return index
    raise unfit_error(file, indexed)


def unfit_error(index: Source, indexed: Source) -> UnfitIndexError:
    return UnfitIndexError(f"{index.url} does not fit {indexed.url}: the index is stale, or one of the two is damaged")


def _fits(index: Index, source: Source, first_record: int | None, spots: int) -> bool:
    is_text = bool(index.names) or not (len(index.bins) or next(_look(source, 0), b"").startswith(b"BAM\1"))
    if first_record is None:
        first_record = 0 if is_text else InputFile.open(source).body
    position_at = functools.partial(_line_at if is_text else _read_at, source)
    starts = np.unique(index.bins[:, 1])
    chosen = starts[np.linspace(0, len(starts) - 1, spots + 2 if len(starts) else 0, dtype=np.int64)]
    # Some writers start the first chunk at the header, so the first record is looked for where it really is.
    offsets = sorted({max(offset, first_record) for offset in chosen.tolist()})
    before = [first_record] if offsets and offsets[0] > first_record else []
    with ThreadPoolExecutor(len(offsets) + 2) as threads:
        look = threads.map if spots else map  # With no spots, the caller has both ends at hand.
        after, *found = look(position_at, [index.unplaced_offset or first_record, *offsets, *before])
    if after is not None or None in found or (before and found[-1] != found[0]):
        return False
    return all(_holds(index, contig, start, offset) for (contig, start), offset in zip(filter(None, found), offsets))


def _holds(index: Index, contig: int | str, start: int, offset: int) -> bool:
    start = max(start, 0)
    chunks = index.chunks(contig, start, start + 2)  # A BED file's column counts from 0, and a VCF's from 1.
    return bool(((chunks[:, 0] <= offset) & (offset < chunks[:, 1])).any())


def _read_at(source: Source, offset: int) -> tuple[int, int] | None:
    """The contig and start of the BAM record at a virtual offset. None for an unplaced read, or at the file's end."""
    head = b""
    for piece in _look(source, offset):
        if len(head := head + piece[: _BAM_POSITION.size]) >= _BAM_POSITION.size:
            contig, start = _BAM_POSITION.unpack_from(head)
            return None if contig == -1 else (contig, start)
    if head:
        raise InputError(f"{source.url} ends within a record")
    return None


def _line_at(source: Source, offset: int) -> tuple[str, int] | None:
    """As `_read_at`, for the first line from a virtual offset on that is neither blank nor a header's."""
    for buffer in whole_lines(_look(source, offset), source.url):
        for line in io.BytesIO(buffer):
            if line.strip() and not line.startswith(b"#"):
                contig, position, *_ = *line.split(b"\t", 2), b""
                if not position.strip().isdigit():
                    raise InputError(f"{source.url} has no record there")
                return contig.decode(errors="replace"), int(position[:18]) - 1
    return None


def _look(source: Source, offset: int) -> Iterator[bytes]:
    return (piece.tobytes() for piece in read_inflated(source, offset, expected_end=0, run_size=1))
