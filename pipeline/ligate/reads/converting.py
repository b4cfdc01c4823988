"""CRAM and SAM as sorted BAM in the job's staging."""

import dataclasses
import functools

from ligate.reads import staging
from ligate.reads.cram import CramFile
from ligate.reads.decoding import Decoder
from ligate.reads.lanes import Lane
from ligate.reads.sam import SamFile
from ligate.reads.shards import Targets
from ligate.reads.sorting import sort_reads
from ligate.reference.fasta import Reference
from ligate.runtime.work import Work
from ligate_fs import Job

Split = tuple[int, int]


class Converter:
    """Gives a lane that has at least the reads on some targets. No part of the file is converted twice."""

    def __init__(self, file: CramFile | SamFile, decoder: Decoder, reference: Reference | None, work: Work) -> None:
        self._file = dataclasses.replace(file, reference=reference) if isinstance(file, CramFile) else file
        self._decoder, self._work = decoder, work
        self._parts: dict[Split, staging.StagedReads | None] = {}
        self._lane: Lane | None = None
        self.done = False  # The lane has every read.

    def __call__(self, targets: Targets | None) -> Lane:
        file, work = self._file, self._work
        if self._lane and self.done:
            return self._lane
        if isinstance(file, CramFile):
            splits = file.splits(work.workers, targets, self._parts)
        else:
            splits = file.splits(work.workers)
        if self._lane and not splits:
            return self._lane
        self._parts |= zip(
            splits, list(work.map("convert to BAM", functools.partial(_convert, file, work.job), splits))
        )
        self.done = isinstance(file, SamFile) or sum(end - start for start, end in self._parts) == file.size_of_reads
        parts = [part for _, part in sorted(self._parts.items()) if part]
        lane = staging.sorted_lane(work.job, file.source.url, parts)
        self._lane = lane or sort_reads(file.source.url, staging.joined(work.job, parts), self._decoder, 0, work)
        return self._lane


def _convert(file: CramFile | SamFile, job: Job, split: Split) -> staging.StagedReads | None:
    return staging.stage_reads(job, file.read(split), file.inflated_size)
