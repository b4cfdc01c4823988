"""Streams all gVCFs side by side, and hands their records on in windows of a bounded size."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ligate.genotyping.genotypes import Ints
from ligate.joint.inputs import Gvcf
from ligate.joint.order import Queue, Window
from ligate.joint.shards import LOOKBACK, Shard
from ligate_fs.errors import InputError
from ligate_sink.formats import bgzf
from ligate_sink.formats.arrays import Bytes, Offsets, as_array
from ligate_sink.formats.loci import PAST_ALL, contig_of, loci_of, locus_of, start_of
from ligate_sink.formats.spans import describe_position
from ligate_sink.formats.vcf.header import FIXED_COLUMNS
from ligate_sink.formats.vcf.lines import scan_text
from ligate_sink.reading.blocks import read_inflated
from ligate_sink.reading.reference import Reference
from ligate_sink.reading.text import MAX_LINE

_TEXT_BYTES = 32 << 20  # A window's aim. No file gives less than a block.
_MOST_TEXT_BYTES = 256 << 10  # of one file
_STORED_BYTES = 320 << 20  # One request for each file. Twice that is held: the one in use and the next.
_LARGEST_REQUEST = 1 << 19
_LONGEST_WINDOW = 1 << 20
_BASES_AT_ONCE = 1 << 21
_NONE = np.empty(0, np.int64)


class Contigs(NamedTuple):
    numbers: Mapping[str, int]
    ends: Offsets  # the locus after each one's last base

    @classmethod
    def of(cls, names: Sequence[str], lengths: Sequence[int]) -> "Contigs":
        return cls({name: number for number, name in enumerate(names)}, loci_of(range(len(names)), np.array(lengths)))

    def record_error(self, gvcf: Gvcf, locus: int, problem: Exception) -> InputError:
        place = describe_position(list(self.numbers)[contig_of(locus)], start_of(locus))
        return InputError(f"{gvcf.url}: the record at {place} {problem}")


class Bases:
    """The reference, fetched far enough ahead that a store's round trips do not count."""

    def __init__(self, reference: Reference) -> None:
        self._reference, self._first, self._bases = reference, 0, np.empty(0, np.uint8)

    def between(self, begin: int, end: int) -> Bytes:
        if not self._first <= begin <= end <= self._first + len(self._bases):
            name, start = self._reference.names[contig_of(begin)], start_of(begin)
            ahead = min(_BASES_AT_ONCE, self._reference.length(name) - start + LOOKBACK)
            self._first, self._bases = begin, self._reference.fetch(name, start, start + max(end - begin, ahead))
        return self._bases[begin - self._first :]


class Interleaved(NamedTuple):
    """The records that start in begin:stop, and earlier ones that reach `begin`."""

    begin: int
    stop: int
    window: Window
    files: Ints
    starts: Offsets


class Cursor:
    """The records of one gVCF that are in memory. Its first requests go out as it is made."""

    def __init__(self, gvcf: Gvcf, offset: int, expected_end: int, contigs: Contigs, files: int = 1) -> None:
        self._gvcf, self._contigs = gvcf, contigs
        self._step = min(max(_TEXT_BYTES // files, bgzf.MAX_BLOCK // 2), _MOST_TEXT_BYTES)
        self._pieces = _read(gvcf, offset, expected_end, min(_STORED_BYTES // files, _LARGEST_REQUEST), self._step)
        self.text: Bytes = np.empty(0, np.uint8)  # It may end with part of a line.
        self.line_at, self.start, self.end = np.zeros(1, np.int64), _NONE, _NONE
        self.ended = False
        self._last = 0

    def fill(self, begin: int) -> None:
        """Drop the records before the first that reaches `begin`, and read a step beyond that locus."""
        while True:
            reaching = self.end >= begin
            self.drop(int(reaching.argmax()) if reaching.any() else len(reaching))
            ahead = self.line_at[-1] - self.line_at[self.start.searchsorted(begin, "right")]
            if ahead >= self._step or not self.read():
                return

    def drop(self, count: int) -> None:
        self.line_at, self.start, self.end = self.line_at[count:], self.start[count:], self.end[count:]

    def read(self) -> bool:
        """Add some records, or return False at the end of the file."""
        url, first, whole = self._gvcf.url, self.line_at[0], self.line_at[-1] - self.line_at[0]
        if self.ended or (piece := next(self._pieces, None)) is None:
            if self.text[self.line_at[-1] :].tobytes().strip():
                raise InputError(f"{url} is truncated: its last line has no end")
            self.ended = True
            return False
        text = np.concatenate([self.text[first:], piece])
        size = max(_after_last_line(text), whole)
        if len(text) - size > MAX_LINE:
            raise InputError(f"{url} has a line longer than the limit of {MAX_LINE:,} bytes")
        tidied, records = scan_text(text[whole:size], url, len(FIXED_COLUMNS) + 1 + len(self._gvcf.samples))
        if len(tidied) != size - whole:
            text = np.concatenate([text[:whole], as_array(tidied), text[size:]])
        if unknown := [name for name in records.names if name not in self._contigs.numbers]:
            raise InputError(f"{url} was called on another reference: this one has no contig {unknown[0]}")
        numbers = np.array([self._contigs.numbers[name] for name in records.names], np.int64)
        origins = loci_of(numbers, 0)[records.contig]
        start, end = origins + records.start, origins + records.end
        if (beyond := end > self._contigs.ends[numbers][records.contig]).any():
            place = records.describe(int(beyond.argmax()))
            raise InputError(f"{url} was called on another reference: its record at {place} ends beyond this one's end")
        if len(start) and (start[0] < self._last or (start[1:] < start[:-1]).any()):
            place = records.describe(int((np.diff(start, prepend=self._last) < 0).argmax()))
            raise InputError(f"{url} is not in the reference's order at {place}: sort it")
        self.text, self._last = text, start[-1] if len(start) else self._last
        self.line_at = np.concatenate([self.line_at[:-1] - first, records.offsets + whole])
        self.start, self.end = np.concatenate([self.start, start]), np.concatenate([self.end, end])
        return True


def _after_last_line(text: Bytes) -> int:
    for size in (1 << 10, len(text)):
        if (found := text[-size:].tobytes().rfind(b"\n")) >= 0:
            return max(len(text) - size, 0) + found + 1
    return 0


def _read(gvcf: Gvcf, offset: int, expected_end: int, request_size: int, step: int) -> Iterator[Bytes]:
    """The text from a virtual offset on, about `step` bytes at a time."""
    source = gvcf.source
    if not gvcf.is_bgzf:
        return (as_array(source.read(at, at + 4 * step)) for at in range(offset >> 16, source.size, 4 * step))
    return read_inflated(source, offset, None, request_size, expected_end, run_size=step, requests_ahead=1)


def read_windows(gvcfs: Sequence[Gvcf], shard: Shard, contigs: Contigs) -> Iterator[Interleaved]:
    """A window's text is overwritten by the next one's."""
    places = zip(gvcfs, shard.offsets.tolist(), shard.expected_ends.tolist())
    cursors = [Cursor(*place, contigs, len(gvcfs)) for place in places]
    queue, restarts, epoch = Queue(len(gvcfs)), [*shard.restarts.tolist(), shard.end], 0
    room, begin = np.empty(0, np.uint8), shard.first
    while begin < shard.end:
        for cursor in cursors:
            cursor.fill(begin)
        if (lowest := min((int(cursor.start[0]) for cursor in cursors if len(cursor.start)), default=PAST_ALL)) > begin:
            begin = lowest
            continue
        while restarts[epoch] <= begin:
            queue.restart()
            epoch += 1
        contig_end = int(contigs.ends[contig_of(begin)])
        known = (int(cursor.start[-1]) for cursor in cursors if not cursor.ended)
        stop = min(restarts[epoch], shard.end, contig_end, begin + _LONGEST_WINDOW, *known)
        taken = [(cursor, int(cursor.start.searchsorted(stop))) for cursor in cursors]
        texts = [cursor.text[cursor.line_at[0] : cursor.line_at[count]] for cursor, count in taken]
        text_at = np.cumsum([0, *map(len, texts)]).tolist()
        room = room if len(room) >= text_at[-1] else np.empty(text_at[-1] * 5 // 4, np.uint8)
        line_at = [cursor.line_at[:count] + (at - cursor.line_at[0]) for (cursor, count), at in zip(taken, text_at)]
        window = Window(
            np.concatenate(texts, out=room[: text_at[-1]]),
            np.concatenate([*line_at, text_at[-1:]]),
            np.concatenate([cursor.start[:count] for cursor, count in taken]),
            np.concatenate([cursor.end[:count] for cursor, count in taken]),
            np.cumsum([0, *(count for _, count in taken)]),
            np.array([cursor.start[count] if count < len(cursor.start) else PAST_ALL for cursor, count in taken]),
        )
        yield Interleaved(begin, stop, window, *queue.interleave(window, begin))
        begin = stop if stop < contig_end else locus_of(contig_of(begin) + 1, 0)
