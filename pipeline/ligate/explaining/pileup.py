"""Single reads as Python values: the allele that each shows at a position, and its row in the picture."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ligate.explaining.story import Change
from ligate.reads.batch import ReadBatch
from ligate.reads.cigar import DELETION, INSERTION, MATCH, MISMATCH, SOFT_CLIP

_LETTERS = np.frombuffer(b"=ACMGRSVTWYHKDBN", np.uint8)
_ALIGNED = (MATCH, MISMATCH - 1, MISMATCH)
DELETED = "-"


class Stretch(NamedTuple):
    """Some of the reference. Positions count from 0."""

    start: int
    bases: str

    def between(self, start: int, end: int) -> str:
        return self.bases[max(start - self.start, 0) : max(end - self.start, 0)]


class Alignment(NamedTuple):
    start: int
    cigar: list[int]
    bases: str

    @classmethod
    def of(cls, batch: ReadBatch, read: int) -> "Alignment":
        cigar = batch.data[batch.cigar_at[read] : batch.seq_at[read]].tobytes()
        packed = batch.data[batch.seq_at[read] : batch.qual_at[read]]
        letters = _LETTERS[np.stack([packed >> 4, packed & 15], axis=1).ravel()[: batch.length[read]]]
        return cls(int(batch.start[read]), np.frombuffer(cigar, "<u4").tolist(), letters.tobytes().decode())

    def allele(self, position: int, reference: Stretch) -> tuple[Change, int] | None:
        """What starts at `position` once indels lie leftmost, and the offset of the base that shows it."""
        shown = None
        for operator, length, at, offset in self._elements():
            if operator in _ALIGNED and at <= position < at + length:
                base = offset + position - at
                shown = Change(reference.between(position, position + 1), self.bases[base]), base
            elif operator in (INSERTION, DELETION) and offset and at > position:
                own = (
                    self.bases[offset : offset + length]
                    if operator == INSERTION
                    else reference.between(at, at + length)
                )
                while own and at - 1 > reference.start and reference.between(at - 1, at) == own[-1]:
                    own, at = own[-1] + own[:-1], at - 1
                if at - 1 == position:
                    anchor = reference.between(position, at)
                    change = Change(anchor, anchor + own) if operator == INSERTION else Change(anchor + own, anchor)
                    return change, offset - 1
        return shown

    def cells(self, reference: Stretch) -> list[str]:
        """For each base of `reference`: nothing, "." for the same base, another base or DELETED, then any insertion."""
        cells = dict[int, str]()
        for operator, length, at, offset in self._elements():
            bases = self.bases[offset : offset + length]
            if operator == INSERTION and at - 1 in cells:
                cells[at - 1] += bases
            elif operator in _ALIGNED or operator == DELETION:
                for position, base in zip(
                    range(at, at + length), itertools.repeat(DELETED) if operator == DELETION else bases
                ):
                    cells[position] = "." if base == reference.between(position, position + 1) else base
        return [cells.get(reference.start + at, "") for at in range(len(reference.bases))]

    def _elements(self) -> Iterator[tuple[int, int, int, int]]:
        """Each CIGAR element's operator and length, and where it begins on the reference and in the read."""
        at, offset = self.start, 0
        for element in self.cigar:
            operator, length = element & 15, element >> 4
            yield operator, length, at, offset
            at += length * (operator in _ALIGNED or operator == DELETION)
            offset += length * (operator in _ALIGNED or operator in (INSERTION, SOFT_CLIP))
