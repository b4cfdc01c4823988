"""Sets of genome positions, held as ranges of loci so that one search serves all contigs."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ligate_sink.formats.arrays import Offsets
from ligate_sink.formats.loci import MAX_START, PAST_ALL, UNPLACED, contig_of, loci_of, locus_of, start_of

Span = tuple[int, int, int]
"""A contig's number, a 0-based start and an exclusive end."""


class Located(Protocol):
    def loci(self) -> Offsets: ...
    def end_loci(self) -> Offsets: ...


class Intervals:
    """Ranges `loci[i]:end_loci[i]`, sorted and merged. The last is that of the unplaced reads, if they are selected."""

    def __init__(self, loci: Offsets, end_loci: Offsets) -> None:
        order = np.argsort(loci, kind="stable")
        order = order[loci[order] < end_loci[order]]
        loci, max_end = loci[order], np.maximum.accumulate(end_loci[order])
        opens = np.ones(len(loci), np.bool_)
        opens[1:] = loci[1:] > max_end[:-1]
        self.loci, self.end_loci = loci[opens], max_end[np.roll(opens, -1)]

    @classmethod
    def of(cls, spans: Iterable[Span], unplaced: bool = False) -> "Intervals":
        contig, start, end = np.array(list(spans), np.int64).reshape(-1, 3).T
        return cls(np.append(loci_of(contig, start), UNPLACED), np.append(loci_of(contig, end), UNPLACED + unplaced))

    @classmethod
    def of_genome(cls, lengths: Sequence[int], unplaced: bool = False) -> "Intervals":
        return cls.of(((contig, 0, length) for contig, length in enumerate(lengths)), unplaced)

    def __getstate__(self) -> dict[str, Any]:
        return {"loci": self.loci, "end_loci": self.end_loci}

    @property
    def unplaced(self) -> bool:
        """Whether reads with no contig are selected, as by `-L unmapped`."""
        return bool(len(self.loci) and self.loci[-1] == UNPLACED)

    @property
    def bases(self) -> int:
        return int((self.end_loci - self.loci).sum()) - self.unplaced

    @functools.cached_property
    def spans(self) -> list[Span]:
        return self.spans_between(0, UNPLACED)

    def spans_between(self, low: int, high: int) -> list[Span]:
        """The spans that overlap a range of loci, cut to it."""
        rows = self._rows(low, min(high, UNPLACED))
        loci, ends = np.maximum(self.loci[rows], low), np.minimum(self.end_loci[rows], high)
        return list(zip(contig_of(loci).tolist(), start_of(loci).tolist(), start_of(ends).tolist()))

    def within(self, contig: int, start: int, end: int) -> list[Span]:
        """The spans that overlap this one, cut to it."""
        return self.spans_between(locus_of(contig, max(start, 0)), locus_of(contig, end))

    def touching(self, contig: int, start: int, end: int) -> list[tuple[int, int]]:
        """The starts and ends of the spans that overlap this one, uncut."""
        rows = self._rows(locus_of(contig, max(start, 0)), locus_of(contig, end))
        return list(zip(start_of(self.loci[rows]).tolist(), start_of(self.end_loci[rows]).tolist()))

    def touch(self, loci: Offsets, end_loci: Offsets) -> NDArray[np.bool_]:
        """Which of these ranges overlap an interval."""
        return np.searchsorted(self.end_loci, loci, "right") < np.searchsorted(self.loci, end_loci)

    def overlaps(self, reads: Located) -> NDArray[np.bool_]:
        """Which reads are selected. An unmapped read that is placed beside its mate counts as one base there."""
        return self.touch(reads.loci(), reads.end_loci())

    def padded(self, padding: int) -> "Intervals":
        """No interval leaves its contig's loci, but one may now run past the contig's last base."""
        contig, padding = contig_of(self.loci), min(padding, MAX_START)
        last = np.minimum(loci_of(contig, MAX_START), PAST_ALL)
        return Intervals(
            np.maximum(self.loci - padding, loci_of(contig, -1)),
            self.end_loci + np.minimum(last - self.end_loci, padding),
        )

    def __or__(self, other: "Intervals") -> "Intervals":
        return Intervals(np.append(self.loci, other.loci), np.append(self.end_loci, other.end_loci))

    def __sub__(self, other: "Intervals") -> "Intervals":
        edges = np.sort(np.concatenate([self.loci, self.end_loci, other.loci, other.end_loci]))
        lows, highs = edges[:-1], edges[1:]
        kept = self.touch(lows, highs) & ~other.touch(lows, highs)
        return Intervals(lows[kept], highs[kept])

    def __and__(self, other: "Intervals") -> "Intervals":
        return self - (self - other)

    def _rows(self, low: int, high: int) -> slice:
        return slice(self.end_loci.searchsorted(low, "right"), self.loci.searchsorted(high) if low < high else 0)
