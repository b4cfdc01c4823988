import os
import pickle
import random
import subprocess
import sys

import pytest

from ligate_fs import Job, open_source, traffic, write_bytes
from ligate_fs.errors import FileChangedError, InputError
from ligate_fs.loop import run
from ligate_fs.operations import garbage
from ligate_fs.stores.routing import open_store
from ligate_fs.stores.settings import Settings

MIB = 1 << 20


class Disk:
    options = None

    def __init__(self, folder):
        self.folder = folder

    def url(self, key):
        return str(self.folder / key)

    def get(self, key):
        return (self.folder / key).read_bytes()

    def keys(self):
        return sorted(str(path.relative_to(self.folder)) for path in self.folder.rglob("*"))

    def uploads(self):
        return []


@pytest.fixture(params=["disk", "moto_store", "minio_store", "gcs_store"])
def place(request, tmp_path):
    return Disk(tmp_path) if request.param == "disk" else request.getfixturevalue(request.param)


def join_all(job, url, pieces, strategy="copy"):
    join = job.begin_join(url, pieces, strategy)
    worker = pickle.loads(pickle.dumps(join))
    join.complete([worker.run(task) for task in reversed(join.tasks)])


@pytest.mark.parametrize("sizes", [[], [0, 0], [3, 0, 9], [100, 11 * MIB, 7, 6 * MIB, 28]])
def test_a_job_joins_its_pieces_and_leaves_nothing_else(place, sizes):
    blocks = [random.Random(size).randbytes(size) for size in sizes]
    job = Job.start(place.url("out"), storage_options=place.options)
    worker = pickle.loads(pickle.dumps(job))
    join_all(job, place.url("out"), [worker.put(f"parts/{at}", block) for at, block in enumerate(blocks)])
    job.finish()
    assert place.get("out") == b"".join(blocks)
    assert (place.keys(), place.uploads()) == (["out"], [])


def test_a_join_with_a_task_left_out_publishes_nothing(place):
    job = Job.start(place.url("out"), storage_options=place.options)
    join = job.begin_join(place.url("out"), [job.put("a", b"abc")])
    with pytest.raises(InputError, match="task 1 of 1"):
        join.complete([])
    job.finish()
    assert (place.keys(), place.uploads()) == ([], [])


def test_a_released_job_is_resumed_but_a_live_one_is_not(place):
    first = Job.start(place.url("out"), "key", place.options)
    first.put("stage/1", b"one")
    rival = Job.start(place.url("out"), "key", place.options)
    assert rival.get("stage/1") is None
    rival.release()
    first.release()
    second = Job.start(place.url("out"), "key", place.options)
    assert (second.resumed, second.names("stage/"), second.get("stage/1")) == (True, ["stage/1"], b"one")
    second.finish()
    assert place.keys() == []


def test_the_job_of_a_killed_process_is_resumed_at_once(tmp_path):
    script = f"import ligate_fs, os; ligate_fs.Job.start('{tmp_path}/out', 'k').put('a', b'kept'); os._exit(1)"
    subprocess.run([sys.executable, "-c", script], check=False)
    job = Job.start(tmp_path / "out", "k")
    assert job.get("a") == b"kept"
    job.finish()


def test_a_process_killed_at_its_first_rename_leaves_a_job_that_is_taken_over(tmp_path):
    script = "import ligate_fs, os, sys; sys.addaudithook(lambda event, _: event == 'os.rename' and os._exit(1))\n"
    script += "ligate_fs.Job.start('out', 'k').put('a', b'half')"
    subprocess.run([sys.executable, "-B", "-c", script], cwd=tmp_path, check=False)
    job = Job.start(tmp_path / "out", "k")
    job.finish()
    assert job.resumed
    assert list(tmp_path.iterdir()) == []


def test_a_source_is_pinned_and_its_reads_are_counted(place):
    write_bytes(place.url("file"), b"0123456789", place.options)
    source = pickle.loads(pickle.dumps(open_source(place.url("file"), place.options)))
    before = traffic()
    assert (source.size, source.read(2, 5), source.read_ahead(8, 99).result(), source.read(10, 12)) == (
        10,
        b"234",
        b"89",
        b"",
    )
    assert (traffic() - before).bytes_read == 5
    write_bytes(place.url("file"), b"something else", place.options)
    with pytest.raises(FileChangedError, match="file"):
        source.read(0, 3)
    with pytest.raises(FileNotFoundError, match="absent"):
        open_source(place.url("absent"), place.options)


def test_a_missing_bucket_and_refused_keys_fail_at_the_start(minio_store):
    with pytest.raises(FileNotFoundError, match="bucket nowhere does not exist"):
        Job.start("s3://nowhere/out", "key", minio_store.options)
    with pytest.raises(PermissionError, match="SignatureDoesNotMatch") as caught:
        Job.start(minio_store.url("out"), None, {**minio_store.options, "secret": "hush-hush"})
    with pytest.raises(PermissionError, match="SignatureDoesNotMatch"):
        open_source(minio_store.url("in"), {**minio_store.options, "secret": "hush-hush"})
    assert "hush" not in str(pickle.loads(pickle.dumps(caught.value)))


def test_local_work_imports_no_network_library(tmp_path):
    script = (
        "import ligate_fs, sys; ligate_fs.Job.start('out').finish(); print({'aiohttp', 'botocore'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=os.environ, text=True) == "set()\n"


@pytest.mark.parametrize("strategy", ["copy", "manifest"])
def test_bytes_at_hand_are_joined_among_the_pieces(place, strategy):
    job = Job.start(place.url("out"), storage_options=place.options)
    body = random.Random(1).randbytes(11 * MIB)
    join_all(job, place.url("out"), [b"head", job.put("body", body), b"", b"end"], strategy)
    job.finish()
    assert open_source(place.url("out"), place.options).read(0, 12 * MIB) == b"head" + body + b"end"


def test_an_expected_join_is_used_or_cleared(moto_store):
    job = Job.start(moto_store.url("out"), storage_options=moto_store.options)
    before = traffic()
    job.expect_join(moto_store.url("out"))
    job.expect_join(moto_store.url("never"))
    join_all(job, moto_store.url("out"), [b"abc"])
    job.finish()
    assert (traffic() - before).requests["CreateMultipartUpload"] == 2
    assert (moto_store.keys(), moto_store.uploads()) == (["out"], [])


def test_starting_a_job_takes_two_requests_and_reading_a_small_file_one(moto_store):
    moto_store.put("small", b"abc")
    before = traffic()
    job = Job.start(moto_store.url("out"), "key", moto_store.options)
    assert open_source(moto_store.url("small"), moto_store.options).read(1, 9) == b"bc"
    assert (traffic() - before).requests == {"DeleteObject": 1, "PutObject": 1, "GetObject": 1}
    job.finish()


def test_a_small_output_takes_few_requests_and_no_upload(moto_store):
    job = Job.start(moto_store.url("out"), storage_options=moto_store.options)
    pieces, before = [b"head", job.put("a", b"abc")], traffic()
    join_all(job, moto_store.url("out"), pieces)
    job.finish()
    once = dict.fromkeys(["GetObject", "PutObject", "CopyObject", "DeleteObjects"], 1)
    assert (traffic() - before).requests == once | {"ListObjectsV2": 2}
    assert (moto_store.keys(), moto_store.get("out")) == (["out"], b"headabc")


@pytest.mark.parametrize("sent", [False, True])
@pytest.mark.parametrize("mishap", ["delete", "abort before the parts", "abort after the parts"])
def test_an_output_whose_upload_is_lost_is_concatenated_again(strict, mishap, sent):
    def abort():
        strict.fs.clear_multipart_uploads(strict.root)

    strict.plain.put("out", b"last week's")
    job, blocks = Job.start(strict.plain.url("out"), storage_options=strict.options), [b"a" * 150, b"b" * 300]
    join = job.open_join(strict.plain.url("out"))
    join.plan([job.put(str(at), block) for at, block in enumerate(blocks)], sent=2 * sent)
    if mishap != "abort after the parts":
        strict.fs.rm(f"{strict.root}/out") if mishap == "delete" else abort()
    receipts = [join.send(at, [block]) for at, block in enumerate(blocks, 1)] if sent else [*map(join.run, join.tasks)]
    if mishap == "abort after the parts":
        abort()
    join.complete(receipts)
    job.finish()
    assert (strict.files(), strict.plain.uploads()) == ({"out": b"".join(blocks)}, [])


def test_a_place_that_forbids_deletes_is_refused_before_anything_is_written(any_strict):
    any_strict.layer.fault = lambda call: (403, "AccessDenied") if call.operation.startswith("Delete") else None
    with pytest.raises(PermissionError, match=r"write, list and delete.*/out"):
        Job.start(any_strict.plain.url("out"), "key", any_strict.options)
    assert any_strict.files() == {}


def test_the_upload_of_a_local_job_is_recorded(moto_store, tmp_path):
    job = Job.start(tmp_path / "out", storage_options=moto_store.options)
    job.begin_join(moto_store.url("second"), [job.put("a", b"abc")])
    assert moto_store.uploads() == ["second"]
    job.finish()
    assert (moto_store.uploads(), list(tmp_path.iterdir())) == ([], [])


@pytest.mark.parametrize("remedy", ["rerun", "gc"])
def test_what_a_killed_job_left_beside_a_second_output_is_removed(tmp_path, remedy):
    first, second, store = tmp_path / "a/out", tmp_path / "b/out", open_store(Settings())
    script = (
        f"import ligate_fs, os; j = ligate_fs.Job.start('{first}', 'k').begin_join('{second}', [b'x']); os._exit(9)"
    )
    subprocess.run([sys.executable, "-c", script], check=False)
    [left] = second.parent.iterdir()
    job = Job.start(first, "k")
    live = job.begin_join(second.with_name("live"), [b"y"])
    if remedy == "rerun":
        join_all(job, second, [b"x"])
    else:
        assert not any(item.expired for item in run(garbage.find(store, str(second.parent))))
        run(garbage.clear(store, run(garbage.find(store, str(second.parent), 0)), 0))
    live.complete(map(live.run, live.tasks))
    job.finish()
    assert not left.exists()
    assert sorted(file.name for file in second.parent.iterdir()) == ["live", "out"][: 1 + (remedy == "rerun")]
