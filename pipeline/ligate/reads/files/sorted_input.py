"""Reading a range of loci from a coordinate-sorted file, and from several such files at once."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import ClassVar, Self

import numpy as np

from ligate.reads.batch import ReadBatch
from ligate.reads.decoding import Decoder
from ligate.reads.files.seek_points import IndexedStretch, Indexer, SeekPoints
from ligate_fs.errors import InputError
from ligate_sink.formats.arrays import Offsets
from ligate_sink.formats.loci import PAST_ALL, UNPLACED
from ligate_sink.reading.bam_stream import Records, RecordStream
from ligate_sink.reading.sources import Source


@dataclasses.dataclass(frozen=True)
class SortedInput:
    """Sorted BAM records. Seek points that come `from_index` are checked as they are used."""

    name: str  # The user's file, of which `source` may be a sorted copy.
    source: Source
    seek_points: SeekPoints
    from_index: bool = False

    density: ClassVar[int] = 1  # About how many bytes of BAM a stored byte stands for.

    def scan(
        self, decoder: Decoder, low: int, high: int, overlapping: bool, indexer: Indexer | None = None
    ) -> Iterable[ReadBatch]:
        """The reads that start in `low:high` and, if `overlapping`, those that reach into it. It prefetches at once.

        Reads of one locus come in one batch, unplaced ones aside. A scan checks the order of all it passes, and goes on
        to where a scan from `high` would begin. So scans that tile the genome miss no record, whatever the index says.
        """
        return _BamScan(self, decoder, low, high, overlapping, indexer)

    def indexed_by(self, stretches: Sequence[IndexedStretch]) -> Self:
        """With what the indexers of scans that tile the genome have noted."""
        points = SeekPoints.of_stretches(int(self.seek_points.offset[0]), stretches)
        return dataclasses.replace(self, seek_points=points, from_index=False)


class _BamScan:
    def __init__(
        self, file: SortedInput, decoder: Decoder, low: int, high: int, overlapping: bool, indexer: Indexer | None
    ) -> None:
        self._file, self._decoder, self._indexer = file, decoder, indexer
        self._low, self._high, self._overlapping = low, high, overlapping
        self._row = file.seek_points.seek(low, overlapping)
        self._stream = self._open()

    def __iter__(self) -> Iterator[ReadBatch]:
        points, name = self._file.seek_points, self._file.name
        handover = int(points.offset[points.seek(self._high)])
        handed_over = self._high >= PAST_ALL or handover <= points.offset[self._row]
        previous = 0
        for records, batch in self._decoded():
            loci = ordered_loci(batch, previous, name)
            previous = int(loci[-1])
            handed_over = handed_over or records.count_before(handover, name) < batch.count
            count = int(np.searchsorted(loci, self._high))
            if count == batch.count and previous != UNPLACED and not self._stream.at_end:
                count = int(np.searchsorted(loci, previous))
                self._stream.unread(records, count)
            wanted = reads_from(batch.take(slice(count)), loci[:count], self._low, self._overlapping)
            if self._indexer:
                self._indexer.note(wanted, records.blocks)
            if wanted.count:
                yield wanted
            if previous >= self._high and handed_over:
                return

    def _open(self) -> RecordStream:
        source, points = self._file.source, self._file.seek_points
        end = points.expected_end(self._high, source.size)
        return RecordStream(source, self._decoder.contigs, int(points.offset[self._row]), end)

    def _decoded(self) -> Iterator[tuple[Records, ReadBatch]]:
        """An index's word that nothing wanted lies earlier is believed only on seeing a read that starts too early."""
        unproven, step = self._file.from_index, 1
        while True:
            records = self._stream.read()
            batch = self._decoder.decode(records.data, records.record_at) if records else None
            if unproven and self._row and (batch is None or batch.take(slice(1)).loci()[0] >= self._low):
                self._row, step = max(self._row - step, 0), 2 * step
                self._stream = self._open()
                continue
            if records is None or batch is None:
                return
            unproven = False
            yield records, batch


def ordered_loci(batch: ReadBatch, previous: int, name: str) -> Offsets:
    """The reads' loci, which must not fall, nor start before the locus `previous`."""
    loci = batch.loci()
    if loci[0] < previous or (loci[1:] < loci[:-1]).any():
        raise out_of_order(name, batch.name(int(np.argmax(np.diff(loci, prepend=previous) < 0))))
    return loci


def reads_from(batch: ReadBatch, loci: Offsets, low: int, overlapping: bool) -> ReadBatch:
    """The reads that start at `low` or later and, if `overlapping`, those that cover it."""
    first = int(np.searchsorted(loci, low))
    if overlapping and first:
        early = np.flatnonzero(batch.take(slice(first)).end_loci() > low)
        return batch.take(np.append(early, np.arange(first, batch.count)))
    return batch.take(slice(first, None))


def out_of_order(name: str, read: str) -> InputError:
    return InputError(
        f"{name} says it is sorted by coordinate, but read {read} is out of order. "
        "Sort it, or put SO:unsorted in its header and ligate will"
    )


def merge_scans(scans: Sequence[Iterable[ReadBatch]]) -> Iterator[ReadBatch]:
    """The reads of all the scans in coordinate order. Unplaced reads follow, one input after another."""
    if len(scans) == 1:
        yield from scans[0]
        return
    heads = [(batch, rest) for rest in map(iter, scans) if (batch := next(rest, None)) is not None]
    while heads:
        if all(batch.contig[0] < 0 for batch, _ in heads):
            for batch, rest in heads:
                yield batch
                yield from rest
            return
        horizon = min(UNPLACED - 1, *(int(batch.take(slice(-1, None)).loci()[0]) for batch, _ in heads))
        ready, waiting = [], []
        for batch, rest in heads:
            count = int(np.searchsorted(batch.loci(), horizon, side="right"))
            ready.append(batch.take(slice(count)))
            following = batch.take(slice(count, None)) if count < batch.count else next(rest, None)
            if following is not None:
                waiting.append((following, rest))
        merged = ReadBatch.concatenate(ready)
        yield merged.take(np.argsort(merged.loci(), kind="stable"))
        heads = waiting
