"""With intervals, pass one also loads their flanks: a pair can be judged only if both mates are seen."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from ligate.reads.batch import ReadBatch
from ligate.reads.flags import DUPLICATE, SECONDARY, SUPPLEMENTARY, UNMAPPED
from ligate.reads.passes import total
from ligate.reads.shards import Targets

FLANK = 2000  # Longer than the fragments of a short-read library.


@dataclasses.dataclass(frozen=True)
class Wanted:
    """The sums over the reads that were asked for."""

    count: int = 0
    marked: int = 0
    visited: Any = None

    def __add__(self, other: "Wanted") -> "Wanted":
        return Wanted(self.count + other.count, self.marked + other.marked, total((self.visited, other.visited)))


def visit_wanted(targets: Targets, visit: Callable[[ReadBatch], Any] | None, batch: ReadBatch) -> Wanted:
    """Reads on the flanks alone are neither visited nor counted."""
    batch = batch.take(targets.overlap(batch))
    marked = int(np.count_nonzero(batch.flag & (DUPLICATE | SECONDARY | SUPPLEMENTARY | UNMAPPED) == DUPLICATE))
    return Wanted(batch.count, marked, visit(batch) if visit and batch.count else None)
