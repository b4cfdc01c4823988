"""VCF and gVCF, as the sink sees them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from ligate_fs.errors import InputError
from ligate_sink.formats.arrays import Buffer
from ligate_sink.formats.spans import RecordSpans
from ligate_sink.formats.vcf.header import VcfHeader


@dataclass(frozen=True)
class VcfFormat:
    header: VcfHeader

    kind: ClassVar[str] = "VCF"
    index_kinds: ClassVar[tuple[str, ...]] = ("tbi", "csi")
    shard_ending: ClassVar[str] = ".vcf.gz"
    default_level: ClassVar[int] = 5

    @classmethod
    def of(cls, header: Any, name: str = "the header") -> "VcfFormat":
        return cls(VcfHeader.of(header, name))

    @property
    def text(self) -> str:
        return self.header.text

    @property
    def lengths(self) -> Mapping[str, int]:
        return self.header.lengths

    @property
    def ranks(self) -> Mapping[str, int]:
        return {}

    @property
    def claims_order(self) -> bool | None:
        return True

    def is_compressed(self, url: str) -> bool:
        if url.lower().endswith((".bam", ".sam", ".cram", ".bcf")):
            raise InputError(f"{url} is no name for a VCF: end it in .vcf.gz or .vcf")
        return url.lower().endswith((".gz", ".bgz", ".bgzf"))

    def scan(self, data: Buffer, name: str) -> RecordSpans:
        from ligate_sink.formats.vcf.lines import scan_lines

        return scan_lines(data, name, len(self.header.columns))

    def prepare(self, data: Buffer, name: str) -> tuple[Buffer, RecordSpans]:
        from ligate_sink.formats.vcf.lines import scan_text

        return scan_text(data, name, len(self.header.columns))
