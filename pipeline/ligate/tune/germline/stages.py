"""The built-in stages: ligate's own commands, run between the tuner's datasets.

Most are one step, since they learn from all their input. `call` is two: assembly, cached by shard, and genotyping,
which is all that a changed threshold runs again.
"""

import dataclasses
import functools
import itertools
from typing import Any

import ligate
from ligate.caller.calling import Caller
from ligate.caller.options import GENOTYPING_OPTIONS
from ligate.germline.settings import Regions
from ligate.reads.batch import ReadBatch
from ligate.reads.shards import Shard
from ligate.reads.sorted_reads import SortedReads
from ligate.reference.checks import check_reads
from ligate.runtime import checkpoints, warm_up
from ligate.tune.cache.fingerprints import Fingerprints
from ligate.tune.cache.store import Store
from ligate.tune.data.batching import Rules, cut
from ligate.tune.data.datasets import Batch, Blob, Dataset, key_of
from ligate.tune.data.formats import FORMATS
from ligate.tune.data.streams import stream_of
from ligate.tune.errors import DependencyChanged, SettingError
from ligate.tune.germline.workspace import engine_for, open_workspace
from ligate.tune.run.plan import BoundStage
from ligate.tune.run.results import region_texts
from ligate.tune.run.runner import Runner
from ligate.tune.run.steps import Outcome, Worker, cached
from ligate_sink.formats.bam.header import BamHeader
from ligate_sink.reading.reference import Reference, open_reference

_SMALL_EVIDENCE = 8 << 20  # Below this, starting worker processes takes longer than the work.


def run_stage(runner: Runner, bound: BoundStage, data: Dataset) -> Outcome:
    if bound.stage.builtin == "call":
        return _call(runner, bound, data)
    key = key_of(bound.key, data.digest)

    def compute() -> Outcome:
        with open_workspace(runner, data, key) as space:
            common: dict[str, Any] = {"output": space.output, "reference": space.reference, "settings": space.settings}
            if bound.stage.builtin == "align":
                fastq = ligate.Fastq((space.reads,), sample_name=bound.stage.sample_name)
                done = ligate.align_reads(fastq, align=bound.options, **common)
            elif bound.stage.builtin == "markdup":
                done = ligate.markdup(space.reads, regions=space.regions, duplicates=bound.options, **common)
            else:
                common["known_sites"] = list(map(runner.pipeline.locate, bound.stage.needs))
                done = ligate.recalibrate(space.reads, regions=space.regions, bqsr=bound.options, **common)
            _require_unchanged(runner, bound, data)
            resumed = sum(stage.resumed_tasks for stage in done.stages)
            return Outcome(
                space.keep_output(),
                seconds=sum(stage.cpu_seconds for stage in done.stages),
                messages=f"It went on from {resumed} finished tasks." * bool(resumed),
            )

    return cached(runner.worker.store, key, compute)


@functools.lru_cache(maxsize=4)
def _reference(url: str, digest: str, files: Fingerprints) -> Reference:
    """Opened once for as long as the file stays the same."""
    return open_reference(url, files.storage_options)


def _call(runner: Runner, bound: BoundStage, data: Dataset) -> Outcome:
    store, options, pipeline = runner.worker.store, bound.options, runner.pipeline
    if options.sex == "auto":
        raise SettingError(f"{bound.stage.name}.sex", "cannot be told from a sample of regions: say male or female")
    defaults = {field.name: field.default for field in dataclasses.fields(options) if field.name in GENOTYPING_OPTIONS}
    key = key_of(bound.base_key, repr(dataclasses.replace(options, **defaults)), data.digest, runner.regions)
    steps_taken = Outcome()

    def genotype() -> Outcome:
        steps_taken.add(assembly := cached(store, key, functools.partial(_assemble, runner, bound, data, key)))
        evidence, url = Dataset("bytes", tuple(assembly.batches)), pipeline.locate(pipeline.reference)
        assert evidence.header is not None
        header = BamHeader(*checkpoints.loads(store.read(evidence.header)))
        files = runner.worker.fingerprints
        caller = Caller(header, _reference(url, bound.files[url], files), None, options, files.storage_options)
        engine = engine_for(runner, small=evidence.size < _SMALL_EVIDENCE)
        texts = engine.map(functools.partial(_genotype_shard, store, caller), [each.body for each in evidence.filled])
        stream = stream_of(itertools.chain([caller.vcf_header().encode()], texts))
        batches = cut(stream, Rules(FORMATS["vcf"], pipeline.batch_size), store.put)
        return Outcome(batches, assembly.seconds - assembly.start_up)

    outcome = cached(store, key_of(bound.key, key), genotype)
    outcome.computed += steps_taken.computed
    outcome.reused += steps_taken.reused
    if steps_taken.reused:
        outcome.messages = "The assembly was reused; only genotyping ran."
    return outcome


def _assemble(runner: Runner, bound: BoundStage, data: Dataset, key: str) -> Outcome:
    options = bound.options
    with open_workspace(runner, data) as space, space.run() as this:
        regions = Regions(region_texts(runner.regions)) if runner.regions else space.regions
        this.begin(warm_up.CALLER + warm_up.READS, regions)
        caller = this.caller(options)
        reads = this.open_reads(analysed=True, padding=options.assembly_region_padding, random_access=True)
        task = functools.partial(_assemble_shard, runner.worker, key, reads, caller)
        header = runner.worker.store.put(checkpoints.dumps(dataclasses.astuple(this.header)))
        found, shards = Outcome([Batch(Blob(header.digest, 0), header)]), reads.shards()
        for done, outcome in enumerate(this.work.engine.map(task, shards), 1):
            found.add(outcome)
            runner.announce(bound.stage.name, done, len(shards))
        _require_unchanged(runner, bound, data)
        return Outcome(found.batches, found.seconds)


def _assemble_shard(worker: Worker, key: str, reads: SortedReads, caller: Caller, shard: Shard) -> Outcome:
    def checked(batch: ReadBatch) -> ReadBatch:
        worker.stop.check()
        check_reads(caller.reference, reads.header, batch)
        return batch

    def compute() -> Outcome:
        with reads.open(shard, checked, caller.read_filter()) as view:
            evidence = caller.candidates(shard.spans, view.overlapping)
        return Outcome([Batch(worker.store.put(checkpoints.dumps(evidence)))])

    return cached(worker.store, key_of(key, shard.spans), compute)


def _genotype_shard(store: Store, caller: Caller, evidence: Blob) -> bytes:
    return caller.genotype(checkpoints.loads(store.read(evidence))).text


def _require_unchanged(runner: Runner, bound: BoundStage, data: Dataset) -> None:
    for url, digest in (*bound.files.items(), *filter(None, [data.origin])):
        if runner.worker.fingerprints.of(url) != digest:
            raise DependencyChanged(url)
