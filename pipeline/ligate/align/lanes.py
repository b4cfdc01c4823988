"""A lane is one stream of reads: a FASTQ file, a pair of them, or an unaligned BAM. It is aligned in batches."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from ligate.align.unaligned import UnalignedReads
from ligate_sink.formats.arrays import Buffer


class Stretch(NamedTuple):
    """Some records as the lane stores them, with no pair split."""

    first: Buffer
    second: Buffer  # From the file of mates, if there is one.
    progress: float  # The share of the lane that had been read by its end.


class Lane(Protocol):
    @property
    def estimated_bases(self) -> int: ...

    def stretches(self) -> Iterator[Stretch]:
        """The whole lane from its start. It raises InputError at a faulty record."""

    def parse(self, first: Buffer, second: Buffer) -> UnalignedReads:
        """The reads of one stretch, or of several laid end to end."""


def batches(lane: Lane, count: int) -> Iterator[list[Stretch]]:
    """Exactly `count` batches, cut by position in the file: so their number is known before the file is read."""
    held: list[Stretch] = []
    given = 0
    for stretch in lane.stretches():
        while stretch.progress * count > given + 1:
            yield held
            held, given = [], given + 1
        held.append(stretch)
    yield held
    yield from ([] for _ in range(given + 1, count))


def pack(batch: list[Stretch]) -> bytes:
    first = [stretch.first for stretch in batch]
    return b"".join([sum(map(len, first)).to_bytes(8), *first, *(stretch.second for stretch in batch)])  # type: ignore[list-item]


def unpack(lane: Lane, packed: bytes) -> UnalignedReads:
    records, size = memoryview(packed)[8:], int.from_bytes(packed[:8])
    return lane.parse(records[:size], records[size:])
