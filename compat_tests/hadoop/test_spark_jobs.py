"""Spark's stock writers and unmodified Disq on ligate:// paths, in one local session."""

import io

import psutil
import pyarrow.parquet
import pysam
import pytest

from harness.hadoop import adapter_conf, adapter_traffic, hadoop_path
from harness.java import disq_class_path
from harness.spark import QUICK_JVM, spark_session
from ligate.simulation import simulate

ALGORITHM = "mapreduce.fileoutputcommitter.algorithm.version"
LOGGING = """
appender.console.type = Console
appender.console.name = console
appender.file.type = File
appender.file.name = file
appender.file.fileName = {}
rootLogger = WARN, console
logger.disq = INFO, file
logger.disq.name = org.disq_bio
"""
both_committers = pytest.mark.parametrize("committer", ["1", "2"])


@pytest.fixture(scope="module")
def disq_log(tmp_path_factory):
    return tmp_path_factory.mktemp("log") / "disq.log"


@pytest.fixture(scope="module")
def spark(moto_server, disq_log):
    logging = disq_log.with_name("log4j2.properties")
    logging.write_text(LOGGING.format(disq_log))
    options = f"{QUICK_JVM} -Dlog4j2.configurationFile={logging}"
    conf = adapter_conf(disq_class_path(), schemes=["s3a", "gs"]) | {"spark.sql.codegen.wholeStage": "false"}
    conf["spark.hadoop.fs.s3a.endpoint"] = moto_server.endpoint_url
    with spark_session("local[2,3]", conf, moto_server.environ, options) as session:
        yield session


def ids(store, prefix):
    """What a plain S3 client finds under a prefix, whatever the objects are called."""
    keys = [key for key in store.keys() if key.startswith(prefix) and ".parquet" in key]
    return sorted(i for key in keys for i in pyarrow.parquet.read_table(io.BytesIO(store.get(key)))["id"].to_pylist())


def assert_tidy(store):
    assert not store.uploads()
    assert not [
        key for key in store.keys() if any(word in key for word in ("/_temporary", ".ligate", "staging", ".parts"))
    ]


@both_committers
def test_write_append_and_overwrite_copy_nothing(spark, moto_store, committer):
    url = f"ligate://{moto_store.bucket}/table"
    before = adapter_traffic(spark, url)
    spark.range(0, 100, 1, 3).write.option(ALGORITHM, committer).parquet(url)
    spark.range(100, 150, 1, 2).write.option(ALGORITHM, committer).mode("append").parquet(url)
    assert ids(moto_store, "table/") == list(range(150))
    assert spark.read.parquet(url).groupBy().sum().first()[0] == sum(range(150))

    spark.range(7).write.option(ALGORITHM, committer).mode("overwrite").parquet(url)
    assert ids(moto_store, "table/") == list(range(7))
    assert "table/_SUCCESS" in moto_store.keys()
    assert (adapter_traffic(spark, url) - before).bytes_copied == 0
    assert_tidy(moto_store)
    with pytest.raises(Exception, match="already exists"):
        spark.range(1).write.parquet(url)


@both_committers
def test_dynamic_overwrite_replaces_only_its_partition(spark, moto_store, committer):
    url = f"ligate://{moto_store.bucket}/table"
    before = adapter_traffic(spark, url)
    spark.range(0, 10, 1, 2).selectExpr("id", "1 + id % 2 as p").write.option(ALGORITHM, committer).parquet(
        url, partitionBy="p"
    )
    writer = spark.range(100, 104, 1, 2).selectExpr("id", "2 as p").write.option(ALGORITHM, committer)
    writer.option("partitionOverwriteMode", "dynamic").parquet(url, mode="overwrite", partitionBy="p")

    assert ids(moto_store, "table/p=1/") == [0, 2, 4, 6, 8]
    assert ids(moto_store, "table/p=2/") == [100, 101, 102, 103]
    assert spark.read.parquet(url).where("p = 2").count() == 4
    assert (adapter_traffic(spark, url) - before).bytes_copied == 0
    assert_tidy(moto_store)


def test_a_partitioned_table_is_found_without_listing_each_folder(spark, moto_store):
    if spark.version < "4":
        pytest.skip("Spark 3 always lists folder by folder")
    for number in range(30):
        moto_store.put(f"table/p={number}/part.txt", b"row\n")
    moto_store.put("table/_temporary/0/part.txt", b"hidden\n")
    url = f"ligate://{moto_store.bucket}/table"
    before = adapter_traffic(spark, url)
    assert len(spark.read.text(url).inputFiles()) == 30
    assert (adapter_traffic(spark, url) - before).requests.total() < 10


def failing_rows(spark, attempts):
    """Rows 0 to 599. The second task's first attempts die after they have closed some files."""

    def rows(number, _):
        from pyspark import TaskContext

        for i in range(300 * number, 300 * (number + 1)):
            if i == 590 and TaskContext.get().attemptNumber() < attempts:
                raise RuntimeError("planned failure")
            yield (i,)

    return spark.createDataFrame(spark.sparkContext.parallelize([], 2).mapPartitionsWithIndex(rows), "id long")


@both_committers
def test_a_retried_task_leaves_one_copy_of_its_rows(spark, moto_store, committer):
    writer = failing_rows(spark, 1).write.option(ALGORITHM, committer).option("maxRecordsPerFile", 50)
    writer.parquet(f"ligate://{moto_store.bucket}/table")
    assert ids(moto_store, "table/") == list(range(600))
    assert_tidy(moto_store)


def test_a_failed_job_shows_nothing(spark, moto_store):
    with pytest.raises(Exception, match="planned failure"):
        failing_rows(spark, 3).write.option("maxRecordsPerFile", 150).parquet(f"ligate://{moto_store.bucket}/table")
    assert ids(moto_store, "") == []


def test_s3a_urls_the_old_api_and_odd_names(spark, moto_store):
    url = f"s3a://{moto_store.bucket}/my_temporary data/é+%41"
    spark.sparkContext.parallelize(["a", "b", "c"], 2).saveAsTextFile(url)
    assert moto_store.get("my_temporary data/é+%41/part-00001") == b"b\nc\n"
    assert spark.sparkContext.textFile(url + "/part-*").collect() == ["a", "b", "c"]
    assert_tidy(moto_store)


def test_large_parquet_columns_come_through_shared_memory(spark, moto_store):
    url = f"ligate://{moto_store.bucket}/table"
    rows = spark.range(0, 300_000, 1, 1).selectExpr("xxhash64(id) as a", "xxhash64(-id) as b")
    rows.write.parquet(url)
    digest = "bit_xor(a)", "bit_xor(a ^ shiftright(b, 1))"
    expected = rows.selectExpr(*digest).first()
    [child] = [
        child
        for child in psutil.Process(spark._sc._gateway.proc.pid).children()
        if child.status() != psutil.STATUS_ZOMBIE and "ligate_fs.adapter" in child.cmdline()
    ]
    piped, table = child.io_counters().write_chars, spark.read.parquet(url).selectExpr(*digest)
    assert table.first() == expected
    assert child.io_counters().write_chars - piped < 1_000_000


def test_a_stream_resumes_from_its_checkpoint(spark, moto_store):
    root = f"ligate://{moto_store.bucket}"
    for batch, text in enumerate([b"a\nb\na\n", b"b\nc\n"]):
        moto_store.put(f"in/{batch}.txt", text)
        spark.conf.set("spark.sql.shuffle.partitions", 1)
        writer = spark.readStream.text(f"{root}/in").dropDuplicates().writeStream.trigger(availableNow=True)
        writer.start(f"{root}/out", "text", checkpointLocation=f"{root}/checkpoint").awaitTermination()
    assert sorted(row.value for row in spark.read.text(f"{root}/out").collect()) == ["a", "b", "c"]
    manager = spark._jvm.org.apache.hadoop.fs.FileContext.getFileContext
    context = manager(hadoop_path(spark, root).toUri(), spark._jsc.hadoopConfiguration())
    assert context.util().exists(hadoop_path(spark, f"{root}/checkpoint/commits/1"))


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("sample"), length=60_000, depth=8)


def download(store, folder, *keys):
    for key in keys:
        (folder / key).write_bytes(store.get(key))
    return str(folder / keys[0])


def test_disq_writes_an_indexed_bam(spark, disq_log, moto_store, sample, tmp_path):
    moto_store.put("in.bam", sample.reads.read_bytes())
    root = f"ligate://{moto_store.bucket}"
    split = sample.reads.stat().st_size // 4
    assert spark._jvm.DisqJobs.copyReads(spark._jsc, f"{root}/in.bam", f"{root}/out.bam", split) > 8

    written = download(moto_store, tmp_path, "out.bam", "out.bam.bai", "out.bam.sbi")
    with pysam.AlignmentFile(written) as found, pysam.AlignmentFile(sample.reads) as expected:
        for region in [
            {"until_eof": True},
            *({"contig": name, "start": 9000, "end": 21000} for name in sample.contigs),
        ]:
            reads = [(read.query_name, read.flag, read.query_sequence) for read in found.fetch(**region)]
            assert reads == [(read.query_name, read.flag, read.query_sequence) for read in expected.fetch(**region)]
            assert reads
    assert_joined_by_concat(disq_log, moto_store, "out.bam")


def test_disq_writes_an_indexed_vcf(spark, disq_log, moto_store, tmp_path):
    header = "##fileformat=VCFv4.2\n##contig=<ID=1>\n##contig=<ID=2>\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n"
    lines = [f"{contig}\t{at}\t.\tA\tC\t.\t.\t." for contig in (1, 2) for at in range(1, 900_000, 400)]
    moto_store.put("in.vcf", (header + "\n".join(lines) + "\n").encode())
    root = f"ligate://{moto_store.bucket}"
    assert spark._jvm.DisqJobs.copyVariants(spark._jsc, f"{root}/in.vcf", f"{root}/out.vcf.bgz", 30_000) > 8

    written = download(moto_store, tmp_path, "out.vcf.bgz", "out.vcf.bgz.tbi")
    with pysam.TabixFile(written) as found:
        assert [*found.fetch("1"), *found.fetch("2")] == lines
        assert list(found.fetch("2", 400_000, 400_500)) == [
            "2\t400001\t.\tA\tC\t.\t.\t.",
            "2\t400401\t.\tA\tC\t.\t.\t.",
        ]
    assert_joined_by_concat(disq_log, moto_store, "out.vcf.bgz")


def assert_joined_by_concat(disq_log, store, key):
    assert f"Concatenating to ligate://{store.bucket}/{key} done" in disq_log.read_text()
    assert "merging serially" not in disq_log.read_text()
    assert_tidy(store)


def test_a_renamed_partition_keeps_its_rows(spark, moto_store):
    """Spark makes the new folder, and then renames the old one onto it."""
    spark.sql(f"create database renaming location 'ligate://{moto_store.bucket}/db'")
    spark.sql("create table renaming.t (id int, p int) using parquet partitioned by (p)")
    spark.sql("insert into renaming.t partition (p=2) values (7)")
    spark.sql("alter table renaming.t partition (p=2) rename to partition (p=4)")
    assert [tuple(row) for row in spark.table("renaming.t").collect()] == [(7, 4)]


def test_a_table_is_written_and_read_on_gcs(spark, gcs_store):
    spark._jsc.hadoopConfiguration().set(f"fs.ligate.bucket.{gcs_store.bucket}.gcs.emulator", gcs_store.endpoint_url)
    spark.range(0, 10, 1, 2).write.parquet(gcs_store.url("table"))
    assert ids(gcs_store, "table/") == sorted(row.id for row in spark.read.parquet(gcs_store.url("table")).collect())
    assert len(ids(gcs_store, "table/")) == 10
    assert_tidy(gcs_store)
