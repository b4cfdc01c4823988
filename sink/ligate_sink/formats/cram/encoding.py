"""Raw BAM records as CRAM 3.0 containers of one slice each. They depend on nothing but the header and the reference.

Every data series has an external block of its own, packed by whichever of rANS and gzip suits it.
"""

import functools
import hashlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import deflate
import numpy as np
from numpy.typing import NDArray

from ligate_sink.formats.arrays import Buffer, Bytes, Offsets, read_only, run_starts
from ligate_sink.formats.bam.header import BamHeader
from ligate_sink.formats.bam.layout import LENGTH_AT
from ligate_sink.formats.cram import containers, rans
from ligate_sink.formats.cram.containers import NO_CONTIG, SEVERAL_CONTIGS, encode_block, itf8, itf8_array
from ligate_sink.formats.cram.crai import CramIndex, extents
from ligate_sink.formats.cram.omissions import Reads, find_omissions
from ligate_sink.formats.cram.series import SERIES, SUBSTITUTIONS, TEXT_TAG_END, Series, split_records
from ligate_sink.formats.loci import contig_of, loci_of, start_of
from ligate_sink.formats.spans import RecordSpans

_READS_A_SLICE = 10_000  # as in htslib
_BYTES_A_SLICE = 10 << 20
_FEWEST_READS = 1000  # Contigs with fewer share a slice, since each slice costs about a kilobyte.
_WIDEST_SLICE = 1 << 26
_GAP_IN_A_WINDOW = 1 << 12
_MOST_SCATTERED = 500
_EXTERNAL, _HUFFMAN, _LENGTH_THEN_BYTES, _BYTES_THEN_STOP = 1, 3, 4, 5
_VALUE_SIZES = dict(zip(b"AcCsSiIfd", (1, 1, 1, 2, 2, 4, 4, 4, 8)))


@dataclass(frozen=True)
class Encoder:
    header: BamHeader
    letters: Callable[[str, int, int], bytes]  # The reference's bases on a contig, in upper case.
    level: int  # of gzip
    _best_ways: dict[int, tuple[str, int]] = field(default_factory=dict)

    def encode(self, buffer: Buffer, records: RecordSpans, position: int, name: str) -> tuple[bytes, CramIndex]:
        """Containers, and their index if they are stored at byte `position`."""
        data, out, rows = read_only(buffer), bytearray(), []
        loci = loci_of(records.contig, records.start)
        is_sorted = bool((loci[1:] >= loci[:-1]).all())
        for first, last in itertools.pairwise([*_slice_starts(records, is_sorted), len(loci)]):
            own = data[records.offsets[first] : records.offsets[last]]
            container, extents = self._container(own, records.cut(first, last), is_sorted, name)
            rows += [(*extent[:3], position + len(out), *extent[3:]) for extent in extents]
            out += container
        return bytes(out), CramIndex(np.array(rows, np.int64).reshape(-1, 6))

    def _container(
        self, data: Bytes, records: RecordSpans, is_sorted: bool, name: str
    ) -> tuple[bytes, list[tuple[int, ...]]]:
        """The container, and for each contig its index row without the container's offset."""
        contig, count, aligned = int(records.contig[0]), len(records.start), _aligned(records)
        lengths = np.append(self.header.length_array, 0)[records.contig]
        on_one, inside = bool((records.contig == contig).all()), records.end <= lengths
        origin, under, checksum = None, None, bytes(16)
        extent = NO_CONTIG if on_one and contig < 0 else SEVERAL_CONTIGS, 0, 0
        if on_one and is_sorted and records.start[0] >= 0 and inside.all():
            origin = int(records.start[0])
            bases = self.letters(self.header.contigs[contig], origin, int(records.end.max()))
            under = bases, np.where(aligned, records.start - origin, -1)
            extent, checksum = (contig, origin + 1, len(bases)), hashlib.md5(bases, usedforsecurity=False).digest()
        elif inside[aligned].all():  # htslib cannot decode some reads that pass a contig's end against a reference.
            under = self._windows(records, is_sorted)
        bases, origins = under or (b"", np.full(count, -1))
        reads = Reads(data, records.offsets, np.ascontiguousarray(records.end), read_only(bases), origins)
        series = split_records(reads, find_omissions(reads, self._groups), origin, name)
        if extent[0] != SEVERAL_CONTIGS:
            series.data.pop("RI", None)

        streams = {SERIES.index(key) + 1: (key, stream) for key, stream in series.data.items()}
        streams |= {int.from_bytes(key): ("", stream) for key, stream in series.tags.items()}
        blocks = [encode_block(containers.CORE, 0, b"")]
        blocks += [self._external_block(number, *stream) for number, stream in streams.items()]
        head = itf8(*extent, count, 0, len(blocks)) + itf8_array(list(streams)) + itf8(-1) + checksum
        blocks.insert(0, encode_block(containers.SLICE_HEADER, 0, head))
        described = _compression_header(series, origin is not None, bool(under))
        blocks.insert(0, encode_block(containers.COMPRESSION_HEADER, 0, described))
        total_bases = int(data[records.offsets[:-1, None] + np.arange(LENGTH_AT, LENGTH_AT + 4)].view("<u4").sum())
        place = len(blocks[0]), sum(map(len, blocks[1:]))
        container = containers.encode_container(blocks, extent, count, total_bases, [place[0]])
        return container, [(*one, *place) for one in extents(records)]

    @functools.cached_property
    def _groups(self) -> list[str]:
        """Readers number @RG lines differently if an ID is missing or repeated. Then the tag is stored as text."""
        names = [group.get("ID", "") for group in self.header.fields("@RG")]
        return names if all(names) and len(set(names)) == len(names) else []

    def _windows(self, records: RecordSpans, is_sorted: bool) -> tuple[bytes, Offsets] | None:
        """The reference under some reads, and where each starts in that. None if unsorted reads lie all over it."""
        rows = np.flatnonzero(_aligned(records))
        lows, highs = (loci_of(records.contig[rows], edge[rows]) for edge in (records.start, records.end))
        order = np.argsort(lows, kind="stable")
        rows, lows, highs = rows[order], lows[order], np.maximum.accumulate(highs[order])
        opens = lows > np.append(-1 << 32, highs[:-1]) + _GAP_IN_A_WINDOW
        if not is_sorted and np.count_nonzero(opens) > _MOST_SCATTERED:
            return None
        firsts, lasts = lows[opens], highs[np.roll(opens, -1)]
        window, origins = np.cumsum(opens) - 1, np.full(len(records.start), -1)
        origins[rows] = (np.cumsum(lasts - firsts) - lasts)[window] + lows
        spans = zip(contig_of(firsts).tolist(), start_of(firsts).tolist(), start_of(lasts).tolist())
        return b"".join(self.letters(self.header.contigs[contig], *span) for contig, *span in spans), origins

    def _external_block(self, number: int, series: str, data: Bytes) -> bytes:
        """The way that packed a series best is kept for the next slices, unless they have far more of it."""
        way, tried_on = self._best_ways.get(number, ("", 0))
        ways: Sequence[str] = [way]
        if len(data) > 2 * tried_on:  # Gzip never wins on qualities, nor rANS on names, which are most of the bytes.
            ways = {"QS": ("rans0", "rans1"), "RN": ("gzip",)}.get(series, ("gzip", "rans0", "rans1"))
        packed = {
            way: deflate.gzip_compress(data, self.level) if way == "gzip" else rans.compress(data, int(way == "rans1"))
            for way in ways
        }
        way = min(packed, key=lambda one: len(packed[one]))
        self._best_ways[number] = way, len(data) if len(ways) > 1 else tried_on
        if len(packed[way]) >= len(data):
            return encode_block(containers.EXTERNAL, number, data)
        return encode_block(
            containers.EXTERNAL, number, data, containers.GZIP if way == "gzip" else containers.RANS, packed[way]
        )


def _aligned(records: RecordSpans) -> NDArray[np.bool_]:
    return records.mapped & (np.minimum(records.contig, records.start) >= 0)


def _slice_starts(records: RecordSpans, is_sorted: bool) -> Iterator[int]:
    """Slices of even size. Of sorted reads, those on a contig that has many get slices of their own."""
    count = len(records.start)
    runs = np.append(run_starts(records.contig << 8 | records.start // _WIDEST_SLICE + 1) if is_sorted else 0, count)
    is_long = np.diff(runs) >= _FEWEST_READS
    for first, last in itertools.pairwise(runs[np.r_[True, is_long[1:] | is_long[:-1], True]].tolist()):
        size = int(records.offsets[last] - records.offsets[first])
        slices = min(max(round((last - first) / _READS_A_SLICE), size // _BYTES_A_SLICE + 1), last - first)
        yield from (first + (last - first) * number // slices for number in range(slices))


def _compression_header(series: Series, by_difference: bool, referenced: bool) -> bytes:
    preserved = [b"RN\1", b"AP%c" % by_difference, b"RR%c" % referenced, b"SM" + SUBSTITUTIONS]
    preserved.append(b"TD" + _sized(series.tag_lines))
    codings = [key.encode() + _series_coding(key) for key in series.data]
    tags = [itf8(int.from_bytes(key)) + _tag_coding(key) for key in series.tags]
    return b"".join(_sized(itf8(len(entries)) + b"".join(entries)) for entries in (preserved, codings, tags))


def _series_coding(key: str) -> bytes:
    block = itf8(SERIES.index(key) + 1)
    if key in ("RN", "IN", "SC"):
        return _coding(_BYTES_THEN_STOP, b"\0" + block)
    external = _coding(_EXTERNAL, block)
    return _coding(_LENGTH_THEN_BYTES, 2 * external) if key == "BB" else external


def _tag_coding(key: bytes) -> bytes:
    block, kind = itf8(int.from_bytes(key)), key[2]
    if kind in b"ZH":
        return _coding(_BYTES_THEN_STOP, bytes([TEXT_TAG_END]) + block)
    length = external = _coding(_EXTERNAL, block)
    if kind in _VALUE_SIZES:  # A Huffman code with one symbol takes no bits.
        length = _coding(_HUFFMAN, itf8_array([_VALUE_SIZES[kind]]) + itf8_array([0]))
    return _coding(_LENGTH_THEN_BYTES, length + external)


def _coding(kind: int, parameters: bytes) -> bytes:
    return itf8(kind) + _sized(parameters)


def _sized(data: bytes) -> bytes:
    return itf8(len(data)) + data
