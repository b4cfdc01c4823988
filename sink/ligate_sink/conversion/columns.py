"""Tab-separated lines to Arrow columns and back, with no Python object per record."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ligate_fs.errors import InputError
from ligate_sink.formats.arrays import Buffer, Bytes, Offsets


def split_lines(text: Buffer, offsets: Offsets, fixed: int) -> tuple[list[Any], Any]:
    """The first `fixed` columns of lines that all have as many, and the rest of each line as a list."""
    buffers = [None, pa.py_buffer(offsets.astype(np.int32)), pa.py_buffer(text)]
    lines = pc.binary_slice(pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers), 0, -1)
    fields = pc.split_pattern(lines, b"\t")
    values, starts = fields.values.view(pa.string()), fields.offsets.to_numpy()
    is_rest = np.ones(len(values), np.bool_)
    columns = []
    for column in range(fixed):
        columns.append(values.take(starts[:-1] + column))
        is_rest[starts[:-1] + column] = False
    rest_starts = starts - fixed * np.arange(len(starts), dtype=np.int32)
    return columns, pa.ListArray.from_arrays(rest_starts, values.filter(is_rest))


def join_lines(columns: Sequence[Any], name: str) -> Buffer:
    """Lines from columns of strings. Only the last may hold nulls, which leave it out."""
    *rest, last = columns
    if last.null_count:
        rest, last = [], pc.binary_join_element_wise(*columns, "\t", null_handling="skip")
    lines = pc.binary_join_element_wise(*rest, pc.binary_join_element_wise(last, "", "\n"), "\t")
    text, _ = stored_bytes(lines)
    if np.count_nonzero(text == ord("\n")) != len(lines):
        raise InputError(f"{name}: a value holds a line break, and would be taken for another record")
    return text


def join_lists(column: Any, separator: str) -> Any:
    """Each list as text. A null in a list is a dot."""
    lists = column.cast(pa.list_(pa.string()))
    if not lists.values.null_count:
        return pc.binary_join(lists, separator)
    filled = pa.ListArray.from_arrays(lists.offsets, lists.values.fill_null("."))
    return pc.if_else(lists.is_valid(), pc.binary_join(filled, separator), pa.scalar(None, pa.string()))


def whole_lines(batch: Any) -> Any | None:
    """The column of a batch that is only lines, such as Spark's text source gives."""
    if batch.num_columns != 1:
        return None
    return pc.utf8_rtrim(batch.column(0).cast(pa.string()).drop_null(), "\r\n")


class Columns:
    """A batch's columns as text, found by name in any letter case."""

    def __init__(self, batch: Any, aliases: Mapping[str, str], name: str) -> None:
        self.batch, self._name = batch, name
        self._places = {
            aliases.get(key.lower(), key.lower()): at for at, key in reversed(list(enumerate(batch.schema.names)))
        }

    def __contains__(self, key: str) -> bool:
        return key in self._places

    def raw(self, key: str) -> Any:
        if key not in self._places:
            raise InputError(f"{self._name} has no column {key!r}; it has {', '.join(self.batch.schema.names)}")
        return self.batch.column(self._places[key])

    def required(self, key: str) -> Any:
        column = self.raw(key)
        if column.null_count:
            raise InputError(f"{self._name} has a null in the column {key!r}")
        return self.as_text(column, key, "", "")

    def optional(self, key: str, missing: str | None, separator: str = ",") -> Any:
        """`missing` stands for a null, an empty value or the whole column. Lists are joined by `separator`."""
        column = self.raw(key) if key in self else pa.nulls(self.batch.num_rows)
        return self.as_text(column, key, missing, separator)

    def as_text(self, column: Any, key: str, missing: str | None, separator: str) -> Any:
        try:
            column = join_lists(column, separator) if pa.types.is_nested(column.type) else column.cast(pa.string())
        except pa.ArrowException as error:
            raise InputError(f"{self._name}: the column {key!r} is {column.type}, which has no form as text") from error
        text, offsets = stored_bytes(column)
        if separator != "\t" and (text == ord("\t")).any():
            raise InputError(f"{self._name}: a value in the column {key!r} holds a tab")
        if column.null_count == len(column):
            return pa.repeat(pa.scalar(missing, pa.string()), len(column))
        if column.null_count or (offsets[1:] == offsets[:-1]).any():
            return pc.if_else(pc.not_equal(column, "").fill_null(False), column, pa.scalar(missing, pa.string()))
        return column


def stored_bytes(strings: Any) -> tuple[Bytes, NDArray[np.int32]]:
    """The bytes of a column of strings, end to end, and its offsets."""
    _, offsets, data = strings.buffers()
    own = np.frombuffer(offsets, np.int32, len(strings) + 1, 4 * strings.offset)
    return np.frombuffer(data or b"", np.uint8)[own[0] : own[-1]], own
