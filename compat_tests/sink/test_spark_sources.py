"""The data sources in a real Spark, on MinIO."""

import os

import pysam
import pytest

import ligate_fs
import ligate_sink
from harness.commands import tool
from harness.sink import (
    CRAM_CONTIGS,
    aligned_lines,
    assert_index_agrees,
    cram_reference,
    download,
    names_in,
    sam_header,
    sam_lines,
    sam_of,
    text_of,
    vcf_header,
    vcf_lines,
    write_shard,
)
from harness.spark import spark_session

HEADER, LINES = vcf_header(samples="ab"), vcf_lines(4000, samples=2)


@pytest.fixture(scope="module")
def spark(minio_server):
    with spark_session("local[2,2]") as session:  # a task may be tried twice
        ligate_sink.register(session, minio_server.options)
        yield session


@pytest.fixture
def vcf(tmp_path):
    return write_shard(tmp_path / "in.vcf.gz", HEADER, LINES)


def test_a_vcf_goes_through_unchanged_and_not_through_the_driver(spark, vcf, minio_store, tmp_path):
    rows = spark.read.format("vcf").option("splitSize", 50_000).load(vcf)
    before = ligate_fs.traffic()
    rows.write.format("vcf").save(minio_store.url("out.vcf.gz"))
    driver = ligate_fs.traffic() - before
    assert (minio_store.keys(), minio_store.uploads()) == (["out.vcf.gz", "out.vcf.gz.tbi"], [])
    out = download(minio_store, "out.vcf.gz", tmp_path)
    assert text_of(out) == HEADER + "".join(LINES)
    assert_index_agrees(out)
    assert driver.requests["CopyObject"] + driver.requests["CompleteMultipartUpload"] == 1
    assert driver.requests["UploadPart"] == 0
    assert driver.bytes_written < len(minio_store.get("out.vcf.gz.tbi")) + 5000

    with pytest.raises(Exception, match="already exists"):
        rows.write.format("vcf").save(minio_store.url("out.vcf.gz"))
    region = spark.read.format("vcf").option("region", "chrUn").load(minio_store.url("out.vcf.gz"))
    assert [row.pos for row in region.collect()] == [int(line.split()[1]) for line in LINES if "chrUn" in line]


def test_a_bam_goes_through_unchanged(spark, tmp_path):
    lines = sam_lines(4000)
    rows = (
        spark.read.format("bam").option("splitSize", 60_000).load(write_shard(tmp_path / "in.bam", sam_header(), lines))
    )
    rows.write.save(str(tmp_path / "out.bam"), "bam", "overwrite", index="bai,sbi")
    assert sam_of(tmp_path / "out.bam") == lines
    assert_index_agrees(tmp_path / "out.bam")
    assert names_in(tmp_path) == ["in.bam", "in.bam.bai", "out.bam", "out.bam.bai", "out.bam.sbi"]


def test_a_retried_task_is_written_once(spark, vcf, tmp_path):
    def fail_at_first(batches):
        from pyspark import TaskContext

        yield from batches
        if TaskContext.get().attemptNumber() == 0:
            raise OSError("lost")

    rows = spark.read.format("vcf").load(vcf)
    rows.mapInArrow(fail_at_first, rows.schema).write.format("vcf").save(str(tmp_path / "out.vcf.gz"), headerFrom=vcf)
    assert text_of(tmp_path / "out.vcf.gz") == HEADER + "".join(LINES)


def test_unsorted_rows_publish_nothing(spark, tmp_path):
    rows = spark.sql("select 'chr1' chrom, 9 - id pos, 'A' ref, 'C' alt from range(0, 2, 1, 2)")
    with pytest.raises(Exception, match="partition 0 and partition 1"):
        rows.write.format("vcf").option("header", vcf_header(samples=())).save(str(tmp_path / "out.vcf.gz"))
    assert names_in(tmp_path) == []


def test_typed_rows_are_changed_and_the_header_declares_what_is_new(spark, vcf, tmp_path):
    rows = spark.read.format("vcf").option("typed", True).load(vcf)
    first = rows.where("INFO_END > pos").selectExpr("genotypes[1].sampleId", "genotypes[1].calls").first()
    assert tuple(first) == ("b", [0, 1])
    marked = rows.selectExpr("* except (filter)", "array('LowQD') filter", "pos / 2 INFO_HALF")
    marked.write.format("vcf").save(str(tmp_path / "out.vcf.gz"))
    tool("bcftools", "view", "-Ob", "-o", tmp_path / "out.bcf", tmp_path / "out.vcf.gz")
    found = [(list(one.filter), one.info["HALF"], one.info["NOTE"]) for one in pysam.VariantFile(tmp_path / "out.bcf")]
    assert found == [(["LowQD"], pytest.approx(one.pos / 2), one.info["NOTE"]) for one in pysam.VariantFile(vcf)]


def test_reads_are_saved_as_cram(spark, tmp_path):
    reference, lines = cram_reference(tmp_path / "ref.fa"), aligned_lines(300)
    rows = (
        spark.read.format("bam")
        .option("raw", True)
        .load(write_shard(tmp_path / "in.bam", sam_header(CRAM_CONTIGS), lines))
    )
    rows.write.format("cram").option("reference", reference).save(str(tmp_path / "out.cram"))
    with pysam.AlignmentFile(tmp_path / "out.cram", reference_filename=reference) as cram:
        found = [[read.query_name, read.query_sequence or "*"] for read in cram.fetch("d")]
    assert found == [line.split()[:10:9] for line in lines if line.split()[2] == "d"] != []


def test_an_rdd_as_partitions(spark, tmp_path):
    ligate_sink.write_vcf(spark.sparkContext.parallelize(LINES, 2), os.path.relpath(tmp_path / "out.vcf.gz"), HEADER)
    assert text_of(tmp_path / "out.vcf.gz") == HEADER + "".join(LINES)
