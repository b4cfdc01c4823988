"""Index files' bytes: tbi, bai and csi from an `Index`, and the splitting index sbi."""

import struct

import numpy as np
from numpy.typing import NDArray

from ligate_sink.formats import bgzf
from ligate_sink.formats.arrays import Offsets, run_starts
from ligate_sink.formats.indexes.model import (
    CLASSIC_DEPTH,
    CONTIG_SHIFT,
    HEIGHT_SHIFT,
    PLACE_MASK,
    WINDOW_SHIFT,
    Index,
    first_bin,
    totals_bin,
)

CLASSIC_LIMIT = 1 << WINDOW_SHIFT + 3 * CLASSIC_DEPTH
SBI_GRANULARITY = 4096
_LEVEL = 1  # the driver compresses the index while the user waits


def encode_tbi(index: Index) -> bytes:
    head = b"TBI\1" + struct.pack("<i", len(index.names)) + _tabix_header(index)
    return bgzf.compress(head + _contigs(index, len(index.names), None), _LEVEL)


def encode_bai(index: Index, contigs: int) -> bytes:
    return b"BAI\1" + struct.pack("<i", contigs) + _contigs(index, contigs, None)


def encode_csi(index: Index, longest: int, contigs: int | None) -> bytes:
    """A csi that is deep enough for the longest contig. `contigs` is a BAM header's count, or None for a VCF."""
    depth = CLASSIC_DEPTH
    while max(longest, index.extent) > 1 << WINDOW_SHIFT + 3 * depth:
        depth += 1
    extra = _tabix_header(index) if contigs is None else b""
    count = len(index.names) if contigs is None else contigs
    head = b"CSI\1" + struct.pack("<3i", WINDOW_SHIFT, depth, len(extra)) + extra + struct.pack("<i", count)
    return bgzf.compress(head + _contigs(index, count, depth), _LEVEL)


def encode_sbi(offsets: Offsets, records: int, end: int) -> bytes:
    """`offsets` are those of some records, the first among them, and `end` is where the EOF marker lies.

    The format's MD5 and UUID are optional, and zero.
    """
    head = struct.pack("<4sq32x3q", b"SBI\1", end + len(bgzf.EOF_BLOCK), records, SBI_GRANULARITY, len(offsets) + 1)
    return head + np.append(offsets, end << 16).astype("<i8").tobytes()


def _tabix_header(index: Index) -> bytes:
    names = b"".join(name.encode() + b"\0" for name in index.names)
    vcf_preset, contig_column, position_column = 2, 1, 2
    return struct.pack("<7i", vcf_preset, contig_column, position_column, 0, ord("#"), 0, len(names)) + names


def _contigs(index: Index, count: int, csi_depth: int | None) -> bytes:
    """What the three formats share: each contig's bins, then its linear index unless this is a csi."""
    words, bin_contigs, bin_words = _bins(index, csi_depth)
    bounds = np.searchsorted(bin_contigs, np.arange(count + 1)).tolist()
    totals = {row[0]: row[1:] for row in index.totals.tolist()}
    out = []
    for contig in range(count):
        if contig not in totals:
            out.append(bytes(4 if csi_depth else 8))
            continue
        low, high = bounds[contig], bounds[contig + 1]
        counted = any(totals[contig][2:])
        out += [struct.pack("<i", high - low + counted), words[bin_words[low] : bin_words[high]].tobytes()]
        if counted:
            number = struct.pack("<I", totals_bin(csi_depth or CLASSIC_DEPTH))
            out += [number, bytes(8 if csi_depth else 0), struct.pack("<i4q", 2, *totals[contig])]
        if not csi_depth:
            linear = index.linear(contig)
            out += [struct.pack("<i", len(linear)), linear.tobytes()]
    return b"".join([*out, struct.pack("<q", index.unplaced)])


def _bins(index: Index, csi_depth: int | None) -> tuple[NDArray[np.uint32], Offsets, Offsets]:
    """All bins as 32-bit words, each bin's contig, and where each bin's words begin (and the last one's end)."""
    depth, head = csi_depth or CLASSIC_DEPTH, 4 if csi_depth else 2
    firsts = run_starts(index.bins[:, 0])
    keys = index.bins[firsts, 0]
    contig, height, place = keys >> CONTIG_SHIFT, keys >> HEIGHT_SHIFT & 15, keys & PLACE_MASK
    sizes = np.diff(firsts, append=len(index.bins))
    bin_words = np.append(0, np.cumsum(head + 4 * sizes))
    words = np.empty(bin_words[-1], np.uint32)

    def put_longs(at: Offsets, values: Offsets) -> None:
        words[at], words[at + 1] = values & 0xFFFFFFFF, values >> 32

    at = bin_words[:-1]
    words[at] = np.array([first_bin(level) for level in range(depth + 1)])[depth - height] + place
    words[at + head - 1] = sizes
    if csi_depth:
        rows = np.searchsorted(index.windows[:, 0], contig << CONTIG_SHIFT | place << 3 * height)
        floors = index.windows[np.minimum(rows, len(index.windows) - 1), 1]
        put_longs(at + 1, np.minimum(floors, index.bins[firsts, 1]))
    chunk_at = np.repeat(at + head - 4 * firsts, sizes) + 4 * np.arange(len(index.bins))
    put_longs(chunk_at, index.bins[:, 1])
    put_longs(chunk_at + 2, index.bins[:, 2])
    return words, contig, bin_words
