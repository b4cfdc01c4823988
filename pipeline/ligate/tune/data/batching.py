"""Cut a stream into batches at record borders. The borders depend on the bytes alone, never on timing or workers."""

import contextlib
from array import array
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from ligate.tune.data.datasets import Batch, Blob
from ligate.tune.data.formats import FORMATS, Format, Malformed, announced
from ligate.tune.data.streams import Stream

Keep = Callable[[bytes | memoryview], Blob]

FIRST_BATCH = 64 << 10
MAX_RECORD = 1 << 30

# Buffers are used again: the kernel takes longer to hand out fresh pages than a tool like cat takes to fill them.
_spare_buffers: list[bytearray] = []


@dataclass(frozen=True)
class Rules:
    kind: Format
    size: int  # the largest batch, unless one record is larger
    growing: bool = True  # begin with small batches, for a quick first answer
    header_lines: int = 0
    grouped: bool = False  # keep neighbouring lines with the same first column together
    strict: bool = False  # raise Malformed, where otherwise the rest becomes batches without records
    index: Keep | None = None  # stores where the records start; it needs `strict`
    # For a batch's output: finds the text that the tool would repeat for every batch.
    repeated: Callable[[], bytes] | None = None


def cut(stream: Stream, rules: Rules, keep: Keep, known: Iterable[Batch] = ()) -> list[Batch]:
    """At least one batch. `known` are batches in the same format, whose records need no counting again."""
    counts = {batch.body: batch.records for batch in known}
    batches, is_bam = [], rules.kind.name == "bam"
    with Cutter(stream, rules) as cutter, ThreadPoolExecutor(1) as thread:
        data, text = cutter.data, cutter.header()
        header = keep(text) if text else None
        for end in cutter.ends():
            records = index = None
            with memoryview(data)[:end] as view:
                if rules.index:  # Only inputs are indexed, before any tool runs, so hashing has a core to itself.
                    kept = thread.submit(keep, view)
                    try:
                        starts = array("I", cutter.kind.starts(data, end))
                    finally:
                        body = kept.result()
                    records, index = len(starts), rules.index(starts.tobytes())
                else:
                    body = keep(view)
                    with cutter.or_opaque():
                        records = (cutter.kind is rules.kind and counts.get(body)) or cutter.kind.count(data, end)
            batches.append(Batch(body, header, records, is_bam or not end or data[end - 1] == 10, is_bam, index))
    return batches


class Cutter:
    """A context manager. Call `header`; then, for each of `ends`, `data[:end]` is a batch."""

    def __init__(self, stream: Stream, rules: Rules) -> None:
        self._stream, self._rules, self.kind = stream, rules, rules.kind
        self._filled = self._offset = 0
        self._ended = False
        try:
            self.data = _spare_buffers.pop()
        except IndexError:
            self.data = bytearray(FIRST_BATCH)

    def __enter__(self) -> "Cutter":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Malformed) and error.args[0] >= 0:
            error.args = self._offset + error.args[0], error.args[1]
        elif error is None and len(self.data) <= 64 << 20:
            _spare_buffers.append(self.data)

    def header(self) -> bytes:
        size = 0
        with self.or_opaque():
            size = self._header_size()
        header = bytes(self.data[:size])
        if self._rules.strict and self.kind.name != "bam" and b"\0" in header:
            raise Malformed(header.index(0), "its header is not text")
        self._drop(size)
        return header

    def ends(self) -> Iterator[int]:
        rules = self._rules
        while True:
            end = self._border(min(max(FIRST_BATCH, self._offset // 2), rules.size) if rules.growing else rules.size)
            yield end
            self._drop(end)
            if not self._fill(1):
                return

    @contextlib.contextmanager
    def or_opaque(self) -> Iterator[None]:
        """Data that is not in its format counts as plain bytes from there on. A damaged stream is always an error."""
        try:
            yield
        except Malformed as error:
            if self._rules.strict or error.args[0] < 0:
                raise
            self.kind = FORMATS["bytes"]

    def _header_size(self) -> int:
        kind, wanted = self.kind, 64
        if not self._fill(wanted):
            return 0
        if self._rules.repeated is not None and kind.name != "bam":
            kind = announced(self.data[: min(self._filled, wanted)]) or kind
        measure = self._leading_lines if self._rules.header_lines else kind.header_size
        while (size := measure(self.data, self._filled)) is None:
            if self._ended and kind.name == "bam":
                raise Malformed(0, "its header is cut off")
            if self._ended:
                return self._filled
            wanted = _doubled(wanted)
            self._fill(wanted)
        may_be_longer = not self._rules.header_lines and kind.name != "bam"
        if may_be_longer and self._rules.repeated and len(text := self._rules.repeated()) > size:
            self._fill(len(text))
            return len(text) if self.data.startswith(text, 0, self._filled) else size
        return size

    def _leading_lines(self, data: bytearray, end: int) -> int | None:
        at = 0
        for _ in range(self._rules.header_lines):
            if not (at := data.find(b"\n", at, end) + 1):
                return None
        return at

    def _border(self, target: int) -> int:
        wanted = target
        with self.or_opaque():
            while self._fill(wanted + 1) > wanted:
                end = self.kind.last_border(self.data, wanted)
                if end := self._group_start(end) if self._rules.grouped else end:
                    return end
                wanted = _doubled(wanted)
            return self._filled
        return min(self._fill(target), target)

    def _group_start(self, end: int) -> int:
        """Where the last group begins: it may go on beyond `end`."""
        group = None
        while end:
            start = self.data.rfind(b"\n", 0, end - 1) + 1
            name = self.data[start:end].split(b"\t", 1)[0].rstrip(b"\r\n")
            if group is not None and name != group:
                break
            group, end = name, start
        return end

    def _drop(self, count: int) -> None:
        self.data[: self._filled - count] = self.data[count : self._filled]
        self._filled -= count
        self._offset += count

    def _fill(self, wanted: int) -> int:
        while self._filled < wanted and not self._ended:
            if self._filled == len(self.data):
                self.data.extend(bytes(min(3 * len(self.data), max(wanted - self._filled, FIRST_BATCH))))
            with memoryview(self.data)[self._filled : wanted] as room:
                count = self._stream.readinto(room)
            self._filled += count
            self._ended = not count
        return self._filled


def _doubled(size: int) -> int:
    if size >= MAX_RECORD:
        raise Malformed(0, f"a header, record or group is larger than {MAX_RECORD >> 30} GiB")
    return 2 * size
