"""The main job from FASTQ in a store to calls in it, on a simulated sample whose variants are known."""

import contextlib
import functools
import tempfile
from collections.abc import Callable
from typing import TYPE_CHECKING

import loky

import ligate_fs
from ligate_fs.stores.embedded import embedded_store

if TYPE_CHECKING:
    from ligate.qc.concordance import Concordance
    from ligate.report.summary import RunSummary

_BUCKET = "demo"
_LARGEST_SHARD = 4 << 20  # Small, so that even this sample is shared out and joined.
_OUTPUT = f"s3://{_BUCKET}/calls.vcf.gz"


def run_demo(length: int, seed: int, workers: int | None, report: str | None, say: Callable[[str], None]) -> str:
    """Returns the outcome as text. `say` is told of each step."""
    with contextlib.ExitStack() as stack:
        store = stack.enter_context(embedded_store())
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="ligate-demo-"))
        # The store's process takes a while to load. Meanwhile so do the workers, and the rest of this one.
        from ligate.align.options import Fastq
        from ligate.germline.commands import run
        from ligate.runtime.engines.local import LocalEngine
        from ligate.runtime.warm_up import PIPELINE, import_modules

        workers = workers or min(2, loky.cpu_count())  # More would spend longer starting than working.
        engine = stack.enter_context(LocalEngine(workers, preload=functools.partial(import_modules, PIPELINE)))
        from ligate.germline.settings import Settings
        from ligate.qc.concordance import compare, read_alleles
        from ligate.simulation import simulate
        from ligate_sink.reading.reference import open_reference

        sample = simulate(folder, length=length, seed=seed)
        say(f"Made up {sample.read_count:,} reads over {length:,} bases. Copying them to moto at {store.endpoint_url}")
        store.make_bucket(_BUCKET)
        inputs = (*sample.write_fastq(), sample.reference, sample.known)
        for file in (*inputs, sample.reference.with_suffix(".fa.fai")):
            ligate_fs.write_bytes(f"s3://{_BUCKET}/{file.name}", file.read_bytes(), store.options)

        first, second, fasta, known = (f"s3://{_BUCKET}/{file.name}" for file in inputs)
        say(f"ligate run -F1 {first} -F2 {second} --sample-name demo -R {fasta} --known-sites {known} -O {_OUTPUT}")
        shard_size = min(sample.reads.stat().st_size // (2 * workers), _LARGEST_SHARD)
        settings = Settings(
            engine=engine, shard_size=shard_size, storage_options=store.options, progress=True, report=report
        )
        summary = run(Fastq((first,), (second,), "demo"), fasta, known, _OUTPUT, settings=settings)

        reference = open_reference(str(sample.reference))
        calls = read_alleles(_OUTPUT, reference, storage_options=store.options)
        return _outcome(summary, compare(calls, read_alleles(sample.truth, reference)))


def _outcome(summary: "RunSummary", concordance: "Concordance") -> str:
    counts, everyone, driver = summary.counts, summary.traffic, summary.driver_traffic
    workers = everyone - driver
    lines = [
        f"{counts['reads']:,} reads, {counts['duplicates']:,} duplicates, "
        f"{counts['variants']:,} variants in {summary.seconds:.1f} s",
        "",
        f"{'':8}{'true':>8}{'false':>8}{'missed':>8}{'precision':>11}{'recall':>8}",
        *(
            f"{name:8}{score.true_positives:8,}{score.false_positives:8,}{score.false_negatives:8,}"
            f"{score.precision or 0:11.3f}{score.recall or 0:8.3f}"
            for name, score in zip(("SNVs", "indels"), concordance)
        ),
        "",
        f"Bytes through the driver:  {driver.bytes_read:>12,} read {driver.bytes_written:>12,} written",
        f"Bytes through the workers: {workers.bytes_read:>12,} read {workers.bytes_written:>12,} written",
    ]
    return "\n".join(lines)
