"""An existing CRAM file: its header, where its containers lie, and its index."""

from collections.abc import Iterator
from dataclasses import dataclass

from ligate_fs import paths
from ligate_fs.errors import InputError
from ligate_fs.stores.settings import StorageOptions
from ligate_sink.formats.bam.header import MAX_TEXT_BYTES, BamHeader
from ligate_sink.formats.cram import containers
from ligate_sink.formats.cram.containers import EOF_CONTAINERS, FIRST_CONTAINER, Container
from ligate_sink.formats.cram.crai import CramIndex
from ligate_sink.formats.cram.format import CramFormat
from ligate_sink.reading.indexes import find_beside, unfit_error
from ligate_sink.reading.sources import Source

_LOOK = 1 << 16


@dataclass(frozen=True)
class CramFile:
    """The containers that hold reads lie at `body:end`."""

    source: Source
    format: CramFormat
    body: int
    end: int

    @classmethod
    def open(cls, source: Source) -> "CramFile":
        name, head = source.url, source.read(0, _LOOK)
        if not head.startswith(containers.MAGIC):
            raise InputError(f"{name} is not a CRAM file")
        first = containers.parse_container(head, FIRST_CONTAINER, head[4], name) if head[FIRST_CONTAINER:] else None
        if first and head[4] not in EOF_CONTAINERS:
            raise InputError(f"{name} is CRAM version {head[4]}; versions 2.1, 3.0 and 3.1 can be read")
        end = source.size - len(EOF_CONTAINERS[head[4]]) if first else 0
        if not first or first.end > end or containers.END_START.to_bytes(3) not in source.read(end, source.size)[:16]:
            raise InputError(f"{name} is truncated: it lacks the container that ends a CRAM file")
        if first.end > MAX_TEXT_BYTES:
            raise InputError(f"{name} has a header longer than the limit of {MAX_TEXT_BYTES >> 20} MiB")
        # Old versions of htsjdk state a length that is short of the header's block.
        opening = head if first.end + _LOOK // 2 < len(head) else source.read(0, first.end + _LOOK // 2)
        text, block_end = containers.parse_header_block(opening, first.body, head[4], name)
        header = BamHeader.from_text(text.decode(errors="surrogateescape"), name)
        return cls(source, CramFormat(header, (head[4], head[5])), max(first.end, block_end), end)

    @property
    def header(self) -> BamHeader:
        return self.format.header

    def containers(self, start: int | None = None, window: int | None = None) -> Iterator[Container]:
        """The containers from the one at byte `start` on, by their headers alone. Offsets are the file's."""
        # In a store, fetching the bodies too costs less than a request for each header.
        window = window or (_LOOK // 4 if paths.is_local(self.source.url) else 8 << 20)
        position = base = self.body if start is None else start
        data = b""
        while position < self.end:
            if (container := self._parse(data, position - base)) is None:
                base, data = position, self.source.read(position, position + window)
                container = self._parse(data, 0)
            if container is None or base + container.end > self.end or container.contig >= len(self.header.contigs):
                raise InputError(f"{self.source.url} is corrupt at byte {position:,}")
            yield container._replace(at=position, body=base + container.body, end=base + container.end)
            position = base + container.end

    def find_index(self, storage_options: StorageOptions = None, url: paths.Url | None = None) -> CramIndex | None:
        """As `indexes.find_index`."""
        file = find_beside(self.source, storage_options, url)
        return self.load_index(file) if file else None

    def load_index(self, file: Source) -> CramIndex:
        """Parse a .crai, and raise UnfitIndexError unless it runs from this file's first container to its last."""
        try:
            index = CramIndex.parse(file.read(0, file.size), file.url)
            if not len(index.rows) and not any(container.reads for container in self.containers()):
                return index
            if len(index.rows) and index.containers.min() == self.body and index.containers.max() < self.end:
                last = next(self.containers(int(index.containers.max()), _LOOK))
                contigs = index.rows[index.containers == last.at, 0]
                if last.end == self.end and (last.contig in contigs or last.contig == containers.SEVERAL_CONTIGS):
                    return index
        except InputError:
            pass
        raise unfit_error(file, self.source)

    def _parse(self, data: bytes, at: int) -> Container | None:
        return containers.parse_container(data, at, self.format.version[0], self.source.url)
