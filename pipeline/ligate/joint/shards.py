"""Cuts the genome into the tasks of joint genotyping.

The order of a site's ALT alleles depends on all records since the files' queue began (see `order`). So the queue begins
anew at fixed places, the starts of *epochs*, which depend only on the reference, the intervals and the number of files.
Within an epoch the order is that of a GATK run that began there. A shard reads from the start of an epoch.
"""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ligate.intervals import Intervals
from ligate.joint.inputs import Opened
from ligate_sink.formats.arrays import Offsets, run_starts
from ligate_sink.formats.bgzf import MAX_BLOCK
from ligate_sink.formats.indexes.model import WINDOW_SHIFT
from ligate_sink.formats.loci import PAST_ALL, contig_of, loci_of, start_of

LOOKBACK = 2000  # Bases that are genotyped before a shard's own, to learn which deletions reach into it.

_EPOCH_FILE_BASES = 1 << 26  # about five CPU-seconds for whole genomes
_SHORTEST_EPOCH = 1 << 18
_SHARD_BYTES = 64 << 20
_MOST_PIECES = 256


class Targets(NamedTuple):
    """Sorted, separate ranges of loci."""

    starts: Offsets
    ends: Offsets

    @classmethod
    def of(cls, intervals: Intervals | None, lengths: Sequence[int]) -> "Targets":
        spans = [(contig, 0, length) for contig, length in enumerate(lengths)] if intervals is None else intervals.spans
        contig, start, end = np.array(spans, np.int64).reshape(-1, 3).T
        return cls(loci_of(contig, start), loci_of(contig, end))

    def spanned(self) -> "Targets":
        """One range for each contig."""
        firsts = run_starts(contig_of(self.starts))
        return Targets(self.starts[firsts], np.maximum.reduceat(self.ends, firsts))

    def overlap(self, starts: Offsets, ends: Offsets) -> NDArray[np.bool_]:
        return np.searchsorted(self.ends, starts, "right") < np.searchsorted(self.starts, ends, "left")


@dataclasses.dataclass(frozen=True)
class Shard:
    begin: int  # It writes the records that start in begin:end.
    end: int
    first: int  # where it begins to read
    restarts: Offsets  # where the queue begins anew
    offsets: Offsets  # [file]: the virtual offset of `first`
    expected_ends: Offsets  # [file]: the byte up to which it will probably read


class Epochs:
    """Those that hold a target, each cut down to its targets and the bases in which a deletion into them may start."""

    def __init__(self, targets: Targets, lengths: Sequence[int], files: int) -> None:
        self._origins = np.cumsum([0, *lengths])
        size = max(_EPOCH_FILE_BASES // files, _SHORTEST_EPOCH)
        edges = np.append(self._loci(np.arange(0, self._origins[-1], size)), PAST_ALL)
        padded = _earlier(targets.starts)
        first, last = np.searchsorted(targets.ends, edges[:-1], "right"), np.searchsorted(padded, edges[1:], "left")
        used = np.flatnonzero(first < last)
        self._begins = np.maximum(edges[used], padded[first[used]])
        self._ends = np.minimum(edges[used + 1], targets.ends[last[used] - 1])
        self._restarts = np.unique([self._begins, np.clip(targets.starts[first[used]], self._begins, self._ends)])

    @property
    def seek_loci(self) -> Offsets:
        """The loci for which `shards` needs each file's offsets."""
        return np.concatenate([_earlier(self._begins), self._ends, self._ends + (1 << WINDOW_SHIFT)])

    def shards(self, opened: Opened, shard_size: int | None) -> list[Shard]:
        """Runs of epochs with enough input. The pieces that `shard_size` cuts one into all read from its start."""
        begins, ends, beyond = np.split(opened.offsets, 3, axis=1)
        before, until = (begins >> 16).sum(axis=0), (ends >> 16).sum(axis=0)
        enough = max(_SHARD_BYTES, 2 * MAX_BLOCK * len(opened.gvcfs))
        shards: list[Shard] = []
        low, firsts = 0, _earlier(self._begins)
        while low < len(before):
            high = max(low, int(np.searchsorted(until, before[low] + enough)) - 1)
            begin, end = int(self._begins[low]), int(self._ends[high])
            pieces = min(1 + int(until[high] - before[low]) // (shard_size or PAST_ALL), _MOST_PIECES)
            filled = self._genome_offsets(np.clip([opened.first, opened.last], begin, end))
            cuts = self._loci(np.linspace(filled.min(), filled.max(), pieces + 1, dtype=np.int64)[1:-1])
            edges = np.unique(np.clip([begin, *cuts, end], begin, end)).tolist()
            restarts = self._restarts[slice(*self._restarts.searchsorted([begin, end]))]
            reading = int(firsts[low]), restarts, begins[:, low].copy(), (beyond[:, high] >> 16) + MAX_BLOCK
            shards += [Shard(begin, end, *reading) for begin, end in itertools.pairwise(edges)]
            low = high + 1
        return shards

    def _loci(self, genome_offsets: Offsets) -> Offsets:
        contig = np.searchsorted(self._origins, genome_offsets, "right") - 1
        return loci_of(contig, genome_offsets - self._origins[contig])

    def _genome_offsets(self, loci: Offsets) -> Offsets:
        contig = contig_of(loci)
        offsets: Offsets = np.minimum(self._origins[contig] + start_of(loci), self._origins[contig + 1])
        return offsets


def _earlier(loci: Offsets) -> Offsets:
    return loci - np.minimum(start_of(loci), LOOKBACK)
