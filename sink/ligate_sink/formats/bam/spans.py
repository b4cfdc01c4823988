"""The span of each raw BAM record on the reference, as an index counts it."""

import numpy as np

from ligate_sink.formats.arrays import Buffer, Bytes, Offsets, as_array
from ligate_sink.formats.bam.layout import (
    CIGAR_COUNT_AT,
    CONTIG_AT,
    FLAG_AT,
    NAME_AT,
    NAME_LENGTH_AT,
    START_AT,
    load_i32,
    load_u8,
    load_u16,
    load_u32,
)
from ligate_sink.formats.bam.records import scan_records
from ligate_sink.formats.spans import RecordSpans
from ligate_sink.jit.kernels import kernel

UNMAPPED = 4
CONSUMES_REFERENCE = 0b110001101  # a bit for each of M, D, N, = and X


def scan_spans(buffer: Buffer, contigs: tuple[str, ...], name: str) -> RecordSpans:
    """The whole records at the front of a buffer. One that is unmapped or covers no base counts as one base long."""
    data = as_array(buffer)
    if not data.flags.writeable:
        data = data.copy()  # cheaper than compiling the kernels again for read-only arrays
    offsets, size = scan_records(data, len(contigs), name)
    columns = np.empty((4, len(offsets)), np.int64)
    _spans(data, offsets, columns)
    contig, start, end, mapped = columns
    return RecordSpans(np.append(offsets, size), contig, start, end, mapped.astype(np.bool_), contigs)


@kernel
def _spans(data: Bytes, offsets: Offsets, columns: Offsets) -> None:
    for record in range(len(offsets)):
        at = offsets[record]
        mapped = load_u16(data, at + FLAG_AT) & UNMAPPED == 0
        cigar_at = at + NAME_AT + load_u8(data, at + NAME_LENGTH_AT)
        length = 0
        for i in range(load_u16(data, at + CIGAR_COUNT_AT) if mapped else 0):
            element = load_u32(data, cigar_at + 4 * i)
            length += (element >> 4) * (CONSUMES_REFERENCE >> (element & 15) & 1)
        start = load_i32(data, at + START_AT)
        columns[0, record] = load_i32(data, at + CONTIG_AT)
        columns[1, record] = start
        columns[2, record] = min(start + max(length, 1), 1 << 40)
        columns[3, record] = mapped
