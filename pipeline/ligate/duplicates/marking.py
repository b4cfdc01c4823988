"""Pass one: find the duplicates while reading the input once, and let another stage look at every read meanwhile."""

import dataclasses
import functools
import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from ligate.duplicates.flanks import Wanted, visit_wanted, with_rivals
from ligate.duplicates.judging import Judge
from ligate.duplicates.marks import Marks
from ligate.duplicates.metrics import DuplicateMetrics, Libraries, Tally
from ligate.duplicates.options import DuplicateOptions
from ligate.duplicates.scanning import ALL_ENDS, Ends, Findings, ShardScanner
from ligate.duplicates.settling import Settler
from ligate.reads.batch import ReadBatch
from ligate.reads.passes import PassResult, total
from ligate.reads.sorted_reads import SortedReads
from ligate.runtime.work import Work

T = TypeVar("T")

# The driver adds up results by blocks of shards: it cannot keep each shard's, yet may have to replace some.
_BLOCKS = 64


@dataclasses.dataclass(frozen=True)
class Duplicates(PassResult[T]):
    marks: Marks
    metrics: DuplicateMetrics  # These and `dropped` cover all the reads that were judged, also beyond the intervals.
    marked: int  # Primary mapped duplicates among `reads`.


def find_duplicates(
    reads: SortedReads, options: DuplicateOptions, work: Work, visit: Callable[[ReadBatch], T] | None = None
) -> Duplicates[T]:
    """`visit` runs on the workers and sees each read once, with its final flag. What it returns is summed with +."""
    if reads.intervals is None:
        return _find(reads, options, work, visit, counting=visit is not None)
    judged = with_rivals(reads, reads.intervals.padded(reads.padding), work)
    found = _find(judged, options, work, functools.partial(visit_wanted, reads.intervals, visit), visit is not None)
    wanted = found.visited or Wanted()
    checked = dataclasses.replace(found.reads, intervals=reads.intervals, padding=reads.padding)
    return Duplicates(checked, wanted.visited, wanted.count, found.dropped, found.marks, found.metrics, wanted.marked)


def _find(
    reads: SortedReads, options: DuplicateOptions, work: Work, visit: Callable[[ReadBatch], T] | None, counting: bool
) -> Duplicates[T]:
    judge = Judge(options, Libraries(reads.header))
    folder = f"duplicates/{len(work.stages)}"
    scanner = ShardScanner(reads, judge, visit, work.job, folder)
    shards = reads.shards()
    block_of = [shard.number * _BLOCKS // len(shards) for shard in shards]
    findings: dict[int, Findings] = {}
    tallies: dict[int, Tally] = {}
    visits: dict[int, Any] = {}

    def scan(stage: str, allowed: dict[int, Ends]) -> None:
        for block in {block_of[number] for number in allowed}:
            tallies[block], visits[block] = Counter(), None
        for found, tally, visited in work.map(
            stage, scanner, [(shards[number], allowed[number]) for number in allowed]
        ):
            block = block_of[found.number]
            findings[found.number] = found
            tallies[block].update(tally)
            visits[block] = total((visits[block], visited))

    scan("duplicates and BQSR counts" if counting else "duplicates", dict.fromkeys(range(len(shards)), ALL_ENDS))
    # A read with a very long clip or deletion may have its 5' end deep inside another shard, which then judged wrongly.
    safe = _safe_interiors(list(findings.values()))
    wrong = {block_of[number] for number, found in findings.items() if not _within(found.interior, safe[number])}
    if wrong:
        scan("duplicates near long reads", {n: safe[n] for n, block in enumerate(block_of) if block in wrong})

    scanned = list(findings.values())
    late = Settler(judge, reads.decoder, visit, work.job, folder).settle(scanned, work)
    files = [tuple(name for name in (found.marks, late.marks.get(found.number)) if name) for found in scanned]
    metrics = DuplicateMetrics.from_tally(sum(tallies.values(), late.tally), judge.libraries)
    return Duplicates(
        reads.after_pass([found.surveys for found in scanned]),
        total([*visits.values(), late.visited]),
        sum(found.count for found in scanned),
        sum(found.dropped for found in scanned),
        Marks(work.job, options, np.array([shard.start for shard in shards]), files),
        metrics,
        metrics.duplicates,
    )


def _safe_interiors(shards: Sequence[Findings]) -> list[Ends]:
    """For each shard, the ends that lie beyond those of all earlier shards and before those of all later ones."""
    lows = itertools.accumulate((shard.extent[1] for shard in shards[:-1]), max, initial=ALL_ENDS[0])
    highs = itertools.accumulate((shard.extent[0] for shard in shards[:0:-1]), min, initial=ALL_ENDS[1])
    return list(zip(lows, reversed(list(highs))))


def _within(inner: Ends, outer: Ends) -> bool:
    return inner[0] >= inner[1] or outer[0] <= inner[0] <= inner[1] <= outer[1]
