"""One output file, as its workers and its driver see it."""

import contextlib
import functools
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ligate_fs import Job, Piece, paths, resolve
from ligate_fs.errors import InputError, LigateError
from ligate_fs.job_join import check_strategy
from ligate_sink import bgzf, storage
from ligate_sink.bgzf import Buffer
from ligate_sink.executors import Map, map_in_batches, thread_map
from ligate_sink.formats.bam import BamFormat
from ligate_sink.formats.base import Format
from ligate_sink.formats.vcf import VcfFormat
from ligate_sink.index_plan import IndexChoice, IndexPlan, stale_urls
from ligate_sink.parts import Part, stage_loose_bytes, stage_part

_JOIN_TASKS_AT_ONCE = 4
SUCCESS = "_SUCCESS"
SHARD_NAME = re.compile(r"part-\d{5,}\.(vcf\.gz|vcf|bam)(\.(tbi|bai|csi|sbi))?")


class PartError(LigateError):
    """A partition's committed attempt is missing, short or not the only one. Nothing was published."""


@dataclass(frozen=True)
class Written:
    url: str
    size: int
    records: int | None  # None only after merging shards whose own indexes have no counts
    indexes: tuple[str, ...]


class Output:
    """Workers call `write_part`; the driver then calls `commit`. Picklable. The caller starts and ends the job."""

    def __init__(
        self,
        url: paths.Url,
        file_format: Format,
        *,
        job: Job,
        join: str = "copy",
        index: IndexChoice = None,
        level: int | None = None,
        sharded: bool = False,
    ) -> None:
        self.url, self.format, self.job = storage.absolute(url), file_format, job
        self._join, self._sharded = check_strategy(join), sharded
        level = file_format.default_level if level is None else level
        if not 0 <= level <= 12:
            raise InputError(f"the compression level must be from 0 to 12, not {level}")
        compressed = file_format.is_compressed(self.url) or (sharded and not self.url.lower().endswith(".vcf"))
        self._level = level if compressed else None
        self._plan = IndexPlan.choose(index, file_format, self.url, compressed)

    def write_part(self, number: int, chunks: Iterable[Buffer]) -> Part:
        """Stage an attempt at partition `number`, from buffers of whole VCF lines or whole raw BAM records."""
        return stage_part(self.job, self.format, number, f"partition {number}", chunks, self._level, self._plan.ordered)

    def write_records(self, number: int, records: Any) -> Part:
        """As `write_part`, from lines, pysam records, rows or Arrow batches."""
        return self.write_part(number, self.format.encode(records, f"partition {number}"))

    def commit(self, parts: Iterable[Part], map: Map = thread_map, partitions: int | None = None) -> Written:
        """Publish one attempt of each partition, numbered from 0. `map` carries out the join, on workers."""
        ordered = _one_of_each(parts, partitions, self.url)
        return self._publish_folder(ordered, map) if self._sharded else self._publish(self.url, ordered, map)

    def _publish(self, url: str, parts: Sequence[Part], run: Map) -> Written:
        """Data and index cannot change together. So old indexes go first, then the data changes, then new ones come."""
        header, ending = self.format.header_bytes, b""
        if self._level is not None:
            header, ending = bgzf.deflate(header, self._level)[0].tobytes(), bgzf.EOF_BLOCK
        size = len(header) + sum(part.size for part in parts) + len(ending)
        indexes = self._plan.encode(self.format, parts, len(header), size, url)
        runs = stage_loose_bytes(self.job, [[header], *(part.pieces for part in parts), [ending]])
        join = self.job.begin_join(url, _coalesced(itertools.chain(*runs)), self._join)
        try:
            with self._blaming(parts, url):
                receipts = list(map_in_batches(run, join.run, join.tasks, _JOIN_TASKS_AT_ONCE))
            # A fetch proves its source, but some stores copy a range without checking its version or its length.
            if not join.tasks or any(task.copied for task in join.tasks):
                self._verify(parts, url)
            storage.remove(stale_urls(url), self.job.settings)
            join.complete(receipts)
        except BaseException:
            join.abort()
            raise
        for index_url, data in indexes.items():
            storage.write(index_url, data, self.job.settings)
        if indexes:
            (now,) = storage.find_sources([url], self.job.settings)
            if now is None or now.size != size:
                storage.remove(list(indexes), self.job.settings)
                raise LigateError(f"{url} was replaced by another writer just after it was published")
        return Written(url, size, _total(part.records for part in parts), tuple(indexes))

    @contextlib.contextmanager
    def _blaming(self, parts: Sequence[Part], url: str) -> Iterator[None]:
        """Name the part at fault, if one is. Executors wrap errors in their own, so the store is asked."""
        try:
            yield
        except Exception:
            with contextlib.suppress(OSError):
                self._verify(parts, url)
            raise

    def _verify(self, parts: Sequence[Part], url: str) -> None:
        owned = [(part, piece) for part in parts for piece in part.pieces if isinstance(piece, Piece)]
        sources = storage.find_sources([piece.url for _, piece in owned], self.job.settings)
        for (part, piece), source in zip(owned, sources):
            if problem := storage.damage(piece, source):
                raise PartError(f"{url} was not written: {part.label} {problem}")

    def _publish_folder(self, parts: Sequence[Part], run: Map) -> Written:
        """Many files cannot change together, so the marker is absent from the first change until the last."""
        self._verify(parts, self.url)
        storage.remove([f"{self.url}/{SUCCESS}"], self.job.settings)
        old = [
            url for url in storage.list_sources(self.url, self.job.settings) if SHARD_NAME.fullmatch(paths.name(url))
        ]
        filesystem, _ = resolve(self.url, self.job.storage_options)  # an old shard may be a manifest
        list(thread_map(filesystem.rm_file, [paths.from_url(url) for url in old]))
        parts = parts or [self.write_part(0, [])]
        shards: list[Written] = list(run(functools.partial(_publish_shard, self), parts))
        storage.write(f"{self.url}/{SUCCESS}", b"", self.job.settings)
        indexes = tuple(url for shard in shards for url in shard.indexes)
        return Written(self.url, sum(shard.size for shard in shards), _total(part.records for part in parts), indexes)


class VcfOutput(Output):
    def __init__(self, url: paths.Url, header: Any, **options: Any) -> None:
        super().__init__(url, VcfFormat.of(header), **options)


class BamOutput(Output):
    def __init__(self, url: paths.Url, header: Any, **options: Any) -> None:
        super().__init__(url, BamFormat.of(header), **options)


def _publish_shard(output: Output, part: Part) -> Written:
    ending = ".vcf" if output._level is None else output.format.shard_ending
    return output._publish(f"{output.url}/part-{part.number:05}{ending}", [part], map)


def _coalesced(pieces: Iterable[Piece]) -> list[Piece]:
    joined: list[Piece] = []
    for piece in pieces:
        if joined and (last := joined[-1]).cut(last.length, piece.length) == piece:
            joined[-1] = last.cut(0, last.length + piece.length)
        else:
            joined.append(piece)
    return joined


def _one_of_each(parts: Iterable[Part], partitions: int | None, url: str) -> list[Part]:
    by_number: dict[int, Part] = {}
    for part in filter(None, parts):
        if by_number.setdefault(part.number, part) is not part:
            raise PartError(f"{url} was not written: partition {part.number} was committed twice")
    for number in range(max(partitions or 0, len(by_number))):
        if number not in by_number:
            raise PartError(f"{url} was not written: partition {number} is missing")
    return [by_number[number] for number in range(len(by_number))]


def _total(counts: Iterable[int | None]) -> int | None:
    known = list(counts)
    return None if None in known else sum(count or 0 for count in known)
