"""Compile the kernels of recalibration."""

import numpy as np

from ligate.bqsr.applying import _recalibrate
from ligate.bqsr.counting import _count, _mark_sites
from ligate.bqsr.covariates import Cells
from ligate.bqsr.options import BqsrOptions
from ligate.reads.batch import ReadBatch


def warm_up() -> None:
    batch, numbers, small = ReadBatch.empty(), np.empty(0, np.int64), np.empty(0, np.uint8)
    cells = Cells.allocate(batch, BqsrOptions(), 0)
    _mark_sites(numbers, numbers, small)
    _count(batch, numbers, 0, small, small, 0, np.empty((0, 3), np.int64), small, small, cells, numbers, numbers)
    _recalibrate(batch, numbers, cells, np.empty(0, np.uint16), np.empty(0, np.int8), small)
