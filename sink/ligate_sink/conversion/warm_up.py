"""Compiles the kernels that only users' own records need, in Python or in Spark."""

from ligate_sink.formats.bam import decoding, encoding
from ligate_sink.formats.vcf.checking import Checker
from ligate_sink.formats.vcf.header import VcfHeader
from ligate_sink.formats.vcf.lines import scan_lines


def warm_up() -> None:
    nothing = scan_lines(b"", "")
    Checker(VcfHeader.build([]), "").check(b"", nothing)
    encoding.encode(b"", ())
    decoding.decode(b"", nothing.offsets)
