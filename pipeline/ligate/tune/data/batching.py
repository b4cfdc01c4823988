"""Cut a stream into parts at record borders. The borders depend on the bytes alone, never on timing or workers."""

import contextlib
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from ligate.tune.data.datasets import Blob, Part, blob_of
from ligate.tune.data.formats import FORMATS, Format, Malformed, announced
from ligate.tune.data.streams import ReadInto

Keep = Callable[[memoryview, Blob], Blob]

FIRST_BATCH = 64 << 10
MAX_RECORD = 1 << 30

# Buffers are used again: the kernel takes longer to hand out fresh pages than a tool like cat takes to fill them.
_spare_buffers: list[bytearray] = []


@dataclass(frozen=True)
class Rules:
    kind: Format
    size: int  # the largest part, unless one record is larger
    growing: bool = True  # begin with small parts, for a quick first answer
    header_lines: int = 0
    grouped: bool = False  # keep neighbouring lines with the same first column together
    strict: bool = False  # raise Malformed, where otherwise the rest becomes parts without records
    index: Keep | None = None  # stores where the records start; it needs `strict`
    # For a batch's output: finds the text that the tool would repeat for every batch.
    repeated: Callable[[], bytes] | None = None


def cut(read: ReadInto, rules: Rules, keep: Keep, known: Iterable[Part] = ()) -> list[Part]:
    """At least one part. `known` are parts in the same format, whose records need no counting again."""
    try:
        data = _spare_buffers.pop()
    except IndexError:
        data = bytearray(FIRST_BATCH)
    cutter = _Cutter(read, rules, keep, data, {part.body: part for part in known if part.records is not None})
    try:
        parts = cutter.run()
    except Malformed as error:
        at, reason = error.args
        raise Malformed(cutter.offset + at, reason) from None
    if len(data) <= 64 << 20:
        _spare_buffers.append(data)
    return parts


def read_index(data: bytes) -> Sequence[int]:
    return array("I", data)


class _Cutter:
    def __init__(self, read: ReadInto, rules: Rules, keep: Keep, data: bytearray, known: dict[Blob, Part]) -> None:
        self._read, self._rules, self._keep, self._data, self._known = read, rules, keep, data, known
        self._kind = rules.kind
        self._filled = 0
        self._ended = False
        self.offset = 0

    def run(self) -> list[Part]:
        size = 0
        with self._or_opaque():
            size = self._header_size()
        if self._rules.strict and self._kind.name != "bam" and (at := self._data.find(b"\0", 0, size)) >= 0:
            raise Malformed(at, "its header is not text")
        header = self._store(size) if size else None
        self._drop(size)
        parts: list[Part] = []
        while not parts or self._fill(1):
            rules = self._rules
            target = min(max(FIRST_BATCH, self.offset // 2), rules.size) if rules.growing else rules.size
            end = self._border(target)
            parts.append(self._part(end, header))
            self._drop(end)
        return parts

    def _header_size(self) -> int:
        kind, wanted = self._kind, 64
        if not self._fill(wanted):
            return 0
        if self._rules.repeated is not None and kind.name != "bam":
            kind = announced(self._data[: min(self._filled, wanted)]) or kind
        measure = self._leading_lines if self._rules.header_lines else kind.header_size
        while (size := measure(self._data, self._filled)) is None:
            if self._ended and kind.name == "bam":
                raise Malformed(0, "its header is cut off")
            if self._ended:
                return self._filled
            wanted = _doubled(wanted)
            self._fill(wanted)
        may_be_longer = not self._rules.header_lines and kind.name != "bam"
        if may_be_longer and self._rules.repeated and len(text := self._rules.repeated()) > size:
            self._fill(len(text))
            return len(text) if self._data.startswith(text, 0, self._filled) else size
        return size

    def _leading_lines(self, data: bytearray, end: int) -> int | None:
        at = 0
        for _ in range(self._rules.header_lines):
            if not (at := data.find(b"\n", at, end) + 1):
                return None
        return at

    def _border(self, target: int) -> int:
        wanted = target
        with self._or_opaque():
            while self._fill(wanted + 1) > wanted:
                end = self._kind.last_border(self._data, wanted)
                if end := self._group_start(end) if self._rules.grouped else end:
                    return end
                wanted = _doubled(wanted)
            return self._filled
        return min(self._fill(target), target)

    def _group_start(self, end: int) -> int:
        """Where the last group begins: it may go on beyond `end`."""
        group = None
        while end:
            start = self._data.rfind(b"\n", 0, end - 1) + 1
            name = self._data[start:end].split(b"\t", 1)[0].rstrip(b"\r\n")
            if group is not None and name != group:
                break
            group, end = name, start
        return end

    def _part(self, end: int, header: Blob | None) -> Part:
        if self._rules.index is None:
            body, records, index = self._store(end), None, None
            with self._or_opaque():
                known = self._known.get(body) if self._kind is self._rules.kind else None
                records = known.records if known else self._kind.count(self._data, end)
        else:
            body, starts = self._store_and_index(end)
            records, index = len(starts) // 4, self._rules.index(memoryview(starts), blob_of(starts))
        inflated = self._rules.kind.name == "bam"
        return Part(body, header, records, inflated or not end or self._data[end - 1] == 10, inflated, index)

    @contextlib.contextmanager
    def _or_opaque(self) -> Iterator[None]:
        try:
            yield
        except Malformed:
            if self._rules.strict:
                raise
            self._kind = FORMATS["bytes"]

    def _store(self, end: int) -> Blob:
        with memoryview(self._data) as whole, whole[:end] as view:
            return self._keep(view, blob_of(view))

    def _store_and_index(self, end: int) -> tuple[Blob, bytes]:
        """Only inputs are indexed, and while one is read no tool is running yet: hashing can have a core of its own."""
        from concurrent.futures import ThreadPoolExecutor

        with memoryview(self._data) as whole, whole[:end] as view, ThreadPoolExecutor(1) as thread:
            blob = thread.submit(blob_of, view)
            starts = array("I", self._kind.starts(self._data, end)).tobytes()
            return self._keep(view, blob.result()), starts

    def _drop(self, count: int) -> None:
        self._data[: self._filled - count] = self._data[count : self._filled]
        self._filled -= count
        self.offset += count

    def _fill(self, wanted: int) -> int:
        while self._filled < wanted and not self._ended:
            if self._filled == len(self._data):
                self._data.extend(bytes(min(3 * len(self._data), max(wanted - self._filled, FIRST_BATCH))))
            with memoryview(self._data) as whole, whole[self._filled : wanted] as room:
                count = self._read(room)
            self._filled += count
            self._ended = not count
        return self._filled


def _doubled(size: int) -> int:
    if size >= MAX_RECORD:
        raise Malformed(0, f"a header, record or group is larger than {MAX_RECORD >> 30} GiB")
    return 2 * size
