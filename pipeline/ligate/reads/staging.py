"""Reads kept in the job as BAM records, for inputs that cannot be read by place as they are."""

import dataclasses
import itertools
import secrets
from collections.abc import Iterable, Sequence

import numpy as np

from ligate.reads.batch import ReadBatch
from ligate.reads.decoding import Decoder
from ligate.reads.landmarks import Survey, Surveyor, join_surveys
from ligate.reads.lanes import Lane
from ligate_fs import Job, Piece
from ligate_fs.objects.sources import Source
from ligate_sink.formats import bgzf
from ligate_sink.formats.bam.header import BamHeader

_LARGEST_UNCOMPRESSED = 2 << 30
_LANDMARK_SPACING = 1 << 19


@dataclasses.dataclass(frozen=True)
class StagedReads:
    """BGZF blocks of whole records. `first` and `last` are places, and mean nothing unless it is `in_order`."""

    piece: Piece
    survey: Survey
    in_order: bool
    first: int
    last: int


def scratch_level(inflated_size: int) -> int:
    """The compression of data that a local disk holds for a while: none, unless there is much of it."""
    return int(inflated_size > _LARGEST_UNCOMPRESSED)


def stage_records(job: Job, header: BamHeader, records: Iterable[bgzf.Buffer], total_size: int) -> StagedReads | None:
    """As `stage_reads`, for buffers of whole raw BAM records, such as an aligner makes."""
    decoder = Decoder(header, "the aligned reads")
    arrays = (np.require(bgzf.as_array(buffer), requirements="W") for buffer in records)
    return stage_reads(job, map(decoder.decode, arrays), total_size)


def stage_reads(job: Job, batches: Iterable[ReadBatch], inflated_total: int) -> StagedReads | None:
    """Write one part of an input of about `inflated_total` bytes. None if there are no reads."""
    level = 1 if "://" in job.url("reads") else scratch_level(inflated_total)
    surveyor = Surveyor(_LANDMARK_SPACING)
    in_order, first, last, size = True, -1, -1, 0
    with job.create(f"reads/{secrets.token_hex(8)}") as stream:
        for batch in (batch.compact() for batch in batches if batch.count):
            packed, blocks = bgzf.deflate(batch.data, level, size)
            stream.write(packed)
            places = batch.places()
            in_order = in_order and bool((np.diff(places, prepend=last) >= 0).all())
            if in_order:
                surveyor.note(batch, blocks)
            first, last, size = first if size else int(places[0]), int(places[-1]), blocks.end
    return StagedReads(stream.piece, surveyor.finish(), in_order, first, last) if size else None


def joined(job: Job, parts: Sequence[StagedReads]) -> Source:
    """The parts as one file that has no header. Nothing is copied."""
    return Source(job.url("reads"), "", 0.0, [part.piece for part in parts], job.settings)


def sorted_lane(job: Job, name: str, parts: Sequence[StagedReads]) -> Lane | None:
    """None unless the parts, end to end, are in coordinate order."""
    if not all(part.in_order for part in parts) or any(a.last > b.first for a, b in itertools.pairwise(parts)):
        return None
    surveys, position, last = [], 0, -1
    for part in parts:
        landmarks, reach = part.survey
        # A part may begin among the reads of one place, where no scan could start.
        landmarks = landmarks._replace(offset=landmarks.offset + (position << 16))
        surveys.append(Survey(landmarks.take(np.flatnonzero(landmarks.after > last)), reach))
        position, last = position + part.piece.length, part.last
    return Lane(name, joined(job, parts), join_surveys(0, surveys))
