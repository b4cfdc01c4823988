"""The rule for the order of records, which an index needs."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ligate_fs.errors import InputError
from ligate_sink.formats.arrays import run_starts
from ligate_sink.formats.spans import NO_CONTIG, RecordSpans, describe_position


class UnsortedError(InputError):
    """Records, partitions or shards are out of genomic order."""


@dataclass(frozen=True)
class Stretch:
    """Sorted records in brief: their contigs in order, where the first starts and where the last starts."""

    contigs: tuple[str, ...]
    first: int
    last: int

    @classmethod
    def of(cls, records: RecordSpans, name: str) -> "Stretch":
        """Contigs must come in the order of their numbers, and unplaced reads last."""
        rank = records.contig.view(np.uint64)
        falls = (rank[1:] == rank[:-1]) & (records.start[1:] < records.start[:-1]) & (records.contig[1:] >= 0)
        wrong = np.flatnonzero(falls | (rank[1:] < rank[:-1]))
        if len(wrong):
            at = int(wrong[0])
            raise UnsortedError(f"{name} is not sorted: {records.describe(at + 1)} comes after {records.describe(at)}")
        contigs = tuple(records.contig_name(at) for at in run_starts(records.contig).tolist())
        return cls(contigs, int(records.start[0]), int(records.start[-1]))


class Order:
    """Checks stretches as they are laid end to end: no position falls and no contig comes back.

    Where `ranks` knows the contigs on both sides of a seam, they must also be in its order.
    """

    def __init__(self, ranks: Mapping[str, int]) -> None:
        self._ranks = ranks
        self._owners: dict[str, str] = {}  # of each contig so far, the last to have it
        self._contig = ""
        self._first = self._last = 0

    @property
    def stretch(self) -> Stretch | None:
        return Stretch(tuple(self._owners), self._first, self._last) if self._owners else None

    def add(self, stretch: Stretch, owner: str) -> None:
        head = stretch.contigs[0]
        continues = head == self._contig
        if not self._owners:
            self._first = stretch.first
        elif (continues and head != NO_CONTIG and stretch.first < self._last) or self._ranked_before(head):
            problem = (
                f"{describe_position(head, stretch.first)} comes after {describe_position(self._contig, self._last)}"
            )
            raise _unsorted(self._owners[self._contig], owner, problem)
        for contig in stretch.contigs[continues:]:
            if contig in self._owners:
                raise _unsorted(self._owners[contig], owner, f"contig {contig} comes back after others")
        self._owners.update(dict.fromkeys(stretch.contigs, owner))
        self._contig, self._last = stretch.contigs[-1], stretch.last

    def _ranked_before(self, contig: str) -> bool:
        return contig in self._ranks and self._ranks[contig] < self._ranks.get(self._contig, -1)


def _unsorted(earlier: str, later: str, problem: str) -> UnsortedError:
    if earlier == later:
        return UnsortedError(f"{later} is not sorted: {problem}")
    return UnsortedError(f"{earlier} and {later} overlap or are not sorted in order: {problem}")
