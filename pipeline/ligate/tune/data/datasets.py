"""Data as the tuner holds it: lists of content-addressed parts."""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from blake3 import blake3

from ligate.tune.data.formats import FORMATS, Format

DIGEST_BYTES = 20


class Blob(NamedTuple):
    digest: str
    size: int


class Part(NamedTuple):
    """Whole records, or a run of bytes that is not in the expected format (then `records` is None)."""

    body: Blob
    header: Blob | None = None  # a tool gets it before each part; the joined output has it once
    records: int | None = None
    closed: bool = True  # False if the last line lacks its end, which is right only in the last part
    inflated: bool = False  # BAM, held inflated so that it can be cut; it is compressed again on the way out
    starts: Blob | None = None  # where each record starts, for sampling

    @classmethod
    def load(cls, fields: list[Any]) -> "Part":
        body, header, records, closed, inflated, index = fields
        return cls(Blob(*body), header and Blob(*header), records, closed, inflated, index and Blob(*index))


class Dataset(NamedTuple):
    format: str
    parts: tuple[Part, ...]
    # Reads that the germline stages take from where they are: their URL, and the digest that stands for them.
    origin: tuple[str, str] | None = None

    @classmethod
    def load(cls, fields: list[Any]) -> "Dataset":
        name, parts, origin = fields
        return cls(name, tuple(map(Part.load, parts)), origin and tuple(origin))

    @property
    def kind(self) -> Format:
        return FORMATS["bam" if self.inflated else self.format]

    @property
    def header(self) -> Blob | None:
        return next((part.header for part in self.parts if part.header), None)

    @property
    def filled(self) -> list[Part]:
        return [part for part in self.parts if part.body.size]

    @property
    def content(self) -> list[Blob]:
        """The blobs that make up the data, in order."""
        return [*filter(None, [self.header]), *(part.body for part in self.filled)]

    @property
    def inflated(self) -> bool:
        return any(part.inflated for part in self.parts)

    @property
    def size(self) -> int:
        return sum(blob.size for blob in self.content)

    @property
    def splittable(self) -> bool:
        return not self.origin and splittable(self.parts, last=True)

    @property
    def records(self) -> int | None:
        return sum(part.records or 0 for part in self.parts) if self.splittable else None

    @property
    def digest(self) -> str:
        return self.origin[1] if self.origin else key_of(self.content, self.inflated)


def splittable(parts: Iterable[Part], *, last: bool) -> bool:
    """Whether each part holds whole records. `last` says that no data follows them."""
    filled = [part for part in parts if part.body.size]
    closed = all(part.closed for part in (filled[:-1] if last else filled))
    return closed and all(part.records is not None for part in filled)


def blobs_of(parts: Iterable[Part]) -> set[Blob]:
    return {blob for part in parts for blob in (part.header, part.body, part.starts) if blob and blob.size}


def blob_of(data: bytes | bytearray | memoryview) -> Blob:
    return Blob(blake3(data).hexdigest(DIGEST_BYTES), len(data))


def key_of(*things: object) -> str:
    return blob_of(json.dumps(things, sort_keys=True).encode()).digest
