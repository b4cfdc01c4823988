"""Calls on many files make no request per file beyond the work itself."""

from pathlib import Path

import pytest
from click.testing import CliRunner

from harness.connector import on_moto, put, stored
from ligate.cli import ligate
from ligate_fs import LigateFileSystem, traffic, write_bytes
from ligate_fs.objects import manifests

FLAT = [f"flat/{number}" for number in range(40)]
DEEP = [f"deep/{number // 8}/{number % 8}/f" for number in range(40)]


@pytest.fixture
def filled(minio_store, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AWS_ENDPOINT_URL", minio_store.endpoint_url)
    fs = LigateFileSystem()
    fs.pipe({minio_store.url(key): b"" if key in FLAT else b"x" for key in FLAT + DEEP})
    return fs


def command(line):
    return lambda fs, root: CliRunner().invoke(ligate, ["fs", *line.replace("@", root).split()], catch_exceptions=False)


@pytest.mark.parametrize(
    ("act", "files", "heads"),
    [
        (lambda fs, root: fs.copy(f"{root}flat/*", f"{root}new/"), 120, 0),
        (lambda fs, root: fs.copy(f"{root}flat/*", f"{root}new/", recursive=True), 120, 0),
        (lambda fs, root: fs.copy(f"{root}deep", f"{root}new", recursive=True), 120, 0),
        (lambda fs, root: fs.get(f"{root}deep", "here", recursive=True), 80, 0),
        (lambda fs, root: fs.mv(f"{root}flat/*", f"{root}new/"), 80, 40),
        (lambda fs, root: fs.rm(f"{root}flat/*", recursive=True), 40, 0),
        (lambda fs, root: fs.rm(f"{root}deep/*/*/f"), 40, 0),
        (command("cp @flat/* @new/"), 120, 0),
        (command("cp -r @deep @new"), 120, 0),
        (command("mv @flat/* @new/"), 80, 40),
        (command("ls -l @flat/*"), 80, 0),
        (command("rm -r @flat/*"), 40, 0),
    ],
)
def test_a_listing_answers_for_all_its_files(minio_store, filled, act, files, heads):
    before = traffic()
    act(filled, minio_store.url(""))
    requests = (traffic() - before).requests
    assert len(minio_store.keys()) == files
    assert requests["HeadObject"] + requests["ListObjectsV2"] <= heads + 10


@pytest.mark.parametrize("page", [3, 1000])
def test_levels_are_the_same_whether_or_not_a_tree_fits_a_page(minio_store, filled, monkeypatch, page):
    monkeypatch.setattr("ligate_fs.objects.listings.PAGE", page)
    minio_store.put("deep/.ligate/leases/x", b"")
    everything = filled.find(minio_store.url("deep"), withdirs=True)
    for levels in (1, 2, 3):
        expected = [path for path in everything if path.count("/") <= levels + 1]
        assert filled.find(minio_store.url("deep"), levels, withdirs=True) == expected
    filled.rm(filled.find(minio_store.url("deep"))[3:])
    assert filled.find(minio_store.url("deep")) == [f"{minio_store.bucket}/{key}" for key in DEEP[:3]]


@pytest.mark.parametrize(
    "write",
    [
        lambda fs, root: fs.write_text(f"{root}m", "new"),
        lambda fs, root: write_bytes(f"{root}m", b"new"),
        lambda fs, root: fs.put(__file__, f"{root}m"),
        lambda fs, root: fs.put_file(__file__, f"{root}m"),
        lambda fs, root: fs.copy(f"{root}flat/1", f"{root}m"),
        lambda fs, root: fs.cp_file(f"{root}flat/1", f"{root}m"),
        command("cp @flat/1 @m"),
    ],
)
def test_a_replaced_manifest_does_not_come_back(minio_store, filled, write):
    filled.merge(minio_store.url("m"), [minio_store.url(DEEP[0])], strategy="manifest")
    manifests.seen.clear()  # as in another process
    write(filled, minio_store.url(""))
    minio_store.client.delete_object(Bucket=minio_store.bucket, Key="m")
    assert not filled.exists(minio_store.url("m"))


def test_a_tree_copied_to_a_missing_bucket_is_an_error(minio_store, filled):
    with pytest.raises(FileNotFoundError, match="nowhere"):
        filled.copy(minio_store.url("deep"), "nowhere/deep", recursive=True)


@on_moto
@pytest.mark.parametrize("tail", ["", "/f"], ids=["file", "folder"])
@pytest.mark.parametrize("into", ["", "/"])
def test_a_name_that_exists_is_never_taken_for_a_pattern(store, fs, root, tmp_path, tail, into):
    put(store, {f"r[1]{tail}": b"meant", f"r1{tail}": b"other"})
    literal, name, deep = f"{root}/r[1]", "/r[1]" * bool(into) + tail, {"recursive": bool(tail)}
    fs.get(literal, f"{tmp_path}/got{into}", **deep)
    fs.get([f"{root}/r1{tail}"], [f"{tmp_path}/r1{tail}"])
    fs.get(literal, f"{tmp_path}/r[1]", **deep)
    fs.put(tmp_path / "r[1]", f"{root}/put{into}", **deep)
    fs.copy(literal, f"{root}/copied{into}", **deep)
    assert Path(f"{tmp_path}/got{name}").read_bytes() == fs.cat(literal + tail) == b"meant"
    fs.mv(literal, f"{root}/moved{into}", **deep)
    store.put(f"r[1]{tail}", b"doomed")
    fs.rm(literal, **deep)
    assert stored(store) == {f"r1{tail}": b"other"} | {how + name: b"meant" for how in ("put", "copied", "moved")}
    assert fs.cat(literal + tail) == {f"{root}/r1{tail}": b"other"}


@on_moto
def test_a_folder_is_downloaded_though_an_empty_object_has_its_name(store, fs, root, tmp_path):
    put(store, {"t/out": b"", "t/out-1": b"", "t/out/part": b"data"})
    fs.get(f"{root}/t", str(tmp_path), recursive=True)
    assert ((tmp_path / "t/out/part").read_bytes(), (tmp_path / "t/out-1").read_bytes()) == (b"data", b"")
