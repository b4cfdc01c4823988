"""BGZF (SAM specification, section 4.1): a series of gzip members of at most 64 KiB that each state their own size.

A virtual offset names one inflated byte: `block's position in the file << 16 | offset in that block`.
Nothing here is compiled, so importing it costs only NumPy.
"""

import itertools
import struct
from collections.abc import Iterator
from concurrent.futures import Future
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from ligate_fs.errors import InputError
from ligate_sink.formats import libdeflate

Bytes: TypeAlias = NDArray[np.uint8]
Offsets: TypeAlias = NDArray[np.int64]
Buffer: TypeAlias = bytes | bytearray | memoryview | Bytes

EOF_BLOCK = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
MAX_BLOCK = 1 << 16
BLOCK_DATA = 0xFF00  # what we put in a block: even incompressible data then fits
DEFAULT_LEVEL = 5
READ_SIZE = 4 << 20

_INFLATED_AT_ONCE = 1 << 23
_ISAL_LEVELS = (1, 2)  # as in GATK: twice as fast as libdeflate's quickest, and a little larger
_LIBDEFLATE_LEVELS = {3: 1}  # its quickest already packs tighter than zlib's 3
_MAGIC = EOF_BLOCK[:4]
_USUAL_EXTRA = EOF_BLOCK[10:16]
_HEADER = struct.Struct("<4s6x6sH")
_OUR_HEADER = struct.Struct("<16sH")
_TRAILER = struct.Struct("<II")


class Source(Protocol):
    """What `ligate_fs.open_source` returns."""

    @property
    def url(self) -> str: ...
    @property
    def size(self) -> int: ...
    def read(self, start: int, end: int) -> bytes: ...
    def read_ahead(self, start: int, end: int) -> Future[bytes]: ...


class Blocks(NamedTuple):
    """Block i lies at starts[i]:starts[i + 1] in its file, and inflates to offsets[i]:offsets[i + 1]."""

    starts: Offsets
    offsets: Offsets

    @property
    def end(self) -> int:
        """The position in the file after the last block."""
        return int(self.starts[-1])

    @property
    def inflated_size(self) -> int:
        return int(self.offsets[-1])

    def virtual(self, offsets: Offsets) -> Offsets:
        """Virtual offsets of inflated bytes. The end of a block is named as the start of the next."""
        block = np.searchsorted(self.offsets, offsets, side="right") - 1
        return self.starts[block] << 16 | (offsets - self.offsets[block])

    def locate(self, virtual: int) -> int:
        """Where a virtual offset lies in the inflated bytes, or -1 if it is in none of these blocks."""
        block = int(np.searchsorted(self.starts, virtual >> 16))
        if block == len(self.starts) or self.starts[block] != virtual >> 16:
            return -1
        offset = int(self.offsets[block]) + (virtual & 0xFFFF)
        return offset if offset <= self.offsets[min(block + 1, len(self.offsets) - 1)] else -1


def as_array(data: Buffer) -> Bytes:
    return np.frombuffer(data, np.uint8)


def is_bgzf(head: bytes) -> bool:
    """Whether a file that starts with these bytes (18 or more) is BGZF, as opposed to plain gzip or anything else."""
    return len(head) >= _HEADER.size and _block_size(memoryview(head), 0) > 0


def _block_size(data: memoryview, at: int) -> int:
    """The size of the block at `at`: 0 if there is none, and more than `data` holds if its header is cut off."""
    magic, extra, size = _HEADER.unpack_from(data, at)
    if magic != _MAGIC:
        return 0
    if extra == _USUAL_EXTRA:
        return size + 1 if size + 1 >= len(EOF_BLOCK) - 2 else 0
    # The specification allows other subfields beside the one that holds the size.
    field, extra_end = at + 12, at + 12 + int.from_bytes(extra[:2], "little")
    if extra_end > len(data):
        return extra_end - at
    while field + 6 <= extra_end:
        name, length, size = struct.unpack_from("<2sHH", data, field)
        if name == b"BC" and length == 2:
            return size + 1 if at + size + 1 >= extra_end + _TRAILER.size else 0
        field += 4 + length
    return 0


def scan(data: Buffer, name: str, start: int = 0, stop: int | None = None) -> Blocks:
    """The whole blocks at the front of `data`, which begins at position `start` of the file called `name`.

    A block that is cut off is left out, and so are blocks that begin at `stop` or later.
    """
    view = as_array(data).data
    last = len(view) - _HEADER.size if stop is None else min(len(view) - _HEADER.size, stop - start - 1)
    starts, offsets = [start], [0]
    at = 0
    while at <= last:
        size = _block_size(view, at)
        if not size:
            if start + at:
                raise _corrupt(name, start + at)
            kind = "ordinary gzip, not BGZF: recompress it with bgzip" if view[:2] == _MAGIC[:2] else "not BGZF"
            raise InputError(f"{name} is {kind}")
        if at + size > len(view):
            break
        inflated = _TRAILER.unpack_from(view, at + size - _TRAILER.size)[1]
        if inflated > MAX_BLOCK:
            raise _corrupt(name, start + at)
        at += size
        starts.append(start + at)
        offsets.append(offsets[-1] + inflated)
    return Blocks(np.array(starts, np.int64), np.array(offsets, np.int64))


def in_runs(data: memoryview, blocks: Blocks) -> Iterator[tuple[memoryview, Blocks]]:
    """Scanned blocks in runs of a bounded inflated size: many samples' genotypes pack a hundredfold and more."""
    starts, offsets = blocks
    cuts = [0, *np.flatnonzero(np.diff(offsets // _INFLATED_AT_ONCE)) + 1, len(starts) - 1]
    for low, high in itertools.pairwise(cuts):
        if low < high:
            run = Blocks(starts[low : high + 1], offsets[low : high + 1] - offsets[low])
            yield data[starts[low] - starts[0] : run.end - starts[0]], run


def inflate_into(data: Buffer, blocks: Blocks, out: Bytes, name: str) -> None:
    """Inflate the blocks that `scan` found in `data` to the front of `out`, checking each one's CRC."""
    packed = as_array(data)
    starts, offsets = blocks.starts.tolist(), blocks.offsets.tolist()
    fits = starts[-1] - starts[0] <= len(packed) and offsets[-1] - offsets[0] <= out.nbytes
    if not (fits and out.flags.c_contiguous and out.flags.writeable):
        raise ValueError("the buffers do not fit these blocks")
    source, target = packed.ctypes.data - starts[0], out.ctypes.data - offsets[0]
    with libdeflate.state("decompressor") as state:
        for start, end, low, high in zip(starts, starts[1:], offsets, offsets[1:]):
            if libdeflate.gzip_decompress(state, source + start, end - start, target + low, high - low, None):
                raise _corrupt(name, start)


def inflate(data: Buffer, name: str, start: int = 0) -> Bytes:
    """Inflate a run of whole blocks, such as a small file."""
    blocks = scan(data, name, start)
    if blocks.end != start + len(data):
        raise _truncated(name)
    out = np.empty(blocks.inflated_size, np.uint8)
    inflate_into(data, blocks, out, name)
    return out


def deflate(data: Buffer, level: int = DEFAULT_LEVEL, start: int = 0) -> tuple[Bytes, Blocks]:
    """Compress into blocks of BLOCK_DATA bytes, to be stored at position `start`. Adds no end block."""
    plain = as_array(data)
    offsets = [*range(0, len(plain), BLOCK_DATA), len(plain)]
    out = np.empty((len(offsets) - 1) * MAX_BLOCK, np.uint8)
    source, target, view = plain.ctypes.data, out.ctypes.data + _HEADER.size, out.data
    room = MAX_BLOCK - _HEADER.size - _TRAILER.size
    starts = [0]
    with libdeflate.state("compressor", _LIBDEFLATE_LEVELS.get(level, level)) as state:
        for low, high in itertools.pairwise(offsets):
            at = starts[-1]
            quick = isal_zlib.compress(plain.data[low:high], level, -15) if level in _ISAL_LEVELS else b""
            if 0 < len(quick) <= room:  # ISA-L may inflate noise past a block's size; libdeflate stores it
                size = _HEADER.size + len(quick)
                view[at + _HEADER.size : at + size] = quick
            else:
                size = _HEADER.size + libdeflate.deflate_compress(state, source + low, high - low, target + at, room)
            _OUR_HEADER.pack_into(view, at, EOF_BLOCK[:16], size + _TRAILER.size - 1)
            _TRAILER.pack_into(view, at + size, libdeflate.crc32(0, source + low, high - low), high - low)
            starts.append(at + size + _TRAILER.size)
    return out[: starts[-1]], Blocks(np.array(starts, np.int64) + start, np.array(offsets, np.int64))


def compress(data: Buffer, level: int = DEFAULT_LEVEL) -> bytes:
    """A whole BGZF file, with its end block."""
    return deflate(data, level)[0].tobytes() + EOF_BLOCK


def require_end_block(source: Source) -> None:
    """Refuse a file that was cut short, before any long work on it."""
    if source.read(max(source.size - len(EOF_BLOCK), 0), source.size) != EOF_BLOCK:
        scan(source.read(0, min(source.size, MAX_BLOCK)), source.url, stop=1)
        raise InputError(f"{source.url} is truncated: it lacks the BGZF end block")


def find_block(source: Source, position: int) -> int:
    """Where the first block at or after any byte position begins, or the file's size if none does."""
    if position <= 0 or position >= source.size:
        return min(max(position, 0), source.size)
    data = source.read(position, min(position + 4 * MAX_BLOCK, source.size))
    at = data.find(_MAGIC)
    while 0 <= at < MAX_BLOCK:
        # Stored data can imitate a header, so the blocks must chain through the whole window, and inflate.
        try:
            blocks = scan(data[at:], source.url, position + at)
            if blocks.end == source.size or position + len(data) < min(source.size, blocks.end + MAX_BLOCK):
                inflate(data[at : blocks.starts[min(1, len(blocks.starts) - 1)] - position], source.url, position + at)
                return position + at
        except InputError:
            pass
        at = data.find(_MAGIC, at + 1)
    if len(data) < MAX_BLOCK:
        return source.size
    raise _corrupt(source.url, position)


def read_blocks(
    source: Source, start: int = 0, stop: int | None = None, read_size: int = READ_SIZE
) -> Iterator[tuple[memoryview, Blocks]]:
    """The blocks that begin in start:stop, still compressed, a few MiB at a time and with the next read under way.

    A block must begin at `start`. Pass each pair to `inflate_into`.
    """
    stop = source.size if stop is None else min(stop, source.size)
    limit = min(stop - 1 + MAX_BLOCK, source.size)
    # Reads overlap by one block, so that none needs joining to the one before.
    stride = max(read_size, MAX_BLOCK)

    def request(position: int) -> Future[bytes]:
        return source.read_ahead(position, min(position + stride + MAX_BLOCK, limit))

    pending = request(start) if start < stop else None
    window = start
    while pending is not None and start < stop:
        data = memoryview(pending.result())[start - window :]
        window += stride
        pending = request(window) if window < stop else None
        blocks = scan(data, source.url, start, min(window, stop))
        if blocks.end < min(window, stop):
            raise _truncated(source.url)
        yield data, blocks
        start = blocks.end


def read_inflated(
    source: Source, begin: int = 0, end: int | None = None, read_size: int = READ_SIZE
) -> Iterator[Bytes]:
    """The inflated bytes between two virtual offsets, in pieces that may end anywhere. `end=None` is the file's end."""
    if begin >> 16 > source.size or (end or 0) >> 16 > source.size:
        raise _stale(source.url)
    stop = None if end is None else (end >> 16) + bool(end & 0xFFFF)
    fetched = read_blocks(source, begin >> 16, stop, read_size)
    for data, blocks in itertools.chain.from_iterable(itertools.starmap(in_runs, fetched)):
        out = np.empty(blocks.inflated_size, np.uint8)
        inflate_into(data, blocks, out, source.url)
        low = blocks.locate(begin) if blocks.starts[0] == begin >> 16 else 0
        high = blocks.locate(end) if end is not None and end >> 16 < blocks.end else len(out)
        if low < 0 or high < 0:
            raise _stale(source.url)
        yield out[low:high]


def _corrupt(name: str, position: int) -> InputError:
    return InputError(f"{name} is corrupt: no valid BGZF block at byte {position:,}")


def _truncated(name: str) -> InputError:
    return InputError(f"{name} is truncated: its last BGZF block is cut off")


def _stale(name: str) -> InputError:
    return InputError(f"{name} does not match its index, which points outside the file's blocks: index it again")
