"""One output file, as its workers and its driver see it."""

import contextlib
import functools
import itertools
import secrets
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import ligate_fs
from ligate_fs import Job, paths
from ligate_fs.errors import InputError, LigateError
from ligate_fs.jobs.join import check_strategy
from ligate_sink.conversion.encoding import encode_reads, encode_variants
from ligate_sink.formats import bgzf
from ligate_sink.formats.arrays import Buffer
from ligate_sink.formats.bam.format import BamFormat
from ligate_sink.formats.base import Format
from ligate_sink.formats.vcf.format import VcfFormat
from ligate_sink.formats.vcf.header import VcfHeader
from ligate_sink.writing import folders, urls
from ligate_sink.writing.drafts import Draft, fill
from ligate_sink.writing.executors import Map, thread_map
from ligate_sink.writing.index_plan import IndexChoice, IndexPlan, stale_urls
from ligate_sink.writing.parts import Part, one_of_each, stage_part, verify

_BRIEF_JOIN_BYTES = 5 << 20
_SHARDS_AT_ONCE = 32


@dataclass(frozen=True)
class Written:
    url: str
    size: int
    records: int | None  # None only after merging shards whose own indexes have no counts
    indexes: tuple[str, ...]
    files: tuple[str, ...]  # the one file, or a folder's shards in order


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
        self.url, self.format, self.job = urls.absolute(url), file_format, job
        self._join, self._sharded = check_strategy(join), sharded
        level = file_format.default_level if level is None else level
        if not 0 <= level <= 12:
            raise InputError(f"the compression level must be from 0 to 12, not {level}")
        compressed = file_format.is_compressed(self.url) or (sharded and not self.url.lower().endswith(".vcf"))
        self._level = level if compressed else None
        self._plan = IndexPlan.choose(index, file_format, self.url, compressed)
        if join == "copy" and not sharded:
            job.expect_join(self.url)

    def write_part(self, number: int, chunks: Iterable[Buffer]) -> Part:
        """Stage an attempt at partition `number`, from buffers of whole VCF lines or whole raw BAM records."""
        return stage_part(self.job, self.format, number, f"partition {number}", chunks, self._level, self._plan.ordered)

    def write_records(self, number: int, records: Any) -> Part:
        """As `write_part`, from lines, pysam records, rows or Arrow batches."""
        header, label = self.format.header, f"partition {number}"
        if isinstance(header, VcfHeader):
            return self.write_part(number, encode_variants(records, header, label))
        return self.write_part(number, encode_reads(records, header, label))

    def commit(self, parts: Iterable[Part], map: Map = thread_map, partitions: int | None = None) -> Written:
        """Publish one attempt of each partition, numbered from 0. `map` carries out the join, on workers.

        Given an iterator of parts as they are written, it has the store copy the large ones meanwhile.
        """
        if self._sharded:
            return self._publish_folder(one_of_each(parts, partitions, self.url), map)
        draft = self.draft()
        with self._abandoning([draft], []):
            arriving = parts if isinstance(parts, Sequence) else draft.copying_ahead(filter(None, parts))
            ordered = one_of_each(arriving, partitions, self.url)
        return self.publish(draft, ordered, map)

    def draft(self, url: str | None = None) -> Draft:
        return Draft(self.job, url or self.url, self._join, self._ends)

    def publish(self, draft: Draft, parts: Sequence[Part], run: Map) -> Written:
        """Data and index cannot change together. So old indexes go first, then the data changes, then new ones come."""
        options, size = self.job.storage_options, self._size(parts)

        def make_way(check: bool) -> None:
            if check:
                verify(parts, self.url, options)
            ligate_fs.remove_files(stale_urls(self.url), options, plain=True)

        with self._abandoning([draft], parts), ThreadPoolExecutor(1) as aside:
            indexes = self._indexes(self.url, parts)
            # A brief join is all round trips, so these overlap it. Through a long one the old index stays.
            brief = size < _BRIEF_JOIN_BYTES and not paths.is_local(self.url)
            early = aside.submit(make_way, True) if brief else None
            draft.plan(parts)
            fill([draft], run)
            if early:
                early.result()
            else:
                make_way(not draft.proves_its_sources)
            draft.publish(indexes)
        if indexes:
            (now,) = ligate_fs.find_sources([self.url], options)
            if now is None or now.size != size:
                ligate_fs.remove_files(list(indexes), options, plain=True)
                raise LigateError(f"{self.url} was replaced by another writer just after it was published")
        return Written(self.url, size, _records(parts), tuple(indexes), (self.url,))

    def _publish_folder(self, parts: Sequence[Part], run: Map) -> Written:
        """All the copying is done before anything in the folder changes."""
        options = self.job.storage_options
        parts = parts or [self.write_part(0, [])]
        ending = secrets.token_hex(4) + (".vcf" if self._level is None else self.format.shard_ending)
        drafts = [self.draft(f"{self.url}/part-{part.number:05}-{ending}") for part in parts]
        indexes = [self._indexes(draft.url, [part]) for draft, part in zip(drafts, parts)]
        files, index_files = tuple(draft.url for draft in drafts), tuple(itertools.chain(*indexes))
        with self._abandoning(drafts, parts):
            list(thread_map(lambda part: drafts[part.number].plan([part]), parts, _SHARDS_AT_ONCE))
            fill(drafts, run)
            verify(parts, self.url, options)
            with folders.replacing(self.url, files + index_files, options):
                list(thread_map(lambda at: drafts[at].publish(indexes[at]), range(len(parts)), _SHARDS_AT_ONCE))
        return Written(self.url, sum(self._size([part]) for part in parts), _records(parts), index_files, files)

    def _size(self, parts: Sequence[Part]) -> int:
        return sum(map(len, self._ends)) + sum(part.size for part in parts)

    @functools.cached_property
    def _ends(self) -> tuple[bytes, bytes]:
        """What comes before and after the records, as stored."""
        if self._level is None:
            return self.format.header.encode(), b""
        return bgzf.deflate(self.format.header.encode(), self._level)[0].tobytes(), bgzf.EOF_BLOCK

    def _indexes(self, url: str, parts: Sequence[Part]) -> dict[str, bytes]:
        return self._plan.encode(self.format, parts, len(self._ends[0]), url)

    @contextlib.contextmanager
    def _abandoning(self, drafts: Sequence[Draft], parts: Sequence[Part]) -> Iterator[None]:
        """On a failure, name the part at fault if one is. Executors wrap errors in their own, so the store is asked."""
        try:
            yield
        except BaseException as error:
            list(thread_map(Draft.abort, drafts, _SHARDS_AT_ONCE))
            if isinstance(error, Exception):
                with contextlib.suppress(OSError):
                    verify(parts, self.url, self.job.storage_options)
            raise


class VcfOutput(Output):
    def __init__(self, url: paths.Url, header: Any, **options: Any) -> None:
        super().__init__(url, VcfFormat.of(header), **options)


class BamOutput(Output):
    def __init__(self, url: paths.Url, header: Any, **options: Any) -> None:
        super().__init__(url, BamFormat.of(header), **options)


def _records(parts: Sequence[Part]) -> int | None:
    counts = [part.records for part in parts]
    return None if None in counts else sum(filter(None, counts))
