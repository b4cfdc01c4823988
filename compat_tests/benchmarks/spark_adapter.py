"""The Hadoop adapter beside S3A, Stocator and HDFS, on MinIO. Needs minio, Maven and a JDK."""

import statistics
import sys
from collections import Counter
from functools import partial
from pathlib import Path

import click

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness.hadoop import file_system, hadoop_path
from harness.hadoop_contract import S3A_OPTIONS, SUITES, run_contract
from harness.hadoop_peers import hadoop_peers, s3a_conf
from harness.java import jars
from harness.stores import minio_server, new_bucket
from ligate_fs.spark import JAR

MAGIC_COMMITTER = {
    "spark.sql.sources.commitProtocolClass": "org.apache.spark.internal.io.cloud.PathOutputCommitProtocol",
    "spark.sql.parquet.output.committer.class": "org.apache.spark.internal.io.cloud.BindingParquetOutputCommitter",
    "fs.s3a.committer.name": "magic",
}

delays_option = click.option(
    "--delay", "delays", multiple=True, default=[0, 20], help="Milliseconds added per request."
)


def peers_option(*default):
    return click.option("--peer", "names", multiple=True, default=default, show_default=True)


def compare(title, names, delays, measure, baseline="S3A"):
    """Prints a table for each delay. HDFS lives in the cluster, so no delay applies to it."""
    for delay in delays:
        results = {name: measure(name, delay=delay / 1000) for name in names if name != "HDFS" or not delay}
        print(f"\n{title}, {delay} ms added\n")
        print(
            f"| | seconds | speed beside {baseline} | requests | MB through the client | MB copied |\n"
            + "|---" * 6
            + "|"
        )
        for name, result in results.items():
            ratio = f"{results[baseline].seconds / result.seconds:.2f}x" if baseline in results else ""
            copied = "" if result.copied_bytes is None else f"{result.copied_bytes / 1e6:.0f}"
            counts = f"{result.requests} | {result.client_bytes / 1e6:.1f}" if name != "HDFS" else " | "
            print(f"| {name} | {result.seconds:.2f} | {ratio} | {counts} | {copied} |", flush=True)


@click.group(help=__doc__)
def main():
    pass


@main.command()
@click.option("--megabytes", default=500)
@click.option("--parts", "part_counts", multiple=True, default=[60, 2000])
@delays_option
@peers_option("ligate", "ligate manifest", "S3A", "HDFS")
def merge(megabytes, part_counts, delays, names):
    """Disq's final merge."""
    with hadoop_peers() as peers:
        for name in names:
            peers.disq_merge(name, 30_000_000, 30)
        for parts in part_counts:
            measure = partial(peers.disq_merge, size=megabytes * 10**6, parts=parts)
            compare(f"Disq's merge of {megabytes} MB in {parts} parts", names, delays, measure)


@main.command()
@click.option("--tasks", default=200)
@delays_option
@peers_option("ligate", "S3A", "S3A magic", "Stocator", "HDFS")
def write(tasks, delays, names):
    """A Parquet write with 10,000 rows a task."""
    with hadoop_peers() as peers:
        spark = peers.spark

        def measure(name, delay, tasks=tasks):
            place = peers.place(name.removesuffix(" magic"), delay)
            for key, value in MAGIC_COMMITTER.items():
                spark.conf.set(key, value) if name.endswith("magic") else spark.conf.unset(key)
            rows = spark.range(0, 10_000 * tasks, 1, tasks).selectExpr("id", "rand(1) as x")
            result = peers.measure(place, lambda: rows.write.parquet(f"{place.url}/table"))
            if name == "Stocator":  # It marks the folder with an object, which hides the folder's files on MinIO.
                place.bucket.client.delete_object(Bucket=place.bucket.bucket, Key="table")
            assert not place.bucket or sum(key.endswith(".parquet") for key in place.bucket.keys()) == tasks
            return result

        # Spark's own code must be warm too, or the first peer pays for compiling it.
        for name in [*names, *names]:
            measure(name, 0, tasks=30)
        compare(f"Parquet write, {tasks} tasks", names, delays, measure)


@main.command()
@click.option("--megabytes", default=400)
@delays_option
@peers_option("ligate", "S3A", "S3A classic stream", "Stocator", "HDFS")
def read(megabytes, delays, names):
    """One file from start to end, and a Parquet table of half that size. Each figure is the median of three."""
    with hadoop_peers() as peers:
        spark, streams = peers.spark, peers.spark._jvm.Streams
        rows = spark.range(0, megabytes * 10**6 // 2 // 64, 1, 16).selectExpr(*(f"rand({n}) as c{n}" for n in range(8)))
        homes = {name: peers.place(name) for name in {"ligate", *({"HDFS"} & set(names))}}
        for home in homes.values():
            streams.fill(file_system(spark, home.url), hadoop_path(spark, f"{home.url}/file"), megabytes * 10**6)
            rows.write.parquet(f"{home.url}/table")

        def drain(url):
            assert streams.drain(file_system(spark, url), hadoop_path(spark, f"{url}/file")) == megabytes * 10**6

        def scan(url, columns):
            assert all(spark.read.parquet(f"{url}/table").selectExpr(*(f"sum(c{n})" for n in range(columns))).first())

        def measure(work, name, delay):
            runs = []
            for _ in range(3):
                # A new FileSystem each time, or S3A's default stream would answer from its cache.
                place = homes[name] if name == "HDFS" else peers.place(name, delay, homes["ligate"].bucket)
                runs.append(peers.measure(place, partial(work, place.url)))
            return next(run for run in runs if run.seconds == statistics.median(run.seconds for run in runs))

        for name in names:
            scan(homes[name].url if name == "HDFS" else peers.place(name, 0, homes["ligate"].bucket).url, 8)
        compare(f"Sequential read of {megabytes} MB", names, delays, partial(measure, drain))
        for columns in 8, 1:
            work = partial(scan, columns=columns)
            compare(f"Parquet scan, {columns} of 8 columns", names, delays, partial(measure, work))


@main.command()
def contract():
    """Hadoop's contract tests: the adapter beside S3A. On MinIO, since S3A's uploads of local files hang on moto."""
    with minio_server() as store:
        ours = s3a_conf(store, "fs.ligate.") | {"fs.ligate.python": sys.executable}
        results = {
            "ligate": run_contract(f"ligate://{new_bucket(store).bucket}/", ours, [str(JAR)]),
            "S3A": run_contract(f"s3a://{new_bucket(store).bucket}/", s3a_conf(store), jars("s3a"), S3A_OPTIONS),
        }
    print("| passed / skipped / failed | ligate | S3A |\n|---|---|---|")
    for suite in [*SUITES, "all"]:
        counts = [Counter(r.outcome for r in found if suite in (r.suite, "all")) for found in results.values()]
        print(f"| {suite} |", *(f"{c['passed']} / {c['skipped']} / {c['failed']} |" for c in counts))
    for name, found in results.items():
        for result in found:
            if result.outcome != "passed":
                print(name, *result[:3], result.reason[:150])


if __name__ == "__main__":
    main()
