"""Compiling the kernels of quality control ahead of the work."""

import numpy as np

from ligate.qc.alignment import _Measures, _walk
from ligate.qc.coverage import _aligned_blocks, _without_overlap_of_mates
from ligate.reads.batch import ReadBatch


def warm_up() -> None:
    batch, measures = ReadBatch.empty(), _Measures(*np.empty((len(_Measures._fields), 0), np.int32))
    _walk(batch, np.empty(0, np.int64), batch.data, 0, measures)
    _without_overlap_of_mates(_aligned_blocks(batch))
