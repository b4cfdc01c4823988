"""The settings that make Spark, or GATK, use the connector. Neither pyspark nor Java is needed to get them."""

import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from ligate_fs.adapter.settings import PREFIX, SECRETS, check_name
from ligate_fs.errors import InputError

JAR = Path(__file__).resolve().parent / "ligate-hadoop.jar"


def spark_conf(settings: Mapping[str, str] | None = None, *, schemes: Iterable[str] = ()) -> dict[str, str]:
    """Spark settings that serve ligate:// URLs, and those of any other `schemes`, such as "s3a".

    `settings` are named with or without `fs.ligate.`: `{"concat.strategy": "manifest"}`.
    """
    hadoop, served = {}, ["ligate", *schemes]
    for scheme in served:
        hadoop[f"fs.{scheme}.impl"] = "io.ligate.LigateFileSystem"
        hadoop[f"fs.AbstractFileSystem.{scheme}.impl"] = "io.ligate.LigateFs"
    return {
        "spark.jars": str(JAR),
        **{f"spark.hadoop.{name}": value for name, value in (hadoop | _settings(settings or {})).items()},
        # Spark 4 then finds a partitioned table's files in one listing, as it does for S3A, and not in one per folder.
        "spark.sql.sources.useListFilesFileSystemList": ",".join(sorted({"s3a", *served})),
    }


def gatk_java_options(buckets: Iterable[str], settings: Mapping[str, str] | None = None) -> list[str]:
    """JVM options under which unmodified GATK finds each of these buckets, named or as URLs, at hdfs://BUCKET/."""
    names = {bucket.rpartition("://")[2].rstrip("/"): bucket.startswith("gs://") for bucket in buckets}
    clouds = {f"bucket.{name}.cloud": "gs" for name, is_google in names.items() if is_google}
    properties = _settings({"hdfs.buckets": ",".join(names), **clouds, **(settings or {})})
    return [f"-javaagent:{JAR}", *(f"-D{name}={value}" for name, value in properties.items())]


def _settings(given: Mapping[str, str]) -> dict[str, str]:
    settings = {PREFIX + "python": sys.executable}
    for key, value in given.items():
        name = key.removeprefix(PREFIX)
        if name.endswith(tuple(SECRETS)):
            raise InputError(
                f"{PREFIX}{name} would appear on the JVM's command line, where every user of the machine can read it: "
                "use an AWS profile, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or core-site.xml"
            )
        if not name.startswith("bucket."):
            check_name(name)
        settings[PREFIX + name] = str(value)
    return settings
