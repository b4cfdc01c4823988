"""Deciding the reads that no shard could decide alone. Only their keys move, in four rounds:

1. by name, to find each read's mate;
2. by 5' ends, to select the duplicates of each set;
3. by name again, to give dependent records the types of their primaries;
4. back to their shards, where the marks are stored and the reads are visited.

When there are few, one task does all four.
"""

import dataclasses
import functools
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ligate.duplicates.keys import DEPENDENT, FRAGMENT, KEPT, MATE, MATE_END, Keys, identify
from ligate.duplicates.marks import MARK_FIELDS, fetch, set_flags, store, type_table, unpack_all
from ligate.duplicates.metrics import Tally
from ligate.duplicates.pairing import pair_up
from ligate.duplicates.selection import Selector, inherited_types
from ligate.reads.batch import ReadBatch
from ligate.reads.decoding import Decoder
from ligate.reads.passes import total
from ligate.runtime.work import Work
from ligate_fs import Job, Piece
from ligate_sink.formats import bgzf

ROWS_A_PARTITION = 500_000
_FILES_A_TASK = 16
_ROWS_SENT = (*MARK_FIELDS, "shard")

Route = Callable[[Keys], tuple[Keys, NDArray[np.uint64]]]
Step = Callable[[Keys], tuple[Keys, Tally]]


@dataclasses.dataclass(frozen=True)
class StagedKeys:
    """What one shard left in the job. A piece that would be empty is None."""

    shard: int
    marks_count: int
    deferred_count: int
    has_dependents: bool
    marks: Piece | None  # The keys of the duplicates that it found.
    deferred: Piece | None  # The keys of the reads that it could not decide,
    records: Piece | None  # and those reads, if they are yet to be visited.


def stage_keys(job: Job, shard: int, duplicates: Keys, deferred: Keys, records: bytes = b"") -> StagedKeys:
    packed = [keys.pack() if keys.count else b"" for keys in (duplicates.only(*MARK_FIELDS), deferred)]
    has_dependents = bool((deferred.role == DEPENDENT).any())
    return StagedKeys(shard, duplicates.count, deferred.count, has_dependents, *store(job, [*packed, records]))


class Outcome(NamedTuple):
    marks: dict[int, Piece | None]  # By shard, the keys of the duplicates among its deferred reads.
    tally: Tally
    visited: Any


@dataclasses.dataclass(frozen=True)
class DeferredReads:
    selector: Selector
    decoder: Decoder
    visit: Callable[[ReadBatch], Any] | None
    job: Job

    def decide(self, shards: Sequence[StagedKeys], work: Work) -> Outcome:
        deferred = [shard.deferred for shard in shards if shard.deferred]
        # The shards' own marks matter only to dependent records.
        marking = shards if any(shard.has_dependents for shard in shards) else []
        marks = [shard.marks for shard in marking if shard.marks]
        records = {shard.shard: shard.records for shard in shards if shard.records}
        if not deferred:
            return Outcome({}, Counter(), None)
        partitions = -(-sum(shard.deferred_count for shard in shards) // ROWS_A_PARTITION)
        if partitions == 1:
            return next(work.map("distant mates", self._all_rounds, [(deferred, marks, records)]))

        # Marks only pass through the third round, and are light.
        partitions += sum(shard.marks_count for shard in marking) // (4 * ROWS_A_PARTITION)
        tally: Tally = Counter()

        def regroup(stage: str, pieces: Sequence[Piece], route: Route, step: Step) -> list[Piece]:
            gather = functools.partial(self._gather, step)
            done = list(work.shuffle(stage, *self._scattering(pieces, route, partitions), gather, partitions))
            for _, counted in done:
                tally.update(counted)
            return [piece for piece, _ in done if piece]

        paired = regroup("find mates", deferred, _primaries_by_name, self._find_mates)
        duplicates = regroup("select duplicates", paired, self._by_duplicate_set, self._select)
        if marking:
            duplicates += regroup("mark dependent records", [*deferred, *marks, *duplicates], _by_template, _inherit)
        route = functools.partial(_by_shard, len(shards), partitions)
        gather = functools.partial(self._gather_finished, len(shards), partitions, records)
        late: dict[int, Piece | None] = {}
        visited = None
        for part in work.shuffle("store marks", *self._scattering(duplicates, route, partitions), gather, partitions):
            late |= part.marks
            visited = total((visited, part.visited))
        return Outcome(late, tally, visited)

    def _all_rounds(self, pieces: tuple[list[Piece], list[Piece], dict[int, Piece]]) -> Outcome:
        deferred, marks, records = pieces
        # The marks come a few files at a time, since all together they could be a great many.
        groups = (fetch(self.job, marks[at : at + _FILES_A_TASK]) for at in range(0, len(marks), _FILES_A_TASK))
        fetched_keys, first_marks = fetch(self.job, deferred), next(groups, ())
        fetched_records = fetch(self.job, records.values())
        keys = unpack_all(fetched_keys)
        dependents = keys.take(keys.role == DEPENDENT)
        duplicates, tally = self._select(self._find_mates(keys)[0])
        _inherit_from(duplicates, dependents)
        for group in itertools.chain([first_marks], groups):
            _inherit_from(unpack_all(group), dependents)
        duplicates = Keys.concatenate([duplicates, dependents.take(dependents.duplicate_type != KEPT)])
        return self._finish(duplicates, fetched_records)._replace(tally=tally)

    def _find_mates(self, keys: Keys) -> tuple[Keys, Tally]:
        """Whole pairs, fragments, and the end of each mate that a deferred fragment might share."""
        mate_ends = keys.take((keys.role == MATE) & keys.on_edge).only("end", "group")
        mate_ends.role[:] = MATE_END
        rows = np.concatenate([*pair_up(keys), np.flatnonzero(keys.role == FRAGMENT)])
        return Keys.concatenate([keys.take(np.sort(rows)), mate_ends]), Counter()

    def _by_duplicate_set(self, keys: Keys) -> tuple[Keys, NDArray[np.uint64]]:
        sets = self.selector.end_sets(keys, slice(None))
        one, other = pair_up(keys)
        sets[one] = sets[other] = self.selector.pair_sets(keys, one, other)
        return keys, sets >> np.uint64(32)

    def _select(self, keys: Keys) -> tuple[Keys, Tally]:
        """The duplicates among these."""
        tally = self.selector.select_pairs(keys, *pair_up(keys))
        self.selector.select_fragments(keys, keys.role == FRAGMENT, np.flatnonzero(keys.role == MATE_END))
        duplicates = keys.take(keys.duplicate_type != KEPT)
        tally += self.selector.libraries.tally_records(duplicates.flag, duplicates.group, " duplicates")
        return duplicates.only(*_ROWS_SENT), tally

    def _finish(self, duplicates: Keys, records: Iterable[bytes]) -> Outcome:
        by_shard = dict(_grouped(duplicates.only(*MARK_FIELDS), duplicates.shard))
        table = type_table(duplicates)
        with ThreadPoolExecutor(1) as thread:
            stored = thread.submit(store, self.job, list(by_shard.values()))
            batches = (self.decoder.decode(bgzf.inflate(data, "the deferred reads")) for data in records)
            flagged = (set_flags(batch, table.get(identify(batch))) for batch in batches)
            visited = total(map(self.visit, flagged)) if self.visit else None
        return Outcome(dict(zip(by_shard, stored.result())), Counter(), visited)

    def _scattering(
        self, pieces: Sequence[Piece], route: Route, partitions: int
    ) -> tuple[Callable[[Sequence[Piece]], Iterator[tuple[int, bytes]]], list[Sequence[Piece]]]:
        """A shuffle's scatter function and its items: about as many tasks as partitions."""
        step = max(min(len(pieces) // partitions, _FILES_A_TASK), 1)
        groups = [pieces[at : at + step] for at in range(0, len(pieces), step)]
        return functools.partial(self._scatter, route, partitions), groups

    def _scatter(self, route: Route, partitions: int, pieces: Sequence[Piece]) -> Iterator[tuple[int, bytes]]:
        keys, hashes = route(unpack_all(fetch(self.job, pieces)))
        return _grouped(keys, (hashes % np.uint64(partitions)).astype(np.int32))

    def _gather(self, step: Step, _: int, chunks: Iterable[bytes]) -> tuple[Piece | None, Tally]:
        keys, tally = step(unpack_all(chunks))
        return store(self.job, [keys.pack()])[0], tally

    def _gather_finished(
        self, shards: int, partitions: int, records: dict[int, Piece], partition: int, chunks: Iterable[bytes]
    ) -> Outcome:
        own = fetch(
            self.job, (piece for number, piece in records.items() if number * partitions // shards == partition)
        )
        return self._finish(unpack_all(chunks), own)


def _grouped(keys: Keys, groups: NDArray[np.int32]) -> Iterator[tuple[int, bytes]]:
    """Each group's number, and its keys packed."""
    order = np.argsort(groups, kind="stable")
    present, firsts = np.unique(groups[order], return_index=True)
    return ((group, keys.take(rows).pack()) for group, rows in zip(present.tolist(), np.split(order, firsts[1:])))


def _primaries_by_name(keys: Keys) -> tuple[Keys, NDArray[np.uint64]]:
    keys = keys.take(keys.role != DEPENDENT)
    return keys, keys.template >> np.uint64(32)


def _by_template(keys: Keys) -> tuple[Keys, NDArray[np.uint64]]:
    """Dependent records that are undecided, and primaries that are duplicates."""
    keys = keys.take((keys.role == DEPENDENT) == (keys.duplicate_type == KEPT)).only(*_ROWS_SENT)
    keys.end[keys.role != DEPENDENT] = 0
    return keys, keys.template >> np.uint64(32)


def _by_shard(shards: int, partitions: int, keys: Keys) -> tuple[Keys, NDArray[np.uint64]]:
    return keys, (keys.shard.astype(np.int64) * partitions // shards).astype(np.uint64)


def _inherit_from(duplicates: Keys, dependents: Keys) -> None:
    inherited = inherited_types(duplicates.take(duplicates.role != DEPENDENT), dependents)
    np.maximum(dependents.duplicate_type, inherited, out=dependents.duplicate_type)


def _inherit(keys: Keys) -> tuple[Keys, Tally]:
    """The dependent records among these that are duplicates."""
    dependents = keys.take(keys.role == DEPENDENT)
    _inherit_from(keys, dependents)
    return dependents.take(dependents.duplicate_type != KEPT), Counter()
