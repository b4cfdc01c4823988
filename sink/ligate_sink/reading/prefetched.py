"""Several small reads of a source for the price of one round trip."""

from collections.abc import Sequence
from concurrent.futures import Future

from ligate_sink.formats.bgzf import Source


class Prefetched:
    """A source of which some ranges have been fetched, all at once. Other reads go to the source itself."""

    def __init__(self, source: Source, ranges: Sequence[tuple[int, int]]) -> None:
        self.url, self.size, self._source = source.url, source.size, source
        pending = [(start, source.read_ahead(start, min(end, source.size))) for start, end in ranges]
        self._ranges = [(start, data.result()) for start, data in pending]

    def read(self, start: int, end: int) -> bytes:
        return self.read_ahead(start, end).result()

    def read_ahead(self, start: int, end: int) -> Future[bytes]:
        for first, data in self._ranges:
            if first <= start and min(end, self.size) <= first + len(data):
                done: Future[bytes] = Future()
                done.set_result(data[start - first : end - first])
                return done
        return self._source.read_ahead(start, end)
