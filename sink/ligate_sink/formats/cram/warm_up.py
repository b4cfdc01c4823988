"""Compiles the kernels that write CRAM."""

import struct

from ligate_sink.formats.bam.header import BamHeader
from ligate_sink.formats.bam.spans import scan_spans
from ligate_sink.formats.cram.encoding import Encoder

_UNPLACED_READ = struct.pack("<iiiB5xHiiii2s", 34, -1, -1, 2, 4, 0, -1, -1, 0, b"r")


def warm_up() -> None:
    Encoder(BamHeader("", (), ()), lambda *_: b"", 1).encode(_UNPLACED_READ, scan_spans(_UNPLACED_READ, (), ""), 0, "")
