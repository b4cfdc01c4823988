"""Parts: staging one attempt at one partition, indexing it on the way, and checking the receipts."""

import contextlib
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ligate_fs import Job, Piece, find_sources
from ligate_fs.errors import InputError, LigateError
from ligate_fs.stores.settings import StorageOptions
from ligate_sink.formats.arrays import Buffer, Offsets
from ligate_sink.formats.base import Format
from ligate_sink.formats.cram.crai import CramIndex
from ligate_sink.formats.indexes.building import build_index, merge_indexes
from ligate_sink.formats.indexes.model import Index
from ligate_sink.formats.indexes.writing import SBI_GRANULARITY
from ligate_sink.formats.order import Order, Stretch, UnsortedError
from ligate_sink.formats.spans import RecordSpans
from ligate_sink.formats.vcf.header import Undeclared
from ligate_sink.writing.packing import Packing

Inspection = Callable[[Buffer, RecordSpans], None]


class PartError(LigateError):
    """A partition's committed attempt is missing, short or not the only one. Nothing was published."""


@dataclass(frozen=True)
class Part:
    """One attempt's receipt. The data has no header and no EOF marker, and virtual offsets count from its start."""

    number: int
    label: str  # for messages: "partition 3", or a shard's URL
    pieces: tuple[Piece, ...]
    records: int | None  # unknown only for a shard whose own index has no counts
    stretch: Stretch | None  # None if it is empty or has no index
    index: Index | CramIndex | None
    splits: tuple[int, ...]  # virtual offsets of some records, for an sbi
    undeclared: tuple[Undeclared, ...] = ()

    @property
    def size(self) -> int:
        return sum(piece.length for piece in self.pieces)


class Ledger:
    """Gathers a part's counts, order and index from its batches.

    With `ordered` True, unsorted records are an error; with None they only end the indexing; with False there is none.
    """

    def __init__(self, file_format: Format, label: str, ordered: bool | None) -> None:
        self._label = label
        self._strict = ordered
        self._kind = file_format.kind
        self._order = None if ordered is False else Order(file_format.ranks)
        self._indexes: list[Any] = []
        self._splits: list[int] = []
        self._count = 0

    def add(self, records: RecordSpans, located: Offsets | CramIndex) -> None:
        """`located` is `records.offsets` as virtual offsets in the part, or the index of their CRAM containers."""
        if not isinstance(located, CramIndex):
            self._splits += located[-self._count % SBI_GRANULARITY : -1 : SBI_GRANULARITY].tolist()
        self._count += len(records.start)
        if self._order is None or not len(records.start):
            return
        try:
            self._order.add(Stretch.of(records, self._label), self._label)
        except UnsortedError:
            if self._strict:
                raise
            self._order, self._indexes = None, []
            return
        if isinstance(located, CramIndex):
            self._indexes.append(located)
        else:
            names = records.names if self._kind == "VCF" else ()
            self._indexes.append(
                build_index(records.contig, records.start, records.end, records.mapped, located, names)
            )

    def part(self, number: int = 0, pieces: tuple[Piece, ...] = ()) -> Part:
        stretch = self._order.stretch if self._order else None
        merge = CramIndex.merge if self._kind == "CRAM" else merge_indexes
        index = merge(self._indexes) if self._order else None
        return Part(number, self._label, pieces, self._count, stretch, index, tuple(self._splits))


def stage_part(
    job: Job,
    file_format: Format,
    number: int,
    label: str,
    chunks: Iterable[Buffer],
    packing: Packing,
    ordered: bool | None,
    inspect: Inspection | None = None,
) -> Part:
    """Write buffers of whole records. `inspect` is shown each batch first.

    Each attempt has its own key, so no other, however late, can touch what this one's receipt points to.
    """
    ledger = Ledger(file_format, label, ordered)
    size = 0
    with contextlib.ExitStack() as stack:
        writer = None
        for batch in _batches(chunks, packing.batch_bytes):
            data, records = file_format.prepare(batch, label)
            if records.size != len(data):
                raise InputError(
                    f"{label} ends in the middle of a {'line' if file_format.kind == 'VCF' else 'BAM record'}"
                )
            if not records.size:
                continue
            if inspect:
                inspect(data, records)
            data, located = packing.pack(data, records, size, label)
            ledger.add(records, located)
            writer = writer or stack.enter_context(job.create(f"parts/{number:05}-{uuid.uuid4().hex}"))
            writer.write(data)
            size += len(data)
    return ledger.part(number, (writer.piece,) if writer else ())


def one_of_each(parts: Iterable[Part], partitions: int | None, url: str) -> list[Part]:
    """The parts in numeric order, with none missing and none twice."""
    by_number: dict[int, Part] = {}
    for part in filter(None, parts):
        if by_number.setdefault(part.number, part) is not part:
            raise PartError(f"{url} was not written: partition {part.number} was committed twice")
    for number in range(max(partitions or 0, len(by_number))):
        if number not in by_number:
            raise PartError(f"{url} was not written: partition {number} is missing")
    return [by_number[number] for number in range(len(by_number))]


def verify(parts: Sequence[Part], url: str, options: StorageOptions) -> None:
    """Ask the store whether the parts are still as their receipts say."""
    owned = [(part, piece) for part in parts for piece in part.pieces]
    for (part, piece), source in zip(owned, find_sources([piece.url for _, piece in owned], options)):
        if source is None:
            problem = "is missing"
        elif source.size < piece.start + piece.length:
            problem = f"is short: it has {source.size:,} of {piece.start + piece.length:,} bytes"
        elif source.version != piece.version:
            problem = "was changed after it was written"
        else:
            continue
        raise PartError(f"{url} was not written: {part.label} {problem}")


def _batches(chunks: Iterable[Buffer], size: int) -> Iterator[Buffer]:
    """Join small chunks. They are copied at once, since a caller may reuse its buffer."""
    held = bytearray()
    for chunk in chunks:
        data = np.frombuffer(chunk, np.uint8)
        if not held and len(data) >= size // 2:
            yield data
            continue
        held += data.data
        if len(held) >= size:
            yield held
            held = bytearray()
    if held:
        yield held
