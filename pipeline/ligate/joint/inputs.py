"""Opens and checks the gVCFs, and finds where in each of them given loci lie."""

import contextlib
import dataclasses
import functools
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

import ligate_fs
from ligate.joint.lists import Named
from ligate.runtime.work import Work
from ligate_fs import paths
from ligate_fs.errors import InputError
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

_OPENED_AT_ONCE = 32
_LARGEST_GROUP = 128
_END_BYTES = 2 * bgzf.MAX_BLOCK
_DEFINITIONS = re.compile(r"\n(##(?:ALT|FILTER|FORMAT|INFO)=.*)")

Definitions = dict[tuple[str, str], Definition]  # by kind and ID; the first file's counts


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
    ends = [_with_ends(source) for _, source in group]  # All the requests go out at once.
    indexes = [
        index and Prefetched(index, [(0, index.size)]) for index in ligate_fs.find_sources(beside, job.storage_options)
    ]
    numbers = {name: number for number, name in enumerate(contigs)}

    def open_one(named: Named, source: Source, index: Source | None) -> tuple[_Found, list[str]]:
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

    # Threads hide any further round trips. On a disk they would only get in each other's way.
    with ThreadPoolExecutor(_OPENED_AT_ONCE) as threads:
        local = all(paths.is_local(source.url) for _, source in group)
        found, lines = zip(*(map if local else threads.map)(open_one, [named for named, _ in group], ends, indexes))
    return list(found), list(dict.fromkeys(itertools.chain(*lines)))


def _with_ends(source: Source) -> Source:
    """The header, the EOF marker and the records by which an index is checked all lie near a file's ends."""
    head, tail = (0, _END_BYTES), (source.size - _END_BYTES, source.size)
    return Prefetched(source, [head, tail] if source.size > 2 * _END_BYTES else [(0, source.size)])


def _open(source: Source, contigs: Mapping[str, int]) -> InputFile:
    file, url = InputFile.open(source), source.url
    if not isinstance(file.format, VcfFormat):
        raise InputError(f"{url} holds reads, not a gVCF: call it with -ERC GVCF first")
    if file.compression == "bgzf":
        require_eof_marker(source)
    elif file.compression == "plain" and source.read(source.size - 1, source.size) != b"\n":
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
    for line in _DEFINITIONS.findall(header.text):
        if not _is_well_formed(line):
            raise InputError(f"{url} has a malformed header line: {line[:80]!r}")
    if "##INFO=<ID=RAW_MQ," in header.text and "##INFO=<ID=RAW_MQandDP," not in header.text:
        raise InputError(f"{url} has RAW_MQ, as GATK wrote before 4.1, in place of RAW_MQandDP: call the sample again")
    lines = header.text[header.text.find("\n##contig=") : header.text.find("\n", header.text.rfind("\n##contig=") + 1)]
    for name, length in _lengths(lines).items():
        if length and contigs.get(name, length) != length:
            problem = f"its {name} has {length:,} bases, and this one's {contigs[name]:,}"
            raise InputError(f"{url} was called on another reference: {problem}")


@functools.lru_cache(maxsize=1024)
def _is_well_formed(line: str) -> bool:
    """Such a line may be passed on to the output, where it would make the whole file unreadable."""
    if not (definition := Definition.parse(line)):
        return False
    needed = {"Description", "Number", "Type"} if definition.kind in ("INFO", "FORMAT") else {"Description"}
    return needed <= definition.fields.keys()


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
