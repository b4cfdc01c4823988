"""Samples for variant calling are regions at full depth: thinning the reads would change the calls."""

import functools
import itertools
from typing import TYPE_CHECKING

import numpy as np

from ligate.germline.running import Run
from ligate.germline.second_pass import SecondPass
from ligate.germline.settings import Regions
from ligate.reads.batch import ReadBatch
from ligate.reads.passes import visit_reads
from ligate.tune import steps
from ligate.tune.datasets import Dataset, key_of
from ligate.tune.germline import READ_KERNELS, Bench, Region, region_texts
from ligate.tune.sampling import random_order
from ligate.tune.steps import Outcome

if TYPE_CHECKING:
    from ligate.tune.runner import Runner

# Reads this far around a region come too, so that pairs and assembly at its edges see what a full run sees.
MARGIN = 1000


def covered_regions(runner: "Runner", reads: Dataset) -> list[Region]:
    """The windows of the genome in which a read starts."""
    size, store = runner.plan.pipeline.region_size, runner.worker.store
    name = f"steps/regions-{key_of(reads.digest, size)}"
    if (regions := store.record(name)) is None:
        runner.announce("finding the regions that have reads")
        with Bench(runner, reads) as bench, bench.run() as this:
            this.begin(READ_KERNELS, Regions())
            found = visit_reads(this.open_reads(analysed=False), this.work, "survey", functools.partial(_windows, size))
            names, lengths = this.header.contigs, this.header.lengths
        places = ((window >> 32, (window & 0xFFFFFFFF) * size) for window in sorted(set(found.visited or ())))
        regions = [(names[c], start, min(start + size, lengths[c])) for c, start in places if start < lengths[c]]
        store.put_record(name, regions)
    return [tuple(region) for region in regions]


def draw(runner: "Runner", reads: Dataset, regions: list[Region], size: int, seed: int) -> Dataset:
    runner.regions = [regions[at] for at in sorted(itertools.islice(random_order(len(regions), seed), size))]
    kind = "sam" if reads.format == "sam" and not runner.plan.stages[0].stage.builtin else "bam"

    def extract() -> Outcome:
        runner.announce("sampling regions")
        with Bench(runner, reads, small=True) as bench:
            with Run("sample", bench.reads, bench.reference, (), [bench.output], bench.settings) as this:
                this.begin(READ_KERNELS, Regions(region_texts(runner.regions), padding=MARGIN))
                SecondPass(this.open_reads(analysed=False), bam=this.bam_output(bench.output)).run(this.work, "sample")
            return bench.keep_output(as_sam=kind == "sam")

    key = key_of("regions", reads.digest, runner.regions, MARGIN, kind)
    return Dataset(kind, tuple(steps.cached(runner.worker.store, key, extract).parts))


def _windows(size: int, batch: ReadBatch) -> list[int]:
    placed = (batch.contig >= 0) & (batch.start >= 0)
    windows: list[int] = np.unique(batch.contig[placed].astype(np.int64) << 32 | batch.start[placed] // size).tolist()
    return windows
