"""VCF records as Arrow batches."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ligate_fs.errors import InputError
from ligate_sink.conversion.columns import Columns, join_lines, split_lines, whole_lines
from ligate_sink.conversion.typed_vcf import from_typed
from ligate_sink.formats.arrays import Buffer
from ligate_sink.formats.spans import RecordSpans
from ligate_sink.formats.vcf.header import VcfHeader

_STRINGS = pa.list_(pa.field("element", pa.string()))
SCHEMA = pa.schema(
    [
        ("chrom", pa.string()),
        ("pos", pa.int64()),
        ("end", pa.int64()),
        ("id", pa.string()),
        ("ref", pa.string()),
        ("alt", _STRINGS),
        ("qual", pa.float64()),
        ("filter", _STRINGS),
        ("info", pa.string()),
        ("format", pa.string()),
        ("samples", _STRINGS),
        ("qual_text", pa.string()),  # QUAL as it was spelled, so that 50.00 is not written back as 50
    ]
)
_ALIASES = {"#chrom": "chrom", "contig": "chrom", "position": "pos", "alts": "alt", "filters": "filter"}
_NULL = pa.scalar(None, pa.string())


def to_batch(text: Buffer, records: RecordSpans, header: VcfHeader, name: str) -> Any:
    columns, samples = split_lines(text, records.offsets, min(len(header.columns), 9))
    chrom, pos, identifier, ref, alt, qual, filters, info, *keys = columns
    qual = _present(qual)
    values = [
        chrom,
        pos.cast(pa.int64()),
        pa.array(records.end),
        _present(identifier),
        ref,
        _listed(alt, ","),
        _numbers(qual, name),
        _listed(filters, ";"),
        _present(info),
        _present(keys[0]) if keys else pa.nulls(len(chrom), pa.string()),
        samples.cast(_STRINGS),
        qual,
    ]
    return pa.RecordBatch.from_arrays(values, schema=SCHEMA)


def from_batch(batch: Any, header: VcfHeader, name: str) -> Buffer:
    """`chrom`, `pos` and `ref` are needed. Samples come as a list, or as a column each. Typed columns may stand in."""
    if (lines := whole_lines(batch)) is not None:
        return join_lines([lines], name)
    columns = Columns(from_typed(batch, header, name), _ALIASES, name)
    fields = [
        columns.required("chrom"),
        columns.required("pos"),
        columns.optional("id", ".", ";"),
        columns.required("ref"),
        columns.as_text(columns.raw("alt"), "alt", ".", ","),
        _quality(columns, name),
        columns.optional("filter", ".", ";"),
        columns.optional("info", ".", ";"),
    ]
    if header.samples:
        fields.append(columns.optional("format", ".", ":"))
        if "samples" not in columns and set(header.samples) <= set(batch.schema.names):
            fields += [columns.as_text(batch.column(sample), sample, ".", ":") for sample in header.samples]
        else:
            fields.append(columns.as_text(columns.raw("samples"), "samples", None, "\t"))
    elif "samples" in columns and (genotypes := columns.optional("samples", None, "\t")).null_count < len(genotypes):
        raise InputError(f"{name} has genotypes, but the header has no samples: drop the column 'samples'")
    return join_lines(fields, name)


def _quality(columns: Columns, name: str) -> Any:
    written = columns.optional("qual", ".")
    if "qual_text" not in columns:
        return written
    spelled = columns.optional("qual_text", None)
    # Compared as text, since NaN equals no number.
    unchanged = pc.equal(_numbers(spelled, name).cast(pa.string()), written).fill_null(False)
    return pc.if_else(unchanged, spelled, written)


def _present(column: Any) -> Any:
    return pc.if_else(pc.equal(column, "."), _NULL, column)


def _listed(column: Any, separator: str) -> Any:
    return pc.split_pattern(_present(column), separator).cast(_STRINGS).fill_null(pa.scalar([], _STRINGS))


def _numbers(column: Any, name: str) -> Any:
    try:
        return column.cast(pa.float64())
    except pa.ArrowInvalid as error:
        raise InputError(f"{name}: a QUAL is not a number: {error}") from error
