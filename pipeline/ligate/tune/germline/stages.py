"""The built-in stages: ligate's own commands, run between the tuner's datasets.

`markdup` and `bqsr` are one step each, since both learn from all their input. `call` is two: assembly, cached by
shard, and genotyping, which is all that a changed threshold runs again.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ligate.caller.options import GENOTYPING_OPTIONS
from ligate.germline import commands
from ligate.germline.settings import Regions
from ligate.reference.fasta import Reference, open_reference
from ligate.runtime import checkpoints, warm_up
from ligate.tune.cache.fingerprints import Fingerprints
from ligate.tune.cache.store import Store
from ligate.tune.config.pipeline_file import locate
from ligate.tune.data.batching import Rules, cut
from ligate.tune.data.datasets import Blob, Dataset, Part, key_of
from ligate.tune.data.formats import FORMATS
from ligate.tune.data.streams import reader_of
from ligate.tune.errors import DependencyChanged
from ligate.tune.germline.workspace import Bench, engine_for
from ligate.tune.run import steps
from ligate.tune.run.plan import BoundStage
from ligate.tune.run.steps import Outcome, Worker
from ligate_sink.formats.bam.header import BamHeader

if TYPE_CHECKING:
    from ligate.caller.calling import Caller
    from ligate.reads.batch import ReadBatch
    from ligate.reads.shards import Shard
    from ligate.reads.sorted_reads import SortedReads
    from ligate.tune.run.runner import Region, Runner

_SMALL_EVIDENCE = 8 << 20  # Below this, starting worker processes takes longer than the work.


def run_stage(runner: "Runner", bound: BoundStage, data: Dataset) -> Outcome:
    if bound.stage.builtin == "call":
        return _call(runner, bound, data)
    key = key_of(bound.key, data.digest)

    def compute() -> Outcome:
        with Bench(runner, data, key) as bench:
            common: dict[str, Any] = {
                "reference": bench.reference,
                "regions": bench.regions,
                "settings": bench.settings,
            }
            if bound.stage.builtin == "markdup":
                done = commands.markdup(bench.reads, bench.output, duplicates=bound.options, **common)
            else:
                sites = [locate(name, runner.plan.folder) for name in bound.stage.needs]
                done = commands.bqsr(bench.reads, known_sites=sites, output=bench.output, bqsr=bound.options, **common)
            _require_unchanged(runner, bound, data)
            resumed = sum(stage.resumed_tasks for stage in done.stages)
            return Outcome(
                bench.keep_output(),
                seconds=sum(task.cpu_seconds for stage in done.stages for task in stage.tasks),
                messages=f"It went on from {resumed} finished tasks." * bool(resumed),
            )

    return steps.cached(runner.worker.store, key, compute)


def load_genotyper() -> None:
    from ligate.caller.warm_up import warm_up_sites

    warm_up.import_modules(("ligate.caller.calling", "ligate.tune.analysis.accuracy"))
    warm_up_sites()


def region_texts(regions: Sequence["Region"] | None) -> list[str]:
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
        engine = engine_for(runner, small=evidence.size < _SMALL_EVIDENCE)
        texts = engine.map(functools.partial(_genotype_shard, store, caller), [part.body for part in evidence.filled])
        chunks = (chunk for chunks in ([caller.vcf_header().encode()], texts) for chunk in chunks)
        parts = cut(reader_of(chunks), Rules(FORMATS["vcf"], runner.plan.pipeline.batch_size), store.put)
        return Outcome(parts, assembly.seconds - assembly.start_up)

    outcome = steps.cached(store, key_of(bound.key, key), genotype)
    outcome.computed += steps_taken.computed
    outcome.reused += steps_taken.reused
    if steps_taken.reused:
        outcome.messages = "The assembly was reused; only genotyping ran."
    return outcome


def _assemble(runner: "Runner", bound: BoundStage, data: Dataset, key: str) -> Outcome:
    options = bound.options
    with Bench(runner, data) as bench, bench.run() as this:
        this.begin(
            warm_up.CALLER + warm_up.READS, Regions(region_texts(runner.regions)) if runner.regions else bench.regions
        )
        from ligate.caller.calling import Caller

        caller = Caller(this.header, this.reference, this.intervals, options)
        reads = this.open_reads(analysed=True, padding=options.assembly_region_padding, random_access=True)
        task = functools.partial(_assemble_shard, runner.worker, key, reads, caller)
        header = runner.worker.store.put(
            checkpoints.dumps((this.header.text, this.header.contigs, this.header.lengths))
        )
        found, shards = Outcome([Part(Blob(header.digest, 0), header)]), reads.shards()
        for done, outcome in enumerate(this.work.engine.map(task, shards), 1):
            found.add(outcome)
            runner.announce(bound.stage.name, done, len(shards))
        _require_unchanged(runner, bound, data)
        return Outcome(found.parts, found.seconds)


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
