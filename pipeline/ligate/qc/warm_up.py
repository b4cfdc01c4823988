"""Compiling the kernels of quality control ahead of the work."""

import numpy as np

from ligate.qc.alignment import _count
from ligate.qc.coverage import _add_blocks, _count_depths, _trim_mates
from ligate.reads.batch import ReadBatch


def warm_up() -> None:
    batch, none, one, table = (
        ReadBatch.empty(),
        np.empty(0, np.int64),
        np.zeros(1, np.int64),
        np.empty((0, 4), np.int64),
    )
    _count(batch, none, batch.data, 0, table, table, table)
    _add_blocks(batch, none, none, table, 0)
    _trim_mates(table, none, table)
    _count_depths(one, none, none, none, one)
