"""What users of s3fs write, and what other tools leave in a bucket."""

import asyncio
from pathlib import PurePosixPath

import botocore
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
