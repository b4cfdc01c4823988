"""Pass two: load a shard, flag and recalibrate it in memory, then call variants, write reads, or both."""

import functools
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ligate.reads.batch import ReadBatch
from ligate.reads.shards import Shard
from ligate.reads.sorted_reads import SortedReads
from ligate.reads.validity import well_formed
from ligate.reference.checks import check_reads
from ligate.runtime.work import Work
from ligate_sink.reading.reference import Reference
from ligate_sink.writing.executors import Map
from ligate_sink.writing.output import Output
from ligate_sink.writing.parts import Part

if TYPE_CHECKING:
    from ligate.bqsr.applying import Recalibrator
    from ligate.caller.calling import Caller
    from ligate.duplicates.marks import Marks
    from ligate.qc.collector import Collector, QcCounts


@dataclass(frozen=True)
class ShardResult:
    vcf: Part | None
    bam: Part | None
    counts: Counter[str]
    qc: "QcCounts | None"


@dataclass(frozen=True)
class SecondPass:
    """Each step is done if it is given. `unchecked_reference` is one that no earlier pass compared with the reads."""

    reads: SortedReads
    unchecked_reference: Reference | None = None
    marks: "Marks | None" = None
    recalibrator: "Recalibrator | None" = None
    caller: "Caller | None" = None
    vcf: Output | None = None
    bam: Output | None = None
    collector: "Collector | None" = None
    drop_malformed: bool = False

    def run(self, work: Work, stage: str, qc: "QcCounts | None" = None) -> Counter[str]:
        """Publish the outputs, and return the counts. What the collector finds is added to `qc`."""
        shards, counts = self.reads.shards(), Counter[str]()
        calls: list[Part] = []

        def reads_as_written() -> Iterator[Part]:
            for result in work.map(stage, self._run_shard, list(enumerate(shards))):
                counts.update(result.counts)
                if qc and result.qc:
                    qc.update(result.qc)
                calls.extend(filter(None, [result.vcf]))
                yield from filter(None, [result.bam])

        def concatenating(name: str) -> Map:
            # A receipt belongs to one upload, and a resumed run begins a new one.
            return functools.partial(work.map, name, resumable=False)

        if self.bam:  # The store copies the first shards' reads while later ones are still being worked on.
            self.bam.commit(reads_as_written(), concatenating("concatenate reads"), len(shards))
        else:
            list(reads_as_written())
        if self.vcf:
            self.vcf.commit(calls, concatenating("concatenate calls"), len(shards))
        return counts

    def _run_shard(self, numbered: tuple[int, Shard]) -> ShardResult:
        number, shard = numbered
        mark = self.marks.for_shard(shard, tags=self.bam is not None) if self.marks else None
        loaded: Counter[str] = Counter()

        def prepare(batch: ReadBatch) -> ReadBatch:
            loaded.update(reads=batch.count, bases=int(batch.length.sum()))
            if self.unchecked_reference:
                analysed = batch.take(self.reads.intervals.overlaps(batch)) if self.reads.intervals else batch
                check_reads(self.unchecked_reference, self.reads.header, analysed)
            batch = mark(batch) if mark else batch
            return self.recalibrator.apply(batch) if self.recalibrator else batch

        vcf = bam = qc = None
        text = b""
        counts: Counter[str] = Counter()
        with self.reads.open(shard, prepare) as view:
            if self.caller and self.vcf:
                called = self.caller.call(shard.spans, view.overlapping)
                text, counts = called.text, called.counts
                vcf = self.vcf.write_part(number, [text])
                counts.update(variants=0, snvs=0, indels=0)  # shown even when there are none
            batches = view.owned() if self.bam else iter(())
            if self.drop_malformed:
                batches = (batch.take(well_formed(batch, self.reads.header)) for batch in batches)
            if self.collector:
                qc, batches = self.collector.count(shard, view, text)
            if self.bam:
                bam = self.bam.write_part(number, (batch.records() for batch in batches))
            deque(batches, maxlen=0)
        # Loading reaches past the shard's edges, so its bases are estimated from the mean length of a read.
        bases = view.count * loaded["bases"] // max(loaded["reads"], 1)
        counts.update(reads=view.count, malformed_reads=view.dropped, bases=bases)
        return ShardResult(vcf, bam, counts, qc)
