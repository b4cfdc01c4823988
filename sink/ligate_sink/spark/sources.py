"""Registering the data sources with a session."""

import functools
from typing import Any, ClassVar

from ligate_fs.errors import InputError, LigateError

try:
    from pyspark.errors import AnalysisException
    from pyspark.sql.datasource import DataSource
except ModuleNotFoundError as error:
    raise LigateError(
        "the Spark data sources need pyspark 4: in ligate's folder, run pip install '.[spark]'"
    ) from error

from ligate_sink.spark.driver import Driver
from ligate_sink.spark.options import Options
from ligate_sink.spark.reading import Reader
from ligate_sink.spark.writing import Writer

_KINDS = ("VCF", "BAM", "CRAM")


def register(spark: Any, storage_options: dict[str, Any] | None = None) -> None:
    """Make the formats "vcf", "bam" and "cram" known to a session. Executors need ligate installed."""
    shared = {"driver": Driver.serve(spark), "storage_options": storage_options, "__module__": "__main__"}
    for kind in _KINDS:
        spark.dataSource.register(type(f"{kind}Source", (_Source,), {"kind": kind, **shared}))
    _allow_default_mode(type(spark.range(0).write))


class _Source(DataSource):
    kind: ClassVar[str]
    driver: ClassVar[Driver]
    storage_options: ClassVar[dict[str, Any] | None]

    @classmethod
    def name(cls) -> str:
        return cls.kind.lower()

    @functools.cached_property
    def _reader(self) -> Reader:
        if self.kind == "CRAM":
            raise InputError("Spark can write CRAM, but reads only VCF and BAM")
        return Reader(self.kind, Options(self.options, self.storage_options))

    def schema(self) -> Any:
        return self._reader.schema()

    def reader(self, schema: Any) -> Reader:
        if schema.names != self.schema().names:
            raise InputError(f"the columns of a {self.kind} are fixed: select from them instead of giving a schema")
        return self._reader

    def writer(self, schema: Any, overwrite: bool) -> Writer:
        return Writer(self.kind, Options(self.options, self.storage_options), schema, overwrite, self.driver)


def _allow_default_mode(writer_class: Any) -> None:
    """Spark refuses a Python source's `save` unless the mode is append or overwrite. Our append does just what the
    default mode should, which is to fail if the file exists, so that one refusal is answered by switching to it."""
    save = writer_class.save
    if getattr(save, "ligate_wrapped", False):
        return

    @functools.wraps(save)
    def save_in_any_mode(self: Any, *arguments: Any, **options: Any) -> None:
        try:
            save(self, *arguments, **options)
            return
        except AnalysisException as error:
            details = {value.strip('"').lower() for value in (error.getMessageParameters() or {}).values()}
            if details not in [{kind.lower(), "errorifexists"} for kind in _KINDS]:
                raise
        options.pop("mode", None)
        save(self.mode("append"), *arguments[:2], **options)

    save_in_any_mode.ligate_wrapped = True  # type: ignore[attr-defined]
    writer_class.save = save_in_any_mode
