"""The tables and lists that users save, read from wherever they are. `ligate_sink.formats.delimited` has the rules."""

from collections.abc import Callable, Collection, Iterator, Mapping

from ligate.runtime import streams
from ligate.runtime.streams import File
from ligate_fs.stores.settings import StorageOptions
from ligate_sink.formats.delimited import Row, parse_list, parse_table, parse_titled_table
from ligate_sink.reading.sources import opened


def read_table(file: File, storage_options: StorageOptions, fits: Callable[[list[str]], bool]) -> Iterator[Row]:
    source = opened(file, storage_options)
    return parse_table(streams.lines(source), source.url, fits)


def read_titled_table(
    file: File, storage_options: StorageOptions, columns: Mapping[str, Collection[str]], required: Collection[str]
) -> Iterator[Row]:
    source = opened(file, storage_options)
    return parse_titled_table(streams.lines(source), source.url, columns, required)


def read_list(file: File, storage_options: StorageOptions, titles: Collection[str] = ()) -> Iterator[Row]:
    source = opened(file, storage_options)
    return parse_list(streams.lines(source), source.url, titles)
