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
from ligate_sink.formats.arrays import Buffer
from ligate_sink.formats.bam.format import BamFormat
from ligate_sink.merging.bodies import Body, Seam, Shard, by_index, by_scan
from ligate_sink.merging.direct import Direct
from ligate_sink.reading.blocks import require_eof_marker
from ligate_sink.reading.indexes import load_index
from ligate_sink.reading.inputs import CutRecordError, InputFile
from ligate_sink.reading.sources import Prefetched, Source
from ligate_sink.writing.parts import stage_part

_EDGE = 1 << 18  # how much of each end of a shard is fetched at once
SMALL_SHARD = 2 * _EDGE

Stored: TypeAlias = tuple[ligate_fs.Source, ligate_fs.Source | None]  # a shard and its index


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
            ends = [(0, source.size)] if whole else [(0, _EDGE), (source.size - _EDGE, source.size)]
            own_index = Prefetched(index, [(0, index.size)]) if index and wanted else None
            fetched.append((source, Prefetched(source, ends), own_index))
        read = [self._read(*one) for one in fetched]
        bodies = [body for _, body in read if body]
        with ThreadPoolExecutor(1) as aside:
            runs = [self._pieces(body) if body else shard.part.pieces for shard, body in read]
            staged = aside.submit(_stage_loose_bytes, self.job, runs)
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
        file = InputFile.open(edges)
        if file.compression == "bgzf":
            require_eof_marker(edges)
        if file.compression == "bgzf" and self.compressed:
            from ligate_sink.formats.vcf.lines import UntidyError

            body = Body(file, source)
            if index:
                with contextlib.suppress(InputError):  # a stale or damaged index costs only the scan below
                    return by_index(file, body, load_index(index, edges, file.body, spots=0)), body
            try:
                return by_scan(file, body), body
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
