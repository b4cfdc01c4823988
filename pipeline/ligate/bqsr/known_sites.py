"""--known-sites: VCF or BED files of any size, of which a worker reads only what lies under its reads."""

import contextlib
import dataclasses
import functools
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import ligate_fs
from ligate.bqsr.site_blocks import SiteBlocks, Spans, scan_sites
from ligate.bqsr.site_records import is_bed, parse_sites
from ligate.intervals.spans import CONTIG_SHIFT
from ligate.reference import contig_names
from ligate.reference.checks import check_alleles
from ligate.reference.fasta import Reference
from ligate.runtime import streams
from ligate_fs.errors import InputError
from ligate_fs.paths import Url
from ligate_fs.stores.settings import StorageOptions
from ligate_sink.formats import bgzf
from ligate_sink.formats.bam.header import BamHeader
from ligate_sink.formats.indexes import Index, find_index
from ligate_sink.reading import text

if TYPE_CHECKING:
    from ligate.runtime.work import Work

_SMALL_FILE = 1 << 20  # The driver reads this much in one request, and needs no index.
_TILE_BYTES = 512 << 10
_SMALLEST_TILE = 1 << 16
_SAMPLED_RECORDS = 50
_PEEK = 1 << 16
_CONTIG_FIELD = re.compile(r"[<,]\s*(ID|length)=([^,>]*)")


@dataclasses.dataclass(frozen=True)
class _IndexedFile:
    """Tasks carry no index, for dbSNP's is several megabytes: each process loads it once."""

    url: str
    version: Any
    tile_bases: int  # It is read a tile at a time: many bases of a sparse file, few of a dense one.
    source: bgzf.Source = dataclasses.field(compare=False)
    storage_options: StorageOptions = dataclasses.field(compare=False, repr=False)


@dataclasses.dataclass(frozen=True, eq=False)
class KnownSites:
    """Picklable."""

    contigs: Sequence[str]
    indexed: Sequence[_IndexedFile] = ()
    scanned: Sequence[SiteBlocks] = ()

    def overlapping(self, contig: int, start: int, end: int) -> Iterator[Spans]:
        """Starts and ends, on the contig, of every site that overlaps this span. Some may repeat, or lie outside."""
        origin = contig << CONTIG_SHIFT
        for blocks in self.scanned:
            for starts, ends in blocks.overlapping(origin + start, origin + end):
                yield starts - origin, ends - origin
        for file in self.indexed:
            for tile in range(start // file.tile_bases, (end - 1) // file.tile_bases + 1):
                yield from _load_tile(file, self.contigs[contig], tile)


def open_known_sites(
    files: Sequence[Url | ligate_fs.Source], header: BamHeader, work: "Work", reference: Reference | None = None
) -> KnownSites:
    """Refuses files made for another genome, as far as their names, lengths and REF bases show it."""
    numbers = {name: number for number, name in enumerate(header.contigs)}
    indexed, scanned = [], []
    sources = [streams.opened(file, work.job.storage_options) for file in files]
    for url, stored in {source.url: source for source in sources}.items():
        small = stored.size <= _SMALL_FILE
        source: bgzf.Source = streams.InMemory(stored.url, stored.read(0, stored.size)) if small else stored
        kind = text.compression(source)
        if kind == "bgzf":
            bgzf.require_end_block(source)
        if not is_bed(url):
            first_records = _check_header(source, dict(zip(header.contigs, header.lengths)))
            if reference is not None:
                check_alleles(reference, url, _alleles(first_records))
                check_alleles(reference, url, _alleles(_middle_records(source, kind)))
        tile_bases = max(_SMALLEST_TILE, sum(header.lengths) * _TILE_BYTES // max(1, source.size))
        file = _IndexedFile(source.url, stored.version, tile_bases, source, work.job.storage_options)
        index = _load_index(file) if kind == "bgzf" and not small else None
        if index is None:
            blocks, names = scan_sites(source, numbers, work)
            scanned += blocks
        else:
            names = list(index.names)
            indexed.append(file)
        _check_names(url, names, header.contigs)
    return KnownSites(header.contigs, indexed, scanned)


def _check_header(source: bgzf.Source, lengths: Mapping[str, int]) -> list[str]:
    """Returns the first records."""
    if source.url.lower().endswith(".bcf"):
        raise InputError(f"{source.url}: known sites must be VCF or BED. Convert it with `bcftools view -Oz`")
    lines = (line for line in streams.lines(source, _PEEK) if line.strip())
    for line in lines:
        if line.upper().startswith("#CHROM"):
            return list(itertools.islice(lines, _SAMPLED_RECORDS))
        if not line.startswith("#"):
            break
        fields = dict(_CONTIG_FIELD.findall(line)) if line.startswith("##contig=") else {}
        name, length = fields.get("ID", ""), fields.get("length", "")
        if name in lengths and length.isdecimal() and int(length[:18]) not in (0, lengths[name]):
            raise InputError(
                f"{source.url} was made for another reference than the reads: "
                f"{name} has {int(length[:18]):,} bases there and {lengths[name]:,} in the reads"
            )
    raise InputError(f"{source.url} is not a VCF: it has no #CHROM line. A BED file's name must end in .bed")


def _middle_records(source: bgzf.Source, kind: str) -> list[str]:
    """Builds of one genome may start alike, so the first records alone prove little."""
    middle = source.size // 2
    if kind == "gzip" or middle < _PEEK:
        return []
    lines = next(text.split_text(source, middle, middle + _PEEK, kind == "bgzf"), b"")
    return lines.decode(errors="replace").split("\n")[:_SAMPLED_RECORDS]


def _alleles(records: list[str]) -> list[tuple[str, int, str]]:
    rows = (record.split("\t", 4) for record in records)
    return [(row[0], int(row[1][:18]) - 1, row[3]) for row in rows if len(row) == 5 and row[1].isdecimal() and row[3]]


def _check_names(url: str, names: Sequence[str], contigs: Sequence[str]) -> None:
    if not names or not contigs:
        return
    without_sites = set(contigs).difference(names)
    misnamed = [name for name, twin in contig_names.other_spellings(names, contigs).items() if twin in without_sites]
    if misnamed or len(without_sites) == len(set(contigs)):
        problem = f"The known sites in {url} are on contigs that the reads do not have."
        raise contig_names.mismatch(problem, "known sites", misnamed or names, "reads", contigs)


@functools.lru_cache(maxsize=16)
def _load_index(file: _IndexedFile) -> Index | None:
    """None unless there is an index that ends exactly where the file does: one made for another file is ignored."""
    with contextlib.suppress(InputError, PermissionError):
        index = find_index(file.source, file.storage_options)
        if index is not None and index.names and index.unplaced_offset is not None:
            after = bgzf.read_inflated(file.source, index.unplaced_offset, read_size=_PEEK)
            last = index.chunks(index.names[-1], max(0, len(index.linear(index.names[-1])) - 1) << index.window_shift)
            if not any(piece.tobytes().strip() for piece in after) and all(_on_contig(file, index.names[-1], last)):
                return index
    return None


def _on_contig(file: _IndexedFile, name: str, chunks: bgzf.Offsets) -> Iterator[bool]:
    return (parse_sites(lines, file.url, {}).names == (name,) for lines in text.chunk_text(file.source, chunks))


@functools.lru_cache(maxsize=24)
def _load_tile(file: _IndexedFile, name: str, tile: int) -> list[Spans]:
    index = _load_index(file)
    if index is None:
        raise InputError(f"The index of {file.url} changed during the run")
    spans = []
    for lines in text.region_text(file.source, index, name, tile * file.tile_bases, (tile + 1) * file.tile_bases):
        sites = parse_sites(lines, file.url, {name: 0})
        if set(sites.names) - {name}:
            raise InputError(f"{file.url} does not match its index, which puts {name} elsewhere: index it again")
        spans.append((sites.starts, sites.ends))
    return spans
