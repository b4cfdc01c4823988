"""Where a command works and how it runs. Nothing in `Settings` changes a record of the output."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from ligate.runtime.engines.base import Engine


@dataclass(frozen=True)
class Regions:
    """GATK's `-L`, `-XL`, `-ip`, `-ixp` and `-isr`. Each entry is a region such as `chr1:100-200`, or a file."""

    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    padding: int = 0
    exclusion_padding: int = 0
    set_rule: Literal["UNION", "INTERSECTION"] = "UNION"


@dataclass(frozen=True)
class Settings:
    """`spark` is a `SparkSession` or a master URL; without it, `workers` processes of this machine do the work."""

    workers: int | None = None
    spark: Any = None
    spark_conf: Mapping[str, str] = field(default_factory=dict, repr=False)
    join: Literal["copy", "manifest"] = "copy"
    shard_size: int | None = None
    compression_level: int = 2
    storage_options: dict[str, Any] | None = field(default=None, repr=False)
    progress: bool = False
    report: str | None = None
    prices: str | None = None
    engine: Engine | None = None  # one that is running already, in place of `workers` and `spark`
