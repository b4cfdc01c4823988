"""Unmodified GATK, from bucket to bucket, by the hdfs:// route."""

import os
import subprocess

import pysam
import pytest

from harness.spark import QUICK_JVM
from harness.stores import new_bucket
from ligate.simulation import simulate
from ligate_fs.adapter.spark_conf import gatk_java_options

GATK = os.environ.get("LIGATE_GATK")
pytestmark = pytest.mark.skipif(not GATK, reason="LIGATE_GATK does not name GATK's launcher")


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    sample = simulate(tmp_path_factory.mktemp("sample"), length=20_000)
    pysam.dict(str(sample.reference), "-o", str(sample.reference.with_suffix(".dict")))
    pysam.tabix_index(str(sample.known), preset="vcf", force=True)
    return sample


@pytest.fixture(scope="module")
def inputs(moto_server, sample):
    bucket = new_bucket(moto_server)
    for file in sample.reads.parent.iterdir():
        bucket.put(file.name, file.read_bytes())
    return bucket


def gatk(tool, *arguments, buckets):
    options = [*QUICK_JVM.split(), *gatk_java_options(bucket.bucket for bucket in buckets)]
    environment = os.environ | buckets[0].environ | {"JAVA_TOOL_OPTIONS": " ".join(options)}
    environment |= {"SPARK_LOCAL_IP": "127.0.0.1", "NO_GCE_CHECK": "true", "GOOGLE_CLOUD_PROJECT": "none"}
    spark = ["--spark-master", "local[2]", "--conf", "spark.ui.enabled=false", "--conf", "spark.driver.host=127.0.0.1"]
    result = subprocess.run([GATK, tool, *arguments, *spark], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-6000:]
    assert "Concatenating" in result.stderr
    assert "merging serially" not in result.stderr


def download(store, folder):
    for key in store.keys():
        (folder / key).write_bytes(store.get(key))


def test_print_reads_spark(inputs, moto_store, sample, tmp_path):
    source, target = f"hdfs://{inputs.bucket}/{sample.reads.name}", f"hdfs://{moto_store.bucket}/out.bam"
    gatk("PrintReadsSpark", "-I", source, "-O", target, "--bam-partition-size", "100000", buckets=[inputs, moto_store])

    assert moto_store.keys() == ["out.bam", "out.bam.bai", "out.bam.sbi"]
    download(moto_store, tmp_path)
    with pysam.AlignmentFile(tmp_path / "out.bam") as found, pysam.AlignmentFile(sample.reads) as expected:
        for contig in sample.contigs:
            reads = sorted((read.query_name, read.flag, read.query_sequence) for read in found.fetch(contig))
            assert reads == sorted((read.query_name, read.flag, read.query_sequence) for read in expected.fetch(contig))


@pytest.mark.slow
def test_reads_pipeline_spark(inputs, moto_store, sample, tmp_path):
    source, target = f"hdfs://{inputs.bucket}", f"hdfs://{moto_store.bucket}"
    gatk(
        "ReadsPipelineSpark",
        # GATK's caller drops the scheme from the reference's URL, on real HDFS too.
        *("-I", f"{source}/{sample.reads.name}", "-R", sample.reference),
        *("--known-sites", f"{source}/{sample.known.name}"),
        *("-O", f"{target}/out.vcf.gz", "--output-bam", f"{target}/out.bam"),
        buckets=[inputs, moto_store],
    )

    download(moto_store, tmp_path)
    with pysam.VariantFile(tmp_path / "out.vcf.gz") as calls, pysam.VariantFile(sample.truth) as truth:
        called = {(call.contig, call.pos) for contig in sample.contigs for call in calls.fetch(contig)}
        true = {(variant.contig, variant.pos) for variant in truth}
    assert len(called & true) >= 0.9 * len(called | true) > 0
    with pysam.AlignmentFile(tmp_path / "out.bam") as reads:
        assert reads.count(until_eof=True) == sample.read_count
    assert not moto_store.uploads()
