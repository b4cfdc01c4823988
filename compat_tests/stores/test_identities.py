"""One run on four servers: reads over HTTP, a public reference, a collaborator's sites, and the output on gs://."""

import gzip
import shutil
from pathlib import Path

import pytest

from harness import stores
from harness.commands import ligate, vcf_records
from harness.spark import QUICK_JVM, spark_home
from harness.stores_scripted import file_answer, scripted
from ligate.germline import commands
from ligate.germline.settings import Settings
from ligate.simulation import simulate

SIGNATURE = "X-Amz-Signature=5ec4e7516"


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("sample"), length=40_000, seed=9)


@pytest.fixture(scope="module")
def expected(sample, tmp_path_factory):
    output = tmp_path_factory.mktemp("local") / "out.vcf.gz"
    commands.run(sample.reads, sample.reference, sample.known, output, settings=Settings(workers=1))
    return vcf_records(output.read_bytes())


@pytest.fixture(scope="module")
def collaborator():
    """A store that checks signatures, with keys of its own."""
    if not shutil.which("minio"):
        pytest.skip("minio is not installed")
    with stores.minio_server(key="their-key", secret="their-secret") as store:
        yield store


@pytest.mark.parametrize("engine", ["processes", pytest.param("spark", marks=pytest.mark.slow)])
def test_each_input_under_its_own_identity(sample, expected, moto_store, collaborator, gcs_store, tmp_path, engine):
    reads, reference, known = map(Path, (sample.reads, sample.reference, sample.known))
    moto_store.client.put_object(
        Bucket=moto_store.bucket, Key=reference.name, Body=reference.read_bytes(), ACL="public-read"
    )
    theirs = stores.new_bucket(collaborator)
    theirs.put(known.name, known.read_bytes())
    (tmp_path / "config").write_text(
        f"[profile lab]\nendpoint_url = {theirs.endpoint_url}\n"
        f"aws_access_key_id = {theirs.key}\naws_secret_access_key = {theirs.secret}\n"
    )
    environ = {**gcs_store.environ, "AWS_CONFIG_FILE": str(tmp_path / "config"), "JAVA_TOOL_OPTIONS": QUICK_JVM}
    environ |= {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": "", "SPARK_LOCAL_IP": "127.0.0.1"}
    options = [
        f"{moto_store.bucket}:anon=true",
        f"{moto_store.bucket}:endpoint_url={moto_store.endpoint_url}",
        f"{theirs.bucket}:profile=lab",
    ]
    workers = ["--workers", "2"]
    if engine == "spark":
        spark_home()
        workers = ["--spark-master", "local[2]", "--conf", "spark.ui.enabled=false"]

    def serve(request):
        return (
            file_answer(reads.read_bytes(), request) if request.target == f"/reads.bam?{SIGNATURE}" else (403, {}, b"")
        )

    with scripted(serve) as (web, heard):
        (tmp_path / "reads.url").write_text(f"{web}/reads.bam?{SIGNATURE}\r\n")
        done = ligate(
            *("run", "-I", f"@{tmp_path}/reads.url", "-R", moto_store.url(reference.name)),
            *("--known-sites", theirs.url(known.name), "-O", gcs_store.url("out.vcf.gz")),
            *("--output-bam", theirs.url("out.bam"), "--report", tmp_path / "report.json", "--shard-size", 60_000),
            *(word for option in options for word in ("--storage-option", option)),
            *("--verbose", *workers),
            environ=environ,
        )
    assert vcf_records(gcs_store.get("out.vcf.gz")) == expected != []
    assert (gcs_store.keys(), gcs_store.uploads()) == (["out.vcf.gz", "out.vcf.gz.tbi"], [])
    assert (theirs.keys(), theirs.uploads()) == ([known.name, "out.bam", "out.bam.bai"], [])
    assert all("range" in request.headers for request in heard)
    shown = [gzip.decompress(gcs_store.get("out.vcf.gz")), gzip.decompress(theirs.get("out.bam"))]
    for text in *shown, done.stderr.encode(), (tmp_path / "report.json").read_bytes():
        assert SIGNATURE[-9:].encode() not in text and theirs.secret.encode() not in text
