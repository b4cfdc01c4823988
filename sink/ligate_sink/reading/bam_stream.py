"""Reading a BAM file onwards from any record, a few MiB at a time, with the next requests under way."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ligate_fs.errors import InputError
from ligate_sink.formats import bgzf
from ligate_sink.formats.arrays import Bytes, Offsets
from ligate_sink.formats.bam.records import scan_records
from ligate_sink.formats.bgzf import MAX_BLOCK, Blocks
from ligate_sink.reading.blocks import read_blocks
from ligate_sink.reading.sources import Source


class Records(NamedTuple):
    """Whole records, which lie at `record_at` in `data` and fill it. The offsets of `blocks` count from `data[0]`."""

    data: Bytes
    record_at: Offsets
    blocks: Blocks

    def virtual(self, record: int) -> int:
        """The virtual offset of a record, or, for `len(record_at)`, of what follows the last."""
        at = self.record_at[record] if record < len(self.record_at) else len(self.data)
        return int(self.blocks.virtual(np.array([at]))[0])

    def count_before(self, virtual: int, name: str) -> int:
        """How many of these records precede the record at a virtual offset."""
        if virtual >> 16 < self.blocks.starts[0]:  # It names an empty block, such as an EOF marker within the file.
            return 0
        at = self.blocks.locate(virtual)
        if virtual >> 16 >= self.blocks.end or at >= len(self.data):
            return len(self.record_at)
        count = int(np.searchsorted(self.record_at, at))
        if count == len(self.record_at) or self.record_at[count] != at:
            raise InputError(f"{name} is damaged, or its index is stale: no record starts near byte {virtual >> 16:,}")
        return count


class RecordStream:
    """The records from the virtual offset `begin`. Bytes up to `expected_end` are prefetched; later ones on demand."""

    def __init__(self, source: Source, contigs: int, begin: int, expected_end: int) -> None:
        self._source, self._contigs = source, contigs
        self._supply = read_blocks(source, begin >> 16, expected_end=(expected_end >> 16) + MAX_BLOCK)
        self._skip = begin & 0xFFFF
        # Data and blocks of the last read, and how much of the data has been handed out.
        self._data = np.empty(0, np.uint8)
        self._blocks = Blocks(np.array([begin >> 16]), np.array([-self._skip]))
        self._used = 0
        self.at_end = False

    def read(self) -> Records | None:
        """One or more records, or None at the end of the file."""
        while True:
            self._refill()
            record_at, self._used = scan_records(self._data, self._contigs, self._source.url)
            if self.at_end and (self._used < len(self._data) or self._blocks.inflated_size < 0):
                raise InputError(f"{self._source.url} is truncated: it ends within a record")
            if len(record_at):
                return Records(self._data[: self._used], record_at, self._blocks)
            if self.at_end:
                return None

    def unread(self, records: Records, first: int) -> None:
        """Have the next read repeat the last one's records from `first`, with more after them."""
        self._used = int(records.record_at[first])

    def _refill(self) -> None:
        kept = self._data[self._used :]
        offsets = self._blocks.offsets - self._used
        first = max(int(np.searchsorted(offsets, 0, side="right")) - 1, 0)
        all_starts, all_offsets = [self._blocks.starts[first:]], [offsets[first:]]
        fresh: list[tuple[memoryview, Blocks, int]] = []
        size = int(offsets[-1])
        # At least doubling keeps the work linear, however much is kept.
        while size <= 2 * len(kept):
            if (supplied := next(self._supply, None)) is None:
                self.at_end = True
                break
            packed, blocks = supplied
            fresh.append((packed, blocks, size + self._skip))
            all_starts.append(blocks.starts[1:])
            all_offsets.append(blocks.offsets[1:] + size)
            size += blocks.inflated_size
        data = np.empty(size + self._skip, np.uint8)
        data[: len(kept)] = kept
        for packed, blocks, at in fresh:
            bgzf.inflate_into(packed, blocks, data[at:], self._source.url)
        self._data, self._used, self._skip = data[self._skip :], 0, 0
        self._blocks = Blocks(np.concatenate(all_starts), np.concatenate(all_offsets))


def read_between(source: Source, contigs: int, begin: int, end: int) -> Iterator[Records]:
    """The records from one virtual offset up to another."""
    if begin >= end:
        return
    stream = RecordStream(source, contigs, begin, end)
    while (records := stream.read()) is not None:
        count = records.count_before(end, source.url)
        if count < len(records.record_at):
            if count:
                yield Records(records.data[: records.record_at[count]], records.record_at[:count], records.blocks)
            return
        yield records
