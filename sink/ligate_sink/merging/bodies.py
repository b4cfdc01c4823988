"""All of a BGZF shard but its header and EOF marker, and the index of that: from the shard's own, or by a scan."""

import dataclasses
import zlib
from dataclasses import dataclass

import numpy as np

import ligate_fs
from ligate_fs.errors import InputError
from ligate_sink.formats import bgzf
from ligate_sink.formats.arrays import Buffer, Offsets, as_array
from ligate_sink.formats.bam.format import BamFormat
from ligate_sink.formats.indexes.model import WINDOW_SHIFT, Index
from ligate_sink.formats.order import Stretch
from ligate_sink.formats.spans import NO_CONTIG, RecordSpans
from ligate_sink.formats.vcf.format import VcfFormat
from ligate_sink.formats.vcf.records import VcfRecord
from ligate_sink.reading.blocks import read_blocks
from ligate_sink.reading.inputs import InputFile
from ligate_sink.writing.parts import Ledger, Part

_TIES = 64
_SHARED_BLOCK_LEVEL = 2  # quick, since thousands of small shards have one each


@dataclass
class Seam:
    """Checksums of a shard's first record and of those at its last position: a record in two shards is an overlap.

    So is a record within the reference `block` that ends a gVCF shard, which is given by its contig and end.
    """

    is_vcf: bool = False
    first: int | None = None
    last: tuple[int, ...] = ()
    block: tuple[str, int] = "", 0

    def see(self, data: Buffer, records: RecordSpans) -> None:
        count = len(records.start)
        if not count:
            return

        def text(record: int) -> bytes:
            return as_array(data)[records.offsets[record] : records.offsets[record + 1]].tobytes()

        def checksum(record: int) -> int:
            return zlib.crc32(text(record))

        self.first = checksum(0) if self.first is None else self.first
        ties = np.count_nonzero(records.start[-_TIES:] == records.start[-1])
        self.last = (*self.last, *map(checksum, range(count - ties, count)))[-_TIES:]
        is_block = self.is_vcf and VcfRecord.parse(text(count - 1).decode(errors="replace"), "").is_reference_block
        self.block = (records.contig_name(count - 1), int(records.end[-1])) if is_block else ("", 0)


@dataclass(frozen=True)
class Shard:
    header: VcfFormat | BamFormat
    part: Part
    seam: Seam


class Body:
    """A shard's records: `fresh` from the block that they share with the header, and then the blocks that are kept."""

    def __init__(self, file: InputFile, stored: ligate_fs.Source) -> None:
        source = self._source = file.source
        self.stored = stored
        self.begin, stop = file.body, source.size
        while stop > self.begin >> 16 and source.read(max(stop - len(bgzf.EOF_BLOCK), 0), stop) == bgzf.EOF_BLOCK:
            stop -= len(bgzf.EOF_BLOCK)
        self.end = max(stop << 16, self.begin)
        self._copied_from = self.begin >> 16
        shared: Buffer = b""
        if self.begin & 0xFFFF:
            data, blocks = next(read_blocks(source, self.begin >> 16, (self.begin >> 16) + 1))
            shared = bgzf.inflate(data[: blocks.end - self._copied_from], source.url, self._copied_from)
            self._copied_from = blocks.end
        packed, self._fresh = bgzf.deflate(shared[self.begin & 0xFFFF :], _SHARED_BLOCK_LEVEL)
        self.fresh, self._stop = packed.tobytes(), max(stop, self._copied_from)

    def kept(self) -> bytes:
        return self._source.read(self._copied_from, self._stop)

    def kept_pieces(self) -> list[ligate_fs.Piece]:
        return self.stored.pieces(self._copied_from, self._stop)

    def moved(self, offsets: Offsets) -> Offsets:
        """The shard's virtual offsets as the part's."""
        offsets = np.clip(offsets, self.begin, self.end)
        moved = offsets + (self._fresh.end - self._copied_from << 16)
        shared = offsets >> 16 < self._copied_from
        moved[shared] = self._fresh.virtual(offsets[shared] - self.begin)
        return moved


def by_scan(file: InputFile, body: Body, ordered: bool) -> Shard:
    ledger, seam = Ledger(file.format, file.source.url, ordered), Seam(file.format.kind == "VCF")
    for data, records, offsets in file.scan(file.body):
        ledger.add(records, body.moved(offsets))
        seam.see(data, records)
    return Shard(file.format, ledger.part(), seam)


def by_index(file: InputFile, body: Body, index: Index) -> Shard:
    """From an index that fits the shard. Raises InputError if it cannot be merged with others."""
    bins, windows, totals = index.bins.copy(), index.windows.copy(), index.totals.copy()
    bins[:, 1:], windows[:, 1], totals[:, 1:3] = map(body.moved, (bins[:, 1:], windows[:, 1], totals[:, 1:3]))
    names = index.names if isinstance(file.format, VcfFormat) else file.format.header.contigs
    size = int(body.moved(np.array([body.end]))[0])
    if not (
        len(totals)
        and index.window_shift == WINDOW_SHIFT
        and (len(totals) == len(index.names) if isinstance(file.format, VcfFormat) else not index.names)
        and totals[-1, 0] < len(names)
        and totals[0, 1] == 0
        and (totals[1:, 1] >= totals[:-1, 2]).all()
        and (totals[-1, 2] < size if index.unplaced else totals[-1, 2] == size)
    ):
        raise InputError("the index cannot be merged")
    contigs = tuple(names[contig] for contig in totals[:, 0].tolist())

    seam = Seam(file.format.kind == "VCF")
    first = next(batch for batch in file.scan(file.body, expected_end=0) if batch[1].size)
    seam.see(*first[:2])
    last = 0
    if index.unplaced:
        contigs += (NO_CONTIG,)
    else:
        for data, records, _ in file.scan(max(int(index.bins[:, 1].max()), int(index.windows[:, 1].max()), file.body)):
            seam.see(data, records)
            last = int(records.start[-1]) if records.size else last

    counts = totals[:, 3:].sum(axis=1)
    count = int(counts.sum()) + index.unplaced if counts.all() else None
    moved = dataclasses.replace(index, bins=bins, windows=windows, totals=totals)
    stretch = Stretch(contigs, int(first[1].start[0]), last)
    return Shard(file.format, Part(0, file.source.url, (), count, stretch, moved, ()), seam)
