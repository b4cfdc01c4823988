"""Where the built-in stages run: a dataset as a file that every worker can reach, an engine, and a way back."""

import contextlib
import dataclasses
import functools
import os
import shutil
from collections.abc import Callable, Iterator
from typing import Any

import ligate_fs
from ligate.germline.running import Run
from ligate.germline.settings import Regions, Settings
from ligate.runtime.engines.base import Engine
from ligate.runtime.engines.local import LocalEngine
from ligate.runtime.scratch import scratch_folder
from ligate.tune.cache import outputs
from ligate.tune.cache.store import Store
from ligate.tune.config.pipeline_file import Pipeline
from ligate.tune.data.batching import Rules, cut
from ligate.tune.data.datasets import Batch, Dataset
from ligate.tune.data.formats import FORMATS
from ligate.tune.data.streams import stream_of
from ligate.tune.errors import DependencyChanged
from ligate.tune.run.runner import Runner
from ligate_fs.errors import InputError
from ligate_fs.stores.settings import StorageOptions

_SMALL_READS = 16 << 20  # Below this, starting worker processes takes longer than the work.
# Fixed, so that the bytes of a stage's output do not depend on the number of workers.
_SHARD_SIZES = 2 << 20, 32 << 20


@dataclasses.dataclass(frozen=True)
class Workspace:
    """A stage's input and output as files, and the settings to run it with."""

    runner: Runner
    reads: str
    output: str
    reference: str | None
    regions: Regions
    settings: Settings

    def run(self) -> Run:
        return Run("tune", {"-I": self.reads, "-R": self.reference}, {"-O": self.output}, [], self.settings)

    def keep_output(self, *, as_sam: bool = False) -> list[Batch]:
        """BAM is hashed and stored by the workers."""
        size, store, options = self.runner.pipeline.batch_size, self.runner.worker.store, self.settings.storage_options
        if as_sam:
            return cut(stream_of(sam_text(self.output, None, options)), Rules(FORMATS["sam"], size), store.put)
        source = ligate_fs.open_source(self.output, options)
        assert self.settings.engine is not None
        return list(
            self.settings.engine.map(functools.partial(_keep, store, source, size), range(0, source.size, size))
        )


@contextlib.contextmanager
def open_workspace(runner: Runner, data: Dataset, key: str = "", *, small: bool = False) -> Iterator[Workspace]:
    """With a `key`, the files outlive a stop or a failure, so that the step's command finds its finished shards."""
    pipeline, store, stop = runner.pipeline, runner.worker.store, runner.worker.stop
    options, resumable = runner.worker.fingerprints.storage_options, False
    with stop.claim(key) as own:
        name = key if own else os.urandom(12).hex()
        try:
            folder = store.open_workspace(stop.owner, name)
            reads = data.origin[0] if data.origin else f"{folder}/input.{data.kind.extension}"
            if not data.origin and not _holds(reads, data, store, options):
                outputs.write(store, data, reads, options)
            size = ligate_fs.open_source(reads, options).size
            settings = Settings(
                shard_size=min(max(size // 256, _SHARD_SIZES[0]), _SHARD_SIZES[1]),
                compression_level=1,
                storage_options=options,
                engine=engine_for(runner, small=small or size < _SMALL_READS),
                provenance=False,
            )
            reference = pipeline.locate(pipeline.reference) if pipeline.reference else None
            yield Workspace(runner, reads, f"{folder}/output.bam", reference, intervals_of(pipeline), settings)
        except BaseException as error:
            resumable = own and not isinstance(error, InputError | DependencyChanged)
            raise
        finally:
            if not resumable:
                store.remove_workspace(stop.owner, name)


def intervals_of(pipeline: Pipeline) -> Regions:
    return Regions(
        [pipeline.locate(pipeline.intervals)] if pipeline.intervals else [], padding=pipeline.interval_padding
    )


def sam_text(url: str, reference: str | None, storage_options: StorageOptions) -> Iterator[bytes]:
    import pysam

    with scratch_folder("tune") as folder:
        if "://" in url:
            with outputs.open_url(url, storage_options) as source, open(url := f"{folder}/reads", "wb") as copy:
                shutil.copyfileobj(source, copy)
        with pysam.AlignmentFile(url, reference_filename=reference) as reads:
            yield str(reads.header).encode()
            yield from (f"{read.to_string()}\n".encode() for read in reads)


def engine_for(runner: Runner, *, small: bool) -> Engine:
    inline = small and runner.workers.resources.spark is None
    return _Stoppable(LocalEngine(1) if inline else runner.workers.engine(), runner.worker.stop.check)


def _holds(url: str, data: Dataset, store: Store, storage_options: StorageOptions) -> bool:
    """Whether a stopped run has left the data there, unharmed. Writing it again would lose that run's shards."""
    try:
        with outputs.open_url(url, storage_options) as file:
            return all(file.read(len(chunk)) == chunk for chunk in outputs.chunks(store, data)) and not file.read(1)
    except FileNotFoundError:
        return False


def _keep(store: Store, source: "ligate_fs.Source", size: int, start: int) -> Batch:
    return Batch(store.put(source.read(start, min(start + size, source.size))))


@dataclasses.dataclass(frozen=True)
class _Stoppable:
    """An engine that gives up between two tasks once the run has been superseded."""

    engine: Engine
    check: Callable[[], None]

    def __getattr__(self, name: str) -> Any:
        def checked(*arguments: Any) -> Iterator[Any]:
            self.check()
            for result in getattr(self.engine, name)(*arguments):
                yield result
                self.check()

        return checked if name in ("map", "shuffle") else getattr(self.engine, name)
