"""The messages between the JVM and its child.

The child first writes GREETING, whose number is the protocol's version. After that, in both directions:

    message = call id, field count, field...        each number a big-endian int32
    field   = length, bytes

A call's fields are a handle, an operation and its arguments. A reply repeats the call's id, and replies come in any
order. Its first field is empty, followed by the results, or names a Java exception, followed by the message. Fields
other than file data are UTF-8 text: decimal numbers, `true` and `false`, paths. Large reads return a place in
shared memory in place of their data: see remote_streams.py.
"""

import struct
from collections.abc import Iterable, Sequence
from typing import BinaryIO

from ligate_fs.errors import LigateError

GREETING = b"ligate adapter 1\n"
MAX_FIELDS = 1 << 22
MAX_CALL_BYTES = 1 << 28

Field = bytes | memoryview | str | int

_HEADER = struct.Struct(">ii")
_LENGTH = struct.Struct(">i")


class ProtocolError(LigateError):
    """The stream is damaged, and nothing after this point can be trusted."""


def read_call(stream: BinaryIO) -> tuple[int, list[bytes]] | None:
    """The next call's id and fields, or None if the stream ends between calls."""
    first = stream.read(1)
    if not first:
        return None
    call_id, count = _HEADER.unpack(first + _read(stream, _HEADER.size - 1))
    if not 2 <= count <= MAX_FIELDS:
        raise ProtocolError(f"a call has {count} fields, and must have 2 to {MAX_FIELDS}")
    fields = []
    room = MAX_CALL_BYTES
    for _ in range(count):
        (length,) = _LENGTH.unpack(_read(stream, _LENGTH.size))
        if not 0 <= length <= room:
            raise ProtocolError(f"a field has {length} bytes, and a whole call may have {MAX_CALL_BYTES}")
        room -= length
        fields.append(_read(stream, length))
    return call_id, fields


def _read(stream: BinaryIO, length: int) -> bytes:
    data = stream.read(length)
    if len(data) < length:
        raise ProtocolError("the input ends inside a call")
    return data


def encode(call_id: int, fields: Sequence[Field]) -> Iterable[bytes | memoryview]:
    """The pieces of a message. Data is not copied."""
    pieces: list[bytes | memoryview] = [_HEADER.pack(call_id, len(fields))]
    for field in fields:
        if isinstance(field, int):
            field = str(field).lower()
        if isinstance(field, str):
            field = field.encode(errors="replace")
        pieces += _LENGTH.pack(len(field)), field
    return pieces
