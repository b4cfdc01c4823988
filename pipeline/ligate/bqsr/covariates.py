"""The covariates of a base, shared by counting and applying.

Tables have a row for each quality. A context's column is its bases as a number in base 4, oldest first, and one more
column takes the bases that have none. A cycle's column is `2 * (cycle - 1)`, plus 1 for the second read of a pair.
"""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from ligate.bqsr.options import MAX_QUALITY, BqsrOptions
from ligate.reads.batch import ReadBatch, gather_ranges
from ligate.reads.flags import PAIRED, REVERSE, SECOND_OF_PAIR
from ligate_fs.errors import InputError
from ligate_sink.formats.arrays import Bytes
from ligate_sink.formats.bam.header import BamHeader
from ligate_sink.formats.bam.layout import load_u8, load_u32, tag_end
from ligate_sink.jit.kernels import kernel, leaf

QUALITIES = MAX_QUALITY + 1
# Widens an argument, so that each routine is compiled for one type only.
wide = cast(Callable[[Any], int], np.int64)
_ORIGINAL_QUALITIES = int.from_bytes(b"OQZ", "little")
_UNKNOWN = 1 << 16
_MARGIN = 8  # Digits kept before a read's first base and after its last: more than any context has.


def _digit_pairs() -> NDArray[np.uint32]:
    """By strand and packed byte: its two bases as they were sequenced."""
    digits = np.full((2, 16), _UNKNOWN, np.uint32)
    digits[0, [1, 2, 4, 8]] = digits[1, [8, 4, 2, 1]] = range(4)
    return np.stack([digits.repeat(16, axis=1), np.tile(digits, 16)], axis=2)


_DIGIT_PAIRS = _digit_pairs()


class Cells(NamedTuple):
    """For each base of one read, its place in a flattened table by context, and in one by cycle."""

    by_context: NDArray[np.uint32]
    by_cycle: NDArray[np.uint32]
    digits: NDArray[np.uint32]
    context_size: int
    low_quality: int
    cycles: int  # The width of the table by cycle. Its last column serves any later cycle too.

    @classmethod
    def allocate(cls, batch: ReadBatch, options: BqsrOptions, cycles: int) -> "Cells":
        by_context, by_cycle, digits = np.empty((3, batch.length.max(initial=0) + 2 * _MARGIN + 1), np.uint32)
        return cls(by_context, by_cycle, digits, options.context_size, options.low_quality_tail, cycles)


def group_keys(header: BamHeader) -> list[str]:
    """What each read group is called in a table. Groups that share a platform unit are pooled."""
    keys = (group.get("PU", "").strip() or group["ID"].strip() or "-" for group in header.read_groups)
    # A table is UTF-8 text in padded columns, which keeps neither other bytes nor blanks around a name.
    return [key.encode(errors="surrogateescape").decode(errors="replace") for key in keys]


def context_names(size: int) -> list[str]:
    return ["".join(bases) for bases in itertools.product("ACGT", repeat=size)]


def cycle_column(cycle: int) -> int:
    return 2 * (abs(cycle) - 1) + (cycle < 0)


def column_cycle(column: int) -> int:
    return (column // 2 + 1) * (-1 if column % 2 else 1)


def too_long(batch: ReadBatch, read: int, maximum_cycle: int) -> InputError:
    return InputError(
        f"Read {batch.name(read)} has {batch.length[read]:,} bases, but the recalibration table ends at cycle "
        f"{maximum_cycle}: make the table with a larger --maximum-cycle-value"
    )


@leaf
def find_cells(
    data: Bytes, seq_at: int, qual_at: int, first: int, last: int, flag: int, slot: int, cells: Cells
) -> None:
    """Fill in the bases first:last, for the tables' read group `slot`. Poor tails count as unknown bases.

    The loops are kept apart, and to 32 bits, so that they are vectorised.
    """
    by_context, by_cycle, digits, size, low_quality, cycles = cells
    low, high, strand = first, last, 1 if flag & REVERSE else 0
    while low < high and load_u8(data, qual_at + low) <= low_quality:
        low += 1
    while low < high and load_u8(data, qual_at + high - 1) <= low_quality:
        high -= 1
    for pair in range(low >> 1, (high + 1) >> 1):
        packed, at = data[np.uint64(seq_at + pair)], _MARGIN + 2 * pair
        left, right = _DIGIT_PAIRS[strand, packed, 0], _DIGIT_PAIRS[strand, packed, 1]
        digits[np.uint64(at)], digits[np.uint64(at + 1)] = left, right
    for base in range(first - size + 1, low):
        digits[np.uint64(_MARGIN + base)] = _UNKNOWN
    for base in range(high, last + size - 1):
        digits[np.uint64(_MARGIN + base)] = _UNKNOWN

    for base in range(first, last):
        by_context[np.uint64(base)] = digits[np.uint64(_MARGIN + base)]
    for back in range(1, size):
        earlier, shift = _MARGIN + (back if strand else -back), np.uint32(2 * back & 31)
        for base in range(first, last):
            by_context[np.uint64(base)] += digits[np.uint64(earlier + base)] << shift

    second = 1 if flag & PAIRED and flag & SECOND_OF_PAIR else 0
    origin, stride = (2 * last - 2 + second, -2) if strand else (second - 2 * first, 2)
    none, last_cycle = np.uint32(1 << (2 * size)), np.uint32(cycles - 1)
    for base in range(first, last):
        here = np.uint64(base)
        row = slot * QUALITIES + min(data[np.uint64(qual_at + base)], np.uint8(MAX_QUALITY))
        by_context[here] = row * (none + 1) + min(by_context[here], none)
        by_cycle[here] = row * cycles + min(np.uint32(origin + stride * base), last_cycle)


@leaf
def find_tag(data: Bytes, tags_at: int, record_at: int, name_and_type: int) -> int:
    """Where the value of a tag starts, or -1."""
    end = record_at + 4 + load_u32(data, record_at)
    while tags_at + 4 <= end:
        if load_u32(data, tags_at) & 0xFFFFFF == name_and_type:
            return tags_at + 3
        tags_at = tag_end(data, tags_at, end)
    return -1


def restore_original_qualities(batch: ReadBatch) -> None:
    """Overwrite the qualities of each read that has an OQ tag."""
    found, sizes = _original_qualities(batch)
    if len(wrong := np.flatnonzero((sizes > 0) & (sizes != batch.length))):
        read = int(wrong[0])
        raise InputError(f"Read {batch.name(read)} has {batch.length[read]} bases but {sizes[read]} qualities in OQ")
    _copy_qualities(batch.data, found, sizes, batch.qual_at)


def original_quality_tags(batch: ReadBatch) -> tuple[Bytes, NDArray[np.int64]]:
    """The qualities as OQ tags, end to end, for the reads that lack one; and each read's share of those bytes."""
    wanted = (_original_qualities(batch)[0] < 0) & (batch.length > 0)
    wanted[wanted] = batch.data[batch.qual_at[wanted]] != 255
    lengths = batch.length[wanted].astype(np.int64)
    text = np.minimum(gather_ranges(batch.data, batch.qual_at[wanted], lengths), MAX_QUALITY) + np.uint8(33)
    ends = np.cumsum(lengths)
    places = np.stack([ends - lengths] * 3 + [ends], axis=1).ravel()
    tags = np.insert(text, places, np.tile(np.frombuffer(b"OQZ\0", np.uint8), len(lengths)))
    return tags, np.where(wanted, batch.length.astype(np.int64) + 4, 0)


def _original_qualities(batch: ReadBatch) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    found, sizes = np.empty(batch.count, np.int64), np.zeros(batch.count, np.int64)
    _find_original_qualities(batch.data, batch.record_at, batch.qual_at + batch.length, found, sizes)
    return found, sizes


@kernel
def _find_original_qualities(
    data: Bytes,
    record_at: NDArray[np.int64],
    tags_at: NDArray[np.int64],
    found: NDArray[np.int64],
    sizes: NDArray[np.int64],
) -> None:
    for read in range(len(found)):
        at = found[read] = find_tag(data, tags_at[read], record_at[read], _ORIGINAL_QUALITIES)
        if at >= 0:
            sizes[read] = tag_end(data, at - 3, record_at[read] + 4 + load_u32(data, record_at[read])) - at - 1


@kernel
def _copy_qualities(data: Bytes, text_at: NDArray[np.int64], sizes: NDArray[np.int64], to: NDArray[np.int64]) -> None:
    for read in range(len(sizes)):
        for base in range(sizes[read]):
            data[to[read] + base] = max(load_u8(data, text_at[read] + base) - 33, 0)
