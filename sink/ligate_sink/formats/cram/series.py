"""Taking raw BAM records apart into CRAM's data series (CRAM 3.0, section 10), each a stream of bytes of its own."""

from typing import NamedTuple

import numpy as np

from ligate_fs.errors import InputError
from ligate_sink.formats.arrays import Bytes, Offsets
from ligate_sink.formats.bam import layout
from ligate_sink.formats.bam.decoding import CONSUMES_READ
from ligate_sink.formats.bam.layout import load_i32, load_u8, load_u16, load_u32, tag_end
from ligate_sink.formats.bam.spans import CONSUMES_REFERENCE, UNMAPPED
from ligate_sink.formats.cram.omissions import (
    DELETION,
    DETACHED,
    DIFFERENT,
    HARD_CLIP,
    INSERTION,
    PADDING,
    SKIP,
    SOFT_CLIP,
    Omissions,
    Reads,
    base_at,
    sequence_at,
    tags_at,
)
from ligate_sink.formats.text import find_byte, long, put_bytes
from ligate_sink.jit.kernels import leaf, leaf_kernel

SERIES = "BF CF RI RL AP RG RN MF NS NP TS NF TL FN FC FP DL BA BS IN RS PD HC SC MQ QS BB".split()  # noqa: SIM905
BF, CF, RI, RL, AP, RG, RN, MF, NS, NP, TS, NF, TL, FN, FC, FP, DL, BA, BS, IN, RS, PD, HC, SC, MQ, QS, BB = map(
    long, range(27)
)
SUBSTITUTIONS = b"\x1b" * 5  # For each of ACGTN, the other four have the codes 0 to 3 in that order.
TEXT_TAG_END = ord("\t")
MAX_TAGS = 2048

_FIRST_TAG = len(SERIES)
_HAS_QUALITIES, _IS_DETACHED, _MATE_FOLLOWS, _NO_BASES = 1, 2, 4, 8
_SUBSTITUTION, _BASE, _BASES, _STRING, _HEX, _ARRAY, _UNKNOWN = map(long, b"XBbZHBN")
_FEATURES = np.array(list(b" IDNSHP"))  # by CIGAR operation
_BASE_NUMBERS = np.array([b"ACGTN".find(letter) for letter in range(256)])
_LONGEST_WITHOUT_BASES = 1 << 24
_FAULTS = (
    "",
    "its CIGAR does not fit its bases",
    "a tag is damaged, or holds a tab",
    f"it and its neighbours have more than {MAX_TAGS:,} different tags",
    "its name holds a zero byte",
)


class Series(NamedTuple):
    data: dict[str, Bytes]  # of those in use
    tags: dict[bytes, Bytes]  # by name and type
    tag_lines: bytes  # each different list of tags, followed by a zero


class _Streams(NamedTuple):
    """Stream s goes on at out[at[s]]. While `out` is empty, bytes are only counted."""

    out: Bytes
    at: Offsets


class _Dictionary(NamedTuple):
    keys: Offsets  # of the tags so far, then 0
    lines: Bytes  # the lists of tags so far
    ends: Offsets  # 0, where each list ends, then 0


def split_records(reads: Reads, omitted: Omissions, origin: int | None, name: str) -> Series:
    """With an `origin`, all are on one contig and positions count from the one before. Else each has its contig."""
    keys, count = np.zeros(MAX_TAGS + 1, np.int64), len(reads.end)
    lines = np.empty(reads.offsets[-1] - reads.offsets[0], np.uint8)
    dictionary = _Dictionary(keys, lines, np.zeros(count + 2, np.int64))
    arguments = reads, omitted, -1 if origin is None else origin, dictionary
    sizes = np.zeros(_FIRST_TAG + MAX_TAGS, np.int64)
    record, fault = _split(*arguments, _Streams(np.empty(0, np.uint8), sizes))
    if fault:
        read = reads.data[reads.offsets[record] + layout.NAME_AT :][:256].tobytes().partition(b"\0")[0]
        raise InputError(f"{name}: CRAM cannot hold the read {read.decode(errors='replace')}: {_FAULTS[fault]}")
    starts = np.cumsum(sizes) - sizes
    out = np.empty(sizes.sum(), np.uint8)
    _split(*arguments, _Streams(out, starts.copy()))
    streams = {at: out[starts[at] :][: sizes[at]] for at in np.flatnonzero(sizes).tolist()}
    return Series(
        {SERIES[at]: stream for at, stream in streams.items() if at < _FIRST_TAG},
        {int(keys[at - _FIRST_TAG]).to_bytes(3, "little"): one for at, one in streams.items() if at >= _FIRST_TAG},
        lines[: dictionary.ends.max()].tobytes(),
    )


@leaf
def _put(streams: _Streams, series: int, byte: int) -> None:
    if len(streams.out):
        streams.out[np.uint64(streams.at[series])] = byte & 255
    streams.at[series] += 1


@leaf
def _put_all(streams: _Streams, series: int, data: Bytes, start: int, end: int) -> None:
    if len(streams.out):
        put_bytes(streams.out, streams.at[series], data, start, end)
    streams.at[series] += end - start


@leaf
def _put_number(streams: _Streams, series: int, value: int) -> None:
    """As ITF-8: leading ones in the first byte count the bytes that follow, and a fifth byte has only four bits."""
    value &= 0xFFFFFFFF
    extra = long(value >= 1 << 7) + long(value >= 1 << 14) + long(value >= 1 << 21) + long(value >= 1 << 28)
    if extra == 4:
        value = value >> 4 << 8 | value & 15
    value |= (0xFF00 >> extra & 255) << 8 * extra
    for i in range(extra, -1, -1):
        _put(streams, series, value >> 8 * i)


@leaf
def _put_bases(streams: _Streams, series: int, data: Bytes, record: int, start: int, end: int) -> None:
    sequence, length = sequence_at(data, record), load_u32(data, record + layout.LENGTH_AT)
    for position in range(start, end):
        _put(streams, series, base_at(data, sequence, position) if length else _UNKNOWN)


@leaf
def _put_feature(streams: _Streams, code: int, position: int, previous: int) -> int:
    """Begin a difference from the reference. Returns its 1-based position, from which the next one's counts."""
    _put(streams, FC, code)
    _put_number(streams, FP, position + 1 - previous)
    return position + 1


@leaf
def _put_substitutions(streams: _Streams, reads: Reads, record: int, run: tuple[int, int, int], previous: int) -> int:
    """`run` is where aligned bases start in the read and under it, and how many there are."""
    data, (position, under, count) = reads.data, run
    sequence, length = (
        sequence_at(data, reads.offsets[record]),
        load_u32(data, reads.offsets[record] + layout.LENGTH_AT),
    )
    origin = reads.origin[record] + under
    for i in range(count):
        base, letter = base_at(data, sequence, position + i), load_u8(reads.reference, origin + i)
        if base == letter:
            continue
        own, theirs = _BASE_NUMBERS[np.uint64(base)], _BASE_NUMBERS[np.uint64(letter)]
        if min(own, theirs) >= 0:
            previous = _put_feature(streams, _SUBSTITUTION, position + i, previous)
            _put(streams, BS, own - (own > theirs))
        else:
            previous = _put_feature(streams, _BASE, position + i, previous)
            _put(streams, BA, base)
            _put(streams, QS, load_u8(data, sequence + (length + 1) // 2 + position + i))
    return previous


@leaf
def _put_alignment(streams: _Streams, reads: Reads, record: int) -> None:
    data, at = reads.data, reads.offsets[record]
    sequence, has_bases = sequence_at(data, at), load_u32(data, at + layout.LENGTH_AT) > 0
    position = under = previous = long(0)
    before = streams.at[FC]
    for cigar in range(sequence - 4 * load_u16(data, at + layout.CIGAR_COUNT_AT), sequence, 4):
        operation, count = load_u8(data, cigar) & 15, load_u32(data, cigar) >> 4
        if operation == INSERTION or operation == SOFT_CLIP:
            previous = _put_feature(streams, _FEATURES[operation], position, previous)
            _put_bases(streams, IN if operation == INSERTION else SC, data, at, position, position + count)
            _put(streams, IN if operation == INSERTION else SC, long(0))
        elif DELETION <= operation <= PADDING:
            previous = _put_feature(streams, _FEATURES[operation], position, previous)
            series = DL if operation == DELETION else RS if operation == SKIP else HC if operation == HARD_CLIP else PD
            _put_number(streams, series, count)
        elif has_bases and reads.origin[record] >= 0:
            previous = _put_substitutions(streams, reads, record, (position, under, count), previous)
        elif has_bases and count:
            previous = _put_feature(streams, _BASES, position, previous)
            _put_number(streams, BB, count)
            _put_bases(streams, BB, data, at, position, position + count)
        position += count * (CONSUMES_READ >> operation & 1)
        under += count * (CONSUMES_REFERENCE >> operation & 1)
    _put_number(streams, FN, streams.at[FC] - before)
    _put_number(streams, MQ, load_u8(data, at + layout.MAPQ_AT))


@leaf
def _length_by_cigar(data: Bytes, record: int) -> int:
    """Negative if an operation is unknown."""
    sequence, length = sequence_at(data, record), 0
    for cigar in range(sequence - 4 * load_u16(data, record + layout.CIGAR_COUNT_AT), sequence, 4):
        if load_u8(data, cigar) & 15 > DIFFERENT:
            return -1
        length += (load_u32(data, cigar) >> 4) * (CONSUMES_READ >> (load_u8(data, cigar) & 15) & 1)
    return length


@leaf
def _line_number(dictionary: _Dictionary, start: int, end: int) -> int:
    """The number of the list of tags in lines[start:end], which lies after the known ones and joins them if new."""
    lines, ends, number = dictionary.lines, dictionary.ends, 0
    while ends[number + 1]:
        same = ends[number + 1] - ends[number] == end - start
        for i in range(end - start if same else 0):
            same &= lines[np.uint64(ends[number] + i)] == lines[np.uint64(start + i)]
        if same:
            return number
        number += 1
    ends[number + 1] = end
    return number


@leaf
def _put_tags(streams: _Streams, reads: Reads, record: int, omitted: Omissions, dictionary: _Dictionary) -> int:
    """Returns a fault, or 0."""
    data, known = reads.data, 0
    at, end = tags_at(data, reads.offsets[record]), reads.offsets[record + 1]
    while dictionary.ends[known + 1]:
        known += 1
    line = line_end = dictionary.ends[known]
    while at < end:
        tag, at = at, tag_end(data, at, end)
        if at > end or not (load_u8(data, tag) and load_u8(data, tag + 1)):
            return 2
        if (tag == omitted.tags[record, 0]) | (tag == omitted.tags[record, 1]) | (tag == omitted.tags[record, 2]):
            continue
        key, kind, number = load_u32(data, tag) & 0xFFFFFF, load_u8(data, tag + 2), 0
        while dictionary.keys[number] and dictionary.keys[number] != key:
            number += 1
        if number == MAX_TAGS:
            return 3
        dictionary.keys[number] = key
        line_end = put_bytes(dictionary.lines, line_end, data, tag, tag + 3)
        if kind == _ARRAY:
            _put_number(streams, _FIRST_TAG + number, at - tag - 3)
        _put_all(streams, _FIRST_TAG + number, data, tag + 3, at)
        if (kind == _STRING) | (kind == _HEX):
            if find_byte(data, long(TEXT_TAG_END), tag + 3, at) < at:
                return 2
            _put(streams, _FIRST_TAG + number, long(TEXT_TAG_END))
    dictionary.lines[line_end] = 0
    _put_number(streams, TL, _line_number(dictionary, line, line_end + 1))
    return 0


@leaf_kernel
def _split(
    reads: Reads, omitted: Omissions, origin: int, dictionary: _Dictionary, streams: _Streams
) -> tuple[int, int]:
    """Returns a record and what is wrong with it, or a fault of 0."""
    data, previous = reads.data, origin
    for record in range(len(reads.end)):
        at, mate = reads.offsets[record], omitted.mate[record]
        flag, length = load_u16(data, at + layout.FLAG_AT) & 0xFFF, load_u32(data, at + layout.LENGTH_AT)
        contig, start = load_i32(data, at + layout.CONTIG_AT), load_i32(data, at + layout.START_AT)
        if min(contig, start) < 0 or (length and not load_u16(data, at + layout.CIGAR_COUNT_AT)):
            flag |= UNMAPPED  # CRAM keeps a mapped read's bases only as an alignment.
        stated = length if flag & UNMAPPED else _length_by_cigar(data, at)
        if stated != length and (length or not 0 <= stated <= _LONGEST_WITHOUT_BASES):
            return record, 1
        name, name_end = at + layout.NAME_AT, at + layout.NAME_AT + load_u8(data, at + layout.NAME_LENGTH_AT)
        if find_byte(data, long(0), name, name_end) != name_end - 1:
            return record, 4

        _put_number(streams, BF, flag)
        linking = _IS_DETACHED if mate == DETACHED else _MATE_FOLLOWS * (mate >= 0)
        _put_number(streams, CF, linking | (_HAS_QUALITIES if length else _NO_BASES))
        if origin < 0:
            _put_number(streams, RI, contig)
        _put_number(streams, RL, stated)
        _put_number(streams, AP, start - previous)
        previous = start if origin >= 0 else previous
        _put_number(streams, RG, omitted.group[record])
        _put_all(streams, RN, data, name, name_end)
        if mate == DETACHED:
            _put_number(streams, MF, flag >> 5 & 1 | flag >> 2 & 2)
            _put_number(streams, NS, load_i32(data, at + layout.MATE_CONTIG_AT))
            _put_number(streams, NP, load_i32(data, at + layout.MATE_START_AT) + 1)
            _put_number(streams, TS, load_i32(data, at + layout.TEMPLATE_LENGTH_AT))
        elif mate >= 0:
            _put_number(streams, NF, mate - record - 1)
        fault = _put_tags(streams, reads, record, omitted, dictionary)
        if fault:
            return record, fault
        if flag & UNMAPPED:
            _put_bases(streams, BA, data, at, long(0), length)
        else:
            _put_alignment(streams, reads, record)
        _put_all(streams, QS, data, tags_at(data, at) - length, tags_at(data, at))
    return 0, 0
