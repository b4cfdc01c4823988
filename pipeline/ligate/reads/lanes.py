"""Reading a range of places from coordinate-sorted BAM data, and from several such files at once."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from ligate.reads.batch import PAST_ALL, UNPLACED, ReadBatch
from ligate.reads.decoding import Decoder
from ligate.reads.landmarks import Landmarks, Surveyor
from ligate_fs.errors import InputError
from ligate_sink.formats.bgzf import Source
from ligate_sink.reading.bam_stream import Records, RecordStream


@dataclasses.dataclass(frozen=True)
class Lane:
    """One sorted input. Landmarks that an index `claimed` are checked as they are used."""

    name: str  # The user's file, of which `source` may be a sorted copy.
    source: Source
    landmarks: Landmarks
    claimed: bool = False


class LaneScan:
    """The reads that start in `low:high` and, if `overlapping`, those that reach into it. It prefetches once made.

    Reads of one place come in one batch, unplaced ones aside. A scan checks the order of all it passes, and goes on to
    where a scan from `high` would begin. So scans that tile the genome miss no record, whatever the landmarks say.
    """

    def __init__(
        self, lane: Lane, decoder: Decoder, low: int, high: int, overlapping: bool, surveyor: Surveyor | None = None
    ) -> None:
        self._lane, self._decoder, self._surveyor = lane, decoder, surveyor
        self._low, self._high, self._overlapping = low, high, overlapping
        self._row = lane.landmarks.seek(low, overlapping)
        self._stream = self._open()

    def __iter__(self) -> Iterator[ReadBatch]:
        landmarks, url = self._lane.landmarks, self._lane.name
        handover = int(landmarks.offset[landmarks.seek(self._high)])
        handed_over = self._high >= PAST_ALL or handover <= landmarks.offset[self._row]
        previous = 0
        for records, batch in self._decoded():
            places = batch.places()
            if places[0] < previous or (places[1:] < places[:-1]).any():
                raise out_of_order(url, batch.name(int(np.argmax(np.diff(places, prepend=previous) < 0))))
            previous = int(places[-1])
            handed_over = handed_over or records.count_before(handover, url) < batch.count
            count = int(np.searchsorted(places, self._high))
            if count == batch.count and previous != UNPLACED and not self._stream.at_end:
                count = int(np.searchsorted(places, previous))
                self._stream.unread(records, count)
            wanted = self._select(batch, places, count, records)
            if wanted.count:
                yield wanted
            if previous >= self._high and handed_over:
                return

    def _open(self) -> RecordStream:
        source, landmarks = self._lane.source, self._lane.landmarks
        end = landmarks.expected_end(self._high, source.size)
        return RecordStream(source, self._decoder.contigs, int(landmarks.offset[self._row]), end)

    def _decoded(self) -> Iterator[tuple[Records, ReadBatch]]:
        """An index's word that nothing wanted lies earlier is believed only on seeing a read that starts too early."""
        unproven, step = self._lane.claimed, 1
        while True:
            records = self._stream.read()
            batch = self._decoder.decode(records.data, records.record_at) if records else None
            if unproven and self._row and (batch is None or batch.take(slice(1)).places()[0] >= self._low):
                self._row, step = max(self._row - step, 0), 2 * step
                self._stream = self._open()
                continue
            if records is None or batch is None:
                return
            unproven = False
            yield records, batch

    def _select(self, batch: ReadBatch, places: NDArray[np.int64], count: int, records: Records) -> ReadBatch:
        first = min(int(np.searchsorted(places, self._low)), count)
        if self._overlapping and first:
            early = np.flatnonzero(batch.take(slice(first)).end_places() > self._low)
            return batch.take(np.append(early, np.arange(first, count)))
        wanted = batch.take(slice(first, count))
        if self._surveyor:
            self._surveyor.note(wanted, records.blocks)
        return wanted


def out_of_order(url: str, read: str) -> InputError:
    return InputError(
        f"{url} says it is sorted by coordinate, but read {read} is out of order. "
        "Sort it, or put SO:unsorted in its header and ligate will"
    )


def merge_scans(scans: Sequence[LaneScan]) -> Iterator[ReadBatch]:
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
        horizon = min(UNPLACED - 1, *(int(batch.take(slice(-1, None)).places()[0]) for batch, _ in heads))
        ready, waiting = [], []
        for batch, rest in heads:
            count = int(np.searchsorted(batch.places(), horizon, side="right"))
            ready.append(batch.take(slice(count)))
            following = batch.take(slice(count, None)) if count < batch.count else next(rest, None)
            if following is not None:
                waiting.append((following, rest))
        merged = ReadBatch.concatenate(ready)
        yield merged.take(np.argsort(merged.places(), kind="stable"))
        heads = waiting
