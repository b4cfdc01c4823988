"""Reading a BGZF file by blocks, a few MiB at a time and with the next requests under way."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future

import numpy as np

from ligate_fs.errors import InputError
from ligate_sink.formats import bgzf
from ligate_sink.formats.arrays import Bytes
from ligate_sink.formats.bgzf import EOF_BLOCK, MAX_BLOCK, RUN_SIZE, Blocks
from ligate_sink.reading.sources import READ_SIZE, Source

_FIRST_REQUEST = 1 << 19
_LARGEST_REQUEST = READ_SIZE
_REQUESTS_AHEAD = 3


def require_eof_marker(source: Source) -> None:
    """Refuse a file that was cut short, before any long work on it."""
    if source.read(max(source.size - len(EOF_BLOCK), 0), source.size) != EOF_BLOCK:
        bgzf.scan(source.read(0, min(source.size, MAX_BLOCK)), source.url, stop=1)
        raise InputError(f"{source.url} is truncated: it lacks the BGZF EOF marker")


def find_block(source: Source, position: int) -> int:
    """Where the first block at or after any byte position begins, or the file's size if none does."""
    if position <= 0 or position >= source.size:
        return min(max(position, 0), source.size)
    data = source.read(position, min(position + 4 * MAX_BLOCK, source.size))
    at = data.find(bgzf.MAGIC)
    while 0 <= at < MAX_BLOCK:
        # Stored data can imitate a header, so the blocks must chain through the whole window, and inflate.
        try:
            blocks = bgzf.scan(data[at:], source.url, position + at)
            if blocks.end == source.size or position + len(data) < min(source.size, blocks.end + MAX_BLOCK):
                bgzf.inflate(
                    data[at : blocks.starts[min(1, len(blocks.starts) - 1)] - position], source.url, position + at
                )
                return position + at
        except InputError:
            pass
        at = data.find(bgzf.MAGIC, at + 1)
    if len(data) < MAX_BLOCK:
        return source.size
    raise bgzf.corrupt_error(source.url, position)


def read_blocks(
    source: Source,
    start: int = 0,
    stop: int | None = None,
    read_size: int = READ_SIZE,
    expected_end: int | None = None,
    run_size: int = RUN_SIZE,
    requests_ahead: int = _REQUESTS_AHEAD,
) -> Iterator[tuple[memoryview, Blocks]]:
    """The blocks that begin in start:stop, still compressed, for `inflate_into`. A run inflates to about `run_size`.

    A block must begin at `start`. The first requests go out at once. Bytes past `expected_end` are fetched only on
    demand and little by little, so 0 suits a short look.
    """
    end = source.size if stop is None else min(stop, source.size)
    if expected_end is None:
        expected_end = end - 1 + MAX_BLOCK if start < end else 0
    requests = _Requests(source, start, expected_end, min(max(read_size, MAX_BLOCK), _LARGEST_REQUEST), requests_ahead)

    def runs(position: int) -> Iterator[tuple[memoryview, Blocks]]:
        rest = b""
        while position < end:
            if not (data := requests.take()):
                raise bgzf.truncated_error(source.url)
            packed = memoryview(rest + data if rest else data)
            blocks = bgzf.scan(packed, source.url, position, end)
            yield from bgzf.in_runs(packed, blocks, run_size)
            rest, position = bytes(packed[blocks.end - position :]), blocks.end

    return runs(start)


def read_inflated(
    source: Source,
    begin: int = 0,
    end: int | None = None,
    read_size: int = READ_SIZE,
    expected_end: int | None = None,
    run_size: int = RUN_SIZE,
    requests_ahead: int = _REQUESTS_AHEAD,
) -> Iterator[Bytes]:
    """The inflated bytes between two virtual offsets, in pieces that may end anywhere. `end=None` is the file's end."""
    if begin >> 16 > source.size or (end or 0) >> 16 > source.size:
        raise _stale(source.url)
    stop = None if end is None else (end >> 16) + bool(end & 0xFFFF)
    runs = read_blocks(source, begin >> 16, stop, read_size, expected_end, run_size, requests_ahead)
    return _inflated(runs, begin, end, source)


def _inflated(
    runs: Iterator[tuple[memoryview, Blocks]], begin: int, end: int | None, source: Source
) -> Iterator[Bytes]:
    for data, blocks in runs:
        out = np.empty(blocks.inflated_size, np.uint8)
        bgzf.inflate_into(data, blocks, out, source.url)
        low = blocks.locate(begin) if blocks.starts[0] == begin >> 16 else 0
        high = blocks.locate(end) if end is not None and end >> 16 < blocks.end else len(out)
        if low < 0 or high < 0:
            raise _stale(source.url)
        yield out[low:high]


def _stale(name: str) -> InputError:
    return InputError(f"{name} does not match its index, which points outside the file's blocks: index it again")


class _Requests:
    """Consecutive ranges of a source. They start small, so that work begins soon, and again past the expected end."""

    def __init__(self, source: Source, start: int, expected_end: int, largest: int, ahead: int) -> None:
        self._source, self._position, self._ahead = source, start, ahead
        self._expected_end = min(expected_end, source.size)
        self._largest, self._extra_size = largest, MAX_BLOCK
        self._size = largest if self._expected_end - start <= largest else min(_FIRST_REQUEST, largest)
        self._pending: deque[Future[bytes]] = deque()
        self._top_up()

    def take(self) -> bytes:
        """The next range; empty at the end of the source."""
        if not self._pending:
            if self._position >= self._source.size:
                return b""
            self._request(min(self._position + self._extra_size, self._source.size))
            self._extra_size = min(2 * self._extra_size, self._largest)
        first = self._pending.popleft()
        self._top_up()
        return first.result()

    def _top_up(self) -> None:
        while len(self._pending) < self._ahead and self._position < self._expected_end:
            self._request(min(self._position + self._size, self._expected_end))
            self._size = min(2 * self._size, self._largest)

    def _request(self, end: int) -> None:
        self._pending.append(self._source.read_ahead(self._position, end))
        self._position = end
