"""Samples for variant calling are regions at full depth: thinning the reads would change the calls."""

import functools
import itertools
from typing import TYPE_CHECKING

import numpy as np

from ligate.germline.running import Run
from ligate.germline.second_pass import SecondPass
from ligate.germline.settings import Regions
from ligate.intervals import Intervals
from ligate.reads.batch import ReadBatch
from ligate.reads.passes import visit_reads
from ligate.runtime import warm_up
from ligate.tune.data.datasets import Dataset, key_of
from ligate.tune.germline.stages import region_texts
from ligate.tune.germline.workspace import Bench
from ligate.tune.run import steps
from ligate.tune.run.sampling import random_order
from ligate.tune.run.steps import Outcome

if TYPE_CHECKING:
    from ligate.tune.run.runner import Region, Runner

# Reads this far around a region come too, so that pairs and assembly at its edges see what a full run sees.
MARGIN = 1000


def covered_regions(runner: "Runner", reads: Dataset) -> list[list["Region"]]:
    """The windows of the genome in which a read starts, each as its parts that are on the intervals."""
    pipeline, store = runner.plan.pipeline, runner.worker.store
    size, bench = pipeline.region_size, Bench(runner, reads)
    intervals = [runner.worker.fingerprints.of(str(url)) for url in bench.regions.include]
    name = f"steps/regions-{key_of(reads.digest, size, intervals, pipeline.interval_padding)}"
    if (windows := store.record(name)) is None:
        runner.announce("finding the regions that have reads")
        with bench, bench.run() as this:
            this.begin(warm_up.READS, bench.regions)
            found = visit_reads(this.open_reads(analysed=False), this.work, "survey", functools.partial(_windows, size))
            names, lengths = this.header.contigs, this.header.lengths
            genome = this.intervals or Intervals.of((contig, 0, length) for contig, length in enumerate(lengths))
        places = ((window >> 32, (window & 0xFFFFFFFF) * size) for window in sorted(set(found.visited or ())))
        spans = (genome.within(contig, start, start + size) for contig, start in places)
        windows = [[(names[contig], start, end) for contig, start, end in own] for own in spans if own]
        store.put_record(name, windows)
    return [list(map(tuple, window)) for window in windows]


def draw(runner: "Runner", reads: Dataset, windows: list[list["Region"]], size: int, seed: int) -> Dataset:
    drawn = sorted(itertools.islice(random_order(len(windows), seed), size))
    runner.regions = [region for number in drawn for region in windows[number]]
    kind = "sam" if reads.format == "sam" and not runner.plan.stages[0].stage.builtin else "bam"

    def extract() -> Outcome:
        runner.announce("sampling regions")
        with Bench(runner, reads, small=True) as bench:
            with Run("sample", bench.reads, bench.reference, (), [bench.output], bench.settings) as this:
                this.begin(warm_up.READS, Regions(region_texts(runner.regions), padding=MARGIN))
                SecondPass(this.open_reads(analysed=False), bam=this.bam_output(bench.output)).run(this.work, "sample")
            return Outcome(bench.keep_output(as_sam=kind == "sam"))

    key = key_of("regions", reads.digest, runner.regions, MARGIN, kind)
    return Dataset(kind, tuple(steps.cached(runner.worker.store, key, extract).parts))


def _windows(size: int, batch: ReadBatch) -> list[int]:
    placed = (batch.contig >= 0) & (batch.start >= 0)
    windows: list[int] = np.unique(batch.contig[placed].astype(np.int64) << 32 | batch.start[placed] // size).tolist()
    return windows
