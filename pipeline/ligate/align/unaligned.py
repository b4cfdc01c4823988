"""Reads that are yet to be aligned, in one form whatever file they came from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ligate.reads import flags
from ligate.reads.batch import gather_ranges
from ligate_sink.formats.arrays import Buffer, Bytes, Offsets, as_array

PHRED_OFFSET = 33

_PUNCTUATION = b"@\n+\n"
_AT, _NEWLINE, _SEPARATOR = (0, 1), (1, 1), (1, 3)


class Names(NamedTuple):
    data: Bytes
    at: Offsets
    size: Offsets

    def take(self, which: slice | Offsets) -> "Names":
        return Names(self.data, self.at[which], self.size[which])

    def text(self, read: int) -> str:
        return self.data[self.at[read] :][: self.size[read]].tobytes().decode(errors="replace")

    def equal(self, other: "Names") -> NDArray[np.bool_]:
        common = np.minimum(self.size, other.size)
        mine, theirs = (gather_ranges(names.data, np.ascontiguousarray(names.at), common) for names in (self, other))
        same: NDArray[np.bool_] = self.size == other.size
        same[np.cumsum(common).searchsorted(np.flatnonzero(mine != theirs), "right")] = False
        return same


class UnalignedReads(NamedTuple):
    """Pairs, each with its first read first, and then single reads. Bases and qualities are FASTQ's letters."""

    data: Bytes
    name_at: Offsets
    name_size: Offsets
    bases_at: Offsets
    qualities_at: Offsets
    length: Offsets
    tags_at: Offsets  # As in BAM.
    tags_size: Offsets
    flag: Offsets  # Only the bits that do not depend on alignment.

    @staticmethod
    def lay_out(*buffers: Buffer) -> tuple[Bytes, list[int]]:
        """`data` that holds these buffers, and where each starts in it."""
        arrays = [as_array(buffer) for buffer in (_PUNCTUATION, *buffers)]
        return np.concatenate(arrays), np.cumsum([len(array) for array in arrays[:-1]]).tolist()

    @property
    def paired_count(self) -> int:
        return int(np.count_nonzero(self.flag & flags.PAIRED))

    def take(self, which: slice) -> "UnalignedReads":
        return UnalignedReads(self.data, *(column[which] for column in self[1:]))

    def fastq(self) -> Bytes:
        name, bases = (self.name_at, self.name_size), (self.bases_at, self.length)
        return self._joined([_AT, name, _NEWLINE, bases, _SEPARATOR, (self.qualities_at, self.length), _NEWLINE])

    def names_and_bases(self) -> Bytes:
        """Two lines for each read."""
        return self._joined([(self.name_at, self.name_size), _NEWLINE, (self.bases_at, self.length), _NEWLINE])

    def _joined(self, ranges: Sequence[tuple[Offsets | int, Offsets | int]]) -> Bytes:
        starts, sizes = np.empty((2, len(self.flag), len(ranges)), np.int64)
        for column, (start, size) in enumerate(ranges):
            starts[:, column], sizes[:, column] = start, size
        return gather_ranges(self.data, starts.ravel(), sizes.ravel())
