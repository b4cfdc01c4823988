"""The built-in stages: ligate's own commands, run between the tuner's datasets.

`markdup` and `bqsr` are one step each, since both learn from all their input. `call` is two: assembly, cached by
shard, and genotyping, which is all that a changed threshold runs again.
"""

import contextlib
import dataclasses
import functools
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar

import ligate_fs
from ligate import checkpoints
from ligate.caller.options import GENOTYPING_OPTIONS
from ligate.engines.base import Engine
from ligate.engines.local import LocalEngine
from ligate.germline import commands
from ligate.germline.running import Run
from ligate.germline.settings import Regions, Settings
from ligate.reference.fasta import Reference, open_reference
from ligate.tune import outputs, steps
from ligate.tune.cutting import Rules, cut
from ligate.tune.datasets import Blob, Dataset, Part, key_of
from ligate.tune.errors import DependencyChanged
from ligate.tune.fingerprints import Fingerprints
from ligate.tune.formats import FORMATS
from ligate.tune.pipeline_file import locate
from ligate.tune.piping import ReadInto, buffered, object_reader, reader_of
from ligate.tune.plan import BoundStage
from ligate.tune.steps import Outcome, Worker
from ligate.tune.store import LocalStore, Store, discard
from ligate.warm_up import import_modules
from ligate_sink.bam_reading.header import BamHeader

if TYPE_CHECKING:
    from ligate.caller.calling import Caller
    from ligate.reads.batch import ReadBatch
    from ligate.reads.shards import Shard
    from ligate.reads.sorted_reads import SortedReads
    from ligate.tune.runner import Runner

T = TypeVar("T")
R = TypeVar("R")
Region = tuple[str, int, int]

READ_KERNELS = ("ligate.reads.warm_up", "ligate_sink.warm_up")
_CALLER_KERNELS = ("ligate.caller.warm_up", "ligate.caller.assembly.warm_up", *READ_KERNELS)
# Below these sizes, starting worker processes takes longer than the work.
_SMALL_READS = 16 << 20
_SMALL_EVIDENCE = 8 << 20
# Fixed, so that the bytes of a stage's output do not depend on the number of workers.
_SHARD_SIZES = 2 << 20, 32 << 20


class Bench(contextlib.ExitStack):
    """A stage's input and output as files that every worker can reach, and the settings to run it with."""

    def __init__(self, runner: "Runner", data: Dataset, *, small: bool = False) -> None:
        super().__init__()
        self._runner, self._data, self._small = runner, data, small
        self._storage = runner.worker.fingerprints.storage_options
        name = runner.plan.pipeline.reference
        self.reference = locate(name, runner.plan.folder) if name else None

    def __enter__(self) -> "Bench":
        with contextlib.ExitStack() as opening:
            folder, store, data = self._folder(opening), self._runner.worker.store, self._data
            self.reads, self.output = data.origin[0] if data.origin else f"{folder}/input.bam", f"{folder}/output.bam"
            if not data.origin:
                outputs.write(store, data, self.reads, self._storage)
            size = ligate_fs.open_source(self.reads, self._storage).size
            self.settings = Settings(
                shard_size=min(max(size // 256, _SHARD_SIZES[0]), _SHARD_SIZES[1]),
                compression_level=1,
                storage_options=self._storage,
                engine=_engine(self._runner, small=self._small or size < _SMALL_READS),
            )
            self.push(opening.pop_all())
        return self

    def run(self) -> Run:
        return Run("tune", self.reads, self.reference, (), [self.output], self.settings)

    def keep_output(self, *, as_sam: bool = False) -> Outcome:
        store, size = self._runner.worker.store, self._runner.plan.pipeline.batch_size
        read = object_reader(self.output, self._storage)
        if as_sam:
            read = reader_of(_sam_text(read, store.scratch()))
        return Outcome(cut(read, Rules(FORMATS["sam" if as_sam else "bytes"], size), store.put))

    def _folder(self, cleanup: contextlib.ExitStack) -> str:
        store = self._runner.worker.store
        if isinstance(store, LocalStore):
            os.mkdir(folder := store.scratch())
            cleanup.callback(discard, folder)
            return folder
        name = f"scratch/{os.urandom(12).hex()}"
        cleanup.callback(lambda: store.remove(name, [entry.name for entry in store.entries(name)]))
        return f"{store.url}/{name}"


def run_stage(runner: "Runner", bound: BoundStage, data: Dataset) -> Outcome:
    if bound.stage.builtin == "call":
        return _call(runner, bound, data)

    def compute() -> Outcome:
        with Bench(runner, data) as bench:
            if bound.stage.builtin == "markdup":
                commands.markdup(
                    bench.reads,
                    bench.output,
                    reference=bench.reference,
                    duplicates=bound.options,
                    settings=bench.settings,
                )
            else:
                sites = [locate(name, runner.plan.folder) for name in bound.stage.needs]
                commands.bqsr(
                    bench.reads, str(bench.reference), sites, bench.output, bqsr=bound.options, settings=bench.settings
                )
            _require_unchanged(runner, bound, data)
            return bench.keep_output()

    return steps.cached(runner.worker.store, key_of(bound.key, data.digest), compute)


def load_genotyper() -> None:
    from ligate.caller.warm_up import warm_up_sites

    import_modules(("ligate.caller.calling", "ligate.tune.accuracy"))
    warm_up_sites()


def region_texts(regions: Sequence[Region] | None) -> list[str]:
    return [f"{name}:{start + 1}-{end}" for name, start, end in regions or ()]


@functools.lru_cache(maxsize=4)
def _reference(url: str, digest: str, files: Fingerprints) -> Reference:
    """Opened once for as long as the file stays the same."""
    return open_reference(url, files.storage_options)


def _call(runner: "Runner", bound: BoundStage, data: Dataset) -> Outcome:
    store, options = runner.worker.store, bound.options
    defaults = {field.name: field.default for field in dataclasses.fields(options) if field.name in GENOTYPING_OPTIONS}
    key = key_of(
        "evidence", bound.base_key, repr(dataclasses.replace(options, **defaults)), data.digest, runner.regions
    )
    steps_taken = Outcome()

    def genotype() -> Outcome:
        steps_taken.add(assembly := steps.cached(store, key, functools.partial(_assemble, runner, bound, data, key)))
        from ligate.caller.calling import Caller

        evidence = Dataset("bytes", tuple(assembly.parts))
        assert evidence.header is not None
        header = checkpoints.loads(store.read(evidence.header))
        name = runner.plan.pipeline.reference
        reference = _reference(locate(name, runner.plan.folder), bound.dependencies[name], runner.worker.fingerprints)
        caller = Caller(BamHeader(*header), reference, None, options)
        engine = _engine(runner, small=evidence.size < _SMALL_EVIDENCE)
        texts = engine.map(functools.partial(_genotype_shard, store, caller), [part.body for part in evidence.filled])
        chunks = (chunk for chunks in ([caller.vcf_header().encode()], texts) for chunk in chunks)
        return Outcome(cut(reader_of(chunks), Rules(FORMATS["vcf"], runner.plan.pipeline.batch_size), store.put))

    outcome = steps.cached(store, key_of(bound.key, key), genotype)
    outcome.computed += steps_taken.computed
    outcome.reused += steps_taken.reused
    if steps_taken.reused:
        outcome.messages = "The assembly was reused; only genotyping ran."
    return outcome


def _assemble(runner: "Runner", bound: BoundStage, data: Dataset, key: str) -> Outcome:
    options = bound.options
    with Bench(runner, data) as bench, bench.run() as this:
        this.begin(_CALLER_KERNELS, Regions(region_texts(runner.regions)))
        from ligate.caller.calling import Caller

        caller = Caller(this.header, this.reference, this.intervals, options)
        reads = this.open_reads(analysed=True, padding=options.assembly_region_padding, random_access=True)
        task = functools.partial(_assemble_shard, runner.worker, key, reads, caller)
        header = runner.worker.store.put(
            checkpoints.dumps((this.header.text, this.header.contigs, this.header.lengths))
        )
        parts, shards = [Part(Blob(header.digest, 0), header)], reads.shards()
        for done, outcome in enumerate(this.work.engine.map(task, shards), 1):
            parts += outcome.parts
            runner.announce(bound.stage.name, done, len(shards))
        _require_unchanged(runner, bound, data)
        return Outcome(parts)


def _assemble_shard(worker: Worker, key: str, reads: "SortedReads", caller: "Caller", shard: "Shard") -> Outcome:
    from ligate.reference.checks import check_reads

    def checked(batch: "ReadBatch") -> "ReadBatch":
        worker.stop.check()
        check_reads(caller.reference, reads.header, batch)
        return batch

    def compute() -> Outcome:
        with reads.open(shard, checked) as view:
            evidence = caller.candidates(shard.spans, view.overlapping)
        return Outcome([Part(worker.store.put(checkpoints.dumps(evidence)))])

    return steps.cached(worker.store, key_of(key, shard.spans), compute)


def _genotype_shard(store: Store, caller: "Caller", evidence: Blob) -> bytes:
    return caller.genotype(checkpoints.loads(store.read(evidence))).text


def _require_unchanged(runner: "Runner", bound: BoundStage, data: Dataset) -> None:
    expected = {
        locate(name, runner.plan.folder): digest for name, digest in bound.dependencies.items() if name != "ligate"
    }
    for url, digest in (*expected.items(), *filter(None, [data.origin])):
        if runner.worker.fingerprints.of(url) != digest:
            raise DependencyChanged(url)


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


def _engine(runner: "Runner", *, small: bool) -> Engine:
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
