"""Turning a shard into a part: all but its header and end block, with as little reading and writing as will do."""

import contextlib
import dataclasses
import itertools
import uuid
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

import ligate_fs
from ligate_fs.errors import InputError
from ligate_fs.job_join import Receipt
from ligate_sink import bgzf
from ligate_sink.bgzf import Buffer, Offsets, Source
from ligate_sink.formats.bam import BamFormat
from ligate_sink.formats.vcf import VcfFormat
from ligate_sink.indexes import Index, parse_index
from ligate_sink.indexes.model import WINDOW_SHIFT
from ligate_sink.inputs import CutRecordError, InputFile
from ligate_sink.merging.direct import Direct
from ligate_sink.parts import Ledger, Part, stage_part
from ligate_sink.records import UNPLACED, Records, Stretch

_EDGE = 1 << 18  # how much of each end of a shard is fetched at once
SMALL_SHARD = 2 * _EDGE
_SCAN_BYTES = 2 << 20
_TIES = 64
_SHARED_BLOCK_LEVEL = 2  # quick, since thousands of small shards have one each

Stored: TypeAlias = tuple[ligate_fs.Source, ligate_fs.Source | None]  # a shard and its index


@dataclass
class Seam:
    """Checksums of a shard's first record and of those at its last position: a record in two shards is an overlap."""

    first: int | None = None
    last: tuple[int, ...] = ()

    def see(self, data: Buffer, records: Records) -> None:
        count = len(records.start)
        if not count:
            return

        def checksum(record: int) -> int:
            return zlib.crc32(bgzf.as_array(data)[records.offsets[record] : records.offsets[record + 1]].data)

        self.first = checksum(0) if self.first is None else self.first
        ties = np.count_nonzero(records.start[-_TIES:] == records.start[-1])
        self.last = (*self.last, *map(checksum, range(count - ties, count)))[-_TIES:]


@dataclass(frozen=True)
class Shard:
    header: VcfFormat | BamFormat
    part: Part
    seam: Seam


@dataclass(frozen=True)
class ShardReader:
    job: ligate_fs.Job
    compressed: bool  # whether the output is
    needs_scan: bool  # an sbi cannot be made from other indexes
    packs: bool  # whether to stage small shards end to end, so that the store can copy many at once
    direct: Direct | None = None

    def takes_whole(self, shard: Stored) -> bool:
        """Whether it is fetched in one request. Scanning a small shard then costs less than fetching its index."""
        source, index = shard
        # After its neighbour has borrowed a part's minimum, a shard of twice that has a part left to copy.
        limit = SMALL_SHARD if index and not self.needs_scan else 2 * self.job.settings.rules.min_part
        return source.size <= limit

    def read(self, numbered: tuple[int, Sequence[Stored]]) -> tuple[list[Shard], Receipt | None]:
        """Read neighbouring shards, whose first requests all go out together, and stage their new bytes as one file."""
        number, group = numbered
        fetched = []
        for source, index in group:
            whole = self.takes_whole((source, index))
            wanted = self.compressed and not self.needs_scan and not whole
            fetched.append(
                (source, _Edges(source, whole), index.read_ahead(0, index.size) if index and wanted else None)
            )
        read = [self._read(*one) for one in fetched]
        bodies = [body for _, body in read if body]
        with ThreadPoolExecutor(1) as aside:
            runs = [body.pieces(self.packs) if body else shard.part.pieces for shard, body in read]
            staged = aside.submit(_stage_loose_bytes, self.job, runs)
            receipt = None
            if self.direct and len(bodies) == len(read):
                receipt = self.direct.send(number, [block for body in bodies for block in (body.fresh, body.kept())])
        headers = {shard.header: shard.header for shard, _ in read}  # equal ones are sent back once
        return [
            Shard(headers[shard.header], dataclasses.replace(shard.part, pieces=pieces), shard.seam)
            for (shard, _), pieces in zip(read, staged.result())
        ], receipt

    def _read(
        self, source: ligate_fs.Source, edges: Source, index: Future[bytes] | None
    ) -> "tuple[Shard, _Body | None]":
        """Where a shard's blocks can be kept, its part has no pieces yet: they are those of the body."""
        file = InputFile.open(edges)
        if file.compression == "bgzf":
            bgzf.require_end_block(edges)
        if file.compression == "bgzf" and self.compressed:
            from ligate_sink.vcf_lines import UntidyError

            body = _Body(file, source)
            if index:
                with contextlib.suppress(InputError):  # a stale or damaged index costs only the scan below
                    return _by_index(file, body, parse_index(index.result(), source.url)), body
            try:
                return _by_scan(file, body), body
            except (UntidyError, CutRecordError):
                if isinstance(file.format, BamFormat):
                    raise
        return self._rewrite(file, file.format.default_level), None

    def _rewrite(self, file: InputFile, level: int) -> Shard:
        """For VCF text whose blocks cannot be kept: plain or gzipped, or with CRLF, blank lines or no last newline."""
        seam, url = Seam(), file.source.url

        def tidied() -> Iterator[Buffer]:
            for lines in file.body_lines():
                data, records = file.format.prepare(lines, url)
                seam.see(data, records)
                yield data

        part = stage_part(self.job, file.format, 0, url, tidied(), level if self.compressed else None, True)
        return Shard(file.format, part, seam)


class _Body:
    """A shard's records as pieces. Only a block that they share with the header is compressed again."""

    def __init__(self, file: InputFile, stored: ligate_fs.Source) -> None:
        source = self._source = file.source
        self._stored = stored
        self.begin, stop = file.body, source.size
        while stop > self.begin >> 16 and source.read(max(stop - len(bgzf.EOF_BLOCK), 0), stop) == bgzf.EOF_BLOCK:
            stop -= len(bgzf.EOF_BLOCK)
        self.end = max(stop << 16, self.begin)
        self._copied_from = self.begin >> 16
        shared: Buffer = b""
        if self.begin & 0xFFFF:
            data, blocks = next(bgzf.read_blocks(source, self.begin >> 16, (self.begin >> 16) + 1))
            shared = bgzf.inflate(data[: blocks.end - self._copied_from], source.url, self._copied_from)
            self._copied_from = blocks.end
        packed, self._fresh = bgzf.deflate(shared[self.begin & 0xFFFF :], _SHARED_BLOCK_LEVEL)
        self.fresh, self._stop = packed.tobytes(), max(stop, self._copied_from)

    def kept(self) -> bytes:
        return self._source.read(self._copied_from, self._stop)

    def pieces(self, packs: bool) -> Sequence[ligate_fs.Piece | bytes]:
        if packs and self._stored.size <= SMALL_SHARD:
            return [self.fresh, self.kept()]
        return [self.fresh, *self._stored.pieces(self._copied_from, self._stop)]

    def moved(self, offsets: Offsets) -> Offsets:
        """The shard's virtual offsets as the part's."""
        offsets = np.clip(offsets, self.begin, self.end)
        moved = offsets + (self._fresh.end - self._copied_from << 16)
        shared = offsets >> 16 < self._copied_from
        moved[shared] = self._fresh.virtual(offsets[shared] - self.begin)
        return moved


def _by_scan(file: InputFile, body: _Body) -> Shard:
    ledger, seam = Ledger(file.format, file.source.url, file.format.claims_order is not False), Seam()
    for data, records, offsets in file.scan(file.body, read_size=_SCAN_BYTES):
        ledger.add(records, body.moved(offsets))
        seam.see(data, records)
    return Shard(file.format, ledger.part(), seam)


def _by_index(file: InputFile, body: _Body, index: Index) -> Shard:
    """Trust the shard's own index if it agrees with the records at both ends. Raises InputError if not."""
    bins, reach, totals = index.bins.copy(), index.reach.copy(), index.totals.copy()
    bins[:, 1:], reach[:, 1], totals[:, 1:3] = map(body.moved, (bins[:, 1:], reach[:, 1], totals[:, 1:3]))
    names = index.names if isinstance(file.format, VcfFormat) else file.format.header.contigs
    size = int(body.moved(np.array([body.end]))[0])
    if not (
        len(totals)
        and index.window_shift == WINDOW_SHIFT
        and file.format.claims_order is not False
        and (len(totals) == len(index.names) if isinstance(file.format, VcfFormat) else not index.names)
        and totals[-1, 0] < len(names)
        and totals[0, 1] == 0
        and (totals[1:, 1] >= totals[:-1, 2]).all()
        and (totals[-1, 2] < size if index.unplaced else totals[-1, 2] == size)
        and index.totals[-1, 2] >> 16 <= file.source.size
    ):
        raise InputError("the index does not fit the shard")
    contigs = tuple(names[contig] for contig in totals[:, 0].tolist())

    seam = Seam()
    first = next((batch for batch in file.scan(file.body, read_size=0) if batch[1].size), None)
    if first is None or not _is_indexed(index, *first[1:], 0):
        raise InputError("the index does not hold the shard's first record")
    seam.see(*first[:2])
    last = 0
    if index.unplaced:
        contigs += (UNPLACED,)
    else:
        final = None
        for batch in file.scan(max(int(index.bins[:, 1].max()), int(index.reach[:, 1].max()), file.body)):
            seam.see(*batch[:2])
            final = batch if batch[1].size else final
        if final is None or not _is_indexed(index, *final[1:], len(final[1].start) - 1):
            raise InputError("the index does not hold the shard's last record")
        last = int(final[1].start[-1])

    counts = totals[:, 3:].sum(axis=1)
    count = int(counts.sum()) + index.unplaced if counts.all() else None
    moved = dataclasses.replace(index, bins=bins, reach=reach, totals=totals)
    stretch = Stretch(contigs, int(first[1].start[0]), last)
    return Shard(file.format, Part(0, file.source.url, (), count, stretch, moved, ()), seam)


def _is_indexed(index: Index, records: Records, offsets: Offsets, record: int) -> bool:
    start = max(int(records.start[record]), 0)
    contig = records.name(record) if index.names else int(records.contig[record])
    chunks = index.chunks(contig, start, start + 1)
    return bool(((chunks[:, 0] <= offsets[record]) & (offsets[record] < chunks[:, 1])).any())


def _stage_loose_bytes(
    job: ligate_fs.Job, runs: Sequence[Sequence[ligate_fs.Piece | bytes]]
) -> list[tuple[ligate_fs.Piece, ...]]:
    """The same runs, with all their `bytes` moved to one staged file."""
    loose = [piece for run in runs for piece in run if isinstance(piece, bytes) and piece]
    cuts: Iterator[ligate_fs.Piece] = iter(())
    if loose:
        whole = job.put(f"parts/loose-{uuid.uuid4().hex}", b"".join(loose))
        cuts = map(whole.cut, itertools.accumulate(map(len, loose), initial=0), map(len, loose))
    return [tuple(next(cuts) if isinstance(piece, bytes) else piece for piece in run if piece) for run in runs]


class _Edges:
    """A source whose two ends, or all of it, are fetched once and side by side."""

    def __init__(self, source: Source, whole: bool) -> None:
        self._source = source
        self.url, self.size = source.url, source.size
        ranges = [(0, self.size)] if whole else [(0, _EDGE), (self.size - _EDGE, self.size)]
        self._fetched = [(start, end, source.read_ahead(start, end)) for start, end in ranges]

    def read(self, start: int, end: int) -> bytes:
        held = self._held(start, end)
        return self._source.read(start, end) if held is None else held

    def read_ahead(self, start: int, end: int) -> Future[bytes]:
        if (held := self._held(start, end)) is None:
            return self._source.read_ahead(start, end)
        done: Future[bytes] = Future()
        done.set_result(held)
        return done

    def _held(self, start: int, end: int) -> bytes | None:
        for low, high, fetched in self._fetched:
            if low <= start and end <= high:
                return fetched.result()[start - low : end - low]
        return None
