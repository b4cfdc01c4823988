"""Compiling the kernels of duplicate marking ahead of the work."""

import numpy as np

from ligate.duplicates.keys import describe
from ligate.duplicates.optical import find_optical, parse_locations
from ligate.duplicates.options import DuplicateOptions
from ligate.reads.batch import ReadBatch


def warm_up() -> None:
    keys = describe(ReadBatch.empty(), DuplicateOptions())
    find_optical(keys.template, parse_locations(keys.name), np.zeros(0, np.bool_), 0)
