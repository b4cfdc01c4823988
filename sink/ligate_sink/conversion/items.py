"""Sorting out what a partition holds."""

import itertools
import sys
from collections.abc import Collection, Iterable, Iterator
from numbers import Integral
from typing import Any, Literal

from ligate_fs.errors import InputError

Kind = Literal["text", "bytes", "pysam", "table"]
_GROUP_BYTES = 1 << 20
_TABLE_ROWS = 1 << 15


def grouped(partition: Any, name: str) -> Iterator[tuple[Kind, Any]]:
    """Runs of like items: lists of strings, lists of bytes, iterators of pysam records, or Arrow batches.

    Rows, which are sequences of a line's fields or mappings from column names, become strings or batches.
    """
    single = isinstance(partition, str | bytes | bytearray | memoryview) or not isinstance(partition, Iterable)
    for item_type, same in itertools.groupby([partition] if single or is_table(partition) else partition, type):
        run = iter(same)
        first = next(run)
        items = itertools.chain([first], run)
        if isinstance(first, str):
            yield from (("text", group) for group in _groups(items))
        elif isinstance(first, bytes | bytearray | memoryview):
            yield from (("bytes", group) for group in _groups(items if item_type is bytes else map(bytes, items)))
        elif item_type.__module__.startswith("pysam."):
            yield "pysam", items
        elif is_table(first):
            yield from (("table", batch) for table in items for batch in _batches(table))
        elif isinstance(first, dict) or hasattr(first, "asDict"):
            import pyarrow as pa

            rows = items if isinstance(first, dict) else (row.asDict() for row in items)
            while group := list(itertools.islice(rows, _TABLE_ROWS)):
                try:
                    columns = pa.array(group)
                except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
                    raise InputError(f"{name}: a key must have the same type in every row: {error}") from error
                yield "table", pa.RecordBatch.from_struct_array(columns)
        elif isinstance(first, tuple | list):
            yield from (("text", group) for group in _groups(_line(row, name) for row in items))
        else:
            raise InputError(f"{name} holds a {item_type.__name__}: give lines, pysam records or Arrow batches")


def joined(group: list[str] | list[bytes]) -> bytes:
    """Lines as one buffer, whether or not each has its newline."""
    kind: Any = str if isinstance(group[0], str) else bytes
    newline = "\n" if kind is str else b"\n"
    data: Any = newline.join([*map(kind.removesuffix, group, itertools.repeat(newline)), kind()])
    return data.encode(errors="surrogateescape") if kind is str else data  # type: ignore[no-any-return]


def _line(fields: Iterable[Any], name: str) -> str:
    return "\t".join([(field or ".") if isinstance(field, str) else _text(field, name) for field in fields])


def _text(field: Any, name: str) -> str:
    if field is not None and not isinstance(field, int | float) and isinstance(field, Collection):
        raise InputError(f"{name}: a row's fields must be text or numbers, as in the file, not {field!r:.80}")
    text = str(field)
    return "." if text in ("None", "nan", "<NA>") else text


def as_partitions(items: Iterable[Any], lazy: bool) -> Iterator[Any]:
    """A run of bare records is one partition, not one each. A lazy run must be read before the next is asked for."""
    gather = iter if lazy else list
    for bare, run in itertools.groupby(items, _is_record):
        found = gather(run)
        yield from [found] if bare else found


def _is_record(item: Any) -> bool:
    if isinstance(item, str):
        return item.find("\n") in (-1, len(item) - 1)
    if isinstance(item, tuple | list):
        return len(item) >= 8 and isinstance(item[1], Integral)  # POS or FLAG
    return isinstance(item, dict) or (type(item).__module__.startswith("pysam.") and not isinstance(item, Iterable))


def _groups(items: Iterator[Any]) -> Iterator[list[Any]]:
    """Lists of about a megabyte, judged by the sizes so far."""
    count = 1
    while group := list(itertools.islice(items, count)):
        yield group
        count = max(1, min(4 * count, len(group) * _GROUP_BYTES // max(sum(map(len, group)), 1)))


def is_table(item: Any) -> bool:
    pandas = sys.modules.get("pandas")
    exported = hasattr(item, "__arrow_c_stream__") or hasattr(item, "__arrow_c_array__")
    return exported or bool(pandas and isinstance(item, pandas.DataFrame))


def _batches(table: Any) -> Iterator[Any]:
    import pyarrow as pa

    if isinstance(table, pa.Array | pa.ChunkedArray):
        table = pa.table({"line": table})
    for batch in table if isinstance(table, pa.RecordBatchReader) else pa.table(table).to_batches(_TABLE_ROWS):
        if batch.num_rows:
            yield batch
