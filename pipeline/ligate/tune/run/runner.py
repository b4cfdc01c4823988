"""One attempt at a plan: the sample, then the stages, each on batches where it may be and whole where it must be."""

import contextlib
import functools
import itertools
import logging
import math
import re
from collections.abc import Callable, Sequence

from ligate.tune.data.batching import FIRST_BATCH, Rules
from ligate.tune.data.datasets import Dataset
from ligate.tune.data.formats import FORMATS
from ligate.tune.errors import Stopped
from ligate.tune.run.inputs import Input
from ligate.tune.run.plan import BoundStage, Command, Plan
from ligate.tune.run.results import Progress, StageReport
from ligate.tune.run.sampling import Sampler, random_order
from ligate.tune.run.steps import Outcome, Worker
from ligate.tune.run.workers import LOCAL_ENGINE_FROM, Workers
from ligate_fs.errors import InputError

# Header lines that say when and how a tool was called, and so differ from batch to batch.
_CALL_NOTES = re.compile(rb"^(?:@PG\t|##[^=\n]*(?:[Cc]ommand|[Cc]md|[Dd]ate)).*\n", re.MULTILINE)

logger = logging.getLogger(__name__)


class Runner:
    """Runs commands. Its subclass in `germline` also runs built-in stages, and draws samples of regions."""

    def __init__(self, plan: Plan, worker: Worker, workers: Workers, listen: Callable[[Progress], None]) -> None:
        self.plan, self.pipeline, self.worker, self.workers, self._listen = plan, plan.pipeline, worker, workers, listen
        self.reports = [
            StageReport(each.stage.name, each.text, FORMATS[each.stage.format].unit) for each in plan.stages
        ]
        self.datasets: list[Dataset] = []  # what went in, then each stage's output
        self.regions: Sequence[tuple[str, int, int]] | None = None  # of a sample of regions
        self.records: int | None = None  # that went in, of `total`
        self.total: int | None = None

    def run(self, source: Input, sample: int | None, seed: int) -> None:
        self.datasets.append(self.select(source, sample, seed))
        while (done := len(self.datasets) - 1) < len(self.plan.stages):
            bound, data = self.plan.stages[done], self.datasets[-1]
            self.announce(bound.stage.name)
            if bound.stage.split != "none" and (batched := self._batched(data, bound)):
                self._run_batches(batched)
            else:
                self._finish_stage(self.run_whole(bound, data))

    def run_whole(self, bound: BoundStage, data: Dataset) -> Outcome:
        return self.worker.step(bound.commands[0], data, batch=False)

    def select(self, source: Input, sample: int | None, seed: int) -> Dataset:
        """The records that the first stage gets."""
        pipeline, data = self.pipeline, source.dataset()
        is_split = pipeline.stages[0].split != "none"
        if data.format == "bam" and (sample is not None or is_split):
            inflated = self.worker.inflate_bam(data, pipeline.batch_size, source.name)
            data = inflated if is_split or (inflated.records or 0) > (sample or 0) else data
            self.total = inflated.records
        self.records = self.total = self.total or data.records
        if sample is not None and self.total is None:
            raise InputError(f"{source.name} is read as bytes, which have no records to sample")
        if not data.records or (pipeline.ordered and (sample is None or sample >= data.records)):
            return data
        self.announce("sampling")
        sampler = Sampler(self.worker, data, seed, Rules(data.kind, pipeline.batch_size, False, pipeline.header))
        if sample is None or sample >= data.records:
            return sampler.everything()
        self.records = sample
        return sampler.draw(sample, keep_order=pipeline.ordered and data.kind.sorted_by_position)

    def announce(self, activity: str, done: int = 0, total: int = 0, output: Dataset | None = None) -> None:
        self.worker.stop.check()
        self._listen(Progress(activity, done, total, self.reports, output))

    def _batched(self, data: Dataset, bound: BoundStage) -> Dataset | None:
        """The data in batches that a stage can take one by one, or None if it must take it whole."""
        if data.format == "bam" and not data.inflated:
            with contextlib.suppress(InputError):
                data = self.worker.inflate_bam(data, self.pipeline.batch_size)
        if not data.splittable or not data.filled or (bound.stage.split == "groups" and data.inflated):
            return None
        return self.worker.regroup(data, self.pipeline.batch_size) if bound.stage.split == "groups" else data

    def _run_batches(self, batched: Dataset) -> None:
        first, data = len(self.datasets) - 1, batched
        chain = _chain(self.plan.stages[first:])
        by_batch = self._run_chain([bound.commands[0] for bound in chain], batched, first)
        for place, bound in enumerate(chain):
            outcome = Outcome()
            for outcomes in by_batch:
                outcome.add(outcomes[place])
            self._check_headers(bound, outcome)
            self._finish_stage(outcome, data.records)
            self._project_batches(first + place, [outcomes[place].seconds for outcomes in by_batch], batched)
            data = self.datasets[-1]
            if not data.splittable or not data.filled or any(len(outcomes) <= place + 1 for outcomes in by_batch):
                break
        for report in self.reports[len(self.datasets) - 1 :]:
            report.computed = report.reused = 0

    def _run_chain(self, commands: list[Command], data: Dataset, first: int) -> list[list[Outcome]]:
        """For each batch, the outcome of each command."""
        batches = data.filled
        # A random order makes partial results fair. The first batch is the smallest, so it goes first.
        order = [0, *(1 + number for number in random_order(len(batches) - 1, 0))]
        if self.records != self.total:
            order.sort()  # a sample is in random order already
        items = [(Dataset(data.format, (batches[number],)), number == len(batches) - 1) for number in order]
        task = functools.partial(self.worker.run_chain, commands)
        by_batch: list[list[Outcome]] = [[] for _ in batches]
        reaches_end = first + len(commands) == len(self.plan.stages)
        done, shown = 0, Outcome()
        for number, outcomes in zip(order, self.workers.map(task, items, large=data.size >= LOCAL_ENGINE_FROM)):
            if not outcomes or self.worker.stop.is_set():
                continue  # if a batch failed, its error is still to come
            by_batch[number] = outcomes
            done += batches[number].records or 0
            for report, outcome in zip(self.reports[first:], outcomes):
                report.computed += outcome.computed
                report.reused += outcome.reused
            if reaches_end and len(outcomes) == len(commands):
                shown.add(outcomes[-1])
            output = Dataset(commands[-1].stage.format, tuple(shown.batches)) if shown.batches else None
            with contextlib.suppress(Stopped):
                self.announce(commands[0].stage.name, done, data.records or 0, output)
        if not all(by_batch):
            raise Stopped
        return by_batch

    def _finish_stage(self, outcome: Outcome, records_in: int | None = None) -> None:
        place = len(self.datasets) - 1
        bound, report = self.plan.stages[place], self.reports[place]
        data = Dataset(bound.stage.format, tuple(outcome.batches))
        if bound.stage.merge:
            outcome.add(merged := self.worker.step(bound.commands[1], data, batch=False))
            data = Dataset(bound.stage.format, tuple(merged.batches))
        report.records_in = self.datasets[-1].records if records_in is None else records_in
        report.records_out, report.size = data.records, data.size
        report.seconds, report.messages = outcome.seconds, outcome.messages
        report.seconds_for_all = (outcome.seconds - outcome.start_up) * self._scale + max(outcome.start_up, 0)
        report.computed, report.reused = outcome.computed, outcome.reused
        following = self.plan.stages[place + 1 : place + 2]
        if data.records is None and data.format != "bam" and following and following[0].stage.split != "none":
            report.note = f"its output is not {data.format}, so the next stage gets it whole; set format to split it"
        logger.info("stage %s: %d batches computed, %d reused", report.name, report.computed, report.reused)
        self.datasets.append(data)

    @property
    def _scale(self) -> float:
        return self.total / self.records if self.total and self.records else 1

    def _project_batches(self, stage: int, seconds: list[float], data: Dataset) -> None:
        """A sample's batches are small, so their time is mostly start-up. The quickest of them shows how much."""
        counts = [batch.records or 0 for batch in data.filled]
        if beyond := sum(counts) - len(counts) * min(counts):
            per_record = (sum(seconds) - len(seconds) * min(seconds)) / beyond
            start_up = max(min(seconds) - per_record * min(counts), 0)
            size, largest = data.size * self._scale, self.pipeline.batch_size
            batches = size / largest + math.log(max(min(size, 2 * largest) / FIRST_BATCH, 1), 1.5) + 1
            self.reports[stage].seconds_for_all = per_record * sum(counts) * self._scale + start_up * batches

    def _check_headers(self, bound: BoundStage, outcome: Outcome) -> None:
        """Keeping the first batch's header is right only if the others say the same."""
        headers = {batch.header for batch in outcome.batches if batch.header}
        if len(headers) > 1 and len({comparable_header(self.worker.store.read(header)) for header in headers}) > 1:
            raise InputError(
                f"stage {bound.stage.name} writes a different header for each batch, so it cannot be split: "
                'set split = "none"'
            )


def comparable_header(header: bytes) -> bytes:
    return _CALL_NOTES.sub(b"", header[8:] if header.startswith(b"BAM\1") else header)


def _chain(stages: Sequence[BoundStage]) -> list[BoundStage]:
    """The stages that a batch can go through without waiting for the other batches."""
    pairs = itertools.takewhile(
        lambda two: not two[0].stage.merge and two[1].stage.split == "records", itertools.pairwise(stages)
    )
    return [stages[0], *(later for _, later in pairs)]
