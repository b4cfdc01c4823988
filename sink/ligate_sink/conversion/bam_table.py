"""BAM records as Arrow batches, whose columns are the fields of SAM."""

import functools
from typing import Any

import numpy as np
import pyarrow as pa

from ligate_fs.errors import InputError
from ligate_sink.conversion.columns import Columns, join_lines, split_lines, stored_bytes, whole_lines
from ligate_sink.conversion.sam import to_sam
from ligate_sink.formats.arrays import Buffer, as_array
from ligate_sink.formats.bam import decoding as bam_decoding
from ligate_sink.formats.bam.header import BamHeader
from ligate_sink.formats.bam.layout import FLAG_AT, MAPQ_AT
from ligate_sink.formats.bam.spans import scan_spans
from ligate_sink.formats.spans import RecordSpans

SCHEMA = pa.schema(
    [
        ("qname", pa.string()),
        ("flag", pa.int32()),
        ("rname", pa.string()),
        ("pos", pa.int64()),
        ("end", pa.int64()),
        ("mapq", pa.int32()),
        ("cigar", pa.string()),
        ("rnext", pa.string()),
        ("pnext", pa.int64()),
        ("tlen", pa.int64()),
        ("seq", pa.string()),
        ("qual", pa.string()),
        ("tags", pa.list_(pa.field("element", pa.string()))),
    ]
)
RAW_SCHEMA = pa.schema(
    [*(SCHEMA.field(name) for name in ("flag", "rname", "pos", "end", "mapq")), ("record", pa.binary())]
)
"""The columns that filters mostly need, and each read whole as BAM stores it. Spark moves these much faster."""
_ALIASES = {"name": "qname", "chrom": "rname", "contig": "rname"}
_MISSING = {"mapq": "255", "cigar": "*", "rnext": "*", "pnext": "0", "tlen": "0", "seq": "*", "qual": "*"}


def to_batch(data: Buffer, records: RecordSpans, header: BamHeader, name: str) -> Any:
    if (decoded := bam_decoding.decode(data, records.offsets)) is None:
        return _by_htslib(data, records, header, name)
    flag, contig, start, mapq, mate_contig, mate_start, template = decoded.numbers
    qname, cigar, seq, qual, tags = (
        pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(text))
        for text, offsets in decoded.texts
    )
    names = _contig_names(header.contigs)
    rname = names.take(contig + 2)
    rnext = names.take(np.where((mate_contig == contig) & (contig >= 0), 0, mate_contig + 2))
    columns = qname, flag, rname, start + 1, records.end, mapq, cigar, rnext, mate_start + 1, template, seq, qual
    return pa.record_batch([*columns, pa.ListArray.from_arrays(decoded.first_tags, tags)], schema=SCHEMA)


def to_raw_batch(data: Buffer, records: RecordSpans, header: BamHeader, name: str) -> Any:
    raw, at = as_array(data), records.offsets[:-1]
    flag = raw[at + FLAG_AT] | raw[at + FLAG_AT + 1].astype(np.int32) << 8
    buffers = [None, pa.py_buffer(records.offsets.astype(np.int32)), pa.py_buffer(raw)]
    rname, whole = (
        _contig_names(header.contigs).take(records.contig + 2),
        pa.Array.from_buffers(pa.binary(), len(at), buffers),
    )
    return pa.record_batch([flag, rname, records.start + 1, records.end, raw[at + MAPQ_AT], whole], schema=RAW_SCHEMA)


def from_raw_batch(batch: Any, header: BamHeader, name: str) -> Buffer:
    """The column `record`, with `flag` and `mapq` as they now are. A read cannot be moved, so its place is checked."""
    columns = Columns(batch, _ALIASES, name)
    whole, offsets = stored_bytes(columns.raw("record").cast(pa.binary()))
    data = whole.copy()
    records = scan_spans(data, header.contigs, name)
    if not np.array_equal(records.offsets, offsets - offsets[0]):
        raise InputError(f"{name}: each value of the column 'record' must be one whole BAM record")
    places = {"rname": _contig_names(header.contigs).take(records.contig + 2), "pos": pa.array(records.start + 1)}
    for key, expected in places.items():
        if key in columns and not columns.raw(key).cast(expected.type).equals(expected):
            raise InputError(
                f"{name}: {key} differs from the raw record's: it was changed, or the header's contigs were"
            )
    for key, at, kind in ("flag", FLAG_AT, "<u2"), ("mapq", MAPQ_AT, "u1"):
        if key in columns:
            try:
                values = columns.raw(key).cast(pa.from_numpy_dtype(np.dtype(kind))).to_numpy()
            except pa.ArrowException as error:
                raise InputError(f"{name}: the column {key!r} has a null or a value that BAM cannot hold") from error
            fields = values.view(np.uint8).reshape(len(values), -1)
            data[records.offsets[:-1, None] + np.arange(at, at + fields.shape[1])] = fields
    return data


@functools.lru_cache(maxsize=4)
def _contig_names(contigs: tuple[str, ...]) -> Any:
    return pa.array(["=", "*", *contigs])


def _by_htslib(data: Buffer, records: RecordSpans, header: BamHeader, name: str) -> Any:
    text = to_sam(data, header, name)
    ends = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")) + 1
    if len(ends) != len(records.end):
        raise InputError(f"{name} has a damaged record: its name or a tag holds a line break")
    columns, tags = split_lines(text, np.append(0, ends), 11)
    columns.insert(4, pa.array(records.end))
    try:
        return pa.RecordBatch.from_arrays([*columns, tags], schema=SCHEMA)
    except pa.ArrowInvalid as error:
        raise InputError(f"{name} has a damaged record: {error}") from error


def from_batch(batch: Any, name: str) -> Buffer:
    """SAM text. `qname`, `flag`, `rname` and `pos` are needed; `end` and unknown columns are ignored."""
    if (lines := whole_lines(batch)) is not None:
        return join_lines([lines], name)
    columns = Columns(batch, _ALIASES, name)
    fields = [
        columns.required("qname"),
        columns.required("flag"),
        columns.as_text(columns.raw("rname"), "rname", "*", ""),
        columns.as_text(columns.raw("pos"), "pos", "0", ""),
        *(columns.optional(key, missing) for key, missing in _MISSING.items()),
        columns.optional("tags", None, "\t"),
    ]
    return join_lines(fields, name)
