"""A store that misbehaves, and a client that is killed at every request."""

import contextlib
import random
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest.mock import AsyncMock

import pytest

from harness.connector import killed_at_every_request, put, seen
from harness.stores_committer import Committer
from harness.stores_strict import SMALL
from ligate_fs import HadoopFileSystem, Job, LigateFileSystem
from ligate_fs.errors import FileChangedError
from ligate_fs.objects import records, uploads
from ligate_fs.stores.s3.store import S3Store

A, B, C = (random.Random(size).randbytes(size) for size in (30, 450, 20))


def first_try_of_each(fault, *operations):
    tried = set()

    def choose(call):
        request = (
            call.operation,
            call.path,
            call.body,
            call.headers.get("Range"),
            call.headers.get("x-amz-copy-source-range"),
        )
        if (operations and call.operation not in operations) or request in tried:
            return None
        tried.add(request)
        return fault

    return choose


@pytest.mark.parametrize(
    ("fault", "operations"),
    [
        ((503, "SlowDown"), ()),
        ("reset", ("Get", "List")),
        ((200, "InternalError"), ("Complete", "Copy", "UploadPartCopy", "CreateUpload", "DeleteObjects", "List")),
        ("lose answer", ("Complete", "Put", "Copy", "UploadPart", "DeleteObjects")),
        ("fail first key", ("DeleteObjects",)),
        ((409, "ConditionalRequestConflict"), ("Put",)),
    ],
    ids=str,
)
def test_passing_faults_are_ridden_out(strict, fault, operations):
    hadoop, root, hits = HadoopFileSystem(strict.options), strict.root, []
    choose = first_try_of_each(fault, *operations)
    strict.layer.fault = lambda call: hits.append(choose(call)) or hits[-1]
    for name, data in {"t": A, "b": B, "c": C, "small": C}.items():
        with hadoop.create(f"{root}/d/{name}", overwrite=False) as stream:
            stream.write(data)
    hadoop.concat(f"{root}/d/t", [f"{root}/d/b", f"{root}/d/c"])
    hadoop.rename(f"{root}/d/small", f"{root}/d/renamed")
    hadoop.rename(f"{root}/d", f"{root}/e")
    assert strict.fs.cat(f"{root}/e/t") == A + B + C
    assert fault in hits
    assert (strict.files(), strict.plain.uploads()) == ({"e/t": A + B + C, "e/renamed": C}, [])


def test_a_rename_does_not_overwrite_a_file_that_appears_meanwhile(strict):
    strict.plain.put("a", b"mine")
    strict.layer.fault = lambda call: strict.plain.put("b", b"theirs") if call.operation == "Put" else None
    with pytest.raises(FileExistsError):
        HadoopFileSystem(strict.options).rename(f"{strict.root}/a", f"{strict.root}/b")
    assert strict.files() == {"a": b"mine", "b": b"theirs"}


@pytest.fixture(params=["strict", pytest.param("strict_gcs", marks=pytest.mark.slow)])
def either(request):
    return request.getfixturevalue(request.param)


def assert_nothing_is_left(strict):
    strict.fs.gc(strict.root, older_than=0)
    assert strict.plain.uploads() == []
    strict.fs.rm(strict.fs.find(strict.root))
    assert strict.files() == {}


@pytest.mark.parametrize("strategy", ["copy", pytest.param("manifest", marks=pytest.mark.slow)])
def test_a_killed_concat_is_finished_by_running_it_again(either, strategy):
    def concat():
        either.fs.concat(f"{either.root}/t", [f"{either.root}/b", f"{either.root}/c"], strategy)

    for _ in killed_at_every_request(either, lambda: put(either.plain, {"t": A, "b": B, "c": C}), concat):
        now = seen(either)
        assert now == {"t": A, "b": B, "c": C} or now["t"] == A + B + C
        concat()
        assert seen(either) == {"t": A + B + C}
        put(either.plain, {"b": B, "c": C})
        concat()
        assert seen(either) == {"t": A + B + C + B + C}
        assert_nothing_is_left(either)


def test_an_append_between_a_killed_concat_and_its_rerun_doubles_nothing(strict):
    def concat():
        strict.fs.concat(f"{strict.root}/t", [f"{strict.root}/b"])

    for _ in killed_at_every_request(strict, lambda: put(strict.plain, {"t": A, "b": B}), concat):
        with strict.fs.open(f"{strict.root}/t", "ab") as file:
            file.write(C)
        with contextlib.suppress(FileNotFoundError):  # the sources are gone if the first run had appended them
            concat()
        assert seen(strict) in ({"t": A + B + C}, {"t": A + C + B})


@pytest.mark.parametrize(
    "kind",
    ["file", "tree", *(pytest.param(kind, marks=pytest.mark.slow) for kind in ("manifest", "tree of all kinds"))],
)
def test_a_killed_rename_is_finished_by_running_it_again(either, kind):
    tails = {"file": {"": B}, "manifest": {"": A + C}, "tree": {"/a": A, "/sub/c": C}}.get(kind, {"/b": B, "/m": A + C})

    def prepare():
        for tail, data in tails.items():
            put(either.plain, {f"src{tail}": A, "more": C} if data == A + C else {f"src{tail}": data})
            if data == A + C:
                either.fs.concat(f"{either.root}/src{tail}", [f"{either.root}/more"], "manifest")

    def rename():
        HadoopFileSystem(either.options).rename(f"{either.root}/src", f"{either.root}/dst")

    def whole_at(place):
        return {place + tail: data for tail, data in tails.items()}

    def is_whole_at(place):
        try:
            return all(either.fs.cat_file(f"{either.root}/{key}") == data for key, data in whole_at(place).items())
        except OSError:
            return False

    for _ in killed_at_every_request(either, prepare, rename):
        assert is_whole_at("src") or is_whole_at("dst")
        either.fs.gc(either.root, older_than=0)
        if either.fs.exists(f"{either.root}/src"):
            rename()
        assert seen(either) == whole_at("dst")
        assert_nothing_is_left(either)


@pytest.mark.slow
@pytest.mark.parametrize("pipelined", [False, True])
@pytest.mark.parametrize("step", ["v1 task", "v2 task", "job"])
def test_a_killed_commit_is_finished_by_running_it_again(either, step, pipelined):
    files = {"a": A, "p=1/b": B}

    def committer():
        fs = HadoopFileSystem(either.options, pipelined_commit=pipelined)
        return Committer(fs, f"{either.root}/out", 2 if step == "v2 task" else 1)

    def prepare():
        job = committer()
        job.setup()
        job.write(0, files)
        if step == "job":
            job.commit_task(0)

    def commit():
        job = committer()
        if step != "job":
            job.commit_task(0)
        elif job.fs.exists(job.folder):
            job.commit_job()

    for _ in killed_at_every_request(either, prepare, commit):
        visible = {key[4:]: data for key, data in either.files().items() if "/_" not in key}
        assert visible.items() <= ({} if step == "v1 task" else files).items()
        commit()
        if step != "job":
            committer().commit_job()
        assert {key[4:]: data for key, data in either.files().items() if key != "out/_SUCCESS"} == files
        assert either.plain.uploads() == []


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["copy", "manifest"])
def test_disqs_killed_rename_is_finished_by_running_it_again(either, strategy):
    def prepare():
        put(either.plain, {"x.parts/output": b"", "x.parts/a": A, "x.parts/b": B})
        folder = f"{either.root}/x.parts"
        HadoopFileSystem(either.options).concat(f"{folder}/output", [f"{folder}/a", f"{folder}/b"], strategy)

    def rename():
        HadoopFileSystem(either.options).rename(f"{either.root}/x.parts/output", f"{either.root}/x")

    for _ in killed_at_every_request(either, prepare, rename):
        if either.fs.exists(f"{either.root}/x.parts/output"):
            rename()
        assert seen(either) == {"x": A + B}
        assert_nothing_is_left(either)


@pytest.mark.parametrize("data", [A, pytest.param(B, marks=pytest.mark.slow)], ids=["one part", "three parts"])
def test_gc_clears_whatever_a_killed_task_left(strict, data):
    def write():
        Committer(HadoopFileSystem(strict.options, pipelined_commit=True), f"{strict.root}/out").write(0, {"a": data})

    for _ in killed_at_every_request(strict, lambda: None, write):
        strict.fs.gc(strict.root, older_than=0)
        assert (strict.files(), strict.plain.uploads()) == ({}, [])


def test_gc_clears_only_recorded_work_whose_lease_has_expired(moto_store, monkeypatch):
    monkeypatch.setattr(records, "LEASE_SECONDS", 3)
    store, fs = moto_store, LigateFileSystem(**moto_store.options)
    store.client.create_multipart_upload(Bucket=store.bucket, Key="not-ours")
    live, dead = (Job.start(store.url(name), name, store.options) for name in ("d/live", "d/dead"))
    for job, name in [(live, "d/live"), (dead, "d/dead")]:
        job.put("part", b"12345")
        job.open_join(store.url(name))
    dead.release()
    time.sleep(4)
    before = store.keys()
    (planned,) = fs.gc(store.bucket, dry_run=True)
    assert ((planned.url, planned.staged_bytes), store.keys()) == ((store.url("d/dead"), 5), before)
    assert len(fs.gc(store.bucket)) == 1
    assert (live.get("part"), dead.get("part"), sorted(store.uploads())) == (b"12345", None, ["d/live", "not-ours"])
    live.finish()
    assert store.keys() == []


@pytest.mark.parametrize(("mode", "old", "size"), [("xb", b"", 10), ("xb", b"", 400), ("ab", A, 10)])
def test_of_racing_writers_one_wins_where_the_store_takes_no_conditions(strict, mode, old, size):
    strict.renew(rules=replace(SMALL, conditional_writes=False))
    put(strict.plain, {"f": old} if old else {})
    files = [strict.fs.open(f"{strict.root}/f", mode) for _ in range(3)]
    for number, file in enumerate(files):
        file.write(bytes([number]) * size)
    with ThreadPoolExecutor(3) as pool:
        errors = [closing.exception() for closing in [pool.submit(file.close) for file in files]]
    assert [type(error) for error in errors if error] == [FileChangedError if old else FileExistsError] * 2
    assert (strict.files(), strict.plain.uploads()) == ({"f": old + bytes([errors.index(None)]) * size}, [])


def test_gc_claims_the_upload_of_a_lost_answer(strict):
    strict.layer.fault = first_try_of_each("lose answer", "CreateUpload")
    strict.fs.pipe(f"{strict.root}/f", B)
    assert strict.plain.uploads() == ["f"]
    assert_nothing_is_left(strict)


def test_gc_spares_uploads_that_only_resemble_an_unrecorded_one(minio_store, monkeypatch):
    store, fs = minio_store, LigateFileSystem(**minio_store.options)
    create = S3Store.create_upload

    async def die(client, *arguments):
        await create(client, *arguments)
        raise OSError("killed")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="killed"):
        patch.setattr(S3Store, "create_upload", die)
        patch.setattr(uploads, "abandon", AsyncMock())
        fs.pipe(store.url("a b+é"), bytes(9 << 20))
    store.client.create_multipart_upload(Bucket=store.bucket, Key="a b+é2")
    theirs = store.client.create_multipart_upload(Bucket=store.bucket, Key="a b+é")["UploadId"]
    store.client.upload_part(Bucket=store.bucket, Key="a b+é", UploadId=theirs, PartNumber=1, Body=b"x")
    assert len(store.uploads()) == 3
    fs.gc(store.bucket, older_than=0)
    assert (sorted(store.uploads()), store.keys()) == (["a b+é", "a b+é2"], [])
    assert store.client.list_parts(Bucket=store.bucket, Key="a b+é", UploadId=theirs)["Parts"]
