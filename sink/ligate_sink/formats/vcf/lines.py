"""Finding the lines of VCF text and the span of each, without parsing more than that needs."""

import re

import numpy as np

from ligate_fs.errors import InputError
from ligate_sink.formats.arrays import Buffer, Bytes, Offsets, read_only
from ligate_sink.formats.spans import RecordSpans
from ligate_sink.formats.text import MAX_POSITION, byte_at, find_byte, long, parse_digits
from ligate_sink.jit.kernels import kernel, leaf

_TAB, _NEWLINE, _RETURN, _HASH, _COMMA, _MINUS, _COLON, _SEMICOLON, _LESS, _DOT = b"\t\n\r#,-:;<."
_END, _SVLEN, _LEN, _DEL, _DUP, _CNV, _INV, _INS, _ANY, _NON_REF = (
    int.from_bytes(word, "little")
    for word in (b"END=", b"SVLEN=", b"LEN", b"<DEL", b"<DUP", b"<CNV", b"<INV", b"<INS", b"<*>", b"<NON_RE")
)
_UNTIDY, _HEADER, _COLUMNS, _POSITION, _NO_REF = 1, 2, 3, 4, 5
_ROWS = 1 << 16
_HEADER_LINES = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s*#[^\n]*\n)*+")


class UntidyError(InputError):
    """The text has blank lines or carriage returns, which `tidy` removes."""


def tidy(text: Buffer) -> bytes:
    lines = (line.rstrip(b"\r\t ") for line in bytes(text).split(b"\n"))
    return b"".join(line + b"\n" for line in lines if line)


def without_header(text: bytes) -> memoryview:
    """Whole lines from anywhere in a file, less any of the header's."""
    header = _HEADER_LINES.match(text)
    return memoryview(text)[header.end() if header else 0 :]


def scan_text(text: Buffer, name: str, columns: int = 0) -> tuple[Buffer, RecordSpans]:
    """As `scan_lines`, for text that may have blank lines or CRLF. Gives the text that the offsets refer to, too."""
    try:
        return text, scan_lines(text, name, columns)
    except UntidyError:  # Tidying is slow, so it waits until it is needed.
        text = tidy(text)
        return text, scan_lines(text, name, columns)


def scan_lines(text: Buffer, name: str, columns: int = 0) -> RecordSpans:
    """The whole lines at the front of `text`, which has no header. Each must have `columns` columns, if that is given.

    A record ends where the last of these does, as in htslib: REF, INFO/END, a structural variant's INFO/SVLEN, and a
    reference block's FORMAT/LEN. Contigs are numbered as they appear.
    """
    data = read_only(text)
    found = []
    at = 0
    while True:
        rows = np.empty((min(_ROWS, len(data) // 8 + 1), 4), np.int64)
        count, at, fault = _scan(data, at, columns, rows)
        if fault:
            raise _describe(fault, data[at:].tobytes().partition(b"\n")[0], name, columns)
        found.append(rows[:count])
        if count < len(rows):
            break
    line_at, name_size, start, end = np.concatenate(found).T
    changes = np.flatnonzero(name_size)
    numbers: dict[str, int] = {}
    view = data.data
    run_contigs = [
        numbers.setdefault(str(view[first : first + size], "utf-8", "surrogateescape"), len(numbers))
        for first, size in zip(line_at[changes].tolist(), name_size[changes].tolist())
    ]
    contig = np.repeat(np.array(run_contigs, np.int64), np.diff(changes, append=len(start)))
    return RecordSpans(np.append(line_at, at), contig, start, end, np.ones(len(start), np.bool_), tuple(numbers))


def _describe(fault: int, line: bytes, name: str, columns: int) -> InputError:
    found = line.count(b"\t") + 1
    problem = {
        _UNTIDY: "is blank or ends in a tab or a carriage return",
        _HEADER: "is a header line among the records, or has no CHROM",
        _COLUMNS: f"has {found} tab-separated columns, not {columns or 'at least 8'}"
        + (" as the header has" if columns else ""),
        _POSITION: f"has a POS that is not a whole number from 0 to {MAX_POSITION:,}, or ends beyond that",
        _NO_REF: "has an empty REF",
    }[fault]
    kind = UntidyError if fault == _UNTIDY or not line.strip() else InputError
    return kind(f"{name}: this VCF record {problem}: {line[:80].decode(errors='replace')!r}")


@leaf
def _word(data: Bytes, at: int, stop: int) -> int:
    """Up to seven bytes as one number, to compare with the words above."""
    word = 0
    for i in range(min(7, stop - at)):
        word |= byte_at(data, at + i) << 8 * i
    return word


@leaf
def _info_end(data: Bytes, at: int, stop: int, position: int, structural: bool, insertions: int) -> int:
    """`insertions` has a bit for each ALT whose SVLEN counts bases that are not the reference's."""
    end = 0
    while at < stop:
        word = _word(data, at, stop) if (byte_at(data, at) == _END & 0xFF or structural) else 0
        if word & 0xFFFFFFFF == _END:
            end = max(end, parse_digits(data, at + 4)[0])
        elif structural and word & 0xFFFFFFFFFFFF == _SVLEN:
            at += 5
            while True:
                length, at = parse_digits(data, at + 1 + (byte_at(data, at + 1) == _MINUS))
                at += byte_at(data, at) == _DOT
                if not insertions & 1:
                    end = max(end, position + length)
                insertions >>= 1
                if byte_at(data, at) != _COMMA:
                    break
        while at < stop and byte_at(data, at) != _SEMICOLON:
            at += 1
        at += 1
    return end


@leaf
def _longest_block(data: Bytes, at: int, stop: int) -> int:
    """The greatest LEN among the samples; `at` is where FORMAT starts."""
    field, wanted, longest = 0, -1, 0
    in_format = True
    first = at
    for i in range(at, stop + 1):
        byte = byte_at(data, i)
        if (byte == _COLON) | (byte == _TAB) | (i == stop):
            if in_format and _word(data, first, i) == _LEN:
                wanted = field
            elif field == wanted:
                longest = max(longest, parse_digits(data, first)[0])
            field, first = field + 1, i + 1
            if byte == _TAB:
                if wanted < 0:
                    break
                field, in_format = 0, False
    return longest


@kernel
def _scan(data: Bytes, at: int, columns: int, rows: Offsets) -> tuple[int, int, int]:
    """Fill rows of (line's offset, size of CHROM or 0 if it is the previous row's, start, end).

    Returns the number of rows, where it stopped, and what is wrong there.
    """
    count = previous = 0
    tab = long(_TAB)
    while count < len(rows):
        stop = find_byte(data, long(_NEWLINE), at, len(data))
        if stop == len(data):
            break
        if stop == at or byte_at(data, stop - 1) == _RETURN or byte_at(data, stop - 1) == _TAB:
            return count, at, _UNTIDY
        if byte_at(data, at) == _HASH or byte_at(data, at) == _TAB:
            return count, at, _HEADER
        tabs = np.int32(0)
        for i in range(at, stop):
            tabs = np.int32(tabs + (data[np.uint64(i)] == _TAB))
        if tabs < 7 or (columns and tabs + 1 != columns):
            return count, at, _COLUMNS

        name_end = at
        same = count > 0
        while byte_at(data, name_end) != _TAB:
            same = same and byte_at(data, name_end) == byte_at(data, previous + name_end - at)
            name_end += 1
        same = same and byte_at(data, previous + name_end - at) == _TAB
        position, position_end = parse_digits(data, name_end + 1)
        if position_end == name_end + 1 or byte_at(data, position_end) != _TAB:
            return count, at, _POSITION
        ref_at = find_byte(data, tab, position_end + 1, stop) + 1
        alt_at = find_byte(data, tab, ref_at, stop) + 1
        if alt_at == ref_at + 1:
            return count, at, _NO_REF
        structural = is_block = False
        alt_end, allele, insertions = alt_at, 0, 0
        while byte_at(data, alt_end) != _TAB:
            allele += byte_at(data, alt_end) == _COMMA
            if byte_at(data, alt_end) == _LESS:
                word = _word(data, alt_end, stop)
                head = word & 0xFFFFFFFF
                structural |= (head == _DEL) | (head == _DUP) | (head == _CNV) | (head == _INV)
                if head == _INS and allele < 63:
                    insertions |= 1 << allele
                is_block |= (word & 0xFFFFFF == _ANY) | (word == _NON_REF)
            alt_end += 1
        info_at = find_byte(data, tab, find_byte(data, tab, alt_end + 1, stop) + 1, stop) + 1
        info_end = find_byte(data, tab, info_at, stop)

        start = max(position - 1, 0)
        stated_end = _info_end(data, info_at, info_end, position, structural, insertions)
        end = max(start + alt_at - 1 - ref_at, stated_end)
        if is_block:
            end = max(end, start + _longest_block(data, info_end + 1, stop))
        if end > MAX_POSITION:
            return count, at, _POSITION
        rows[count, 0] = at
        rows[count, 1] = 0 if same else name_end - at
        rows[count, 2] = start
        rows[count, 3] = end
        count += 1
        previous, at = at, stop + 1
    return count, at, 0
