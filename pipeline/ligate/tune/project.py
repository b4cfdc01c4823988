"""A pipeline file with its store and its history. It turns requests into results, running only what is not stored."""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

from ligate.tune.cache import outputs
from ligate.tune.cache.cleanup import make_room
from ligate.tune.cache.fingerprints import Fingerprints
from ligate.tune.cache.history import History, Run, Version, changes, describe
from ligate.tune.cache.local_store import LocalStore
from ligate.tune.cache.stopping import Stop
from ligate.tune.cache.store import Store
from ligate.tune.config import pipeline_file
from ligate.tune.config.pipeline_file import Pipeline
from ligate.tune.data.datasets import Dataset, blobs_of, key_of
from ligate.tune.errors import DependencyChanged, Evicted, NotStored, Stopped, ToolError
from ligate.tune.run.inputs import Input
from ligate.tune.run.output_files import OutputFiles
from ligate.tune.run.plan import Binder, Plan
from ligate.tune.run.results import Progress, Result
from ligate.tune.run.runner import Runner
from ligate.tune.run.steps import Worker
from ligate.tune.run.workers import Resources, Workers
from ligate_fs.errors import InputError
from ligate_fs.paths import Url
from ligate_fs.stores.settings import StorageOptions

T = TypeVar("T")
Settings = Mapping[str, object]

DEFAULT_STORE = ".ligate-tune"
_ATTEMPTS = 4
_LARGEST_FAILED_BATCH = 256 << 20


@dataclass(frozen=True)
class Request:
    """One run to make. `settings` maps `stage.parameter` to a value. A `sample` of None is everything."""

    pipeline: Pipeline
    settings: Settings = field(default_factory=dict)
    sample: int | None = None
    seed: int = 0
    recorded: bool = True  # whether it enters the history's tree
    need_data: bool = False  # a stored summary is not enough: the outputs must be in the store
    may_run: bool = True  # if not, and the result is not stored, NotStored is raised
    listen: Callable[[Progress], None] = lambda _: None
    cancel: threading.Event | None = None

    def __post_init__(self) -> None:
        if self.sample is not None and (type(self.sample) is not int or not 1 <= self.sample < 1 << 62):
            raise InputError(f"the sample must be a whole number from 1, not {self.sample!r}")
        if type(self.seed) is not int or abs(self.seed) >= 1 << 63:
            raise InputError(f"the seed must be a whole number of up to 18 digits, not {self.seed!r}")

    def check(self) -> None:
        if self.cancel is not None and self.cancel.is_set():
            raise Stopped


class Project:
    """The file is read again for each request. `store` is a folder or a bucket's URL."""

    may_repeat_everything = True
    """Whether a look at a result on everything may run it again, if its outputs are not in the store."""

    def __init__(
        self,
        pipeline: Url,
        store: Url | None = None,
        *,
        workers: int | None = None,
        spark: Any = None,
        spark_conf: Mapping[str, str] | None = None,
        storage_options: StorageOptions = None,
    ) -> None:
        self.name, self.file = os.fspath(pipeline), absolute(pipeline)
        self.folder = os.getcwd() if "://" in self.file else os.path.dirname(self.file)
        self.resources, self.storage_options = Resources(workers, spark, spark_conf or {}), storage_options
        self._read_text()  # so that no store is made for a file that is not there
        url = absolute(store or os.path.join(self.folder, DEFAULT_STORE))
        # SQLite needs a disk, so with a store in a bucket the history stays beside the pipeline file.
        self.home = os.path.join(self.folder, DEFAULT_STORE) if "://" in url else url
        os.makedirs(f"{self.home}/running", exist_ok=True)
        self.store: Store
        if "://" in url:
            from ligate.tune.cache.bucket_store import BucketStore

            self.store = BucketStore(url, storage_options)
        else:
            self.store = LocalStore(url)
            make_room(self.store)
        own_name = self.file if "://" in self.file else os.path.relpath(self.file, self.home)
        self.database = History(f"{self.home}/history.sqlite", own_name)
        self.fingerprints = Fingerprints(self.database, storage_options)
        self.binder = Binder(self.store, self.database, self.fingerprints, frozenset({self.home, self.file}))
        self.output_files = OutputFiles(self.store, self.database, self.home, self.file, storage_options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.database.close()

    @property
    def pipeline(self) -> Pipeline:
        return self.parse(self._read_text())

    def parse(self, text: str) -> Pipeline:
        return pipeline_file.parse(text, self.name, self.folder)

    def request_for(self, version: Version) -> Request:
        """The version on the records that it last ran on."""
        pipeline, run = self.parse(version.text), version.runs[0]
        return Request(pipeline, version.provenance["values"], run.sample, run.seed)

    def submit(self, request: Request, output: Url | None = None, stage: str | None = None) -> Result:
        """Run a request. `output` gets the last stage's bytes, or those of `stage`, which may be "input"."""
        began, stages = time.perf_counter(), ["input", *(each.name for each in request.pipeline.stages)]
        written = stages[_position(request.pipeline, stage)]
        needed = stages if request.need_data else [written] * (output is not None)
        if output is not None:
            self.check_outputs(request.pipeline, request.settings, [output])
        changed: list[str] = []
        for attempts_left in reversed(range(_ATTEMPTS)):
            # A file that changes during two runs in a row is being written by the tool.
            volatile = {word for word in changed if changed.count(word) > 1}
            try:
                result = self._attempt(request, self.binder.bind(request.pipeline, request.settings, volatile), needed)
                if output is not None:
                    self._write(result, absolute(output), written)
                break
            except DependencyChanged as error:
                if not attempts_left:
                    raise InputError(
                        f"{error.args[0]} keeps changing under the tool: if the tool writes it, list it under the "
                        "stage's ignore; on Spark, copy it to every worker"
                    ) from None
                changed += error.args
            except Evicted:
                if not attempts_left:
                    raise
                self.store.wary = True
        result.notes = [
            f"{word} changes whenever its stage runs, so nothing can be reused: list it under the stage's ignore"
            for word in sorted(volatile)
        ]
        result.seconds = time.perf_counter() - began
        return result

    def identify(self, request: Request) -> tuple[str, dict[str, Any]]:
        """The key of the result that a request would give with today's tools and files, and its provenance."""
        return self._identify(request, self.binder.bind(request.pipeline, request.settings), self.input(request))

    def changes_since(self, version: Version) -> list[str]:
        """Why running the version today would not give what it gave."""
        try:
            return describe(version.provenance, self.identify(self.request_for(version))[1])
        except (InputError, OSError) as error:
            return [str(error)]

    def result_of(
        self, version: Version, sample: int | None, seed: int, cancel: threading.Event | None = None
    ) -> Result:
        """The version's own result on these records, made with the tools and files of its day."""
        request = replace(self.request_for(version), sample=sample, seed=seed, recorded=False, cancel=cancel)
        result = (run := version.run_on(sample, seed)) and self._recall(run.result, request, dict(request.settings))
        if not result:
            if changed := self.changes_since(version):
                raise InputError(f"v{version.number} has no result on these records, and cannot be run: {changed[0]}")
            result = self.submit(replace(request, may_run=self.may_repeat_everything or sample is not None))
        result.version = version.number
        return result

    def reading(self, results: Sequence[Result], read: Callable[[], T]) -> T:
        """Call `read`. If outputs of these results are freed or damaged, make them again, and call it once more."""
        with contextlib.suppress(Evicted):
            return read()
        self.store.wary = True
        for result in results:
            if not self._is_stored(result, ["input", *(report.name for report in result.stages)]):
                may_run = self.may_repeat_everything or result.sample is not None
                request = Request(result.pipeline, result.values, result.sample, result.seed, False, True, may_run)
                if self.identify(request)[0] != result.key or self.submit(request).digest != result.digest:
                    name = f"v{result.version}" if result.version else "that run"
                    raise InputError(f"the outputs of {name} were freed, and today's tools and files make other ones")
        return read()

    def data(self, result: Result, stage: str | None = None) -> Dataset:
        """A stage's output in a run: by default the last one's; with "input", what went in."""
        if not (datasets := self.datasets(result.key)):
            raise Evicted("that run is not in the store: run the version again")
        data = datasets[_position(result.pipeline, stage)]
        if not self.store.has(data.content):
            self._borrow_input(result.pipeline)
            if not self.store.has(data.content):
                raise Evicted("that output has been freed: run the version again")
        return data

    def sampled_regions(self, key: str) -> list[tuple[str, int, int]]:
        return list(map(tuple, (self.store.record(f"steps/run-{key}") or {}).get("regions") or ()))

    def datasets(self, key: str) -> list[Dataset]:
        """What went into a run, then each stage's output."""
        return list(map(Dataset.load, (self.store.record(f"steps/run-{key}") or {}).get("datasets", ())))

    def check_outputs(self, pipeline: Pipeline, settings: Settings, files: Sequence[Url]) -> None:
        """Refuse, before any work, outputs that cannot be written or would destroy what the pipeline reads."""
        self.output_files.check(self.binder.bind(pipeline, settings), list(map(absolute, files)))

    def write(self, result: Result, output: Url, stage: str | None = None) -> None:
        self.check_outputs(result.pipeline, result.values, [output])
        name = stage or result.stages[-1].name
        self.reading([result], lambda: self._write(result, absolute(output), name))

    def pin(self, version: str | int, pinned: bool = True) -> None:
        """`gc` spares every stage's output of a pinned version."""
        found = self.database.version(version)
        name, runs = key_of(self.file, found.number), [self.datasets(run.result) for run in found.runs]
        if pinned:
            blobs = blobs_of(batch for datasets in runs for data in datasets for batch in data.batches)
            self.store.put_record(f"pins/{name}", sorted(blob.digest for blob in blobs))
            if isinstance(self.store, LocalStore):
                self._borrow_input(self.parse(found.text))
                with contextlib.suppress(Evicted):
                    for blob in {blob for datasets in runs for data in datasets[1:] for blob in data.content}:
                        self.store.own(blob)
        else:
            self.store.remove("pins", [f"{name}.json"])
        self.database.update(found.number, "pinned", pinned)

    def input(self, request: Request) -> Input:
        def tick(size: int) -> None:
            request.check()
            request.listen(Progress("reading the input", size, 0, []))

        return Input(request.pipeline, self.store, self.database, self.fingerprints, tick)

    @contextlib.contextmanager
    def runner(self, request: Request, plan: Plan) -> Iterator[Runner]:
        kind = Runner
        if any(stage.builtin for stage in plan.pipeline.stages):
            from ligate.tune.germline.runner import GermlineRunner

            kind = GermlineRunner
        with contextlib.closing(Stop(f"{self.home}/running", request.cancel)) as stop, contextlib.ExitStack() as stack:
            workers = Workers(self.resources, stop, stack)
            runner = kind(plan, Worker(self.store, self.fingerprints, stop), workers, request.listen)
            try:
                yield runner
            except ToolError as error:
                self._keep_failed_input(error)
                raise
            finally:
                for command in plan.commands:
                    self.binder.indirect(command.search).note_writes(command.indirect)

    def _identify(self, request: Request, plan: Plan, source: Input) -> tuple[str, dict[str, Any]]:
        pipeline, digest = plan.pipeline, source.digest()
        seed = request.seed if request.sample is not None or not pipeline.ordered else 0
        stages = [(each.stage.name, each.key) for each in plan.stages]
        key = key_of(self.store.url, digest, stages, request.sample, seed, pipeline.ordered, pipeline.region_size)
        return key, plan.provenance(digest)

    def _attempt(self, request: Request, plan: Plan, needed: Sequence[str]) -> Result:
        """A stored summary will do, provided that the outputs of the `needed` stages are in the store."""
        source, head = self.input(request), self.database.head()
        key, provenance = self._identify(request, plan, source)
        result = self._recall(key, request, plan.values)
        if not result or not self._is_stored(result, needed):
            if not request.may_run:
                raise NotStored
            result = self._compute(request, plan, source, key)
            self.database.remember(f"result {key}", result.to_json())
            result.give_reasons(changes(head.provenance, provenance) if head else None)
        request.check()
        if request.recorded:
            run = Run(result.sample, result.seed, key, result.headline, time.time())
            result.version = self.database.add(run, plan.pipeline.text, provenance, head.number if head else None)
            if not result.reused and self.database.version(result.version).pinned:
                self.pin(result.version)
        return result

    def _recall(self, key: str, request: Request, values: Mapping[str, Any]) -> Result | None:
        summary = self.database.recall(f"result {key}")
        return summary and Result.from_json(summary | {"values": values, "seed": request.seed}, request.pipeline)

    def _is_stored(self, result: Result, stages: Sequence[str]) -> bool:
        try:
            for stage in stages:
                self.data(result, stage)
        except Evicted:
            return False
        return True

    def _compute(self, request: Request, plan: Plan, source: Input, key: str) -> Result:
        with self.runner(request, plan) as runner:
            runner.run(source, request.sample, request.seed)
            self.store.put_record(f"steps/run-{key}", {"datasets": runner.datasets, "regions": runner.regions})
        unit = "regions" if plan.pipeline.samples_regions else runner.datasets[0].kind.unit
        scope = request.sample, request.seed, runner.records, runner.total, unit
        return Result(key, plan.pipeline, plan.values, *scope, runner.reports, runner.datasets[-1].digest)

    def _write(self, result: Result, url: str, stage: str) -> None:
        data = self.data(result, stage)
        if data.origin:
            raise InputError(f"the input is read in place: it is {data.origin[0]}")
        is_called = any(each.name == stage and each.builtin == "call" for each in result.pipeline.stages)
        self.output_files.write(data, url, is_called=is_called)

    def _borrow_input(self, pipeline: Pipeline) -> None:
        """Lets the store find the bytes of which it keeps no copy, since they are the input's."""
        if isinstance(self.store, LocalStore) and not (pipeline.samples_regions and pipeline.stages[0].builtin):
            with contextlib.suppress(OSError, InputError):
                self.input(Request(pipeline)).dataset()

    def _keep_failed_input(self, error: ToolError) -> None:
        data = next(iter(error.args[4:]), None)
        if data is not None and data.size <= _LARGEST_FAILED_BATCH:
            path = f"{self.home}/failed-input.{data.kind.extension}"
            with contextlib.suppress(OSError, Evicted):
                outputs.write(self.store, data, path, None)
                error.add_note(f"its input is in {path}")

    def _read_text(self) -> str:
        with outputs.open_url(self.file, self.storage_options) as file:
            return pipeline_file.read(file, self.name)


def absolute(path: Url) -> str:
    url = pipeline_file.locate(os.fspath(path), "")
    return url if "://" in url or url == "-" else os.path.abspath(url)


def _position(pipeline: Pipeline, stage: str | None) -> int:
    return -1 if stage is None else 0 if stage == "input" else 1 + pipeline.position(stage)
