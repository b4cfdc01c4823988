"""Regions as users type them: `chr1`, `chr1:1,000-2,000`, `chr1:1000`, or `*` for unplaced reads."""

import re
from collections.abc import Container, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ligate_fs.errors import InputError
from ligate_sink.formats.records import UNPLACED, Records

FAR = 1 << 41
_SEPARATOR = re.compile(r"[\s;]+|(?<!\d),|,(?!\d{3}(?![\w:.]))")  # a comma that does not group digits
_RANGE = re.compile(r"(.+):(\d[\d,]*)(-|-(\d[\d,]*))?")


class Region(NamedTuple):
    contig: str
    start: int  # 0-based
    end: int


def parse_regions(text: str, contigs: Container[str] | None, name: str) -> list[Region]:
    """Positions are 1-based and inclusive. `contigs` are those that exist, where that is known."""
    regions = []
    for word in filter(None, _SEPARATOR.split(text)):
        match = None if contigs is not None and word in contigs else _RANGE.fullmatch(word)
        region = Region(word, 0, FAR)
        if match:
            first = int(match[2].replace(",", ""))
            last = int(match[4].replace(",", "")) if match[4] else FAR if match[3] else first
            if last < first:
                raise InputError(f"the region {word} ends before it starts")
            region = Region(match[1], min(max(first - 1, 0), FAR), min(last, FAR))
        if contigs is not None and region.contig not in contigs and word != UNPLACED:
            raise InputError(f"the region {word} names a contig that {name} does not have")
        regions.append(region)
    if not regions:
        raise InputError("the list of regions is empty")
    return regions


class RegionSet:
    """Regions laid along one line, each contig in a stretch of its own."""

    def __init__(self, regions: Sequence[Region]) -> None:
        self._origins = {contig: at * 2 * FAR for at, contig in enumerate({region.contig for region in regions}, 1)}
        spans = sorted((self._origins[contig] + start, self._origins[contig] + end) for contig, start, end in regions)
        self._starts, ends = np.array(spans, np.int64).reshape(-1, 2).T
        self._furthest = np.append(-1, np.maximum.accumulate(ends))

    def overlapping(self, records: Records) -> NDArray[np.bool_]:
        """Which records overlap any of the regions."""
        _, firsts, rows = np.unique(records.contig, return_index=True, return_inverse=True)
        origin = np.array([self._origins.get(records.name(first), 0) for first in firsts.tolist()], np.int64)[rows]
        overlaps = self._furthest[np.searchsorted(self._starts, origin + records.end)] > origin + records.start
        return (origin > 0) & (overlaps | (records.contig < 0))
