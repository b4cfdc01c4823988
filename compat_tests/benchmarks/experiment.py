"""The same reads, from a bucket to a VCF in that bucket, four ways. Needs minio, Maven and a JDK.

HDFS first       S3A copies the inputs into an HDFS minicluster, the job runs there, and S3A copies the outputs back.
                 The job reads the data node's block files in place, as short-circuit reads do, and writes to the same
                 disk. That is HDFS at its best: one replica, all data local.
driver merge     The job runs on the store, and the driver streams the parts into the output one by one, as Disq does.
sink, copy       The job runs on the store, and workers concatenate the parts.
sink, manifest   The parts stay where they are.
"""

import contextlib
import dataclasses
import gzip
import hashlib
import os
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from unittest import mock

import click

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import ligate_fs
from harness.commands import ligate
from harness.hadoop import file_system, hadoop_path
from harness.hadoop_peers import hadoop_peers, hdfs_minicluster
from harness.speed_samples import NAMES, sample_named
from ligate.germline.commands import run
from ligate.germline.settings import Settings
from ligate.report.prices import load_prices
from ligate_sink.writing.output import Output

INPUTS = ["reads.bam", "reads.bam.bai", "ref.fa", "ref.fa.fai", "known.vcf.gz", "known.vcf.gz.tbi"]
HDFS_REPLICAS = 3


def merge_on_the_driver(output, parts, *_):
    """Stands in for `Output.commit`. Only the data's way differs: the indexes are merged as the sink does it."""
    parts, options = list(parts), output.job.storage_options
    draft = output.draft()
    header, end = draft.ends
    with ligate_fs.HadoopFileSystem(options).create(output.url) as stream:
        stream.write(header)
        for piece in (piece for part in parts for piece in part.pieces):
            stream.write(ligate_fs.open_source(piece.url, options).read(piece.start, piece.start + piece.length))
        stream.write(end)
    for url, index in output._indexes(draft, parts).items():
        ligate_fs.write_bytes(url, index, options)


@dataclasses.dataclass
class Outcome:
    seconds: Counter
    requests: Counter
    driver_bytes: int
    vcf_url: str


def run_job(source, target, settings, with_bam, commit):
    seconds, driver_bytes = Counter(), 0

    def timed_commit(output, parts, *arguments):
        """The merge is what remains after the last part is written."""
        nonlocal driver_bytes
        before, last_part = ligate_fs.traffic(), []

        def watched():
            yield from parts
            last_part.append(time.perf_counter())

        commit(output, watched(), *arguments)
        seconds["merge"] += time.perf_counter() - last_part[0]
        moved = ligate_fs.traffic() - before
        driver_bytes += moved.bytes_read + moved.bytes_written

    inputs = [f"{source}/{name}" for name in ("reads.bam", "ref.fa", "known.vcf.gz")]
    with mock.patch.object(Output, "commit", timed_commit):
        summary = run(
            *inputs, f"{target}/out.vcf.gz", output_bam=f"{target}/out.bam" if with_bam else None, settings=settings
        )
    stages = Counter({stage.name: stage.seconds for stage in summary.stages if "concatenate" not in stage.name})
    seconds = Counter(
        {**stages, **seconds, "start-up and the rest": summary.seconds - stages.total() - seconds.total()}
    )
    return Outcome(seconds, summary.traffic.requests, driver_bytes, f"{target}/out.vcf.gz")


def run_on_hdfs(peers, place, hdfs, job):
    spark, (root, data_folder) = peers.spark, hdfs
    cluster, store = file_system(spark, root), file_system(spark, place.url)
    local = file_system(spark, "file:///").getRawFileSystem()

    def copy(names, source_fs, source, target_fs, target):
        for name in names:
            ends = source_fs, hadoop_path(spark, f"{source}/{name}"), target_fs, hadoop_path(spark, f"{target}/{name}")
            spark._jvm.org.apache.hadoop.fs.FileUtil.copy(*ends, False, spark._jsc.hadoopConfiguration())

    load = peers.measure(place, lambda: copy(INPUTS, store, place.url, cluster, root))
    with tempfile.TemporaryDirectory() as blocks, tempfile.TemporaryDirectory() as outputs:
        for name in INPUTS:
            [block] = cluster.getClient().getLocatedBlocks(f"/{name}", 0).getLocatedBlocks()
            Path(blocks, name).symlink_to(next(data_folder.rglob(block.getBlock().getBlockName())))
        outcome = job(blocks, outputs)
        names = [path.name for path in Path(outputs).glob("out.*")]
        unload = peers.measure(place, lambda: copy(names, local, f"file://{outputs}", store, f"{place.url}/hdfs"))
    seconds = Counter({"load": load.seconds, **outcome.seconds, "copy back": unload.seconds})
    requests = Counter(GetObject=load.requests, PutObject=unload.requests)
    return Outcome(seconds, requests, outcome.driver_bytes, place.bucket.url("hdfs/out.vcf.gz"))


def records_digest(url, options):
    source = ligate_fs.open_source(url, options)
    lines = gzip.decompress(source.read(0, source.size)).splitlines()
    return hashlib.sha256(b"\n".join(line for line in lines if not line.startswith(b"#"))).digest()


def print_table(outcomes, prices, workers, stored_bytes):
    machines = workers / prices.machine_cores
    replicas = HDFS_REPLICAS * stored_bytes / 2**30 / machines
    costs = []
    for name, outcome in outcomes.items():
        table = dataclasses.replace(prices, disk_gigabytes=prices.disk_gigabytes + (replicas if "HDFS" in name else 0))
        costs.append(table.cost(outcome.seconds.total(), machines, stored_bytes, outcome.requests))

    def row(label, cells):
        print(f"| {label} | {' | '.join(cells)} |")

    row("", outcomes)
    print("|---" * (len(outcomes) + 1) + "|")
    for step in dict.fromkeys(step for outcome in outcomes.values() for step in outcome.seconds):
        row(f"{step}, s", (f"{o.seconds[step]:.2f}" if step in o.seconds else "" for o in outcomes.values()))
    row("**total, s**", (f"{o.seconds.total():.2f}" for o in outcomes.values()))
    row("MB through the driver in the merge", (f"{o.driver_bytes / 1e6:.2f}" for o in outcomes.values()))
    row("requests to the store", (str(o.requests.total()) for o in outcomes.values()))
    row(
        f"machines and disks, {prices.currency} per 1,000 runs", (f"{(c.machines + c.disks) * 1000:.2f}" for c in costs)
    )
    row(f"**all costs, {prices.currency} per 1,000 runs**", (f"{cost.total * 1000:.2f}" for cost in costs))


@click.command(help=__doc__)
@click.option("--samples", type=Path, help="A folder in which to keep the sample for the next run.")
@click.option("--sample", default="30mb", type=click.Choice([*NAMES, "genome300"]))
@click.option("--delay", default=20, help="Milliseconds added to each request to the store.")
@click.option("--workers", default=max(os.cpu_count(), 2))
@click.option("--bam", "with_bam", is_flag=True, help="Write the recalibrated reads too: a larger merge.")
@click.option("--prices", "prices_url", help="A price table, as for `ligate run --prices`.")
def main(samples, sample, delay, workers, with_bam, prices_url):
    with contextlib.ExitStack() as stack:
        folder = sample_named(sample, samples or Path(stack.enter_context(tempfile.TemporaryDirectory()))).folder
        stored_bytes = sum((folder / name).stat().st_size for name in INPUTS)
        peers = stack.enter_context(hadoop_peers("local[1]"))
        one_block = (stored_bytes // 2**20 + 1) * 2**20
        peers.spark._jsc.hadoopConfiguration().set("dfs.blocksize", str(one_block))
        hdfs = stack.enter_context(hdfs_minicluster(peers.spark))
        place = peers.place("S3A", delay / 1000)
        bucket, options = place.bucket, peers.minio.options | {"endpoint_url": peers.endpoint(delay / 1000)}
        for name in INPUTS:
            bucket.client.upload_file(folder / name, bucket.bucket, name)

        def job(source, target, join="copy", commit=Output.commit):
            return run_job(source, target, Settings(workers, join=join, storage_options=options), with_bam, commit)

        root = f"s3://{bucket.bucket}"
        ligate("demo")  # compiles
        outcomes = {"HDFS first": run_on_hdfs(peers, place, hdfs, job)}
        outcomes["driver merge"] = job(root, f"{root}/driver", commit=merge_on_the_driver)
        for join in "copy", "manifest":
            outcomes[f"sink, {join}"] = job(root, f"{root}/{join}", join)
        assert len({records_digest(outcome.vcf_url, options) for outcome in outcomes.values()}) == 1

    print(f"{stored_bytes / 1e6:.0f} MB of input, {workers} workers, {delay} ms added. The VCFs' records are equal.\n")
    print_table(outcomes, load_prices(prices_url), workers, stored_bytes)


if __name__ == "__main__":
    main()
