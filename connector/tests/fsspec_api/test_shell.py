"""`ligate fs`."""

import os

import pytest
from click.testing import CliRunner

from ligate.cli import ligate
from ligate_fs import Job, LigateFileSystem
from ligate_fs.errors import InputError
from ligate_fs.stores.local import LocalWriter


@pytest.fixture
def run(moto_store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in moto_store.environ.items():
        monkeypatch.setenv(name, value)

    def run(line):
        words = line.replace("@", moto_store.url("")).split()
        return (
            CliRunner().invoke(ligate, ["fs", *words], catch_exceptions=False).stdout.replace(moto_store.url(""), "@")
        )

    return run


def test_a_tree_goes_up_is_joined_and_comes_down(run, moto_store, tmp_path):
    (tmp_path / "d").mkdir()
    for name in ("1", "2", "[3]"):
        (tmp_path / "d" / name).write_text(name)
    run("cp -r d @")
    run("mv @d @e")
    assert run("ls @e") == "@e/1\n@e/2\n@e/[3]\n"
    run("concat --keep --strategy manifest @all @e/*")
    assert run("ls -l @all").split()[:2] == ["manifest", "5"]
    run("materialize @all")
    run("concat @all @e/1")
    run("rm @e/[3]")
    run("mv @e back")
    assert (run("cat @all"), (tmp_path / "back" / "2").read_text(), moto_store.keys()) == ("12[3]1", "2", ["all"])


def test_mistakes_change_nothing(run, moto_store):
    for key in ("d/f", "e/f"):
        moto_store.put(key, b"x")
    for line, error in {
        "rm @d": IsADirectoryError,
        "rm @d/f @absent": FileNotFoundError,
        "cp @d @x": IsADirectoryError,
        "cp @d/f @e/f @x": InputError,
        "mv @d/f @e/f @x/": InputError,
        "mv @d/f @d": InputError,
        "mv @d/* @e/f/": NotADirectoryError,
        "concat @absent @d/f": FileNotFoundError,
    }.items():
        with pytest.raises(error):
            run(line)
    assert moto_store.keys() == ["d/f", "e/f"]


@pytest.mark.parametrize("folder", ["@", "./"])
def test_gc_shows_before_it_clears(run, moto_store, folder):
    job = Job.start(folder.replace("@", moto_store.url("")) + "out", "key")
    job.put("part", b"123")
    job.release()
    assert run(f"gc --yes {folder}").startswith("keep  job")
    assert run(f"gc --older-than 0 {folder}").startswith("clear job")
    assert job.get("part") == b"123"
    run(f"gc --older-than 0 --yes {folder}")
    assert (job.get("part"), run(f"gc {folder}")) == (None, "")


def test_local_links_and_pipes_are_not_destroyed(run, moto_store, tmp_path):
    (tmp_path / "d").mkdir()
    (tmp_path / "d/f").write_text("mine")
    (tmp_path / "link").symlink_to("d")
    os.mkfifo(tmp_path / "d/pipe")
    moto_store.put("new", b"new")
    for line in ("mv d/f d/../d/f", "mv d/f link/", "cp -r . @up/", "cp @new -", "cp @new d/pipe"):
        with pytest.raises((InputError, OSError), match=r"source itself|link to a folder|fs cat|regular file"):
            run(line)
    assert (tmp_path / "d/f").read_text() == "mine" and (tmp_path / "d/pipe").is_fifo()
    assert moto_store.keys() == ["new"]


def test_a_download_follows_a_link_and_keeps_permissions(run, moto_store, tmp_path):
    (tmp_path / "d/e").mkdir(parents=True)
    (tmp_path / "d/f").touch(0o600)
    (tmp_path / "link").symlink_to("d/f")
    moto_store.put("new", b"new")
    run("cp @new link")
    assert ((tmp_path / "d/f").read_text(), (tmp_path / "d/f").stat().st_mode & 0o777) == ("new", 0o600)
    run("cp -r d/e/.. @up/")
    assert moto_store.keys() == ["new", "up/d/f"]


def test_a_bucket_is_made_and_measured(run, moto_store):
    bucket = moto_store.url("")[:-1] + "-new"
    run(f"mkdir {bucket} {bucket}/empty")
    moto_store.put("f", b"12345")
    run(f"cp @f {bucket}/d/")
    assert (run(f"ls {bucket}"), run(f"du {bucket}").split()[:2]) == (f"{bucket}/d/\n{bucket}/empty/\n", ["5", "1"])


@pytest.mark.parametrize("folder", ["@", "./"])
def test_gc_clears_what_a_task_staged_after_its_job_ended(run, moto_store, tmp_path, folder):
    url = folder.replace("@", moto_store.url("")) + "out"
    ended, live = Job.start(url), Job.start(url)
    ended.finish()
    for job in (ended, live):
        job.put("part", b"123")
    assert sorted(line[:11] for line in run(f"gc --yes {folder}").splitlines()) == ["keep  job  ", "keep  stray"]
    assert run(f"gc --older-than 0 --yes {folder}.ligate/jobs") == ""
    live.finish()
    assert ended.get("part") == b"123"
    run(f"gc --older-than 0 --yes {folder}")
    assert (moto_store.keys(), list(tmp_path.iterdir())) == ([], [])


def test_a_manifest_that_moves_with_its_sources_stays_readable(run, moto_store):
    moto_store.put("d/a", b"a")
    run("concat --keep --strategy manifest @d/m @d/a @d/a")
    run("mv @d/* @e/")
    assert (run("cat @e/m"), moto_store.keys()) == ("aa", ["e/a", "e/m"])


def test_what_a_killed_download_left_is_hidden_and_removed_by_the_next(run, moto_store, tmp_path):
    moto_store.put("f", b"data")
    LocalWriter(str(tmp_path / "d/f")).file.close()
    assert run("ls d") == run("ls -r d") == "" and run("gc d").startswith("keep  partial")
    run("cp @f d/")
    assert [file.name for file in (tmp_path / "d").iterdir()] == ["f"]


def test_the_commands_work_on_gcs_and_between_clouds(run, moto_store, gcs_store, monkeypatch):
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", gcs_store.endpoint_url)
    gs = gcs_store.url("")
    for name in "123":
        moto_store.put(f"d/{name}", name.encode())
    for line in ("cp -r @d {}", "mv {0}d {0}e", "concat --keep --join manifest {0}m {0}e/*", "materialize {}m"):
        run(line.format(gs))
    run(f"concat {gs}m {gs}e/1")
    run(f"rm {gs}e/[2]")
    run(f"mkdir {gs}empty")
    assert run(f"ls {gs}") == f"{gs}e/\n{gs}empty/\n{gs}m\n"
    assert (run(f"cat {gs}m {gs}e/*"), run(f"du {gs}").split()[:2], run(f"gc {gs}")) == ("12313", ["5", "2"], "")


def test_the_storage_flags_choose_the_store(run, moto_store, monkeypatch):
    moto_store.put("f", b"found")
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:9")
    flag = f"--storage-option {moto_store.bucket}:endpoint_url={moto_store.endpoint_url}"
    run(f"mv {flag} @f @g")
    assert run(f"cat {flag} @g") == "found"


def test_a_presigned_url_is_read_and_its_signature_never_shown(run, minio_store, moto_store):
    minio_store.put("f.txt", b"shared")
    url = LigateFileSystem(**minio_store.options).sign(minio_store.url("f.txt"))
    run(f"cp {url} @d/")
    assert (run(f"cat {url}"), run(f"ls {url}"), moto_store.get("d/f.txt")) == (
        "shared",
        url.partition("?")[0] + "\n",
        b"shared",
    )
    with pytest.raises(InputError, match="only be read") as caught:
        run(f"mv {url} @e")
    assert "Signature" not in str(caught.value)
