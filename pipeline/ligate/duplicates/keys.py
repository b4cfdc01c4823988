"""What duplicate marking needs to know of each read: small enough to send between workers."""

import struct
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from ligate.duplicates.options import DuplicateOptions
from ligate.reads.batch import ReadBatch
from ligate.reads.cigar import cigar_element, is_clip
from ligate.reads.flags import (
    DUPLICATE,
    FIRST_OF_PAIR,
    MATE_UNMAPPED,
    PAIRED,
    QC_FAILED,
    REVERSE,
    SECOND_OF_PAIR,
    SECONDARY,
    SUPPLEMENTARY,
    UNMAPPED,
)
from ligate.reads.names import mix, name_column, name_hashes
from ligate_sink.formats.bam.layout import load_u8
from ligate_sink.formats.loci import loci_of
from ligate_sink.jit.kernels import kernel

# Roles. A MATE_END is no read: it only says that the 5' end of a paired read lies here.
IGNORED, FRAGMENT, MATE, DEPENDENT, MATE_END = range(5)
# Duplicate types.
KEPT, LIBRARY_DUPLICATE, OPTICAL_DUPLICATE = range(3)

_END_BIAS = 2**32
_CONTIG_SHIFT = 34
_LOWEST_COUNTED_QUALITY = 15
_HIGHEST_SCORE = 16383
_COLUMN_TYPES = ("u8", "i8", "i4", "i4", "u2", "i2", "i4", "i4", "u1", "?", "u1")  # All but the name.
_SHAPE = struct.Struct("<QQ")


class Keys(NamedTuple):
    """A row for each of some reads."""

    template: NDArray[np.uint64]  # A hash of the name and the read group.
    end: NDArray[np.int64]  # The contig, unclipped 5' position and strand, packed by `end_key`; 0 if unmapped.
    start: NDArray[np.int32]
    mate_offset: NDArray[np.int32]  # From `start` to where the record says that its mate starts.
    flag: NDArray[np.uint16]  # Never with the duplicate bit.
    score: NDArray[np.int16]
    group: NDArray[np.int32]
    shard: NDArray[np.int32]
    role: NDArray[np.uint8]
    on_edge: NDArray[np.bool_]  # Reads of other shards may have the same end.
    duplicate_type: NDArray[np.uint8]
    name: NDArray[np.bytes_]

    @property
    def count(self) -> int:  # type: ignore[override]
        return len(self.template)

    @classmethod
    def blank(cls, count: int) -> "Keys":
        columns: list[Any] = [np.zeros(count, dtype) for dtype in (*_COLUMN_TYPES, "S1")]
        return cls(*columns)

    @classmethod
    def concatenate(cls, tables: Iterable["Keys"]) -> "Keys":
        columns: list[Any] = [np.concatenate(column) for column in zip(cls.blank(0), *tables)]
        return cls(*columns)

    @classmethod
    def unpack(cls, packed: bytes) -> "Keys":
        data = isal_zlib.decompress(packed)
        count, name_width = _SHAPE.unpack_from(data)
        columns: list[Any] = []
        for dtype in (*_COLUMN_TYPES, f"S{name_width}"):
            columns.append(np.frombuffer(data, dtype, count, _SHAPE.size + sum(column.nbytes for column in columns)))
        return cls(*map(np.copy, columns))

    def pack(self) -> bytes:
        shape = _SHAPE.pack(self.count, self.name.itemsize)
        return isal_zlib.compress(b"".join([shape, *(column.tobytes() for column in self)]), 1)

    def take(self, which: NDArray[Any]) -> "Keys":
        rows = np.flatnonzero(which) if which.dtype == np.bool_ else which
        columns: list[Any] = [column.take(rows) for column in self]
        return Keys(*columns)

    def only(self, *fields: str) -> "Keys":
        """The same rows with the other columns blank, so that they pack to nothing."""
        return Keys.blank(self.count)._replace(**{field: getattr(self, field) for field in fields})

    def loci(self) -> NDArray[np.int64]:
        """Of mapped reads."""
        return loci_of(self.end >> _CONTIG_SHIFT, self.start)

    def record_ids(self) -> NDArray[np.uint64]:
        return record_ids(self.template, self.end, self.flag)

    def segment_ids(self) -> NDArray[np.uint64]:
        """Equal for a primary read and its dependents. An unmapped read depends on its mate."""
        first, second = (self.flag & (PAIRED | bit) == PAIRED | bit for bit in (FIRST_OF_PAIR, SECOND_OF_PAIR))
        return mix(self.template, (first != second) & (second ^ (self.flag & UNMAPPED != 0)))


def end_key(contig: int, position: int) -> int:
    """The least key of an end at this position. Keys rise with contig and position, and reverse ends are odd."""
    return contig << _CONTIG_SHIFT | (position + _END_BIAS) << 1


def lowest_end_key(contig: int) -> int:
    return contig << _CONTIG_SHIFT


def record_ids(template: NDArray[np.uint64], end: NDArray[np.int64], flag: NDArray[np.uint16]) -> NDArray[np.uint64]:
    return mix(mix(template, end), flag)


def identify(batch: ReadBatch) -> NDArray[np.uint64]:
    """What `Keys.record_ids` gives for these reads."""
    return record_ids(_templates(batch), five_prime_ends(batch), batch.flag & np.uint16(0xFFFF ^ DUPLICATE))


def describe(batch: ReadBatch, options: DuplicateOptions) -> Keys:
    flag, end = batch.flag & np.uint16(0xFFFF ^ DUPLICATE), five_prime_ends(batch)
    if options.duplicate_scoring_strategy == "SUM_OF_BASE_QUALITIES":
        score = np.empty(batch.count, np.int32)
        _sum_qualities(batch.data, batch.qual_at, batch.length, score)
    else:
        score = batch.end - batch.start
    score = np.minimum(score, _HIGHEST_SCORE) - (flag & QC_FAILED != 0) * np.int32(_HIGHEST_SCORE + 1)

    mate_mapped = flag & (PAIRED | MATE_UNMAPPED) == PAIRED
    role = np.where(mate_mapped & (batch.mate_contig >= 0), np.uint8(MATE), np.uint8(FRAGMENT))
    role[flag & (SECONDARY | SUPPLEMENTARY) != 0] = DEPENDENT
    role[end == 0] = IGNORED
    if not options.do_not_mark_unmapped_mates:
        role[mate_mapped & (flag & UNMAPPED != 0)] = DEPENDENT
    if options.mark_primary_only:
        role[role == DEPENDENT] = IGNORED
    return Keys.blank(batch.count)._replace(
        template=_templates(batch),
        end=end,
        start=batch.start,
        mate_offset=batch.mate_start - batch.start,
        flag=flag,
        score=score.astype(np.int16),
        group=batch.group,
        role=role,
        name=name_column(batch),
    )


def distances_to_ends(end: NDArray[np.int64], start: NDArray[np.int32]) -> NDArray[np.int64]:
    """How far each mapped read's 5' end lies from its start."""
    distances: NDArray[np.int64] = np.abs((end >> 1 & (1 << _CONTIG_SHIFT - 1) - 1) - _END_BIAS - start)
    return distances


def _templates(batch: ReadBatch) -> NDArray[np.uint64]:
    return mix(name_hashes(batch), batch.group)


def five_prime_ends(batch: ReadBatch) -> NDArray[np.int64]:
    ends = np.zeros(batch.count, np.int64)
    _find_ends(batch, ends)
    return ends


@kernel
def _find_ends(batch: ReadBatch, ends: NDArray[np.int64]) -> None:
    for read in range(len(ends)):
        if batch.flag[read] & UNMAPPED or batch.contig[read] < 0:
            continue
        reverse = batch.flag[read] & REVERSE != 0
        count = batch.cigar_count[read]
        clipped = 0
        for step in range(count):
            element = cigar_element(batch.data, batch.cigar_at[read], count - 1 - step if reverse else step)
            if not is_clip(element & 15):
                break
            clipped += element >> 4
        clipped = min(clipped, 2**31 - 2)
        position = batch.end[read] - 1 + clipped if reverse else batch.start[read] - clipped
        ends[read] = np.int64(batch.contig[read]) << _CONTIG_SHIFT | (position + _END_BIAS) << 1 | reverse


@kernel
def _sum_qualities(
    data: NDArray[np.uint8], qual_at: NDArray[np.int64], length: NDArray[np.int32], sums: NDArray[np.int32]
) -> None:
    for read in range(len(sums)):
        at = qual_at[read]
        total = np.int32(0)
        if length[read] and load_u8(data, at) != 255:
            for offset in range(min(length[read], 1 << 23)):
                quality = load_u8(data, at + offset)
                total = np.int32(total + (quality if quality >= _LOWEST_COUNTED_QUALITY else 0))
        sums[read] = total
