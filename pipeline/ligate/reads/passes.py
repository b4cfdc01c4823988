"""One pass over all the reads, which also checks their order and notes where they lie."""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

from ligate.reads.batch import ReadBatch
from ligate.reads.files.seek_points import IndexedStretch
from ligate.reads.shards import Shard
from ligate.reads.sorted_reads import SortedReads
from ligate.runtime.work import Work

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class PassResult(Generic[T]):
    reads: SortedReads  # Use these from now on.
    visited: T | None  # The sum of the visits; None if there were none.
    count: int
    dropped: int  # Reads that were not well-formed.


def visit_reads(
    reads: SortedReads, work: Work, stage: str, visit: Callable[[ReadBatch], T] | None = None
) -> PassResult[T]:
    """Show each read to `visit` once, on the workers, and add up what it returns."""
    visited, count, dropped, stretches = None, 0, 0, []
    for part, kept, malformed, stretch in work.map(
        stage, functools.partial(_visit_shard, reads, visit), reads.shards()
    ):
        visited, count, dropped = total((visited, part)), count + kept, dropped + malformed
        stretches.append(stretch)
    return PassResult(reads.after_pass(stretches), visited, count, dropped)


def total(values: Iterable[T | None]) -> T | None:
    """The sum of the values that are not None."""
    result: Any = None
    for value in values:
        if value is not None:
            result = value if result is None else result + value
    return result  # type: ignore[no-any-return]


def _visit_shard(
    reads: SortedReads, visit: Callable[[ReadBatch], T] | None, shard: Shard
) -> tuple[T | None, int, int, list[IndexedStretch]]:
    indexers = reads.indexers()
    with reads.open(shard) as view:
        visited = total(visit(batch) if visit else None for batch in view.owned_as_stored(indexers))
    return visited, view.count, view.dropped, [indexer.finish() for indexer in indexers]
