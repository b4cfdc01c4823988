"""Records exactly as ligate 0.1 stored them. Only what the store makes up, an id or a time, is filled in."""

import hashlib
import json

import pytest

from harness.connector import put, stored
from harness.stores_committer import Committer
from ligate_fs import Job

PIECES = "m/.ligate/pieces/42fa04218cdc742d"
ATTEMPT = "out/_temporary/0/_temporary/attempt_20270102_0001_m_000000_0"


@pytest.fixture
def store(moto_store):
    return moto_store


@pytest.fixture
def restore(store):
    """The records name the bucket "old"."""

    def restore(files):
        put(store, {key: text.replace('"old/', f'"{store.bucket}/').encode() for key, text in files.items()})

    return restore


def digest(*values):
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:24]


def test_the_digest_is_the_one_that_was_stored():
    assert digest("old/c/s", "b8a9f715dbb64fd5c56e7783c6820a61", 1798915239.0) == "ed6b5fc4554e52b909e0ce1e"
    assert digest("d", "old/r/e") == "4d908fda449c1011e8b7dd9a"


def test_a_manifest_reads_moves_and_frees_its_pieces(store, fs, root, restore):
    manifest = (
        '{"ligate":"manifest","version":1,"pieces":[["old/@/0","f97c5d29941bfb1b2fdab0874906ab82",0,3],'
        '["old/@/1","b8a9f715dbb64fd5c56e7783c6820a61",0,3]],"owned":["old/@/.ligate/claims/t","old/@/0","old/@/1"],'
        '"token":"97a6f8640afaa948f94fc0e3-c7e6e3f4fd29a5a2","strategy":"","consumes":[],"path":"old/m/t"}'
    )
    restore({f"{PIECES}/.ligate/claims/t": "", f"{PIECES}/0": "one", f"{PIECES}/1": "two"})
    restore({"m/t.~ligate.manifest.000001a6801ad2.6": manifest.replace("@", PIECES)})
    assert (fs.gc(root, older_than=0), fs.cat(f"{root}/m/t")) == ([], b"onetwo")
    fs.mv(f"{root}/m", f"{root}/n", recursive=True)
    fs.materialize(f"{root}/n/t")
    assert stored(store) == {"n/t": b"onetwo"}


def test_a_deferred_concat_is_carried_out(store, hadoop, root, restore):
    record = (
        '{"ligate":"manifest","version":1,"pieces":[["old/x.parts/header","afaeee951d477394000cea7dd857d8d3",0,2]],'
        '"owned":[],"token":"cf1ccc52741f9c9fe4a544d8-73d99b47ae6f80e4","strategy":"copy",'
        '"consumes":[["old/x.parts/header","7aafd384d49b02e621ca4463"]],"path":"old/x.parts/output"}'
    )
    restore({"x.parts/header": "#h", "x.parts/output.~ligate.deferred.000001113e300b.2": record})
    hadoop.rename(f"{root}/x.parts/output", f"{root}/x")
    assert store.get("x") == b"#h"


def test_a_tasks_file_is_committed(store, hadoop, root, restore):
    where = {"Bucket": root, "Key": "out/part"}
    upload = store.client.create_multipart_upload(**where, Metadata={"ligate-write": "f25de41b1bccf0efeed02a32"})
    store.client.upload_part(**where, UploadId=upload["UploadId"], PartNumber=1, Body=b"task")
    record = (
        '{"ligate":"pending","version":1,"path":"old/out/part","upload":"@","token":"f25de41b1bccf0efeed02a32",'
        '"etags":["478f3a4c51824ad23cb50c1c60670c0f"],"attempt":"attempt_20270102_0001_m_000000_0","leftovers":[],'
        '"seconds":604800.0}'
    )
    restore({f"{ATTEMPT}/part.~ligate.pending.0000018c3c4071.4": record.replace("@", upload["UploadId"])})
    job = Committer(hadoop, f"{root}/out")
    job.commit_task(0)
    job.commit_job()
    assert (store.get("out/part"), store.uploads()) == (b"task", [])


def test_a_job_is_resumed(store, restore):
    lease = (
        '{"ligate":"job","version":1,"path":"old/j/out","staging":"old/j/.ligate/jobs/b32dce15ede9a127","owner":[],'
        '"seconds":600.0}'
    )
    restore({"j/.ligate/jobs/b32dce15ede9a127/part": "kept", "j/.ligate/leases/job-53ea5f69b9646e6a1f81a674": lease})
    job = Job.start(store.url("j/out"), "key", store.options)
    assert job.get("part") == b"kept"
    job.finish()
    assert store.keys() == []


def test_a_half_done_rename_is_finished(store, hadoop, root, restore):
    journal = '{"ligate":"rename","version":1,"path":"old/r/e","source":"old/r/d","copied":[],"seconds":600.0}'
    restore(
        {f"r/.ligate/leases/rename-{digest('d', f'{root}/r/e')}": journal, "r/d/a": "a", "r/d/b": "b", "r/e/a": "a"}
    )
    hadoop.rename(f"{root}/r/d", f"{root}/r/e")
    assert stored(store) == {"r/e/a": b"a", "r/e/b": b"b"}


def test_gc_ends_a_concat_and_an_upload(store, fs, root, restore):
    token = "c06184645e222f833638e520-f067e1ab750ad31b"
    store.client.put_object(Bucket=root, Key="c/t", Body=b"onetwo", Metadata={"ligate-write": token})
    store.put("c/s", b"two")
    source = digest(f"{root}/c/s", "b8a9f715dbb64fd5c56e7783c6820a61", fs.info(f"{root}/c/s")["mtime"])
    upload = store.client.create_multipart_upload(Bucket=root, Key="u/big")["UploadId"]
    restore(
        {
            "c/.ligate/leases/concat-2d06b2c705025d0ac359b8c2": '{"ligate":"concat","version":1,"path":"old/c/t",'
            f'"token":"{token}","sources":[["old/c/s","{source}"]],"seconds":600.0}}',
            "u/.ligate/leases/upload-8ce95d9409fd5d37ac975b5c-6f28ef116fd33f7aa899039b": '{"ligate":"upload",'
            f'"version":1,"path":"old/u/big","upload":"{upload}","token":"e23b0b9b9b22795a5cca4f74","seconds":600.0}}',
        }
    )
    assert sorted(item.kind for item in fs.gc(root, older_than=0)) == ["concat", "upload"]
    assert (stored(store), store.uploads()) == ({"c/t": b"onetwo"}, [])
