"""Random access to a FASTA file's text, stored plain or as BGZF, with recent pages kept in each process."""

import contextlib
import dataclasses
import functools
import itertools
from collections import OrderedDict
from collections.abc import Callable, Iterator
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray

from ligate_fs.errors import InputError
from ligate_sink.formats import bgzf
from ligate_sink.reading.blocks import read_blocks, require_eof_marker
from ligate_sink.reading.sources import Source

_PAGE = 256 << 10
_PAGES_KEPT = 64
_SCAN_STEP = 16 << 20

_pages: OrderedDict[tuple[str, int], Callable[[], bytes]] = OrderedDict()


@dataclasses.dataclass(frozen=True, eq=False)
class Text:
    source: Source
    size: int
    blocks: NDArray[np.int64] | None = None
    """For BGZF, two rows: where each block starts in the file and in the text, then where both end."""
    key: str = dataclasses.field(default_factory=lambda: uuid4().hex, compare=False)  # The same in each copy.

    def read(self, start: int, end: int) -> bytes:
        """Served from whole pages, with the next one under way, since neighbouring requests follow."""
        end = min(end, self.size)
        if end - start > _PAGES_KEPT // 8 * _PAGE:
            return self.read_once(start, end)
        numbers = range(start // _PAGE, (end - 1) // _PAGE + 2)
        pages = [(number * _PAGE, self._page(number)) for number in numbers]
        return b"".join(page()[max(0, start - origin) : end - origin] for origin, page in pages[:-1])

    def read_once(self, start: int, end: int) -> bytes:
        return self._request(start, end)()

    def chunks(self) -> Iterator[bytes]:
        requests = (self._request(at, at + _SCAN_STEP) for at in range(0, self.size + _SCAN_STEP, _SCAN_STEP))
        return (current() for current, _ in itertools.pairwise(requests))

    def _page(self, number: int) -> Callable[[], bytes]:
        key = (self.key, number)
        page = _pages.pop(key, None) or functools.cache(self._request(number * _PAGE, (number + 1) * _PAGE))
        _pages[key] = page
        if len(_pages) > _PAGES_KEPT:
            _pages.popitem(last=False)
        return page

    def _request(self, start: int, end: int) -> Callable[[], bytes]:
        """Start reading. The result waits for the text."""
        end = min(end, self.size)
        if start >= end:
            return bytes
        if self.blocks is None:
            return self._stored(start, end)
        stored, inflated = self.blocks
        first, last = np.searchsorted(inflated, start, "right") - 1, np.searchsorted(inflated, end, "left")
        raw = self._stored(int(stored[first]), int(stored[last]))

        def inflate() -> bytes:
            with contextlib.suppress(InputError):
                text = bgzf.inflate(raw(), self.source.url)
                if len(text) == inflated[last] - inflated[first]:
                    return text[start - inflated[first] : end - inflated[first]].tobytes()
            raise InputError(f"{self.source.url} is damaged near byte {stored[first]:,}, or its .gzi is out of date")

        return inflate

    def _stored(self, start: int, end: int) -> Callable[[], bytes]:
        pending = self.source.read_ahead(start, end)
        # A page outlives its task, so a request that failed, perhaps only for a moment, is made again.
        return lambda: self.source.read(start, end) if pending.exception() else pending.result()


def bgzf_text(source: Source, gzi: bytes | None) -> Text:
    """Take the blocks from the .gzi if it fits the file, and else from the file itself."""
    require_eof_marker(source)
    blocks = _blocks_from_gzi(source, gzi) if gzi else None
    if blocks is None:
        blocks = _scan_blocks(source, 0, 0)
    return Text(source, int(blocks[1, -1]), blocks)


def _blocks_from_gzi(source: Source, gzi: bytes) -> NDArray[np.int64] | None:
    if len(gzi) != 8 + 16 * int.from_bytes(gzi[:8], "little"):
        return None
    listed = np.frombuffer(bytes(16) + gzi[8:], "<i8").reshape(-1, 2).T
    steps = np.diff(listed)
    if (steps < 0).any() or (steps > bgzf.MAX_BLOCK).any() or listed[0, -1] >= source.size:
        return None
    try:
        rest = _scan_blocks(source, int(listed[0, -1]), int(listed[1, -1]))
    except InputError:
        return None
    return np.concatenate([listed[:, :-1], rest], axis=1)


def _scan_blocks(source: Source, stored: int, inflated: int) -> NDArray[np.int64]:
    found = [np.array([[stored], [inflated]], np.int64)]
    for _, blocks in read_blocks(source, stored):
        found.append(np.stack([blocks.starts[1:], blocks.offsets[1:] + found[-1][1, -1]]))
    return np.concatenate(found, axis=1)
