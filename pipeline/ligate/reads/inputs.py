"""Opening BAM, CRAM and SAM files, in any order, as reads in coordinate order."""

import dataclasses
import functools
import os
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING

import ligate_fs
from ligate.reads import cram_containers, seeking, staging
from ligate.reads.converting import Converter
from ligate.reads.cram import CramFile
from ligate.reads.decoding import Decoder
from ligate.reads.headers import merge_headers
from ligate.reads.landmarks import UNKNOWN_REACH, Landmarks
from ligate.reads.lanes import Lane
from ligate.reads.passes import visit_reads
from ligate.reads.sam import SamFile
from ligate.reads.shards import SMALLEST_SHARD, Targets, smallest_shard
from ligate.reads.sorted_reads import SortedReads
from ligate.reads.sorting import sort_reads
from ligate.runtime.streams import opened
from ligate.runtime.work import Work
from ligate_fs.errors import InputError
from ligate_fs.paths import Url
from ligate_fs.stores.settings import StorageOptions
from ligate_sink.formats import bgzf
from ligate_sink.formats.bam.header import MAGIC, BamHeader
from ligate_sink.formats.bgzf import Source
from ligate_sink.reading import bam_stream as stream
from ligate_sink.reading.prefetched import Prefetched

if TYPE_CHECKING:
    from ligate.intervals import Intervals
    from ligate.reference.fasta import Reference

_CLOSEST_PROBES = 3 << 20
_FARTHEST_PROBES = 16 << 20


@dataclasses.dataclass(frozen=True)
class _BamFile:
    source: Source
    header: BamHeader
    first_record: int
    indexed: Future[Landmarks | None] | None  # The index is fetched while the caller gets on with other things.


@dataclasses.dataclass(frozen=True)
class _Staged:
    name: str
    parts: list[staging.StagedReads]


@dataclasses.dataclass(frozen=True)
class Inputs:
    """Files whose headers and ends have been checked, and the header that `open_reads` will give their reads."""

    files: list[_BamFile | CramFile | SamFile | _Staged]
    header: BamHeader

    @classmethod
    def of_staged(cls, name: str, header: BamHeader, parts: Sequence[staging.StagedReads | None]) -> "Inputs":
        """Reads that tasks have put into the job with `stage_records`, in any order."""
        return cls([_Staged(name, [part for part in parts if part])], header.with_sort_order("coordinate"))

    @property
    def unaligned(self) -> bool:
        return not self.header.contigs


def open_inputs(urls: Url | Sequence[Url | ligate_fs.Source], storage_options: StorageOptions = None) -> Inputs:
    """It takes a few requests, and refuses files that are missing, truncated or at odds with each other."""
    given = [urls] if isinstance(urls, str | os.PathLike) else urls
    if not given:
        raise InputError("no reads were given")
    with ThreadPoolExecutor(8) as threads:
        files = list(threads.map(functools.partial(_open_file, storage_options), given))
    names, seen = [file.source.url for file in files], set()
    for url in names:
        identity = url.partition("://")[2] or os.path.realpath(url)
        if identity in seen:
            raise InputError(f"{url} is given twice as an input")
        seen.add(identity)
    return Inputs(files, merge_headers([file.header for file in files], names))


def open_reads(
    urls: Url | Sequence[Url] | Inputs,
    work: Work,
    reference: "Reference | None" = None,
    intervals: "Intervals | None" = None,
    shard_size: int | None = None,
    *,
    require_groups: bool = False,
    drop_malformed: bool = False,
    padding: int = 0,
    random_access: bool = False,
) -> SortedReads:
    """A sorted BAM is read where it lies. Anything else is first converted or sorted into the job's staging.

    `reference` serves only to decode CRAM and "=", and `shard_size` is in bytes of BAM. Only reads within `padding`
    of the `intervals` are loaded. Set `random_access` if views will be asked for overlaps before any pass.
    """
    if shard_size is not None and shard_size < 1:
        raise InputError(f"the shard size must be at least 1 byte, not {shard_size}")
    inputs = urls if isinstance(urls, Inputs) else open_inputs(urls, work.job.storage_options)
    targets = None if intervals is None else Targets.of(intervals.spans, intervals.unplaced)
    loaded = None if targets is None else targets.padded(padding)
    converters = {
        number: Converter(file, Decoder(inputs.header, file.source.url), reference, work)
        for number, file in enumerate(inputs.files)
        if isinstance(file, CramFile | SamFile)
    }
    lanes = tuple(
        converters[number](loaded) if number in converters else _open_lane(file, inputs.header, shard_size, work)  # type: ignore[arg-type]
        for number, file in enumerate(inputs.files)
    )
    # An index is too coarse for tiny shards, and probes do not tell how far reads reach.
    needs_survey = shard_size is not None and shard_size < SMALLEST_SHARD
    if random_access or intervals is not None:
        needs_survey |= any(lane.landmarks.reach[-1] == UNKNOWN_REACH for lane in lanes)
    reads = SortedReads(inputs.header, lanes, work.workers, shard_size)
    if needs_survey:
        reads = visit_reads(reads, work, "index the reads").reads
    return dataclasses.replace(
        reads,
        intervals=targets,
        padding=padding,
        require_groups=require_groups,
        drop_malformed=drop_malformed,
        order_checked=False,
        reference=reference,
        partial={number: converter for number, converter in converters.items() if not converter.done},
    )


def _open_file(storage_options: StorageOptions, file: Url | ligate_fs.Source) -> _BamFile | CramFile | SamFile:
    """The format is told by content, never by name."""
    source = opened(file, storage_options)
    ends = Prefetched(source, [(0, bgzf.MAX_BLOCK), (max(source.size - 64, 0), source.size)])
    head = ends.read(0, 512)
    if head.startswith(cram_containers.MAGIC):
        return CramFile.open(source, storage_options)
    if bgzf.is_bgzf(head):
        bgzf.require_end_block(ends)
        if next((bytes(data[:4]) for data in stream.inflated_from(ends, 0) if len(data)), b"") == MAGIC:
            return _open_bam(source, *stream.read_header(ends), storage_options)
    return SamFile.open(source)


def _open_bam(source: Source, header: BamHeader, first_record: int, storage_options: StorageOptions) -> _BamFile:
    # Only a sorted file can be indexed, so an index outweighs a header that does not state the order.
    if header.sort_order in ("queryname", "unsorted"):
        return _BamFile(source, header, first_record, None)
    thread = ThreadPoolExecutor(1)
    indexed = thread.submit(seeking.landmarks_of_index, source, header, first_record, storage_options)
    thread.shutdown(wait=False)
    return _BamFile(source, header, first_record, indexed)


def _open_lane(file: _BamFile | _Staged, header: BamHeader, shard_size: int | None, work: Work) -> Lane:
    if isinstance(file, _Staged):
        joined = staging.joined(work.job, file.parts)
        lane = staging.sorted_lane(work.job, file.name, file.parts)
        return lane or sort_reads(file.name, joined, Decoder(header, file.name), 0, work)
    source, decoder = file.source, Decoder(header, file.source.url)
    if file.indexed and (landmarks := file.indexed.result()) is not None:
        return Lane(source.url, source, landmarks, claimed=True)
    if file.header.sort_order != "coordinate":
        return sort_reads(source.url, source, decoder, file.first_record, work)
    spacing = min(max(shard_size or smallest_shard(source.size, work.workers), _CLOSEST_PROBES), _FARTHEST_PROBES)
    return Lane(source.url, source, seeking.landmarks_by_probing(source, decoder, file.first_record, spacing, work))
