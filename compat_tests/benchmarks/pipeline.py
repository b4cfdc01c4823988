"""`ligate run` beside sambamba + bcftools; then its scaling, memory, traffic, CRAM input and start-up.

Needs ART, bwa, samtools, sambamba, bcftools and minio.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from harness import stores
from harness.commands import LIGATE, run_arguments
from harness.speed_samples import add_sample_arguments, repeats_for, sample_named

ONE_CORE = ["taskset", "--cpu-list", str(max(os.sched_getaffinity(0)))]

CHAIN = """
sambamba markdup -l 0 -t 1 "$READS" marked.bam
bcftools mpileup -Ou -f "$REFERENCE" marked.bam | bcftools call -mv -Oz -o chain.vcf.gz
"""


def seconds(command, repeats=1, **options):
    """The best wall time."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
        times.append(time.perf_counter() - began)
        assert done.returncode == 0, f"{shlex.join(map(str, command))}\n{done.stderr[-2000:]}"
    return min(times)


def beside_peers(name, sample, scratch, repeats):
    ours = seconds([*ONE_CORE, LIGATE, *run_arguments(sample, scratch / "out.vcf.gz"), "--workers", 1], repeats)
    files = {"READS": str(sample.reads), "REFERENCE": str(sample.reference)}
    theirs = seconds([*ONE_CORE, "bash", "-eo", "pipefail", "-c", CHAIN], repeats, cwd=scratch, env=os.environ | files)
    print(
        f"{name}, one core: ligate {ours:.2f} s, sambamba + bcftools {theirs:.2f} s: {theirs / ours:.2f}x (target 2x)"
    )


def scaling(name, sample, scratch, repeats):
    report, times = scratch / "report.json", []
    for workers in (1, 2):
        command = [LIGATE, *run_arguments(sample, scratch / "out.vcf.gz"), "--workers", workers, "--report", report]
        times.append(seconds(command, repeats))
    print(f"{name}: 1 worker {times[0]:.2f} s, 2 workers {times[1]:.2f} s: {times[0] / times[1]:.2f}x (target 1.8x)")
    run, size = json.loads(report.read_text()), sample.reads.stat().st_size
    worker = max(task["peak_memory"] for stage in run["stages"] for task in stage["tasks"])
    print(f"  peak MB: worker {worker / 1e6:.0f} (target 2,000), driver {run['driver']['peak_memory'] / 1e6:.0f}")
    between = run["traffic"]["bytes_written"] + sum(stage["bytes_exchanged"] for stage in run["stages"])
    print(f"  read {run['traffic']['bytes_read'] / size:.2f}x the input (target 2.3x)")
    print(f"  written or exchanged, output included: {between / size:.1%} of the input (target 10%)")


def from_a_slow_store(name, sample, scratch, repeats):
    local = seconds([LIGATE, *run_arguments(sample, scratch / "out.vcf.gz"), "--workers", 1], repeats)
    with stores.minio_server() as server, stores.delayed(server.endpoint_url, 0.02) as slow:
        bucket = stores.new_bucket(server)
        for file in [*sample.folder.glob("reads.bam*"), *sample.folder.glob("ref.fa*"), *sample.folder.glob("known*")]:
            bucket.client.upload_file(str(file), bucket.bucket, file.name)
        command = [LIGATE, "run", "-I", bucket.url("reads.bam"), "-R", bucket.url("ref.fa"), "--workers", 1]
        command += ["--known-sites", bucket.url("known.vcf.gz"), "-O", bucket.url("out.vcf.gz")]
        stored = seconds(command, repeats, env=os.environ | bucket.environ | {"AWS_ENDPOINT_URL": slow})
    print(f"{name}: local {local:.2f} s, MinIO + 20 ms {stored:.2f} s: {stored / local - 1:+.0%}")


def from_cram(name, sample, scratch, repeats):
    cram, reference = scratch / "reads.cram", sample.reference
    seconds(["samtools", "view", "-C", "--write-index", "-T", reference, "-o", cram, sample.reads])
    call = [*ONE_CORE, LIGATE, "call", "-R", reference, "-O", scratch / "out.vcf.gz", "--workers", 1, "-I"]
    bam, ours = (seconds([*call, reads], repeats) for reads in (sample.reads, cram))
    decoding = seconds([*ONE_CORE, "samtools", "view", "-u", "-T", reference, "-o", os.devnull, cram], repeats)
    print(f"{name}, `call`: BAM {bam:.2f} s, CRAM {ours:.2f} s (target: BAM + samtools view, {bam + decoding:.2f} s)")


def start_up(scratch):
    cold = os.environ | {"LIGATE_CACHE_DIR": str(scratch / "cache")}
    print(f"first demo {seconds([LIGATE, 'demo'], env=cold):.1f} s (target 90)")
    print(f"later demo {seconds([LIGATE, 'demo'], 3, env=cold):.1f} s (target 5)")
    print(f"ligate --help {seconds([LIGATE, '--help'], 5):.2f} s (target 0.3)")
    print(f"import ligate_fs {seconds([sys.executable, '-c', 'import ligate_fs'], 5):.2f} s (target 0.3)")


PARTS = {"peers": beside_peers, "scaling": scaling, "store": from_a_slow_store, "cram": from_cram}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_sample_arguments(parser)
    parser.add_argument("--parts", nargs="+", default=[*PARTS, "start"], choices=[*PARTS, "start"])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        if "start" in arguments.parts:
            start_up(scratch)
        seconds([LIGATE, "demo"])  # compiles
        for name in arguments.only:
            for part in filter(PARTS.__contains__, arguments.parts):
                sample = sample_named(name, arguments.samples or scratch)
                PARTS[part](name, sample, scratch, repeats_for(name))


if __name__ == "__main__":
    main()
