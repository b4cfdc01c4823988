"""Reads in bulk: raw BAM records, and a column for each field that the stages look at."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ligate_sink.formats.arrays import Bytes
from ligate_sink.formats.bam.layout import FLAG_AT, NAME_AT, NAME_LENGTH_AT, load_u8, load_u32
from ligate_sink.formats.loci import loci_of
from ligate_sink.jit.kernels import kernel

NO_GROUP = -1
UNKNOWN_GROUP = -2
_WINDOW_BITS = 20


class ReadBatch(NamedTuple):
    """Reads in coordinate order. A kernel may take a batch whole or by column; all arrays are contiguous and writable.

    Positions are 0-based. `end` is `start` plus the reference bases that the CIGAR covers, so it equals `start` for an
    unmapped read. `flag` is the truth: the flags within `data` are stale until `records()` writes them back.
    """

    data: Bytes  # Whole records, each with its length prefix. It may hold others besides these.
    record_at: NDArray[np.int64]  # The name is at record_at + 36 and ends with a zero.
    cigar_at: NDArray[np.int64]
    seq_at: NDArray[np.int64]  # Two bases to a byte.
    qual_at: NDArray[np.int64]  # Tags follow the qualities.
    contig: NDArray[np.int32]
    start: NDArray[np.int32]
    end: NDArray[np.int32]
    mate_contig: NDArray[np.int32]
    mate_start: NDArray[np.int32]  # -1 if the mate has no contig, since its position then means nothing.
    template_length: NDArray[np.int32]
    length: NDArray[np.int32]
    cigar_count: NDArray[np.int32]
    group: NDArray[np.int32]  # An index into header.read_groups, NO_GROUP or UNKNOWN_GROUP.
    flag: NDArray[np.uint16]
    mapq: NDArray[np.uint8]

    @property
    def count(self) -> int:  # type: ignore[override]
        return len(self.record_at)

    @classmethod
    def allocate(cls, data: Bytes, count: int) -> "ReadBatch":
        """A batch whose columns are yet to be filled."""
        types = [np.int64] * 4 + [np.int32] * 9 + [np.uint16, np.uint8]
        columns: list[Any] = [np.empty(count, dtype) for dtype in types]
        return cls(data, *columns)

    @classmethod
    def empty(cls) -> "ReadBatch":
        return cls.allocate(np.empty(0, np.uint8), 0)

    @classmethod
    def concatenate(cls, batches: Sequence["ReadBatch"]) -> "ReadBatch":
        """One batch of all these reads. Their records are copied, unless only one batch has any."""
        batches = [batch for batch in batches if batch.count]
        if len(batches) <= 1:
            return batches[0] if batches else cls.empty()
        sizes = [batch._stored_sizes() for batch in batches]
        data, at = np.empty(sum(int(own.sum()) for own in sizes), np.uint8), 0
        for batch, own in zip(batches, sizes):
            _gather(batch.data, batch.record_at, own, data[at:])
            at += int(own.sum())
        columns: list[Any] = [np.concatenate(column) for column in zip(*(batch[1:] for batch in batches))]
        shift = np.cumsum(every := np.concatenate(sizes)) - every - columns[0]
        for offsets in columns[:4]:
            offsets += shift
        return cls(data, *columns)

    def take(self, which: NDArray[Any] | slice) -> "ReadBatch":
        """Some of the reads, by mask, indices or a slice with no step. `data` is shared, and by a slice all else."""
        if isinstance(which, slice):
            columns: list[Any] = [column[which] for column in self[1:]]
        else:
            rows = np.flatnonzero(which) if which.dtype == np.bool_ else which
            columns = [column.take(rows) for column in self[1:]]
        return ReadBatch(self.data, *columns)

    def windows(self) -> Iterator["ReadBatch"]:
        """Runs of neighbouring reads, so that a sparse batch needs only the reference and the sites near its reads."""
        edges = np.flatnonzero(np.diff(self.contig) | np.diff(self.start >> _WINDOW_BITS)) + 1
        for first, last in itertools.pairwise([0, *edges.tolist(), self.count] if self.count else ()):
            yield self.take(slice(first, last))

    def compact(self) -> "ReadBatch":
        """The same reads over data that holds nothing else. It is a view of `data` if they lie end to end there."""
        if not self.count:
            return ReadBatch.empty()
        sizes = self._stored_sizes()
        ends = np.cumsum(sizes)
        shift = ends - sizes - self.record_at
        if (shift == shift[0]).all():
            data = self.data[-shift[0] : ends[-1] - shift[0]]
        else:
            data = gather_ranges(self.data, self.record_at, sizes)
        columns: list[Any] = [*(offsets + shift for offsets in self[1:5]), *self[5:]]
        return ReadBatch(data, *columns)

    def _stored_sizes(self) -> NDArray[np.int64]:
        """Each record's size, after writing its flags back."""
        return _store_flags(self.data, self.record_at, self.flag, np.empty(self.count, np.int64))

    def records(self) -> Bytes:
        """The raw records end to end, with their flags written back."""
        return self.compact().data

    def loci(self) -> NDArray[np.int64]:
        return loci_of(self.contig, self.start)

    def end_loci(self) -> NDArray[np.int64]:
        """The locus after each read. One that covers no reference counts as a base long."""
        ends: NDArray[np.int64] = self.loci() + np.maximum(self.end - self.start, 1)
        return ends

    def name(self, read: int) -> str:
        """For messages and tests: far too slow to call for every read."""
        at = int(self.record_at[read])
        size = int(self.data[at + NAME_LENGTH_AT]) - 1
        return self.data[at + NAME_AT : at + NAME_AT + size].tobytes().decode(errors="replace")

    def tags(self, read: int) -> bytes:
        """One read's raw tags. As slow as `name`."""
        at = int(self.record_at[read])
        end = at + 4 + int.from_bytes(self.data[at : at + 4].tobytes(), "little")
        return self.data[self.qual_at[read] + self.length[read] : end].tobytes()


def gather_ranges(data: Bytes, starts: NDArray[np.int64], sizes: NDArray[np.int64]) -> Bytes:
    """A copy of these ranges of `data`, end to end."""
    out = np.empty(sizes.sum(), np.uint8)
    _gather(data, starts, sizes, out)
    return out


@kernel
def _gather(data: Bytes, starts: NDArray[np.int64], sizes: NDArray[np.int64], out: Bytes) -> None:
    to = 0
    for item in range(len(starts)):
        at = starts[item]
        for offset in range(sizes[item]):
            out[np.uint64(to + offset)] = load_u8(data, at + offset)
        to += sizes[item]


@kernel
def _store_flags(
    data: Bytes, record_at: NDArray[np.int64], flag: NDArray[np.uint16], sizes: NDArray[np.int64]
) -> NDArray[np.int64]:
    for read in range(len(record_at)):
        at = record_at[read]
        data[at + FLAG_AT] = flag[read] & 255
        data[at + FLAG_AT + 1] = flag[read] >> 8
        sizes[read] = 4 + load_u32(data, at)
    return sizes
