"""Reads kept in the job as BAM records, for inputs that cannot be read by locus as they are."""

import dataclasses
import itertools
import secrets
from collections.abc import Iterable, Sequence

import numpy as np

from ligate.reads.batch import ReadBatch
from ligate.reads.files.seek_points import IndexedStretch, Indexer, SeekPoints
from ligate.reads.files.sorted_input import SortedInput
from ligate.runtime.streams import staged_source
from ligate_fs import Job, Piece
from ligate_sink.formats import bgzf

_LARGEST_UNCOMPRESSED = 2 << 30
_SEEK_POINT_SPACING = 1 << 19


@dataclasses.dataclass(frozen=True)
class StagedReads:
    """BGZF blocks of whole records. `first` and `last` are loci, and mean nothing unless it is `in_order`."""

    piece: Piece
    stretch: IndexedStretch
    in_order: bool
    first: int
    last: int


def scratch_level(inflated_size: int) -> int:
    """The compression of data that a local disk holds for a while: none, unless there is much of it."""
    return int(inflated_size > _LARGEST_UNCOMPRESSED)


def stage_reads(job: Job, batches: Iterable[ReadBatch], inflated_total: int) -> StagedReads | None:
    """Write one part of an input of about `inflated_total` bytes. None if there are no reads."""
    level = 1 if "://" in job.url("reads") else scratch_level(inflated_total)
    indexer = Indexer(_SEEK_POINT_SPACING)
    in_order, first, last, size = True, -1, -1, 0
    with job.create(f"reads/{secrets.token_hex(8)}") as stream:
        for batch in (batch.compact() for batch in batches if batch.count):
            packed, blocks = bgzf.deflate(batch.data, level, size)
            stream.write(packed)
            loci = batch.loci()
            in_order = in_order and bool((np.diff(loci, prepend=last) >= 0).all())
            if in_order:
                indexer.note(batch, blocks)
            first, last, size = first if size else int(loci[0]), int(loci[-1]), blocks.end
    return StagedReads(stream.piece, indexer.finish(), in_order, first, last) if size else None


def are_sorted(parts: Sequence[StagedReads]) -> bool:
    return all(part.in_order for part in parts) and all(a.last <= b.first for a, b in itertools.pairwise(parts))


def as_sorted_input(job: Job, name: str, parts: Sequence[StagedReads]) -> SortedInput:
    """The parts, which `are_sorted`, as one file. Nothing is copied."""
    stretches, position, last = [], 0, -1
    for part in parts:
        points, max_end = part.stretch
        points = points._replace(offset=points.offset + (position << 16))
        # A part may begin among the reads of one locus, where no scan could start.
        stretches.append(IndexedStretch(points.take(np.flatnonzero(points.after > last)), max_end))
        position, last = position + part.piece.length, part.last
    return SortedInput(name, staged_source(job, [part.piece for part in parts]), SeekPoints.of_stretches(0, stretches))
