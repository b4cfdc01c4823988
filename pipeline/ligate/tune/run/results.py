"""What a run tells: while it goes on, and when it has ended."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ligate.tune.config.parameters import Value
from ligate.tune.config.pipeline_file import Pipeline
from ligate.tune.config.tables import show_size
from ligate.tune.data.datasets import Dataset
from ligate.tune.run.workers import Resources


@dataclass
class StageReport:
    """Counts of records are None for data that is not in the stage's format."""

    name: str
    command: str
    unit: str
    records_in: int | None = None
    records_out: int | None = None
    size: int = 0
    seconds: float = 0  # summed over the batches, as they took when they were computed
    seconds_for_all: float = 0  # likewise, projected from a sample to every record
    computed: int = 0
    reused: int = 0
    reason: str = ""  # why it ran
    messages: str = ""
    note: str = ""


@dataclass(frozen=True)
class Progress:
    """`output` is the last stage's output for the `done` records, once there is any. It is of this run alone."""

    activity: str
    done: int
    total: int
    stages: list[StageReport]
    output: Dataset | None = None


@dataclass
class Result:
    key: str
    pipeline: Pipeline = field(repr=False)
    values: Mapping[str, Value]
    sample: int | None  # None: everything
    seed: int
    records: int | None  # that went in, of `total`
    total: int | None
    unit: str
    stages: list[StageReport]
    digest: str  # of the last stage's output
    notes: list[str] = field(default_factory=list)
    version: int | None = None
    seconds: float = 0
    reused: bool = False  # served from the history, without visiting a batch

    def to_json(self) -> dict[str, Any]:
        fields = {name: value for name, value in vars(self).items() if name != "pipeline"}
        return fields | {"stages": [vars(stage) for stage in self.stages]}

    @classmethod
    def from_json(cls, fields: dict[str, Any], pipeline: Pipeline) -> "Result":
        stages = [StageReport(**stage | {"computed": 0, "reason": ""}) for stage in fields["stages"]]
        for stage, stored in zip(stages, fields["stages"]):
            stage.reused += stored["computed"]
        renewed: dict[str, Any] = {"pipeline": pipeline, "stages": stages, "reused": True}
        return cls(**fields | renewed)

    @property
    def is_sample(self) -> bool:
        return self.records != self.total

    def estimate(self, resources: Resources) -> tuple[float, int] | None:
        """Seconds and stored bytes for everything. It errs high where a tool's start-up cannot be told apart."""
        if not self.records or not self.total or not self.is_sample:
            return None
        scale = self.total / self.records
        shares = (resources.count if stage.split != "none" or stage.builtin else 1 for stage in self.pipeline.stages)
        seconds = sum(report.seconds_for_all / share for report, share in zip(self.stages, shares))
        return seconds, int(sum(report.size for report in self.stages) * scale)

    def give_reasons(self, changed: list[tuple[str, str]] | None) -> None:
        """Say why each stage ran, from what differs from the run before, if there was one."""
        fallback = "first run" if changed is None else "new records"
        for report in self.stages:
            own = [text for stage, text in changed or () if (stage or report.name) == report.name]
            if report.computed:
                report.reason = ", ".join(own) or fallback
            if own:
                fallback = "its input changed"
                changed = [change for change in changed or () if change[0]]

    @property
    def headline(self) -> str:
        last = self.stages[-1]
        return show_size(last.size) if last.records_out is None else f"{last.records_out:,} {last.unit}"


def region_texts(regions: Iterable[Sequence[Any]] | None) -> list[str]:
    """A sample's regions as `-L` takes them."""
    return [f"{contig}:{start + 1}-{end}" for contig, start, end in regions or ()]
