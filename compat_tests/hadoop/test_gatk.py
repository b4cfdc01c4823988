"""Unmodified GATK, from bucket to bucket, by the hdfs:// route."""

import pysam
import pytest

from harness.gatk import gatk
from harness.stores import new_bucket
from ligate.simulation import simulate
from ligate_fs.adapter.spark_conf import gatk_java_options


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


def routed(tool, *arguments, buckets):
    options = gatk_java_options(bucket.bucket for bucket in buckets)
    return gatk(tool, *arguments, java_options=options, environ=buckets[0].environ)


def on_spark(tool, *arguments, buckets):
    spark = ["--spark-master", "local[2]", "--conf", "spark.ui.enabled=false", "--conf", "spark.driver.host=127.0.0.1"]
    log = routed(tool, *arguments, *spark, buckets=buckets).stderr
    assert "Concatenating" in log
    assert "merging serially" not in log


def download(store, folder):
    for key in store.keys():
        (folder / key).write_bytes(store.get(key))


@pytest.mark.slow
def test_print_reads_spark(inputs, moto_store, sample, tmp_path):
    source, target = f"hdfs://{inputs.bucket}/{sample.reads.name}", f"hdfs://{moto_store.bucket}/out.bam"
    on_spark(
        "PrintReadsSpark", "-I", source, "-O", target, "--bam-partition-size", "100000", buckets=[inputs, moto_store]
    )

    assert moto_store.keys() == ["out.bam", "out.bam.bai", "out.bam.sbi"]
    download(moto_store, tmp_path)
    with pysam.AlignmentFile(tmp_path / "out.bam") as found, pysam.AlignmentFile(sample.reads) as expected:
        for contig in sample.contigs:
            reads = sorted((read.query_name, read.flag, read.query_sequence) for read in found.fetch(contig))
            assert reads == sorted((read.query_name, read.flag, read.query_sequence) for read in expected.fetch(contig))


@pytest.mark.slow
def test_reads_pipeline_spark(inputs, moto_store, sample, tmp_path):
    source, target = f"hdfs://{inputs.bucket}", f"hdfs://{moto_store.bucket}"
    on_spark(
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


def test_a_tool_without_spark_reads_and_writes_buckets(inputs, moto_store, sample, tmp_path):
    source, target, contig = f"hdfs://{inputs.bucket}", f"hdfs://{moto_store.bucket}", next(iter(sample.contigs))
    routed(
        "HaplotypeCaller",
        *("-I", f"{source}/{sample.reads.name}", "-R", f"{source}/{sample.reference.name}"),
        *("-L", f"{contig}:1-5000", "-O", f"{target}/out.vcf.gz"),
        buckets=[inputs, moto_store],
    )

    assert moto_store.keys() == ["out.vcf.gz", "out.vcf.gz.tbi"]
    download(moto_store, tmp_path)
    with pysam.VariantFile(tmp_path / "out.vcf.gz") as calls, pysam.VariantFile(sample.truth) as truth:
        called = {call.pos for call in calls.fetch(contig)}
        true = {variant.pos for variant in truth if variant.contig == contig and variant.pos <= 5000}
    assert len(called & true) >= 0.8 * len(called | true) > 0
