"""Renames, where callers rely on more than Hadoop's specification says."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.connector import on_moto, put, stored
from ligate_fs import HadoopFileSystem, LigateFileSystem


@pytest.mark.parametrize("method", ["rename", "rename_exactly"])
@pytest.mark.parametrize("kind", ["file", "large file", "manifest"])
def test_of_renames_racing_for_a_name_one_wins(minio_store, kind, method):
    """MinIO, like many stores, ignores a condition on CopyObject."""
    fs, log, writers = LigateFileSystem(**minio_store.options), f"{minio_store.bucket}/log", "abc"
    gate, size = threading.Barrier(len(writers)), 6 << 20 if kind == "large file" else 1

    def publish(writer):
        gate.wait()
        with contextlib.suppress(FileExistsError):
            getattr(HadoopFileSystem(fs), method)(f"{log}/.{writer}", f"{log}/0")
            return writer

    for writer in writers:
        minio_store.put(f"log/.{writer}", writer.encode() * size)
        if kind == "manifest":
            fs.merge(f"{log}/.{writer}", [f"{log}/.{writer}"], strategy="manifest")
    with ThreadPoolExecutor(len(writers)) as threads:
        [winner] = filter(None, threads.map(publish, writers))
    losers = {f"{log}/.{writer}": writer.encode() * size for writer in writers if writer != winner}
    assert fs.cat(fs.find(log)) == {f"{log}/0": winner.encode() * size, **losers}


@pytest.mark.parametrize("overtaken_at", ["/target-", "/rename-"])
def test_directories_that_race_for_a_name_are_never_mixed(strict, overtaken_at):
    put(strict.plain, {"a/part": b"a", "b/part": b"b"})
    winners = []

    def rename(options, source):
        with contextlib.suppress(FileExistsError):
            HadoopFileSystem(options).rename(f"{strict.root}/{source}", f"{strict.root}/new")
            winners.append(source)

    def overtake(call):
        if call.operation == "Put" and overtaken_at in call.path:
            strict.layer.fault = None
            rename(strict.plain.options, "b")

    strict.layer.fault = overtake
    rename(strict.options, "a")
    winner, loser = "ba" if overtaken_at == "/target-" else "ab"
    assert (winners, strict.files()) == ([winner], {"new/part": winner.encode(), f"{loser}/part": loser.encode()})


def test_a_directory_takes_the_place_of_an_empty_one_and_a_file_goes_into_it(store, hadoop, root):
    put(store, {"t/p=2/rows": b"7", "file": b"f"})
    for folder in ("t/p=4", "box"):
        hadoop.mkdirs(f"{root}/{folder}")
    hadoop.rename(f"{root}/t/p=2", f"{root}/t/p=4")
    hadoop.rename(f"{root}/file", f"{root}/box")
    assert stored(store) == {"box/": b"", "box/file": b"f", "t/p=4/": b"", "t/p=4/rows": b"7"}


@on_moto
def test_an_empty_object_with_a_folders_name_is_that_folder(store, hadoop, root):
    put(store, {"out": b"", "out/part": b"data", "out.d": b"", "out.d/part": b"more"})
    assert hadoop.is_directory(f"{root}/out") and hadoop.is_directory(f"{root}/out.d")
    assert hadoop.get_content_summary(root) == (8, 2, 3)
    hadoop.rename(f"{root}/out", f"{root}/moved")
    hadoop.delete(f"{root}/out.d", True)
    assert stored(store) == {"moved/part": b"data"}
