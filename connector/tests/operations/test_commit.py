"""Commit without rename, under the calls of Hadoop's own committers and of Disq."""

import hashlib
import random
from types import SimpleNamespace

import pytest

from harness.connector import on_s3
from harness.stores_committer import Committer
from ligate_fs import HadoopFileSystem, traffic
from ligate_fs.operations import commit

MIB = 1 << 20


def contents(store, folder="out/"):
    """What a plain client finds, outside the folders that readers of a job's output skip."""
    keys = [key for key in store.keys() if key.startswith(folder) and not key.endswith("/")]
    return {key[len(folder) :]: store.get(key) for key in keys if "/_" not in key and "/." not in key}


@pytest.fixture(params=[False, True], ids=["plain", "pipelined"])
def mount(request, store):
    """Each call gives a new instance, as each process of a cluster has."""
    return lambda: HadoopFileSystem(store.options, pipelined_commit=request.param)


@pytest.mark.parametrize("version", [1, 2])
def test_only_committed_attempts_are_ever_visible_and_nothing_is_copied(store, root, mount, version):
    driver, first, second = (Committer(mount(), f"{root}/out", version) for _ in range(3))
    large = random.Random(1).randbytes(9 * MIB)
    before = traffic()
    driver.setup()
    first.write(0, {"a": b"dead a", "p=1/b": b"dead b", "c": b"dead c"})
    second.write(0, {"a": b"A", "p=1/b": large}, number=1)
    second.write(1, {"p=1/empty": b"", "p=2/d": b"D"})
    first.write(1, {"p=2/d": b"a longer losing twin"}, number=1)
    assert contents(store) == {}
    assert [status.length for status in driver.fs.list_files(second.attempt(1), recursive=True)] == [0, 1]
    assert driver.fs.get_file_status(f"{second.attempt(0, 1)}/p=1/b").length == len(large)
    second.commit_task(0, 1)
    second.commit_task(1)
    first.abort_task(1, 1)
    expected = {"a": b"A", "p=1/b": large, "p=1/empty": b"", "p=2/d": b"D"}
    assert contents(store) == ({} if version == 1 else expected)
    driver.commit_job()
    assert (traffic() - before).bytes_copied == 0
    assert contents(store) == expected
    assert {key for key in store.keys() if key[-1] != "/"} == {f"out/{name}" for name in [*expected, "_SUCCESS"]}
    assert store.uploads() == []


@pytest.mark.parametrize("version", [1, 2])
def test_dynamic_partition_overwrite_copies_nothing(store, root, mount, version):
    store.put("out/p=1/old", b"stays")
    store.put("out/p=2/old", b"goes")
    staging = f"{root}/out/.spark-staging-1234"
    job = Committer(mount(), staging, version)
    before = traffic()
    job.setup()
    for task in range(2):
        job.write(task, {f"p=2/new{task}": b"new"})
        job.commit_task(task)
    job.commit_job()
    assert contents(store) == {"p=1/old": b"stays", "p=2/old": b"goes"}
    job.fs.delete(f"{root}/out/p=2", True)
    job.fs.rename(f"{staging}/p=2", f"{root}/out/p=2")
    job.fs.delete(staging, True)
    assert [key for key in store.keys() if key[-1] != "/"] == ["out/p=1/old", "out/p=2/new0", "out/p=2/new1"]
    assert ((traffic() - before).bytes_copied, store.uploads()) == (0, [])


def test_a_job_commit_replaces_files_of_the_same_name(store, root, mount):
    store.put("out/f1", b"old")
    job = Committer(mount(), f"{root}/out")
    job.setup()
    for task in range(3):
        job.write(task, {f"f{task}": b"new"})
        job.commit_task(task)
    job.commit_job()
    assert contents(store) == {"f0": b"new", "f1": b"new", "f2": b"new"}


@pytest.mark.parametrize("pipelined", [False, True])
@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("dynamic", [False, True])
def test_a_commit_survives_the_delete_of_the_file_that_it_replaces(strict, dynamic, version, pipelined):
    """On AWS, and behind the strict layer, that delete defeats the task's upload."""
    strict.plain.put("out/p=1/part", b"old")
    out, staging = f"{strict.root}/out", f"{strict.root}/out/.spark-staging-1"
    job = Committer(HadoopFileSystem(strict.options, pipelined_commit=pipelined), staging if dynamic else out, version)
    job.setup()
    job.write(0, {"p=1/part": b"new", "p=1/other": b"more"})
    job.commit_task(0)
    job.commit_job()
    if dynamic:
        job.fs.delete(f"{out}/p=1", True)
        job.fs.rename(f"{staging}/p=1", f"{out}/p=1")
        job.fs.delete(staging, True)
    assert (contents(strict.plain), strict.plain.uploads()) == ({"p=1/part": b"new", "p=1/other": b"more"}, [])


def test_jobs_with_equal_ids_and_similar_names_do_not_harm_each_other(store, root, hadoop):
    kept, aborted = Committer(hadoop, f"{root}/a.vcf.gz2"), Committer(hadoop, f"{root}/a.vcf.gz")
    for job in (kept, aborted):
        job.setup()
        job.write(0, {"part": job.output.encode()})
        job.commit_task(0)
    aborted.abort_job()
    kept.commit_job()
    assert contents(store, "a.vcf") == {".gz2/part": kept.output.encode()}
    assert store.uploads() == []


def test_an_uncommitted_file_cannot_be_read_or_land_anywhere_by_mistake(store, root, hadoop):
    job = Committer(hadoop, f"{root}/out")
    job.write(0, {"part": b"data"})
    with pytest.raises(OSError, match="before it is committed"):
        hadoop.open(f"{job.attempt(0)}/part")
    for source in (f"{job.attempt(0)}/part", job.attempt(0), f"{root}/out"):
        with pytest.raises(OSError, match=r"can only become .*out/part"):
            hadoop.rename(source, f"{root}/elsewhere")
    assert contents(store, "") == {}
    job.commit_task(0)
    job.commit_job()
    assert contents(store) == {"part": b"data"}


def test_without_direct_commit_an_attempt_file_is_ordinary(store, root, fs):
    job = Committer(HadoopFileSystem(fs, direct_commit=False), f"{root}/out")
    job.write(0, {"part": b"data"})
    assert job.fs.open(f"{job.attempt(0)}/part").read() == b"data"
    job.commit_task(0)
    job.commit_job()
    assert contents(store) == {"part": b"data"}


@pytest.mark.parametrize("key", ["my_temporary/0/_temporary/attempt_1_m_0_0/f", "_temporary/f", "d/_temporary/0/f"])
def test_names_that_merely_contain_temporary_are_ordinary(store, root, hadoop, key):
    with hadoop.create(f"{root}/{key}") as stream:
        stream.write(b"plain")
    assert store.get(key) == b"plain"


@on_s3
def test_a_pipelined_job_takes_few_requests_a_task(store, root):
    job = Committer(HadoopFileSystem(store.options, pipelined_commit=True), f"{root}/out")
    job.setup()
    before = traffic()
    for task in range(10):
        job.write(task, {f"part-{task}": b"x"})
        job.commit_task(task)
    job.commit_job()
    assert (traffic() - before).requests.total() <= 10 * 9 + 12


def test_a_part_whose_etag_is_not_its_md5_is_committed(store, root, mount, monkeypatch):
    """As under SSE-KMS. Here it is the guess that is made wrong."""
    monkeypatch.setattr("ligate_fs.operations.commit.hashlib", SimpleNamespace(md5=lambda *_, **__: hashlib.sha1()))
    Committer(mount(), f"{root}/out").write(0, {"part": b"data"})
    job = Committer(mount(), f"{root}/out")
    job.commit_task(0)
    job.commit_job()
    assert contents(store) == {"part": b"data"}


@pytest.mark.parametrize("operation", ["Put", "UploadPart"])
def test_a_file_whose_close_fails_leaves_nothing(strict, operation):
    strict.layer.fault = lambda call: (400, "Refused") if call.operation == operation else None
    with pytest.raises(OSError, match="Refused"):
        Committer(HadoopFileSystem(strict.options), f"{strict.root}/out").write(0, {"part": b"data"})
    assert (strict.files(), strict.plain.uploads()) == ({}, [])


@on_s3
def test_a_file_lost_during_a_stalled_job_commit_is_not_taken_for_an_absent_destination(store, root, monkeypatch):
    job = Committer(HadoopFileSystem(store.options, pipelined_commit=True), f"{root}/out")
    for task in range(2):
        job.write(task, {f"part-{task}": b"data"})
        job.commit_task(task)
    lost = job.fs.list_status(job.fs.list_status(job.folder)[0].path)[0]
    commit._written.clear()  # In a cluster, executors wrote them.
    store.client.delete_object(Bucket=root, Key=next(key for key in store.keys() if "part-0" in key))
    job.fs.rename(lost.path, f"{root}/out/part-0")
    monkeypatch.setattr("ligate_fs.hadoop.job_commit._IDLE_SECONDS", -1)
    with pytest.raises(OSError, match="vanished"):
        job.fs.exists(f"{root}/out/part-1")


@pytest.mark.parametrize("strategy", ["copy", "manifest"])
@pytest.mark.parametrize(("look_first", "name"), [(False, "x.parts"), (True, "x.parts"), (False, "chosen")])
def test_disq_concats_onto_an_empty_file_and_renames_it(store, root, fs, strategy, look_first, name):
    hadoop = HadoopFileSystem(fs, concat_strategy=strategy)
    parts = {
        "header": b"#h\n",
        "part-r-0": random.Random(2).randbytes(11 * MIB),
        "part-r-1": b"tail",
        "terminator": b".",
    }
    for key, data in {**parts, ".part-r-0.tbi": b"index"}.items():
        store.put(f"{name}/{key}", data)
    whole, folder = b"".join(parts.values()), f"{root}/{name}"
    before = traffic()
    hadoop.create(f"{folder}/output").close()
    hadoop.concat(f"{folder}/output", [f"{folder}/{key}" for key in parts])
    assert hadoop.get_file_status(f"{folder}/output").length == len(whole)
    if look_first:
        assert [status.path for status in HadoopFileSystem(fs).list_status(folder)] == [
            f"{folder}/.part-r-0.tbi",
            f"{folder}/output",
        ]
        assert not hadoop.exists(f"{folder}/header")
    assert not hadoop.exists(f"{root}/x")
    hadoop.rename(f"{folder}/output", f"{root}/x")
    moved = traffic() - before
    assert [status.path for status in hadoop.list_status(folder)] == [f"{folder}/.part-r-0.tbi"]
    hadoop.delete(folder, True)
    assert look_first or moved.bytes_copied <= len(whole)
    assert fs.cat_file(f"{root}/x") == whole
    if strategy == "copy":
        assert (store.keys(), store.get("x")) == (["x"], whole)
    else:
        assert moved.bytes_written < 20_000
        fs.rm(f"{root}/x")
        assert store.keys() == []
