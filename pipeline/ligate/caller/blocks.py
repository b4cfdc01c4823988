"""Writes a gVCF's lines: variant records, with the positions between them in blocks or one by one."""

import dataclasses
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ligate.caller.genotyping import HIGHEST_GQ
from ligate.caller.options import CallerOptions
from ligate.caller.reference_confidence import Confidence
from ligate.caller.row_text import LETTER, NUMBER, format_rows
from ligate_sink.reading.reference import Reference

_IN_RECORD = -1
_POSITIONS_AT_ONCE = 1 << 16


class Record(NamedTuple):
    start: int
    end: int
    text: str


class PositionWriter:
    """A line for each position. Stretches come in order; only lines that begin in `owned` are kept."""

    def __init__(self, reference: Reference, contig: str, owned: tuple[int, int], options: CallerOptions) -> None:
        self.chunks: list[bytes] = []
        self._reference, self._contig, self._owned = reference, contig, owned
        self._ploidy = options.sample_ploidy
        self._hom_ref, self._pls = "/".join("0" * self._ploidy), "0" + ",#" * self._ploidy
        self._template = self._line(".", "GT:AD:DP:GQ:PL", f"#,#:#:#:{self._pls}")

    def _line(self, info: str, keys: str, values: str) -> str:
        """A template that takes the position, the base, and a number for each #."""
        rest = f"#\t.\t{LETTER}\t<NON_REF>\t.\t.\t{info}\t{keys}\t{self._hom_ref}:{values}\n"
        return f"{self._contig}\t{rest.replace('#', NUMBER)}"

    @property
    def needs_more(self) -> bool:
        """Whether an owned line hangs on positions that have not come yet."""
        return False

    def add(self, stretch: Confidence, records: list[Record]) -> None:
        positions = np.arange(len(stretch.depth)) + stretch.start
        quality = np.minimum(stretch.pls[1:].min(axis=0), HIGHEST_GQ)
        depths = stretch.depth - stretch.alt_depth, stretch.alt_depth, stretch.depth
        wanted = np.ones(len(positions), np.bool_)
        wanted[[record.start - stretch.start for record in records]] = False
        self._write(positions, [stretch.reference, *depths, quality, *stretch.pls[1:]], wanted, records)

    def _write(
        self, positions: NDArray[np.int64], columns: list[Any], wanted: NDArray[np.bool_], records: list[Record]
    ) -> None:
        """The owned ones of the wanted rows and of the records, in order."""
        start, end = self._owned
        rows = np.flatnonzero(wanted & (positions >= start) & (positions < end))
        positions, records = positions[rows], [record for record in records if start <= record.start < end]
        places = positions.searchsorted([record.start for record in records]).tolist()
        inserted = [(place, record.text) for place, record in zip(places, records)]
        self.chunks.append(format_rows(self._template, [positions + 1, *[each[rows] for each in columns]], inserted))

    def add_uncovered(self, start: int, end: int) -> None:
        end = min(end, self._owned[1])
        for first in range(max(start, self._owned[0]), end, _POSITIONS_AT_ONCE):
            bases = self._reference.fetch(self._contig, first, min(end, first + _POSITIONS_AT_ONCE))
            zeros = np.zeros((self._ploidy + 1, len(bases)), np.int64)
            self.add(Confidence(first, bases, zeros[0], zeros[0], zeros), [])

    def end_interval(self) -> None:
        """The next stretch does not follow on from the last."""


@dataclasses.dataclass
class _OpenBlock:
    """A block that may go on in the next stretch, however long it gets."""

    start: int
    end: int
    band: int
    pls: list[int]  # The lowest so far, without hom-ref's 0.
    depths: Counter[int]

    def median_depth(self) -> int:
        depths = sorted(self.depths)
        ranks = np.cumsum([self.depths[depth] for depth in depths])
        low, high = ranks.searchsorted([(ranks[-1] - 1) // 2, ranks[-1] // 2], "right").tolist()
        return int(depths[low] + depths[high] + 1) // 2


class BlockWriter(PositionWriter):
    """Neighbours in one GQ band share a line. A block belongs to the span in which it begins, wherever it ends."""

    def __init__(self, reference: Reference, contig: str, owned: tuple[int, int], options: CallerOptions) -> None:
        super().__init__(reference, contig, owned, options)
        floors = np.array([0, *options.gvcf_gq_bands])
        self._band_of = floors[floors.searchsorted(np.arange(HIGHEST_GQ + 1), "right") - 1]  # Named by its lowest GQ.
        self._floor = options.floor_blocks
        keys, values = ("GT:DP:GQ", "#:#") if self._floor else ("GT:DP:GQ:MIN_DP:PL", f"#:#:#:{self._pls}")
        self._template = self._line("END=#", keys, values)
        self._open: _OpenBlock | None = None
        self._record_end = 0

    @property
    def needs_more(self) -> bool:
        return self._open is not None and self._owned[0] <= self._open.start < self._owned[1]

    def add(self, stretch: Confidence, records: list[Record]) -> None:
        origin, depth, pls = stretch.start, stretch.depth, stretch.pls[1:]
        quality = np.minimum(pls.min(axis=0), HIGHEST_GQ)
        band = self._band_of[quality]
        # As in GATK, blocks resume after the latest record, even inside an earlier and longer one.
        start = origin
        for record in records:
            band[start - origin : max(0, min(self._record_end, record.start) - origin)] = _IN_RECORD
            start, self._record_end = record.start, record.end
        band[start - origin : max(0, self._record_end - origin)] = _IN_RECORD

        edges = np.concatenate([[0], np.flatnonzero(band[1:] != band[:-1]) + 1, [len(band)]])
        starts, ends = edges[:-1], edges[1:]
        lowest_pls = np.minimum.reduceat(pls, starts, axis=1)

        def extend(run: int) -> None:
            first, stop = int(starts[run]), int(ends[run])
            depths = Counter(dict(zip(*[each.tolist() for each in np.unique(depth[first:stop], return_counts=True)])))
            self._extend(_OpenBlock(origin + first, origin + stop, band[first], lowest_pls[:, run].tolist(), depths))

        extend(0)
        if len(starts) > 1:
            self._close()
        ordered = np.sort(np.repeat(starts << 32, ends - starts) | depth) & 0xFFFFFFFF
        median = (ordered[(starts + ends - 1) // 2] + ordered[(starts + ends) // 2] + 1) // 2
        columns = [stretch.reference[starts], origin + ends, median]
        if self._floor:
            columns.append(band[starts])
        else:
            columns += np.minimum.reduceat(quality, starts), ordered[starts], *lowest_pls
        whole = band[starts] != _IN_RECORD
        whole[[0, -1]] = False
        self._write(origin + starts, columns, whole, records)
        if len(starts) > 1:
            extend(-1)

    def add_uncovered(self, start: int, end: int) -> None:
        start = max(start, self._record_end)
        if start < end:
            self._extend(_OpenBlock(start, end, 0, [0] * self._ploidy, Counter({0: end - start})))

    def end_interval(self) -> None:
        self._close()

    def _extend(self, run: _OpenBlock) -> None:
        block = self._open
        if block is not None and block.band == run.band and block.end == run.start:
            block.end, block.pls = run.end, list(map(min, block.pls, run.pls))
            block.depths += run.depths
        else:
            self._close()
            self._open = None if run.band == _IN_RECORD else run

    def _close(self) -> None:
        block = self._open
        if block is not None and self.needs_more:
            (base,) = self._reference.fetch(self._contig, block.start, block.start + 1).tolist()
            values = [block.band] if self._floor else [min(*block.pls, HIGHEST_GQ), min(block.depths), *block.pls]
            row = block.start + 1, base, block.end, block.median_depth(), *values
            self.chunks.append(format_rows(self._template, [[value] for value in row]))
        self._open = None
