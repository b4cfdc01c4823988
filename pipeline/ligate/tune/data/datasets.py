"""Data as the tuner holds it: lists of content-addressed batches."""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from blake3 import blake3

from ligate.tune.data.formats import FORMATS, Format

DIGEST_BYTES = 20


class Blob(NamedTuple):
    digest: str
    size: int


class Batch(NamedTuple):
    """Whole records, or a run of bytes that is not in the expected format (then `records` is None)."""

    body: Blob
    header: Blob | None = None  # a tool gets it before each batch; the concatenated output has it once
    records: int | None = None
    closed: bool = True  # False if the last line lacks its end, which is right only in the last batch
    inflated: bool = False  # BAM, held inflated so that it can be cut; it is compressed again on the way out
    starts: Blob | None = None  # where each record starts, for sampling

    @classmethod
    def load(cls, fields: list[Any]) -> "Batch":
        body, header, records, closed, inflated, index = fields
        return cls(Blob(*body), header and Blob(*header), records, closed, inflated, index and Blob(*index))


class Dataset(NamedTuple):
    format: str
    batches: tuple[Batch, ...]
    # Reads that the germline stages take from where they are: their URL, and the digest that stands for them.
    origin: tuple[str, str] | None = None

    @classmethod
    def load(cls, fields: list[Any]) -> "Dataset":
        name, batches, origin = fields
        return cls(name, tuple(map(Batch.load, batches)), origin and tuple(origin))

    @property
    def kind(self) -> Format:
        return FORMATS["bam" if self.inflated else self.format]

    @property
    def header(self) -> Blob | None:
        return next((batch.header for batch in self.batches if batch.header), None)

    @property
    def filled(self) -> list[Batch]:
        return [batch for batch in self.batches if batch.body.size]

    @property
    def content(self) -> list[Blob]:
        """The blobs that make up the data, in order."""
        return [*filter(None, [self.header]), *(batch.body for batch in self.filled)]

    @property
    def inflated(self) -> bool:
        return any(batch.inflated for batch in self.batches)

    @property
    def size(self) -> int:
        return sum(blob.size for blob in self.content)

    @property
    def splittable(self) -> bool:
        return not self.origin and splittable(self.batches, last=True)

    @property
    def records(self) -> int | None:
        return sum(batch.records or 0 for batch in self.batches) if self.splittable else None

    @property
    def digest(self) -> str:
        return self.origin[1] if self.origin else key_of(self.content, self.inflated)


def splittable(batches: Iterable[Batch], *, last: bool) -> bool:
    """Whether each batch holds whole records. `last` says that no data follows them."""
    filled = [batch for batch in batches if batch.body.size]
    closed = all(batch.closed for batch in (filled[:-1] if last else filled))
    return closed and all(batch.records is not None for batch in filled)


def blobs_of(batches: Iterable[Batch]) -> set[Blob]:
    return {blob for batch in batches for blob in (batch.header, batch.body, batch.starts) if blob and blob.size}


def blob_of(data: bytes | bytearray | memoryview) -> Blob:
    return Blob(blake3(data).hexdigest(DIGEST_BYTES), len(data))


def key_of(*things: object) -> str:
    return blob_of(json.dumps(things, sort_keys=True).encode()).digest
