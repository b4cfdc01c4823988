"""Record formats, only as far as cutting and sampling need them. Tools get the bytes as they were written."""

import itertools
import re
from collections.abc import Sequence

from ligate_fs.errors import InputError

Buffer = bytes | bytearray

BOM = b"\xef\xbb\xbf"
_MATE_SUFFIX = re.compile(rb"/[12]$")
_FASTA_START = re.compile(rb"(?:\xef\xbb\xbf)?(?:[ \t\r]*\n|;[^\n]*\n)*+(?=>|\Z)")
_BLANK = re.compile(rb"[ \t\r]*(?:\n|\Z)")
_LATER_BLANK = re.compile(rb"\n[ \t\r\n]")
_FIRST_WORD = re.compile(rb"\S*")


class Malformed(Exception):
    """Its arguments are the offset in the data (-1 if there is none) and what is wrong there."""


class Format:
    """Plain lines, and the base of the others. Methods look at `data[:end]`, which begins at a record."""

    name = "lines"
    extension = "txt"
    unit = "lines"
    sorted_by_position = False

    def header_size(self, data: Buffer, end: int) -> int | None:
        """How many bytes precede the first record, or None if more data is needed to tell."""
        return 0

    def last_border(self, data: Buffer, end: int) -> int:
        """The end of the last whole record, or 0."""
        return data.rfind(b"\n", 0, end) + 1

    def starts(self, data: Buffer, end: int) -> Sequence[int]:
        """Where each record begins."""
        self._check(data, end)
        lines = _lines(data, end)
        return _offsets(data, lines)[: len(lines)]

    def count(self, data: Buffer, end: int) -> int:
        self._check(data, end)
        return data.count(b"\n", 0, end) + (end > 0 and data[end - 1] != ord("\n"))

    def label(self, record: bytes) -> bytes:
        """The name by which a record is followed."""
        return record.rstrip(b"\r\n").split(b"\t", 1)[0]

    def movable(self, record: bytes) -> bytes:
        """The last record of a file, made fit to be followed by others."""
        return record if record.endswith(b"\n") else record + (b"\r\n" if b"\r\n" in record else b"\n")

    def _check(self, data: Buffer, end: int) -> None:
        if (at := data.find(b"\0", 0, min(end, 4096))) >= 0:
            raise Malformed(at, "it is not text (it is binary, or was saved as UTF-16)")
        if data.find(b"\n", 0, end) < 0 and (at := data.find(b"\r", 0, max(end - 1, 0))) >= 0:
            raise Malformed(at, "its lines end in a carriage return alone")


class Fasta(Format):
    name = extension = "fasta"
    unit = "sequences"

    def last_border(self, data: Buffer, end: int) -> int:
        border = data.rfind(b"\n>", 0, end) + 1
        return border if border > self._first(data, end) else 0

    def starts(self, data: Buffer, end: int) -> Sequence[int]:
        found = []
        at = first = self._first(data, end)
        while 0 <= at < end:
            if at == first or data[at - 1] == 10:
                found.append(at)
            at = data.find(b">", at + 1, end)
        return found

    def count(self, data: Buffer, end: int) -> int:
        # A search for one byte runs at memory speed, so it wins where records are long.
        if data.count(b">", 0, min(end, 1 << 16)) < 200:
            return len(self.starts(data, end))
        return 1 + data.count(b"\n>", self._first(data, end), end)

    def label(self, record: bytes) -> bytes:
        return _first_word(record)

    def _first(self, data: Buffer, end: int) -> int:
        self._check(data, end)
        match = _FASTA_START.match(data, 0, end)
        if match is None:
            raise Malformed(0, "a record must begin with >")
        return match.end()


class Fastq(Format):
    name = extension = "fastq"
    unit = "reads"
    lines = 4

    def last_border(self, data: Buffer, end: int) -> int:
        self._check(data, end)
        for _ in range(data.count(b"\n", 0, end) % self.lines + 1):
            end = max(data.rfind(b"\n", 0, end), 0)
        return end and end + 1

    def starts(self, data: Buffer, end: int) -> Sequence[int]:
        lines = self._checked_lines(data, end)
        return _offsets(data, lines)[: len(lines) : self.lines]

    def count(self, data: Buffer, end: int) -> int:
        return len(self._checked_lines(data, end)) // self.lines

    def label(self, record: bytes) -> bytes:
        return _first_word(record)

    def movable(self, record: bytes) -> bytes:
        return super().movable(b"".join(record.splitlines(keepends=True)[: self.lines]))

    def _checked_lines(self, data: Buffer, end: int) -> list[bytes]:
        self._check(data, end)
        lines = without_blank_end(_lines(data, end))
        bare = [line.rstrip(b"\r") for line in lines] if data.find(b"\r", 0, end) >= 0 else lines
        if not (
            len(lines) % 4 == 0
            and all(map(bytes.startswith, lines[::4], itertools.repeat(b"@")))
            and all(map(bytes.startswith, lines[2::4], itertools.repeat(b"+")))
            and list(map(len, bare[1::4])) == list(map(len, bare[3::4]))
        ):
            raise _fastq_fault(bare, _offsets(data, lines))
        return lines


class Pairs(Fastq):
    """Interleaved FASTQ. The pair is the record."""

    name = unit = "pairs"
    lines = 8

    def label(self, record: bytes) -> bytes:
        return _MATE_SUFFIX.sub(b"", _first_word(record))

    def _checked_lines(self, data: Buffer, end: int) -> list[bytes]:
        lines = super()._checked_lines(data, end)
        for number, (first, second) in enumerate(itertools.zip_longest(lines[::8], lines[4::8], fillvalue=b"")):
            if first != second and self.label(first) != self.label(second):
                name = self.label(first).decode(errors="replace")
                raise Malformed(_offsets(data, lines)[8 * number], f"read {name} is not followed by its mate")
        return lines


class _Columns(Format):
    """Header lines that begin with a mark, then lines of tab-separated columns."""

    sorted_by_position = True
    mark: bytes
    columns: int

    def header_size(self, data: Buffer, end: int) -> int | None:
        at = len(BOM) if data.startswith(BOM + self.mark, 0, end) else 0
        while at < end and (data.startswith(self.mark, at, end) or _BLANK.match(data, at, end)):
            if not (at := data.find(b"\n", at, end) + 1):
                super()._check(data, end)
                return None
        return at if at < end else None

    def starts(self, data: Buffer, end: int) -> Sequence[int]:
        return [start for start in super().starts(data, end) if not _BLANK.match(data, start, end)]

    def count(self, data: Buffer, end: int) -> int:
        has_blanks = _BLANK.match(data, 0, end) or _LATER_BLANK.search(data, 0, end)
        return len(self.starts(data, end)) if has_blanks else super().count(data, end)

    def _check(self, data: Buffer, end: int) -> None:
        super()._check(data, end)
        first = data.find(b"\n", 0, end)
        if not _BLANK.match(data, 0, end) and data.count(b"\t", 0, end if first < 0 else first) < self.columns - 1:
            raise Malformed(0, f"a record must have at least {self.columns} columns, separated by tabs")


class Sam(_Columns):
    name = extension = "sam"
    unit = "alignments"
    mark, columns = b"@", 11


class Vcf(_Columns):
    name = extension = "vcf"
    unit = "records"
    mark, columns = b"#", 8

    def label(self, record: bytes) -> bytes:
        fields = record.split(b"\t", 5)
        return b":".join(fields[:2] + fields[3:5])


class Bam(Format):
    """BAM once inflated."""

    name = extension = "bam"
    unit = "alignments"
    sorted_by_position = True

    def header_size(self, data: Buffer, end: int) -> int | None:
        from ligate_sink.formats.bam.header import BamHeader

        try:
            decoded = BamHeader.decode(bytes(data[:end]), "its content")
        except InputError as error:
            raise Malformed(0, str(error)) from None
        return decoded[1] if decoded else None

    def last_border(self, data: Buffer, end: int) -> int:
        return self._borders(data, end)[-1]

    def starts(self, data: Buffer, end: int) -> Sequence[int]:
        *starts, last = self._borders(data, end)
        if last != end:
            raise Malformed(last, "its last record is cut off")
        return starts

    def count(self, data: Buffer, end: int) -> int:
        return len(self.starts(data, end))

    def label(self, record: bytes) -> bytes:
        return record[36 : 35 + record[12]]

    def _borders(self, data: Buffer, end: int) -> list[int]:
        borders, at = [0], 0
        while at + 4 <= end and (following := at + 4 + _word(data, at)) <= end:
            if following - at < 37:
                raise Malformed(at, "a record is too short")
            borders.append(at := following)
        return borders


class Opaque(Format):
    """Bytes with no records."""

    name = unit = "bytes"
    extension = "dat"

    def last_border(self, data: Buffer, end: int) -> int:
        raise Malformed(0, "it has no records")

    def starts(self, data: Buffer, end: int) -> Sequence[int]:
        return [self.last_border(data, end)]

    def count(self, data: Buffer, end: int) -> int:
        return self.last_border(data, end)


FORMATS = {kind.name: kind for kind in (Format(), Fasta(), Fastq(), Pairs(), Sam(), Vcf(), Bam(), Opaque())}


def announced(head: Buffer) -> Format | None:
    """The format of data that begins with an unmistakable SAM or VCF header."""
    if head.startswith(b"##fileformat=VCF"):
        return FORMATS["vcf"]
    return FORMATS["sam"] if head.startswith((b"@HD\tVN:", b"@SQ\tSN:", b"@RG\tID:", b"@PG\tID:")) else None


def split_records(kind: Format, data: bytes) -> list[bytes]:
    return [data[start:end] for start, end in itertools.pairwise([*kind.starts(data, len(data)), len(data)])]


def without_blank_end(lines: list[bytes]) -> list[bytes]:
    """The lines of FASTQ, less blank ones at the end that are not those of a last read of length 0."""
    used = len(lines)
    while used and not lines[used - 1].strip():
        used -= 1
    return lines[: used + -used % 4]


def _lines(data: Buffer, end: int) -> list[bytes]:
    with memoryview(data) as view:
        lines = bytes(view[:end]).removeprefix(BOM).split(b"\n")
    return lines if lines[-1] else lines[:-1]


def _offsets(data: Buffer, lines: list[bytes]) -> list[int]:
    sizes = map((1).__add__, map(len, lines))
    return list(itertools.accumulate(sizes, initial=len(BOM) if data.startswith(BOM) else 0))


def _fastq_fault(lines: list[bytes], offsets: list[int]) -> Malformed:
    for first in range(0, len(lines), 4):
        name, bases, plus, qualities = (*lines[first : first + 4], None, None, None)[:4]
        if not (name or b"").startswith(b"@"):
            return Malformed(offsets[first], "a record must begin with @")
        if bases is None or plus is None or qualities is None:
            break
        if not plus.startswith(b"+"):
            return Malformed(offsets[first + 2], "a record must have four lines, the third beginning with +")
        if len(bases) != len(qualities):
            return Malformed(offsets[first + 3], "the qualities are not as many as the bases")
    return Malformed(offsets[len(lines) - len(lines) % 4], "the last record is cut off")


def _first_word(record: bytes) -> bytes:
    match = _FIRST_WORD.match(record, 1)
    return match[0] if match else b""


def _word(data: Buffer, at: int) -> int:
    return int.from_bytes(data[at : at + 4], "little")
