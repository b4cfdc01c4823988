"""The main job on a simulated sample whose variants are known, and the data that the manual's examples use."""

import contextlib
import functools
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import loky

import ligate_fs
from ligate_fs.errors import InputError
from ligate_fs.stores.embedded import embedded_store

if TYPE_CHECKING:
    from ligate.qc.concordance import Concordance
    from ligate.report.summary import RunSummary

_BUCKET = "demo"
_LARGEST_SHARD = 4 << 20  # Small, so that even this sample is shared out and joined.
_OUTPUT = f"s3://{_BUCKET}/calls.vcf.gz"
_TARGET_LENGTH, _TARGET_SPACING = 500, 2000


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


def save_family(folder: str, length: int, seed: int) -> list[Path]:
    """Two parents and two children as FASTQ, a sheet of the first three, and the mother's BAM. Returns the files."""
    from ligate.simulation import simulate_family

    target = Path(folder)
    if "://" in folder or (target.exists() and any(target.iterdir())):
        raise InputError(f"{folder}: the demo's data is saved only in a new or empty folder on this machine")
    with tempfile.TemporaryDirectory(prefix="ligate-demo-") as draft:
        family = simulate_family(draft, samples=4, length=length, seed=seed)
        fastq = {member.name: member.write_fastq() for member in family}
        mother = family[0]
        files = {file.name: file for pair in fastq.values() for file in pair} | {
            "ref.fa": mother.reference,
            "ref.fa.fai": Path(f"{mother.reference}.fai"),
            "known.vcf.gz": mother.known,
            "reads.bam": mother.reads,
            "reads.bam.bai": Path(f"{mother.reads}.bai"),
            "truth.vcf.gz": mother.truth,
        }
        target.mkdir(parents=True, exist_ok=True)
        for name, file in files.items():
            shutil.move(file, target / name)
    trio = (f"{name},{first.name},{second.name}\n" for name, (first, second) in list(fastq.items())[:3])
    (target / "samples.csv").write_text("sample,fastq_1,fastq_2\n" + "".join(trio))
    (target / "targets.bed").write_text(
        "".join(
            f"{contig}\t{end - _TARGET_LENGTH}\t{end}\n"
            for contig, size in mother.contigs.items()
            for end in range(_TARGET_SPACING, size, _TARGET_SPACING)
        )
    )
    return sorted(target.iterdir())
