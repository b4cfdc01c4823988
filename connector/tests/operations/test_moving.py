"""Moves of every kind: what they take along, and that each can be killed and run again."""

import shutil

import pytest

from harness.connector import killed_at_every_request, on_moto, put, seen, stored
from ligate_fs import HadoopFileSystem, Job, LigateFileSystem
from ligate_fs.errors import InputError
from ligate_fs.fsspec_api.shell import Shell
from ligate_fs.loop import run
from ligate_fs.stores.local import LocalStore

FILES = {"a": b"A", "b": b"B", "d/1": b"one", "d/s/2": b"two"}
INTO = {f"dst/{name}": data for name, data in FILES.items()}
RENAMED = {"a": b"A", "b": b"B", "dst/1": b"one", "dst/s/2": b"two"}


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def on_disk(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def write_files(folder, files):
    shutil.rmtree(folder, ignore_errors=True)
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def mv(options, *urls):
    run(Shell(options).move(urls[:-1], urls[-1], None))


@pytest.mark.parametrize(
    ("line", "after"),
    [
        ("./d @dst", RENAMED),
        ("@a @b @d @dst/", INTO),
        slow("@d ./dst", RENAMED),
        slow("@d @dst", RENAMED),
        slow("@* @dst/", INTO),
        slow("./* @dst/", INTO),
        slow("@a @b @d ./dst/", INTO),
        slow("./a ./b ./d @dst/", INTO),
    ],
)
@pytest.mark.parametrize("cloud", ["strict", slow("strict_gcs")])
def test_a_killed_mv_is_finished_by_running_it_again(request, tmp_path, cloud, line, after):
    strict, disk = request.getfixturevalue(cloud), tmp_path / "disk"

    def prepare():
        write_files(disk, FILES if line[0] == "." else {})
        put(strict.plain, FILES if line[0] == "@" else {})

    def move():
        mv(strict.options, *line.replace("@", strict.plain.url("")).replace("./", f"{disk}/").split())

    for _ in killed_at_every_request(strict, prepare, move):
        strict.fs.gc(strict.root, older_than=0)
        if on_disk(disk) | strict.files() != after:
            move()
        assert on_disk(disk) | strict.files() == after


@pytest.mark.parametrize(
    ("sources", "destination", "after"),
    [
        slow("@d/", "@dst/", RENAMED),
        slow("@[abd]", "@dst/", INTO),
        slow(["@a", "@b", "@d"], ["@dst/a", "@dst/b", "@dst/d"], INTO),
    ],
)
def test_a_killed_fsspec_mv_is_finished_by_running_it_again(strict, sources, destination, after):
    def named(names):
        return names.replace("@", f"{strict.root}/") if isinstance(names, str) else list(map(named, names))

    def move():
        strict.fs.mv(named(sources), named(destination), recursive=True)

    for _ in killed_at_every_request(strict, lambda: put(strict.plain, FILES), move):
        move()
        assert strict.files() == after


def test_a_mv_that_is_killed_while_it_removes_local_files_is_finished(moto_store, tmp_path, monkeypatch):
    async def die(self, doomed):
        if doomed:
            (tmp_path / "d/s/2").unlink()
            raise OSError("killed")

    write_files(tmp_path, FILES)
    (tmp_path / "d/empty").mkdir()
    with monkeypatch.context() as patch, pytest.raises(OSError, match="killed"):
        patch.setattr(LocalStore, "delete", die)
        mv(moto_store.options, f"{tmp_path}/d", moto_store.url("dst"))
    mv(moto_store.options, f"{tmp_path}/d", moto_store.url("dst"))
    assert stored(moto_store) == {"dst/1": b"one", "dst/empty/": b"", "dst/s/2": b"two"}
    assert sorted(file.name for file in tmp_path.iterdir()) == ["a", "b"]


def test_sources_are_copied_again_if_the_first_runs_copy_was_removed(strict):
    put(strict.plain, FILES)
    strict.layer.fault = lambda call: (400, "Killed") if call.operation.startswith("Delete") else None
    with pytest.raises(OSError, match="Killed"):
        mv(strict.options, strict.plain.url("d"), strict.plain.url("dst"))
    strict.layer.fault = None
    strict.fs.rm(f"{strict.root}/dst", recursive=True)
    mv(strict.options, strict.plain.url("d"), strict.plain.url("dst"))
    assert strict.files() == RENAMED


def test_a_source_that_is_replaced_during_the_move_stays(strict):
    put(strict.plain, FILES)
    strict.layer.fault = lambda call: strict.plain.put("d/1", b"new") if b'"copied":["' in call.body else None
    mv(strict.options, strict.plain.url("d"), strict.plain.url("dst"))
    assert seen(strict) == RENAMED | {"d/1": b"new"}


def manifest_of_manifests(store, fs, root):
    """Two shards that own their pieces, and a merge that refers to those."""
    for name in "xy":
        job = Job.start(store.url(f"p/{name}"), storage_options=store.options)
        job.begin_join(store.url(f"p/{name}"), [job.put("part", name.encode()), b"."], "manifest").complete([])
        job.finish()
    fs.merge(f"{root}/p/all", [f"{root}/p/x", f"{root}/p/y"], strategy="manifest")


@pytest.mark.parametrize("mover", ["shell", "hadoop"])
def test_a_manifest_of_manifests_moves_with_its_tree(store, fs, root, mover):
    manifest_of_manifests(store, fs, root)
    if mover == "shell":
        mv(store.options, store.url("p"), store.url("q"))
    else:
        HadoopFileSystem(fs).rename(f"{root}/p", f"{root}/q")
    assert fs.gc(root, older_than=0) == []
    assert fs.cat(fs.find(root)) == {f"{root}/q/all": b"x.y.", f"{root}/q/x": b"x.", f"{root}/q/y": b"y."}
    fs.rm(fs.find(root))
    assert store.keys() == []


def test_a_concat_by_manifest_depends_on_nothing_that_its_files_referred_to(store, fs, root):
    manifest_of_manifests(store, fs, root)
    fs.merge(f"{root}/target", [f"{root}/p/y"], strategy="manifest")
    fs.concat(f"{root}/target", [f"{root}/p/all"], "manifest")
    fs.rm(f"{root}/p", recursive=True)
    assert fs.cat(f"{root}/target") == b"y.x.y."


def test_a_tree_moves_from_cloud_to_cloud_to_disk(moto_store, gcs_store, tmp_path):
    options = moto_store.options | gcs_store.options
    manifest_of_manifests(moto_store, LigateFileSystem(**options), moto_store.bucket)
    mv(options, moto_store.url("p"), gcs_store.url("q"))
    mv(options, gcs_store.url("q"), str(tmp_path / "r"))
    assert (moto_store.keys(), gcs_store.keys()) == ([], [])
    assert on_disk(tmp_path) == {"r/all": b"x.y.", "r/x": b"x.", "r/y": b"y."}


@on_moto
@pytest.mark.parametrize(("source", "destination"), [("old/", "new/"), ("old", "new"), ("old/*", "new/")])
def test_empty_folders_move_too(store, fs, root, source, destination):
    put(store, {"old/a": b"1", "old/empty/": b""})
    fs.mv(f"{root}/{source}", f"{root}/{destination}", recursive=True)
    assert store.keys() == ["new/a", "new/empty/"]


@on_moto
@pytest.mark.parametrize(("namesake", "kept"), [(b"", {}), (b"file", {"moved": b"file"})])
def test_a_folder_moves_though_an_object_has_its_name(store, fs, root, namesake, kept):
    put(store, {"out": namesake, "out/part": b"data"})
    fs.mv(f"{root}/out", f"{root}/moved", recursive=True)
    assert stored(store) == {"moved/part": b"data", **kept}


@pytest.mark.parametrize("key", ["d/../escaped", "d/../escaped/"])
def test_no_key_leads_out_of_a_local_destination(moto_store, tmp_path, key):
    moto_store.put(key, b"")
    with pytest.raises(InputError, match="out of the destination"):
        mv(moto_store.options, moto_store.url("d"), str(tmp_path / "here"))
    assert not (tmp_path / "escaped").exists() and key in moto_store.keys()


def test_a_refused_mv_leaves_no_journal(strict, tmp_path):
    write_files(tmp_path, FILES)
    strict.layer.fault = lambda call: (403, "AccessDenied") if call.operation == "Put" else None
    with pytest.raises(PermissionError):
        mv(strict.options, f"{tmp_path}/d", strict.plain.url("dst"))
    assert on_disk(tmp_path) == FILES


def test_a_private_file_stays_private_when_it_moves_on_the_disk(tmp_path):
    (tmp_path / "a").touch(0o600)
    mv(None, f"{tmp_path}/a", f"{tmp_path}/b")
    assert [(file.name, file.stat().st_mode & 0o777) for file in tmp_path.iterdir()] == [("b", 0o600)]
