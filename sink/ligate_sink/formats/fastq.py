"""Finding and checking the records of FASTQ text: four lines each, with LF or CRLF ends."""

from typing import NamedTuple

import numpy as np

from ligate_fs.errors import InputError
from ligate_sink.formats.arrays import Buffer, Bytes, Offsets, read_only
from ligate_sink.formats.text import byte_at, find_byte, long
from ligate_sink.jit.kernels import kernel, leaf

MAX_NAME = 254  # BAM's limit
MAX_LENGTH = 50_000
MAX_RECORD_BYTES = 4 * MAX_LENGTH

_NEWLINE, _SPACE, _AT, _PLUS, _SLASH, _DOT, _ONE, _TWO, _A, _Z, _TILDE = b"\n @+/.12az~"
_LOWER_CASE = 32
_TITLE, _NAME, _LONG, _SEPARATOR, _BASES, _UNEVEN, _QUALITIES = range(1, 8)
_FAULTS = {
    _TITLE: "does not start with @",
    _NAME: f"needs a name of 1 to {MAX_NAME} printable ASCII characters",
    _LONG: f"is longer than the limit of {MAX_LENGTH:,} bases",
    _SEPARATOR: "has no + line after its one line of bases",
    _BASES: "has bases that are not letters",
    _UNEVEN: "has not as many qualities as bases",
    _QUALITIES: "has qualities that are not printable ASCII characters",
}


class FastqRecords(NamedTuple):
    """Offsets into the text. A name is the title's first word, without a final /1 or /2."""

    name_at: Offsets
    name_size: Offsets
    bases_at: Offsets
    qualities_at: Offsets
    length: Offsets
    end: Offsets
    lowest: Offsets  # Of the quality characters,
    highest: Offsets  # as codes.


def scan_fastq(text: Buffer, name: str, records_before: int = 0) -> FastqRecords:
    """The whole records at the front of `text`. Blank lines between records are passed over."""
    data = read_only(text)
    rows = np.empty((len(data) // 7 + 1, len(FastqRecords._fields)), np.int64)  # Pages that stay unused cost nothing.
    count, at, fault = _scan(data, rows)
    if fault or len(data) - at > MAX_RECORD_BYTES:
        title = data[at : at + 60].tobytes().partition(b"\n")[0].decode("ascii", "replace").rstrip()
        raise InputError(f"{name}: FASTQ record {records_before + count + 1:,} ({title!r}) {_FAULTS[fault or _LONG]}")
    return FastqRecords(*np.ascontiguousarray(rows[:count].T))


@leaf
def _line(data: Bytes, at: int) -> tuple[int, int]:
    """Where its text ends, without blanks, and where the next line starts: past the data if this one has no end."""
    end = newline = find_byte(data, long(_NEWLINE), at, len(data))
    while end > at and byte_at(data, end - 1) <= _SPACE:
        end -= 1
    return end, newline + 1


@kernel
def _scan(data: Bytes, rows: Offsets) -> tuple[int, int, int]:
    """Returns the number of rows filled, where the next record starts, and what is wrong with that."""
    count = at = 0
    while at < len(data):
        title_end, bases_at = _line(data, at)
        if title_end == at and bases_at <= len(data):
            at = bases_at
            continue
        if byte_at(data, at) != _AT and title_end > at:
            return count, at, _TITLE
        bases_end, separator_at = _line(data, bases_at)
        _, qualities_at = _line(data, separator_at)
        qualities_end, end = _line(data, qualities_at)
        if end > len(data):
            break

        name_end = at + 1
        while _SPACE < byte_at(data, name_end) <= _TILDE:
            name_end += 1
        is_ascii = byte_at(data, name_end) <= _SPACE
        if name_end > at + 3 and byte_at(data, name_end - 2) == _SLASH and _ONE <= byte_at(data, name_end - 1) <= _TWO:
            name_end -= 2
        length = bases_end - bases_at
        if not is_ascii or not 0 < name_end - at - 1 <= MAX_NAME:
            return count, at, _NAME
        if length > MAX_LENGTH:
            return count, at, _LONG
        if byte_at(data, separator_at) != _PLUS:
            return count, at, _SEPARATOR
        if qualities_end - qualities_at != length:
            return count, at, _UNEVEN

        odd, lowest, highest = False, np.uint8(_TILDE), np.uint8(_SPACE)
        for offset in range(length):
            base, quality = data[np.uint64(bases_at + offset)], data[np.uint64(qualities_at + offset)]
            odd |= (np.uint8((base | _LOWER_CASE) - _A) > _Z - _A) & (base != _DOT)
            lowest, highest = min(lowest, quality), max(highest, quality)
        if odd or lowest <= _SPACE or highest > _TILDE:
            return count, at, _BASES if odd else _QUALITIES
        row = (at + 1, name_end - at - 1, bases_at, qualities_at, length, end, long(lowest), long(highest))
        for column in range(len(row)):
            rows[count, column] = row[column]
        count, at = count + 1, end
    return count, at, 0
