"""The verdicts of pass one, kept in the job by shard, and how pass two applies them."""

import dataclasses
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from ligate.duplicates.hash_table import HashTable
from ligate.duplicates.keys import KEPT, OPTICAL_DUPLICATE, Keys, identify
from ligate.duplicates.options import DuplicateOptions
from ligate.reads.batch import ReadBatch
from ligate.reads.flags import DUPLICATE
from ligate.reads.shards import Shard
from ligate.reads.tags import rewrite_tags
from ligate_fs import Job
from ligate_fs.errors import LigateError
from ligate_sink.formats.indexes.model import run_starts

MARK_FIELDS = ("template", "end", "flag", "role", "verdict")

_TAGS = np.frombuffer(b"DTZ--\0DTZLB\0DTZSQ\0", np.uint8).reshape(3, -1)
_TABLES_KEPT = 8
_PREFETCHED_BASES = 4000


@dataclasses.dataclass(frozen=True, eq=False)
class Marks:
    """Picklable, and small: it names the staged files of each of pass one's shards, and holds no read's key."""

    job: Job
    options: DuplicateOptions
    starts: NDArray[np.int64]
    files: list[tuple[str, ...]]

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
        names = [name for files in marks.files[first : last + 1][:_TABLES_KEPT] for name in files]
        threads = ThreadPoolExecutor(2 * _TABLES_KEPT)
        self._fetching: dict[str, Future[bytes]] = {name: threads.submit(fetch, marks.job, name) for name in names}
        threads.shutdown(wait=False)

    def __call__(self, batch: ReadBatch) -> ReadBatch:
        options = self._marks.options
        ids, shards = identify(batch), self._shards_of(batch.places())
        verdicts = np.empty(batch.count, np.uint8)
        firsts = run_starts(shards).tolist()
        for low, high in zip(firsts, [*firsts[1:], batch.count]):
            verdicts[low:high] = self._table(int(shards[low])).get(ids[low:high])
        batch = set_flags(batch, verdicts)
        if options.remove_all_duplicates or options.remove_sequencing_duplicates:
            stays = verdicts == KEPT if options.remove_all_duplicates else verdicts != OPTICAL_DUPLICATE
            batch, verdicts = batch.take(stays), verdicts[stays]
        if not self._tags:
            return batch
        if options.duplicate_tagging_policy == "DontTag":
            return rewrite_tags(batch, [b"DT"])
        tagged = verdicts != KEPT if options.duplicate_tagging_policy == "All" else verdicts == OPTICAL_DUPLICATE
        return rewrite_tags(batch, [b"DT"], _TAGS[verdicts[tagged]].ravel(), tagged * _TAGS.shape[1])

    def _shards_of(self, places: NDArray[np.int64]) -> NDArray[np.int64]:
        return np.searchsorted(self._marks.starts, places, side="right") - 1

    def _table(self, shard: int) -> HashTable:
        if shard not in self._tables:
            if len(self._tables) == _TABLES_KEPT:
                del self._tables[next(iter(self._tables))]
            keys = Keys.concatenate(Keys.unpack(self._fetched(name)) for name in self._marks.files[shard])
            self._tables[shard] = HashTable(keys.record_ids(), keys.verdict)
        return self._tables[shard]

    def _fetched(self, name: str) -> bytes:
        return self._fetching.pop(name).result() if name in self._fetching else fetch(self._marks.job, name)


def set_flags(batch: ReadBatch, verdicts: NDArray[np.uint8]) -> ReadBatch:
    return batch._replace(flag=batch.flag & np.uint16(0xFFFF ^ DUPLICATE) | (verdicts != KEPT) * np.uint16(DUPLICATE))


def fetch(job: Job, name: str) -> bytes:
    data = job.get(name)
    if data is None:
        raise LigateError(f"{job.url(name)} was removed while the job still needed it")
    return data
