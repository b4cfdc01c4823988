"""A CRAM file's two ends and its index."""

import dataclasses
import gzip
import zlib

import ligate_fs
from ligate.reads.files.crai import CramIndex
from ligate_fs.errors import InputError
from ligate_fs.stores.settings import StorageOptions
from ligate_sink.formats.bam.header import BamHeader
from ligate_sink.formats.cram.containers import END_START, FIRST_CONTAINER, _Cursor, parse_container
from ligate_sink.reading.indexes import UnfitIndexError, index_urls
from ligate_sink.reading.sources import Source

_END_SIZES = {2: 30, 3: 38}


@dataclasses.dataclass(frozen=True)
class CramFile:
    source: Source
    header: BamHeader
    opening: bytes  # All that precedes the reads, and
    ending: bytes  # the container that follows them.

    @classmethod
    def open(cls, source: Source) -> "CramFile":
        head = source.read(0, 1 << 16)
        first = parse_container(head, FIRST_CONTAINER, head[4], source.url) if len(head) > FIRST_CONTAINER else None
        if first and head[4] not in _END_SIZES:
            raise InputError(f"{source.url} is CRAM version {head[4]}; versions 2.1, 3.0 and 3.1 can be read")
        ending = source.read(max(source.size - _END_SIZES[head[4]], 0), source.size) if first else b""
        if not first or first.end + len(ending) > source.size or END_START.to_bytes(3) not in ending[:16]:
            raise InputError(f"{source.url} is truncated: it lacks the container that ends a CRAM file")
        cursor = _Cursor(source.read(0, first.end + len(ending)), first.body)
        try:
            method, _, size, _ = cursor.take(2)[0], cursor.itf8(), cursor.itf8(), cursor.itf8()
            data = gzip.decompress(cursor.take(size)) if method else cursor.take(size)
        except (IndexError, OSError, EOFError, zlib.error):
            raise InputError(f"{source.url} is corrupt: its header cannot be read") from None
        text = data[4 : 4 + int.from_bytes(data[:4], "little")].partition(b"\0")[0].decode(errors="surrogateescape")
        return cls(source, BamHeader.from_text(text, source.url), cursor.data[: max(first.end, cursor.at)], ending)

    def find_index(self, given: Source | None, storage_options: StorageOptions) -> CramIndex | None:
        file = given or next(filter(None, ligate_fs.find_sources(index_urls(self.source.url), storage_options)), None)
        if file is None:
            return None
        try:
            index = CramIndex.parse(file.read(0, file.size), file.url)
            if not len(index.rows):
                return None
            first, final = int(index.containers.min()), int(index.containers.max())
            last = parse_container(self.source.read(max(final, 0), final + (1 << 16)), 0, self.opening[4], file.url)
            if last and first == len(self.opening) and final + last.end + len(self.ending) == self.source.size:
                return index
        except InputError:
            pass
        raise UnfitIndexError(f"{file.url} does not fit {self.source.url}")
