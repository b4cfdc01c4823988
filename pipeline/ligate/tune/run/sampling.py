"""Samples that are uniform, exact in size, seeded and nested.

The seed fixes one random order of all records, and a sample of n is the first n of that order. Its batches end at
fixed ranks, so that a larger sample begins with the batches of a smaller one.
"""

import bisect
import itertools
import random
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ligate.tune.data.batching import Rules, cut
from ligate.tune.data.datasets import Batch, Dataset, key_of
from ligate.tune.data.streams import stream_of
from ligate.tune.run import steps
from ligate.tune.run.steps import Outcome, Worker

# A full run in any order begins with the batches of a sample of this size.
SHARED_WITH_SAMPLES = 100_000
_BYTES_AT_ONCE = 256 << 20


def random_order(total: int, seed: int) -> Iterator[int]:
    """Fisher and Yates's shuffle, done only as far as it is read. `random()` is the same in every Python version."""
    draw = random.Random(f"ligate {seed}").random
    moved: dict[int, int] = {}
    for rank in range(total):
        other = rank + int(draw() * (total - rank))
        yield moved.get(other, other)
        moved[other] = moved.get(rank, rank)
        moved.pop(rank, None)


def borders(size: int) -> list[int]:
    """Round numbers, since those are the sizes that people ask for."""
    fixed = itertools.chain((0, 50, 100, 200, 500), range(1000, 10**4, 1000), range(10**4, 10**5, 10**4))
    return [*(rank for rank in itertools.chain(fixed, range(10**5, size, 10**5)) if rank < size), size]


class Sampler:
    def __init__(self, worker: Worker, data: Dataset, seed: int, rules: Rules) -> None:
        self._store, self._stop, self._data, self._seed, self._rules = worker.store, worker.stop, data, seed, rules
        self._firsts = list(itertools.accumulate((batch.records or 0 for batch in data.batches), initial=0))
        self._identity = (data.kind.name, data.digest, data.header, rules.size)

    def draw(self, size: int, *, keep_order: bool) -> Dataset:
        """`keep_order` is for formats whose tools rely on their sorting. It costs the reuse as the sample grows."""
        chosen = list(itertools.islice(random_order(self._firsts[-1], self._seed), size))
        if keep_order:
            chosen.sort()
        return self._gather([chosen[start:end] for start, end in itertools.pairwise(borders(size))])

    def everything(self) -> Dataset:
        """All records: first the samples' batches, then the rest in input order."""
        total = self._firsts[-1]
        sample = self.draw(min(total, SHARED_WITH_SAMPLES), keep_order=False)
        if total <= SHARED_WITH_SAMPLES:
            return sample
        drawn = set(itertools.islice(random_order(total, self._seed), SHARED_WITH_SAMPLES))
        batches = list(sample.batches)
        for first, end in itertools.pairwise(self._firsts):
            batches += self._gather([[number for number in range(first, end) if number not in drawn]]).batches
        return Dataset(self._data.format, tuple(batches))

    def _gather(self, batches: list[list[int]]) -> Dataset:
        keys = [key_of("sample", self._identity, batch) for batch in batches]
        found = [steps.recall(self._store, key) for key in keys]
        missing = [number for number, outcome in enumerate(found) if outcome is None]
        at_once = _BYTES_AT_ONCE // (self._data.size // max(self._firsts[-1], 1) + 100)
        records: dict[int, bytes] = {}
        for place, number in enumerate(missing):
            if batches[number] and batches[number][0] not in records:
                # Each batch is visited once for as many batches as fit in memory.
                wanted = list(batches[number])
                for later in missing[place + 1 :]:
                    if len(wanted) + len(batches[later]) > at_once:
                        break
                    wanted += batches[later]
                records = self._fetch(wanted)
            chosen = [records[each] for each in batches[number]]
            found[number] = steps.cached(self._store, keys[number], lambda chosen=chosen: self._keep(chosen))  # type: ignore[misc]
        return Dataset(self._data.format, tuple(batch for outcome in found if outcome for batch in outcome.batches))

    def _fetch(self, numbers: Sequence[int]) -> dict[int, bytes]:
        by_batch = defaultdict(list)
        for number in sorted(numbers):
            by_batch[bisect.bisect_right(self._firsts, number) - 1].append(number)
        records: dict[int, bytes] = {}
        for place, wanted in by_batch.items():
            self._stop.check()
            batch, first = self._data.batches[place], self._firsts[place]
            records.update(zip(wanted, self._records(batch, [number - first for number in wanted])))
        return records

    def _records(self, batch: Batch, numbers: list[int]) -> list[bytes]:
        assert batch.starts is not None
        starts = array("I", self._store.read(batch.starts))
        last = len(starts) - 1
        ranges = [(starts[number], batch.body.size if number == last else starts[number + 1]) for number in numbers]
        records = self._store.read_ranges(batch.body, ranges)
        if numbers[-1] == last and not batch.inflated:
            records[-1] = self._data.kind.movable(records[-1])
        return records

    def _keep(self, records: list[bytes]) -> Outcome:
        header = self._store.read(self._data.header) if self._data.header else b""
        return Outcome(cut(stream_of([header, b"".join(records)]), self._rules, self._store.put))
