"""A reference genome that workers read by byte ranges. Side files are used if they fit, and are never written."""

import functools
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

import ligate_fs
from ligate_fs import paths
from ligate_fs.errors import InputError
from ligate_fs.paths import Url
from ligate_fs.stores.settings import StorageOptions
from ligate_sink.formats import contig_names, fasta
from ligate_sink.formats.fasta import Contig
from ligate_sink.reading.fasta_text import Text, bgzf_text
from ligate_sink.reading.sources import InMemory, Source, full_url, opened
from ligate_sink.reading.text import all_text, compression

if TYPE_CHECKING:
    from ligate_fs import Job

_TITLES_CHECKED_AT_ONCE = 32
_MAX_IN_MEMORY = 1 << 28
_NOT_A_BASE = 0


def _base_table() -> bytes:
    table = bytearray([_NOT_A_BASE]) * 256
    for letter, base in zip(b"ACGTUNRYKMSWBDHVX.-*", b"ACGTT" + b"N" * 15):
        table[letter] = table[ord(chr(letter).lower())] = base
    return bytes(table)


_BASES = _base_table()
_UPPER_CASE = bytes(range(256)).upper()


class Reference:
    """Picklable. `source` is the user's file, and `url` its name in messages."""

    def __init__(self, source: Source, text: Text, contigs: list[Contig], unchecked: set[int]) -> None:
        self.source = source
        self.url = source.url
        self._text = text
        self._contigs = contigs
        self._unchecked = unchecked

    def __reduce__(self) -> tuple[Any, ...]:
        return Reference, (self.source, self._text, self._contigs, self._unchecked)

    @functools.cached_property
    def names(self) -> list[str]:
        return [contig.name for contig in self._contigs]

    @functools.cached_property
    def lengths(self) -> list[int]:
        return [contig.length for contig in self._contigs]

    @functools.cached_property
    def _index(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.names)}

    def __contains__(self, name: str) -> bool:
        return name in self._index

    def length(self, name: str) -> int:
        return self._contig(name).length

    def fetch(self, name: str, start: int, end: int) -> NDArray[np.uint8]:
        """`end - start` ASCII bases out of ACGTN, in a new array. Positions outside the contig are N."""
        bases = np.full(max(0, end - start), ord("N"), np.uint8)
        letters = self._translated(name, start, end, _BASES)
        bases[max(0, -start) :][: len(letters)] = np.frombuffer(letters, np.uint8)
        return bases

    def letters(self, name: str, start: int, end: int) -> bytes:
        """The part of this span that is inside the contig, in upper case and with IUPAC codes kept, as CRAM needs."""
        return self._translated(name, start, end, _UPPER_CASE)

    def _translated(self, name: str, start: int, end: int, table: bytes) -> bytes:
        contig = self._contig(name)
        first, last = max(0, int(start)), min(int(end), contig.length)
        if first >= last:
            return b""
        text = self._text.read(contig.byte_of(first), contig.byte_of(last - 1) + 1)
        letters = text.translate(table, fasta.BLANKS)
        if len(letters) != last - first:
            raise self._stale(name)
        if (bad := letters.find(_NOT_A_BASE)) >= 0:
            letter = text.translate(None, fasta.BLANKS)[bad : bad + 1].decode("latin-1")
            raise InputError(f"{self.url} has {letter!r} at {name}:{first + bad + 1}, which is not a DNA base")
        return letters

    def _contig(self, name: str) -> Contig:
        index = self._index.get(name)
        if index is None:
            problem = f"The reference {self.url} has no contig {name}, but there are reads on it."
            raise contig_names.mismatch(problem, "reads", [name], "reference", self.names)
        for title in self._unchecked & {index, index + 1}:
            if not fasta.title_fits(self._text.read, self._contigs, title, self._text.size):
                raise self._stale(name)
            self._unchecked.discard(title)
        return self._contigs[index]

    def _stale(self, name: str) -> InputError:
        return InputError(f"{self.url}.fai does not describe {name} as it is now: delete it, or run samtools faidx")


def open_reference(
    file: Url | ligate_fs.Source, storage_options: StorageOptions = None, job: "Job | None" = None
) -> Reference:
    """A FASTA with no random access (gzip that is not BGZF, uneven lines) is copied into `job`, else into memory."""
    source = opened(file, storage_options)
    url, kind = source.url, compression(source)
    with ThreadPoolExecutor(_TITLES_CHECKED_AT_ONCE // 2) as requests:
        if kind != "gzip":
            fai = requests.submit(_side_file, paths.with_ending(full_url(source), ".fai"), storage_options)
            text = Text(source, source.size)
            if kind == "bgzf":
                text = bgzf_text(source, _side_file(paths.with_ending(full_url(source), ".gzi"), storage_options))
            if listed := fasta.parse_fai(fai.result()):
                # The titles left out here are checked when their contig is first used.
                titles = {*range(0, len(listed), 1 + len(listed) // _TITLES_CHECKED_AT_ONCE), len(listed)}
                if all(requests.map(functools.partial(_title_fits, text, listed), titles)):
                    return Reference(source, text, listed, set(range(len(listed))) - titles)
                text = bgzf_text(source, None) if kind == "bgzf" else text
            if contigs := fasta.scan(text.chunks(), url):
                return Reference(source, text, contigs, set())
    return _copy_unwrapped(source, storage_options, job)


def _title_fits(text: Text, contigs: list[Contig], index: int) -> bool:
    try:
        return fasta.title_fits(text.read_once, contigs, index, text.size)
    except InputError:  # A stale .gzi. Real damage shows again in the scan that follows.
        return False


def _side_file(url: str, storage_options: StorageOptions) -> bytes:
    try:
        source = ligate_fs.open_source(url, storage_options)
    except (FileNotFoundError, PermissionError):  # Without the right to list, S3 says 403 for a missing key.
        return b""
    return source.read(0, source.size)


def _copy_unwrapped(source: Source, storage_options: StorageOptions, job: "Job | None") -> Reference:
    contigs: list[Contig] = []
    pieces = fasta.unwrapped(all_text(source), source.url, contigs)
    copy: Source
    if job is None:
        data = bytearray()
        for piece in pieces:
            data += piece
            if len(data) > _MAX_IN_MEMORY:
                raise InputError(f"{source.url} cannot be read by ranges: give it even lines and compress with bgzip")
        copy = InMemory(source.url, bytes(data))
    else:
        name = f"reference/{sha256(source.url.encode()).hexdigest()[:16]}.fa"
        with job.create(name) as writer:
            for piece in pieces:
                writer.write(piece)
        copy = ligate_fs.open_source(job.url(name), storage_options)
    return Reference(source, Text(copy, copy.size), contigs, set())
