"""Finding a record in the middle of a BAM file that has no index."""

import numpy as np

from ligate_sink.formats import bgzf
from ligate_sink.formats.arrays import Bytes
from ligate_sink.formats.bam.layout import CONTIG_AT, MATE_CONTIG_AT, MAX_RECORD_BYTES, NAME_AT
from ligate_sink.formats.bam.records import walk_records
from ligate_sink.formats.bgzf import MAX_BLOCK, Blocks
from ligate_sink.reading.bam_stream import Records
from ligate_sink.reading.blocks import find_block
from ligate_sink.reading.sources import Prefetched, Source

_FIRST_WINDOW = 4 * MAX_BLOCK
_CONVINCING_RUN = 4


def records_near(source: Source, contigs: int, position: int) -> Records | None:
    """Some records, from the first that starts in a block at or after any byte position. None if no record does.

    `position` must lie after the block in which the header ends. A start is believed if valid records chain from it
    through all that was read; `read_between` also checks it when it arrives there from the left.
    """
    window_end = position + _FIRST_WINDOW
    window = Prefetched(source, [(position, window_end)])
    start = find_block(window, position)
    inflated = 2 * MAX_BLOCK
    while start < source.size:
        packed = window.read(start, min(window_end, source.size))
        whole = bgzf.scan(packed, source.url, start)
        count = min(int(np.searchsorted(whole.offsets, inflated)), len(whole.starts) - 1)
        blocks = Blocks(whole.starts[: count + 1], whole.offsets[: count + 1])
        data = np.empty(blocks.inflated_size, np.uint8)
        bgzf.inflate_into(packed, blocks, data, source.url)
        final = window_end >= source.size and blocks.inflated_size == whole.inflated_size
        for at in _candidates(data, contigs):
            record_at, end, fault = walk_records(data[at:], contigs)
            if not fault and (at + end == len(data) if final else len(record_at) >= _CONVINCING_RUN):
                return Records(data[at : at + end], record_at, Blocks(blocks.starts, blocks.offsets - at))
        if final or inflated > (_CONVINCING_RUN + 1) * MAX_RECORD_BYTES:
            break
        inflated *= 4
        if whole.inflated_size < inflated:
            window_end = max(window_end, start + inflated + MAX_BLOCK)
    return None


def find_record(source: Source, contigs: int, first_record: int, position: int) -> int:
    """The virtual offset of the first record that starts in a block at or after any byte position, else the file's end.

    `first_record` is the `body` of an InputFile. Offsets found for rising positions cut a file into disjoint splits.
    """
    if position <= first_record >> 16:
        return first_record
    records = records_near(source, contigs, position)
    return source.size << 16 if records is None else records.virtual(0)


def _candidates(data: Bytes, contigs: int) -> list[int]:
    """Offsets at which the size and both contig fields are plausible."""
    count = len(data) - NAME_AT
    if count <= 0:
        return []
    words = np.ndarray((len(data) - 3,), "<i4", data, strides=(1,))
    at = np.flatnonzero((words[:count] > NAME_AT - 4) & (words[:count] < min(count + NAME_AT, MAX_RECORD_BYTES)))
    for field in (CONTIG_AT, MATE_CONTIG_AT):
        at = at[(words[at + field] >= -1) & (words[at + field] < contigs)]
    return at.tolist()
