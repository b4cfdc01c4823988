"""Fetching shards and making parts of them, with as little reading and writing as will do."""

import contextlib
import dataclasses
import itertools
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeAlias

import ligate_fs
from ligate_fs.errors import InputError
from ligate_fs.jobs.join import Receipt
from ligate_sink.formats.bam.format import BamFormat
from ligate_sink.formats.cram.containers import MAGIC as CRAM_MAGIC
from ligate_sink.formats.vcf.format import VcfFormat
from ligate_sink.merging.bodies import Body, Seam, Shard, by_index, by_scan
from ligate_sink.merging.cram_shards import read_cram_shard
from ligate_sink.merging.direct import Direct
from ligate_sink.merging.headers import HeaderUnion
from ligate_sink.reading.blocks import require_eof_marker
from ligate_sink.reading.cram import CramFile
from ligate_sink.reading.indexes import load_index
from ligate_sink.reading.inputs import CutRecordError, InputFile
from ligate_sink.reading.sources import Prefetched, Source
from ligate_sink.writing.output import Output
from ligate_sink.writing.packing import Bgzf, Plain
from ligate_sink.writing.parts import stage_part

_EDGE = 1 << 18  # how much of each end of a shard is fetched at once
SMALL_SHARD = 2 * _EDGE
# After its neighbour has borrowed the least that S3 takes for a part, a larger shard has a part left to copy.
_TOO_SMALL_TO_COPY = 10 << 20

Stored: TypeAlias = tuple[ligate_fs.Source, ligate_fs.Source | None]  # a shard and its index


def open_shard(source: Source) -> InputFile | CramFile:
    """Refuses one that was cut short."""
    if source.read(0, len(CRAM_MAGIC)) == CRAM_MAGIC:
        return CramFile.open(source)
    file = InputFile.open(source)
    if file.compression == "bgzf":
        require_eof_marker(source)
    return file


@dataclass(frozen=True)
class ShardReader:
    output: Output
    first: tuple[VcfFormat | BamFormat, str]  # the first shard's header and URL
    ordered: bool  # whether the records must be sorted
    packs: bool  # whether to stage small shards end to end, so that the store can copy many at once
    direct: Direct | None = None

    def takes_whole(self, shard: Stored) -> bool:
        """Whether it is fetched in one request. Scanning a small shard then costs less than fetching its index."""
        source, index = shard
        return source.size <= (SMALL_SHARD if index and self._uses_indexes else _TOO_SMALL_TO_COPY)

    @property
    def _uses_indexes(self) -> bool:
        """An sbi cannot be made from other indexes."""
        return self.ordered and "sbi" not in self.output.plan.kinds and not isinstance(self.output.packing, Plain)

    def read(self, numbered: tuple[int, Sequence[Stored]]) -> tuple[list[Shard], Receipt | None]:
        """Read neighbouring shards, whose first requests all go out together, and stage their new bytes as one file."""
        number, group = numbered
        fetched = []
        for source, index in group:
            whole = self.takes_whole((source, index))
            ends = [(0, source.size)] if whole else [(0, _EDGE), (source.size - _EDGE, source.size)]
            own_index = Prefetched(index, [(0, index.size)]) if index and self._uses_indexes and not whole else None
            fetched.append((source, Prefetched(source, ends), own_index))
        read = [self._read(*one) for one in fetched]
        bodies = [body for _, body in read if body]
        with ThreadPoolExecutor(1) as aside:
            runs = [self._pieces(body) if body else shard.part.pieces for shard, body in read]
            staged = aside.submit(_stage_loose_bytes, self.output.job, runs)
            receipt = None
            if self.direct and len(bodies) == len(read):
                receipt = self.direct.send(number, [block for body in bodies for block in (body.fresh, body.kept())])
        headers = {shard.header: shard.header for shard, _ in read}  # equal ones are sent back once
        return [
            Shard(headers[shard.header], dataclasses.replace(shard.part, pieces=pieces), shard.seam)
            for (shard, _), pieces in zip(read, staged.result())
        ], receipt

    def _pieces(self, body: Body) -> Sequence[ligate_fs.Piece | bytes]:
        return [body.fresh, *([body.kept()] if self.packs and body.stored.size <= SMALL_SHARD else body.kept_pieces())]

    def _read(self, source: ligate_fs.Source, edges: Source, index: Source | None) -> tuple[Shard, Body | None]:
        """Where a shard's blocks can be kept, its part has no pieces yet: they are those of the body."""
        file = open_shard(edges)
        if isinstance(file, CramFile):
            return read_cram_shard(file, source, index, self.ordered), None
        if file.compression == "bgzf" and isinstance(self.output.packing, Bgzf):
            from ligate_sink.formats.vcf.lines import UntidyError

            body = Body(file, source)
            if index:
                with contextlib.suppress(InputError):  # a stale or damaged index costs only the scan below
                    return by_index(file, body, load_index(index, edges, file.body, spots=0)), body
            try:
                return by_scan(file, body, self.ordered), body
            except (UntidyError, CutRecordError):
                if isinstance(file.format, BamFormat):
                    raise
        return self._rewrite(file), None

    def _rewrite(self, file: InputFile) -> Shard:
        """For a BAM that becomes CRAM, and VCF text that is plain, gzipped, or has CRLF or blank lines."""
        output, url, is_vcf = self.output, file.source.url, file.format.kind == "VCF"
        HeaderUnion(*self.first).add(file.format, url)  # Only records that suit the output can be packed for it.
        seam = Seam(is_vcf)
        chunks = file.body_lines() if is_vcf else (data[: records.size] for data, records, _ in file.scan(file.body))
        part = stage_part(output.job, output.format, 0, url, chunks, output.packing, self.ordered, seam.see)
        return Shard(file.format, part, seam)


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
