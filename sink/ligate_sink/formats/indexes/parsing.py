"""Parsing tbi, bai and csi files, by the tabix, SAM (section 5.2) and CSIv1 specifications."""

import struct
from typing import Any

import numpy as np

from ligate_fs.errors import InputError
from ligate_sink.formats import bgzf
from ligate_sink.formats.arrays import Offsets, run_starts
from ligate_sink.formats.indexes.model import (
    CLASSIC_DEPTH,
    CONTIG_SHIFT,
    HEIGHT_SHIFT,
    MAX_HEIGHT,
    PLACE_MASK,
    WINDOW_SHIFT,
    Index,
    first_bin,
    totals_bin,
)

MAX_INDEX_BYTES = 1 << 30  # inflated; a deep human genome's is under 20 MB
_TABIX_HEADER = struct.Struct("<7i")


def parse_index(data: bytes, name: str) -> Index:
    """Parse a tbi, bai or csi, whichever it is."""
    if bgzf.is_bgzf(data):
        if bgzf.scan(data, name).inflated_size > MAX_INDEX_BYTES:
            raise InputError(f"{name} is too large for an index: the limit is {MAX_INDEX_BYTES:,} bytes")
        data = bgzf.inflate(data, name).tobytes()
    if data[:4] not in (b"TBI\1", b"BAI\1", b"CSI\1"):
        raise InputError(f"{name} is not a tbi, bai or csi index of version 1")
    try:
        return _parse(data)
    except (struct.error, IndexError, ValueError) as error:
        raise InputError(f"{name} is truncated or corrupt: index the file again") from error


def _require(condition: object) -> None:
    if not condition:
        raise ValueError("an impossible value")


def _parse(data: bytes) -> Index:
    shift, depth = WINDOW_SHIFT, CLASSIC_DEPTH
    names: tuple[str, ...] = ()
    is_csi = data[:3] == b"CSI"
    if is_csi:
        shift, depth, extra = struct.unpack_from("<3I", data, 4)
        _require(depth <= MAX_HEIGHT and shift + 3 * depth < 63)
        if extra >= _TABIX_HEADER.size:
            names, _ = _tabix_names(data, 16)
        (contigs,), at = struct.unpack_from("<I", data, 16 + extra), 20 + extra
    else:
        (contigs,), at = struct.unpack_from("<I", data, 4), 8
        if data[:3] == b"TBI":
            names, at = _tabix_names(data, at)
    _require(not names or len(set(names)) == len(names) == contigs)

    words = np.frombuffer(data[at : at + (len(data) - at) // 4 * 4], np.uint32)
    bin_rows, linear_rows, at = _walk(words.data, contigs, is_csi)
    _require(at <= len(words))
    unplaced = int(_longs(words, np.array([at]))[0]) if at + 2 <= len(words) else 0

    head = 4 if is_csi else 2  # words before a bin's chunks
    contig, bin_at = bin_rows.T
    is_totals = words[bin_at] == totals_bin(depth)
    stated_contig, stated_at = contig[is_totals], bin_at[is_totals] + head
    contig, bin_at = contig[~is_totals], bin_at[~is_totals]
    level_starts = np.array([first_bin(level) for level in range(depth + 2)])
    level = np.searchsorted(level_starts, words[bin_at], side="right") - 1
    _require((level <= depth).all())
    height, place = depth - level, words[bin_at] - level_starts[level]

    owner, nth = _expand(words[bin_at + head - 1].astype(np.int64))
    chunk_at = bin_at[owner] + head + 4 * nth
    keys = contig << CONTIG_SHIFT | height << HEIGHT_SHIFT | place
    bins = np.column_stack([keys[owner], _longs(words, chunk_at), _longs(words, chunk_at + 2)])
    _require((bins[:, 1] <= bins[:, 2]).all())
    bins = bins[np.lexsort((bins[:, 1], bins[:, 0]))]

    totals = _totals(bins)
    known = np.isin(stated_contig, totals[:, 0])
    rows = np.searchsorted(totals[:, 0], stated_contig[known])
    totals[rows, 3], totals[rows, 4] = _longs(words, stated_at[known] + 4), _longs(words, stated_at[known] + 6)

    if is_csi:
        windows = _csi_windows(contig, height, place, _longs(words, bin_at + 1))
    else:
        owner, window = _expand(linear_rows[:, 2])
        offsets = _longs(words, linear_rows[owner, 1] + 2 * window)
        windows = np.column_stack([linear_rows[owner, 0] << CONTIG_SHIFT | window, offsets])
    return Index(bins, _tidy_windows(_covering(bins, windows), totals), totals, names, unplaced, shift)


def _tabix_names(data: bytes, at: int) -> tuple[tuple[str, ...], int]:
    length = _TABIX_HEADER.unpack_from(data, at)[-1]
    at += _TABIX_HEADER.size
    _require(0 <= length <= len(data) - at)
    return tuple(data[at : at + length].decode().split("\0")[:-1]), at + length


def _walk(words: memoryview, contigs: int, is_csi: bool) -> tuple[Offsets, Offsets, int]:
    """Rows of (contig, word) for each bin, rows of (contig, word, windows) for each linear index, and the end."""
    head = 4 if is_csi else 2
    bin_counts, bin_at, linear = [], [], []
    at = 0
    for contig in range(contigs):
        bin_counts.append(words[at])
        at += 1
        for _ in range(bin_counts[-1]):
            bin_at.append(at)
            at += head + 4 * words[at + head - 1]
        if not is_csi:
            linear.append((contig, at + 1, words[at]))
            at += 1 + 2 * words[at]
    bins = np.column_stack([np.repeat(np.arange(contigs), np.array(bin_counts, np.int64)), np.array(bin_at, np.int64)])
    return bins, np.array(linear, np.int64).reshape(-1, 3), at


def _longs(words: Any, at: Offsets) -> Offsets:
    values: Offsets = words[at].astype(np.int64) | words[at + 1].astype(np.int64) << 32
    _require((values >= 0).all())
    return values


def _expand(counts: Offsets) -> tuple[Offsets, Offsets]:
    """For groups of these sizes: each member's group, and its place in the group."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]


def _totals(bins: Offsets) -> Offsets:
    firsts = run_starts(bins[:, 0] >> CONTIG_SHIFT)
    totals = np.zeros((len(firsts), 5), np.int64)
    totals[:, 0] = bins[firsts, 0] >> CONTIG_SHIFT
    totals[:, 1] = np.minimum.reduceat(bins[:, 1], firsts)
    totals[:, 2] = np.maximum.reduceat(bins[:, 2], firsts)
    return totals


def _csi_windows(contig: Offsets, height: Offsets, place: Offsets, floors: Offsets) -> Offsets:
    """A csi has no linear index. Each bin states an offset that holds from its first window on."""
    first = contig << CONTIG_SHIFT | place << 3 * height
    order = np.lexsort((floors, first))
    contig, first, floors = contig[order], first[order], floors[order]
    last = first + (1 << 3 * height[order]) - 1
    until = np.maximum.accumulate(last)
    continues = contig[1:] == contig[:-1]
    until[:-1][continues] = first[1:][continues] - 1
    return np.column_stack([until, floors])[until >= first]


def _covering(bins: Offsets, windows: Offsets) -> Offsets:
    """The linear index is optional. A contig that has none is read from its start, as far as its bins go."""
    keys = bins[~np.isin(bins[:, 0] >> CONTIG_SHIFT, windows[:, 0] >> CONTIG_SHIFT), 0]
    past = (keys & PLACE_MASK) + 1 << 3 * (keys >> HEIGHT_SHIFT & 15)
    rows = np.vstack([windows, np.column_stack([keys >> CONTIG_SHIFT << CONTIG_SHIFT | past - 1, np.zeros_like(keys)])])
    return rows[np.argsort(rows[:, 0], kind="stable")]


def _tidy_windows(windows: Offsets, totals: Offsets) -> Offsets:
    """Writers put 0 in unused windows, and repeat values. Keep one row a value, none before the contig's start."""
    windows = windows[np.isin(windows[:, 0] >> CONTIG_SHIFT, totals[:, 0])]
    contig = windows[:, 0] >> CONTIG_SHIFT
    _require(len(run_starts(contig)) == len(totals) and (windows[:, 0] - (contig << CONTIG_SHIFT) <= PLACE_MASK).all())
    own = totals[np.searchsorted(totals[:, 0], contig)]
    _require((windows[:, 1] <= own[:, 2]).all())
    windows[:, 1] = np.maximum(windows[:, 1], own[:, 1])
    keep = np.ones(len(windows), np.bool_)
    keep[:-1] = (windows[1:, 1] != windows[:-1, 1]) | (contig[1:] != contig[:-1])
    return windows[keep]
