"""The frame of a CRAM file (versions 2.1, 3.0 and 3.1): its opening, containers, blocks and variable-length numbers."""

import contextlib
import functools
import gzip
import zlib
from collections.abc import Sequence
from typing import NamedTuple

from ligate_fs.errors import InputError
from ligate_sink.formats.arrays import Buffer, as_array
from ligate_sink.formats.bam.header import MAX_TEXT_BYTES

MAGIC = b"CRAM"
FIRST_CONTAINER = 26
NO_CONTIG, SEVERAL_CONTIGS = -1, -2
END_START = int.from_bytes(b"EOF")  # What the container that ends a file gives as its start.
EOF_CONTAINERS = {
    2: bytes.fromhex("0b000000ffffffff0fe0454f460000000001000001000606010001000100"),
    3: bytes.fromhex("0f000000ffffffff0fe0454f4600000000010005bdd94f0001000606010001000100ee63014b"),
}
FILE_HEADER, COMPRESSION_HEADER, SLICE_HEADER, _, EXTERNAL, CORE = range(6)  # what a block holds
RAW, GZIP, _, _, RANS = range(5)  # how it is packed


class Container(NamedTuple):
    """It lies at `at:end`, and its blocks begin at `body`. Its reads cover `start:stop` of `contig`."""

    at: int
    body: int
    end: int
    contig: int
    start: int
    stop: int
    reads: int
    slices: tuple[int, ...]  # where each begins, from `body`


class _Cursor:
    def __init__(self, data: bytes, at: int) -> None:
        self.data, self.at = data, at

    def take(self, size: int) -> bytes:
        self.at += size
        if size < 0 or self.at > len(self.data):
            raise IndexError
        return self.data[self.at - size : self.at]

    def _varint(self, longest: int) -> tuple[int, int]:
        """Leading ones in the first byte count the bytes that follow."""
        (first,) = self.take(1)
        extra = min(8 - (first ^ 0xFF).bit_length(), longest)
        return (first & 0xFF >> min(extra + 1, longest)) << 8 * extra | int.from_bytes(self.take(extra)), extra

    def itf8(self) -> int:
        value, extra = self._varint(4)
        if extra == 4:  # Only the low half of the last byte counts.
            value = value >> 8 << 4 | value & 15
        return (value ^ 2**31) - 2**31

    def ltf8(self) -> int:
        return self._varint(8)[0]


def parse_container(data: bytes, at: int, version: int, name: str) -> Container | None:
    """The container whose header is at `at`, or None if `data` ends within that header."""
    cursor = _Cursor(data, at)
    try:
        size = int.from_bytes(cursor.take(4), "little", signed=True)
        contig, start, span, reads = (cursor.itf8() for _ in range(4))
        cursor.ltf8(), cursor.ltf8(), cursor.itf8()
        slices = tuple(cursor.itf8() for _ in range(min(cursor.itf8(), 1 << 16)))
        sound = version < 3 or zlib.crc32(data[at : cursor.at]) == int.from_bytes(cursor.take(4), "little")
    except IndexError:
        return None
    if not sound or size < 0:
        raise InputError(f"{name} is corrupt: it has a damaged CRAM container")
    return Container(at, cursor.at, cursor.at + size, contig, start - 1, start - 1 + span, reads, slices)


def parse_header_block(data: bytes, at: int, version: int, name: str) -> tuple[bytes, int]:
    """The SAM header in the block at `at`, and where that block ends."""
    cursor = _Cursor(data, at)
    with contextlib.suppress(IndexError, zlib.error):
        method, content = cursor.take(2)
        _, packed_size, size = (cursor.itf8() for _ in range(3))
        packed = cursor.take(packed_size)
        sound = version < 3 or zlib.crc32(data[at : cursor.at]) == int.from_bytes(cursor.take(4), "little")
        if sound and content == FILE_HEADER and method in (RAW, GZIP) and 4 <= size <= MAX_TEXT_BYTES:
            block = zlib.decompressobj(wbits=31).decompress(packed, size) if method == GZIP else packed
            return block[4:][: int.from_bytes(block[:4], "little")].partition(b"\0")[0], cursor.at
    raise InputError(f"{name} is corrupt: its CRAM header is damaged")


def needs_reference(data: bytes, container: Container) -> bool:
    """The RR entry of the container's preservation map, which is true unless stated."""
    if not container.reads or container.contig == NO_CONTIG:
        return False
    cursor = _Cursor(data, container.body)
    try:
        compressed = cursor.take(2)[0]
        for _ in range(4):  # The block's id and two sizes, and the map's size.
            cursor.itf8()
        for _ in range(0 if compressed else cursor.itf8()):
            key = cursor.take(2)
            value = cursor.take(5 if key == b"SM" else cursor.itf8() if key == b"TD" else 1)
            if key == b"RR":
                return bool(value[0])
    except IndexError:
        pass
    return True


def itf8(*values: int) -> bytes:
    return b"".join(map(_itf8, values))


def itf8_array(values: Sequence[int]) -> bytes:
    return itf8(len(values), *values)


@functools.lru_cache(maxsize=4096)
def _itf8(value: int) -> bytes:
    value &= 0xFFFFFFFF
    return (0xF << 36 | value >> 4 << 8 | value & 15).to_bytes(5) if value >> 28 else _ltf8(value)


def _ltf8(value: int) -> bytes:
    """For a value under 2^56."""
    extra = max(value.bit_length() - 1, 0) // 7
    return ((0xFF00 >> extra & 255) << 8 * extra | value).to_bytes(extra + 1)


def encode_block(content: int, number: int, data: Buffer, method: int = RAW, packed: Buffer | None = None) -> bytes:
    """`packed` is `data` as `method` packs it."""
    packed = data if packed is None else packed
    return _with_crc(b"".join([bytes([method, content]), itf8(number, len(packed), len(data)), as_array(packed).data]))


def encode_container(
    blocks: Sequence[bytes], extent: tuple[int, int, int], reads: int, bases: int, slices: Sequence[int]
) -> bytes:
    """`extent` is the contig, 1-based start and span. A worker cannot count the earlier reads, so it states 0."""
    head = [sum(map(len, blocks)).to_bytes(4, "little"), itf8(*extent, reads, 0), _ltf8(bases), itf8(len(blocks))]
    return b"".join([_with_crc(b"".join([*head, itf8_array(slices)])), *blocks])


def encode_opening(header: str, version: tuple[int, int]) -> bytes:
    """All that comes before the reads in a file of version 3."""
    text = header.encode(errors="surrogateescape")
    data = len(text).to_bytes(4, "little") + text
    block = encode_block(FILE_HEADER, 0, data, GZIP, gzip.compress(data, 6, mtime=0))
    return (MAGIC + bytes(version)).ljust(FIRST_CONTAINER, b"\0") + encode_container([block], (0, 0, 0), 0, 0, [0])


def _with_crc(data: bytes) -> bytes:
    return data + zlib.crc32(data).to_bytes(4, "little")
