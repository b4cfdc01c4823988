"""A pipeline file with its store and its history. It turns requests into results, running only what is not stored."""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

from ligate.tune.cache.fingerprints import Fingerprints, is_settled, signature_of
from ligate.tune.cache.history import History, Version, changes
from ligate.tune.cache.local_store import LocalStore
from ligate.tune.cache.store import Store
from ligate.tune.config import pipeline_file
from ligate.tune.config.pipeline_file import Pipeline, locate
from ligate.tune.data.datasets import Dataset, key_of
from ligate.tune.errors import DependencyChanged, Evicted, Stopped, ToolError
from ligate.tune.run.inputs import Input
from ligate.tune.run.plan import Binder, Plan
from ligate.tune.run.results import Progress, Result
from ligate.tune.run.workers import Resources
from ligate_fs.errors import InputError

if TYPE_CHECKING:
    from ligate.tune.run.runner import Runner

Path = str | os.PathLike[str]
Settings = Mapping[str, object]

DEFAULT_STORE = ".ligate-tune"
_ATTEMPTS = 4
_WORTH_REMEMBERING = 64 << 20  # an output this large is not written again while it is still in place
_LARGEST_FAILED_BATCH = 256 << 20


@dataclass(frozen=True)
class Request:
    """One run to make. `settings` maps `stage.parameter` to a value."""

    pipeline: Pipeline
    settings: Settings = field(default_factory=dict)
    sample: int | None = None
    seed: int = 0
    recorded: bool = True  # whether it enters the history's tree
    need_data: bool = False  # a stored summary is not enough: the outputs must be in the store
    listen: Callable[[Progress], None] = lambda _: None
    cancel: threading.Event | None = None

    def __post_init__(self) -> None:
        if self.sample is not None and (type(self.sample) is not int or not 1 <= self.sample < 1 << 62):
            raise InputError(f"the sample must be a whole number from 1, not {self.sample!r}")
        if type(self.seed) is not int or abs(self.seed) >= 1 << 63:
            raise InputError(f"the seed must be a whole number of up to 18 digits, not {self.seed!r}")


class Project:
    """The file is read again whenever it has changed. `store` is a folder or a bucket's URL."""

    def __init__(
        self,
        pipeline: Path,
        store: Path | None = None,
        *,
        workers: int | None = None,
        spark: Any = None,
        spark_conf: Mapping[str, str] | None = None,
        storage_options: dict[str, Any] | None = None,
    ) -> None:
        self.name = os.fspath(pipeline)
        self.file = _absolute(pipeline)
        self.folder = os.getcwd() if "://" in self.file else os.path.dirname(self.file)
        self.resources, self.storage_options = Resources(workers, spark, spark_conf or {}), storage_options
        self._text = ("", "")
        self._read_text()
        url = _absolute(store or os.path.join(self.folder, DEFAULT_STORE))
        # SQLite needs a disk, so with a store in a bucket the history stays beside the pipeline file.
        self.home = os.path.join(self.folder, DEFAULT_STORE) if "://" in url else url
        os.makedirs(f"{self.home}/running", exist_ok=True)
        self.store: Store
        if "://" in url:
            from ligate.tune.cache.bucket_store import BucketStore

            self.store = BucketStore(url, storage_options)
        else:
            self.store = LocalStore(url)
        own_name = self.file if "://" in self.file else os.path.relpath(self.file, self.home)
        if not os.statvfs(self.home).f_bavail and os.statvfs(self.home).f_blocks and url == self.home:
            from ligate.tune.cache.cleanup import make_room

            make_room(self.store)
        self.log = History(f"{self.home}/history.sqlite", own_name)
        self.fingerprints = Fingerprints(self.log, storage_options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.log.close()

    @property
    def pipeline(self) -> Pipeline:
        return pipeline_file.parse(self._read_text(), self.name)

    def request_for(self, reference: str | int) -> Request:
        version = self.log.version(reference)
        pipeline = pipeline_file.parse(version.text, f"v{version.number}")
        return Request(pipeline, version.provenance["values"], version.runs[0].sample, version.runs[0].seed)

    def submit(self, request: Request, output: Path | None = None, stage: str | None = None) -> Result:
        """Run a request. `output` gets the last stage's bytes, or those of `stage`, which may be "input"."""
        began = time.perf_counter()
        values = request.pipeline.settle(request.settings)
        target = None if output is None else self._checked_output(request.pipeline, output, stage)
        stages = ["input", *(each.name for each in request.pipeline.stages)]
        needed = stages if request.need_data else [stage or stages[-1]] * (target is not None)
        changed: list[str] = []
        for attempts_left in reversed(range(_ATTEMPTS)):
            # A file that changes during two runs in a row is being written by the tool.
            volatile = {word for word in changed if changed.count(word) > 1}
            try:
                result = self._attempt(request, self.bind(request.pipeline, values, volatile), needed)
                if target is not None:
                    self.write(result, target, stage)
                break
            except DependencyChanged as error:
                if not attempts_left:
                    advice = (
                        "if the tool writes it, list it under the stage's ignore; on Spark, copy it to every worker"
                    )
                    raise InputError(f"{error.args[0]} keeps changing under the tool: {advice}") from None
                changed += error.args
            except Evicted:
                if not attempts_left:
                    raise
                self.store.wary = attempts_left < _ATTEMPTS - 1
        result.notes = [
            f"{word} changes whenever its stage runs, so nothing can be reused: list it under the stage's ignore"
            for word in sorted(volatile)
        ]
        result.seconds = time.perf_counter() - began
        return result

    def provenance(self, request: Request) -> dict[str, Any]:
        """What a request would run, with the digests of today's tools and files."""
        plan = self.bind(request.pipeline, request.pipeline.settle(request.settings))
        return plan.provenance(self._input(request).digest())

    def bind(self, pipeline: Pipeline, values: Mapping[str, Any], volatile: Collection[str] = ()) -> Plan:
        own = frozenset({self.home, self.file})
        return Binder(self.folder, self.fingerprints, own, self.log.salts(), volatile).bind(pipeline, values)

    def data(self, result: Result, stage: str | None = None) -> Dataset:
        """A stage's output in a run: by default the last one's; with "input", what went in."""
        place = _place(result.pipeline, stage)
        data = Dataset.load(self.run_record(result.key)["datasets"][place])
        if not self.store.has_all(data.content):
            with contextlib.suppress(OSError, InputError):
                self._input(Request(result.pipeline)).dataset()  # the store borrows unchanged bytes from the input
            if not self.store.has_all(data.content):
                raise Evicted("that output has been freed: run the version again")
        return data

    def run_record(self, key: str) -> dict[str, Any]:
        record: dict[str, Any] | None = self.store.record(f"steps/run-{key}")
        if record is None:
            raise Evicted("that run is not in the store: run the version again")
        return record

    def write(self, result: Result, output: Path, stage: str | None = None) -> None:
        from ligate.tune.cache import outputs

        url, data = "-" if output == "-" else _absolute(output), self.data(result, stage)
        if data.origin:
            raise InputError(f"the input is read in place: it is {data.origin[0]}")
        writer = None if stage == "input" else result.pipeline.stages[result.pipeline.position(stage) if stage else -1]
        if writer and writer.builtin == "call" and url.lower().endswith((".gz", ".bgz")):
            return outputs.write_indexed_vcf(self.store, data, url, self.storage_options)
        if os.path.isfile(url) and self.log.recall(f"output {url}", signature_of(os.stat(url))) == data.digest:
            return
        outputs.write(self.store, data, url, self.storage_options)
        if os.path.isfile(url) and data.size > _WORTH_REMEMBERING:
            time.sleep(0.025)  # see is_settled
            if is_settled(status := os.stat(url)):
                self.log.remember(f"output {url}", signature_of(status), data.digest)

    def history(self) -> list[Version]:
        return self.log.versions()

    def pin(self, version: str | int, pinned: bool = True) -> None:
        """`gc` spares every stage's output of a pinned version."""
        from ligate.tune.cache.cleanup import pin

        found = self.log.version(version)
        with contextlib.suppress(OSError, InputError):
            self._input(self.request_for(version)).dataset()  # so that what the store borrows can be copied in
        pin(self, found, pinned)
        self.log.update(found.number, pinned=pinned)

    def runner(self, request: Request, plan: Plan, cleanup: contextlib.ExitStack) -> "Runner":
        from ligate.tune.cache.stopping import Stop
        from ligate.tune.run.runner import Runner
        from ligate.tune.run.steps import Worker

        stop = Stop(f"{self.home}/running", request.cancel)
        cleanup.callback(stop.close)
        return Runner(plan, Worker(self.store, self.fingerprints, stop), self.resources, request.listen, cleanup)

    def _attempt(self, request: Request, plan: Plan, needed: Sequence[str]) -> Result:
        """A stored summary will do, provided that the outputs of the `needed` stages are in the store."""
        pipeline, source = plan.pipeline, self._input(request)
        provenance = plan.provenance(source.digest())
        seed = request.seed if request.sample is not None or not pipeline.ordered else 0
        stages = [(each.stage.name, each.key) for each in plan.stages]
        key = key_of(
            self.store.url, provenance["digest"], stages, request.sample, seed, pipeline.ordered, pipeline.region_size
        )
        head = self.log.head()
        summary = self.log.summary(key)
        result = summary and Result.from_json(summary | {"values": plan.values, "seed": request.seed}, pipeline)
        if not result or not self._is_stored(result, needed):
            result = self._compute(request, plan, source, key)
            self.log.keep_summary(result)
            _give_reasons(result, changes(head.provenance, provenance) if head else None)
        if request.cancel is not None and request.cancel.is_set():
            raise Stopped("the run was stopped")
        if request.recorded:
            result.version = self.log.add(result, provenance, head.number if head else None)
            if not result.reused and self.log.version(result.version).pinned:
                self.pin(result.version)
        return result

    def _is_stored(self, result: Result, stages: Sequence[str]) -> bool:
        try:
            for stage in stages:
                self.data(result, stage)
        except Evicted:
            return False
        return True

    def _compute(self, request: Request, plan: Plan, source: Input, key: str) -> Result:
        with contextlib.ExitStack() as cleanup:
            runner = self.runner(request, plan, cleanup)
            try:
                runner.run(source, request.sample, request.seed)
            except ToolError as error:
                self._keep_failed_input(error)
                raise
            self.store.put_record(f"steps/run-{key}", {"datasets": runner.datasets, "regions": runner.regions})
        pipeline = plan.pipeline
        unit = "regions" if pipeline.samples_regions else runner.datasets[0].kind.unit
        sizes = runner.records, runner.total, unit
        return Result(
            key, pipeline, plan.values, request.sample, request.seed, *sizes, runner.reports, runner.datasets[-1].digest
        )

    def _keep_failed_input(self, error: ToolError) -> None:
        from ligate.tune.cache import outputs

        data = next(iter(error.args[4:]), None)
        if data is not None and data.size <= _LARGEST_FAILED_BATCH:
            path = f"{self.home}/failed-input.{data.kind.extension}"
            with contextlib.suppress(OSError, Evicted):
                outputs.write(self.store, data, path, None)
                error.add_note(f"its input is in {path}")

    def _input(self, request: Request) -> Input:
        def tick(size: int) -> None:
            if request.cancel is not None and request.cancel.is_set():
                raise Stopped("the run was stopped")
            request.listen(Progress("reading the input", size, 0, []))

        return Input(request.pipeline, self.folder, self.store, self.log, self.fingerprints, tick)

    def _checked_output(self, pipeline: Pipeline, output: Path, stage: str | None) -> str:
        from ligate.tune.cache import outputs

        _place(pipeline, stage)
        url = "-" if output == "-" else _absolute(output)
        for name in (*pipeline.inputs, self.file):
            other = locate(name, self.folder)
            if url == other or (os.path.exists(url) and os.path.exists(other) and os.path.samefile(url, other)):
                raise InputError(f"the output would overwrite {name}")
        outputs.check_writable(url, self.storage_options)
        return url

    def _read_text(self) -> str:
        status = None if "://" in self.file else os.stat(self.file)
        signature = signature_of(status) if status and is_settled(status) else ""
        if not signature or signature != self._text[0]:
            self._text = signature, pipeline_file.read(self.file, self.storage_options)
        return self._text[1]


def _absolute(path: Path) -> str:
    url = os.fspath(path).removeprefix("file://")
    return url if "://" in url else os.path.abspath(os.path.expanduser(url))


def _place(pipeline: Pipeline, stage: str | None) -> int:
    return -1 if stage is None else 0 if stage == "input" else 1 + pipeline.position(stage)


def _give_reasons(result: Result, changed: list[tuple[str, str]] | None) -> None:
    fallback = "first run" if changed is None else "new records"
    for report in result.stages:
        own = [
            text for stage, text in changed or () if stage == report.name or (not stage and fallback == "new records")
        ]
        if report.computed:
            report.reason = ", ".join(own) or fallback
        if own:
            fallback = "its input changed"
