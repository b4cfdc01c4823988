"""Random access to a FASTA file's text, stored plain or as BGZF, with recent pages kept in each process."""

import dataclasses
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ligate_fs.errors import InputError
from ligate_sink import bgzf

_PAGE = 1 << 20
_PAGES_KEPT = 32

_pages: OrderedDict[tuple[str, Any, int], bytes] = OrderedDict()


class Pinned(bgzf.Source, Protocol):
    @property
    def version(self) -> Any: ...


@dataclasses.dataclass(frozen=True, eq=False)
class Text:
    source: Pinned
    size: int
    blocks: NDArray[np.int64] | None = None
    """For BGZF, two rows: where each block starts in the file and in the text, then where both end."""

    def read(self, start: int, end: int) -> bytes:
        """Served from whole pages, since neighbouring requests follow."""
        end = min(end, self.size)
        if end - start > 4 * _PAGE:
            return self.read_once(start, end)
        pages = range(start // _PAGE, (end - 1) // _PAGE + 1)
        return b"".join(self._page(page)[max(0, start - page * _PAGE) : end - page * _PAGE] for page in pages)

    def read_once(self, start: int, end: int) -> bytes:
        end = min(end, self.size)
        if start >= end:
            return b""
        if self.blocks is None:
            return self.source.read(start, end)
        stored, inflated = self.blocks
        first, last = np.searchsorted(inflated, start, "right") - 1, np.searchsorted(inflated, end, "left")
        raw = self.source.read(int(stored[first]), int(stored[last]))
        try:
            text = bgzf.inflate(raw, self.source.url).tobytes()
        except InputError:
            text = b""
        if len(text) != inflated[last] - inflated[first]:
            raise InputError(f"{self.source.url} is damaged near byte {stored[first]:,}, or its .gzi is out of date")
        return text[start - inflated[first] : end - inflated[first]]

    def chunks(self) -> Iterator[bytes]:
        return (self.read_once(at, at + 16 * _PAGE) for at in range(0, self.size, 16 * _PAGE))

    def _page(self, number: int) -> bytes:
        key = (self.source.url, self.source.version, number)
        page = _pages.pop(key, None) or self.read_once(number * _PAGE, (number + 1) * _PAGE)
        _pages[key] = page
        if len(_pages) > _PAGES_KEPT:
            _pages.popitem(last=False)
        return page


def bgzf_text(source: Pinned, gzi: bytes | None) -> Text:
    """Take the blocks from the .gzi if it fits the file, and else from the file itself."""
    bgzf.require_end_block(source)
    blocks = _blocks_from_gzi(source, gzi) if gzi else None
    if blocks is None:
        blocks = _scan_blocks(source, 0, 0)
    return Text(source, int(blocks[1, -1]), blocks)


def _blocks_from_gzi(source: Pinned, gzi: bytes) -> NDArray[np.int64] | None:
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


def _scan_blocks(source: Pinned, stored: int, inflated: int) -> NDArray[np.int64]:
    found = [np.array([[stored], [inflated]], np.int64)]
    for _, blocks in bgzf.read_blocks(source, stored):
        found.append(np.stack([blocks.starts[1:], blocks.offsets[1:] + found[-1][1, -1]]))
    return np.concatenate(found, axis=1)
