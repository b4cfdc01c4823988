"""Known sites that have no index, scanned once into compact blocks so that a worker loads only those near its reads."""

import dataclasses
import functools
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from isal import isal_zlib

from ligate.bqsr.options import KNOWN_SITES_STAGE
from ligate.bqsr.site_records import is_bed, parse_sites
from ligate.intervals.bed import parse_bed
from ligate.runtime import streams
from ligate.runtime.work import Work
from ligate_fs import Job, Piece
from ligate_fs.errors import InputError
from ligate_sink.formats.arrays import Offsets
from ligate_sink.reading import text
from ligate_sink.reading.sources import InMemory, Source

SPLIT_BYTES = 64 << 20
_CARRIED_IN_TASKS = 64 << 10
_BLOCK_SITES = 1 << 17
_BLOCKS_SORTED_AT_ONCE = 32
_MOST_BLOCKS_A_LOCUS = 3

Ranges = tuple[Offsets, Offsets]


class _Block(NamedTuple):
    """Sorted sites, from the locus `first` to the locus `end`."""

    first: int
    end: int
    packed: bytes | Piece


@dataclasses.dataclass(frozen=True, eq=False)
class SiteBlocks:
    job: Job
    blocks: list[_Block]

    @functools.cached_property
    def _bounds(self) -> Offsets:
        return np.array([block[:2] for block in self.blocks], np.int64).reshape(-1, 2).T

    def overlapping(self, low: int, high: int) -> Iterator[Ranges]:
        """The sites that overlap a range of loci, and some neighbours."""
        for number in np.flatnonzero((self._bounds[0] < high) & (self._bounds[1] > low)).tolist():
            loci, ends, max_end = _load(self.job, self.blocks[number].packed)
            near = slice(np.searchsorted(max_end, low, "right"), np.searchsorted(loci, high))
            yield loci[near], ends[near]

    def _are_interleaved(self) -> bool:
        firsts, ends = np.sort(self._bounds)
        depths = np.arange(1, len(firsts) + 1) - np.searchsorted(ends, firsts, "right")
        return bool(depths.sum() > _MOST_BLOCKS_A_LOCUS * len(firsts))


def scan_sites(source: Source, contig_numbers: Mapping[str, int], work: Work) -> tuple[SiteBlocks, list[str]]:
    """The blocks, and the contigs that the file has records on. A file in memory is scanned right here."""
    kind = text.compression(source)
    step = source.size + 1 if kind == "gzip" else SPLIT_BYTES
    splits = [(start, min(start + step, source.size)) for start in range(0, source.size, step)]
    task = functools.partial(_scan_split, source, kind, contig_numbers, work.job)
    results = list(map(task, splits) if isinstance(source, InMemory) else work.map(KNOWN_SITES_STAGE, task, splits))
    found = SiteBlocks(work.job, [block for blocks, _ in results for block in blocks])
    if found._are_interleaved():
        found = SiteBlocks(work.job, _sorted_across_tasks(found.blocks, work))
    return found, list(dict.fromkeys(name for _, names in results for name in names))


def _scan_split(
    source: Source, kind: str, contig_numbers: Mapping[str, int], job: Job, split: tuple[int, int]
) -> tuple[list[_Block], list[str]]:
    names: dict[str, None] = {}

    def ranges() -> Iterator[Ranges]:
        for lines in text.all_text(source) if kind == "gzip" else text.split_text(source, *split, kind == "bgzf"):
            sites = parse_sites(lines, source.url, contig_numbers)
            names.update(dict.fromkeys(sites.names))
            yield sites.loci, sites.end_loci

    try:
        return _store(job, ranges()), list(names)
    except InputError:
        if is_bed(source.url):  # Only a reading from the start can say on which line the fault is.
            deque(parse_bed(streams.lines(source), source.url, contig_numbers), 0)
        raise


def _sorted_across_tasks(blocks: Sequence[_Block], work: Work) -> list[_Block]:
    """For a file in no order, of which every task's blocks cover the whole genome."""
    splitters = np.sort([block.first for block in blocks])[_BLOCKS_SORTED_AT_ONCE // 2 :: _BLOCKS_SORTED_AT_ONCE // 2]
    groups = [blocks[at : at + _BLOCKS_SORTED_AT_ONCE] for at in range(0, len(blocks), _BLOCKS_SORTED_AT_ONCE)]
    scatter, gather = functools.partial(_scatter, work.job, splitters), functools.partial(_gather, work.job)
    gathered = work.shuffle(f"sort {KNOWN_SITES_STAGE}", scatter, groups, gather, len(splitters) + 1)
    return [block for some in gathered for block in some]


def _scatter(job: Job, splitters: Offsets, blocks: Sequence[_Block]) -> Iterator[tuple[int, bytes]]:
    for block in blocks:
        loci, ends, _ = _load(job, block.packed)
        cuts = np.searchsorted(loci, splitters)
        for partition, (own_loci, own_ends) in enumerate(zip(np.split(loci, cuts), np.split(ends, cuts))):
            if len(own_loci):
                yield partition, _pack(own_loci, own_ends)


def _gather(job: Job, _: int, chunks: Iterable[bytes]) -> list[_Block]:
    return _store(job, map(_unpack, chunks))


def _store(job: Job, pieces: Iterable[Ranges]) -> list[_Block]:
    bounds, packed = [], []
    for loci, ends in _sorted_blocks(pieces):
        bounds.append((int(loci[0]), int(ends.max())))
        packed.append(_pack(loci, ends))
    carried = sum(map(len, packed)) <= _CARRIED_IN_TASKS
    stored: Sequence[bytes | Piece] = packed if carried else streams.stage_together(job, "known-sites", packed)
    return [_Block(*own, data) for own, data in zip(bounds, stored)]


def _sorted_blocks(pieces: Iterable[Ranges]) -> Iterator[Ranges]:
    def blocks(held: list[Ranges]) -> Iterator[Ranges]:
        loci, ends = (np.concatenate(column) for column in zip(*held))
        order = np.argsort(loci, kind="stable")
        for at in range(0, len(order), _BLOCK_SITES):
            yield loci[order[at : at + _BLOCK_SITES]], ends[order[at : at + _BLOCK_SITES]]

    held, count = [], 0
    for piece in pieces:
        held.append(piece)
        if (count := count + len(piece[0])) >= _BLOCKS_SORTED_AT_ONCE * _BLOCK_SITES:
            yield from blocks(held)
            held, count = [], 0
    if count:
        yield from blocks(held)


def _pack(loci: Offsets, ends: Offsets) -> bytes:
    """With the bytes of equal weight together, the high ones are runs of zeros."""
    columns = np.stack([np.diff(loci, prepend=0), ends - loci]).astype("<i8")
    return isal_zlib.compress(columns.view(np.uint8).reshape(-1, 8).T.tobytes(), 1)


def _unpack(packed: bytes) -> Ranges:
    columns = np.frombuffer(isal_zlib.decompress(packed), np.uint8).reshape(8, -1).T.copy()
    steps, lengths = columns.view("<i8").reshape(2, -1)
    loci = np.cumsum(steps)
    return loci, loci + lengths


@functools.lru_cache(maxsize=12)
def _load(job: Job, packed: bytes | Piece) -> tuple[Offsets, Offsets, Offsets]:
    data = packed if isinstance(packed, bytes) else streams.staged_source(job, [packed]).read(0, packed.length)
    loci, ends = _unpack(data)
    return loci, ends, np.maximum.accumulate(ends)
