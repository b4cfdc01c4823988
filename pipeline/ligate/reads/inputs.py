"""Opening BAM, CRAM and SAM files, in any order, as reads in coordinate order."""

import dataclasses
import functools
import itertools
import logging
import os
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

import ligate_fs
from ligate.intervals.spans import Intervals
from ligate.reads.decoding import Decoder
from ligate.reads.files.bam import BamFile, Split
from ligate.reads.files.cram import CramReads, SortedCram
from ligate.reads.files.headers import merge_headers
from ligate.reads.files.sam import SamFile
from ligate.reads.files.seek_points import UNKNOWN_END
from ligate.reads.files.sorted_input import SortedInput
from ligate.reads.files.sorting import sort_reads
from ligate.reads.files.staging import StagedReads, are_sorted, as_sorted_input, stage_reads
from ligate.reads.passes import visit_reads
from ligate.reads.shards import LARGEST_SHARD, SMALLEST_SHARD, smallest_shard
from ligate.reads.sorted_reads import SortedReads
from ligate.runtime.streams import File, staged_source
from ligate.runtime.work import Work
from ligate_fs.errors import InputError
from ligate_fs.paths import Url
from ligate_fs.stores.settings import StorageOptions
from ligate_sink.formats import bgzf
from ligate_sink.formats.arrays import Buffer, as_array
from ligate_sink.formats.bam import header as bam_header
from ligate_sink.formats.bam.format import BamFormat
from ligate_sink.formats.bam.header import BamHeader
from ligate_sink.formats.cram import containers
from ligate_sink.reading.blocks import read_inflated, require_eof_marker
from ligate_sink.reading.cram import CramFile
from ligate_sink.reading.indexes import UnfitIndexError, find_beside
from ligate_sink.reading.inputs import InputFile
from ligate_sink.reading.reference import Reference
from ligate_sink.reading.sources import Prefetched, Source, opened

log = logging.getLogger(__name__)

ReadsFile = BamFile | CramReads | SamFile

_CLOSEST_PROBES = 3 << 20
_FARTHEST_PROBES = 16 << 20
_FILES_AT_ONCE = 8


@dataclasses.dataclass(frozen=True)
class _Staged:
    name: str
    parts: list[StagedReads]


@dataclasses.dataclass(frozen=True)
class Inputs:
    """Files whose headers and ends have been checked, and the header that `open_reads` will give their reads."""

    files: Sequence[ReadsFile | _Staged]
    header: BamHeader
    # By a file's name. Indexes are fetched while the caller gets on with other things.
    indexed: dict[str, Future[SortedInput | None]] = dataclasses.field(default_factory=dict)

    @classmethod
    def of_staged(cls, name: str, header: BamHeader, parts: Sequence[StagedReads | None]) -> "Inputs":
        """Reads that tasks have put into the job with `stage_records`, in any order."""
        return cls([_Staged(name, list(filter(None, parts)))], header.with_sort_order("coordinate"))

    @property
    def unaligned(self) -> bool:
        return not self.header.contigs

    def files_with(self, reference: Reference | None) -> list[ReadsFile | _Staged]:
        """CRAM files need the reference, which is opened after them."""
        return [CramReads(file.file, reference) if isinstance(file, CramReads) else file for file in self.files]


def stage_records(
    job: ligate_fs.Job, header: BamHeader, records: Iterable[Buffer], total_size: int
) -> StagedReads | None:
    """Keep buffers of whole raw BAM records, such as an aligner makes, as one part of about `total_size` bytes."""
    decoder = Decoder(header, "the aligned reads")
    arrays = (np.require(as_array(buffer), requirements="W") for buffer in records)
    return stage_reads(job, map(decoder.decode, arrays), total_size)


def open_inputs(
    urls: Url | Sequence[File], storage_options: StorageOptions = None, indexes: Sequence[File] = ()
) -> Inputs:
    """It takes a few requests, and refuses files that are missing, truncated or at odds with each other.

    `indexes`, if given, has one for each file. Otherwise each file's is looked for beside it.
    """
    given = [urls] if isinstance(urls, str | os.PathLike) else urls
    if not given:
        raise InputError("no reads were given")
    if indexes and len(indexes) != len(given):
        raise InputError(f"give --read-index once for each -I, in the same order: not {len(indexes)} for {len(given)}")
    threads = ThreadPoolExecutor(_FILES_AT_ONCE)
    try:
        sources = list(threads.map(lambda file: opened(file, storage_options), given))
        index_files = [
            threads.submit(_index_file, source, named, storage_options)
            for source, named in itertools.zip_longest(sources, indexes)
        ]
        files = list(threads.map(_open_file, sources))
        names, seen = [file.name for file in files], set()
        for name in names:
            if (identity := name.partition("://")[2] or os.path.realpath(name)) in seen:
                raise InputError(f"{name} is given twice as an input")
            seen.add(identity)
        indexed = {
            file.name: threads.submit(_by_index, file, index, bool(indexes)) for file, index in zip(files, index_files)
        }
    finally:
        threads.shutdown(wait=False)
    return Inputs(files, merge_headers([file.header for file in files], names), indexed)


def open_reads(
    urls: Url | Sequence[Url] | Inputs,
    work: Work,
    reference: Reference | None = None,
    intervals: Intervals | None = None,
    shard_size: int | None = None,
    *,
    require_groups: bool = False,
    drop_malformed: bool = False,
    padding: int = 0,
    whole: bool = False,
    random_access: bool = False,
) -> SortedReads:
    """A sorted BAM, or an indexed CRAM, is read where it lies. Anything else is first put into the job, sorted.

    `reference` serves only to decode CRAM and "=", and `shard_size` is in bytes of BAM. Set `random_access` if views
    will be asked for overlaps before any pass. `SortedReads` explains the other options.
    """
    if shard_size is not None and shard_size < 1:
        raise InputError(f"the shard size must be at least 1 byte, not {shard_size}")
    inputs = urls if isinstance(urls, Inputs) else open_inputs(urls, work.job.storage_options)
    files = tuple(_sorted(file, inputs, shard_size, work) for file in inputs.files_with(reference))
    # An index is too coarse for tiny shards, and probes do not tell where reads end.
    needs_indexing = shard_size is not None and shard_size < SMALLEST_SHARD
    if random_access or (intervals is not None and not whole):
        needs_indexing |= any(file.seek_points.max_end[-1] == UNKNOWN_END for file in files)
    reads = SortedReads(inputs.header, files, work.workers, shard_size)
    if needs_indexing:
        reads = visit_reads(reads, work, "index the reads").reads
    return dataclasses.replace(
        reads,
        intervals=intervals,
        padding=padding,
        whole=whole,
        require_groups=require_groups,
        drop_malformed=drop_malformed,
        order_checked=False,
        reference=reference,
    )


def split_size(file: ReadsFile, workers: int) -> int:
    """In bytes of BAM, for reading a file in its own order."""
    size = file.source.size if isinstance(file, BamFile) else file.inflated_size // 4
    return min(max(size // workers + 1, _CLOSEST_PROBES), LARGEST_SHARD)


def _open_file(source: Source) -> ReadsFile:
    """The format is told by content, never by name."""
    ends = Prefetched(source, [(0, bgzf.MAX_BLOCK), (max(source.size - 64, 0), source.size)])
    head = ends.read(0, 512)
    if head.startswith(containers.MAGIC):
        return CramReads(CramFile.open(source))
    if bgzf.is_bgzf(head):
        require_eof_marker(ends)
        if (
            next((data[:4].tobytes() for data in read_inflated(ends, expected_end=0) if len(data)), b"")
            == bam_header.MAGIC
        ):
            bam = InputFile.open(ends)
            assert isinstance(bam.format, BamFormat)
            return BamFile(source.url, source, bam.format.header, bam.body)
    return SamFile.open(source)


def _index_file(source: Source, named: File | None, storage_options: StorageOptions) -> Source | None:
    if named is not None:
        return opened(named, storage_options)
    try:
        return find_beside(source, storage_options)
    except PermissionError:  # Without the right to list, S3 says 403 for a missing key.
        return None


def _by_index(file: ReadsFile, index_file: Future[Source | None], is_named: bool) -> SortedInput | None:
    """Only a sorted BAM can be indexed, so its index outweighs a header that does not state the order."""
    index, order = index_file.result(), file.header.sort_order
    if index is None or isinstance(file, SamFile) or order in ("queryname", "unsorted"):
        return None
    try:
        return file.by_index(index) if order == "coordinate" or isinstance(file, BamFile) else None
    except UnfitIndexError as error:
        if is_named:
            raise
        log.warning("%s. It is not used", error)
        return None


def _sorted(file: ReadsFile | _Staged, inputs: Inputs, shard_size: int | None, work: Work) -> SortedInput:
    if isinstance(file, _Staged):
        if are_sorted(file.parts):
            return as_sorted_input(work.job, file.name, file.parts)
        source = staged_source(work.job, [part.piece for part in file.parts])
        return sort_reads(BamFile(file.name, source, inputs.header, 0), work)
    if indexed := inputs.indexed[file.name].result():
        if isinstance(indexed, SortedCram) and isinstance(file, CramReads):
            return dataclasses.replace(indexed, reads=file)  # It now has the reference.
        return indexed
    if not isinstance(file, BamFile):
        splits = file.splits(split_size(file, work.workers), work)
        parts = work.map("convert to BAM", functools.partial(_convert, file, work.job), splits)
        return _sorted(_Staged(file.name, list(filter(None, parts))), inputs, shard_size, work)
    if file.header.sort_order != "coordinate":
        return sort_reads(file, work)
    spacing = shard_size or smallest_shard(file.source.size, work.workers)
    return file.by_probing(min(max(spacing, _CLOSEST_PROBES), _FARTHEST_PROBES), work)


def _convert(file: CramReads | SamFile, job: ligate_fs.Job, split: Split) -> StagedReads | None:
    return stage_reads(job, file.read(split, Decoder(file.header, file.name)), file.inflated_size)
