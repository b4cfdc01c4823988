"""Where a command works and how it runs. Nothing in `Settings` changes a record of the output."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ligate.runtime.engines.base import Engine
from ligate.runtime.options import StageOptions, option
from ligate_fs.stores.settings import StorageOptions


@dataclass(frozen=True)
class Regions(StageOptions):
    """The part of the genome to work on. Each entry is a region such as `chr1:100-200`, or a file of regions."""

    include: Sequence[str] = option(
        (), "-L", "--intervals", help="Work only here.", role="regions", metavar="REGION|FILE"
    )
    exclude: Sequence[str] = option(
        (), "-XL", "--exclude-intervals", help="Leave this out.", role="regions", metavar="REGION|FILE"
    )
    padding: int = option(0, "-ip", "--interval-padding", help="Bases added to both ends of -L.")
    exclusion_padding: int = option(0, "-ixp", "--interval-exclusion-padding", help="Bases added to both ends of -XL.")
    set_rule: str = option(
        "UNION", "-isr", "--interval-set-rule", help="How several -L combine.", choices=("UNION", "INTERSECTION")
    )


@dataclass(frozen=True)
class Settings(StageOptions):
    """`spark` is a `SparkSession` or a master URL; without it, `workers` processes of this machine do the work."""

    workers: int | None = option(None, "--workers", help="Worker processes. By default, one for each allowed core.")
    spark: Any = option(
        None, "--spark-master", help="Run on Spark: local[N], spark://host:7077, yarn...", metavar="URL"
    )
    spark_conf: Mapping[str, str] = field(default_factory=dict, repr=False)
    join: str = option(
        "copy", "--join", help="A manifest copies nothing, but only ligate reads it.", choices=("copy", "manifest")
    )
    shard_size: int | None = option(
        None, "--shard-size", help="Input for one task.", minimum=1, maximum=1 << 50, metavar="BYTES"
    )
    compression_level: int = option(
        2, "--compression-level", help="Of BAM, and of a cohort's VCF.", minimum=0, maximum=12
    )
    storage_options: StorageOptions = field(default=None, repr=False)
    progress: bool = False
    report: str | None = option(None, "--report", help="Where time and money went: .html or .json.", role="output")
    prices: str | None = option(None, "--prices", help="Your price table for --report.", role="input")
    engine: Engine | None = None  # one that is running already, in place of `workers` and `spark`
    provenance: bool = option(True, "--provenance", help="State this command in the outputs' headers.")
