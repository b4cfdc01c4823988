"""One indexed VCF or BAM from any number of workers, with no record through the driver."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ligate_sink.formats.records import UnsortedError
    from ligate_sink.merging.merge import merge
    from ligate_sink.spark.sources import register
    from ligate_sink.writing.jobs import write_bam, write_vcf
    from ligate_sink.writing.output import BamOutput, VcfOutput, Written

__all__ = ["BamOutput", "UnsortedError", "VcfOutput", "Written", "merge", "register", "write_bam", "write_vcf"]

_HOMES = {
    "BamOutput": "writing.output",
    "UnsortedError": "formats.records",
    "VcfOutput": "writing.output",
    "Written": "writing.output",
    "merge": "merging.merge",
    "register": "spark.sources",
    "write_bam": "writing.jobs",
    "write_vcf": "writing.jobs",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
