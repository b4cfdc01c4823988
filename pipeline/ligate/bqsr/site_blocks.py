"""Known sites that have no index, scanned once into compact blocks so that a worker loads only those near its reads."""

import dataclasses
import functools
import io
import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray

import ligate_fs
from ligate.bqsr.options import KNOWN_SITES_STAGE
from ligate.bqsr.site_records import parse_sites
from ligate.runtime.streams import InMemory
from ligate_sink.formats.bgzf import Source
from ligate_sink.reading import text

if TYPE_CHECKING:
    from ligate.runtime.work import Work

SPLIT_BYTES = 64 << 20
_CARRIED_IN_TASKS = 64 << 10
_BLOCK_SITES = 1 << 18

Spans = tuple[NDArray[np.int64], NDArray[np.int64]]


@dataclasses.dataclass(frozen=True, eq=False)
class SiteBlocks:
    """The sites of one byte range of a file. Blocks overlap only if the file is not sorted."""

    stored: "bytes | Source"
    directory: NDArray[np.int64]  # Rows of (first position, last end, first byte, end byte).
    key: str

    def overlapping(self, start: int, end: int) -> Iterator[Spans]:
        for _, _, first, last in self.directory[(self.directory[:, 0] < end) & (self.directory[:, 1] > start)].tolist():
            starts, ends, reach = _load(_Block(self, first, last))
            near = slice(np.searchsorted(reach, start, "right"), np.searchsorted(starts, end))
            yield starts[near], ends[near]


def scan_sites(source: Source, contig_numbers: Mapping[str, int], work: "Work") -> tuple[list[SiteBlocks], list[str]]:
    """The blocks, and the contigs that the file has records on. A file in memory is scanned right here."""
    kind = text.compression(source)
    step = source.size + 1 if kind == "gzip" else SPLIT_BYTES
    splits = [(start, min(start + step, source.size)) for start in range(0, source.size, step)]
    task = functools.partial(_scan_split, source, kind, contig_numbers, work.job)
    results = list(map(task, splits) if isinstance(source, InMemory) else work.map(KNOWN_SITES_STAGE, task, splits))
    return [blocks for blocks, _ in results], list(dict.fromkeys(name for _, names in results for name in names))


def _scan_split(
    source: Source, kind: str, contig_numbers: Mapping[str, int], job: "ligate_fs.Job", split: tuple[int, int]
) -> tuple[SiteBlocks, list[str]]:
    names: dict[str, None] = {}

    def spans() -> Iterator[Spans]:
        for lines in text.all_text(source) if kind == "gzip" else text.split_text(source, *split, kind == "bgzf"):
            sites = parse_sites(lines, source.url, contig_numbers)
            names.update(dict.fromkeys(sites.names))
            yield sites.starts, sites.ends

    packed, directory = io.BytesIO(), []
    for starts, ends in _sorted_blocks(spans()):
        first = packed.tell()
        columns = np.stack([np.diff(starts, prepend=0), ends - starts]).astype("<i8")
        # With the bytes of equal weight together, the high ones are runs of zeros.
        packed.write(zlib.compress(columns.view(np.uint8).reshape(-1, 8).T.tobytes(), 1))
        directory.append((starts[0], ends.max(), first, packed.tell()))
    key = uuid4().hex
    stored: bytes | Source = packed.getvalue()
    if packed.tell() > _CARRIED_IN_TASKS:
        stored = ligate_fs.open_source(job.put(f"known-sites/{key}", packed.getvalue()).url, job.storage_options)
    return SiteBlocks(stored, np.array(directory, np.int64).reshape(-1, 4), key), list(names)


def _sorted_blocks(pieces: Iterable[Spans]) -> Iterator[Spans]:
    held = np.empty((2, 0), np.int64)
    for piece in pieces:
        held = np.concatenate([held, np.stack(piece)], axis=1)
        while held.shape[1] >= _BLOCK_SITES:
            yield _sorted(held[:, :_BLOCK_SITES])
            held = held[:, _BLOCK_SITES:]
    if held.shape[1]:
        yield _sorted(held)


def _sorted(spans: NDArray[np.int64]) -> Spans:
    order = np.argsort(spans[0], kind="stable")
    return spans[0, order], spans[1, order]


class _Block:
    """Equal across the copies of a SiteBlocks that tasks bring."""

    def __init__(self, blocks: SiteBlocks, first: int, last: int) -> None:
        self.blocks, self.first, self.last = blocks, first, last

    def __hash__(self) -> int:
        return hash((self.blocks.key, self.first))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Block) and (self.blocks.key, self.first) == (other.blocks.key, other.first)


@functools.lru_cache(maxsize=8)
def _load(block: _Block) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int64]]:
    stored = block.blocks.stored
    packed = stored[block.first : block.last] if isinstance(stored, bytes) else stored.read(block.first, block.last)
    steps, lengths = np.frombuffer(zlib.decompress(packed), np.uint8).reshape(8, -1).T.copy().view("<i8").reshape(2, -1)
    starts = np.cumsum(steps)
    return starts, starts + lengths, np.maximum.accumulate(starts + lengths)
