"""A stopped run goes on from its saved work, and gives an unbroken run's output whatever has changed around it."""

import dataclasses
import functools
import random
import signal
import subprocess
import time

import pysam
import pytest

from harness.commands import LIGATE, ligate, run_arguments, vcf_records
from harness.spark import spark_session
from ligate import Regions, Settings
from ligate.germline import commands
from ligate.runtime.engines.local import LocalEngine
from ligate.runtime.engines.spark import SparkEngine
from ligate.simulation import simulate
from ligate_sink.writing.output import Output


def run(sample, output, **options):
    options.setdefault("settings", Settings(workers=1))
    return commands.run(sample.reads, sample.reference, sample.known, output, **options)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_publishes_nothing_and_resumes(sample, expected, stop, tmp_path):
    output = tmp_path / "out.vcf.gz"
    output.write_bytes(b"old")
    arguments = [*map(str, run_arguments(sample, output)), "--shard-size", "25000"]
    heed = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background shell ignores it
    command = [LIGATE, *arguments, "--workers", "2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=heed) as first:
        while first.poll() is None and not list(tmp_path.glob(".ligate/jobs/*/done/*/*"))[4:]:
            time.sleep(0.005)
        first.send_signal(stop)
        message = first.communicate()[1]
    assert first.returncode == (-9 if stop == signal.SIGKILL else 128 + stop)
    if stop != signal.SIGKILL:
        assert f"kept in {tmp_path}/.ligate" in message and "Traceback" not in message
    assert output.read_bytes() == b"old"

    assert "resumed" not in ligate(*arguments, "--min-pruning", "3").stderr
    assert "tasks resumed" in ligate(*arguments, "--workers", "1").stderr
    assert vcf_records(output.read_bytes()) == expected
    assert sorted(file.name for file in tmp_path.iterdir()) == ["out.vcf.gz", "out.vcf.gz.tbi"]


@pytest.mark.parametrize("intervals", [[], ["chr1:1-3000"]], ids=["everything", "a region"])
def test_every_stage_of_a_run_can_be_resumed(sample, intervals, tmp_path, monkeypatch):
    reads = tmp_path / "reads.cram"
    pysam.view("-C", "-T", str(sample.reference), "-o", str(reads), str(sample.reads), catch_stdout=False)
    again = functools.partial(run, dataclasses.replace(sample, reads=reads), regions=Regions(intervals))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Output, "publish", lambda *_, **__: signal.default_int_handler(signal.SIGINT, None))
        again(tmp_path / "out.vcf.gz")
    stages = again(tmp_path / "out.vcf.gz").stages
    assert all(stage.resumed_tasks for stage in stages if "concatenate" not in stage.name) and len(stages) > 3
    again(tmp_path / "fresh.vcf.gz")
    assert vcf_records((tmp_path / "out.vcf.gz").read_bytes()) == vcf_records((tmp_path / "fresh.vcf.gz").read_bytes())


@dataclasses.dataclass
class Stopping:
    """An engine that claims some number of workers, and is interrupted after so many tasks."""

    engine: object
    workers: int
    tasks: int

    def map(self, *arguments):
        return self._counted(self.engine.map(*arguments))

    def shuffle(self, *arguments):
        return self._counted(self.engine.shuffle(*arguments))

    def _counted(self, results):
        for result in results:
            if (tasks := self.tasks - 1) == 0:
                raise KeyboardInterrupt
            self.tasks = tasks
            yield result


@pytest.fixture(scope="module")
def far_mates(tmp_path_factory):
    """A sample in which every fifth pair has its mates on two contigs, so that all the stages have work."""
    sample = simulate(tmp_path_factory.mktemp("far"), length=16_000, seed=8)
    with pysam.AlignmentFile(sample.reads) as bam:
        header, reads = bam.header, list(bam)
    ends = [[read for read in reads if read.reference_id == contig and read.is_read1 != contig] for contig in (0, 1)]
    names = [{read.query_name: read for read in reads if read.is_read1 == first} for first in (False, True)]
    for one, other in list(zip(*ends))[::5]:
        mate, others_mate = names[False][one.query_name], names[True][other.query_name]
        mate.query_name, other.query_name = other.query_name, mate.query_name
        for read, partner in [(one, other), (other, one), (mate, others_mate), (others_mate, mate)]:
            read.next_reference_id, read.next_reference_start = partner.reference_id, partner.reference_start
            read.mate_is_reverse, read.is_proper_pair, read.template_length = partner.is_reverse, False, 0
    with pysam.AlignmentFile(sample.reads, "wb", header=header) as bam:
        for read in reads:
            bam.write(read)
    pysam.index(str(sample.reads))
    pysam.tabix_index(str(sample.known), preset="vcf", force=True)
    return sample


def stop_change_and_resume(sample, folder, seed, engines):
    draw = random.Random(seed)
    side_files = {
        file: file.read_bytes() for ending in ("bai", "fai", "tbi") for file in sample.reads.parent.glob(f"*.{ending}")
    }
    assert len(side_files) >= 3
    regions = Regions(draw.choice([[], [], ["chr1:2000-6000", "chr2"]]))

    def attempt(name, engine, tasks):
        outputs = {"output_bam": folder / f"{name}.bam", "metrics": folder / f"{name}.txt", "table": folder / name}
        stopping = Stopping(engine, draw.choice([1, 2, 7]), tasks)
        settings = Settings(engine=stopping, shard_size=[None, 30_000][seed % 2], provenance=False)
        run(sample, folder / f"{name}.vcf", regions=regions, settings=settings, **outputs)
        with pysam.AlignmentFile(outputs.pop("output_bam")) as bam:
            reads = [read.to_string() for read in bam]
        return -stopping.tasks, [reads, *(file.read_text() for file in [folder / f"{name}.vcf", *outputs.values()])]

    tasks, unbroken = attempt("unbroken", engines[0], 0)
    try:
        for stop_after in [draw.randint(1, tasks), draw.randint(1, tasks), 0]:
            try:
                _, resumed = attempt("resumed", draw.choice(engines), stop_after)
                assert resumed == unbroken
            except KeyboardInterrupt:
                pass
            for file, data in side_files.items():
                file.write_bytes(data) if draw.random() < 0.5 else file.unlink(missing_ok=True)
            staged = sorted(file for file in folder.glob(".ligate/jobs/**/*") if file.is_file())
            for file in draw.sample(staged, min(len(staged), draw.randint(0, 2))):
                file.write_bytes(file.read_bytes()[::-1]) if draw.random() < 0.5 else file.unlink()
    finally:
        for file, data in side_files.items():
            file.write_bytes(data)
    assert not (folder / ".ligate").exists()


@pytest.mark.parametrize("seed", range(12))
def test_a_run_stopped_anywhere_gives_the_unbroken_output(far_mates, seed, tmp_path):
    stop_change_and_resume(far_mates, tmp_path, seed, [LocalEngine(1)])


@pytest.mark.slow
def test_a_run_resumes_on_another_engine(far_mates, tmp_path_factory):
    with spark_session() as session, LocalEngine(2) as processes:
        for seed in range(100, 110):
            engines = [LocalEngine(1), processes, SparkEngine(session)]
            stop_change_and_resume(far_mates, tmp_path_factory.mktemp("run"), seed, engines)
