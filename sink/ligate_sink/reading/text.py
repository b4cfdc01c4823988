"""Whole lines from a plain, gzipped or bgzipped text file such as a VCF: all, a byte range's or a region's."""

import itertools
import zlib
from collections.abc import Iterable, Iterator

from ligate_fs.errors import InputError
from ligate_sink.formats import bgzf
from ligate_sink.formats.arrays import Offsets
from ligate_sink.formats.indexes.model import Index
from ligate_sink.reading.blocks import find_block, read_inflated
from ligate_sink.reading.sources import READ_SIZE, Source

MAX_LINE = 1 << 30  # a million samples need about 50 MB


def compression(source: Source) -> str:
    """One of "bgzf", "gzip" and "plain", by content."""
    head = source.read(0, min(source.size, 512))
    return "bgzf" if bgzf.is_bgzf(head) else "gzip" if head.startswith(b"\x1f\x8b") else "plain"


def all_text(source: Source, read_size: int = READ_SIZE) -> Iterator[bytes]:
    """The whole file, header included, in buffers of whole lines. Each line ends in a newline."""
    kind = compression(source)
    if kind == "bgzf":
        return whole_lines((piece.tobytes() for piece in read_inflated(source, read_size=read_size)), source.url)
    pieces = _raw(source, 0, source.size, read_size)
    return whole_lines(_gunzip(pieces, source.url) if kind == "gzip" else pieces, source.url)


def region_text(source: Source, index: Index, contig: str, start: int = 0, end: int | None = None) -> Iterator[bytes]:
    """Buffers of whole lines that hold every record overlapping a region (0-based, half-open), and some neighbours.

    All are on the contig asked for. A contig that the index does not know gives nothing.
    """
    return chunk_text(source, index.chunks(contig, start, end))


def chunk_text(source: Source, chunks: Offsets) -> Iterator[bytes]:
    """The lines between each pair of virtual offsets."""
    for begin, end in chunks.tolist():
        yield from whole_lines((piece.tobytes() for piece in read_inflated(source, begin, end)), source.url)


def split_text(source: Source, start: int, stop: int, is_bgzf: bool) -> Iterator[bytes]:
    """The lines of one byte range of a plain or BGZF file. Ranges that tile the file get each line once.

    A range owns each line that follows a newline in its bytes or blocks, and the first range also the first line.
    """
    skipping = start > 0
    if is_bgzf:
        start, stop = find_block(source, start), find_block(source, stop)
        own: Iterator[bytes] = (piece.tobytes() for piece in read_inflated(source, start << 16, stop << 16))
        rest: Iterator[bytes] = (piece.tobytes() for piece in read_inflated(source, stop << 16, None, 1 << 16))
    else:
        own, rest = _raw(source, start, stop, READ_SIZE), _raw(source, stop, source.size, 1 << 16)
    while skipping:
        piece = next(own, None)
        if piece is None:
            return
        if (newline := piece.find(b"\n")) >= 0:
            own, skipping = itertools.chain([piece[newline + 1 :]], own), False
    yield from whole_lines(itertools.chain(own, _first_line(rest)), source.url)


def whole_lines(pieces: Iterable[bytes], name: str) -> Iterator[bytes]:
    """Cut text that arrives in any pieces at the ends of lines."""
    held: list[bytes | memoryview] = []
    size = 0
    for piece in pieces:
        cut = piece.rfind(b"\n") + 1
        if cut:
            yield b"".join([*held, memoryview(piece)[:cut]])
            held, size = [], 0
        held.append(piece[cut:])
        size += len(piece) - cut
        if size > MAX_LINE:
            raise InputError(f"{name} has a line longer than the limit of {MAX_LINE:,} bytes")
    if size:
        yield b"".join([*held, b"\n"])


def _first_line(pieces: Iterable[bytes]) -> Iterator[bytes]:
    for piece in pieces:
        head, newline, _ = piece.partition(b"\n")
        yield head + newline
        if newline:
            return


def _raw(source: Source, start: int, stop: int, size: int) -> Iterator[bytes]:
    pending = None
    for position in range(start, stop, size):
        current, pending = pending, source.read_ahead(position, min(position + size, stop))
        if current:
            yield current.result()
    if pending:
        yield pending.result()


def _gunzip(pieces: Iterable[bytes], name: str) -> Iterator[bytes]:
    inflater = zlib.decompressobj(wbits=31)
    try:
        for piece in pieces:
            while piece:
                if inflater.eof:
                    inflater = zlib.decompressobj(wbits=31)
                yield inflater.decompress(piece, READ_SIZE)
                piece = inflater.unconsumed_tail or inflater.unused_data
        yield inflater.flush()
    except zlib.error as error:
        raise InputError(f"{name} is corrupt: {error}") from error
    if not inflater.eof:
        raise InputError(f"{name} is truncated: its gzip stream is cut off")
