"""Where records lie, in their buffer and on the genome, whichever their format."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ligate_sink.formats.arrays import Offsets

NO_CONTIG = "*"


class RecordSpans(NamedTuple):
    """The whole records at the front of a buffer. Record i lies at offsets[i]:offsets[i + 1]."""

    offsets: Offsets
    contig: Offsets  # an index into `names`, or -1 for an unplaced read
    start: Offsets  # 0-based
    end: Offsets
    mapped: NDArray[np.bool_]
    names: tuple[str, ...]

    @property
    def size(self) -> int:
        return int(self.offsets[-1])

    def contig_name(self, record: int) -> str:
        return self.names[self.contig[record]] if self.contig[record] >= 0 else NO_CONTIG

    def describe(self, record: int) -> str:
        return describe_position(self.contig_name(record), int(self.start[record]))

    def cut(self, first: int, last: int) -> "RecordSpans":
        """Records first:last, with offsets that count from the first of them."""
        rows = slice(first, last)
        offsets = self.offsets[first : last + 1] - self.offsets[first]
        return RecordSpans(offsets, self.contig[rows], self.start[rows], self.end[rows], self.mapped[rows], self.names)


def describe_position(contig: str, start: int) -> str:
    return "an unplaced read" if contig == NO_CONTIG else f"{contig}:{start + 1}"
