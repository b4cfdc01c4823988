"""Where each contig's bases lie in a FASTA file's text: read from a .fai, or found by one scan."""

import codecs
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from ligate_fs.errors import InputError

BLANKS = b" \t\r\n"
MAX_TITLE = 1 << 20


class Contig(NamedTuple):
    """One line of a .fai."""

    name: str
    length: int
    offset: int
    line_bases: int
    line_bytes: int

    def byte_of(self, position: int) -> int:
        line, column = divmod(position, max(1, self.line_bases))
        return self.offset + line * self.line_bytes + column

    @property
    def end_byte(self) -> int:
        return self.byte_of(self.length - 1) + 1 if self.length else self.offset


def parse_fai(fai: bytes) -> list[Contig] | None:
    """None if it is not a usable index."""
    try:
        rows = [line.split() for line in fai.decode().splitlines() if line.strip()]
        contigs = [Contig(name, *map(int, numbers)) for name, *numbers in rows]
    except (ValueError, TypeError):
        return None
    sound = all(min(contig[1:]) >= 0 and contig.line_bases <= contig.line_bytes for contig in contigs)
    return contigs if contigs and sound and len({contig.name for contig in contigs}) == len(contigs) else None


def title_fits(read: Callable[[int, int], bytes], contigs: list[Contig], index: int, size: int) -> bool:
    """Whether the text before contig `index` is its title and no more. After the last contig there are only blanks."""
    start = contigs[index - 1].end_byte if index else 0
    end = contigs[index].offset if index < len(contigs) else size
    if not start <= end <= min(size, start + MAX_TITLE):
        return False
    follows_base = index > 0 and contigs[index - 1].length > 0
    gap = read(start - follows_base, end).removeprefix(codecs.BOM_UTF8)
    base = rb"[^\s>]" if follows_base else b""
    if index == len(contigs):
        return re.fullmatch(base + rb"\s*", gap) is not None
    title = re.fullmatch(base + rb"\s*>[ \t]*(\S+)[^\n]*\n\s*", gap)
    return title is not None and title[1].decode(errors="replace") == contigs[index].name


def scan(chunks: Iterable[bytes], url: str) -> list[Contig] | None:
    """None if some contig's lines are uneven, so that a position cannot be turned into an offset."""
    found: list[_Lines] = []
    for name, offset, piece in _pieces(chunks, url):
        if name is not None:
            found.append(_Lines(name, offset))
        elif not found[-1].add(piece):
            return None
    return [lines.contig() for lines in found]


def unwrapped(chunks: Iterable[bytes], url: str, contigs: list[Contig]) -> Iterator[bytes]:
    """The same sequences with one line each. Their layout is appended to `contigs`."""
    written = 0
    for name, _, piece in _pieces(chunks, url):
        if name is not None:
            piece = b"\n" * bool(written) + f">{name}\n".encode()
            contigs.append(Contig(name, 0, written + len(piece), 0, 1))
        else:
            piece = piece.translate(None, BLANKS)
            length = contigs[-1].length + len(piece)
            contigs[-1] = Contig(contigs[-1].name, length, contigs[-1].offset, length, length + 1)
        written += len(piece)
        yield piece
    yield b"\n"


def _pieces(chunks: Iterable[bytes], url: str) -> Iterator[tuple[str | None, int, bytes]]:
    """Each title's name with the offset that follows it, then (None, 0, text) for the pieces of its sequence."""
    seen: set[str] = set()
    offset, rest = 0, b""
    for chunk in chunks:
        text, rest = rest + chunk, b""
        at = len(codecs.BOM_UTF8) if offset == 0 and text.startswith(codecs.BOM_UTF8) else 0
        while at < len(text):
            title = text.find(b">", at)
            piece = text[at : title if title >= 0 else None]
            if seen:
                yield None, 0, piece
            elif piece.strip():
                raise InputError(f"{url} is not a FASTA file: it starts with {piece.strip()[:20]!r}, not with >name")
            if title < 0:
                break
            at = text.find(b"\n", title) + 1
            if not at:
                rest = text[title:]
                break
            yield _name(text[title:at], seen, url), offset + at, b""
        if len(rest) > MAX_TITLE:
            break
        offset += len(text) - len(rest)
    if rest:
        raise InputError(f"{url} is truncated, or its lines end in neither LF nor CRLF: {rest[:30]!r} has no bases")
    if not seen:
        raise InputError(f"{url} is empty")


def _name(title: bytes, seen: set[str], url: str) -> str:
    words = title[1:].split(maxsplit=1)
    if not words:
        raise InputError(f"{url}: sequence {len(seen) + 1} has no name")
    name = words[0].decode(errors="replace")
    if name in seen:
        raise InputError(f"{url} has two sequences called {name}")
    seen.add(name)
    return name


class _Lines:
    """Follows one sequence's text and notices the first line that breaks its pattern."""

    def __init__(self, name: str, offset: int) -> None:
        self.name, self.offset = name, offset
        self.length = self.size = self.line_bases = self.line_bytes = 0

    def add(self, piece: bytes) -> bool:
        bases = len(piece.translate(None, BLANKS))
        if not self.line_bytes and (line_end := piece.find(b"\n") + 1):
            self.line_bases = self.length + len(piece[:line_end].translate(None, BLANKS))
            self.line_bytes = self.size + line_end
        size_before = self.size
        self.length += bases
        self.size += len(piece)
        if not bases:
            return True
        contig, body = self.contig(), piece.rstrip(BLANKS)
        if not contig.line_bases or contig.end_byte - self.offset != size_before + len(body):
            return False
        line_ends = range(contig.line_bases, contig.line_bytes)
        columns = (body[(column - size_before) % contig.line_bytes :: contig.line_bytes] for column in line_ends)
        return not any(column.strip(BLANKS) for column in columns)

    def contig(self) -> Contig:
        if not self.line_bytes:
            return Contig(self.name, self.length, self.offset, self.length, self.length + 1)
        return Contig(self.name, self.length, self.offset, self.line_bases, self.line_bytes)
