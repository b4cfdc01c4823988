"""One output file, as its workers and its driver see it."""

import contextlib
import itertools
import secrets
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import ligate_fs
from ligate_fs import Job, paths
from ligate_fs.errors import InputError
from ligate_fs.jobs.join import check_strategy
from ligate_sink.conversion.encoding import encode_reads, encode_variants
from ligate_sink.formats.arrays import Buffer
from ligate_sink.formats.bam.format import BamFormat
from ligate_sink.formats.bam.header import BamHeader
from ligate_sink.formats.base import Format
from ligate_sink.formats.cram.format import CramFormat
from ligate_sink.formats.side_files import stale_urls
from ligate_sink.formats.vcf.format import VcfFormat
from ligate_sink.formats.vcf.header import VcfHeader
from ligate_sink.reading.dictionary import with_checksums
from ligate_sink.reading.reference import Reference, open_reference
from ligate_sink.writing import folders, urls
from ligate_sink.writing.drafts import Draft, fill
from ligate_sink.writing.executors import Map, thread_map
from ligate_sink.writing.index_plan import IndexChoice, IndexPlan
from ligate_sink.writing.packing import Bgzf, Cram, Packing, Plain
from ligate_sink.writing.parts import Inspection, Part, one_of_each, stage_part, verify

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
        reference: Reference | None = None,
    ) -> None:
        self.url, self.format, self.job = urls.absolute(url), file_format, job
        self._join, self._sharded = check_strategy(join), sharded
        level = file_format.default_level if level is None else level
        if not 0 <= level <= 12:
            raise InputError(f"the compression level must be from 0 to 12, not {level}")
        compressed = file_format.is_compressed(self.url) or (sharded and not self.url.lower().endswith(".vcf"))
        self.packing: Packing = Bgzf(level) if compressed else Plain()
        if isinstance(file_format, CramFormat):
            self.packing = Cram(file_format, reference, level)
        self.plan = IndexPlan.choose(index, file_format, self.url, compressed)

    def write_part(self, number: int, chunks: Iterable[Buffer], inspect: Inspection | None = None) -> Part:
        """Stage an attempt at partition `number`, from buffers of whole VCF lines or whole raw BAM records.

        This is for programs that make sound records: only their frames and their order are checked.
        """
        label = f"partition {number}"
        return stage_part(self.job, self.format, number, label, chunks, self.packing, self.plan.ordered, inspect)

    def write_records(self, number: int, records: Any) -> Part:
        """As `write_part`, from lines, pysam records, rows or Arrow batches. VCF records are checked in full."""
        header, label = self.format.header, f"partition {number}"
        if not isinstance(header, VcfHeader):
            return self.write_part(number, encode_reads(records, header, label))
        from ligate_sink.formats.vcf.checking import Checker

        checker = Checker(header, label)
        part = self.write_part(number, encode_variants(records, header, label), checker.check)
        return replace(part, undeclared=checker.undeclared)

    def commit(self, parts: Iterable[Part], map: Map = thread_map, partitions: int | None = None) -> Written:
        """Publish one attempt of each partition, numbered from 0. `map` carries out the concatenation, on workers.

        Given an iterator of parts as they are written, it has the store copy the large ones meanwhile.
        """
        if self._sharded:
            return self._publish_folder(one_of_each(parts, partitions, self.url), map)
        draft = self.draft()
        with self._abandoning([draft], []):
            arriving = parts if isinstance(parts, Sequence) else draft.copying_ahead(filter(None, parts))
            ordered = one_of_each(arriving, partitions, self.url)
        return self.publish(draft, ordered, map)

    def draft(self) -> Draft:
        return Draft(self.job, self.url, self._join, self.packing.ends(self.format))

    def publish(self, draft: Draft, parts: Sequence[Part], run: Map) -> Written:
        """Data and index cannot change together. So old indexes go first, then the data changes, then new ones come."""
        if any(part.undeclared for part in parts):
            draft.ends = self._final_ends(parts)
        options, size = self.job.storage_options, _size(draft, parts)

        def make_way(check: bool) -> None:
            if check:
                verify(parts, self.url, options)
            ligate_fs.remove_files(stale_urls(self.url), options, plain=True)

        with self._abandoning([draft], parts), ThreadPoolExecutor(1) as aside:
            indexes = self._indexes(draft, parts)
            # A brief concatenation is all round trips, so these overlap it. Through a long one the old index stays.
            brief = size < _BRIEF_JOIN_BYTES and not paths.is_local(self.url)
            early = aside.submit(make_way, True) if brief else None
            draft.plan(parts)
            fill([draft], run)
            if early:
                early.result()
            else:
                make_way(not draft.proves_its_sources)
            draft.publish(indexes, size)
        return Written(self.url, size, _records(parts), tuple(indexes), (self.url,))

    def _publish_folder(self, parts: Sequence[Part], run: Map) -> Written:
        """All the copying is done before anything in the folder changes."""
        options = self.job.storage_options
        parts = parts or [self.write_part(0, [])]
        ending = secrets.token_hex(4) + (".vcf" if isinstance(self.packing, Plain) else self.format.shard_ending)
        ends = self._final_ends(parts)
        drafts = [Draft(self.job, f"{self.url}/part-{part.number:05}-{ending}", self._join, ends) for part in parts]
        indexes = [self._indexes(draft, [part]) for draft, part in zip(drafts, parts)]
        files, index_files = tuple(draft.url for draft in drafts), tuple(itertools.chain(*indexes))
        with self._abandoning(drafts, parts):
            list(thread_map(lambda part: drafts[part.number].plan([part]), parts, _SHARDS_AT_ONCE))
            fill(drafts, run)
            verify(parts, self.url, options)
            with folders.replacing(self.url, files + index_files, options):
                list(thread_map(lambda at: drafts[at].publish(indexes[at]), range(len(parts)), _SHARDS_AT_ONCE))
        return Written(
            self.url,
            sum(_size(draft, [part]) for draft, part in zip(drafts, parts)),
            _records(parts),
            index_files,
            files,
        )

    def _final_ends(self, parts: Sequence[Part]) -> tuple[bytes, bytes]:
        """A VCF's header gains whatever its records use and it lacks. Readers take contigs from an index too."""
        if not isinstance(self.format, VcfFormat):
            return self.packing.ends(self.format)
        needs_contigs = self.format.lengths or not self.plan.kinds
        undeclared = (one for part in parts for one in part.undeclared if needs_contigs or one.kind != "contig")
        return self.packing.ends(VcfFormat(self.format.header.declaring(undeclared)))

    def _indexes(self, draft: Draft, parts: Sequence[Part]) -> dict[str, bytes]:
        return self.plan.encode(self.format, parts, len(draft.ends[0]), draft.url)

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
        file_format = VcfFormat.of(header)
        file_format.header.require_sound_keys("the header")
        super().__init__(url, file_format, **options)


class BamOutput(Output):
    def __init__(self, url: paths.Url, header: Any, **options: Any) -> None:
        super().__init__(url, BamFormat.of(header), **options)


class CramOutput(Output):
    """Takes the same records as a BamOutput. `reference` is a FASTA's URL, needed unless the header has no contigs."""

    def __init__(
        self, url: paths.Url, header: Any, reference: "paths.Url | Reference | None" = None, *, job: Job, **options: Any
    ) -> None:
        reads = BamHeader.from_text(BamFormat.of(header).text)
        if reference is not None:
            if not isinstance(reference, Reference):
                reference = open_reference(reference, job.storage_options, job)
            reads = with_checksums(reads, reference, job.storage_options)
        elif reads.contigs:
            raise InputError(f"{url}: a CRAM of aligned reads needs their reference")
        super().__init__(url, CramFormat(reads), job=job, reference=reference, **options)


def _size(draft: Draft, parts: Sequence[Part]) -> int:
    return sum(map(len, draft.ends)) + sum(part.size for part in parts)


def _records(parts: Sequence[Part]) -> int | None:
    counts = [part.records for part in parts]
    return None if None in counts else sum(filter(None, counts))
