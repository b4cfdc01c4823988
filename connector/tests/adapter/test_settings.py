import json
import shlex
import subprocess
import sys

import pytest
from click.testing import CliRunner

import ligate_fs
from ligate.cli import ligate
from ligate_fs.adapter.settings import bucket_settings
from ligate_fs.adapter.spark_conf import gatk_java_options
from ligate_fs.errors import InputError


def ours(**values):
    return {f"fs.ligate.{name.replace('_', '.')}": value for name, value in values.items()}


def test_no_settings_leave_everything_to_the_aws_chain():
    found = bucket_settings("ligate://b", {"fs.s3a.endpoint": "elsewhere"})
    assert (found.root, found.storage_options, found.concat_strategy, found.block_size) == (
        "b",
        {},
        "copy",
        128 << 20,
    )


def test_settings_as_people_type_them():
    conf = ours(
        endpoint=" store:9000\n", connection_ssl_enabled="FALSE", concat_strategy="Manifest", block_size="64 MB"
    )
    found = bucket_settings("hdfs://b:8020", conf | ours(access_key="k", secret_key="s", session_token=" "))
    assert found.storage_options == {"endpoint_url": "http://store:9000", "key": "k", "secret": "s"}
    assert (found.root, found.concat_strategy, found.block_size) == ("b", "manifest", 64 << 20)
    assert "'s'" not in repr(found)


def test_a_buckets_own_settings_win():
    conf = ours(profile="all", bucket_a_profile="a", bucket_a_b_profile="a.b")
    profiles = [bucket_settings(f"ligate://{name}", conf).storage_options["profile"] for name in ("a", "a.b", "c")]
    assert profiles == ["a", "a.b", "all"]


def test_the_endpoint_that_spark_3_fills_in_is_not_the_users_choice():
    assert bucket_settings("s3a://b", {"fs.s3a.endpoint": "s3.amazonaws.com"}).storage_options == {}
    chosen = bucket_settings("s3a://b", {"fs.s3a.bucket.b.endpoint": "s3.amazonaws.com"})
    assert chosen.storage_options == {"endpoint_url": "https://s3.amazonaws.com"}


def test_s3a_urls_keep_s3as_store_and_encryption():
    conf = {
        "fs.s3a.endpoint": "store",
        "fs.s3a.server-side-encryption-algorithm": "SSE-KMS",
        "fs.s3a.bucket.b.encryption.key": "arn",
        "fs.s3a.threads.max": "9",
    }
    assert bucket_settings("s3a://b", conf).storage_options == {
        "endpoint_url": "https://store",
        "s3_additional_kwargs": {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": "arn"},
    }


@pytest.mark.parametrize(
    ("url", "conf", "message"),
    [
        ("ligate:///path", {}, "names no bucket"),
        ("ligate://id:hunter2@b", {}, "keys do not belong"),
        ("ligate://b", ours(secret_key="hunter2"), "set both"),
        ("ligate://b", ours(concat_strategy="link"), "copy, manifest"),
        ("ligate://b", ours(block_size="0"), "such as 64m"),
        ("ligate://b", ours(encryption_algoritm="SSE-S3"), "did you mean fs.ligate.encryption.algorithm"),
        ("ligate://b", ours(encryption_key="hunter2"), "needs"),
        ("s3a://b", {"fs.s3a.encryption.algorithm": "CSE-KMS"}, "must be one of"),
    ],
)
def test_bad_settings_are_refused_without_showing_secrets(url, conf, message):
    with pytest.raises(InputError, match=message) as refusal:
        bucket_settings(url, conf)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("name", ["secret.key", "fs.ligate.session.token", "bucket.b.secret.key"])
def test_spark_conf_keeps_secrets_off_command_lines(name):
    with pytest.raises(InputError, match="command line"):
        ligate_fs.spark_conf({name: "hunter2"})


def test_the_command_prints_the_same_settings_in_every_format():
    def printed(*arguments):
        return CliRunner().invoke(ligate, ["spark-conf", "--set", "profile=a b", *arguments]).stdout

    conf = ligate_fs.spark_conf({"profile": "a b"})
    assert conf["spark.hadoop.fs.ligate.impl"] == "io.ligate.LigateFileSystem"
    assert json.loads(printed("--format", "json")) == conf
    assert dict(line.split(None, 1) for line in printed().splitlines()) == conf
    assert dict(word.split("=", 1) for word in shlex.split(printed("--format", "args"))[1::2]) == conf
    assert printed("--jar").strip() == conf["spark.jars"]
    assert "-Dfs.ligate.hdfs.buckets=a,b" in printed("--gatk", "a", "--gatk", "s3://b/")


def test_spark_conf_needs_neither_pyspark_nor_java():
    code = "import sys; sys.modules['pyspark'] = None; import ligate_fs; print(ligate_fs.spark_conf()['spark.jars'])"
    assert subprocess.check_output([sys.executable, "-c", code], env={"PATH": ""}, text=True).strip().endswith(".jar")


def test_a_bucket_is_on_gcs_by_its_scheme_or_by_a_setting():
    routed = dict(option[2:].split("=") for option in gatk_java_options(["gs://reads/", "s3://results"])[1:])
    assert routed["fs.ligate.hdfs.buckets"] == "reads,results"
    roots = [bucket_settings(url, routed).root for url in ("gs://other", "hdfs://reads:8020", "hdfs://results")]
    assert roots == ["gs://other", "gs://reads", "results"]
