"""The tbi, bai, csi and sbi indexes: reading, querying, building, merging and writing. None of it needs Numba."""

from ligate_sink.formats.indexes.model import Index
from ligate_sink.formats.indexes.reading import find_index, parse_index

__all__ = ["Index", "find_index", "parse_index"]
