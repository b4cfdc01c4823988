"""The parts of the genome that -L and -XL select."""

from ligate.intervals.reading import read_intervals
from ligate.intervals.spans import Intervals

__all__ = ["Intervals", "read_intervals"]
