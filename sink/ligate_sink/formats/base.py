"""What the sink asks of a file format. An instance stands for one header."""

from collections.abc import Mapping
from typing import ClassVar, Protocol

from ligate_sink.formats.arrays import Buffer
from ligate_sink.formats.bam.header import BamHeader
from ligate_sink.formats.spans import RecordSpans
from ligate_sink.formats.vcf.header import VcfHeader


class Format(Protocol):
    kind: ClassVar[str]  # "VCF" or "BAM"
    index_kinds: ClassVar[tuple[str, ...]]  # the usual one first
    shard_ending: ClassVar[str]
    default_level: ClassVar[int]

    @property
    def header(self) -> VcfHeader | BamHeader: ...

    @property
    def text(self) -> str:
        """The header as text."""

    @property
    def lengths(self) -> Mapping[str, int]:
        """The header's contigs in order, with 0 for a length that is not stated."""

    @property
    def ranks(self) -> Mapping[str, int]:
        """The order of contigs that an index needs; empty if any order will do."""

    @property
    def claims_order(self) -> bool | None:
        """Whether the records ought to be sorted by position; None if the header does not say."""

    def is_compressed(self, url: str) -> bool:
        """Whether a file of this name is BGZF. Refuses the name of another format."""

    def scan(self, data: Buffer, name: str) -> RecordSpans:
        """Find and check the whole records at the front of `data`."""

    def prepare(self, data: Buffer, name: str) -> tuple[Buffer, RecordSpans]:
        """As `scan`, for data that is to be written: gives the bytes to write too."""
