"""With intervals, pass one loads more than was asked for: a pair can be judged only if its rivals and mates are seen.

Intervals that are spread over the genome lead to reading nearly all of a file anyway, so all of it is judged.
Otherwise their flanks are loaded, and the distant places that reads with a rival point to.
"""

import dataclasses
import functools
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ligate.duplicates.keys import five_prime_ends
from ligate.reads.batch import ReadBatch, place_of
from ligate.reads.flags import DUPLICATE, MATE_UNMAPPED, PAIRED, SECONDARY, SUPPLEMENTARY, UNMAPPED
from ligate.reads.passes import total, visit_reads
from ligate.reads.shards import Targets
from ligate.reads.sorted_reads import SortedReads
from ligate.runtime.work import Work

FLANK = 2000  # Longer than the fragments of a short-read library.
WHOLE_FILE_SHARE = 1 / 3  # Of the genome, within an index window of the intervals.

_INDEX_WINDOW = 1 << 14
_READ_LENGTH = 500  # Reads with one 5' end start no further apart.
_PRIMARY = re.compile(rb"SAZ([^,\0]+),(\d{1,9}),")  # By the SAM convention, the first alignment in the SA tag.


@dataclasses.dataclass(frozen=True)
class Wanted:
    """The sums over the reads that were asked for."""

    count: int = 0
    marked: int = 0
    visited: Any = None

    def __add__(self, other: "Wanted") -> "Wanted":
        return Wanted(self.count + other.count, self.marked + other.marked, total((self.visited, other.visited)))


def visit_wanted(targets: Targets, visit: Callable[[ReadBatch], Any] | None, batch: ReadBatch) -> Wanted:
    """Other reads are neither visited nor counted."""
    batch = batch.take(targets.overlap(batch))
    marked = int(np.count_nonzero(batch.flag & (DUPLICATE | SECONDARY | SUPPLEMENTARY | UNMAPPED) == DUPLICATE))
    return Wanted(batch.count, marked, visit(batch) if visit and batch.count else None)


def with_rivals(reads: SortedReads, targets: Targets, work: Work) -> SortedReads:
    """The reads that decide which of those on the targets are duplicates."""
    spread = targets.padded(_INDEX_WINDOW)
    if (spread.stops - spread.starts).sum() >= WHOLE_FILE_SHARE * sum(reads.header.lengths):
        return reads.selecting(None)
    contigs = {name.encode(errors="surrogateescape"): number for number, name in enumerate(reads.header.contigs)}
    look = functools.partial(_distant_kin, targets.padded(FLANK - _READ_LENGTH), contigs)
    found = visit_reads(reads.selecting(targets, _READ_LENGTH), work, "look for distant mates", look).visited
    places = _contested(*np.concatenate(found or [np.empty((2, 0), np.int64)], axis=1))
    starts, stops = np.append(targets.starts, places), np.append(targets.stops, places + 1)
    order = np.argsort(starts)
    # Padding also merges the ranges.
    return reads.selecting(Targets(starts[order], np.maximum.accumulate(stops[order])).padded(FLANK))


def _distant_kin(near: Targets, contigs: Mapping[bytes, int], batch: ReadBatch) -> list[NDArray[np.int64]]:
    """A column for each mate or primary that is not near: a key that the read shares with its rivals, and where."""
    rows = np.flatnonzero((batch.flag & (PAIRED | UNMAPPED | MATE_UNMAPPED) == PAIRED) & (batch.mate_contig >= 0))
    keys = five_prime_ends(batch) << 1
    mates = np.stack([keys[rows], batch.mate_contig[rows].astype(np.int64) << 32 | batch.mate_start[rows] + 1])
    primaries = [
        (keys[read] | 1, place_of(contigs[found[1]], int(found[2]) - 1))
        for read in np.flatnonzero(batch.flag & SUPPLEMENTARY).tolist()
        if (found := _PRIMARY.search(_tags(batch, read))) and found[1] in contigs
    ]
    kin = np.concatenate([mates, np.array(primaries, np.int64).reshape(-1, 2).T], axis=1)
    return [kin[:, ~near.touch(kin[1], kin[1] + 1)]]


def _tags(batch: ReadBatch, read: int) -> bytes:
    at = batch.record_at[read]
    return batch.data[
        batch.qual_at[read] + batch.length[read] : at + 4 + batch.data[at : at + 4].view("<u4")[0]
    ].tobytes()


def _contested(keys: NDArray[np.int64], places: NDArray[np.int64]) -> NDArray[np.int64]:
    """The places that two reads with one key point to. A read with no such rival stays, wherever its mate ends."""
    order = np.lexsort((places, keys))
    keys, places = keys[order], places[order]
    rivals = (np.diff(keys) == 0) & (np.diff(places) <= _READ_LENGTH)
    return np.append(places[:-1][rivals], places[1:][rivals])
