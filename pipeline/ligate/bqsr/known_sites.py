"""--known-sites: VCF or BED files of any size, of which a worker reads only what lies under its reads."""

import contextlib
import dataclasses
import functools
import itertools
import logging
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import ligate_fs
from ligate.bqsr.site_blocks import Ranges, SiteBlocks, scan_sites
from ligate.bqsr.site_records import is_bed, parse_sites
from ligate.reference.checks import check_alleles
from ligate.runtime import streams
from ligate.runtime.work import Work
from ligate_fs.errors import InputError
from ligate_fs.stores.settings import StorageOptions
from ligate_sink.formats import contig_names
from ligate_sink.formats.arrays import Offsets, run_starts
from ligate_sink.formats.bam.header import BamHeader
from ligate_sink.formats.bgzf import MAX_BLOCK
from ligate_sink.formats.indexes.model import Index
from ligate_sink.formats.loci import locus_of
from ligate_sink.formats.vcf.header import VcfHeader
from ligate_sink.formats.vcf.records import VcfRecord
from ligate_sink.reading import text
from ligate_sink.reading.blocks import require_eof_marker
from ligate_sink.reading.indexes import UnfitIndexError, find_index
from ligate_sink.reading.reference import Reference
from ligate_sink.reading.sources import InMemory, Prefetched, Source, opened

log = logging.getLogger(__name__)

_SMALL_FILE = 1 << 20  # The driver reads this much in one request, and needs no index.
_TILE_BYTES = 512 << 10
_TILES_KEPT = 24
_SAMPLED_RECORDS = 50
_PEEK = 1 << 16
_REQUESTS_AT_ONCE = 16


@dataclasses.dataclass(frozen=True)
class _IndexedFile:
    """Tasks carry no index, for dbSNP's is several megabytes: each process loads it once."""

    pieces: tuple[ligate_fs.Piece, ...]  # They tell one version of a file from all others.
    source: Source = dataclasses.field(compare=False)
    storage_options: StorageOptions = dataclasses.field(compare=False, repr=False)


@dataclasses.dataclass(frozen=True, eq=False)
class KnownSites:
    """Picklable."""

    contigs: Sequence[str]
    indexed: Sequence[_IndexedFile] = ()
    scanned: Sequence[SiteBlocks] = ()

    def overlapping(self, contig: int, start: int, end: int) -> Iterator[Ranges]:
        """Starts and ends, on the contig, of every site that overlaps this span. Some may repeat, or lie outside."""
        origin = locus_of(contig, 0)
        for blocks in self.scanned:
            for loci, ends in blocks.overlapping(origin + start, origin + end):
                yield loci - origin, ends - origin
        for file in self.indexed:
            yield from _indexed_sites(file, self.contigs[contig], start, end)


def open_known_sites(
    files: Sequence[streams.File], header: BamHeader, work: Work, reference: Reference | None = None
) -> KnownSites:
    """Refuses files made for another genome, as far as their names, lengths and REF bases show it."""
    numbers = {name: number for number, name in enumerate(header.contigs)}
    options, lengths = work.job.storage_options, dict(zip(header.contigs, header.lengths))
    sources = {source.url: source for source in (opened(file, options) for file in files)}.values()
    candidates = [_IndexedFile(tuple(source.pieces()), source, options) for source in sources]
    indexed, scanned = [], []
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
        checked = threads.map(functools.partial(_checked, lengths, reference), sources)
        indexes = threads.map(lambda file: _load_index(file) if file.source.size > _SMALL_FILE else None, candidates)
        for source, index, file in zip(checked, indexes, candidates):
            if index is None:
                blocks, names = scan_sites(source, numbers, work)
                scanned.append(blocks)
            else:
                names = list(index.names)
                indexed.append(file)
            _check_names(source.url, names, lengths)
    return KnownSites(header.contigs, indexed, scanned)


def _checked(lengths: Mapping[str, int], reference: Reference | None, stored: Source) -> Source:
    """The file, in memory if it is small."""
    size, middle = stored.size, stored.size // 2
    source: Source
    if size <= _SMALL_FILE:
        stored = source = InMemory(stored.url, stored.read(0, size))
    else:
        source = Prefetched(stored, [(0, 4 * _PEEK), (middle, middle + 6 * _PEEK), (size - _PEEK, size)])
    kind = text.compression(source)
    if kind == "bgzf":
        require_eof_marker(source)
    if not is_bed(source.url):
        first_records = _check_header(source, lengths)
        if reference is not None:
            check_alleles(reference, source.url, _alleles(first_records, source.url))
            check_alleles(reference, source.url, _alleles(_middle_records(source, kind), source.url))
    return stored


def _check_header(source: Source, lengths: Mapping[str, int]) -> list[str]:
    """Returns the first records."""
    if source.url.lower().endswith(".bcf"):
        raise InputError(f"{source.url}: known sites must be VCF or BED. Convert it with `bcftools view -Oz`")
    lines = (line for line in streams.lines(source, _PEEK) if line.strip())
    head = []
    for line in itertools.takewhile(lambda line: line.startswith("#"), lines):
        head.append(line)
        if line.upper().startswith("#CHROM"):
            break
    else:
        raise InputError(f"{source.url} is not a VCF: it has no #CHROM line. A BED file's name must end in .bed")
    for name, length in VcfHeader("\n".join([*head, ""])).lengths.items():
        if length not in (0, lengths.get(name, length)):
            raise InputError(
                f"{source.url} was made for another reference than the reads: "
                f"{name} has {length:,} bases there and {lengths[name]:,} in the reads"
            )
    return list(itertools.islice(lines, _SAMPLED_RECORDS))


def _middle_records(source: Source, kind: str) -> list[str]:
    """Builds of one genome may start alike, so the first records alone prove little."""
    middle = source.size // 2
    if kind == "gzip" or middle < _PEEK:
        return []
    lines = next(text.split_text(source, middle, middle + _PEEK, kind == "bgzf"), b"")
    return lines.decode(errors="replace").split("\n")[:_SAMPLED_RECORDS]


def _alleles(lines: list[str], url: str) -> list[tuple[str, int, str]]:
    alleles = []
    for line in lines:
        with contextlib.suppress(InputError):  # A faulty line is refused when its sites are read.
            record = VcfRecord.parse(line, url)
            alleles.append((record.contig, record.position - 1, record.ref))
    return alleles


def _check_names(url: str, names: Sequence[str], lengths: Mapping[str, int]) -> None:
    """A few contigs that are named otherwise, such as chrMT for chrM, go unmasked, as in GATK."""
    if not names or not lengths:
        return
    shared = lengths.keys() & names
    twins = {name: twin for name, twin in contig_names.other_spellings(names, lengths).items() if twin not in shared}
    if not shared or sum(lengths[twin] for twin in twins.values()) > sum(lengths[name] for name in shared):
        problem = f"The known sites in {url} are on contigs that the reads do not have."
        raise contig_names.mismatch(problem, "known sites", list(twins) or names, "reads", list(lengths))
    if twins:
        ours, theirs = contig_names.some(list(twins.values())), contig_names.some(list(twins))
        log.warning("The sites on %s in %s are not used: the reads call that %s", theirs, url, ours)


@functools.lru_cache(maxsize=16)
def _load_index(file: _IndexedFile) -> Index | None:
    """None unless the file is BGZF and has an index that fits it."""
    try:
        index = find_index(file.source, file.storage_options)
    except (UnfitIndexError, PermissionError):
        return None
    return index if index and index.names else None


@functools.lru_cache(maxsize=16)
def _tile_edges(file: _IndexedFile) -> tuple[Index, list[int]]:
    """The file is read by tiles of about equal size, so that small contigs share one. Edges are virtual offsets."""
    if (index := _load_index(file)) is None:
        raise InputError(f"The index of {file.source.url} changed during the run")
    starts = np.sort(index.bins[:, 1])
    return index, [*starts[run_starts((starts >> 16) // _TILE_BYTES)].tolist(), int(index.bins[:, 2].max())]


def _indexed_sites(file: _IndexedFile, name: str, start: int, end: int) -> Iterator[Ranges]:
    index, edges = _tile_edges(file)
    chunks = index.chunks(name, start, end)
    tiles = zip(np.searchsorted(edges, chunks[:, 0], "right") - 1, np.searchsorted(edges, chunks[:, 1]))
    origin = locus_of(index.names.index(name), 0) if len(chunks) else 0
    for tile in {tile for first, stop in tiles for tile in range(first, stop)}:
        for bounds in itertools.pairwise(edges[tile : tile + 3]):  # The next one is likely to be needed soon.
            _request_tile(file, *bounds)
        loci, ends, max_end = _load_tile(file, edges[tile], edges[tile + 1])
        near = slice(np.searchsorted(max_end, origin + start, "right"), np.searchsorted(loci, origin + end))
        yield loci[near] - origin, ends[near] - origin


@functools.lru_cache(maxsize=2 * _TILES_KEPT)
def _request_tile(file: _IndexedFile, begin: int, end: int) -> Source:
    return Prefetched(file.source, [(begin >> 16, (end >> 16) + MAX_BLOCK)])


@functools.lru_cache(maxsize=_TILES_KEPT)
def _load_tile(file: _IndexedFile, begin: int, end: int) -> tuple[Offsets, Offsets, Offsets]:
    """Loci here number the contigs as the index does."""
    numbers = {name: number for number, name in enumerate(_tile_edges(file)[0].names)}
    buffers = text.chunk_text(_request_tile(file, begin, end), np.array([[begin, end]]))
    found = [parse_sites(lines, file.source.url, numbers) for lines in itertools.chain([b""], buffers)]
    loci, ends = np.concatenate([sites[:2] for sites in found], axis=1)
    if not all(name in numbers for sites in found for name in sites.names) or (np.diff(loci) < 0).any():
        raise InputError(f"{file.source.url} does not match its index: index it again")
    return loci, ends, np.maximum.accumulate(ends)
