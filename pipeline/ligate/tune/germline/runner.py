"""A run that has built-in stages. Its samples are regions at full depth: thinning the reads would change the calls."""

import functools
import itertools

import numpy as np

from ligate.germline.second_pass import SecondPass
from ligate.germline.settings import Regions
from ligate.intervals import Intervals
from ligate.reads.batch import ReadBatch
from ligate.reads.passes import visit_reads
from ligate.runtime import warm_up
from ligate.runtime.fingerprints import build_digest
from ligate.tune.data.datasets import Dataset, key_of
from ligate.tune.germline import stages
from ligate.tune.germline.workspace import open_workspace
from ligate.tune.run.inputs import Input
from ligate.tune.run.plan import BoundStage
from ligate.tune.run.results import region_texts
from ligate.tune.run.runner import Runner
from ligate.tune.run.sampling import random_order
from ligate.tune.run.steps import Outcome, cached
from ligate_sink.formats.loci import contig_of, loci_of, start_of
from ligate_sink.formats.regions import Region

# Reads this far around a region come too, so that pairs and assembly at its edges see what a full run sees.
MARGIN = 1000


class GermlineRunner(Runner):
    def run_whole(self, bound: BoundStage, data: Dataset) -> Outcome:
        return stages.run_stage(self, bound, data) if bound.stage.builtin else super().run_whole(bound, data)

    def select(self, source: Input, sample: int | None, seed: int) -> Dataset:
        if not self.pipeline.samples_regions:
            data = super().select(source, sample, seed)
            for stage, report in zip(self.pipeline.stages, self.reports):
                if stage.builtin == "call" and self.records != self.total:
                    report.note = "a sample of FASTQ has less depth than the whole, so it gives fewer and poorer calls"
            return data
        if sample is not None:
            windows = self._covered_windows(reads := source.in_place())
            self.records, self.total = min(sample, len(windows)), len(windows)
            if sample < len(windows):
                drawn = sorted(itertools.islice(random_order(len(windows), seed), sample))
                self.regions = [region for number in drawn for region in windows[number]]
                return self._extract(reads)
        return source.in_place() if self.pipeline.stages[0].builtin else source.dataset()

    def _covered_windows(self, reads: Dataset) -> list[list[Region]]:
        """The windows of the genome in which a read starts, each as its stretches that are on the intervals."""
        pipeline, store, size = self.pipeline, self.worker.store, self.pipeline.region_size
        intervals = pipeline.intervals and self.worker.fingerprints.of(pipeline.locate(pipeline.intervals))
        name = f"steps/regions-{key_of(build_digest(), reads.digest, size, intervals, pipeline.interval_padding)}"
        if (windows := store.record(name)) is None:
            self.announce("finding the regions that have reads")
            with open_workspace(self, reads) as space, space.run() as this:
                this.begin(warm_up.READS, space.regions)
                visit = functools.partial(_window_starts, size)
                found = visit_reads(this.open_reads(analysed=False), this.work, "find regions", visit)
                names, lengths = this.header.contigs, this.header.lengths
                genome = this.intervals or Intervals.of_genome(lengths)
            loci = sorted(set(found.visited or ()))
            spans = (genome.within(contig_of(locus), start_of(locus), start_of(locus) + size) for locus in loci)
            windows = [[(names[contig], start, end) for contig, start, end in own] for own in spans if own]
            store.put_record(name, windows)
        return [[Region(*region) for region in window] for window in windows]

    def _extract(self, reads: Dataset) -> Dataset:
        kind = "sam" if reads.format == "sam" and not self.pipeline.stages[0].builtin else "bam"

        def extract() -> Outcome:
            self.announce("sampling regions")
            with open_workspace(self, reads, small=True) as space:
                with space.run() as this:
                    this.begin(warm_up.READS, Regions(region_texts(self.regions), padding=MARGIN))
                    output = this.reads_output(space.output, this.header)
                    SecondPass(this.open_reads(analysed=False), bam=output).run(this.work, "sample")
                return Outcome(space.keep_output(as_sam=kind == "sam"))

        key = key_of("regions", build_digest(), reads.digest, self.regions, kind)
        return Dataset(kind, tuple(cached(self.worker.store, key, extract).batches))


def _window_starts(size: int, batch: ReadBatch) -> list[int]:
    placed = (batch.contig >= 0) & (batch.start >= 0)
    loci: list[int] = np.unique(loci_of(batch.contig[placed], batch.start[placed] // size * size)).tolist()
    return loci
