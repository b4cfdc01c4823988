"""Regions as users type them: `chr1`, `chr1:1,000-2,000`, `chr1:1000`, or `*` for unplaced reads."""

import re
from collections.abc import Container
from typing import NamedTuple

from ligate_fs.errors import InputError
from ligate_sink.records import UNPLACED

_SEPARATOR = re.compile(r"[\s;]+|(?<!\d),|,(?!\d{3}(?![\w:.]))")  # a comma that does not group digits
_RANGE = re.compile(r"(.+):(\d[\d,]*)(-|-(\d[\d,]*))?")


class Region(NamedTuple):
    contig: str
    start: int  # 0-based
    end: int | None


def parse_regions(text: str, contigs: Container[str] | None, name: str) -> list[Region]:
    """Positions are 1-based and inclusive. `contigs` are those that exist, where that is known."""
    regions = []
    for word in filter(None, _SEPARATOR.split(text)):
        match = None if contigs is not None and word in contigs else _RANGE.fullmatch(word)
        region = Region(word, 0, None)
        if match:
            first = int(match[2].replace(",", ""))
            last = int(match[4].replace(",", "")) if match[4] else None if match[3] else first
            if last is not None and last < first:
                raise InputError(f"the region {word} ends before it starts")
            region = Region(match[1], max(first - 1, 0), last)
        if contigs is not None and region.contig not in contigs and word != UNPLACED:
            raise InputError(f"the region {word} names a contig that {name} does not have")
        regions.append(region)
    if not regions:
        raise InputError("the list of regions is empty")
    return regions
