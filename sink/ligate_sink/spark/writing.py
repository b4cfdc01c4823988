"""`df.write.format("vcf")`, `"bam"` and `"cram"`."""

import errno
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from pyspark import TaskContext
from pyspark.sql.datasource import DataSourceArrowWriter, WriterCommitMessage
from pyspark.sql.pandas.types import to_arrow_schema

from ligate_fs import find_sources, list_sources
from ligate_fs.errors import path_error
from ligate_sink.conversion.typed_vcf import new_key_lines
from ligate_sink.formats.vcf.header import VcfHeader
from ligate_sink.spark.driver import Driver
from ligate_sink.spark.options import Options
from ligate_sink.writing import urls
from ligate_sink.writing.executors import Map
from ligate_sink.writing.jobs import ending, start_job
from ligate_sink.writing.output import BamOutput, CramOutput, Output, VcfOutput
from ligate_sink.writing.parts import Part

_OUTPUTS = {"VCF": VcfOutput, "BAM": BamOutput, "CRAM": CramOutput}


@dataclass
class Receipt(WriterCommitMessage):
    part: Part


class Writer(DataSourceArrowWriter):
    """Spark hands `commit` the receipt of exactly one attempt for each partition."""

    def __init__(self, kind: str, options: Options, schema: Any, overwrite: bool, driver: Driver) -> None:
        url = urls.absolute(options.paths[0])
        choices: dict[str, Any] = {
            "index": options.index,
            "join": options.get("join") or "copy",
            "level": options.number("level"),
            "sharded": options.flag("sharded"),
        }
        if kind == "CRAM":
            choices["reference"] = (reference := options.get("reference")) and urls.absolute(reference)
        header = options.header_text(schema)
        if kind == "VCF":
            parsed = VcfHeader.of(header)
            header = parsed.with_lines(new_key_lines(to_arrow_schema(schema), parsed)).text
        self._driver = driver
        self._output = driver.call(_begin, _OUTPUTS[kind], url, header, overwrite, options.storage, choices)

    def write(self, iterator: Iterator[Any]) -> Receipt:
        context = TaskContext.get()
        assert context
        return Receipt(self._output.write_records(context.partitionId(), iterator))

    def commit(self, messages: list[Any]) -> None:
        self._driver.call(_commit, self._output, [message.part for message in messages if message], len(messages))

    def abort(self, messages: list[Any]) -> None:
        self._driver.call(_abort, self._output)


def _begin(
    _: Map,
    kind: Callable[..., Output],
    url: str,
    header: str,
    overwrite: bool,
    storage_options: Any,
    choices: dict[str, Any],
) -> Output:
    if not overwrite and (find_sources([url], storage_options)[0] or list_sources(url, storage_options)):
        raise path_error(errno.EEXIST, url, 'it already exists, and cannot be appended to: use mode("overwrite")')
    job = start_job(url, choices["sharded"], storage_options)
    try:
        return kind(url, header, job=job, **choices)
    except BaseException:
        job.finish()
        raise


def _commit(run: Map, output: Output, parts: list[Part], partitions: int) -> None:
    with ending(output.job):
        output.commit(parts, map=run, partitions=partitions)


def _abort(_: Map, output: Output) -> None:
    output.job.finish()
