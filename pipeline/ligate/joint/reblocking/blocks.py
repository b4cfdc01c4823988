"""Reference blocks as rows of numbers, and how overlapping ones are merged into wider GQ bands."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ligate.genotyping.genotypes import HIGHEST_GQ, HIGHEST_PL, Indices, Ints
from ligate.joint import fields
from ligate.joint.fields import ABSENT, RecordError, next_column, read_counts
from ligate.joint.merging import MOST_FORMAT_KEYS, parse_format, parse_sample
from ligate_sink.formats.arrays import Bytes, run_starts
from ligate_sink.formats.text import byte_at
from ligate_sink.jit.kernels import kernel

# A block's columns. BASE is the letter at START, or 0 if that is not known. NAME numbers its ID. The PLs come last.
START, END, BASE, NAME, PLOIDY, DEPTH, QUALITY, PLS = range(8)
MOST_PLOIDY = 256
VARIANT = 0  # as a PLOIDY: the row is a variant that is written, and takes its positions from all blocks


class Bands(NamedTuple):
    """Merged blocks. Their DEPTH is the median, and their QUALITY and PLs the lowest."""

    blocks: Indices
    lowest_depth: Indices
    floor: Indices  # the band's lowest GQ


def new_blocks(count: int, ploidy: int) -> Indices:
    return np.full((count, PLS + ploidy + 1), ABSENT)


def stacked(tables: Sequence[Indices]) -> Indices:
    width = max(table.shape[1] for table in tables)
    return np.concatenate(
        [np.pad(each, ((0, 0), (0, width - each.shape[1])), constant_values=ABSENT) for each in tables]
    )


@kernel
def parse_blocks(text: Bytes, line_at: Indices, codes: Indices, blocks: Indices, in_hand: Indices) -> int:
    """Fill in all but START, END and NAME. Returns the highest ploidy: if that does not fit, PLs are left out."""
    slots, values = np.empty(MOST_FORMAT_KEYS, np.int64), np.empty((1, len(codes)), np.int64)
    pls: Ints = np.empty(blocks.shape[1] - PLS, np.int32)
    highest = 0
    for row in range(len(line_at)):
        in_hand[0], at = row, line_at[row]
        for column in range(8):
            if column == 3:
                blocks[row, BASE] = byte_at(text, at)
            at = next_column(text, at)
        keys, at = parse_format(text, at, codes, slots)
        for key in range(len(codes)):
            values[0, key] = ABSENT
        parse_sample(text, at, slots, keys, values, 0, pls)
        ploidy, quality, pl_at = values[0, fields.GT], values[0, fields.GQ], values[0, fields.PL]
        if ploidy > MOST_PLOIDY or (quality == ABSENT and pl_at == ABSENT):
            raise RecordError("has neither GQ nor PL, or a ploidy above 256")
        if pl_at != ABSENT and read_counts(text, pl_at, pls) != ploidy + 1:
            raise RecordError("has too many or too few PLs for its alleles and ploidy")
        blocks[row, PLOIDY], blocks[row, DEPTH], blocks[row, QUALITY] = ploidy, values[0, fields.DP], max(quality, 0)
        for index in range(min(ploidy + 1, len(pls)) if pl_at != ABSENT else 0):
            blocks[row, PLS + index] = pls[index]
        highest = max(highest, ploidy)
    return highest


def visible_pieces(rows: Indices) -> Indices:
    """What is left of each block when later ones cover earlier ones, and variants cover all."""
    edges = np.unique(rows[:, [START, END]])
    first = edges.searchsorted(rows[:, START])
    counts = edges.searchsorted(rows[:, END]) - first
    stretches = np.repeat(first - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
    owner = np.full(len(edges), ABSENT)
    np.maximum.at(owner, stretches, np.repeat(np.where(rows[:, PLOIDY], np.arange(len(rows)), len(rows)), counts))
    runs = run_starts(owner)
    shown = (owner[runs] != ABSENT) & (owner[runs] < len(rows))
    pieces: Indices = rows[owner[runs[shown]]]
    pieces[:, BASE] *= pieces[:, START] == edges[runs[shown]]
    pieces[:, START], pieces[:, END] = edges[runs[shown]], edges[runs[np.flatnonzero(shown) + 1]]
    return pieces


def merge_bands(pieces: Indices, bounds: Indices) -> Bands:
    """Join neighbours of one ploidy whose GQs lie between the same two `bounds`, the first of which is 0."""
    floor = bounds[bounds.searchsorted(np.minimum(pieces[:, QUALITY], HIGHEST_GQ), "right") - 1]
    opens = np.ones(len(pieces), np.bool_)
    opens[1:] = (pieces[1:, START] != pieces[:-1, END]) | (np.diff(floor) != 0) | (np.diff(pieces[:, PLOIDY]) != 0)
    firsts = np.flatnonzero(opens)
    merged = pieces[firsts]
    merged[:, END] = np.maximum.reduceat(pieces[:, END], firsts)
    lowest = np.minimum.reduceat(np.where(pieces[:, DEPTH:] == ABSENT, HIGHEST_PL, pieces[:, DEPTH:]), firsts)
    merged[:, DEPTH:] = np.where(lowest == HIGHEST_PL, ABSENT, lowest)
    lowest_depth = merged[:, DEPTH].copy()

    # Sorted within each band, the depths that are stated come last.
    depths = (np.sort(np.cumsum(opens) << 32 | pieces[:, DEPTH] + 1) & 0xFFFFFFFF) - 1
    stated, ends = np.add.reduceat(depths != ABSENT, firsts, dtype=np.int64), np.append(firsts, len(pieces))[1:]
    middle = ends - 1 - stated // 2, ends - 1 - np.maximum(stated - 1, 0) // 2
    merged[:, DEPTH] = (depths[middle[0]] + depths[middle[1]] + 1) // 2
    return Bands(merged, lowest_depth, floor[firsts])
