"""Pass one over a shard: decide the duplicate sets that lie within it, and stage the keys of the other reads."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ligate.duplicates.deferred import StagedKeys, stage_keys
from ligate.duplicates.hash_table import among, repeated
from ligate.duplicates.keys import (
    DEPENDENT,
    FRAGMENT,
    IGNORED,
    KEPT,
    MATE,
    Keys,
    describe,
    distances_to_ends,
    end_key,
    lowest_end_key,
)
from ligate.duplicates.marks import set_flags
from ligate.duplicates.metrics import Tally
from ligate.duplicates.pairing import plain_pairs
from ligate.duplicates.selection import Selector, inherited_types
from ligate.reads.batch import ReadBatch
from ligate.reads.files.seek_points import IndexedStretch
from ligate.reads.flags import PAIRED
from ligate.reads.passes import total
from ligate.reads.shards import Shard
from ligate.reads.sorted_reads import KEPT_BYTES, SortedReads
from ligate_fs import Job
from ligate_sink.formats import bgzf
from ligate_sink.formats.bam.header import MAX_CONTIGS
from ligate_sink.formats.loci import contig_of, loci_of, start_of

Mask = NDArray[np.bool_]
# Ranges of end keys.
Ends = tuple[int, int]
ALL_ENDS = (0, lowest_end_key(MAX_CONTIGS))

_SMALLEST_MARGIN = 100


@dataclasses.dataclass(frozen=True)
class ScannedShard:
    """What the driver keeps of a shard."""

    staged: StagedKeys
    interior: Ends  # It was assumed that no other shard has a primary read with its end here.
    extent: Ends  # Where this shard's own lie.
    count: int
    dropped: int
    stretches: list[IndexedStretch]


@dataclasses.dataclass(frozen=True)
class ShardScanner:
    reads: SortedReads
    selector: Selector
    visit: Callable[[ReadBatch], Any] | None
    job: Job

    def __call__(self, item: tuple[Shard, Ends]) -> tuple[ScannedShard, Tally, Any]:
        """The item's range is the widest that the interior may be."""
        shard, allowed = item
        libraries, indexers = self.selector.libraries, self.reads.indexers()
        tally: Tally = Counter()
        tables, kept, size, visited = [], [], 0, None
        mate_here = [np.empty(0, np.bool_)]
        with self.reads.open(shard) as view:
            for batch in view.owned_as_stored(indexers):
                tally += libraries.tally_records(batch.flag, batch.group)
                batch, keys, unplaced = self._describe(batch)
                if self.visit and unplaced.count:
                    visited = total((visited, self.visit(set_flags(unplaced, np.zeros(unplaced.count, np.uint8)))))
                if batch.count:
                    tables.append(keys)
                    mates = loci_of(batch.mate_contig, batch.mate_start)
                    mate_here.append((shard.start <= mates) & (mates < shard.stop))
                    size += len(batch.data)
                    kept += [batch] if self.visit and size <= KEPT_BYTES else []
        keys = Keys.concatenate(tables)
        del tables
        keys.shard[:] = shard.number
        primary = (keys.role == MATE) | (keys.role == FRAGMENT)
        margin = 2 * int(distances_to_ends(keys.end, keys.start).max(where=primary, initial=0)) + _SMALLEST_MARGIN
        interior = max(_end_near(shard.start, margin), allowed[0]), min(_end_near(shard.stop, -margin), allowed[1])
        deferred, selected = self._select(keys, np.concatenate(mate_here), interior)
        duplicates = keys.take(keys.duplicate_type != KEPT)
        tally += selected + libraries.tally_records(duplicates.flag, duplicates.group, " duplicates")

        def batches() -> Iterator[tuple[ReadBatch, slice]]:
            return _with_rows(kept if size <= KEPT_BYTES else self._reread(shard))

        records = b""
        if self.visit and deferred.any():
            records = b"".join(
                bgzf.deflate(batch.take(deferred[rows]).records(), 1)[0].data for batch, rows in batches()
            )
        with ThreadPoolExecutor(1) as thread:
            staged = thread.submit(stage_keys, self.job, shard.number, duplicates, keys.take(deferred), records)
            if self.visit:
                decided = (
                    set_flags(batch, keys.duplicate_type[rows]).take(~deferred[rows]) for batch, rows in batches()
                )
                visited = total((visited, total(self.visit(batch) for batch in decided if batch.count)))

        ends = keys.end[primary]
        extent = int(ends.min(initial=ALL_ENDS[1])), int(ends.max(initial=-1)) + 1
        stretches = [indexer.finish() for indexer in indexers]
        return ScannedShard(staged.result(), interior, extent, view.count, view.dropped, stretches), tally, visited

    def _describe(self, batch: ReadBatch) -> tuple[ReadBatch, Keys, ReadBatch]:
        """The reads that need keys, their keys, and the others. A sample may have a hundred million with no contig."""
        keys = describe(batch, self.selector.options)
        if batch.contig[-1] >= 0:
            return batch, keys, ReadBatch.empty()
        needed = (batch.contig >= 0) | (keys.role != IGNORED)
        return batch.take(needed), keys.take(needed), batch.take(~needed)

    def _reread(self, shard: Shard) -> Iterator[ReadBatch]:
        """For a shard too deep to hold."""
        with self.reads.open(shard) as view:
            yield from (self._describe(batch)[0] for batch in view.owned_as_stored())

    def _select(self, keys: Keys, mate_here: Mask, interior: Ends) -> tuple[Mask, Tally]:
        """Decide the duplicate sets that must lie wholly in this shard. Returns which reads are deferred."""
        selector = self.selector
        keys.on_edge[:] = (keys.end < interior[0]) | (keys.end >= interior[1])
        one, other = plain_pairs(keys, mate_here)
        inside = ~(keys.on_edge[one] | keys.on_edge[other])
        one, other = one[inside], other[inside]
        # Mates that are both here but can only be paired later may yet join a set, which must then be deferred too.
        unpaired = (keys.role == MATE) & ~keys.on_edge
        unpaired[one] = unpaired[other] = False
        rows = np.flatnonzero(unpaired)
        if len(rows := rows[repeated(keys.template[rows])]):
            doubtful = among(selector.end_sets(keys, slice(None)), selector.end_sets(keys, rows))
            sure = ~(doubtful[one] & doubtful[other])
            one, other = one[sure], other[sure]
        tally = selector.select_pairs(keys, one, other)
        selector.select_fragments(keys, ~keys.on_edge, np.flatnonzero(keys.role == MATE))
        decided = (keys.role == FRAGMENT) & ~keys.on_edge
        decided[one] = decided[other] = True

        # Unpaired reads may share a name, so only the whole input can tell which primary a record depends on.
        rows = np.flatnonzero((keys.role == DEPENDENT) & (keys.flag & PAIRED != 0))
        dependents = keys.take(rows)
        primaries = keys.take(decided & among(keys.template, dependents.template))
        decided[rows] = among(dependents.segment_ids(), primaries.segment_ids())
        keys.duplicate_type[rows] = inherited_types(primaries, dependents)
        return (keys.role != IGNORED) & ~decided, tally


def _end_near(locus: int, shift: int) -> int:
    """The end key `shift` bases from a shard's edge. No read crosses an edge that lies before a contig."""
    contig, position = min(contig_of(locus), MAX_CONTIGS), start_of(locus)
    if position < 0 or contig == MAX_CONTIGS:
        return lowest_end_key(contig)
    return end_key(contig, min(max(position + shift, -(2**32)), 2**32 - 1))


def _with_rows(batches: Iterable[ReadBatch]) -> Iterator[tuple[ReadBatch, slice]]:
    at = 0
    for batch in batches:
        yield batch, slice(at, at := at + batch.count)
