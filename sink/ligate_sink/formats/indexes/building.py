"""Making an index from a batch of sorted records, and one index from those of consecutive batches, parts or shards."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ligate_sink.formats.arrays import Offsets, run_starts
from ligate_sink.formats.indexes.model import CONTIG_SHIFT, HEIGHT_SHIFT, MAX_HEIGHT, WINDOW_SHIFT, Index

EMPTY = Index(np.empty((0, 3), np.int64), np.empty((0, 2), np.int64), np.empty((0, 5), np.int64))
_BIN_SPANS = 1 << 3 * np.arange(MAX_HEIGHT)


def build_index(
    contig: Offsets, start: Offsets, end: Offsets, mapped: NDArray[np.bool_], offsets: Offsets, names: Sequence[str]
) -> Index:
    """Index sorted records, of which record i lies at the virtual offsets offsets[i]:offsets[i + 1].

    Unplaced records, with contig -1, come last.
    """
    placed = int(np.count_nonzero(contig >= 0))
    unplaced = len(contig) - placed
    contig = contig[:placed]
    first = np.maximum(start[:placed], 0) >> WINDOW_SHIFT
    last = np.maximum(end[:placed] - 1 >> WINDOW_SHIFT, first)
    base = contig << CONTIG_SHIFT

    keys = base | first
    wide = np.flatnonzero(first != last)
    height = np.searchsorted(_BIN_SPANS, first[wide] ^ last[wide], side="right")
    keys[wide] = base[wide] | height << HEIGHT_SHIFT | first[wide] >> 3 * height
    bins = _runs(keys, offsets)

    furthest = np.maximum.accumulate(base | last)
    steps = run_starts(furthest)
    windows = np.column_stack([furthest[steps], offsets[steps]])

    firsts = run_starts(contig)
    counts = np.add.reduceat(mapped[:placed], firsts, dtype=np.int64)
    totals = np.column_stack([_runs(contig, offsets), counts, np.diff(firsts, append=placed) - counts])
    return Index(_join_chunks(bins), windows, totals, tuple(names), unplaced)


def merge_indexes(indexes: Sequence[Index], positions: Sequence[int] | None = None) -> Index:
    """The index of sorted runs of blocks laid end to end, run i having moved on by positions[i] bytes."""
    if not indexes:
        return EMPTY
    if len(indexes) == 1 and not positions:
        return indexes[0]
    shifts = np.array(positions or [0] * len(indexes), np.int64) << 16
    numbers: dict[str, int] = {}
    renumbering = np.array([numbers.setdefault(name, len(numbers)) for index in indexes for name in index.names])
    name_starts = np.cumsum([0, *(len(index.names) for index in indexes)])

    def gather(tables: list[Offsets], offset_columns: slice, contig_shift: int) -> Offsets:
        rows = np.concatenate(tables)
        owner = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
        rows[:, offset_columns] += shifts[owner, None]
        if numbers:
            old = rows[:, 0] >> contig_shift
            rows[:, 0] += renumbering[name_starts[owner] + old] - old << contig_shift
        return rows

    bins = gather([index.bins for index in indexes], slice(1, 3), CONTIG_SHIFT)
    windows = gather([index.windows for index in indexes], slice(1, 2), CONTIG_SHIFT)
    totals = gather([index.totals for index in indexes], slice(1, 3), 0)

    if not totals[:, 3:].sum(axis=1).all():
        totals[:, 3:] = 0  # some shard's index has no counts, so the sums would be wrong
    firsts = run_starts(totals[:, 0])
    totals = np.column_stack(
        [totals[firsts, :2], np.maximum.reduceat(totals[:, 2], firsts), np.add.reduceat(totals[:, 3:], firsts)]
    )
    windows = windows[run_starts(np.maximum.accumulate(windows[:, 0]))]
    return Index(_join_chunks(bins), windows, totals, tuple(numbers), sum(index.unplaced for index in indexes))


def _runs(keys: Offsets, offsets: Offsets) -> Offsets:
    """Rows of (key, begin, end) for each run of records with one key."""
    firsts = run_starts(keys)
    borders = offsets[np.append(firsts, len(keys))]
    return np.column_stack([keys[firsts], borders[:-1], borders[1:]])


def _join_chunks(bins: Offsets) -> Offsets:
    """Sort by bin, and join a bin's chunks that meet in one block. Each bin's chunks arrive in the file's order."""
    bins = bins[np.argsort(bins[:, 0], kind="stable")]
    apart = np.ones(len(bins), np.bool_)
    apart[1:] = (bins[1:, 0] != bins[:-1, 0]) | (bins[1:, 1] >> 16 > bins[:-1, 2] >> 16)
    firsts = np.flatnonzero(apart)
    return np.column_stack([bins[firsts, :2], np.maximum.reduceat(bins[:, 2], firsts)])
