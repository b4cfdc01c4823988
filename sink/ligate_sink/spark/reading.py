"""`spark.read.format("vcf")` and `"bam"`."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
from pyspark.sql.datasource import DataSourceReader, InputPartition
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructType

from ligate_fs.errors import InputError
from ligate_sink.conversion.typed_vcf import to_typed
from ligate_sink.formats.regions import parse_regions
from ligate_sink.formats.vcf.header import VcfHeader
from ligate_sink.merging.headers import HeaderUnion
from ligate_sink.merging.shard_lists import find_shards
from ligate_sink.reading.blocks import require_eof_marker
from ligate_sink.reading.indexes import load_index
from ligate_sink.reading.inputs import InputFile
from ligate_sink.reading.sources import Source
from ligate_sink.reading.splits import SPLIT_BYTES, Split, plan_splits, read_split
from ligate_sink.spark.options import Options, header_metadata
from ligate_sink.writing.executors import thread_map


class Reader(DataSourceReader):
    """Files, globs or folders whose headers agree as `merge` asks. Every file is pinned to the version found here."""

    def __init__(self, kind: str, options: Options) -> None:
        shards = find_shards(options.paths, (), None, options.storage).shards
        union = None
        files = []
        for file in thread_map(_open, [source for source, _ in shards]):
            if file.format.kind != kind:
                raise InputError(f'{file.source.url} is a {file.format.kind}: use format("{file.format.kind.lower()}")')
            union = union or HeaderUnion(file.format, file.source.url)
            union.add(file.format, file.source.url)
            files.append(dataclasses.replace(file, format=union.first))
        assert union
        self._header = union.merged()
        self._files = [dataclasses.replace(file, format=self._header) for file in files]

        self._is_typed, self._is_raw = options.flag("typed"), options.flag("raw")
        if self._is_raw if kind == "VCF" else self._is_typed:
            raise InputError("the option typed is for VCF, and raw is for BAM")
        self._regions = None
        if (regions := options.get("region")) is not None:
            self._regions = parse_regions(regions, self._header.lengths, files[0].source.url)
        size = options.number("splitsize") or SPLIT_BYTES
        self._splits: list[tuple[int, Split]] = []
        for number, (file, (_, beside)) in enumerate(zip(self._files, shards)):
            wanted = beside and self._regions is not None and file.compression == "bgzf"
            index = load_index(beside, file.source, file.body) if beside and wanted else None
            self._splits += [(number, split) for split in plan_splits(file, size, self._regions, index)]

    def schema(self) -> StructType:
        from ligate_sink.conversion import bam_table, vcf_table

        table, column = (bam_table, "rname") if self._header.kind == "BAM" else (vcf_table, "chrom")
        schema: StructType = from_arrow_schema(
            self._typed(pa.RecordBatch.from_pylist([], bam_table.RAW_SCHEMA if self._is_raw else table.SCHEMA)).schema
        )
        schema[column].metadata = header_metadata(self._header.text)
        return schema

    def partitions(self) -> list[InputPartition]:
        return [InputPartition(split) for split in self._splits] or [InputPartition(None)]

    def read(self, partition: InputPartition) -> Iterator[Any]:
        if partition.value:
            number, split = partition.value
            yield from map(self._typed, read_split(self._files[number], split, self._regions, self._is_raw))

    def _typed(self, batch: Any) -> Any:
        header = self._header.header
        return to_typed(batch, header) if self._is_typed and isinstance(header, VcfHeader) else batch


def _open(source: Source) -> InputFile:
    file = InputFile.open(source)
    if file.compression == "bgzf":
        require_eof_marker(source)
    return file
