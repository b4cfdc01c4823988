"""The manual's table of permissions, run on MinIO under a policy that allows nothing else."""

import json
import re
from pathlib import Path

import boto3
import pytest
from click.testing import CliRunner

from ligate.cli import ligate
from ligate_fs import Job, LigateFileSystem

PAGE = (Path(__file__).parents[2] / "docs/stores.md").read_text()
LARGE = bytes(9 << 20)
BEFORE = {"d/a", "d/b", "d/large", "d/view"}


def allowed_for(command):
    table = re.search(r"(?m)^\| Command \| ListBucket.*\n(\|.*\n)+", PAGE)[0]
    actions, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines())
    (row,) = (row for row in rows if f"`fs {command}`" in row[0])
    return {action: cell for action, cell in zip(actions[1:], row[1:]) if cell}


def limit_to(store, actions, monkeypatch):
    resources = [f"arn:aws:s3:::{store.bucket}", f"arn:aws:s3:::{store.bucket}/d/*"]
    statement = {"Effect": "Allow", "Action": [f"s3:{action}" for action in actions], "Resource": resources}
    keys = boto3.client("sts", "us-east-1", endpoint_url=store.endpoint_url).assume_role(
        RoleArn="arn:minio:iam:::role/unused",
        RoleSessionName="limited",
        Policy=json.dumps({"Version": "2012-10-17", "Statement": [statement]}),
    )["Credentials"]
    monkeypatch.setenv("AWS_ENDPOINT_URL", store.endpoint_url)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", keys["AccessKeyId"])
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", keys["SecretAccessKey"])
    monkeypatch.setenv("AWS_SESSION_TOKEN", keys["SessionToken"])


@pytest.fixture
def run(minio_store, tmp_path, monkeypatch):
    store, fs = minio_store, LigateFileSystem(**minio_store.options)
    fs.pipe({store.url("d/a"): b"a", store.url("d/b"): b"b", store.url("d/large"): LARGE})
    fs.merge(store.url("d/view"), [store.url("d/a")], strategy="manifest")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "small").write_bytes(b"s")
    (tmp_path / "large").write_bytes(LARGE)
    return lambda line: CliRunner().invoke(
        ligate, ["fs", *line.replace("@", store.url("d/")).split()], catch_exceptions=False
    )


@pytest.mark.parametrize(
    ("line", "changes"),
    [
        ("ls -r @ @a @vi*", ""),
        ("du @", ""),
        ("cat @a @view", ""),
        ("cp small large @up/", "up/small up/large"),
        ("cp @large @view @in/", "in/large in/view"),
        ("cp small @view", ""),
        ("mkdir @empty", ""),
        ("rm @a @view", "a view"),
        ("rm -r @", "a b large view"),
        ("mv @large @moved", "large moved"),
        ("mv @a @view @in/", "a view in/a in/view"),
        ("concat @large @b", "b"),
        ("concat --strategy manifest @large @b", "b"),
        ("materialize @view", ""),
    ],
)
def test_the_listed_permissions_are_enough(minio_store, run, monkeypatch, line, changes):
    limit_to(minio_store, allowed_for(line.split()[0]), monkeypatch)
    assert run(line).exit_code == 0
    found = LigateFileSystem(**minio_store.options).find(minio_store.bucket)
    assert {path.partition("/")[2] for path in found} == BEFORE ^ {f"d/{name}" for name in changes.split()}
    assert ([key for key in minio_store.keys() if "/leases/" in key], minio_store.uploads()) == ([], [])


def test_gc_has_enough(minio_store, run, monkeypatch):
    job = Job.start(minio_store.url("d/out"), "key", minio_store.options)
    job.begin_join(minio_store.url("d/out"), [job.put("part", b"x")])
    limit_to(minio_store, allowed_for("gc"), monkeypatch)
    run("gc --yes --older-than 0 @")
    assert (len(minio_store.keys()), minio_store.uploads()) == (len(BEFORE), [])
    job.finish()


def test_the_limit_is_real_and_a_refusal_names_the_request(minio_store, run, monkeypatch):
    limit_to(minio_store, allowed_for("cat"), monkeypatch)
    with pytest.raises(PermissionError, match="denied PutObject"):
        run("cp small @new")


def test_one_permission_is_enough_for_a_plain_read_or_write(minio_store, run, monkeypatch):
    with monkeypatch.context() as patch:
        limit_to(minio_store, ["PutObject"], patch)
        with LigateFileSystem().open(minio_store.url("d/new"), "wb") as file:
            file.write(LARGE)
    limit_to(minio_store, ["GetObject"], monkeypatch)
    assert run("cat @new").stdout_bytes == LARGE
