"""What users of s3fs write, and what other tools leave in a bucket."""

import asyncio
from pathlib import PurePosixPath

import botocore
import fsspec
import pytest

from ligate_fs import LigateFileSystem
from ligate_fs.errors import InputError


@pytest.fixture
def store(moto_store):
    return moto_store


def test_a_move_overwrites_none_of_its_sources(fs, root):
    fs.pipe({f"{root}/a": b"a", f"{root}/b": b"b"})
    with pytest.raises(InputError, match="both a source and a destination"):
        fs.mv([f"{root}/a", f"{root}/b"], [f"{root}/b", f"{root}/c"])
    assert (fs.cat(f"{root}/a"), fs.cat(f"{root}/b")) == (b"a", b"b")


def test_a_tree_moves_with_keys_that_listings_hide(fs, root, store):
    for key in (".ligate/mine", "full/"):
        store.put(f"d/{key}", b"data")
    fs.mv(f"{root}/d", f"{root}/e", recursive=True)
    assert {key: store.get(key) for key in store.keys()} == {"e/.ligate/mine": b"data", "e/full/": b"data"}


def test_folder_markers(fs, root, store):
    fs.touch(f"{root}/a/")
    fs.pipe(f"{root}/b/", b"")
    with pytest.raises(IsADirectoryError):
        fs.pipe(f"{root}/c/", b"data")
    fs.pipe({f"{root}/d": b"", f"{root}/d/f": b"data"})
    fs.rm(f"{root}/d", recursive=True)
    assert store.keys() == ["a/", "b/"]


def test_content_types_are_guessed_and_changed(fs, root, tmp_path):
    (tmp_path / "page.html").write_text("<p>")
    fs.put(tmp_path / "page.html", f"{root}/a")
    fs.cp(f"{root}/a", f"{root}/b", ContentType="text/plain", MetadataDirective="REPLACE")
    assert [fs.info(f"{root}/{name}")["ContentType"] for name in "ab"] == ["text/html", "text/plain"]


def test_the_names_of_s3fs(fs, root, store):
    async def recipe():
        other = LigateFileSystem(asynchronous=True, **store.options)
        session = await other.set_session()
        await other._touch(f"{root}/a")
        await session.close()

    asyncio.run(recipe())
    assert [(info["Key"], info["Size"]) for info in fs.ls(root, detail=True)] == [(f"{root}/a", 0)]
    assert "X-Amz-Expires=9&" in fs.url(f"{root}/a", expires=9)
    assert fs.checksum(f"{root}/a", refresh=True) == fs.checksum(f"{root}/a")
    assert LigateFileSystem(config_kwargs={"signature_version": botocore.UNSIGNED, "s3": None}).settings.anonymous
    with pytest.raises(InputError, match="only get_object"):
        fs.sign(f"{root}/a", client_method="put_object")
    with pytest.raises(InputError, match="HTTPS_PROXY"):
        LigateFileSystem(config_kwargs={"proxies": {"https": "http://127.0.0.1:9"}})


def test_hadoop_makes_no_bucket_and_takes_one_source(fs, hadoop, root):
    with pytest.raises(FileNotFoundError):
        hadoop.mkdirs(f"{root}-absent")
    assert not fs.exists(f"{root}-absent")
    fs.pipe({f"{root}/a": b"a", f"{root}/b": b"b"})
    hadoop.concat(PurePosixPath(root, "a"), f"{root}/b")
    assert fs.cat(f"{root}/a") == b"ab"


@pytest.mark.parametrize("old", [b"", b"an older and longer file"])
def test_get_fills_a_file_that_the_caller_holds_open(fs, root, tmp_path, old):
    fs.pipe(f"{root}/model", b"weights")
    (tmp_path / "held").write_bytes(old)
    with (tmp_path / "held").open("rb") as held:
        fs.get(f"{root}/model", held.name)
        assert (held.read(), len(list(tmp_path.iterdir()))) == (b"weights", 1)


def test_a_file_that_is_opened_by_url_takes_part_in_a_transaction(store, root):
    with pytest.raises(KeyError), fsspec.filesystem("ligate", **store.options).transaction:
        with fsspec.open(f"ligate://{root}/f", "wb", **store.options) as file:
            file.write(b"half of a pair")
        raise KeyError
    assert store.keys() == []


def test_find_with_a_prefix(fs, root):
    fs.pipe({f"{root}/d/day1/a": b"1", f"{root}/d/night": b"2"})
    assert fs.find(f"{root}/d", prefix=None) == [f"{root}/d/day1/a", f"{root}/d/night"]
    assert fs.find(f"{root}/d", prefix="day", withdirs=True) == [f"{root}/d/day1", f"{root}/d/day1/a"]


def test_references_to_whole_urls_are_read(store, fs, root):
    fs.pipe(url := f"ligate://{root}/blob", b"0123456789")
    references = fsspec.filesystem("reference", fo={"slice": [url, 2, 3], "whole": [url]}, fs={"ligate": fs})
    assert (references.open("slice").read(), references.open("whole").read()) == (b"234", b"0123456789")


def test_a_missing_bucket_is_made_on_request_and_never_by_a_write(fs, store, root):
    for mistake in (
        lambda: fs.rm(f"{root}-2"),
        lambda: fs.mkdir(f"{root}-2/d", create_parents=False),
        lambda: fs.makedirs(f"{root}-2/d", exist_ok=True),
        lambda: fsspec.open(f"ligate://{root}-2/d/f", "wb", **store.options).open().close(),
    ):
        with pytest.raises(FileNotFoundError):
            mistake()
    assert not fs.exists(f"{root}-2")
    fs.makedirs(f"{root}-2/d")
    assert fs.exists(f"{root}-2")


def test_small_calls(fs, store, root):
    fs.pipe(f"{root}/d/f", b"012\n456", StorageClass="STANDARD_IA", ChecksumAlgorithm="CRC32")
    assert [fs.open(f"{root}/d/f", size=2).read(), fs.open(f"{root}/d/f", size=2).readline()] == [b"01", b"01"]
    assert fs.info(f"{root}/d/f")["StorageClass"] == fs.ls(f"{root}/d", True)[0]["StorageClass"] == "STANDARD_IA"
    assert fs.split_path(f"s3://{root}/d/f") == (root, "d/f", None)
    assert f"/{root}/d/f?" in fs.open(f"{root}/d/f").url()
    with pytest.raises(FileExistsError):
        fs.rmdir(f"{root}/d")
    assert fs.rm(f"{root}/d", recursive=True) == [f"{root}/d/f"]
    store.client.create_multipart_upload(Bucket=root, Key="unfinished")
    assert [upload["Key"] for upload in fs.list_multipart_uploads(root)] == ["unfinished"]
    fs.clear_multipart_uploads(root)
    assert store.uploads() == []
