"""Where the built-in stages run: a dataset as a file that every worker can reach, an engine, and a way back."""

import contextlib
import dataclasses
import functools
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import ligate_fs
from ligate.germline.running import Run
from ligate.germline.settings import Regions, Settings
from ligate.runtime.engines.base import Engine
from ligate.runtime.engines.local import LocalEngine
from ligate.tune.cache import outputs
from ligate.tune.cache.store import Store, discard
from ligate.tune.config.pipeline_file import locate
from ligate.tune.data.batching import Rules, cut
from ligate.tune.data.datasets import Dataset, Part
from ligate.tune.data.formats import FORMATS
from ligate.tune.data.streams import ReadInto, buffered, object_reader, reader_of
from ligate.tune.errors import DependencyChanged
from ligate_fs.errors import InputError

if TYPE_CHECKING:
    from ligate.tune.run.runner import Runner
    from ligate_fs.objects.sources import Source

T = TypeVar("T")
R = TypeVar("R")

_SMALL_READS = 16 << 20  # Below this, starting worker processes takes longer than the work.
# Fixed, so that the bytes of a stage's output do not depend on the number of workers.
_SHARD_SIZES = 2 << 20, 32 << 20


class Bench(contextlib.ExitStack):
    """A stage's input and output as files, and the settings to run it with.

    With a `key`, the files outlive a stop or a failure, so that the step's command finds its finished shards again.
    """

    def __init__(self, runner: "Runner", data: Dataset, key: str = "", *, small: bool = False) -> None:
        super().__init__()
        self._runner, self._data, self._key, self._small = runner, data, key, small
        self._store, self._storage = runner.worker.store, runner.worker.fingerprints.storage_options
        pipeline, folder = runner.plan.pipeline, runner.plan.folder
        self.reference = locate(pipeline.reference, folder) if pipeline.reference else None
        intervals = [locate(pipeline.intervals, folder)] if pipeline.intervals else []
        self.regions = Regions(intervals, padding=pipeline.interval_padding)

    def __enter__(self) -> "Bench":
        with contextlib.ExitStack() as opening:
            folder, data = opening.enter_context(self._folder()), self._data
            self.reads, self.output = data.origin[0] if data.origin else f"{folder}/input.bam", f"{folder}/output.bam"
            if not data.origin and not _exists(self.reads, self._storage):
                outputs.write(self._store, data, self.reads, self._storage)
            size = ligate_fs.open_source(self.reads, self._storage).size
            self._engine = engine_for(self._runner, small=self._small or size < _SMALL_READS)
            self.settings = Settings(
                shard_size=min(max(size // 256, _SHARD_SIZES[0]), _SHARD_SIZES[1]),
                compression_level=1,
                storage_options=self._storage,
                engine=self._engine,
            )
            self.push(opening.pop_all())
        return self

    def run(self) -> Run:
        return Run("tune", self.reads, self.reference, (), [self.output], self.settings)

    def keep_output(self, *, as_sam: bool = False) -> list[Part]:
        """BAM is hashed and stored by the workers."""
        size = self._runner.plan.pipeline.batch_size
        if as_sam:
            text = _sam_text(object_reader(self.output, self._storage), self._store.scratch())
            return cut(reader_of(text), Rules(FORMATS["sam"], size), self._store.put)
        source = ligate_fs.open_source(self.output, self._storage)
        return list(self._engine.map(functools.partial(_keep, self._store, source, size), range(0, source.size, size)))

    @contextlib.contextmanager
    def _folder(self) -> Iterator[str]:
        stop = self._runner.worker.stop
        with stop.claim(self._key) as own:
            name = self._key if own else os.urandom(12).hex()
            resumable = False
            try:
                yield self._store.open_workspace(stop.owner, name)
            except BaseException as error:
                resumable = own and not isinstance(error, InputError | DependencyChanged)
                raise
            finally:
                if not resumable:
                    self._store.remove_workspace(stop.owner, name)


def _exists(url: str, storage_options: dict[str, Any] | None) -> bool:
    try:
        ligate_fs.open_source(url, storage_options)
    except FileNotFoundError:
        return False
    return True


def _keep(store: Store, source: "Source", size: int, start: int) -> Part:
    return Part(store.put(source.read(start, min(start + size, source.size))))


def _sam_text(bam: ReadInto, scratch: str) -> Iterator[bytes]:
    import pysam

    try:
        with open(scratch, "wb") as file:
            shutil.copyfileobj(buffered(bam), file)
        with pysam.AlignmentFile(scratch) as reads:
            yield str(reads.header).encode()
            yield from (f"{read.to_string()}\n".encode() for read in reads)
    finally:
        discard(scratch)


def engine_for(runner: "Runner", *, small: bool) -> Engine:
    inline = small and runner.resources.spark is None
    return _Stoppable(LocalEngine(1) if inline else runner.workers.engine(), runner.worker.stop.check)


@dataclasses.dataclass(frozen=True)
class _Stoppable:
    """An engine that gives up between two tasks once the run has been superseded."""

    engine: Engine
    check: Callable[[], None]

    @property
    def workers(self) -> int:
        return self.engine.workers

    def map(self, task: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
        return self._checked(self.engine.map(task, items))

    def shuffle(
        self,
        scatter: Callable[[T], Iterable[tuple[int, bytes]]],
        items: Sequence[T],
        gather: Callable[[int, Iterable[bytes]], R],
        partitions: int,
    ) -> Iterator[R]:
        return self._checked(self.engine.shuffle(scatter, items, gather, partitions))

    def _checked(self, results: Iterator[R]) -> Iterator[R]:
        self.check()
        for result in results:
            yield result
            self.check()
