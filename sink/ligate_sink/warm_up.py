"""Compiles the kernels that every output needs."""

from ligate_sink.formats.bam.spans import scan_spans
from ligate_sink.formats.vcf.lines import scan_lines


def warm_up() -> None:
    scan_lines(b"", "")
    scan_spans(b"", (), "")
