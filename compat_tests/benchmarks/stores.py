"""The stores' clients beside an earlier ligate and gcsfs, on loopback servers.

Each cell gives seconds, and the client's CPU seconds in brackets, of the best of several runs that take turns.
"""

import functools
import json
import multiprocessing
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
os.environ.update(AWS_EC2_METADATA_DISABLED="true", GCE_METADATA_HOST="127.0.0.1:9", GCE_METADATA_IP="127.0.0.1:9")

import click

import ligate_fs
from harness.commands import LIGATE
from harness.sink_samples import cohort_header, cohort_text
from harness.stores import delayed, minio_server, new_bucket
from harness.stores_gcs import gcs_server, new_gcs_bucket
from ligate_sink import VcfOutput
from ligate_sink.writing.executors import as_map

ROOT = Path(__file__).resolve().parents[2]
SMALL, LARGE = [f"small/{number % 10}/{number}" for number in range(2000)], 256_000_000
repeat_option = click.option("--repeat", default=5)
delay_option = click.option("--delay", default=0, help="Milliseconds added to each request.")

IN_A_NEW_PROCESS = """
import json, sys, time
def timed(work):
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - wall, time.process_time() - cpu
def first():
    global fs
    import ligate_fs
    fs = ligate_fs.LigateFileSystem()
    fs.cat_file(small[0])
root, small = sys.argv[1], [f"{sys.argv[1]}/small/{number % 10}/{number}" for number in range(2000)]
print(json.dumps({
    "import and first read": timed(first),
    "read 2,000 x 3 KB": timed(lambda: fs.cat(small, batch_size=64)),
    "list 2,000 keys, 5 times": timed(lambda: [fs.find(root + "/small", detail=True) for _ in range(5)]),
    "read 256 MB": timed(lambda: fs.cat_file(root + "/large")),
}))
"""


@click.group(help=__doc__)
def main():
    pass


def timed(work):
    def cpu():
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    wall, before = time.perf_counter(), cpu()
    work()
    return time.perf_counter() - wall, cpu() - before


def heading(peer):
    print(f"| Work | ligate | {peer} | Speed against it | By CPU time |\n" + "|---" * 5 + "|")


def row(title, ours, theirs):
    best = [[min(values) for values in zip(*runs)] for runs in (ours, theirs)]
    cells = [f"{wall:.3f} ({cpu:.3f})" for wall, cpu in best] + [f"{b / a:.2f}x" for a, b in zip(*best)]
    print("|", " | ".join([title, *cells]), "|", flush=True)


def compare(title, ours, theirs, repeat):
    row(title, *zip(*((timed(ours), timed(theirs)) for _ in range(repeat))))


def reached(endpoint, delay):
    return delayed(endpoint, delay / 1000) if delay else nullcontext(endpoint)


def fill(bucket):
    files = {bucket.url(key): random.randbytes(3000) for key in SMALL} | {bucket.url("large"): random.randbytes(LARGE)}
    ligate_fs.LigateFileSystem(**bucket.options).pipe(files)


@main.command()
@click.argument("checkout", type=Path)
@click.argument("sample", type=Path)
@repeat_option
def earlier(checkout, sample, repeat):
    """Beside another CHECKOUT of ligate, on MinIO. SAMPLE is a folder with reads.bam, ref.fa.gz and known.vcf.gz."""
    with minio_server() as minio:
        fill(bucket := new_bucket(minio))
        inputs = {"-I": "reads.bam", "-R": "ref.fa.gz", "--known-sites": "known.vcf.gz"}
        for name in inputs.values():
            bucket.put(name, (sample / name).read_bytes())

        def output(root, *command):
            packages = os.pathsep.join(str(root / name) for name in ("connector", "sink", "pipeline"))
            return subprocess.check_output(command, env=os.environ | bucket.environ | {"PYTHONPATH": packages})

        roots, script = (ROOT, checkout), [sys.executable, "-c", IN_A_NEW_PROCESS, bucket.root]
        runs = [[json.loads(output(root, *script)) for root in roots] for _ in range(repeat)]
        heading("the other checkout")
        for title in runs[0][0]:
            row(title, *([figures[title] for figures in side] for side in zip(*runs)))
        run = [LIGATE, "run", *(word for flag, name in inputs.items() for word in (flag, bucket.url(name)))]
        run += ["-O", bucket.url("out.vcf.gz"), "--workers", "2", "--quiet"]
        compare("`ligate run`, 2 workers", *(functools.partial(output, root, *run) for root in roots), repeat)


@main.command()
@repeat_option
@delay_option
def gcs(repeat, delay):
    """Reads and listing beside gcsfs, on fake-gcs-server."""
    os.environ["GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT"] = "false"  # Its gRPC calls would go to Google.
    import gcsfs

    with gcs_server() as server, reached(server, delay) as endpoint:
        fill(bucket := new_gcs_bucket(server))
        clients = [
            ligate_fs.LigateFileSystem(gcs_emulator=endpoint),
            gcsfs.GCSFileSystem("none", token="anon", endpoint_url=endpoint, use_listings_cache=False),
        ]
        small, large = list(map(bucket.url, SMALL)), bucket.url("large")
        starts = random.sample(range(LARGE - 65536), 200)

        def stream(fs):
            with fs.open(large) as file:
                return sum(map(len, iter(lambda: file.read(1 << 20), b"")))

        heading("gcsfs")
        for title, work, expected in [
            ("read 2,000 x 3 KB", lambda fs: sum(map(len, fs.cat(small, batch_size=64).values())), 6_000_000),
            (
                "200 ranges of 64 KiB, in turn",
                lambda fs: sum(len(fs.cat_file(large, start=at, end=at + 65536)) for at in starts),
                200 << 16,
            ),
            ("list 2,000 keys", lambda fs: len(fs.find(bucket.url("small"), detail=True)), 2000),
            ("read 256 MB", lambda fs: len(fs.cat_file(large)), LARGE),
            ("stream 256 MB", stream, LARGE),
        ]:
            assert [work(fs) for fs in clients] == [expected] * 2, title
            compare(title, *(functools.partial(work, fs) for fs in clients), repeat)


def stage(output, parts, size, number):
    return output.write_part(number, [cohort_text(20, parts, size // parts, number)])


@main.command()
@click.option("--parts", default=2000)
@click.option("--megabytes", default=100)
@click.option("--delay", default=20)
def compose(parts, megabytes, delay):
    """From staged parts to one indexed VCF on fake-gcs-server, beside a serial download and upload with gcsfs."""
    os.environ["GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT"] = "false"
    import gcsfs

    with (
        gcs_server() as server,
        reached(server, delay) as endpoint,
        ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool,
        tempfile.TemporaryDirectory() as folder,
    ):
        bucket = new_gcs_bucket(server)
        job = ligate_fs.Job.start(bucket.url("out.vcf.gz"), storage_options={"gcs_emulator": endpoint})
        output = VcfOutput(bucket.url("out.vcf.gz"), cohort_header(20), job=job, level=0)
        staged = list(pool.map(functools.partial(stage, output, parts, megabytes * 10**6), range(parts), chunksize=50))
        peer = gcsfs.GCSFileSystem("none", token="anon", endpoint_url=endpoint)

        def serial():
            with peer.open(bucket.url("serial"), "wb") as file:
                for name in job.names():
                    file.write(peer.cat_file(job.url(name)))

        theirs, before = timed(serial)[0], ligate_fs.traffic()
        ours = timed(lambda: output.commit(staged, as_map(pool)))[0]
        moved = ligate_fs.traffic() - before
        cleaning = timed(job.finish)[0]
        for name in "out.vcf.gz", "out.vcf.gz.tbi":
            Path(folder, name).write_bytes(bucket.get(name))
        counted = subprocess.check_output(["bcftools", "index", "--nrecords", f"{folder}/out.vcf.gz"])
        assert int(counted) == sum(part.records for part in staged)
    print(
        f"serial {theirs:.2f} s; ligate {ours:.2f} s ({theirs / ours:.1f}x), and {cleaning:.2f} s to remove the parts"
    )
    print(f"the driver read {moved.bytes_read:,} and wrote {moved.bytes_written:,} bytes: {dict(moved.requests)}")


if __name__ == "__main__":
    main()
