"""BAM, as the sink sees it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from ligate_fs.errors import InputError
from ligate_sink.formats.arrays import Buffer
from ligate_sink.formats.bam.header import BamHeader
from ligate_sink.formats.spans import NO_CONTIG, RecordSpans


@dataclass(frozen=True)
class BamFormat:
    header: BamHeader

    kind: ClassVar[str] = "BAM"
    index_kinds: ClassVar[tuple[str, ...]] = ("bai", "csi", "sbi")
    shard_ending: ClassVar[str] = ".bam"
    default_level: ClassVar[int] = 2  # as in GATK: a tenth larger than htslib's default, in a fraction of the time

    @classmethod
    def of(cls, header: Any, name: str = "the header") -> "BamFormat":
        """From a BamHeader, SAM text, a list of its lines, a pysam.AlignmentHeader or the dict that pysam takes."""
        if isinstance(header, BamHeader):
            return cls(header)
        if isinstance(header, Mapping):
            import pysam

            header = pysam.AlignmentHeader.from_dict(dict(header))
        elif isinstance(header, list | tuple):
            header = "\n".join(header)
        text = header.decode(errors="surrogateescape") if isinstance(header, bytes) else str(header)
        parsed = BamHeader.from_text(text.removeprefix("\ufeff"), name)
        if parsed.text.count("\n") != ("\n" + parsed.text).count("\n@"):
            raise InputError(f"{name} is not a SAM header: every line must start with @")
        if len(set(parsed.contigs)) != len(parsed.contigs):
            raise InputError(f"{name} lists a contig twice")
        return cls(parsed)

    @property
    def text(self) -> str:
        """The header as SAM, with @SQ lines even if the file had its contigs only in binary."""
        if self.header.lines("@SQ"):
            return self.header.text
        return self.header.text + "".join(f"@SQ\tSN:{name}\tLN:{length}\n" for name, length in self.lengths.items())

    @property
    def lengths(self) -> Mapping[str, int]:
        return dict(zip(self.header.contigs, self.header.lengths))

    @property
    def ranks(self) -> Mapping[str, int]:
        return {contig: rank for rank, contig in enumerate((*self.header.contigs, NO_CONTIG))}

    @property
    def claims_order(self) -> bool | None:
        return {"coordinate": True, "queryname": False, "unsorted": False}.get(self.header.sort_order)

    def is_compressed(self, url: str) -> bool:
        if url.lower().endswith((".sam", ".cram", ".vcf", ".bcf", ".gz", ".bgz")):
            raise InputError(f"{url} is no name for a BAM: end it in .bam")
        return True

    def scan(self, data: Buffer, name: str) -> RecordSpans:
        from ligate_sink.formats.bam.spans import scan_spans

        return scan_spans(data, self.header.contigs, name)

    def prepare(self, data: Buffer, name: str) -> tuple[Buffer, RecordSpans]:
        return data, self.scan(data, name)
