"""The reads around a site, marked, recalibrated and filtered as they were in the run."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from ligate.bqsr.applying import Recalibrator
from ligate.caller.active_regions.read_filter import USED
from ligate.caller.calling import Caller
from ligate.duplicates.marking import Duplicates, find_duplicates
from ligate.duplicates.options import DuplicateOptions
from ligate.intervals import Intervals
from ligate.reads.batch import ReadBatch
from ligate.reads.sorted_reads import SortedReads
from ligate.runtime.work import Work
from ligate_sink.formats.arrays import Bytes

_FIRST_REACH = 2500


@dataclass
class Neighbourhood:
    """It grows whenever the caller looks beyond it. `before`, `reads` and `fates` are parallel."""

    source: SortedReads
    work: Work
    duplicates: DuplicateOptions | None
    recalibrator: Recalibrator | None
    caller: Caller
    contig: int
    before: ReadBatch = dataclasses.field(init=False)  # With the qualities of the input.
    reads: ReadBatch = dataclasses.field(init=False)
    fates: Bytes = dataclasses.field(init=False)
    _loaded: range = range(0)

    def overlapping(self, _contig: int, start: int, end: int) -> ReadBatch:
        """The reads that the caller uses."""
        if max(start, 0) not in self._loaded or end - 1 not in self._loaded:
            reach = max(_FIRST_REACH, 2 * len(self._loaded))
            self._load(range(max(start - reach, 0), end + reach))
        return self.reads.take((self.fates == USED) & (self.reads.start < end) & (self.reads.end > start))

    def _load(self, span: range) -> None:
        near = Intervals.of([(self.contig, span.start, span.stop)])
        source = self.source.selecting(near)
        found: Duplicates[None] | None = (
            find_duplicates(source, self.duplicates, self.work) if self.duplicates else None
        )
        (shard,) = source.shards(cuts=[])
        with source.open(shard, found.marks.for_shard(shard, tags=False) if found else None) as view:
            batch = view.overlapping(self.contig, span.start, span.stop)
        wanted = self.source.padded_intervals
        self.before = self.reads = batch.take(wanted.overlaps(batch)) if wanted else batch
        if self.recalibrator:
            self.reads = self.recalibrator.apply(self.before._replace(data=np.copy(self.before.data)))
        self.fates, self._loaded = self.caller.read_filter().fates(self.reads), span
