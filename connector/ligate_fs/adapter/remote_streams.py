"""Open files, as the JVM's streams call them."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ligate_fs.adapter.server import Remote, operation
from ligate_fs.adapter.shared_memory import shared
from ligate_fs.objects.pieces import READ_CHUNK
from ligate_fs.objects.streams import InputStream, OutputStream, ReadAhead

_TAIL_BYTES = 64 << 10


@dataclass
class Loan(Remote):
    """Keeps shared memory from being used again until the JVM has copied it."""

    data: list[bytes]


class Reader(Remote):
    def __init__(self, stream: InputStream) -> None:
        self._stream = stream
        stream.source.allocate = shared.take
        self._ahead = ReadAhead(stream.source)
        self._lock = threading.Lock()
        self._started = False

    @operation
    def read(self, position: int, wanted: int, room: int) -> memoryview | tuple[bytes, int, int]:
        """What is at hand, which is at least one byte: either up to `room` bytes, or none and a place in shared memory.

        That place, an offset and a length, holds until the next `read` or `unbuffer`.
        """
        size = self._stream.size
        if not 0 <= position < size or min(wanted, room) < 1:
            raise EOFError(f"{self._stream.source.url}: cannot read {wanted} bytes at {position} of {size}")
        with self._lock:
            # Parquet and ORC read their footers backwards: one request serves all those reads.
            if not self._started and position > size - _TAIL_BYTES:
                self._ahead.view(max(size - _TAIL_BYTES, 0), size)
            self._started = True
            data = self._ahead.view(position, position + min(wanted, READ_CHUNK))
        offset = shared.offset_of(data)
        return data[:room] if offset is None else (b"", offset, len(data))

    @operation
    def check_ranges(self, *numbers: int) -> int:
        """Hadoop wants these refused before a vectored read returns, and a range past the end only afterwards."""
        ranges, name = _ranges(numbers), self._stream.source.url
        for position, length in ranges:
            if length < 0:
                raise ValueError(f"{name}: a range has length {length}")
            if position < 0:
                raise EOFError(f"{name}: a range starts at {position}")
        return sum(length for _, length in ranges)

    @operation
    def read_ranges(self, *numbers: int) -> tuple[list[bytes], tuple[Loan, list[tuple[int, int, int]]] | None]:
        """Each range's bytes, or none for those in shared memory, whose numbers, offsets and lengths then follow."""
        found = self._stream.read_vectored(_ranges(numbers))
        offsets = [shared.offset_of(data) for data in found]
        places = [(number, offset, len(found[number])) for number, offset in enumerate(offsets) if offset is not None]
        piped = [data if offset is None else b"" for data, offset in zip(found, offsets, strict=True)]
        return piped, (Loan(found), places) if places else None

    @operation
    def unbuffer(self) -> None:
        with self._lock:
            self._ahead.drop()

    def release(self) -> None:
        self.unbuffer()


def _ranges(numbers: tuple[int, ...]) -> list[tuple[int, int]]:
    return list(zip(numbers[::2], numbers[1::2], strict=True))


class Writer(Remote):
    def __init__(self, stream: OutputStream) -> None:
        self._stream = stream
        self._lock = threading.Lock()

    @operation
    def write(self, data: bytes) -> None:
        with self._lock:
            self._stream.write(data)

    @operation
    def finish(self, last_data: bytes) -> None:
        with self._lock:
            self._stream.write(last_data)
            self._stream.close()

    @contextmanager
    def paused(self, reopen: Callable[[], OutputStream]) -> Iterator[None]:
        """Publishes what has come so far, and after the block goes on in another stream."""
        with self._lock:
            was_open = not self._stream.closed
            if was_open:
                self._stream.close()
            try:
                yield
            finally:
                if was_open:
                    self._stream = reopen()

    def release(self) -> None:
        with self._lock:
            self._stream.abort()
