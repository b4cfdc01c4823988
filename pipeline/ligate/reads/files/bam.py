"""A BAM file, and its seek points: from its index if that fits the file, else by probing it at intervals."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from ligate.reads.batch import ReadBatch
from ligate.reads.decoding import Decoder
from ligate.reads.files.seek_points import UNKNOWN_END, SeekPoints
from ligate.reads.files.sorted_input import SortedInput, out_of_order
from ligate.runtime.work import Work
from ligate_sink.formats.bam.header import BamHeader
from ligate_sink.reading.bam_splitting import records_near
from ligate_sink.reading.bam_stream import Records, read_between
from ligate_sink.reading.indexes import load_index
from ligate_sink.reading.sources import Source

T = TypeVar("T")
Split = tuple[int, int]

_PROBES_A_TASK = 64
_PROBES_AT_ONCE = 8


@dataclasses.dataclass(frozen=True)
class BamFile:
    """`name` is the user's file, of which `source` may be a copy with no header."""

    name: str
    source: Source
    header: BamHeader
    first_record: int

    def splits(self, size: int, work: Work) -> list[Split]:
        """Pairs of virtual offsets, about `size` bytes apart."""
        found = self.probe(size, _first_read, work)
        return list(itertools.pairwise([self.first_record, *found, self.source.size << 16]))

    def read(self, split: Split, decoder: Decoder) -> Iterator[ReadBatch]:
        for records in read_between(self.source, len(self.header.contigs), *split):
            yield decoder.decode(records.data, records.record_at)

    def by_index(self, index_file: Source) -> SortedInput:
        index = load_index(index_file, self.source, self.first_record)
        return SortedInput(self.name, self.source, SeekPoints.of_index(index, self.first_record), from_index=True)

    def by_probing(self, spacing: int, work: Work) -> SortedInput:
        """Probes tell where reads start but not where they end, so looking for overlaps with them is slow."""
        found = self.probe(spacing, _first_read, work)
        offsets, loci = np.array([(at, locus) for at, (locus, _) in found.items()], np.int64).reshape(-1, 2).T
        if len(backwards := np.flatnonzero(np.diff(loci) < 0)):
            raise out_of_order(self.name, found[int(offsets[backwards[0] + 1])][1])
        points = SeekPoints.of_first_loci(self.first_record, offsets, loci, np.full(len(found), UNKNOWN_END))
        return SortedInput(self.name, self.source, points)

    def probe(self, spacing: int, look: Callable[[Records, ReadBatch], T], work: Work) -> dict[int, T]:
        """What `look` makes of the records found every `spacing` bytes, by the virtual offset of the first of each."""
        positions = range((self.first_record >> 16) + spacing, self.source.size - spacing // 4, spacing)
        groups = [positions[at : at + _PROBES_A_TASK] for at in range(0, len(positions), _PROBES_A_TASK)]
        task = functools.partial(self._probe_group, look)
        return dict(found for group in work.map("find records", task, groups) for found in group) if groups else {}

    def _probe_group(self, look: Callable[[Records, ReadBatch], T], positions: Sequence[int]) -> list[tuple[int, T]]:
        decoder = Decoder(self.header, self.name)
        with ThreadPoolExecutor(_PROBES_AT_ONCE) as threads:
            found = filter(None, threads.map(functools.partial(records_near, self.source, decoder.contigs), positions))
            return [(some.virtual(0), look(some, decoder.decode(some.data, some.record_at))) for some in found]


def _first_read(_: Records, batch: ReadBatch) -> tuple[int, str]:
    return int(batch.loci()[0]), batch.name(0)
