"""The little of CRAM (versions 2 and 3) that it takes to cut a file up and to tell which bases a piece needs."""

import zlib
from typing import NamedTuple

from ligate_fs.errors import InputError

MAGIC = b"CRAM"
FIRST_CONTAINER = 26
SEVERAL_CONTIGS = -2
END_START = int.from_bytes(b"EOF")  # What the container that ends a file gives as its start.


class Container(NamedTuple):
    """It lies at `at:end`, and its blocks begin at `body`. Its reads cover `start:stop` of `contig`."""

    at: int
    body: int
    end: int
    contig: int
    start: int
    stop: int
    reads: int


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
        for _ in range(min(cursor.itf8(), 1 << 16)):
            cursor.itf8()
        sound = version < 3 or zlib.crc32(data[at : cursor.at]) == int.from_bytes(cursor.take(4), "little")
    except IndexError:
        return None
    if not sound or size < 0:
        raise InputError(f"{name} is corrupt: it has a damaged CRAM container")
    return Container(at, cursor.at, cursor.at + size, contig, start - 1, start - 1 + span, reads)


def needs_reference(data: bytes, container: Container) -> bool:
    """The RR entry of the container's preservation map, which is true unless stated."""
    if not container.reads or container.contig == -1:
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
