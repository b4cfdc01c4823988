"""What a command returns, and what its report is made from."""

from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING

import ligate_fs
from ligate.runtime.measurements import ResourceSample, Stage, Usage

if TYPE_CHECKING:
    from ligate.bqsr.table import RecalibrationTable
    from ligate.duplicates.metrics import DuplicateMetrics
    from ligate.qc.results import QcResults


@dataclass
class RunSummary:
    """What a command returns. `driver` leaves out the tasks that a one-worker run does in the driver's process."""

    command: str
    engine: str
    workers: int
    inputs: dict[str, int]  # URL: bytes
    outputs: list[str]
    driver: Usage
    stages: list[Stage]
    counts: Counter[str]  # reads, bases, duplicates, malformed_reads, variants, snvs, indels, transitions...
    samples: list[ResourceSample]
    duplicate_metrics: "DuplicateMetrics | None" = None
    table: "RecalibrationTable | None" = None
    qc: "QcResults | None" = None

    @property
    def seconds(self) -> float:
        return self.driver.end - self.driver.start

    @property
    def driver_traffic(self) -> "ligate_fs.Traffic":
        return self.driver.traffic

    @property
    def traffic(self) -> "ligate_fs.Traffic":
        return sum((stage.traffic for stage in self.stages), self.driver.traffic)
