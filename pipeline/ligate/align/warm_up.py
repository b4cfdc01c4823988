"""Compiling the kernels of alignment ahead of the work."""

from array import array

import numpy as np

from ligate.align.fastq_lanes import FastqLane
from ligate.align.index_server import RawHits
from ligate.align.records import Hits, RecordWriter
from ligate.reads.decoding import Decoder
from ligate_sink.formats.arrays import read_only
from ligate_sink.formats.bam.header import BamHeader


def warm_up() -> None:
    reads = FastqLane((), False, 0, "", 0).parse(b"@r\nA\n+\nI\n", b"")
    none, numbers = array("q"), np.empty(0, np.int64)
    writer = RecordWriter(Decoder(BamHeader("", (), ()), ""), (), read_only(b""), numbers)
    writer.write(reads, Hits.of(RawHits(none, none, none, b""), numbers), b"")
