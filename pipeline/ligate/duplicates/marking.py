"""Pass one: find the duplicates while reading the input once, and let another stage look at every read meanwhile."""

import dataclasses
import functools
import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from ligate.duplicates.beyond_intervals import reads_that_decide
from ligate.duplicates.deferred import DeferredReads
from ligate.duplicates.marks import Marks
from ligate.duplicates.metrics import DuplicateMetrics, Libraries, Tally
from ligate.duplicates.options import DuplicateOptions
from ligate.duplicates.scanning import ALL_ENDS, Ends, ScannedShard, ShardScanner
from ligate.duplicates.selection import Selector
from ligate.intervals import Intervals
from ligate.reads.batch import ReadBatch
from ligate.reads.flags import DUPLICATE, SECONDARY, SUPPLEMENTARY, UNMAPPED
from ligate.reads.passes import PassResult, total
from ligate.reads.sorted_reads import SortedReads
from ligate.runtime.work import Work

T = TypeVar("T")

# The driver adds up results by blocks of shards: it cannot keep each shard's, yet may have to replace some.
_BLOCKS = 64


@dataclasses.dataclass(frozen=True)
class Duplicates(PassResult[T]):
    marks: Marks
    metrics: DuplicateMetrics  # These and `dropped` cover all the reads that were loaded, also beyond the intervals.
    marked: int  # Primary mapped duplicates among the reads to write.


@dataclasses.dataclass(frozen=True)
class OnIntervals:
    """The sums over the reads on the intervals."""

    count: int = 0
    marked: int = 0
    visited: Any = None

    def __add__(self, other: "OnIntervals") -> "OnIntervals":
        return OnIntervals(self.count + other.count, self.marked + other.marked, total((self.visited, other.visited)))


def find_duplicates(
    reads: SortedReads, options: DuplicateOptions, work: Work, visit: Callable[[ReadBatch], T] | None = None
) -> Duplicates[T]:
    """`visit` runs on the workers and sees each read on the intervals once, flagged. Its results are summed."""
    stage = "duplicates and BQSR counts" if visit else "duplicates"
    if reads.intervals is None:
        return _find(stage, reads, options, work, visit)
    deciding = reads.selecting(None) if reads.whole else reads_that_decide(reads, options, work)
    found = _find(stage, deciding, options, work, functools.partial(_visit_on, reads.intervals, visit))
    on_intervals = found.visited or OnIntervals()
    checked = dataclasses.replace(found.reads, intervals=reads.intervals, padding=reads.padding, whole=reads.whole)
    count, marked = (found.count, found.marked) if reads.whole else (on_intervals.count, on_intervals.marked)
    return Duplicates(checked, on_intervals.visited, count, found.dropped, found.marks, found.metrics, marked)


def _visit_on(intervals: Intervals, visit: Callable[[ReadBatch], Any] | None, batch: ReadBatch) -> OnIntervals:
    batch = batch.take(intervals.overlaps(batch))
    marked = int(np.count_nonzero(batch.flag & (DUPLICATE | SECONDARY | SUPPLEMENTARY | UNMAPPED) == DUPLICATE))
    return OnIntervals(batch.count, marked, visit(batch) if visit and batch.count else None)


def _find(
    stage: str, reads: SortedReads, options: DuplicateOptions, work: Work, visit: Callable[[ReadBatch], T] | None
) -> Duplicates[T]:
    selector = Selector(options, Libraries(reads.header))
    scanner = ShardScanner(reads, selector, visit, work.job)
    shards = reads.shards()
    block_of = [shard.number * _BLOCKS // len(shards) for shard in shards]
    scanned: dict[int, ScannedShard] = {}
    tallies: dict[int, Tally] = {}
    visits: dict[int, Any] = {}

    def scan(stage: str, allowed: dict[int, Ends]) -> None:
        for block in {block_of[number] for number in allowed}:
            tallies[block], visits[block] = Counter(), None
        items = [(shards[number], ends) for number, ends in allowed.items()]
        for (found, tally, visited), number in zip(work.map(stage, scanner, items), allowed):
            scanned[number], block = found, block_of[number]
            tallies[block].update(tally)
            visits[block] = total((visits[block], visited))

    scan(stage, dict.fromkeys(range(len(shards)), ALL_ENDS))
    # A read with a very long clip or deletion may have its 5' end deep inside another shard, which did not know of it.
    safe = _safe_interiors(list(scanned.values()))
    wrong = {block_of[number] for number, found in scanned.items() if not _within(found.interior, safe[number])}
    if wrong:
        scan("duplicates near long reads", {n: safe[n] for n, block in enumerate(block_of) if block in wrong})

    staged = [found.staged for found in scanned.values()]
    late = DeferredReads(selector, reads.decoder, visit, work.job).decide(staged, work)
    pieces = [list(filter(None, [keys.marks, late.marks.get(keys.shard)])) for keys in staged]
    metrics = DuplicateMetrics.from_tally(sum(tallies.values(), late.tally), selector.libraries)
    return Duplicates(
        reads.after_pass([found.stretches for found in scanned.values()]),
        total([*visits.values(), late.visited]),
        sum(found.count for found in scanned.values()),
        sum(found.dropped for found in scanned.values()),
        Marks(work.job, options, np.array([shard.start for shard in shards]), pieces),
        metrics,
        metrics.duplicates,
    )


def _safe_interiors(shards: Sequence[ScannedShard]) -> list[Ends]:
    """For each shard, the ends that lie beyond those of all earlier shards and before those of all later ones."""
    lows = itertools.accumulate((shard.extent[1] for shard in shards[:-1]), max, initial=ALL_ENDS[0])
    highs = itertools.accumulate((shard.extent[0] for shard in shards[:0:-1]), min, initial=ALL_ENDS[1])
    return list(zip(lows, reversed(list(highs))))


def _within(inner: Ends, outer: Ends) -> bool:
    return inner[0] >= inner[1] or outer[0] <= inner[0] <= inner[1] <= outer[1]
