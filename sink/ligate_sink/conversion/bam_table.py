"""BAM records as Arrow batches, whose columns are the fields of SAM."""

import functools
from typing import Any

import numpy as np
import pyarrow as pa

from ligate_fs.errors import InputError
from ligate_sink.conversion.columns import Columns, join_lines, split_lines, whole_lines
from ligate_sink.conversion.sam import to_sam
from ligate_sink.formats.arrays import Buffer
from ligate_sink.formats.bam import decoding as bam_decoding
from ligate_sink.formats.bam.header import BamHeader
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
