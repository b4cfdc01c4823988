"""`ligate run` from a bucket to a bucket on a sample shaped like a human genome, and a whole genome projected from it.

With --hosts it runs on Spark, whose executors have networks and disks of their own. That needs root, ip and socat.
"""

import contextlib
import gzip
import hashlib
import json
import os
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

import click

sys.path.insert(0, str(Path(__file__).parents[1]))

import ligate
from harness import commands, hosts, stores
from harness.genome import genome_sample

GENOME = 3_100_000_000
INPUTS = ["reads.bam", "reads.bam.bai", "ref.fa", "ref.fa.fai", "known.vcf.gz", "known.vcf.gz.tbi"]


def print_figures(summary, length):
    print("| Stage | Tasks | Seconds | CPU s | Slowest task / median, CPU | Requests | GB read | GB written |")
    print("|---" * 8 + "|")
    for stage in summary.stages:
        times, moved = [task.cpu_seconds for task in stage.tasks], stage.traffic
        print(
            f"| {stage.name} | {len(times)} | {stage.seconds:.1f} | {stage.cpu_seconds:.1f} "
            f"| {max(times):.2f} / {statistics.median(times):.2f} s | {moved.requests.total():,} "
            f"| {moved.bytes_read / 1e9:.2f} | {moved.bytes_written / 1e9:.2f} |"
        )
    tasks, driver = [task for stage in summary.stages for task in stage.tasks], summary.driver
    cpu = driver.cpu_seconds + sum(task.cpu_seconds for task in tasks)
    print(f"\n{dict(summary.counts)}\n{summary.seconds:.0f} s and {cpu:.0f} CPU s; {dict(summary.traffic.requests)}")
    print(f"The driver: {driver.cpu_seconds:.1f} CPU s, {driver.peak_memory / 1e6:.0f} MB, {driver.traffic}")
    print(f"The largest worker: {max(task.peak_memory for task in tasks) / 1e6:.0f} MB")
    print(f"A whole genome, in proportion: {cpu * GENOME / length / 3600:.2f} core-hours")


def time_explain(bucket, records):
    """`ligate explain` at ten of the run's records, from the bucket."""
    times = []
    for record in random.Random(1).sample(records, 10):
        start, site = time.perf_counter(), ":".join(record.decode().split("\t")[:2])
        done = commands.ligate("explain", bucket.url("out.vcf.gz"), site, "--json", environ=bucket.environ)
        times.append(time.perf_counter() - start)
        assert json.loads(done.stdout)["record"] == record.decode()
    print(f"ligate explain: median {statistics.median(times):.2f} s, longest {max(times):.2f} s (target 2)")


@click.command(help=__doc__)
@click.option("--samples", type=Path, help="A folder in which to keep the sample for the next run.")
@click.option("--megabases", default=300)
@click.option("--workers", default=2)
@click.option("--hosts", "on_hosts", is_flag=True)
@click.option("--gvcf", is_flag=True)
@click.option("--reads", type=click.Choice(["bam", "cram"]), help="Write the recalibrated reads too.")
def main(samples, megabases, workers, on_hosts, gvcf, reads):
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    if on_hosts:
        hosts.become_head()
    with contextlib.ExitStack() as stack:
        samples = samples or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder = genome_sample(samples / f"genome{megabases}", megabases * 1_000_000).folder
        server = stack.enter_context(stores.minio_server())
        source, target = stores.new_bucket(server), stores.new_bucket(server)
        for name in INPUTS:
            source.client.upload_file(folder / name, source.bucket, name)
        engine = {"workers": workers}
        if on_hosts:
            port = server.endpoint_url.rpartition(":")[2]
            stack.enter_context(hosts.cluster_of_hosts(workers, port, [samples, tempfile.gettempdir()]))
            os.environ["SPARK_LOCAL_IP"] = hosts.HEAD
            conf = {"spark.driver.host": hosts.HEAD, "spark.ui.enabled": "false", "spark.cores.max": str(workers)}
            engine = {"spark": hosts.MASTER, "spark_conf": conf | {"spark.scheduler.minRegisteredResourcesRatio": "1"}}
        summary = ligate.run(
            *(source.url(name) for name in INPUTS[::2]),
            target.url("out.vcf.gz"),
            output_bam=reads and target.url(f"out.{reads}"),
            table=target.url("recal.table"),
            caller=ligate.CallerOptions(emit_ref_confidence="GVCF" if gvcf else "NONE"),
            settings=ligate.Settings(storage_options=server.options, **engine),
        )
        print(f"{sum(summary.inputs.values()) / 1e9:.2f} GB of input\n")
        print_figures(summary, megabases * 1_000_000)
        records = gzip.decompress(target.get("out.vcf.gz")).partition(b"\n#CHROM")[2]
        print(f"SHA-256 of the records: {hashlib.sha256(records).hexdigest()[:16]}")
        if not on_hosts:
            time_explain(target, records.splitlines()[1:])


if __name__ == "__main__":
    main()
