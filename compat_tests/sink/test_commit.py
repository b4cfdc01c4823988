"""What reaches the store, through whom, and what is left after failures."""

import contextlib
import functools
import gzip
import itertools
import multiprocessing
import os
import resource
import signal
import time
from concurrent.futures import ProcessPoolExecutor

import pytest

import ligate_fs
from harness.commands import ligate
from harness.sink import (
    assert_index_agrees,
    download,
    names_in,
    noise,
    sam_header,
    sam_lines,
    sam_of,
    text_of,
    vcf_header,
    vcf_line,
    vcf_lines,
    write_shard,
)
from ligate_fs.stores.s3.library import Library
from ligate_sink import VcfOutput, merge, write_bam, write_vcf
from ligate_sink.formats import bgzf
from ligate_sink.writing.drafts import Draft
from ligate_sink.writing.parts import PartError

HEADER = vcf_header()
MIB = 1 << 20


@pytest.fixture(params=["moto_store", "minio_store"])
def store(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def pool():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as executor:
        yield executor


@pytest.mark.parametrize("sizes", [[900], [0, 20_000, 11 * MIB, 900, 0, 2 * MIB, 300_000, 6 * MIB, 900]])
def test_no_record_passes_through_the_driver(store, pool, tmp_path, sizes):
    partitions = [functools.partial(noise, number, size) for number, size in enumerate(sizes)]
    before = ligate_fs.traffic()
    written = write_vcf(partitions, store.url("out.vcf.gz"), HEADER, executor=pool, storage_options=store.options)
    driver = ligate_fs.traffic() - before
    assert (store.keys(), store.uploads()) == (["out.vcf.gz", "out.vcf.gz.tbi"], [])
    out = download(store, "out.vcf.gz", tmp_path)
    assert text_of(out) == HEADER + "".join(line for partition in partitions for line in partition())
    assert_index_agrees(out, {"chr2": 9_000_000}, queries=10)
    assert written.size == out.stat().st_size > sum(sizes)
    # Beyond the index: the header, the end block, the lease, and the upload's record and list of parts.
    assert driver.bytes_written - len(store.get("out.vcf.gz.tbi")) < 4000
    assert driver.requests["UploadPart"] == 0
    assert driver.requests["GetObject"] <= 1


def test_merge_copies_inside_the_store(minio_store, tmp_path):
    partitions = [noise(number, 16 * MIB) for number in range(2)]
    for name, lines in zip("ba", partitions):
        shard = write_shard(tmp_path / f"{name}.vcf.gz", HEADER, lines)
        for ending in "", ".tbi":
            minio_store.client.upload_file(shard + ending, minio_store.bucket, f"shards/{name}.vcf.gz{ending}")
    before = ligate_fs.traffic()
    written = merge(minio_store.url("shards/*"), minio_store.url("out.vcf.gz"), storage_options=minio_store.options)
    assert (ligate_fs.traffic() - before).bytes_copied > written.size - 11 * MIB  # a short run borrows up to 5 MiB
    out = download(minio_store, "out.vcf.gz", tmp_path)
    assert text_of(out) == HEADER + "".join(itertools.chain(*partitions))
    assert_index_agrees(out, {"chr2": 2_000_000}, queries=10)
    assert len(minio_store.keys()) == 6


@pytest.mark.parametrize("surprise", [None, "order", "header", "crlf", "large"])
def test_small_shards_are_fetched_once_unless_there_is_a_surprise(minio_store, tmp_path, surprise):
    partitions = [noise(number, 400_000) for number in range(45)]
    if surprise == "large":
        partitions.append(noise(45, 11 * MIB))
    header = HEADER.replace("#CHROM", '##FILTER=<ID=late,Description="">\n#CHROM') if surprise == "header" else HEADER
    for number, lines in enumerate(partitions):
        text = (header if number == 40 else HEADER) + "".join(lines)
        text = text.replace("\n", "\r\n") if (number, surprise) == (40, "crlf") else text
        name = 99 if (number, surprise) == (7, "order") else number
        minio_store.put(f"in/shard{name}.vcf.gz", bgzf.compress(text.encode(), 1))
    before = ligate_fs.traffic()
    written = merge(minio_store.url("in"), minio_store.url("out.vcf.gz"), storage_options=minio_store.options)
    traffic = ligate_fs.traffic() - before
    if surprise is None:
        assert traffic.bytes_read < 1.1 * written.size and traffic.bytes_written < 1.1 * written.size
    elif surprise == "large":
        assert traffic.requests["GetObject"] < len(partitions) + 30 and traffic.bytes_copied > 10 * MIB
    out = download(minio_store, "out.vcf.gz", tmp_path)
    assert text_of(out) == header + "".join(itertools.chain(*partitions))
    assert_index_agrees(out, {"chr2": 45_000_000}, queries=10)
    assert minio_store.uploads() == []


@pytest.mark.parametrize("damaged", [False, True])
def test_large_parts_are_copied_while_later_ones_are_written(minio_store, tmp_path, damaged):
    partitions = [noise(number, 3 * MIB) for number in range(4)]
    before = ligate_fs.traffic()

    def produce(number):
        deadline = time.monotonic() + 60
        while number == 3 and not (ligate_fs.traffic() - before).bytes_copied:
            assert time.monotonic() < deadline
            time.sleep(0.01)
        if number == 3 and damaged:
            minio_store.put(next(key for key in minio_store.keys() if "/parts/00001" in key), b"")
        return partitions[number]

    url, options = minio_store.url("out.vcf.gz"), minio_store.options
    write = functools.partial(write_vcf, range(4), url, HEADER, produce=produce, level=0, storage_options=options)
    if damaged:
        with pytest.raises(PartError, match="partition 1 is short"):
            write()
        assert (minio_store.keys(), minio_store.uploads()) == ([], [])
    else:
        assert write().size > (ligate_fs.traffic() - before).bytes_copied > 11 * MIB
        assert text_of(download(minio_store, "out.vcf.gz", tmp_path)) == HEADER + "".join(itertools.chain(*partitions))


@pytest.mark.parametrize("way", ["write", "merge"])
def test_an_upload_that_is_aborted_during_the_run_is_made_again(minio_store, monkeypatch, way):
    partitions, publish = [noise(number, 3 * MIB) for number in range(3)], Draft.publish
    url, options = minio_store.url("out.vcf.gz"), {"storage_options": minio_store.options}

    def publish_after_a_lifecycle_rule(draft, *rest):
        (upload,) = minio_store.client.list_multipart_uploads(Bucket=minio_store.bucket, Prefix="out.vcf.gz")["Uploads"]
        minio_store.client.abort_multipart_upload(
            Bucket=minio_store.bucket, Key="out.vcf.gz", UploadId=upload["UploadId"]
        )
        publish(draft, *rest)

    monkeypatch.setattr(Draft, "publish", publish_after_a_lifecycle_rule)
    if way == "write":
        write_vcf(partitions, url, HEADER, level=0, **options)
    else:
        for number, lines in enumerate(partitions):
            minio_store.put(f"in/{number}.vcf.gz", bgzf.compress((HEADER + "".join(lines)).encode(), 0))
        merge(minio_store.url("in"), url, **options)
    assert gzip.decompress(minio_store.get("out.vcf.gz")).decode() == HEADER + "".join(itertools.chain(*partitions))


def test_writing_and_merging_on_google_cloud_storage(gcs_store, tmp_path):
    partitions, options = [noise(number, 200_000) for number in range(3)], {"storage_options": gcs_store.options}
    before = ligate_fs.traffic()
    written = write_vcf(partitions, gcs_store.url("whole.vcf.gz"), HEADER, **options)
    assert (ligate_fs.traffic() - before).bytes_written < 1.1 * written.size  # The parts were composed.
    write_vcf(partitions, gcs_store.url("run1/parts"), HEADER, sharded=True, **options)
    for shards in "run1/parts", "run1/parts/*.gz", "run*/parts/*.gz":
        merge(gcs_store.url(shards), gcs_store.url("merged.vcf.gz"), **options)
    for name in "whole.vcf.gz", "merged.vcf.gz":
        for file in name, f"{name}.tbi":
            (tmp_path / file).write_bytes(gcs_store.get(file))
        assert text_of(tmp_path / name) == HEADER + "".join(itertools.chain(*partitions))
        assert_index_agrees(tmp_path / name, {"chr2": 3_000_000}, queries=5)
    assert not [key for key in gcs_store.keys() if ".ligate" in key]


@pytest.mark.slow
def test_on_google_cloud_storage_a_failure_at_any_request_leaves_old_or_new_data(strict_gcs):
    bucket, layer = strict_gcs.plain, strict_gcs.layer
    write = functools.partial(
        write_vcf, url=bucket.url("out.vcf.gz"), header=HEADER, storage_options=strict_gcs.options
    )
    old, new, seen = [vcf_lines(20, seed=1)], [vcf_lines(30)[:10], vcf_lines(30)[10:]], set()

    def state():
        return bucket.get("out.vcf.gz"), bucket.get("out.vcf.gz.tbi") if bucket.keys().count("out.vcf.gz.tbi") else None

    (new_data, new_index), (old_data, old_index) = ((write(partitions), state())[1] for partitions in (new, old))
    for step in itertools.count():
        layer.calls.clear()
        layer.fault = lambda call, step=step: (400, "refused") if len(layer.calls) > step else None
        with contextlib.suppress(OSError):
            write(new)
        seen.add(state())
        if len(layer.calls) <= step:
            break
        layer.fault = None
        write(old)
    assert {(old_data, old_index), (new_data, new_index)} <= seen
    assert seen <= {(old_data, old_index), (old_data, None), (new_data, None), (new_data, new_index)}


def test_the_merge_command(minio_store, tmp_path):
    lines = sam_lines(50)
    for number in range(2):
        shard = write_shard(tmp_path / "shard.bam", sam_header(), lines[30 * number :][:30], index=False)
        minio_store.client.upload_file(shard, minio_store.bucket, f"in/{number}.bam")
    minio_store.put("in/good.list", b"0.bam\r\n1.bam\r\n")

    command = functools.partial(ligate, "merge", "-O", minio_store.url("out.bam"), environ=minio_store.environ)
    refused = command(minio_store.url("in/1.bam"), minio_store.url("in/0.bam"), check=False)
    assert "in/1.bam and " in refused.stderr and "--sort" in refused.stderr
    assert "2 shards, 53 records" in command(minio_store.url("in/good.list"), "--workers", "2").stderr
    assert sam_of(download(minio_store, "out.bam", tmp_path)) == lines


def test_a_manifest_copies_nothing_and_gives_way_to_a_plain_file(store, tmp_path):
    lines, url = sam_lines(300), store.url("out.bam")
    write = functools.partial(write_bam, url=url, header=sam_header(), storage_options=store.options)
    write([lines[:5]])
    before = ligate_fs.traffic()
    written = write([lines[:100], lines[100:]], join="manifest")
    assert not (ligate_fs.traffic() - before).requests["CreateMultipartUpload"]
    assert not store.keys().count("out.bam")
    source = ligate_fs.open_source(url, store.options)
    (tmp_path / "out.bam").write_bytes(source.read(0, written.size))
    (tmp_path / "out.bam.bai").write_bytes(store.get("out.bam.bai"))
    assert sam_of(tmp_path / "out.bam") == lines
    assert_index_agrees(tmp_path / "out.bam")
    write([lines[:5]])
    assert store.keys() == ["out.bam", "out.bam.bai"]


@pytest.mark.parametrize("join", ["copy", "manifest"])
def test_sharded_output_in_a_store(minio_store, tmp_path, join):
    lines, options = vcf_lines(30), {"storage_options": minio_store.options}
    for partitions in [lines[:5], lines[5:9], lines[9:]], [lines[:20], lines[20:]]:
        write_vcf(partitions, minio_store.url("parts"), HEADER, sharded=True, join=join, **options)
    assert text_of(merge(minio_store.url("parts"), tmp_path / "out.vcf.gz", **options).url) == HEADER + "".join(lines)


@pytest.fixture
def output(store):
    job = ligate_fs.Job.start(store.url("out.vcf.gz"), storage_options=store.options)
    yield functools.partial(VcfOutput, store.url("out.vcf.gz"), HEADER, job=job)
    job.finish()


def test_only_committed_attempts_count_and_in_numeric_order(store, output):
    out = output()
    lines = [vcf_line("chr1", position) for position in range(1, 13)]
    zombie = [vcf_line("chr1", 3, alt="G")] * 50
    out.write_records(2, zombie)
    parts = [out.write_records(number, line) for number, line in enumerate(lines)]

    def map_beside_a_zombie(task, items):
        for item in items:
            out.write_records(2, zombie)
            yield (task(item), task(item))[0]  # the join's own tasks may run twice too
            out.write_records(2, zombie)

    out.commit(parts[::-1], map=map_beside_a_zombie)
    out.write_records(2, zombie)
    assert gzip.decompress(store.get("out.vcf.gz")).decode() == HEADER + "".join(lines)
    for wrong, options, message in [
        (parts[:3] + parts[4:], {}, "partition 3 is missing"),
        (parts, {"partitions": 13}, "partition 12 is missing"),
        ([*parts, out.write_records(2, zombie)], {}, "partition 2 was committed twice"),
    ]:
        with pytest.raises(PartError, match=message):
            out.commit(wrong, **options)


def test_gc_finds_what_a_zombie_stages_after_the_job(store, output):
    out = output()
    out.commit([])
    out.job.finish()
    out.write_records(0, vcf_lines(5))
    assert len(store.keys()) == 3
    ligate_fs.LigateFileSystem(**store.options).gc(store.bucket, older_than=0)
    assert store.keys() == ["out.vcf.gz", "out.vcf.gz.tbi"]


@pytest.mark.parametrize(("join", "size"), [("copy", 900), ("copy", 11 * MIB), ("manifest", 900)])
def test_a_missing_or_short_part_is_named_and_nothing_is_published(store, output, join, size):
    store.put("out.vcf.gz", b"older")
    store.put("out.vcf.gz.tbi", b"its index")
    out = output(join=join, level=0)
    parts = [out.write_records(0, []), out.write_records(1, noise(1, size // 2 + 450))]
    key = parts[1].pieces[0].url.split("/", 3)[3]
    store.put(key, store.get(key)[:-1])
    with pytest.raises(PartError, match="partition 1 is short"):
        out.commit(parts)
    store.client.delete_object(Bucket=store.bucket, Key=key)
    with pytest.raises(PartError, match="partition 1 is missing"):
        out.commit(parts)
    assert (store.get("out.vcf.gz"), store.get("out.vcf.gz.tbi"), store.uploads()) == (b"older", b"its index", [])


def in_a_child(action):
    """The exit code of a forked process that runs `action`."""
    child = multiprocessing.get_context("fork").Process(target=action)
    child.start()
    child.join()
    return child.exitcode


def failing_at(step, failure, action, *arguments, **options):
    """From its request number `step` on, the process dies or the store is away. With "once", that one alone fails."""
    send, steps = Library.call, itertools.count()

    async def send_or_fail(self, request):
        if (number := next(steps)) == step or (number > step and failure != "once"):
            if failure != "kill":
                raise ConnectionError("the store went away")
            os.kill(os.getpid(), signal.SIGKILL)
        return await send(self, request)

    Library.call = send_or_fail
    action(*arguments, **options)


@pytest.mark.parametrize("failure", ["kill", "error"])
@pytest.mark.parametrize("join", ["copy", pytest.param("manifest", marks=pytest.mark.slow)])
def test_a_failure_at_any_request_leaves_old_or_new_data_and_no_wrong_index(minio_store, join, failure):
    store, url = minio_store, minio_store.url("out.vcf.gz")
    write = functools.partial(write_vcf, url=url, header=HEADER, storage_options=store.options)
    old, new = [vcf_lines(20, seed=1)], [vcf_lines(30)[:10], vcf_lines(30)[10:]]

    def state():
        source = ligate_fs.open_source(url, store.options)
        return source.read(0, source.size), store.get("out.vcf.gz.tbi") if store.keys().count(
            "out.vcf.gz.tbi"
        ) else None

    (old_data, old_index), (new_data, new_index) = ((write(partitions), state())[1] for partitions in (old, new))
    seen = set()
    for step in itertools.count():
        write(old)
        if not in_a_child(functools.partial(failing_at, step, failure, write, new, join=join)):
            break
        seen.add(state())
        write(new)
        assert state() == (new_data, new_index)
    assert seen == {(old_data, old_index), (old_data, None), (new_data, None), (new_data, new_index)}
    write(new)
    assert len(store.keys()) > 2
    ligate_fs.LigateFileSystem(**store.options).gc(store.bucket, older_than=0)
    assert store.keys() == ["out.vcf.gz", "out.vcf.gz.tbi"]


@pytest.mark.slow
@pytest.mark.parametrize("failure", ["kill", "once"])
def test_a_failure_at_any_request_leaves_a_folder_wholly_old_or_wholly_new(minio_store, tmp_path, failure):
    store, url = minio_store, minio_store.url("out")
    write = functools.partial(write_vcf, url=url, header=HEADER, sharded=True, storage_options=store.options)
    old, new = ([lines[:10], lines[10:]] for lines in (vcf_lines(20, seed=1), vcf_lines(30)))
    seen = set()
    for step in itertools.count():
        written = write(old)
        visible = {store.url(key) for key in store.keys() if "/.ligate/" not in key}
        assert visible == {f"{url}/_SUCCESS", *written.files, *written.indexes}
        if not in_a_child(functools.partial(failing_at, step, failure, write, new)):
            break
        merged = merge(url + ("", "/*.gz")[step % 2], tmp_path / "all.vcf.gz", storage_options=store.options)
        seen.add(text_of(merged.url))
        shards = [key for key in store.keys() if key.endswith(".gz")]
        assert "out/_SUCCESS" not in store.keys() or len({key[-15:] for key in shards}) == len(shards) - 1 == 1
    assert seen == {HEADER + "".join(itertools.chain(*partitions)) for partitions in (old, new)}


@pytest.mark.parametrize(("last_write", "survivor"), [(".tbi", 0), ("_SUCCESS", 1)])
def test_a_kill_while_a_folder_is_replaced_leaves_one_whole_set(tmp_path, last_write, survivor):
    write = functools.partial(write_vcf, url=tmp_path / "out", header=HEADER, sharded=True)
    versions = [[lines[:10], lines[10:]] for lines in (vcf_lines(20, seed=1), vcf_lines(30))]
    write(versions[0])

    def write_until_killed():
        write_bytes = ligate_fs.write_bytes
        ligate_fs.write_bytes = lambda url, *rest: os._exit(9) if url.endswith(last_write) else write_bytes(url, *rest)
        write(versions[1])

    assert in_a_child(write_until_killed) == 9
    assert "_SUCCESS" not in names_in(tmp_path / "out")
    for shards in "out", "out/*", "o*/*.gz":
        merged = merge(tmp_path / shards, tmp_path / "all.vcf.gz")
        assert text_of(merged.url) == HEADER + "".join(itertools.chain(*versions[survivor]))


@pytest.mark.parametrize("limit", [10_000, 150_000])
def test_a_full_disk_leaves_the_older_file(tmp_path, limit):
    path = tmp_path / "out.vcf.gz"
    write_vcf([], path, HEADER)

    def write_without_room():
        """Room for no part, or for the parts but not their join."""
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
        with pytest.raises(OSError, match="File too large"):
            write_vcf([noise(0, 100_000), noise(1, 100_000)], path, HEADER)

    assert in_a_child(write_without_room) == 0
    assert (text_of(path), names_in(tmp_path)) == (HEADER, ["out.vcf.gz", "out.vcf.gz.tbi"])
