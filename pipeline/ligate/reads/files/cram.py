"""CRAM, decoded a run of containers at a time. One that is sorted and has its index is read in place."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from typing import ClassVar, Self

import numpy as np

from ligate.reads.batch import ReadBatch
from ligate.reads.decoding import Decoder
from ligate.reads.files.bam import Split
from ligate.reads.files.cram_reference import TILE, Tile
from ligate.reads.files.htslib import Htslib
from ligate.reads.files.seek_points import IndexedStretch, Indexer, SeekPoints
from ligate.reads.files.sorted_input import SortedInput, ordered_loci, reads_from
from ligate.runtime.work import Work
from ligate_fs.errors import InputError
from ligate_sink.formats.arrays import run_starts
from ligate_sink.formats.bam.header import BamHeader
from ligate_sink.formats.cram.containers import (
    EOF_CONTAINERS,
    SEVERAL_CONTIGS,
    Container,
    needs_reference,
    parse_container,
)
from ligate_sink.formats.loci import PAST_ALL, UNPLACED, loci_of, locus_of
from ligate_sink.reading.cram import CramFile
from ligate_sink.reading.reference import Reference
from ligate_sink.reading.sources import Source

_BAM_BYTES_A_BYTE = 2
_DECODED_AT_ONCE = 2 << 20
_POSITIONS_ONLY = ("--input-fmt-option", "required_fields=46")  # FLAG, RNAME, POS and CIGAR


@dataclasses.dataclass(frozen=True)
class CramReads:
    file: CramFile
    reference: Reference | None = None

    @property
    def name(self) -> str:
        return self.file.source.url

    @property
    def header(self) -> BamHeader:
        return self.file.header

    @property
    def inflated_size(self) -> int:
        return 10 * self.file.source.size

    @functools.cached_property
    def _opening(self) -> bytes:
        return self.file.source.read(0, self.file.body)

    def splits(self, size: int, work: Work) -> list[Split]:
        """Runs of containers that hold about as many reads as `size` bytes of BAM."""
        starts = np.array([container.at for container in self.file.containers()], np.int64)
        firsts = starts[run_starts(starts // max(size // _BAM_BYTES_A_BYTE, 1))].tolist()
        return list(itertools.pairwise([*firsts, self.file.end]))

    def read(self, split: Split, decoder: Decoder, high: int = PAST_ALL) -> Iterator[ReadBatch]:
        """The reads of the containers in a range of bytes, up to the first that starts at the locus `high` or later."""
        return self._read(*split, self._request(*split), decoder, high)

    def by_index(self, index_file: Source) -> "SortedCram | None":
        """None if the index is empty, or shows the containers out of order."""
        if not len((index := self.file.load_index(index_file)).rows):
            return None
        contig, start, span, offset = index.rows[np.argsort(index.containers, kind="stable"), :4].T
        loci, firsts = loci_of(contig, np.maximum(start - 1, -1)), run_starts(offset)
        first_loci = np.minimum.reduceat(loci, firsts)
        max_end = np.maximum.accumulate(np.where(contig < 0, PAST_ALL, loci + np.maximum(span, 1)))
        if (np.diff(first_loci) < 0).any():
            return None
        later = offset[firsts[1:]] << 16, first_loci[1:], max_end[firsts[1:] - 1]
        points = SeekPoints.of_first_loci(self.file.body << 16, *later)
        return SortedCram(self.name, self.file.source, points, reads=self)

    def _request(self, start: int, stop: int) -> Future[bytes]:
        return self.file.source.read_ahead(start, min(start + _DECODED_AT_ONCE, stop))

    def _read(self, at: int, stop: int, pending: Future[bytes], decoder: Decoder, high: int) -> Iterator[ReadBatch]:
        data = b""
        while at < stop:
            data += pending.result()
            fetched = at + len(data)
            if fetched < stop:
                pending = self._request(fetched, stop)
            containers, end = [], 0
            while (container := self._parse(data, end)) and container.end <= len(data):
                if container.contig != SEVERAL_CONTIGS and locus_of(container.contig, container.start) >= high:
                    stop = at + end
                    break
                containers.append(container)
                end = container.end
            if fetched >= stop > at + end:
                raise InputError(f"{self.name} is corrupt at byte {at + end:,}")
            if containers:
                yield from self._decode(data[:end], containers, decoder)
            at, data = at + end, data[end:]

    def _decode(self, data: bytes, containers: list[Container], decoder: Decoder) -> Iterator[ReadBatch]:
        htslib, about = Htslib.of_thread(), (self.name, self.header, self.reference)

        def decode(pieces: list[bytes], *options: str) -> Iterator[ReadBatch]:
            options = ("--input-fmt-option", f"reference={htslib.fasta.path.name}", *options)
            return htslib.decode(
                self.name, [self._opening, *pieces, EOF_CONTAINERS[self.file.format.version[0]]], decoder, options
            )

        needy = [container for container in containers if needs_reference(data, container)]
        spans = {(each.contig, each.start // TILE, each.stop // TILE) for each in needy if each.contig >= 0}
        htslib.fasta.fill(*about, self._tiles(spans))
        if mixed := [data[each.at : each.end] for each in needy if each.contig == SEVERAL_CONTIGS]:
            contigs: set[int] = set()
            for batch in (batch.take(batch.contig >= 0) for batch in decode(mixed, *_POSITIONS_ONLY)):
                contigs.update(batch.contig.tolist())
                spans.update(zip(batch.contig.tolist(), (batch.start // TILE).tolist(), (batch.end // TILE).tolist()))
            htslib.fasta.check(*about, sorted(contigs))
            htslib.fasta.fill(*about, self._tiles(spans))
        return decode([data])

    def _tiles(self, spans: set[tuple[int, int, int]]) -> set[Tile]:
        return {
            (contig, tile)
            for contig, first, last in spans
            for tile in range(max(first, 0), min(last, self.header.lengths[contig] // TILE) + 1)
        }

    def _parse(self, data: bytes, at: int) -> Container | None:
        container = parse_container(data, at, self.file.format.version[0], self.name)
        if container and container.contig >= len(self.header.contigs):
            raise InputError(f"{self.name} is corrupt: a container names a contig that the header lacks")
        return container


@dataclasses.dataclass(frozen=True)
class SortedCram(SortedInput):
    """Its seek points are the starts of containers, which its index describes exactly."""

    reads: CramReads = dataclasses.field(kw_only=True)

    density: ClassVar[int] = _BAM_BYTES_A_BYTE

    def scan(
        self, decoder: Decoder, low: int, high: int, overlapping: bool, indexer: Indexer | None = None
    ) -> Iterator[ReadBatch]:
        points = self.seek_points
        start = int(points.offset[points.seek(low, overlapping)]) >> 16
        stop = min(points.expected_end(high + 1, self.source.size) >> 16, self.reads.file.end)
        return self._select(self.reads.read((start, stop), decoder, high), low, high, overlapping)

    def indexed_by(self, stretches: Sequence[IndexedStretch]) -> Self:
        return self

    def _select(self, batches: Iterator[ReadBatch], low: int, high: int, overlapping: bool) -> Iterator[ReadBatch]:
        """The last reads of a batch are held back, since the next may have more of their locus."""
        held: list[ReadBatch] = []
        previous = 0
        for batch in batches:
            loci = ordered_loci(batch, previous, self.name)
            joining = int(loci.searchsorted(previous, "right")) if held else 0
            previous = int(loci[-1])
            last = batch.count if previous == UNPLACED else max(int(loci.searchsorted(previous)), joining)
            ready = [batch.take(slice(joining, last))]
            held.append(batch.take(slice(joining)))
            if joining < batch.count:
                ready.insert(0, ReadBatch.concatenate(held))
                held = [batch.take(slice(last, None))] if last < batch.count else []
            yield from _between(ready, low, high, overlapping)
        yield from _between([ReadBatch.concatenate(held)], low, high, overlapping)


def _between(batches: list[ReadBatch], low: int, high: int, overlapping: bool) -> Iterator[ReadBatch]:
    for batch in batches:
        loci = batch.loci()
        count = int(loci.searchsorted(high))
        if (wanted := reads_from(batch.take(slice(count)), loci[:count], low, overlapping)).count:
            yield wanted
