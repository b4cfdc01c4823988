"""The sink beside Disq on S3A, bcftools, Picard and pysam. `finish` and `merge` need minio."""

import contextlib
import functools
import itertools
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import click
import psutil
import pysam

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import ligate_fs
from harness.commands import LIGATE, tool
from harness.sink import cut, vcf_header, vcf_line
from harness.sink_samples import cohort_header, cohort_lines, cohort_text
from harness.stores import delayed, minio_server, new_bucket, plain_client
from ligate_sink import VcfOutput, write_bam, write_cram, write_vcf
from ligate_sink.formats import bgzf
from ligate_sink.reading.inputs import InputFile
from ligate_sink.reading.splits import SPLIT_BYTES, plan_splits, read_split
from ligate_sink.writing.executors import as_map

SAMPLES = 20
size_option = click.option("--megabytes", default=1000, help="Compressed.")
parts_option = click.option("--parts", "part_counts", multiple=True, default=[100, 4000])
delays_option = click.option(
    "--delay", "delays", multiple=True, default=[0, 20], help="Milliseconds added per request."
)


@click.group(help=__doc__)
def main():
    pass


def timed(work, clock=time.perf_counter):
    started = clock()
    work()
    return clock() - started


def row(*cells):
    print("|", " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def heading(*cells):
    row(*cells)
    print("|---" * len(cells) + "|")


@contextlib.contextmanager
def reached(store, delay):
    with delayed(store.endpoint_url, delay / 1000) if delay else contextlib.nullcontext(store.endpoint_url) as endpoint:
        yield endpoint


def empty(bucket):
    ligate_fs.remove_files(list(map(bucket.url, bucket.keys())), bucket.options, plain=True)


def stage(output, parts, size, number):
    return output.write_part(number, [cohort_text(SAMPLES, parts, size // parts, number)]), time.time()


@contextlib.contextmanager
def writing(pool, minio, size, parts, delay=0):
    """A maker of outputs, by key, and an iterator of (part, when its task ended) for the key "out.vcf.gz"."""
    bucket = new_bucket(minio)
    with reached(minio, delay) as endpoint:
        job = ligate_fs.Job.start(bucket.url("out.vcf.gz"), storage_options=minio.options | {"endpoint_url": endpoint})

        @functools.cache
        def output(key, join="copy"):
            return VcfOutput(bucket.url(key), cohort_header(SAMPLES), job=job, level=0, join=join)

        task = functools.partial(stage, output("out.vcf.gz"), parts, size)
        yield output, pool.map(task, range(parts), chunksize=-(-parts // 400))
        job.finish()
    empty(bucket)


def ligate_finish(pool, minio, size, parts, delay):
    """Seconds for three joins of one set of parts, and the bytes that the driver moves in the first.

    The first is handed each part as its task ends, as by `write_vcf`. The others get all at the end, as from Spark.
    """
    with writing(pool, minio, size, parts, delay) as (output, results):
        before, (first, again) = ligate_fs.traffic(), itertools.tee(results)
        output("out.vcf.gz").commit((part for part, _ in first), as_map(pool))
        published, traffic = time.time(), ligate_fs.traffic() - before
        staged, ends = zip(*again)
        later = [
            timed(lambda join=join: output(f"{join}.vcf.gz", join).commit(staged, as_map(pool)))
            for join in ("copy", "manifest")
        ]
    return [published - max(ends), *later], traffic.bytes_read + traffic.bytes_written


def disq_finish(peers, source, parts, delay):
    """Seconds from the end of Disq's last task until it returns: job commit, merge, index and removal of its parts."""
    spark, place = peers.spark, peers.place("S3A", delay / 1000)
    spark._jvm.DisqJobs.copyVariants(
        spark._jsc, str(source), f"{place.url}/out.vcf.gz", source.stat().st_size // parts + 1
    )
    ended = time.time()
    last_job = spark._jsc.sc().statusStore().jobsList(None).head()
    assert {"out.vcf.gz", "out.vcf.gz.tbi"} <= set(place.bucket.keys())
    empty(place.bucket)
    return ended - last_job.completionTime().get().getTime() / 1000


@main.command()
@size_option
@parts_option
@delays_option
@click.option("--disq", type=click.Choice(["whole", "merge", "none"]), default="whole", help="merge: only that step.")
@click.option("--workers", default=4)
def finish(megabytes, part_counts, delays, disq, workers):
    """From the last task's end to a readable, indexed file. To save time, both sides store blocks uncompressed."""
    size = megabytes * 10**6
    with contextlib.ExitStack() as stack:
        pool = stack.enter_context(ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")))
        if disq == "none":
            minio = stack.enter_context(minio_server())
        else:
            from harness.hadoop_peers import hadoop_peers

            peers = stack.enter_context(hadoop_peers())
            minio = peers.minio
            peers.spark._jvm.System.setProperty("samjdk.compression_level", "0")
            peers.disq_merge("S3A", 30_000_000, 30)
        if disq == "whole":
            source = Path(stack.enter_context(tempfile.TemporaryDirectory()), "in.vcf")
            with source.open("wb") as file:
                file.write(cohort_header(SAMPLES).encode())
                file.writelines(pool.map(functools.partial(cohort_text, SAMPLES, 100, size // 100), range(100)))
        joins = "copy as tasks end, s", "ratio", "copy afterwards, s", "ratio", "manifest, s", "ratio"
        heading("parts", "ms added", "Disq, s", *joins, "driver, MB moved")
        for parts in part_counts:
            for delay in delays:
                ours, moved = ligate_finish(pool, minio, size, parts, delay)
                theirs = float("nan")
                if disq == "whole":
                    theirs = disq_finish(peers, source, parts, delay)
                elif disq == "merge":
                    theirs = peers.disq_merge("S3A", size, parts, delay / 1000).seconds
                row(parts, delay, theirs, *(cell for one in ours for cell in (one, theirs / one)), moved / 1e6)


@main.command()
@click.option("--megabytes", "sizes", multiple=True, default=[200, 1000, 2000])
@parts_option
def memory(sizes, part_counts):
    """The peak of the driver's allocations through a whole write by copy, with the receipts that it holds."""
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool, minio_server() as minio:
        heading("parts", "output, MB", "driver's peak, MB")
        for parts, megabytes in itertools.product(part_counts, sizes):
            with writing(pool, minio, megabytes * 10**6, parts) as (output, results):
                tracemalloc.start()
                written = output("out.vcf.gz").commit((part for part, _ in results), as_map(pool))
                row(parts, written.size // 10**6, tracemalloc.get_traced_memory()[1] / 1e6)
                tracemalloc.stop()


def make_shard(folder, parts, size, number):
    """As bgzip and tabix leave it: the header shares a block with records."""
    path = folder / f"shard-{number:04}.vcf.gz"
    text = cohort_header(SAMPLES).encode() + cohort_text(SAMPLES, parts, int(size * 2.75) // parts, number)
    path.write_bytes(bgzf.compress(text, 1))
    pysam.tabix_index(str(path), preset="vcf", force=True)


def gather_locally(shards, scratch):
    """Seconds for bcftools, for Picard, and for the tabix run that either needs."""
    (scratch / "shards.list").write_text("".join(f"{shard}\n" for shard in shards))
    commands = [
        "bcftools concat --naive -f shards.list -o out.vcf.gz",
        "PicardCommandLine GatherVcfs -I shards.list -O picard.vcf.gz --CREATE_INDEX false",
        "tabix -f out.vcf.gz",
    ]
    run = functools.partial(subprocess.run, cwd=scratch, check=True, capture_output=True)
    return [timed(functools.partial(run, command.split())) for command in commands]


def copy_files(copy, pairs):
    with ThreadPoolExecutor(10) as threads:
        list(threads.map(lambda pair: copy(*pair), pairs))


@main.command()
@size_option
@parts_option
@delays_option
@click.option("--folder", type=Path, help="Keep the shards here for the next run.")
def merge(megabytes, part_counts, delays, folder):
    """`ligate merge` beside download + bcftools or Picard + tabix + upload. The local steps are timed once."""
    with minio_server() as minio, tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        heading("shards", "MB", "ms added", "bcftools, s", "Picard, s", "ligate, s", "ratio", "no indexes, s", "ratio")
        for parts in part_counts:
            kept = (folder or scratch) / f"{megabytes}-{parts}"
            if not (kept / f"shard-{parts - 1:04}.vcf.gz.tbi").exists():
                kept.mkdir(parents=True, exist_ok=True)
                with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
                    list(pool.map(functools.partial(make_shard, kept, parts, megabytes * 10**6), range(parts)))
            bucket, shards = new_bucket(minio), sorted(kept.glob("*.gz"))

            def put(files, bucket=bucket):
                copy_files(lambda one: bucket.put(f"in/{one.name}", one.read_bytes()), zip(files))

            def ligate(delay, bucket=bucket):
                with reached(minio, delay) as endpoint:
                    command = [LIGATE, "merge", "-O", bucket.url("out.vcf.gz")]
                    environment = os.environ | minio.environ | {"AWS_ENDPOINT_URL": endpoint}
                    return timed(lambda: subprocess.run([*command, bucket.url("in/*.gz")], env=environment, check=True))

            put(shards)
            unindexed = {delay: ligate(delay) for delay in delays}
            put(sorted(kept.glob("*.tbi")))
            bcftools, picard, tabix = gather_locally(shards, scratch)
            for delay in delays:
                indexed = ligate(delay)
                with reached(minio, delay) as endpoint:
                    client, name = plain_client(endpoint), bucket.bucket
                    down = [(name, f"in/{shard.name}", scratch / shard.name) for shard in shards]
                    up = [(scratch / file, name, f"peer/{file}") for file in ("out.vcf.gz", "out.vcf.gz.tbi")]

                    def fetch(name, key, path, client=client):
                        path.write_bytes(client.get_object(Bucket=name, Key=key)["Body"].read())

                    shared = timed(functools.partial(copy_files, fetch, down)) + tabix
                    shared += timed(functools.partial(copy_files, client.upload_file, up))
                best, size = shared + min(bcftools, picard), (scratch / "out.vcf.gz").stat().st_size // 10**6
                ours = indexed, best / indexed, unindexed[delay], best / unindexed[delay]
                row(parts, size, delay, shared + bcftools, shared + picard, *ours)
            empty(bucket)


def batches_of(path):
    file = InputFile.open(ligate_fs.open_source(path))
    return [batch for split in plan_splits(file, 1 << 30, None, None) for batch in read_split(file, split, None)]


@main.command()
@click.argument("bam", type=click.Path(exists=True, dir_okay=False))
@click.option("--reads", default=150_000)
def records(bam, reads):
    """CPU time to write and index records that are in memory, on one core. pysam gets them as its own objects."""
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        heading("records", "given as", "pysam, s", "ligate, s", "ratio", "size beside pysam's")

        def compare(title, ending, write, header, forms, peer):
            theirs, ours = scratch / f"peer{ending}", scratch / f"out{ending}"
            peer_seconds = min(timed(lambda: peer(str(theirs)), time.process_time) for _ in range(3))
            for name, form in (forms | {"Arrow": batches_of(theirs)}).items():
                seconds = min(timed(lambda form=form: write([form], ours, header), time.process_time) for _ in range(3))
                row(
                    title,
                    name,
                    peer_seconds,
                    seconds,
                    peer_seconds / seconds,
                    ours.stat().st_size / theirs.stat().st_size,
                )

        for samples, count in (1, 200_000), (1000, 1000):
            header, lines = cohort_header(samples), cohort_lines(samples, 1, count, 0)
            (scratch / "in.vcf").write_text(header + "".join(lines))
            variants = list(source := pysam.VariantFile(scratch / "in.vcf"))

            def pysam_vcf(path, source=source, variants=variants):
                with pysam.VariantFile(path, "wz", header=source.header) as out:
                    for variant in variants:
                        out.write(variant)
                pysam.tabix_index(path, preset="vcf", force=True)

            forms = {"lines": lines, "pysam": variants}
            compare(f"{count:,} variants, {samples} samples", ".vcf.gz", write_vcf, header, forms, pysam_vcf)

        alignments = pysam.AlignmentFile(bam)
        segments = [segment for _, segment in zip(range(reads), alignments)]

        def pysam_bam(path):
            with pysam.AlignmentFile(path, "wb", template=alignments) as out:
                for segment in segments:
                    out.write(segment)
            pysam.index(path)

        forms = {"lines": [segment.to_string() for segment in segments], "pysam": segments}
        compare(f"{len(segments):,} reads", ".bam", write_bam, alignments.header, forms, pysam_bam)


def tree_seconds():
    """The CPU time of this process and of all that it has started."""
    return sum(sum(one.cpu_times()[:4]) for one in (psutil.Process(), *psutil.Process().children(recursive=True)))


@main.command()
@click.argument("pairs", nargs=-1, metavar="[BAM REFERENCE]...")
def cram(pairs):
    """CPU time and size of CRAM output, in one part for each 8 MB of the BAM, beside `samtools view -C`."""
    heading("reads", "samtools, s", "ligate, s", "its BAM, s", "samtools, MB", "ligate, MB", "size beside samtools'")
    for bam, reference in zip(pairs[::2], pairs[1::2]):
        file = InputFile.open(ligate_fs.open_source(bam))
        batches = [data[: spans.size].tobytes() for data, spans, _ in file.scan(file.body)]
        partitions, header = [batches[at : at + 8] for at in range(0, len(batches), 8)], file.format.header
        with tempfile.TemporaryDirectory() as scratch:
            command = (
                "samtools",
                "view",
                "-C",
                "-O",
                "cram,version=3.0",
                "-T",
                reference,
                "-o",
                f"{scratch}/peer.cram",
                bam,
            )
            theirs = min(timed(functools.partial(tool, *command), tree_seconds) for _ in range(2))
            as_cram = functools.partial(write_cram, partitions, f"{scratch}/out.cram", header, reference)
            as_bam = functools.partial(write_bam, partitions, f"{scratch}/out.bam", header)
            ours = [min(timed(write, time.process_time) for _ in range(2)) for write in (as_cram, as_bam)]
            sizes = [Path(scratch, name).stat().st_size / 1e6 for name in ("peer.cram", "out.cram")]
            row(f"{as_bam().records:,}", theirs, *ours, *sizes, f"{sizes[1] / sizes[0]:.3f}")


def shapes(bam, scale):
    """Unlike the other inputs: each a title, an ending, a header, and the records of each shard."""
    wide = [cohort_lines(1000, 20, 200 * scale, number) for number in range(20)]
    yield "1,000 samples", ".vcf.gz", cohort_header(1000), wide
    for count, shards in (3366, 200 * scale), (10_000 * scale, 20):
        contigs = {f"scaffold{number}": 50_000 for number in range(count)}
        lines = [vcf_line(contig, position) for contig in contigs for position in range(1, 50_000, 5000)]
        yield f"{count:,} contigs", ".vcf.gz", vcf_header(contigs), cut(lines, shards)
    with pysam.AlignmentFile(bam) as reads:
        yield "BAM", ".bam", reads.header, cut(list(itertools.islice(reads, 60_000 * scale)), 20)


@main.command()
@click.argument("bam", type=click.Path(exists=True, dir_okay=False))
@click.option("--scale", "scales", multiple=True, default=[1, 10])
def width(bam, scales):
    """`ligate merge` of other shapes of shard on disk, beside bcftools concat + tabix, or samtools cat + index."""
    heading("shards of", "shards", "MB", "peer, s", "ligate, s", "ratio", "no indexes, s", "ratio")
    for title, ending, header, partitions in itertools.chain.from_iterable(shapes(bam, scale) for scale in scales):
        with tempfile.TemporaryDirectory() as scratch:
            write = write_bam if ending == ".bam" else write_vcf
            written = write(partitions, f"{scratch}/in", header, sharded=True, level=1)
            out = f"{scratch}/out{ending}"
            peer = [["bcftools", "concat", "--naive", "-o", out, *written.files], ["tabix", "-f", out]]
            if ending == ".bam":
                peer = [["samtools", "cat", "-o", out, *written.files], ["samtools", "index", "-@2", out]]
            theirs = sum(timed(functools.partial(tool, *command)) for command in peer)
            command = functools.partial(tool, LIGATE, "merge", "-O", out, f"{scratch}/in")
            indexed = timed(command)
            ligate_fs.remove_files(written.indexes)
            bare = timed(command)
            row(title, len(partitions), written.size / 1e6, theirs, indexed, theirs / indexed, bare, theirs / bare)


@main.command()
@click.argument("files", nargs=-1, type=click.Path(exists=True, dir_okay=False, resolve_path=True))
@click.option("--cpu", is_flag=True, help="Give CPU time, of Java and Python together, as suits a busy machine.")
def spark(files, cpu):
    """The data sources beside Disq, on two cores and the local disk. Each is the best of three runs.

    A BAM has a second row, read with the option raw.
    """
    from harness.java import disq_class_path
    from harness.spark import spark_session
    from ligate_sink import register

    clock = tree_seconds if cpu else time.perf_counter
    conf = {"spark.driver.extraClassPath": os.pathsep.join(disq_class_path()), "spark.log.level": "ERROR"}
    with spark_session(conf=conf, java_options="") as session, tempfile.TemporaryDirectory() as scratch:
        register(session)
        jvm, context = session._jvm, session._jsc
        jvm.System.setProperty("samjdk.compression_level", "2")

        def compare(file, raw):
            kind, noun, ending = ("bam", "Reads", ".bam") if file.endswith(".bam") else ("vcf", "Variants", ".vcf.gz")
            disq = getattr(jvm.org.disq_bio.disq, f"Htsjdk{noun}RddStorage").makeDefault(context).splitSize(SPLIT_BYTES)
            reader, out = session.read.format(kind).option("raw", raw), f"{scratch}/out{ending}"
            jobs = [
                lambda: getattr(disq.read(file), f"get{noun}")().count(),
                lambda: reader.load(file).count(),
                lambda: getattr(jvm.DisqJobs, f"copy{noun}")(context, file, f"{scratch}/disq{ending}", SPLIT_BYTES),
                lambda: reader.load(file).write.save(out, kind, "overwrite", level=2),
            ]
            count, our_count, copy, our_copy = (min(timed(job, clock) for _ in range(3)) for job in jobs)
            size = Path(file).stat().st_size / 1e6
            row(
                Path(file).name + ", raw" * raw,
                size,
                count,
                our_count,
                count / our_count,
                copy,
                our_copy,
                copy / our_copy,
            )

        heading("file", "MB", "count: Disq, s", "ligate, s", "ratio", "copy: Disq, s", "ligate, s", "ratio")
        for file in files:
            for raw in (False, True)[: 1 + file.endswith(".bam")]:
                compare(file, raw)


if __name__ == "__main__":
    main()
