"""The tbi, bai, csi and sbi indexes: parsing, querying, building, merging and encoding. None of it needs Numba."""

from ligate_sink.formats.indexes.model import Index  # noqa: F401
from ligate_sink.formats.indexes.parsing import parse_index  # noqa: F401


def find_index(source, storage_options=None):  # type: ignore[no-untyped-def]
    from ligate_sink.reading import indexes

    return indexes.find_index(source, storage_options)
