"""The alignment stage.

Gzip can only be read from its start, so one task for each lane reads it and puts its batches into the job. The tasks
that align those batches run in the same stage, and each starts as soon as its batch is there.
"""

import dataclasses
import importlib.metadata
import itertools
import logging
import shlex
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import cast

from isal import isal_zlib

from ligate.align import index_client
from ligate.align.bam_lanes import BamLane
from ligate.align.external_aligner import ExternalAligner
from ligate.align.fastq_lanes import FastqFiles
from ligate.align.index import Index
from ligate.align.lanes import Lane, Stretch, batches, pack, unpack
from ligate.align.minibwa_aligner import Minibwa
from ligate.align.options import AlignOptions
from ligate.reads.files.staging import StagedReads, scratch_level, stage_reads
from ligate.reads.inputs import Inputs, ReadsFile
from ligate.runtime.engines.local import LocalEngine
from ligate.runtime.work import Work
from ligate_fs import Job, paths
from ligate_fs.errors import redact
from ligate_sink.formats.bam.header import BamHeader
from ligate_sink.reading.reference import Reference

log = logging.getLogger(__name__)

_BYTES_A_BASE = 2  # Roughly, in FASTQ and in BAM.
_PATIENCE_SECONDS = 15
_LONGEST_PAUSE = 0.25


@dataclasses.dataclass(frozen=True)
class Alignment:
    """Inputs that have been looked at and are ready to be aligned. Its `header` is that of the result."""

    lanes: Sequence[Lane]
    aligner: Minibwa | ExternalAligner

    @classmethod
    def of(
        cls, reads: FastqFiles | Inputs, reference: Reference, options: AlignOptions, work: Work, announce: bool
    ) -> "Alignment":
        """With `announce`, the building of an index is reported on standard error."""
        lanes: Sequence[Lane]
        if isinstance(reads, Inputs):
            lanes = [BamLane.of(cast(ReadsFile, file), work) for file in reads.files_with(reference)]
            lines = [line for kind in ("@RG", "@PG", "@CO") for line in reads.header.lines(kind)]
        else:
            lanes, lines = reads
        contigs = (f"@SQ\tSN:{name}\tLN:{length}" for name, length in zip(reference.names, reference.lengths))
        header = BamHeader.from_text("\n".join([*contigs, *lines]), reference.url).with_sort_order("coordinate")
        storage_options = work.job.storage_options
        if (command := options.command) is not None:
            header = header.with_program(Path(shlex.split(command)[0]).name, CL=redact(command))
            prefix = options.index or reference.url
            return cls(lanes, ExternalAligner.of(header, reference, command, prefix, storage_options))
        header = header.with_program("minibwa", VN=importlib.metadata.version("minibwa"))
        index = Index.of(reference, options.index, storage_options, announce)
        return cls(lanes, Minibwa(header, index, shared=not _has_one_process(work)))

    @property
    def header(self) -> BamHeader:
        return self.aligner.header

    def run(self, name: str, work: Work) -> Inputs:
        """Every read, aligned and ready for the sort. `name` stands for the input in messages."""
        lanes, bases = self.lanes, sum(lane.estimated_bases for lane in self.lanes)
        counts = [max(round(lane.estimated_bases / self.aligner.batch_size(bases)), 1) for lane in lanes]
        alone = _has_one_process(work)  # Then nothing could overlap, and the one worker reads as it goes.
        reading = [] if alone else [(lane, None) for lane in range(len(lanes))]
        aligning = [(lane, batch) for lane, count in enumerate(counts) for batch in range(count)]
        aligning.sort(key=lambda item: item[1])  # The lanes are read side by side.
        try:
            stage = _Stage(work.job, lanes, counts, self.aligner.prepared(lanes, work), bases, alone)
            parts = list(work.map("align", stage.run, [*reading, *aligning]))
        finally:
            index_client.unload()
        return Inputs.of_staged(name, self.header, parts)


def _has_one_process(work: Work) -> bool:
    return isinstance(work.engine, LocalEngine) and work.engine.workers == 1


@dataclasses.dataclass(frozen=True)
class _Stage:
    job: Job
    lanes: Sequence[Lane]
    batch_counts: Sequence[int]
    aligner: Minibwa | ExternalAligner
    bases: int
    alone: bool = dataclasses.field(compare=False)
    # By lane, the batches that this process has yet to read for itself, and the number of the first.
    _unread: dict[int, tuple[int, Iterator[list[Stretch]]]] = dataclasses.field(default_factory=dict, compare=False)

    def run(self, item: tuple[int, int | None]) -> StagedReads | None:
        lane, batch = item
        if batch is None:
            self._read(lane)
            return None
        packed = (None if self.alone else self._wait_for(lane, batch)) or self._read_batch(lane, batch)
        aligned = self.aligner.align(lane, unpack(self.lanes[lane], packed))
        return stage_reads(self.job, aligned, self.bases * _BYTES_A_BASE)

    @property
    def _compressed(self) -> bool:
        return bool(scratch_level(self.bases * _BYTES_A_BASE)) or not paths.is_local(self.job.staging)

    def _read(self, lane: int) -> None:
        def store(name: str, packed: bytes) -> None:
            self.job.put(name, isal_zlib.compress(packed, 1) if self._compressed else packed)

        stored = set(self.job.names(f"unaligned/{lane}/"))  # By an earlier attempt.
        with ThreadPoolExecutor(2) as threads:
            storing = []
            for number, batch in enumerate(batches(self.lanes[lane], self.batch_counts[lane])):
                if (name := f"unaligned/{lane}/{number}") not in stored:
                    storing.append(threads.submit(store, name, pack(batch)))
                if len(storing) > 2:
                    storing.pop(0).result()
            for pending in storing:
                pending.result()

    def _wait_for(self, lane: int, batch: int) -> bytes | None:
        """None if the lane has stalled: its reading task may have been lost, and be waiting for this task's slot."""
        began, seen = time.monotonic(), -1
        while (stored := self.job.get(f"unaligned/{lane}/{batch}")) is None:
            if (waited := time.monotonic() - began) > _PATIENCE_SECONDS:
                if (count := len(self.job.names(f"unaligned/{lane}/"))) == seen:
                    return None
                began, seen = time.monotonic(), count
            time.sleep(min(0.01 + waited / 4, _LONGEST_PAUSE))
        return isal_zlib.decompress(stored) if self._compressed else stored

    def _read_batch(self, lane: int, batch: int) -> bytes:
        log.info("reading batch %d of lane %d from the input", batch + 1, lane + 1)
        first, unread = self._unread.pop(lane, (0, None))
        if unread is None or first > batch:
            first, unread = 0, batches(self.lanes[lane], self.batch_counts[lane])
        found = next(itertools.islice(unread, batch - first, None))
        self._unread[lane] = batch + 1, unread
        return pack(found)
