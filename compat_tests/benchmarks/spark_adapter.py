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
from ligate_fs.adapter.spark_conf import JAR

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


def rounds_option(default):
    return click.option("--rounds", default=default, help="The peers take turns, and each one's median run is shown.")


def compare(title, measure, names, delays, rounds):
    """Prints a table for each delay. HDFS lives in the cluster, so no delay applies to it."""
    for delay in delays:
        runs = {name: [] for name in names if name != "HDFS" or not delay}
        for name in [*runs] * rounds:
            runs[name].append(measure(name, delay=delay / 1000))
        medians = {name: statistics.median_high(found) for name, found in runs.items()}
        columns = ["seconds", "range", "speed beside S3A", "requests", "MB through the client", "MB copied"]
        print(f"\n{title}, {delay} ms added\n\n| |", *(f"{c} |" for c in columns), "CPU s: JVM, Python, MinIO |")
        print("|---" * 8 + "|")
        for name, run in medians.items():
            cells = [
                f"{run.seconds:.2f}",
                f"{min(runs[name]).seconds:.2f} to {max(runs[name]).seconds:.2f}",
                f"{medians['S3A'].seconds / run.seconds:.2f}x" if "S3A" in medians else "",
                *((run.requests, f"{run.client_bytes / 1e6:.1f}") if name != "HDFS" else ("", "")),
                "" if run.copied_bytes is None else f"{run.copied_bytes / 1e6:.0f}",
                f"{run.jvm_cpu:.2f}, {run.python_cpu:.2f}, {run.minio_cpu:.2f}",
            ]
            print(f"| {name} |", *(f"{cell} |" for cell in cells), flush=True)


@click.group(help=__doc__)
def main():
    pass


@main.command()
@click.option("--megabytes", default=500)
@click.option("--parts", "part_counts", multiple=True, default=[60, 2000])
@delays_option
@peers_option("ligate", "ligate manifest", "S3A", "Stocator", "HDFS")
@rounds_option(3)
def merge(megabytes, part_counts, **options):
    """Disq's final merge. With parts of 5 MiB or more, `--peer "copy alone"` shows what the store needs by itself."""
    with hadoop_peers() as peers:
        for name in options["names"]:
            peers.disq_merge(name, 33_000_000, 6)
        for parts in part_counts:
            measure = partial(peers.disq_merge, size=megabytes * 10**6, parts=parts)
            compare(f"Disq's merge of {megabytes} MB in {parts} parts", measure, **options)


@main.command()
@click.option("--tasks", default=200)
@delays_option
@peers_option("ligate", "S3A", "S3A magic", "Stocator", "HDFS")
@rounds_option(3)
def write(tasks, **options):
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
        for name in options["names"] * 2:
            measure(name, 0, tasks=30)
        compare(f"Parquet write, {tasks} tasks", measure, **options)


@main.command()
@click.option("--megabytes", default=400)
@delays_option
@peers_option("ligate", "S3A", "S3A classic stream", "Stocator", "HDFS")
@rounds_option(7)
@click.option("--parquet/--no-parquet", default=True)
def read(megabytes, parquet, **options):
    """One file from start to end, and a Parquet table of half that size."""
    names = options["names"]
    with hadoop_peers() as peers:
        spark, streams = peers.spark, peers.spark._jvm.Streams
        rows = spark.range(0, megabytes * 10**6 // 2 // 64, 1, 16).selectExpr(*(f"rand({n}) as c{n}" for n in range(8)))
        homes = {name: peers.place(name) for name in {"ligate", *({"HDFS"} & set(names))}}
        for home in homes.values():
            streams.fill(file_system(spark, home.url), hadoop_path(spark, f"{home.url}/file"), megabytes * 10**6)
            if parquet:
                rows.write.parquet(f"{home.url}/table")

        def drain(url):
            assert streams.drain(file_system(spark, url), hadoop_path(spark, f"{url}/file")) == megabytes * 10**6

        def scan(url, columns):
            assert all(spark.read.parquet(f"{url}/table").selectExpr(*(f"sum(c{n})" for n in range(columns))).first())

        def measure(work, name, delay):
            # A new FileSystem each time, or S3A's default stream would answer from its cache.
            place = homes[name] if name == "HDFS" else peers.place(name, delay, homes["ligate"].bucket)
            return peers.measure(place, partial(work, place.url))

        works = {f"Sequential read of {megabytes} MB": drain}
        if parquet:
            works |= {f"Parquet scan, {count} of 8 columns": partial(scan, columns=count) for count in (8, 1)}
        for title, work in works.items():
            for name in names:  # Unmeasured, for the JIT compiler.
                measure(work, name, 0)
            compare(title, partial(measure, work), **options)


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
