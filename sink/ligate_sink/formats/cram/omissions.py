"""What a CRAM need not store of a read, because every reader works it out: its mate's fields, MD, NM and RG's text."""

from typing import NamedTuple

import numpy as np

from ligate_sink.formats.arrays import Bytes, Offsets
from ligate_sink.formats.bam import layout
from ligate_sink.formats.bam.decoding import BASES
from ligate_sink.formats.bam.layout import load_i32, load_u8, load_u16, load_u32, tag_end, value_size
from ligate_sink.formats.text import long, put_integer
from ligate_sink.jit.kernels import leaf, leaf_kernel

DETACHED, SECOND_MATE = -1, -2
MATCH, INSERTION, DELETION, SKIP, SOFT_CLIP, HARD_CLIP, PADDING, EQUAL, DIFFERENT = range(9)

_MD, _NM, _RG = (int.from_bytes(key, "little") for key in (b"MDZ", b"NM", b"RGZ"))
_PAIR_BITS, _FORWARD_MATE, _REVERSE_MATE, _READ_NUMBER = 0x93D, 0x21, 0x11, 0xC0
_CARET, _CHARACTER, _FLOAT = b"^Af"
_IS_PLAIN = np.isin(np.arange(256), list(b"ACGT"))


class Reads(NamedTuple):
    """The raw BAM records of one slice, and the reference under them."""

    data: Bytes
    offsets: Offsets  # of each record, and of their end
    end: Offsets  # on the reference
    reference: Bytes
    origin: Offsets  # where in `reference` each read starts; -1 if it is not compared with it


class Omissions(NamedTuple):
    mate: Offsets  # a later record's number, SECOND_MATE if an earlier record names this one, or DETACHED
    group: Offsets  # the number of the read group, or -1
    tags: Offsets  # rows of where the RG, MD and NM tags lie in the data, or 0 for one that must be stored


def find_omissions(reads: Reads, groups: list[str]) -> Omissions:
    count = len(reads.end)
    found = Omissions(np.full(count, DETACHED), np.full(count, -1), np.zeros((count, 3), np.int64))
    _link_mates(reads, found.mate, np.full(1 << 14, -1))
    names = [group.encode(errors="surrogateescape") + b"\0" for group in groups]
    borders = np.cumsum([0, *map(len, names)])
    scratch = np.empty(int(np.diff(reads.offsets).max()) + 32, np.uint8)
    _find_tags(reads, np.frombuffer(b"".join(names), np.uint8), borders, scratch, found)
    return found


@leaf
def sequence_at(data: Bytes, record: int) -> int:
    operations = load_u16(data, record + layout.CIGAR_COUNT_AT)
    return record + layout.NAME_AT + load_u8(data, record + layout.NAME_LENGTH_AT) + 4 * operations


@leaf
def tags_at(data: Bytes, record: int) -> int:
    length = load_u32(data, record + layout.LENGTH_AT)
    return sequence_at(data, record) + (length + 1) // 2 + length


@leaf
def base_at(data: Bytes, sequence: int, position: int) -> int:
    """A read's base as a letter."""
    code = load_u8(data, sequence + (position >> 1)) >> 4 * (1 - (position & 1)) & 15
    return long(BASES[np.uint64(code)])  # type: ignore[no-any-return]


@leaf
def _equal(one: Bytes, start: int, end: int, other: Bytes, other_start: int, other_end: int) -> bool:
    if end - start != other_end - other_start:
        return False
    for i in range(end - start):
        if one[start + i] != other[other_start + i]:
            return False
    return True


@leaf
def _face_each_other(reads: Reads, first: int, second: int) -> bool:
    """Whether two records are an ordinary pair. For others, htslib and htsjdk would work out different lengths."""
    data, one, other = reads.data, reads.offsets[first], reads.offsets[second]
    start, other_start = load_i32(data, one + layout.START_AT), load_i32(data, other + layout.START_AT)
    contig, length = load_i32(data, one + layout.CONTIG_AT), reads.end[second] - start
    one_name, other_name = one + layout.NAME_AT, other + layout.NAME_AT
    one_size, other_size = load_u8(data, one + layout.NAME_LENGTH_AT), load_u8(data, other + layout.NAME_LENGTH_AT)
    return bool(
        ((load_u16(data, one + layout.FLAG_AT) ^ load_u16(data, other + layout.FLAG_AT)) & _READ_NUMBER == _READ_NUMBER)
        & (min(contig, start) >= 0)
        & (start < other_start)
        & (reads.end[first] <= reads.end[second])
        & (load_i32(data, other + layout.CONTIG_AT) == contig)
        & (load_i32(data, one + layout.MATE_CONTIG_AT) == contig)
        & (load_i32(data, other + layout.MATE_CONTIG_AT) == contig)
        & (load_i32(data, one + layout.MATE_START_AT) == other_start)
        & (load_i32(data, other + layout.MATE_START_AT) == start)
        & (load_i32(data, one + layout.TEMPLATE_LENGTH_AT) == length)
        & (load_i32(data, other + layout.TEMPLATE_LENGTH_AT) == -length)
        and _equal(data, one_name, one_name + one_size, data, other_name, other_name + other_size)
    )


@leaf_kernel
def _link_mates(reads: Reads, mate: Offsets, waiting: Offsets) -> None:
    """`waiting` holds forward reads by a hash of their names. One that is pushed out merely stays detached."""
    data = reads.data
    for record in range(len(mate)):
        at = reads.offsets[record]
        role = load_u16(data, at + layout.FLAG_AT) & _PAIR_BITS
        span = reads.end[record] - load_i32(data, at + layout.START_AT)
        if not (span > 1 and load_u32(data, at + layout.LENGTH_AT)):
            continue
        slot = 0
        for i in range(load_u8(data, at + layout.NAME_LENGTH_AT)):
            slot = slot * 37 + load_u8(data, at + layout.NAME_AT + i)
        slot &= len(waiting) - 1
        if role == _FORWARD_MATE:
            waiting[slot] = record
        elif role == _REVERSE_MATE and waiting[slot] >= 0 and _face_each_other(reads, waiting[slot], record):
            mate[waiting[slot]], mate[record], waiting[slot] = record, SECOND_MATE, -1


@leaf
def _describe_differences(reads: Reads, record: int, md: Bytes) -> tuple[int, int]:
    """Write a read's MD, and return its size and NM. Both are -1 if tools might disagree on them, as at an N."""
    data, at = reads.data, reads.offsets[record]
    sequence, length = sequence_at(data, at), load_u32(data, at + layout.LENGTH_AT)
    under = reads.origin[record]
    size = edits = matches = position = long(0)
    for cigar in range(sequence - 4 * load_u16(data, at + layout.CIGAR_COUNT_AT), sequence, 4):
        operation, count = load_u8(data, cigar) & 15, load_u32(data, cigar) >> 4
        is_aligned = (operation == MATCH) | (operation == EQUAL) | (operation == DIFFERENT)
        if not count or operation == PADDING or (is_aligned and position + count > length):
            return -1, -1
        for i in range(count if is_aligned or operation == DELETION else 0):
            letter = load_u8(reads.reference, under + i)
            base = base_at(data, sequence, position + i) if is_aligned else letter
            if not (_IS_PLAIN[np.uint64(letter)] & _IS_PLAIN[np.uint64(base)]) or size + 16 > len(md):
                return -1, -1
            if is_aligned and base == letter:
                matches += 1
                continue
            if is_aligned or i == 0:
                size = put_integer(md, size, matches)
                md[size] = _CARET
                size += not is_aligned
            md[size] = letter
            size, edits, matches = size + 1, edits + 1, long(0)
        edits += count * (operation == INSERTION)
        position += count * (is_aligned | (operation == INSERTION) | (operation == SOFT_CLIP))
        under += count * (is_aligned | (operation == DELETION) | (operation == SKIP))
    return (
        (put_integer(md, size, matches), edits) if under > reads.origin[record] and size + 16 <= len(md) else (-1, -1)
    )


@leaf_kernel
def _find_tags(reads: Reads, groups: Bytes, borders: Offsets, md: Bytes, found: Omissions) -> None:
    data = reads.data
    for record in range(len(reads.end)):
        at, end = tags_at(data, reads.offsets[record]), reads.offsets[record + 1]
        md_size = edits = -1
        described = reads.origin[record] < 0
        while at < end:
            after = tag_end(data, at, end)
            if after > end:
                break
            key, kind = load_u32(data, at) & 0xFFFFFF, load_u8(data, at + 2)
            is_nm = key & 0xFFFF == _NM and 0 < value_size(kind) <= 4 and kind != _CHARACTER and kind != _FLOAT
            if (is_nm or key == _MD) and not described:
                md_size, edits = _describe_differences(reads, record, md)
                described = True
            if key == _MD and _equal(data, at + 3, after - 1, md, long(0), md_size):
                found.tags[record, 1] = at
            elif is_nm:
                value = 0
                for i in range(after - at - 3):
                    value |= load_u8(data, at + 3 + i) << 8 * i
                if value == edits and edits < 128:  # A larger one might be a negative number of a signed type.
                    found.tags[record, 2] = at
            elif key == _RG:
                for group in range(len(borders) - 1):
                    if _equal(data, at + 3, after, groups, borders[group], borders[group + 1]):
                        found.group[record], found.tags[record, 0] = group, at
            at = after
