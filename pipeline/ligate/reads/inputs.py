"""Opening BAM, CRAM and SAM files, in any order, as reads in coordinate order."""

import dataclasses
import functools
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import ligate_fs
from ligate.reads import cram_containers, seeking, staging
from ligate.reads.cram import CramFile
from ligate.reads.decoding import Decoder
from ligate.reads.headers import merge_headers
from ligate.reads.landmarks import Landmarks
from ligate.reads.lanes import Lane
from ligate.reads.passes import visit_reads
from ligate.reads.sam import SamFile
from ligate.reads.shards import SMALLEST_SHARD, Targets, smallest_shard
from ligate.reads.sorted_reads import SortedReads
from ligate.reads.sorting import sort_reads
from ligate.work import Work
from ligate_fs.errors import InputError
from ligate_sink import bgzf
from ligate_sink.bam_reading import stream
from ligate_sink.bam_reading.header import MAGIC, BamHeader
from ligate_sink.bgzf import Source

if TYPE_CHECKING:
    from ligate.intervals import Intervals
    from ligate.reference.fasta import Reference

Url = str | os.PathLike[str]

_CLOSEST_PROBES = 3 << 20
_FARTHEST_PROBES = 16 << 20


@dataclasses.dataclass(frozen=True)
class _BamFile:
    source: Source
    header: BamHeader
    first_record: int


def read_header(urls: Url | Sequence[Url], storage_options: dict[str, Any] | None = None) -> BamHeader:
    """The header that `open_reads` will give, at the cost of a few requests. It also refuses truncated files."""
    return _open_files(urls, None, storage_options)[1]


def open_reads(
    urls: Url | Sequence[Url],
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

    `reference` serves only to decode CRAM, and `shard_size` is in bytes of BAM. Only reads within `padding` of the
    `intervals` are loaded. Set `random_access` if views will be asked for overlaps before any pass over the reads.
    """
    if shard_size is not None and shard_size < 1:
        raise InputError(f"the shard size must be at least 1 byte, not {shard_size}")
    files, header = _open_files(urls, reference, work.storage_options)
    lanes = []
    # An index is too coarse for tiny shards.
    needs_survey = shard_size is not None and shard_size < SMALLEST_SHARD
    for file in files:
        decoder = Decoder(header, file.source.url)
        if not isinstance(file, _BamFile):
            lane = _convert(file, decoder, work)
        elif (indexed := _indexed_lane(file, work)) is not None:
            lane = indexed
        elif file.header.sort_order == "coordinate":
            spacing = min(
                max(shard_size or smallest_shard(file.source.size, work.workers), _CLOSEST_PROBES), _FARTHEST_PROBES
            )
            landmarks = seeking.landmarks_by_probing(file.source, decoder, file.first_record, spacing, work)
            lane = Lane(file.source.url, file.source, landmarks)
            needs_survey |= (random_access or intervals is not None) and file.source.size > SMALLEST_SHARD
        else:
            lane = sort_reads(file.source.url, file.source, decoder, file.first_record, work)
        lanes.append(lane)
    reads = SortedReads(header, tuple(lanes), work.workers, shard_size)
    if needs_survey:
        reads = visit_reads(reads, work, "index the reads").reads
    targets = None if intervals is None else Targets.of(intervals.spans, intervals.unplaced)
    return dataclasses.replace(
        reads,
        intervals=targets,
        padding=padding,
        require_groups=require_groups,
        drop_malformed=drop_malformed,
        order_checked=False,
    )


def _open_files(
    urls: Url | Sequence[Url], reference: "Reference | None", storage_options: dict[str, Any] | None
) -> tuple[list[_BamFile | CramFile | SamFile], BamHeader]:
    names = [os.fspath(url) for url in ([urls] if isinstance(urls, str | os.PathLike) else urls)]
    if not names:
        raise InputError("no reads were given")
    with ThreadPoolExecutor(8) as threads:
        files = list(threads.map(functools.partial(_open_file, reference, storage_options), names))
    seen: set[str] = set()
    for url in (file.source.url for file in files):
        identity = url.partition("://")[2] or os.path.realpath(url)
        if identity in seen:
            raise InputError(f"{url} is given twice as an input")
        seen.add(identity)
    return files, merge_headers([file.header for file in files], names)


def _open_file(
    reference: "Reference | None", storage_options: dict[str, Any] | None, url: str
) -> _BamFile | CramFile | SamFile:
    """The format is told by content, never by name."""
    source = ligate_fs.open_source(url, storage_options)
    head = source.read(0, 512)
    if head.startswith(cram_containers.MAGIC):
        return CramFile.open(source, reference, storage_options)
    if bgzf.is_bgzf(head):
        with ThreadPoolExecutor(1) as thread:
            whole = thread.submit(bgzf.require_end_block, source)
            opening = next((data for data in stream.inflated_from(source, 0) if len(data)), b"")
            whole.result()
        if bytes(opening[:4]) == MAGIC:
            return _BamFile(source, *stream.read_header(source))
    return SamFile.open(source)


def _indexed_lane(file: _BamFile, work: Work) -> Lane | None:
    """Only a sorted file can be indexed, so an index outweighs a header that does not state the order."""
    if file.header.sort_order in ("queryname", "unsorted"):
        return None
    landmarks: Landmarks | None = seeking.landmarks_of_index(
        file.source, file.header, file.first_record, work.storage_options
    )
    return None if landmarks is None else Lane(file.source.url, file.source, landmarks, claimed=True)


def _convert(file: CramFile | SamFile, decoder: Decoder, work: Work) -> Lane:
    task = functools.partial(_convert_split, file, work.job)
    parts = [part for part in work.map("convert to BAM", task, file.splits(work.workers)) if part]
    lane = staging.sorted_lane(work.job, file.source.url, parts)
    return lane or sort_reads(file.source.url, staging.joined(work.job, parts), decoder, 0, work)


def _convert_split(file: CramFile | SamFile, job: "ligate_fs.Job", split: tuple[int, int]) -> staging.Part | None:
    return staging.stage_reads(job, file.read(split), file.inflated_size)
