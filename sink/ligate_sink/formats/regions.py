"""Regions as users type them, for GATK or for samtools: `chr1`, `chr1:1,000-2,000`, `chr1:1000`, `chr1:1000+`."""

import re
from collections.abc import Collection, Container, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ligate_fs.errors import InputError
from ligate_sink.formats.spans import NO_CONTIG, RecordSpans

FAR = 1 << 41
_SEPARATOR = re.compile(r"[\s;]+|(?<!\d),|,(?!\d{3}(?![\w:.]))")  # a comma that does not group digits
_NUMBER = r"[0-9]{1,3}(?:,[0-9]{3}){1,5}|[0-9]{1,18}"
_RANGE = re.compile(rf"\s*({_NUMBER})\s*(?:([+-])|-\s*({_NUMBER}))?")
_UNPLACED_WORDS = (NO_CONTIG, "unmapped")


class Region(NamedTuple):
    contig: str
    start: int  # 0-based
    end: int  # FAR if it runs to the end of the contig


def parse_region(text: str, contigs: Container[str]) -> Region:
    """Typed positions are 1-based and inclusive. `*` and `unmapped` give the contig NO_CONTIG, for unplaced reads.

    Names may hold colons (HLA-A*01:01), so the whole text is first looked for in `contigs`. Whether the contig exists
    and the positions lie within it is left to the caller.
    """
    name, colon, coordinates = text.rpartition(":")
    match = _RANGE.fullmatch(coordinates)
    if text in contigs:
        if match and name in contigs:
            raise InputError(f"{text} is both a contig and a part of {name}")
        return Region(text, 0, FAR)
    if not colon:
        return Region(NO_CONTIG if text in _UNPLACED_WORDS else text, 0, FAR)
    if match is None:
        raise InputError(f"expected a contig, {name}:START-END, {name}:START+ or {name}:POSITION, not {text[:80]!r}")
    first, last = (int(number.replace(",", "")) for number in (match[1], match[3] or match[1]))
    if last < first:
        raise InputError(f"the region {text} ends before it starts")
    return Region(name.strip(), min(first - 1, FAR), FAR if match[2] else min(last, FAR))


def parse_regions(text: str, contigs: Collection[str], name: str) -> list[Region]:
    """Regions with blanks, commas or semicolons between them, in the file `name`. It may list no `contigs`."""
    regions = [parse_region(word, contigs) for word in _SEPARATOR.split(text) if word]
    if not regions:
        raise InputError("the list of regions is empty")
    for contig, _, _ in regions:
        if contigs and contig not in contigs and contig != NO_CONTIG:
            raise InputError(f"a region names the contig {contig}, which {name} does not have")
    return [Region(contig, max(start, 0), end) for contig, start, end in regions]


class RegionSet:
    """Regions laid along one line, each contig in a stretch of its own."""

    def __init__(self, regions: Sequence[Region]) -> None:
        self._origins = {contig: at * 2 * FAR for at, contig in enumerate({region.contig for region in regions}, 1)}
        spans = sorted((self._origins[contig] + start, self._origins[contig] + end) for contig, start, end in regions)
        self._starts, ends = np.array(spans, np.int64).reshape(-1, 2).T
        self._furthest = np.append(-1, np.maximum.accumulate(ends))

    def overlapping(self, records: RecordSpans) -> NDArray[np.bool_]:
        """Which records overlap any of the regions."""
        _, firsts, rows = np.unique(records.contig, return_index=True, return_inverse=True)
        origin = np.array([self._origins.get(records.contig_name(first), 0) for first in firsts.tolist()], np.int64)[
            rows
        ]
        overlaps = self._furthest[np.searchsorted(self._starts, origin + records.end)] > origin + records.start
        return (origin > 0) & (overlaps | (records.contig < 0))
