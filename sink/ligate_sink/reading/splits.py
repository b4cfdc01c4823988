"""Cutting a VCF or BAM into ranges that workers read independently, as Arrow batches."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ligate_fs.errors import InputError
from ligate_sink.formats.arrays import Buffer, Offsets, as_array
from ligate_sink.formats.bam.format import BamFormat
from ligate_sink.formats.indexes.model import Index, coalesce
from ligate_sink.formats.regions import Region, RegionSet
from ligate_sink.formats.spans import NO_CONTIG, RecordSpans
from ligate_sink.reading import text
from ligate_sink.reading.inputs import InputFile, skip_bytes

SPLIT_BYTES = 16 << 20
_BATCH_BYTES = 8 << 20


@dataclass(frozen=True)
class Split:
    """The records that start in the stored bytes start:stop, or else those between the virtual offsets of `chunks`."""

    start: int = 0
    stop: int = 0
    chunks: Offsets | None = None


def plan_splits(file: InputFile, size: int, regions: Sequence[Region] | None, index: Index | None) -> list[Split]:
    """Splits of about `size` stored bytes, in the file's order. Ordinary gzip can only be read whole."""
    if regions is not None and index is not None and file.compression == "bgzf":
        return _indexed_splits(file, size, regions, index)
    header_end = {"bgzf": file.body >> 16, "plain": file.header_size, "gzip": file.source.size}[file.compression]
    borders = [0, *range(header_end + size, file.source.size, size), file.source.size]
    return [Split(start, stop) for start, stop in itertools.pairwise(borders)]


def read_split(file: InputFile, split: Split, regions: Sequence[Region] | None, raw: bool = False) -> Iterator[Any]:
    """Arrow batches of a split's records, or of those that overlap the regions. A BAM's may be left `raw`."""
    from ligate_sink.conversion import bam_table, vcf_table

    is_bam = isinstance(file.format, BamFormat)
    to_batch: Any = (bam_table.to_raw_batch if raw else bam_table.to_batch) if is_bam else vcf_table.to_batch
    within = None if regions is None else RegionSet(regions)
    for data, records in (_bam_records if is_bam else _vcf_records)(file, split):
        keep = within.overlapping(records) if within else np.ones(len(records.start), np.bool_)
        wanted = np.flatnonzero(keep)
        for group in np.split(wanted, np.flatnonzero(np.diff(records.offsets[wanted] // _BATCH_BYTES)) + 1):
            if len(group):
                first, last = int(group[0]), int(group[-1]) + 1
                own = as_array(data)[records.offsets[first] : records.offsets[last]]
                batch = to_batch(own, records.cut(first, last), file.format.header, file.source.url)
                yield batch if len(group) == last - first else batch.filter(keep[first:last])


def _indexed_splits(file: InputFile, size: int, regions: Sequence[Region], index: Index) -> list[Split]:
    numbers = {} if index.names else file.format.ranks
    found = [np.empty((0, 2), np.int64)]
    for contig, start, end in regions:
        if contig == NO_CONTIG:
            found.append(np.array([[index.unplaced_offset or file.body, file.source.size << 16]]))
        else:
            found.append(index.chunks(numbers.get(contig, contig), start, end))
    known_starts = np.unique(index.bins[:, 1])
    groups: list[list[tuple[int, int]]] = []
    filled = size
    for begin, end in coalesce(np.concatenate(found)).tolist():
        rows = np.searchsorted(known_starts, np.arange((begin >> 16) + size, end >> 16, size) << 16)
        cuts = [cut for cut in np.unique(known_starts[rows[rows < len(known_starts)]]).tolist() if cut < end]
        for chunk in itertools.pairwise([begin, *cuts, end]):
            if filled >= size // 2:
                groups.append([])
                filled = 0
            groups[-1].append(chunk)
            filled += (chunk[1] >> 16) - (chunk[0] >> 16)
    return [Split(chunks=np.array(group, np.int64)) for group in groups]


def _vcf_records(file: InputFile, split: Split) -> Iterator[tuple[Buffer, RecordSpans]]:
    if split.chunks is not None:
        buffers = text.chunk_text(file.source, split.chunks)
    elif file.compression == "gzip":
        buffers = file.body_lines()
    else:
        buffers = text.split_text(file.source, split.start, split.stop, file.compression == "bgzf")
        buffers = skip_bytes(buffers, 0 if split.start else file.header_size)
    return (file.format.prepare(buffer, file.source.url) for buffer in buffers)


def _bam_records(file: InputFile, split: Split) -> Iterator[tuple[Buffer, RecordSpans]]:
    if split.chunks is None:
        chunks = [[_first_record(file, split.start), _first_record(file, split.stop)]]
    else:
        chunks = split.chunks.tolist()
    for begin, end in chunks:
        for data, records, offsets in file.scan(begin, end) if begin < end else ():
            count = int(np.searchsorted(offsets[:-1], end))
            # The next split's start was found by its looks; a walk from this one's must arrive exactly there.
            if split.chunks is None and offsets[count] > end:
                raise InputError(f"{file.source.url} cannot be split at byte {split.stop:,}: try another split size")
            yield data, records.cut(0, count)


def _first_record(file: InputFile, position: int) -> int:
    from ligate_sink.reading.bam_splitting import find_record

    return find_record(file.source, len(file.format.lengths), file.body, position)
