"""Pass two: load a shard, flag and recalibrate it in memory, then call variants, write reads, or both."""

import functools
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from ligate.reads.batch import ReadBatch
from ligate.reads.shards import Shard
from ligate.reads.sorted_reads import SortedReads
from ligate.reads.validity import well_formed
from ligate.reference.checks import check_reads
from ligate.runtime.work import Work
from ligate_sink.reading.reference import Reference
from ligate_sink.writing.output import Output
from ligate_sink.writing.parts import Part

if TYPE_CHECKING:
    from ligate.bqsr.applying import Recalibrator
    from ligate.caller.calling import Caller
    from ligate.duplicates.marks import Marks
    from ligate.qc.collector import Collector, QcCounts


class Calling(NamedTuple):
    caller: "Caller"
    vcf: Output
    bamout: Output | None


@dataclass(frozen=True)
class ShardResult:
    parts: dict[str, Part]  # By the output's URL.
    counts: Counter[str]
    qc: "QcCounts | None"


@dataclass(frozen=True)
class SecondPass:
    """Each step is done if it is given. `unchecked_reference` is one that no earlier pass compared with the reads."""

    reads: SortedReads
    unchecked_reference: Reference | None = None
    marks: "Marks | None" = None
    recalibrator: "Recalibrator | None" = None
    calling: Calling | None = None
    bam: Output | None = None
    collector: "Collector | None" = None
    drop_malformed: bool = False

    def run(self, work: Work, stage: str, qc: "QcCounts | None" = None) -> Counter[str]:
        """Publish the outputs, and return the counts. What the collector finds is added to `qc`."""
        shards, counts = self.reads.shards(), Counter[str]()
        _, vcf, bamout = self.calling or (None, None, None)
        outputs = {name: out for name, out in {"reads": self.bam, "calls": vcf, "haplotypes": bamout}.items() if out}
        finished: list[dict[str, Part]] = []

        def finishing() -> Iterator[dict[str, Part]]:
            for result in work.map(stage, self._run_shard, list(enumerate(shards))):
                counts.update(result.counts)
                if qc and result.qc:
                    qc.update(result.qc)
                finished.append(result.parts)
                yield result.parts

        # The store copies the first output's early parts while later shards are still being worked on.
        arriving = finishing()
        for name, output in outputs.items():
            parts = [each[output.url] for each in finished] or (each[output.url] for each in arriving)
            # A receipt belongs to one upload, and a resumed run begins a new one.
            output.commit(parts, functools.partial(work.map, f"concatenate {name}", resumable=False), len(shards))
        deque(arriving, maxlen=0)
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

        parts, calls, qc, counts = {}, b"", None, Counter[str]()
        read_filter = self.calling.caller.read_filter() if self.calling else None
        with self.reads.open(shard, prepare, read_filter) as view:
            if self.calling and read_filter:
                caller, vcf, bamout = self.calling
                called = caller.call(shard.spans, view.overlapping)
                calls, counts = called.text, called.counts
                counts.update(read_filter.counts(shard.spans), variants=0, snvs=0, indels=0)  # shown even if none
                parts[vcf.url] = vcf.write_part(number, [calls])
                if bamout:
                    parts[bamout.url] = bamout.write_part(number, [called.reads])
            batches = view.owned() if self.bam else iter(())
            if self.drop_malformed:
                batches = (batch.take(well_formed(batch, self.reads.header)) for batch in batches)
            if self.collector:
                qc, batches = self.collector.count(shard, view, calls)
            if self.bam:
                parts[self.bam.url] = self.bam.write_part(number, (batch.records() for batch in batches))
            deque(batches, maxlen=0)
        # Loading reaches past the shard's edges, so its bases are estimated from the mean length of a read.
        bases = view.count * loaded["bases"] // max(loaded["reads"], 1)
        counts.update(reads=view.count, malformed_reads=view.dropped, bases=bases)
        return ShardResult(parts, counts, qc)
