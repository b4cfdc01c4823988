"""Compiling the kernels that read reads ahead of the work."""

import struct

import numpy as np

from ligate.reads.batch import ReadBatch
from ligate.reads.decoding import Decoder
from ligate.reads.ordering import order_ties
from ligate.reads.tags import rewrite_tags
from ligate.reads.validity import fill_equals, spell_out_equals, well_formed
from ligate_sink.formats.bam.header import BamHeader

_UNPLACED_READ = struct.pack("<iiiB5xHiiii2s", 34, -1, -1, 2, 4, 0, -1, -1, 0, b"r")


def warm_up() -> None:
    header = BamHeader("", (), ())
    batch = Decoder(header, "").decode(np.frombuffer(bytearray(2 * _UNPLACED_READ), np.uint8))
    well_formed(batch, header)
    spell_out_equals(batch, header, None)
    fill_equals(ReadBatch.empty(), batch.data)
    order_ties(batch, batch.loci())
    rewrite_tags(batch, [b"DT"])
    ReadBatch.concatenate([batch, batch.take(np.array([1, 0]))])
