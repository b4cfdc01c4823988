"""Concatenating by copy under each store's rules, and manifests as files."""

import json
import random
from dataclasses import replace

import pytest
from botocore.exceptions import ClientError

from harness.connector import on_s3, seen
from harness.stores import plain_client
from harness.stores_strict import SMALL
from ligate_fs import HadoopFileSystem, Job, LigateFileSystem, open_source, traffic
from ligate_fs.errors import FileChangedError

MIB = 1 << 20
MODES = {
    "aws": SMALL,
    "r2": replace(SMALL, equal_parts=True),
    "gcs": replace(SMALL, part_copy=False, bulk_delete=False, conditional_writes=False),
}


def put_sources(fs, root, sizes):
    blocks = {f"{root}/s{at:03}": random.Random(at).randbytes(size) for at, size in enumerate(sizes)}
    fs.pipe(blocks)
    return list(blocks), b"".join(blocks.values())


def test_the_strict_layer_refuses_what_moto_accepts(strict):
    client, where = plain_client(strict.layer.endpoint_url), {"Bucket": strict.root, "Key": "k"}
    client.put_object(Body=b"tiny", **where)
    upload = {**where, "UploadId": client.create_multipart_upload(**where)["UploadId"]}
    etags = {
        n: client.upload_part(PartNumber=n, Body=bytes(size), **upload)["ETag"]
        for n, size in [(1, 99), (2, 100), (3, 1)]
    }
    for numbers, code in [([1, 2], "EntityTooSmall"), ([2, 3], "InvalidPartOrder"), ([2, 1], "InvalidPartOrder")]:
        with pytest.raises(ClientError, match=code):
            client.complete_multipart_upload(
                MultipartUpload={"Parts": [{"PartNumber": n, "ETag": etags[n]} for n in numbers]}, **upload
            )
    with pytest.raises(ClientError, match="InvalidRequest"):
        client.upload_part_copy(PartNumber=4, CopySource=where, CopySourceRange="bytes=0-1", **upload)
    with pytest.raises(ClientError, match="MissingContentMD5"):
        client.delete_objects(Bucket=strict.root, Delete={"Objects": [{"Key": "k"}]})


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "sizes",
    [[0, 0], [80, 200], [100, 100, 100], [420, 1], [3, 900, 0, 7, 250, 99, 101], [30] * 2 + [110] * 21],
    ids=["empty", "small then large", "at the minimum", "just over a copy part", "mixed", "more sources than parts"],
)
def test_concat_by_copy_obeys_the_store(strict, mode, sizes):
    strict.renew(rules=MODES[mode])
    (target, *sources), whole = put_sources(strict.fs, strict.root, sizes)
    strict.fs.concat(target, sources)
    assert (strict.files(), strict.plain.uploads()) == ({"s000": whole}, [])


def test_a_stream_outgrows_its_first_parts_and_a_file_outgrows_one_copy(strict):
    data = random.Random(3).randbytes(SMALL.upload_part * SMALL.max_parts * 3)
    with strict.fs.open(f"{strict.root}/f", "wb") as file:
        for start in range(0, len(data), 77):
            file.write(data[start : start + 77])
    assert len(data) > SMALL.max_part
    strict.fs.mv(f"{strict.root}/f", f"{strict.root}/g")
    assert (strict.files(), strict.layer.refused) == ({"g": data}, [])


def test_a_stream_too_long_for_equal_parts_fails_cleanly(strict):
    strict.renew(rules=MODES["r2"])
    with pytest.raises(OSError, match="too long"):
        strict.fs.pipe(f"{strict.root}/f", bytes(SMALL.upload_part * SMALL.max_parts + 1))
    assert (strict.files(), strict.plain.uploads()) == ({}, [])


def test_a_source_that_changes_during_a_join_stops_it(strict):
    (target, *sources), _ = put_sources(strict.fs, strict.root, [200, 200, 200])
    old = strict.plain.get("s000")
    strict.layer.fault = lambda call: strict.plain.put("s002", bytes(200)) if call.operation == "CreateUpload" else None
    with pytest.raises(FileChangedError, match="s002"):
        strict.fs.concat(target, sources)
    assert (list(strict.files()), strict.plain.get("s000"), strict.plain.uploads()) == (
        ["s000", "s001", "s002"],
        old,
        [],
    )


@on_s3
def test_real_sizes_pass_only_the_borrowed_bytes_through_the_client(store, fs, root):
    sources, whole = put_sources(fs, root, [4 * MIB, 10 * MIB])
    before = traffic()
    fs.merge(f"{root}/out", sources)
    assert (traffic() - before).bytes_copied == 9 * MIB
    assert (store.get("out"), store.keys(), store.uploads()) == (whole, ["out", "s000", "s001"], [])


@on_s3
def test_a_manifest_is_a_file_to_ligate_and_nothing_to_others(store, fs, hadoop, root):
    sources, whole = put_sources(fs, root, [5000, 0, 7000, 3000])
    path = f"{root}/d/m"
    before = traffic()
    fs.merge(path, sources, strategy="manifest")
    moved = traffic() - before
    assert (moved.bytes_copied, moved.requests["GetObject"], moved.bytes_written < 1000) == (0, 0, True)
    with pytest.raises(ClientError, match="NoSuchKey"):
        store.get("d/m")
    before = traffic()
    assert [(info["name"], info["size"]) for info in fs.ls(f"{root}/d", detail=True)] == [(path, len(whole))]
    assert (traffic() - before).requests.total() == 1
    with fs.open(path) as file:
        file.seek(4990)
        assert file.read(20) == whole[4990:5010]
    with pytest.raises(FileExistsError):
        hadoop.create(path, overwrite=False)
    fs.copy(path, f"{root}/copy")
    fs.mv(path, f"{root}/e/m")
    fs.materialize(f"{root}/e/m")
    assert store.get("copy") == store.get("e/m") == whole
    assert store.keys() == ["copy", "e/m", "s000", "s001", "s002", "s003"]


def test_a_manifest_names_the_source_that_was_removed_or_changed(store, fs, root):
    sources, _ = put_sources(fs, root, [5, 5])
    fs.merge(f"{root}/m", sources, strategy="manifest")
    store.put("s001", b"other")
    with pytest.raises(OSError, match="s001 was changed"):
        fs.cat(f"{root}/m")
    fs.rm(sources[0])
    with pytest.raises(OSError, match="s000 was removed"):
        fs.cat_file(f"{root}/m", 0, 2)


def test_a_later_plain_put_wins_and_the_manifest_never_comes_back(store, fs, root):
    (target, *sources), _ = put_sources(fs, root, [5, 5])
    fs.concat(target, sources, strategy="manifest")
    store.put("s000", b"theirs")
    assert (fs.cat(target), fs.du(root, total=False)) == (b"theirs", {target: 6})
    fs.rm(target)
    assert store.keys() == []


def test_gc_clears_a_manifest_that_a_plain_put_beat(store, fs, root):
    (target, source, other), _ = put_sources(fs, root, [5, 5, 5])
    fs.merge(f"{root}/live", [other], strategy="manifest")
    fs.concat(target, [source], strategy="manifest")
    store.put("s000", b"theirs")
    assert fs.gc(root) == []
    assert [leftover.kind for leftover in fs.gc(root, older_than=0)] == ["replaced"]
    assert [key.partition(".~")[0] for key in store.keys()] == ["live", "s000", "s002"]


def test_a_manifest_frees_what_it_alone_owns(store, fs, hadoop, root):
    (shared, *sources), whole = put_sources(fs, root, [5, 6, 7])
    fs.merge(f"{root}/d/m", [shared], strategy="manifest")
    for source in sources:
        fs.concat(f"{root}/d/m", [source], strategy="manifest")
    hadoop.rename(f"{root}/d", f"{root}/e")
    hadoop.rename(f"{root}/e/m", f"{root}/m")
    hadoop.delete(f"{root}/e", True)
    hadoop.truncate(f"{root}/m", 17)
    assert fs.cat(f"{root}/m") == whole[:17]
    fs.pipe(f"{root}/m", b"plain")
    assert store.keys() == ["m", "s000"]


def test_a_manifest_follows_sources_that_move_with_it(fs, root):
    sources, whole = put_sources(fs, f"{root}/d", [5, 6])
    fs.merge(f"{root}/d/m", sources, strategy="manifest")
    HadoopFileSystem(fs).rename(f"{root}/d", f"{root}/e")
    assert fs.cat(f"{root}/e/m") == whole


@on_s3
def test_a_manifest_cannot_have_other_files_deleted(store, fs, root):
    fs.merge(f"{root}/m", put_sources(fs, root, [5])[0], strategy="manifest")
    key = store.keys()[0]
    store.put(key, json.dumps({**json.loads(store.get(key)), "owned": [f"{root}/s000", f"{root}/.ligate/../s000"]}))
    fs.rm(f"{root}/m")
    assert store.keys() == ["s000"]


def test_a_job_hands_its_parts_to_a_manifest_with_no_copy(store, fs, root):
    before = traffic()
    for text in (b"first", b"second"):
        job = Job.start(store.url("out"), "key", store.options)
        job.put("scratch", b"unused")
        job.begin_join(store.url("out"), [job.put("a", text), job.put("b", b"!")], "manifest").complete([])
        job.finish()
        job.finish()
        assert open_source(store.url("out"), store.options).read(0, 99) == text + b"!"
    assert (traffic() - before).bytes_copied == 0
    assert fs.gc(root, older_than=0) == []
    fs.materialize(f"{root}/out")
    assert (store.keys(), store.get("out")) == (["out"], b"second!")


@pytest.mark.parametrize("strategy", ["copy", "manifest"])
def test_of_two_racing_concats_the_loser_keeps_its_source(any_strict, strategy):
    strict = any_strict
    (target, mine, theirs), whole = put_sources(strict.fs, strict.root, [5, 6, 7])
    rival = LigateFileSystem(**strict.plain.options)

    def overtake(call):
        if call.operation in ("Put", "Complete") and call.path.startswith(target):
            strict.layer.fault = None
            rival.concat(target, [theirs], strategy)

    strict.layer.fault = overtake
    with pytest.raises(FileChangedError):
        strict.fs.concat(target, [mine], strategy)
    assert seen(strict) == {"s000": whole[:5] + whole[11:], "s001": whole[5:11]}
