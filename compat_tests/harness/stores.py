"""Object stores on loopback, for tests and benchmarks."""

import os
import shutil
import socket
import ssl
import subprocess
import sys
import tempfile
import time
import urllib.request
import uuid
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ligate_fs.stores.embedded import EmbeddedStore


@cache
def plain_client(endpoint_url, key=EmbeddedStore.key, secret=EmbeddedStore.secret):
    """boto3, as any other user of the bucket would have it."""
    import boto3
    from botocore.config import Config

    return boto3.client(
        "s3",
        endpoint_url=endpoint_url,
        aws_access_key_id=key,
        aws_secret_access_key=secret,
        region_name="us-east-1",
        config=Config(request_checksum_calculation="when_required", response_checksum_validation="when_required"),
    )


@dataclass(frozen=True)
class Bucket(EmbeddedStore):
    """One bucket of a store, and what a plain client sees in it."""

    bucket: str = ""

    @property
    def client(self):
        return plain_client(self.endpoint_url, self.key, self.secret)

    @property
    def root(self):
        return self.bucket

    def url(self, key):
        return f"s3://{self.bucket}/{key}"

    def put(self, key, data):
        self.client.put_object(Bucket=self.bucket, Key=key, Body=data)

    def get(self, key):
        return self.client.get_object(Bucket=self.bucket, Key=key)["Body"].read()

    def keys(self):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.bucket)
        return [item["Key"] for page in pages for item in page.get("Contents", [])]

    def uploads(self):
        """Keys with unfinished multipart uploads."""
        keys = []
        for item in self.client.list_multipart_uploads(Bucket=self.bucket).get("Uploads", []):
            with suppress(self.client.exceptions.NoSuchUpload):  # MinIO lists other buckets' uploads too
                self.client.list_parts(Bucket=self.bucket, Key=item["Key"], UploadId=item["UploadId"], MaxParts=1)
                keys.append(item["Key"])
        return keys


def new_bucket(store):
    bucket = Bucket(store.endpoint_url, store.key, store.secret, bucket=f"test-{uuid.uuid4().hex[:12]}")
    bucket.client.create_bucket(Bucket=bucket.bucket)
    return bucket


@contextmanager
def minio_server(data=None, certificate=None, key=EmbeddedStore.key, secret=EmbeddedStore.secret, **variables):
    """A real MinIO on `data`, or a temporary folder. Yields what `embedded_store` does."""
    port = free_port()
    store = EmbeddedStore(f"https://localhost:{port}" if certificate else f"http://127.0.0.1:{port}", key, secret)
    quiet = {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CALLHOME_ENABLE": "off"}
    environment = {**os.environ, **quiet, "MINIO_ROOT_USER": store.key, "MINIO_ROOT_PASSWORD": store.secret} | variables
    with tempfile.TemporaryDirectory(prefix="minio-") as folder:
        Path(folder, "certs").mkdir()
        for file, name in zip(certificate or (), ("public.crt", "private.key")):
            shutil.copy(file, Path(folder, "certs", name))
        command = [
            "minio",
            "server",
            "--quiet",
            "--address",
            f"127.0.0.1:{port}",
            "--certs-dir",
            f"{folder}/certs",
            data or f"{folder}/data",
        ]
        with serving(command, f"{store.endpoint_url}/minio/health/cluster", environment, certificate):
            yield store


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def serving(command, health_url, environment=None, certificate=None):
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            _wait_until_ready(server, health_url, certificate)
            yield
        finally:
            server.kill()


def _wait_until_ready(server, url, certificate):
    trust = certificate and ssl.create_default_context(cafile=certificate[0])
    deadline = time.monotonic() + 120
    while True:
        try:
            urllib.request.urlopen(url, timeout=5, context=trust).close()
            return
        except OSError:
            if server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{server.args[0]} did not start") from None
            time.sleep(0.1)


@contextmanager
def delayed(endpoint, seconds):
    """A relay to a loopback store that holds each request back. Yields the relay's endpoint URL."""
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        script = Path(__file__).with_name("stores_delay.py")
        command = [sys.executable, script, str(listener.fileno()), endpoint.rpartition(":")[2], str(seconds)]
        with subprocess.Popen(command, pass_fds=[listener.fileno()], stdin=subprocess.PIPE) as relay:
            try:
                yield f"http://127.0.0.1:{listener.getsockname()[1]}"
            finally:
                relay.kill()
