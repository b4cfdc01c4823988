"""A VCF that is looked into by position, such as dbSNP. It may be of any size, with an index or without."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

import ligate_fs
from ligate_fs.errors import InputError
from ligate_fs.stores.settings import StorageOptions
from ligate_sink.formats.arrays import Buffer, Offsets
from ligate_sink.formats.contig_names import mismatch
from ligate_sink.formats.indexes.model import Index
from ligate_sink.formats.spans import RecordSpans
from ligate_sink.formats.vcf.format import VcfFormat
from ligate_sink.formats.vcf.lines import scan_text, without_header
from ligate_sink.formats.vcf.records import VcfRecord
from ligate_sink.reading import text
from ligate_sink.reading.indexes import find_index
from ligate_sink.reading.inputs import InputFile
from ligate_sink.reading.sources import InMemory, Source
from ligate_sink.writing.executors import Map

_TILE = 1 << 18  # Records are loaded for so many positions at a time.
_SPLIT_BYTES = 1 << 20
_SPLITS_PER_TASK = 256
_LARGEST_GZIP = 32 << 20

Scanned = tuple[Buffer, RecordSpans]


@dataclasses.dataclass(frozen=True)
class VariantFile:
    """Picklable. Without an index, `splits` has rows of (first byte, start, end) for each contig."""

    pieces: tuple[ligate_fs.Piece, ...]  # They tell one version of a file from all others.
    source: Source = dataclasses.field(compare=False)
    storage_options: StorageOptions = dataclasses.field(compare=False, repr=False)
    is_bgzf: bool
    splits: dict[str, Offsets] | None = dataclasses.field(compare=False)

    @classmethod
    def open(
        cls, url: str, contigs: Sequence[str], storage_options: StorageOptions = None, map_tasks: Map = map
    ) -> "VariantFile":
        """A file with no .tbi or .csi is scanned by `map_tasks`. It is refused if it names none of `contigs`."""
        opened = ligate_fs.open_source(url, storage_options)
        source: Source = opened
        file = InputFile.open(source)
        if not isinstance(file.format, VcfFormat):
            raise InputError(f"{source.url} is not a VCF")
        is_bgzf, splits = file.compression == "bgzf", None
        if index := is_bgzf and find_index(source, storage_options, first_record=file.body):
            names = list(index.names)
        else:
            source = _inflated(source) if file.compression == "gzip" else source
            firsts = range(0, source.size, _SPLIT_BYTES)
            tasks = [firsts[at : at + _SPLITS_PER_TASK] for at in range(0, len(firsts), _SPLITS_PER_TASK)]
            rows: dict[str, list[tuple[int, int, int]]] = {}
            for found in map_tasks(functools.partial(_survey, source, is_bgzf), tasks):
                for name, row in found:
                    rows.setdefault(name, []).append(row)
            names, splits = list(rows), {name: np.array(own) for name, own in rows.items()}
        if names and not set(names) & set(contigs):
            raise mismatch(
                f"{source.url} shares no contig with the reference.", source.url, names, "reference", contigs
            )
        return cls(tuple(opened.pieces()), source, storage_options, is_bgzf, splits)

    def overlapping(self, contig: str, starts: Offsets, ends: Offsets) -> list[VcfRecord]:
        """The records that overlap any of some ranges, which rise and are at most a few tiles long. 0-based."""
        found = []
        tiles = sorted(
            {
                tile
                for start, end in zip(starts.tolist(), ends.tolist())
                for tile in range(start // _TILE, (end - 1) // _TILE + 1)
            }
        )
        for done, tile in zip([-1, *tiles], tiles):
            for lines, spans in _tile(self, contig, tile):
                wanted = ends.searchsorted(spans.start, "right") < starts.searchsorted(spans.end)
                wanted &= (spans.contig == spans.names.index(contig)) & (spans.end > tile * _TILE)
                wanted &= (spans.start >= (done + 1) * _TILE) & (spans.start < (tile + 1) * _TILE)
                for row in np.flatnonzero(wanted).tolist():
                    line = bytes(lines[spans.offsets[row] : spans.offsets[row + 1]])
                    found.append(VcfRecord.parse(line.decode(errors="surrogateescape"), self.source.url))
        return found


def minimal_alleles(record: VcfRecord, trim_start: bool) -> Iterator[tuple[int, str, str]]:
    """POS, REF and ALT for each ALT that is not symbolic, in upper case and without the bases that both end with."""
    for alt in record.alts:
        position, ref, alt = record.position, record.ref.upper(), alt.upper()
        while min(len(ref), len(alt)) > 1 and ref[-1] == alt[-1]:
            ref, alt = ref[:-1], alt[:-1]
        while trim_start and min(len(ref), len(alt)) > 1 and ref[0] == alt[0]:
            position, ref, alt = position + 1, ref[1:], alt[1:]
        if alt.isalpha() or alt == "*":
            yield position, ref, alt


def _inflated(source: Source) -> Source:
    """Plain gzip cannot be entered in the middle, so such a file travels with the tasks."""
    held = bytearray()
    for lines in text.all_text(source):
        held += lines
        if len(held) > _LARGEST_GZIP:
            raise InputError(
                f"{source.url} is compressed with gzip, and holds over {_LARGEST_GZIP >> 20} MiB. Use bgzip"
            )
    return InMemory(source.url, bytes(held))


def _scan(buffers: Iterable[bytes], name: str) -> Iterator[Scanned]:
    return (scan_text(without_header(buffer), name) for buffer in buffers)


def _split(source: Source, is_bgzf: bool, first: int) -> Iterator[bytes]:
    return text.split_text(source, first, min(first + _SPLIT_BYTES, source.size), is_bgzf)


def _survey(source: Source, is_bgzf: bool, firsts: range) -> list[tuple[str, tuple[int, int, int]]]:
    return [
        (name, (first, int(spans.start[spans.contig == number].min()), int(spans.end[spans.contig == number].max())))
        for first in firsts
        for _, spans in _scan(_split(source, is_bgzf, first), source.url)
        for number, name in enumerate(spans.names)
    ]


@functools.lru_cache(maxsize=4)
def _tile(file: VariantFile, contig: str, tile: int) -> list[Scanned]:
    start, end = tile * _TILE, (tile + 1) * _TILE
    if file.splits is None:
        buffers = text.region_text(file.source, _index(file), contig, start, end)
    else:
        firsts, starts, ends = file.splits.get(contig, np.empty((0, 3), np.int64)).T
        near = np.unique(firsts[(starts < end) & (ends > start)]).tolist()
        buffers = (lines for first in near for lines in _split(file.source, file.is_bgzf, first))
    return [scanned for scanned in _scan(buffers, file.source.url) if contig in scanned[1].names]


@functools.lru_cache(maxsize=2)
def _index(file: VariantFile) -> Index:
    """Tasks carry no index, for dbSNP's is several megabytes."""
    if (index := find_index(file.source, file.storage_options)) is None:
        raise InputError(f"The index of {file.source.url} was removed during the run")
    return index
