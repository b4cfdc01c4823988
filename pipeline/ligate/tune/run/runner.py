"""One attempt at a plan: the sample, then the stages, each on batches where it may be and whole where it must be."""

import contextlib
import functools
import itertools
import math
import re
from collections.abc import Callable, Sequence

from ligate.tune.data.batching import FIRST_BATCH, Rules
from ligate.tune.data.datasets import Dataset
from ligate.tune.data.formats import FORMATS
from ligate.tune.errors import Stopped
from ligate.tune.run.inputs import Input
from ligate.tune.run.plan import BoundStage, Command, Plan
from ligate.tune.run.rebatching import inflate_bam, regroup
from ligate.tune.run.results import Progress, StageReport
from ligate.tune.run.sampling import Sampler, random_order
from ligate.tune.run.steps import Outcome, Worker
from ligate.tune.run.workers import LOCAL_ENGINE_FROM, Resources, Workers
from ligate_fs.errors import InputError

Region = tuple[str, int, int]

# Header lines that say when and how a tool was called, and so differ from batch to batch.
_CALL_NOTES = re.compile(rb"^(?:@PG\t|##[^=\n]*(?:[Cc]ommand|[Cc]md|[Dd]ate)).*\n", re.MULTILINE)


class Runner:
    def __init__(
        self,
        plan: Plan,
        worker: Worker,
        resources: Resources,
        listen: Callable[[Progress], None],
        cleanup: contextlib.ExitStack,
    ) -> None:
        self.plan, self.worker, self.resources, self._listen = plan, worker, resources, listen
        self.workers = Workers(resources, worker.stop, cleanup)
        self.cleanup = cleanup
        self.reports = [
            StageReport(each.stage.name, each.text, FORMATS[each.stage.format].unit) for each in plan.stages
        ]
        self.datasets: list[Dataset] = []  # what went in, then each stage's output
        self.regions: list[Region] | None = None
        self.records: int | None = None
        self.total: int | None = None

    def run(self, source: Input, sample: int | None, seed: int) -> None:
        self.datasets.append(self._select(source, sample, seed))
        while (done := len(self.datasets) - 1) < len(self.plan.stages):
            bound = self.plan.stages[done]
            self.announce(bound.stage.name)
            batches = self.batched(self.datasets[-1], bound) if bound.stage.split != "none" else None
            if batches is not None:
                self._run_batches(batches)
            elif bound.command is None:
                from ligate.tune.germline import stages

                self._finish_stage(stages.run_stage(self, bound, self.datasets[-1]))
            else:
                self._finish_stage(self.worker.step(bound.command, self.datasets[-1], batch=False))

    def announce(self, activity: str, done: int = 0, total: int = 0, output: Dataset | None = None) -> None:
        self.worker.stop.check()
        self._listen(Progress(activity, done, total, self.reports, output))

    def batched(self, data: Dataset, bound: BoundStage) -> Dataset | None:
        """The data in parts that a stage can take one by one, or None if it must take it whole."""
        if data.format == "bam" and not data.inflated:
            with contextlib.suppress(InputError):
                data = inflate_bam(self.worker.store, data, self.plan.pipeline.batch_size, self.worker.stop.check)
        if not data.splittable or not data.filled or (bound.stage.split == "groups" and data.inflated):
            return None
        if bound.stage.split != "groups":
            return data
        return regroup(self.worker.store, data, self.plan.pipeline.batch_size, self.worker.stop.check)

    def _select(self, source: Input, sample: int | None, seed: int) -> Dataset:
        pipeline = self.plan.pipeline
        if pipeline.samples_regions:
            return self._select_regions(source, sample, seed)
        data = source.dataset()
        if data.format == "bam" and (sample is not None or pipeline.stages[0].split != "none"):
            inflated = inflate_bam(self.worker.store, data, pipeline.batch_size, self.worker.stop.check, source.urls[0])
            data = inflated if pipeline.stages[0].split != "none" or (inflated.records or 0) > (sample or 0) else data
            self.total = inflated.records
        self.records = self.total = self.total or data.records
        if sample is not None and self.total is None:
            raise InputError(f"{source.urls[0]} is read as bytes, which have no records to sample")
        if not data.records or (pipeline.ordered and (sample is None or sample >= data.records)):
            return data
        self.announce("sampling")
        rules = Rules(data.kind, pipeline.batch_size, False, pipeline.header)
        sampler = Sampler(self.worker.store, self.worker.stop, data, seed, rules)
        if sample is None or sample >= data.records:
            return sampler.everything()
        self.records = sample
        return sampler.draw(sample, keep_order=pipeline.ordered and data.kind.sorted_by_position)

    def _select_regions(self, source: Input, sample: int | None, seed: int) -> Dataset:
        if sample is not None:
            from ligate.tune.germline import regions

            covered = regions.covered_regions(self, source.in_place())
            self.records, self.total = min(sample, len(covered)), len(covered)
            if sample < len(covered):
                return regions.draw(self, source.in_place(), covered, sample, seed)
        return source.in_place() if self.plan.stages[0].stage.builtin else source.dataset()

    def _run_batches(self, data: Dataset) -> None:
        first = len(self.datasets) - 1
        chain = _chain(self.plan.stages[first:])
        commands = [bound.command for bound in chain if bound.command]
        lanes, batches = self._run_lanes(commands, data, first), data
        for place, bound in enumerate(chain):
            outcome = Outcome()
            for lane in lanes:
                outcome.add(lane[place])
            self._check_headers(bound, outcome)
            self._finish_stage(outcome, data.records)
            self._project_batches(first + place, [lane[place].seconds for lane in lanes], batches)
            data = self.datasets[-1]
            if not data.splittable or not data.filled or any(len(lane) <= place + 1 for lane in lanes):
                break
        for report in self.reports[len(self.datasets) - 1 :]:
            report.computed = report.reused = 0

    def _run_lanes(self, commands: list[Command], data: Dataset, first: int) -> list[list[Outcome]]:
        parts = data.filled
        # A random order makes partial results fair. The first batch is the smallest, so it goes first.
        order = [0, *(1 + number for number in random_order(len(parts) - 1, 0))]
        if self.records != self.total:
            order.sort()  # a sample is in random order already
        batches = [(Dataset(data.format, (parts[number],)), number == len(parts) - 1) for number in order]
        task = functools.partial(self.worker.lane_or_failure, commands)
        lanes: list[list[Outcome]] = [[] for _ in parts]
        reaches_end = first + len(commands) == len(self.plan.stages)
        done, shown = 0, Outcome()
        for number, lane in zip(order, self.workers.map(task, batches, large=data.size >= LOCAL_ENGINE_FROM)):
            if isinstance(lane, Exception) or self.worker.stop.is_set():
                continue  # if a lane failed, its error is still to come
            lanes[number] = lane
            done += parts[number].records or 0
            for report, outcome in zip(self.reports[first:], lane):
                report.computed += outcome.computed
                report.reused += outcome.reused
            if reaches_end and len(lane) == len(commands):
                shown.add(lane[-1])
            output = Dataset(commands[-1].stage.format, tuple(shown.parts)) if shown.parts else None
            with contextlib.suppress(Stopped):
                self.announce(commands[0].stage.name, done, data.records or 0, output)
        if not all(lanes):
            raise Stopped("the run was stopped")
        return lanes

    def _finish_stage(self, outcome: Outcome, records_in: int | None = None) -> None:
        place = len(self.datasets) - 1
        bound, report = self.plan.stages[place], self.reports[place]
        data = Dataset(bound.stage.format, tuple(outcome.parts))
        if bound.merge is not None:
            outcome.add(merged := self.worker.step(bound.merge, data, batch=False))
            data = Dataset(bound.stage.format, tuple(merged.parts))
        report.records_in = self.datasets[-1].records if records_in is None else records_in
        report.records_out, report.size = data.records, data.size
        report.seconds, report.messages = outcome.seconds, outcome.messages
        report.seconds_for_all = (outcome.seconds - outcome.start_up) * self._scale + max(outcome.start_up, 0)
        report.computed, report.reused = outcome.computed, outcome.reused
        following = self.plan.stages[place + 1 : place + 2]
        if data.records is None and data.format != "bam" and following and following[0].stage.split != "none":
            report.note = f"its output is not {data.format}, so the next stage gets it whole; set format to split it"
        self.datasets.append(data)

    @property
    def _scale(self) -> float:
        return self.total / self.records if self.total and self.records else 1

    def _project_batches(self, stage: int, seconds: list[float], data: Dataset) -> None:
        """A sample's batches are small, so their time is mostly start-up. The quickest of them shows how much."""
        counts = [part.records or 0 for part in data.filled]
        if beyond := sum(counts) - len(counts) * min(counts):
            per_record = (sum(seconds) - len(seconds) * min(seconds)) / beyond
            start_up = max(min(seconds) - per_record * min(counts), 0)
            size, largest = data.size * self._scale, self.plan.pipeline.batch_size
            batches = size / largest + math.log(max(min(size, 2 * largest) / FIRST_BATCH, 1), 1.5) + 1
            self.reports[stage].seconds_for_all = per_record * sum(counts) * self._scale + start_up * batches

    def _check_headers(self, bound: BoundStage, outcome: Outcome) -> None:
        """Keeping the first batch's header is right only if the others say the same."""
        headers = {part.header for part in outcome.parts if part.header}
        if len(headers) > 1:
            texts = (self.worker.store.read(header) for header in headers)
            if len({comparable_header(text) for text in texts}) > 1:
                raise InputError(
                    f"stage {bound.stage.name} writes a different header for each batch, so it cannot be split: "
                    'set split = "none"'
                )


def comparable_header(header: bytes) -> bytes:
    if header.startswith(b"BAM\1"):
        header = header[8:]
    return _CALL_NOTES.sub(b"", header)


def _chain(stages: Sequence[BoundStage]) -> list[BoundStage]:
    """The stages that a batch can go through without waiting for the other batches."""
    pairs = itertools.takewhile(
        lambda two: not two[0].merge and two[1].stage.split == "records", itertools.pairwise(stages)
    )
    return [stages[0], *(later for _, later in pairs)]
