"""The haplotypes of a batch of regions."""

from typing import NamedTuple

import numpy as np

from ligate.caller.sequences.arrays import Cigar, Records, fields
from ligate.genotyping.genotypes import Indices
from ligate_sink.formats.arrays import Bytes

HAPLOTYPE = fields(
    "start",  # On the reference.
    "end",
    "begin",  # In `bases`.
    "stop",
    "cigar_begin",  # In `cigar`: M, I and D elements as in BAM, left-aligned, from `start` to `end`.
    "cigar_stop",
    "is_reference",
    score=np.float64,  # The log10 chance of its path through the graph.
)


class Haplotype(NamedTuple):
    """One haplotype as Python values."""

    start: int
    bases: bytes
    cigar: list[int]
    is_reference: bool
    score: float


class Haplotypes(NamedTuple):
    table: Records  # Of HAPLOTYPE.
    edges: Indices
    bases: Bytes
    cigar: Cigar

    def of(self, region: int) -> list[Haplotype]:
        rows = self.table[self.edges[region] : self.edges[region + 1]].tolist()
        return [
            Haplotype(start, self.bases[begin:stop].tobytes(), self.cigar[first:last].tolist(), bool(is_ref), score)
            for start, _, begin, stop, first, last, is_ref, score in rows
        ]

    def take(self, wanted: Records) -> "Haplotypes":
        """Those that a mask marks."""
        return self._replace(table=self.table[wanted], edges=np.append(0, wanted.cumsum())[self.edges])
