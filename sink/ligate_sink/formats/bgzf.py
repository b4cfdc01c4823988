"""BGZF (SAM specification, section 4.1): a series of gzip members of at most 64 KiB that each state their own size.

A virtual offset names one inflated byte: `block's position in the file << 16 | offset in that block`.
Nothing here is compiled, so importing it costs only NumPy.
"""

import itertools
import struct
from collections.abc import Iterator
from typing import NamedTuple

import deflate as libdeflate
import numpy as np
from isal import isal_zlib

from ligate_fs.errors import InputError
from ligate_sink.formats.arrays import Buffer, Bytes, Offsets, as_array

EOF_BLOCK = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
MAX_BLOCK = 1 << 16
BLOCK_DATA = 0xFF00  # what we put in a block: even incompressible data then fits
DEFAULT_LEVEL = 5

RUN_SIZE = 1 << 23
_ISAL_LEVELS = (1, 2)  # as in GATK: twice as fast as libdeflate's quickest, and a little larger
_LIBDEFLATE_LEVELS = {3: 1}  # its quickest already packs tighter than zlib's 3
MAGIC = EOF_BLOCK[:4]
_USUAL_EXTRA = EOF_BLOCK[10:16]
_HEADER = struct.Struct("<4s6x6sH")
_OUR_HEADER = struct.Struct("<16sH")
_TRAILER = struct.Struct("<II")
_ROOM = MAX_BLOCK - _HEADER.size - _TRAILER.size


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


def is_bgzf(head: bytes) -> bool:
    """Whether a file that starts with these bytes (18 or more) is BGZF, as opposed to plain gzip or anything else."""
    return len(head) >= _HEADER.size and _block_size(memoryview(head), 0) > 0


def _block_size(data: memoryview, at: int) -> int:
    """The size of the block at `at`: 0 if there is none, and more than `data` holds if its header is cut off."""
    magic, extra, size = _HEADER.unpack_from(data, at)
    if magic != MAGIC:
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
                raise corrupt_error(name, start + at)
            kind = "ordinary gzip, not BGZF: recompress it with bgzip" if view[:2] == MAGIC[:2] else "not BGZF"
            raise InputError(f"{name} is {kind}")
        if at + size > len(view):
            break
        inflated = _TRAILER.unpack_from(view, at + size - _TRAILER.size)[1]
        if inflated > MAX_BLOCK:
            raise corrupt_error(name, start + at)
        at += size
        starts.append(start + at)
        offsets.append(offsets[-1] + inflated)
    return Blocks(np.array(starts, np.int64), np.array(offsets, np.int64))


def in_runs(data: memoryview, blocks: Blocks, size: int = RUN_SIZE) -> Iterator[tuple[memoryview, Blocks]]:
    """Scanned blocks in runs of a bounded inflated size: many samples' genotypes pack a hundredfold and more."""
    starts, offsets = blocks
    cuts = [0, *np.flatnonzero(np.diff(offsets // size)) + 1, len(starts) - 1]
    for low, high in itertools.pairwise(cuts):
        if low < high:
            run = Blocks(starts[low : high + 1], offsets[low : high + 1] - offsets[low])
            yield data[starts[low] - starts[0] : run.end - starts[0]], run


def inflate_into(data: Buffer, blocks: Blocks, out: Bytes, name: str) -> None:
    """Inflate the blocks that `scan` found in `data` to the front of `out`, checking each one's CRC."""
    packed, target = as_array(data).data, out.data
    starts, offsets = (blocks.starts - blocks.starts[0]).tolist(), (blocks.offsets - blocks.offsets[0]).tolist()
    if starts[-1] > len(packed) or offsets[-1] > len(target):
        raise ValueError("the buffers do not fit these blocks")
    for start, end, low, high in zip(starts, starts[1:], offsets, offsets[1:]):
        try:
            # Told of a size of 0, the library would check nothing.
            target[low:high] = libdeflate.gzip_decompress(packed[start:end], high - low or 1)
        except libdeflate.DeflateError:
            raise corrupt_error(name, int(blocks.starts[0]) + start) from None


def inflate(data: Buffer, name: str, start: int = 0) -> Bytes:
    """Inflate a run of whole blocks, such as a small file."""
    blocks = scan(data, name, start)
    if blocks.end != start + len(data):
        raise truncated_error(name)
    out = np.empty(blocks.inflated_size, np.uint8)
    inflate_into(data, blocks, out, name)
    return out


def deflate(data: Buffer, level: int = DEFAULT_LEVEL, start: int = 0) -> tuple[Bytes, Blocks]:
    """Compress into blocks of BLOCK_DATA bytes, to be stored at position `start`. Adds no EOF marker."""
    plain = as_array(data).data
    offsets = [*range(0, len(plain), BLOCK_DATA), len(plain)]
    out, starts = bytearray(), [0]
    for low, high in itertools.pairwise(offsets):
        block = plain[low:high]
        packed = isal_zlib.compress(block, level, -15) if level in _ISAL_LEVELS else b""
        if not 0 < len(packed) <= _ROOM:  # ISA-L may inflate noise past a block's size; libdeflate stores it
            packed = libdeflate.deflate_compress(block, _LIBDEFLATE_LEVELS.get(level, level))
        out += _OUR_HEADER.pack(EOF_BLOCK[:16], _HEADER.size + len(packed) + _TRAILER.size - 1)
        out += packed
        out += _TRAILER.pack(libdeflate.crc32(block), len(block))
        starts.append(len(out))
    return as_array(out), Blocks(np.array(starts, np.int64) + start, np.array(offsets, np.int64))


def compress(data: Buffer, level: int = DEFAULT_LEVEL) -> bytes:
    """A whole BGZF file, with its EOF marker."""
    return deflate(data, level)[0].tobytes() + EOF_BLOCK


def corrupt_error(name: str, position: int) -> InputError:
    return InputError(f"{name} is corrupt: no valid BGZF block at byte {position:,}")


def truncated_error(name: str) -> InputError:
    return InputError(f"{name} is truncated: its last BGZF block is cut off")
