"""The duplicates that pass one found, kept in the job by shard, and how pass two applies them."""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from ligate.duplicates.hash_table import HashTable
from ligate.duplicates.keys import KEPT, OPTICAL_DUPLICATE, Keys, identify
from ligate.duplicates.options import DuplicateOptions
from ligate.reads.batch import ReadBatch
from ligate.reads.flags import DUPLICATE
from ligate.reads.shards import Shard
from ligate.reads.tags import rewrite_tags
from ligate.runtime.streams import stage_together, staged_source
from ligate_fs import Job, Piece
from ligate_sink.formats.arrays import Offsets, run_starts

MARK_FIELDS = ("template", "end", "flag", "role", "duplicate_type")

_TAGS = np.frombuffer(b"DTZ--\0DTZLB\0DTZSQ\0", np.uint8).reshape(3, -1)
_TABLES_KEPT = 8
_PREFETCHED_BASES = 4000


@dataclasses.dataclass(frozen=True, eq=False)
class Marks:
    """Picklable, and small: it says where the marks of each of pass one's shards are staged, and holds no key."""

    job: Job
    options: DuplicateOptions
    starts: Offsets
    pieces: list[list[Piece]]

    def for_shard(self, shard: Shard, tags: bool = True) -> "Marker":
        """A `prepare` for the shard's view. Make it on the worker: it starts fetching what the shard will need.

        With `tags` off it leaves DT tags alone, which is quicker when no reads will be written.
        """
        return Marker(self, shard, tags)


class Marker:
    """Sets and clears the duplicate flags of any reads, and tags or removes duplicates as the options say."""

    def __init__(self, marks: Marks, shard: Shard, tags: bool) -> None:
        self._marks, self._tags = marks, tags
        self._tables: dict[int, HashTable] = {}
        first, last = self._shards_of(
            np.array([max(shard.start - _PREFETCHED_BASES, 0), shard.stop + _PREFETCHED_BASES])
        )
        near = range(first, min(last + 1, first + _TABLES_KEPT))
        self._fetching = {number: fetch(marks.job, marks.pieces[number]) for number in near}

    def __call__(self, batch: ReadBatch) -> ReadBatch:
        ids, shards = identify(batch), self._shards_of(batch.loci())
        types = np.empty(batch.count, np.uint8)
        for low, high in itertools.pairwise([*run_starts(shards).tolist(), batch.count]):
            types[low:high] = self._table(int(shards[low])).get(ids[low:high])
        return apply_types(batch, types, self._marks.options, self._tags)

    def _shards_of(self, loci: Offsets) -> Offsets:
        return np.searchsorted(self._marks.starts, loci, side="right") - 1

    def _table(self, shard: int) -> HashTable:
        if shard not in self._tables:
            if len(self._tables) == _TABLES_KEPT:
                del self._tables[next(iter(self._tables))]
            fetched = self._fetching.pop(shard, None) or fetch(self._marks.job, self._marks.pieces[shard])
            self._tables[shard] = type_table(unpack_all(fetched))
        return self._tables[shard]


def type_table(duplicates: Keys) -> HashTable:
    """Duplicate types by what `identify` gives."""
    return HashTable(duplicates.record_ids(), duplicates.duplicate_type)


def apply_types(batch: ReadBatch, types: NDArray[np.uint8], options: DuplicateOptions, tags: bool = True) -> ReadBatch:
    batch = set_flags(batch, types)
    if options.remove_all_duplicates or options.remove_sequencing_duplicates:
        stays = types == KEPT if options.remove_all_duplicates else types != OPTICAL_DUPLICATE
        batch, types = batch.take(stays), types[stays]
    if not tags:
        return batch
    policy = options.duplicate_tagging_policy
    tagged = types != KEPT if policy == "All" else (types == OPTICAL_DUPLICATE) & (policy == "OpticalOnly")
    extra = _TAGS[types[tagged]].ravel(), tagged * _TAGS.shape[1]
    return rewrite_tags(batch, [b"DT"], *extra, drop_from=tagged if options.keep_dt_tags else None)


def set_flags(batch: ReadBatch, types: NDArray[np.uint8]) -> ReadBatch:
    return batch._replace(flag=batch.flag & np.uint16(0xFFFF ^ DUPLICATE) | (types != KEPT) * np.uint16(DUPLICATE))


def store(job: Job, contents: Sequence[bytes]) -> list[Piece | None]:
    """Where each is staged, or None if it is empty."""
    if not any(contents):
        return [None] * len(contents)
    pieces = stage_together(job, "duplicates", contents)
    return [piece if piece.length else None for piece in pieces]


def fetch(job: Job, pieces: Iterable[Piece]) -> Iterable[bytes]:
    """The requests go out at once."""
    pending = [staged_source(job, [piece]).read_ahead(0, piece.length) for piece in pieces]
    return (future.result() for future in pending)


def unpack_all(packed: Iterable[bytes]) -> Keys:
    return Keys.concatenate(map(Keys.unpack, packed))
