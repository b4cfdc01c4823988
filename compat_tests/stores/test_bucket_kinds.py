"""A day's work in buckets that are versioned or encrypted, on MinIO."""

import base64
import random

import pytest
from werkzeug.serving import make_ssl_devcert

from harness import stores
from ligate_fs import Job, LigateFileSystem
from ligate_fs.loop import run
from ligate_fs.stores.routing import open_store
from ligate_fs.stores.settings import Settings

MIB = 1 << 20
NAMES = ["a b+c", "100%25", "é?#&=", "tab\there", "<x>'\"", "trailing ", "~!*()"]


def work_through(options, root):
    fs, large = LigateFileSystem(**options), random.Random(1).randbytes(11 * MIB)
    fs.pipe({f"{root}/d/large": large, f"{root}/d/a": b"a", f"{root}/d/b": b"b"})
    fs.merge(f"{root}/d/view", [f"{root}/d/a", f"{root}/d/large"], strategy="manifest")
    assert fs.cat_file(f"{root}/d/view") == b"a" + large
    fs.materialize(f"{root}/d/view")
    fs.concat(f"{root}/d/large", [f"{root}/d/a"])
    fs.concat(f"{root}/d/view", [f"{root}/d/b"], strategy="manifest")
    with fs.open(f"{root}/d/large", "ab") as file:
        file.write(b"z")
    fs.mv(f"{root}/d", f"{root}/e", recursive=True)
    assert fs.cat(f"{root}/e/*") == {f"{root}/e/large": large + b"az", f"{root}/e/view": b"a" + large + b"b"}
    fs.pipe_file(f"{root}/d/a", b"again", mode="create")
    job = Job.start(f"s3://{root}/out", "key", options)
    join = job.begin_join(f"s3://{root}/out", [job.put("part", large), b"end"])
    join.complete(map(join.run, join.tasks))
    job.finish()
    assert fs.cat_file(f"{root}/out") == large + b"end"
    for name in NAMES:
        fs.pipe_file(f"{root}/odd/{name}", name)
    fs.mv_file(f"{root}/odd", f"{root}/moved")
    assert [fs.cat_file(path).decode() for path in fs.ls(f"{root}/moved")] == sorted(NAMES)
    fs.rm(root, recursive=True)
    assert (fs.find(root), fs.gc(root, older_than=0)) == ([], [])


def test_a_versioned_bucket(minio_store):
    minio_store.client.put_bucket_versioning(Bucket=minio_store.bucket, VersioningConfiguration={"Status": "Enabled"})
    work_through(minio_store.options, minio_store.bucket)


@pytest.fixture(scope="module")
def secure(minio_server, tmp_path_factory):
    """Options for a MinIO with TLS and a key service."""
    certificate = make_ssl_devcert(str(tmp_path_factory.mktemp("tls") / "own"), host="localhost")
    key = "mine:" + base64.b64encode(bytes(32)).decode()
    with stores.minio_server(certificate=certificate, MINIO_KMS_SECRET_KEY=key) as store:
        yield {**store.options, "client_kwargs": {"verify": certificate[0]}}


@pytest.mark.parametrize(
    ("bucket", "encryption"),
    [
        ("sse-s3", {"ServerSideEncryption": "AES256"}),
        ("sse-kms", {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": "mine"}),
        ("sse-c", {"SSECustomerKey": b"k" * 32, "SSECustomerAlgorithm": "AES256"}),
    ],
)
def test_an_encrypted_bucket(secure, bucket, encryption):
    LigateFileSystem(**secure).mkdir(bucket)
    work_through({**secure, "s3_additional_kwargs": encryption}, bucket)


@pytest.mark.parametrize(
    "encryption", [{"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": "mine"}, {"SSECustomerKey": b"k" * 32}]
)
def test_a_second_attempt_at_an_encrypted_part_does_not_fail_the_upload(secure, encryption):
    store, path = (
        open_store(Settings.parse({**secure, "s3_additional_kwargs": encryption})),
        f"twins-{len(encryption)}/f",
    )
    run(store.create_bucket(path[:-2]))
    upload, _ = run(store.create_upload(path, {}))
    first, second = (run(store.upload_part(path, upload, 1, [b"same"])) for _ in range(2))
    run(store.complete_upload(path, upload, [first], "", None))
    assert (first != second, run(store.get(path))[0]) == (True, b"same")
