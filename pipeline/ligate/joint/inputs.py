"""Names, opens and checks the gVCFs, and finds where in each of them given loci lie."""

import contextlib
import dataclasses
import functools
import itertools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

import ligate_fs
from ligate.runtime import tables
from ligate.runtime.work import Work
from ligate_fs import paths
from ligate_fs.errors import InputError
from ligate_fs.paths import Url
from ligate_fs.stores.settings import StorageOptions
from ligate_sink.formats import bgzf
from ligate_sink.formats.arrays import Offsets
from ligate_sink.formats.indexes.building import EMPTY
from ligate_sink.formats.indexes.model import CONTIG_SHIFT, PLACE_MASK, Index
from ligate_sink.formats.loci import PAST_ALL, loci_of
from ligate_sink.formats.side_files import index_urls
from ligate_sink.formats.vcf.format import VcfFormat
from ligate_sink.formats.vcf.header import Definition, VcfHeader
from ligate_sink.formats.vcf.lines import UntidyError
from ligate_sink.formats.vcf.records import parse_records
from ligate_sink.reading.blocks import read_inflated, require_eof_marker
from ligate_sink.reading.indexes import load_index
from ligate_sink.reading.inputs import InputFile
from ligate_sink.reading.sources import Prefetched, Source
from ligate_sink.reading.text import whole_lines
from ligate_sink.writing.packing import Bgzf
from ligate_sink.writing.parts import Ledger, Part, stage_part

MOST_FILES = 20_000

_OPENED_AT_ONCE = 32
_LARGEST_GROUP = 256
_DEFINITIONS = re.compile(r"\n(##(?:ALT|FILTER|FORMAT|INFO)=.*)")

Definitions = dict[tuple[str, str], Definition]  # by kind and ID; the first file's counts


class Named(NamedTuple):
    """A gVCF as the user names it. A sample map gives it a sample's name, and may say where its index is."""

    url: str
    sample: str | None = None
    index_url: str | None = None


class Gvcf(NamedTuple):
    url: str
    samples: tuple[str, ...]
    source: ligate_fs.Source  # the file, or a copy if it has no index and is ordinary gzip or has CRLF
    is_bgzf: bool


class Opened(NamedTuple):
    gvcfs: list[Gvcf]
    definitions: Definitions
    offsets: Offsets  # [file, locus]: the virtual offset to read from, so as to miss nothing that ends after the locus
    first: int  # roughly, the loci of the first and of the last record
    last: int


@dataclasses.dataclass(frozen=True)
class _Found:
    """What a task learns of a file. It is saved for a resumed run, so it holds no source with its credentials."""

    samples: tuple[str, ...]
    is_bgzf: bool
    copy: tuple[ligate_fs.Piece, ...]
    offsets: Offsets
    first: int
    last: int


def name_gvcfs(
    variants: Url | Sequence[Url] | Mapping[str, Url], sample_map: Url | None, storage_options: StorageOptions
) -> list[Named]:
    """Each of `variants` is a gVCF or a `.list` of them. Relative paths start at the working folder, as in GATK."""
    named = []
    if isinstance(variants, Mapping):
        named, variants = [Named(os.fspath(url), sample) for sample, url in variants.items()], ()
    for url in map(str, [variants] if isinstance(variants, str | os.PathLike) else variants):
        if url.startswith("gendb"):
            raise InputError(f"{url} is a GenomicsDB workspace: give the gVCFs that it was made from")
        is_list = paths.shown(url).lower().endswith((".list", ".args"))
        rows = tables.read_list(url, storage_options, ("gvcf", "path", "file")) if is_list else None
        named += [Named(url)] if rows is None else [Named(row.cells[0]) for row in rows]
    rows = iter(()) if sample_map is None else tables.read_table(sample_map, storage_options, _is_mapping)
    for number, row in enumerate(rows):
        cells = [cell for cell in row.cells if cell]
        if number == 0 and not any("." in cell or "/" in cell for cell in cells[1:]) and len(cells) != 1:
            continue  # titles
        if not _is_mapping(row.cells) or not all(row.cells[:2]):
            raise row.error("expected a sample's name, its gVCF and, if you like, that file's index")
        named.append(Named(cells[1], cells[0], *cells[2:]))
    if not 0 < len(named) <= MOST_FILES:
        raise InputError(f"give from 1 to {MOST_FILES:,} gVCFs by -V or --sample-name-map, not {len(named):,}")
    return named


def _is_mapping(cells: list[str]) -> bool:
    return 2 <= sum(map(bool, cells)) <= 3


def open_gvcfs(
    named: Sequence[Named], sources: Sequence[ligate_fs.Source], contigs: Mapping[str, int], loci: Offsets, work: Work
) -> Opened:
    """`contigs` are the reference's, with their lengths."""
    size = min(_LARGEST_GROUP, -(-len(named) // work.workers))
    groups = [list(zip(named[at : at + size], sources[at : at + size])) for at in range(0, len(named), size)]
    task = functools.partial(_open_group, contigs, loci, work.job)
    found: list[_Found] = []
    definitions: Definitions = {}
    for own, lines in work.map("open gVCFs", task, groups):
        found += own
        for definition in filter(None, map(Definition.parse, lines)):
            definitions.setdefault((definition.kind, definition.id), definition)
    gvcfs: list[Gvcf] = []
    holders: dict[str, str] = {}
    for source, each in zip(sources, found):
        read = ligate_fs.open_source(each.copy[0].url, work.job.storage_options) if each.copy else source
        gvcfs.append(Gvcf(source.url, each.samples, read, each.is_bgzf))
        for sample in each.samples:
            if sample in holders:
                raise InputError(f"the sample {sample} is named twice: for {holders[sample]} and for {source.url}")
            holders[sample] = source.url
    offsets = np.stack([each.offsets for each in found])
    return Opened(gvcfs, definitions, offsets, min(each.first for each in found), max(each.last for each in found))


def _open_group(
    contigs: Mapping[str, int], loci: Offsets, job: ligate_fs.Job, group: Sequence[tuple[Named, ligate_fs.Source]]
) -> tuple[list[_Found], list[str]]:
    """Also returns the headers' lines that define a key, a filter or an ALT."""
    beside = [named.index_url or index_urls(named.url)[0] for named, _ in group]
    indexes = ligate_fs.find_sources(beside, job.storage_options)
    numbers = {name: number for number, name in enumerate(contigs)}

    def open_one(named: Named, source: ligate_fs.Source, index: ligate_fs.Source | None) -> tuple[_Found, list[str]]:
        file = _open(source, contigs)
        header, url = file.format.header, source.url
        assert isinstance(header, VcfHeader)
        if named.sample and len(header.samples) > 1:
            raise InputError(f"{url} has {len(header.samples)} samples, so it cannot be named {named.sample}")
        if named.index_url and not index:
            raise InputError(f"{named.index_url}, the index of {url}, does not exist")
        if file.compression == "bgzf" and not index:
            index = ligate_fs.find_sources(index_urls(named.url)[1:], job.storage_options)[0]
        seekable, copy = _index(file, index, job)
        size = copy[0].length if copy else source.size
        samples, is_bgzf = (named.sample,) if named.sample else tuple(header.samples), file.compression == "bgzf"
        found = _Found(samples, is_bgzf or bool(copy), copy, *_seek(seekable, size, numbers, loci, url))
        return found, _DEFINITIONS.findall(header.text)

    # Threads hide a store's round trips. On a disk they would only get in each other's way.
    with ThreadPoolExecutor(_OPENED_AT_ONCE) as threads:
        local = all(paths.is_local(source.url) for _, source in group)
        found, lines = zip(*(map if local else threads.map)(open_one, *zip(*group), indexes))
    return list(found), list(dict.fromkeys(itertools.chain(*lines)))


def _open(source: ligate_fs.Source, contigs: Mapping[str, int]) -> InputFile:
    url, ends = source.url, [(0, 2 * bgzf.MAX_BLOCK), (max(source.size - 2 * bgzf.MAX_BLOCK, 0), source.size)]
    near = Prefetched(source, ends[: 1 + (source.size > ends[0][1])])
    file = InputFile.open(near)
    if not isinstance(file.format, VcfFormat):
        raise InputError(f"{url} holds reads, not a gVCF: call it with -ERC GVCF first")
    if file.compression == "bgzf":
        require_eof_marker(near)
    elif file.compression == "plain" and near.read(source.size - 1, source.size) != b"\n":
        raise InputError(f"{url} is truncated: its last line has no end")
    _check_header(file.format.header, url, contigs)
    _check_first_record(file)
    return file


def _index(file: InputFile, beside: Source | None, job: ligate_fs.Job) -> tuple[Index, tuple[ligate_fs.Piece, ...]]:
    """Also returns the copy that the index is of, if the file itself cannot be read from the middle."""
    if beside and file.compression == "bgzf" and (index := load_index(beside, file.source, file.body, spots=0)).names:
        return index, ()
    if file.compression != "gzip":
        with contextlib.suppress(UntidyError):
            return _build_index(file), ()
    part = stage_part(job, file.format, 0, file.source.url, file.body_lines(), Bgzf(1), True)
    return _index_of(part), part.pieces


def _seek(index: Index, size: int, numbers: Mapping[str, int], loci: Offsets, url: str) -> tuple[Offsets, int, int]:
    """As in `Opened`: the offsets of the loci, and the first and last locus."""
    if unknown := [name for name in index.names if name not in numbers]:
        raise InputError(f"{url} was called on another reference: this one has no contig {unknown[0]}")
    for before, after in itertools.pairwise(index.names):
        if numbers[before] > numbers[after]:
            raise InputError(f"{url} has {before} before {after}, unlike the reference: sort it")
    keys, offsets = index.windows.T
    contig = np.array([numbers[name] for name in index.names], np.int64)[keys >> CONTIG_SHIFT]
    ends = loci_of(contig, np.minimum((keys & PLACE_MASK) + 1 << index.window_shift, 1 << 31))
    first, last = (int(ends[0]) - (1 << index.window_shift), int(ends[-1])) if len(ends) else (PAST_ALL, 0)
    return np.append(offsets, size << 16)[np.searchsorted(ends, loci, "right")], first, last


def _check_header(header: VcfHeader, url: str, contigs: Mapping[str, int]) -> None:
    if not header.samples:
        raise InputError(f"{url} has no sample, so it is not a gVCF")
    if "##INFO=<ID=RAW_MQ," in header.text and "##INFO=<ID=RAW_MQandDP," not in header.text:
        raise InputError(f"{url} has RAW_MQ, as GATK wrote before 4.1, in place of RAW_MQandDP: call the sample again")
    lines = header.text[header.text.find("\n##contig=") : header.text.find("\n", header.text.rfind("\n##contig=") + 1)]
    for name, length in _lengths(lines).items():
        if length and contigs.get(name, length) != length:
            problem = f"its {name} has {length:,} bases, and this one's {contigs[name]:,}"
            raise InputError(f"{url} was called on another reference: {problem}")


@functools.lru_cache(maxsize=4)  # Thousands of files repeat the same thousands of contig lines.
def _lengths(lines: str) -> Mapping[str, int]:
    return VcfHeader(lines).lengths


def _check_first_record(file: InputFile) -> None:
    url = file.source.url
    if file.compression == "bgzf":
        pieces = read_inflated(file.source, file.body, expected_end=0, run_size=1)
        buffers: Iterator[bytes] = whole_lines((piece.tobytes() for piece in pieces), url)
    else:
        buffers = file.body_lines()
    record = next(parse_records((buffer.lstrip().partition(b"\n")[0] for buffer in buffers), url), None)
    if record and "<NON_REF>" not in record.alts:
        raise InputError(f"{url} is not a gVCF, since its first record lacks <NON_REF>: call it with -ERC GVCF")


def _build_index(file: InputFile) -> Index:
    """Plain text gets virtual offsets too, as if each byte were a block."""
    ledger, url = Ledger(file.format, file.source.url, True), file.source.url
    if file.compression == "bgzf":
        for _, records, offsets in file.scan(file.body):
            ledger.add(records, offsets)
    else:
        at = file.header_size
        for buffer in file.body_lines():
            records = file.format.scan(buffer, url)
            ledger.add(records, (at + records.offsets) << 16)
            at += len(buffer)
    return _index_of(ledger.part())


def _index_of(part: Part) -> Index:
    return part.index if isinstance(part.index, Index) else EMPTY
