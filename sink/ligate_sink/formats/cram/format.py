"""CRAM, as the sink sees it. Its records are handled as raw BAM records until they are packed."""

from dataclasses import dataclass
from typing import ClassVar

from ligate_fs.errors import InputError
from ligate_sink.formats.bam.format import BamFormat


@dataclass(frozen=True)
class CramFormat(BamFormat):
    version: tuple[int, int] = (3, 0)

    kind: ClassVar[str] = "CRAM"
    index_kinds: ClassVar[tuple[str, ...]] = ("crai",)
    shard_ending: ClassVar[str] = ".cram"
    default_level: ClassVar[int] = 5

    def is_compressed(self, url: str) -> bool:
        if url.lower().endswith((".sam", ".bam", ".vcf", ".bcf", ".gz", ".bgz")):
            raise InputError(f"{url} is no name for a CRAM: end it in .cram")
        return True
