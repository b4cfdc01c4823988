"""Compiles the kernel that interleaves shards."""

from ligate_sink.formats.vcf.header import VcfHeader
from ligate_sink.merging.interleaving import interleaved
from ligate_sink.reading.sources import InMemory


def warm_up() -> None:
    list(interleaved([InMemory("", VcfHeader.build([]).encode() + b"a\t1\t.\tA\tC\t.\t.\t.\n")], {"a": 0}))
