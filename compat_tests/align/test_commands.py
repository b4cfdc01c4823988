"""From FASTQ by the command line, in a bucket, and on Spark."""

import time
from concurrent.futures import ThreadPoolExecutor

import pysam
import pytest

import ligate
from harness import commands
from harness.alignment import ONE_WORKER
from harness.commands import tool, vcf_records
from harness.spark import spark_session, standalone_cluster, wait_for_executors
from ligate.simulation import simulate


def test_from_bucket_to_bucket(moto_store, tmp_path):
    sample = simulate(tmp_path, length=20_000, seed=6)
    first, second = sample.write_fastq()
    tool("bwa", "index", sample.reference)
    for file in (first, second, sample.known, *tmp_path.glob("ref.fa*")):
        moto_store.put(f"in/{file.name}", file.read_bytes())
    url = moto_store.url
    inputs = ["-F1", url(f"in/{first.name}"), "-F2", url(f"in/{second.name}"), "--sample-name", "S"]
    inputs += ["-R", url("in/ref.fa"), "--workers", 1]

    outputs = ["-O", url("out/S.g.vcf.gz"), "-ERC", "GVCF", "--output-bam", url("out/S.cram")]
    commands.ligate("run", *inputs, "--known-sites", url("in/known.vcf.gz"), *outputs, environ=moto_store.environ)
    bwa = ["--aligner", "bwa mem -p {index} -"]
    commands.ligate("align", *inputs, *bwa, "-O", url("out/S.bam"), environ=moto_store.environ)

    written = [key.removeprefix("out/S.") for key in moto_store.keys() if not key.startswith("in/")]
    assert written == ["bam", "bam.bai", "cram", "cram.crai", "g.vcf.gz", "g.vcf.gz.tbi"]
    assert len(vcf_records(moto_store.get("out/S.g.vcf.gz"))) > 100
    for name, aligner in (("S.cram", "minibwa"), ("S.bam", "bwa")):
        (tmp_path / name).write_bytes(moto_store.get(f"out/{name}"))
        with pysam.AlignmentFile(tmp_path / name, reference_filename=str(sample.reference)) as reads:
            assert [program["PN"] for program in reads.header["PG"]] == [aligner, "ligate"]
            assert sum(not read.is_supplementary for read in reads) == sample.read_count


@pytest.mark.slow
def test_an_executor_is_killed_while_aligning(moto_store, tmp_path):
    sample = simulate(tmp_path, length=600_000, seed=7)
    inputs = ligate.Fastq(*sample.write_fastq(), "S"), sample.reference, sample.known
    ligate.run(*inputs, tmp_path / "local.vcf.gz", settings=ONE_WORKER)
    with (
        standalone_cluster() as cluster,
        spark_session(cluster.url, {"spark.executor.memory": "600m"}) as session,
        ThreadPoolExecutor(1) as thread,
    ):
        wait_for_executors(session, 2)
        settings = ligate.Settings(spark=session, storage_options=moto_store.options)
        running = thread.submit(ligate.run, *inputs, moto_store.url("out.vcf.gz"), settings=settings)
        while not running.done() and not any("/reads/" in key for key in moto_store.keys()):
            time.sleep(0.05)
        cluster.executors()[0].kill()
        killed_at = time.time()
        [aligning] = (stage for stage in running.result().stages if stage.name == "align")
    assert aligning.start < killed_at < aligning.end
    assert vcf_records(moto_store.get("out.vcf.gz")) == vcf_records((tmp_path / "local.vcf.gz").read_bytes())
    assert moto_store.keys() == ["out.vcf.gz", "out.vcf.gz.tbi"]
