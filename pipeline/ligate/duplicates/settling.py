"""Settling the reads that no shard could settle alone. Only their keys move, in four rounds:

1. by name, to find each read's mate;
2. by 5' ends, to judge the sets;
3. by name again, to give followers the verdicts on their primaries;
4. back to their shards, where the verdicts are stored and the reads are visited.

When there are few, one task does all four.
"""

import dataclasses
import functools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ligate.duplicates.hash_table import HashTable
from ligate.duplicates.judging import Judge, inherited_verdicts
from ligate.duplicates.keys import BLOCKER, FOLLOWER, FRAGMENT, KEPT, MATE, Keys, identify
from ligate.duplicates.marks import MARK_FIELDS, fetch, set_flags
from ligate.duplicates.metrics import Tally
from ligate.duplicates.pairing import pair_up
from ligate.duplicates.scanning import Findings
from ligate.reads.batch import ReadBatch
from ligate.reads.decoding import Decoder
from ligate.reads.passes import total
from ligate.runtime.work import Work
from ligate_fs import Job
from ligate_sink.formats import bgzf

ROWS_A_PARTITION = 500_000
_FILES_A_TASK = 16
_ROWS_SENT = (*MARK_FIELDS, "shard")

Route = Callable[[Keys], tuple[Keys, NDArray[np.uint64]]]
Step = Callable[[Keys], tuple[Keys, Tally]]


class Settlement(NamedTuple):
    marks: dict[int, str]  # The staged file of each shard that has duplicates among its waiting reads.
    tally: Tally
    visited: Any


@dataclasses.dataclass(frozen=True)
class Settler:
    judge: Judge
    decoder: Decoder
    visit: Callable[[ReadBatch], Any] | None
    job: Job
    folder: str

    def settle(self, shards: Sequence[Findings], work: Work) -> Settlement:
        waiting = [shard.waiting for shard in shards if shard.waiting]
        followed = any(shard.followers_wait for shard in shards)
        marks = [shard.marks for shard in shards if shard.marks and followed]
        records = {shard.number: shard.records for shard in shards if shard.records}
        if not waiting:
            return Settlement({}, Counter(), None)
        partitions = -(-sum(shard.waiting_count for shard in shards) // ROWS_A_PARTITION)
        if partitions == 1:
            return next(work.map("distant mates", self._all_rounds, [(waiting, marks, records)]))

        # Marks only pass through the third round, and are light.
        partitions += sum(shard.marks_count for shard in shards if followed) // (4 * ROWS_A_PARTITION)
        tally: Tally = Counter()

        def regroup(stage: str, files: Sequence[str], route: Route, step: Step) -> list[str]:
            gather = functools.partial(self._gather, stage, step)
            done = list(work.shuffle(stage, *self._scattering(files, route, partitions), gather, partitions))
            for _, counted in done:
                tally.update(counted)
            return [name for name, _ in done]

        rivals = regroup("find mates", waiting, _primaries_by_name, self._find_mates)
        verdicts = regroup("judge mates", rivals, self._rivals_by_ends, self._judge)
        inherited = regroup("follow mates", [*waiting, *marks, *verdicts], _kin_by_name, _follow)
        route = functools.partial(_by_shard, len(shards), partitions)
        gather = functools.partial(self._gather_finished, len(shards), partitions, records)
        files: dict[int, str] = {}
        visited = None
        for part in work.shuffle(
            "mark mates", *self._scattering(verdicts + inherited, route, partitions), gather, partitions
        ):
            files |= part.marks
            visited = total((visited, part.visited))
        return Settlement(files, tally, visited)

    def _all_rounds(self, files: tuple[list[str], list[str], dict[int, str]]) -> Settlement:
        waiting_files, mark_files, records = files
        with ThreadPoolExecutor(_FILES_A_TASK) as threads:
            waiting = Keys.concatenate(threads.map(self._load, waiting_files))
            followers = waiting.take(waiting.role == FOLLOWER)
            verdicts, tally = self._judge(self._find_mates(waiting)[0])
            # One shard's marks at a time: all together they could be a great many.
            for first in range(0, len(mark_files), _FILES_A_TASK):
                for marks in threads.map(self._load, mark_files[first : first + _FILES_A_TASK]):
                    np.maximum(followers.verdict, _inherited(marks, followers), out=followers.verdict)
        np.maximum(followers.verdict, _inherited(verdicts, followers), out=followers.verdict)
        finished = self._finish(Keys.concatenate([verdicts, followers.take(followers.verdict != KEPT)]), records)
        return finished._replace(tally=tally)

    def _find_mates(self, keys: Keys) -> tuple[Keys, Tally]:
        """Whole pairs, fragments, and a blocker for each mate that a waiting fragment might meet."""
        blockers = keys.take((keys.role == MATE) & keys.on_edge).only("end", "group")
        blockers.role[:] = BLOCKER
        rows = np.concatenate([*pair_up(keys), np.flatnonzero(keys.role == FRAGMENT)])
        return Keys.concatenate([keys.take(np.sort(rows)), blockers]), Counter()

    def _rivals_by_ends(self, keys: Keys) -> tuple[Keys, NDArray[np.uint64]]:
        sets = self.judge.end_sets(keys, slice(None))
        one, other = pair_up(keys)
        sets[one] = sets[other] = self.judge.pair_sets(keys, one, other)
        return keys, sets >> np.uint64(32)

    def _judge(self, keys: Keys) -> tuple[Keys, Tally]:
        """The duplicates among these."""
        tally = self.judge.judge_pairs(keys, *pair_up(keys))
        self.judge.judge_fragments(keys, keys.role == FRAGMENT, np.flatnonzero(keys.role == BLOCKER))
        duplicates = keys.take(keys.verdict != KEPT)
        tally += self.judge.libraries.tally_records(duplicates.flag, duplicates.group, " duplicates")
        return duplicates.only(*_ROWS_SENT), tally

    def _finish(self, duplicates: Keys, records: dict[int, str]) -> Settlement:
        order = np.argsort(duplicates.shard, kind="stable")
        numbers, firsts = np.unique(duplicates.shard[order], return_index=True)
        files = {number: f"{self.folder}/{number}.late-marks" for number in numbers.tolist()}
        table = HashTable(duplicates.record_ids(), duplicates.verdict)
        with ThreadPoolExecutor(_FILES_A_TASK) as threads:
            fetched = threads.map(functools.partial(fetch, self.job), records.values())
            packed = [duplicates.take(rows).only(*MARK_FIELDS).pack() for rows in np.split(order, firsts[1:])]
            stored = threads.map(self.job.put, files.values(), packed)
            batches = (self.decoder.decode(bgzf.inflate(data, self.folder)) for data in fetched)
            flagged = (set_flags(batch, table.get(identify(batch))) for batch in batches)
            visited = total(map(self.visit, flagged)) if self.visit else None
            list(stored)
        return Settlement(files, Counter(), visited)

    def _load(self, name: str) -> Keys:
        return Keys.unpack(fetch(self.job, name))

    def _scattering(
        self, files: Sequence[str], route: Route, partitions: int
    ) -> tuple[Callable[[Sequence[str]], Iterator[tuple[int, bytes]]], list[Sequence[str]]]:
        """A shuffle's scatter function and its items: about as many tasks as partitions."""
        step = max(min(len(files) // partitions, _FILES_A_TASK), 1)
        groups = [files[at : at + step] for at in range(0, len(files), step)]
        return functools.partial(self._scatter, route, partitions), groups

    def _scatter(self, route: Route, partitions: int, files: Sequence[str]) -> Iterator[tuple[int, bytes]]:
        with ThreadPoolExecutor(_FILES_A_TASK) as threads:
            keys, hashes = route(Keys.concatenate(threads.map(self._load, files)))
        destination = (hashes % np.uint64(partitions)).astype(np.int64)
        order = np.argsort(destination, kind="stable")
        present, firsts = np.unique(destination[order], return_index=True)
        for partition, rows in zip(present.tolist(), np.split(order, firsts[1:])):
            yield partition, keys.take(rows).pack()

    def _gather(self, stage: str, step: Step, partition: int, chunks: Iterable[bytes]) -> tuple[str, Tally]:
        keys, tally = step(Keys.concatenate(map(Keys.unpack, chunks)))
        name = f"{self.folder}/{stage.replace(' ', '-')}/{partition}"
        self.job.put(name, keys.pack())
        return name, tally

    def _gather_finished(
        self, shards: int, partitions: int, records: dict[int, str], partition: int, chunks: Iterable[bytes]
    ) -> Settlement:
        own = {number: name for number, name in records.items() if number * partitions // shards == partition}
        return self._finish(Keys.concatenate(map(Keys.unpack, chunks)), own)


def _primaries_by_name(keys: Keys) -> tuple[Keys, NDArray[np.uint64]]:
    keys = keys.take(keys.role != FOLLOWER)
    return keys, keys.template >> np.uint64(32)


def _kin_by_name(keys: Keys) -> tuple[Keys, NDArray[np.uint64]]:
    """Followers that have no verdict yet, and primaries that are duplicates."""
    keys = keys.take((keys.role == FOLLOWER) == (keys.verdict == KEPT)).only(*_ROWS_SENT)
    keys.end[keys.role != FOLLOWER] = 0
    return keys, keys.template >> np.uint64(32)


def _by_shard(shards: int, partitions: int, keys: Keys) -> tuple[Keys, NDArray[np.uint64]]:
    return keys, (keys.shard.astype(np.int64) * partitions // shards).astype(np.uint64)


def _inherited(marks: Keys, followers: Keys) -> NDArray[np.uint8]:
    return inherited_verdicts(marks.take(marks.role != FOLLOWER), followers)


def _follow(keys: Keys) -> tuple[Keys, Tally]:
    """The followers among these that are duplicates."""
    followers = keys.take(keys.role == FOLLOWER)
    followers.verdict[:] = _inherited(keys, followers)
    return followers.take(followers.verdict != KEPT), Counter()
