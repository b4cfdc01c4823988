"""The adapter and its peers in one Spark JVM, on one MinIO, with the means to time and count what they do."""

import contextlib
import itertools
import os
import re
import tempfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import psutil

from harness.hadoop import adapter_conf, adapter_traffic, file_system, hadoop_path
from harness.java import disq_class_path, jars
from harness.spark import spark_session
from harness.stores import delayed, minio_server, new_bucket, plain_client

# Stocator falls back on S3A's defaults, and cannot read their units, as in "30s".
_STOCATOR_NUMBERS = {
    "connection.establish.timeout": 30_000,
    "connection.timeout": 200_000,
    "threads.keepalivetime": 60,
    "multipart.size": 64 << 20,
    "multipart.threshold": 128 << 20,
    "multipart.purge.age": 86_400,
    "block.size": 128,
    "readahead.range": 64 << 10,
}


def s3a_conf(store, prefix="fs.s3a."):
    values = {
        "endpoint": store.endpoint_url,
        "endpoint.region": "us-east-1",
        "path.style.access": "true",
        "access.key": store.key,
        "secret.key": store.secret,
        "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
    }
    return {prefix + name: value for name, value in values.items()}


@contextlib.contextmanager
def hdfs_minicluster(spark):
    """A name node and a data node inside the session's JVM, which needs jars("hdfs"). Yields (URL, data folder)."""
    hadoop = spark._jvm.org.apache.hadoop
    with tempfile.TemporaryDirectory() as folder:
        conf = hadoop.conf.Configuration()
        conf.set("hdfs.minidfs.basedir", folder)
        cluster = getattr(hadoop.hdfs, "MiniDFSCluster$Builder")(conf).build()
        try:
            yield cluster.getURI().toString(), Path(folder)
        finally:
            cluster.shutdown()


class Measure(NamedTuple):
    """Requests and bytes are MinIO's counts, so HDFS has none. Copied bytes are the client's own count."""

    seconds: float
    requests: int
    client_bytes: int
    copied_bytes: int | None
    jvm_cpu: float
    python_cpu: float
    minio_cpu: float


@dataclass(frozen=True)
class Place:
    """A bucket, or an HDFS folder, as one peer reaches it."""

    peer: str
    url: str
    bucket: object


class Peers:
    """`place` takes "ligate", "ligate manifest", "S3A", "S3A classic stream", "Stocator" or "HDFS"."""

    def __init__(self, spark, minio, stack):
        self.spark, self.minio, self._stack = spark, minio, stack
        self._endpoints = {0: minio.endpoint_url}
        self._hdfs = None

    def endpoint(self, delay):
        if delay not in self._endpoints:
            self._endpoints[delay] = self._stack.enter_context(delayed(self.minio.endpoint_url, delay))
        return self._endpoints[delay]

    def place(self, peer, delay=0, bucket=None):
        """`delay` seconds are added to each request to MinIO. The bucket is new unless one is given."""
        if peer == "HDFS":
            self._hdfs = self._hdfs or self._stack.enter_context(hdfs_minicluster(self.spark))[0]
            return Place(peer, f"{self._hdfs}/{time.monotonic_ns()}", None)
        bucket, endpoint = bucket or new_bucket(self.minio), self.endpoint(delay)
        name = bucket.bucket
        if peer.startswith("S3A"):
            url, conf = f"s3a://{name}", s3a_conf(bucket) | {f"fs.s3a.bucket.{name}.endpoint": endpoint}
            conf[f"fs.s3a.bucket.{name}.input.stream.type"] = "classic" if "classic" in peer else "analytics"
        elif peer == "Stocator":
            service = f"s{round(delay * 1000)}"
            url = f"cos://{name}.{service}"
            conf = {
                "fs.stocator.scheme.list": "cos",
                "fs.stocator.cos.impl": "com.ibm.stocator.fs.cos.COSAPIClient",
                "fs.stocator.cos.scheme": "cos",
                "fs.cos.impl": "com.ibm.stocator.fs.ObjectStoreFileSystem",
                f"fs.cos.{service}.endpoint": endpoint,
                f"fs.cos.{service}.access.key": bucket.key,
                f"fs.cos.{service}.secret.key": bucket.secret,
            } | {f"fs.cos.{key}": str(value) for key, value in _STOCATOR_NUMBERS.items()}
        else:
            url = f"ligate://{name}"
            conf = {
                f"fs.ligate.bucket.{name}.endpoint": endpoint,
                f"fs.ligate.bucket.{name}.concat.strategy": "manifest" if "manifest" in peer else "copy",
            }
        for key, value in conf.items():
            self.spark._jsc.hadoopConfiguration().set(key, value)
        file_system(self.spark, url).close()  # Hadoop may hold one with older settings.
        file_system(self.spark, url)
        return Place(peer, url, bucket)

    def measure(self, place, work):
        before = self._counts(place)
        started = time.perf_counter()
        work()
        seconds = time.perf_counter() - started
        return Measure(seconds, *(None if a is None else b - a for a, b in zip(before, self._counts(place))))

    def _counts(self, place):
        with urllib.request.urlopen(f"{self.minio.endpoint_url}/minio/metrics/v3/api/requests") as answer:
            metrics = answer.read().decode()

        def total(name):
            return round(sum(map(float, re.findall(rf"^minio_api_requests_{name}\{{.*\}} (\S+)$", metrics, re.M))))

        copied = None
        if place.peer.startswith("S3A"):
            copied = file_system(self.spark, place.url).getIOStatistics().counters().get("files_copied_bytes")
        elif place.peer.startswith("ligate"):
            copied = adapter_traffic(self.spark, place.url).bytes_copied
        return total("total"), total("traffic_(?:received|sent)_bytes"), copied, *self._cpu_seconds()

    def _cpu_seconds(self):
        jvm = psutil.Process(self.spark.sparkContext._gateway.proc.pid)
        minio = [child for child in psutil.Process().children() if child.name() == "minio"]
        return [sum(sum(one.cpu_times()[:2]) for one in group) for group in ([jvm], jvm.children(), minio)]

    def disq_merge(self, peer, size, parts, delay=0):
        """Disq's final step, from the last task's end to one file, for `size` bytes in `parts` parts."""
        place = self.place(peer, delay)
        lengths = {"header": 5000, **{f"part-r-{n:05}": size // parts for n in range(parts)}, "terminator": 28}
        fs, data = file_system(self.spark, place.url), os.urandom(max(lengths.values()))

        def stage(name):
            if place.bucket:
                place.bucket.put(f"out.parts/{name}", data[: lengths[name]])
            else:
                self.spark._jvm.Streams.fill(
                    fs, hadoop_path(self.spark, f"{place.url}/out.parts/{name}"), lengths[name]
                )

        with ThreadPoolExecutor(4) as threads:
            list(threads.map(stage, lengths))
        merge, conf = self.spark._jvm.DisqJobs.merge, self.spark._jsc.hadoopConfiguration()
        if peer == "copy alone":
            return self._copy_alone(place, [name for name in lengths if name.startswith("part")], delay)
        result = self.measure(place, lambda: merge(conf, f"{place.url}/out.parts", f"{place.url}/out"))
        output = hadoop_path(self.spark, f"{place.url}/out")
        assert fs.getFileStatus(output).getLen() == sum(lengths.values())
        fs.delete(output, False)
        return result

    def _copy_alone(self, place, names, delay):
        """The least that any join by the store can take: boto3 copies parts of 5 MiB or more, and does nothing else."""
        client, output = plain_client(self.endpoint(delay)), {"Bucket": place.bucket.bucket, "Key": "out"}

        def join():
            upload = output | {"UploadId": client.create_multipart_upload(**output)["UploadId"]}

            def copy(number, name):
                source = f"{place.bucket.bucket}/out.parts/{name}"
                copied = client.upload_part_copy(**upload, PartNumber=number, CopySource=source)
                return {"PartNumber": number, "ETag": copied["CopyPartResult"]["ETag"]}

            with ThreadPoolExecutor(32) as threads:
                parts = list(threads.map(copy, itertools.count(1), names))
            client.complete_multipart_upload(**upload, MultipartUpload={"Parts": parts})

        result = self.measure(place, join)
        file_system(self.spark, place.url).delete(hadoop_path(self.spark, f"{place.url}/out.parts"), True)
        client.delete_object(**output)
        return result


@contextlib.contextmanager
def hadoop_peers(master="local[4]"):
    class_path = [*disq_class_path(), *jars("s3a"), *jars("stocator"), jars("hdfs")[0]]
    conf = adapter_conf(class_path) | {"spark.driver.memory": "4g", "spark.log.level": "ERROR"}
    with contextlib.ExitStack() as stack:
        with mock.patch.dict(os.environ, MINIO_PROMETHEUS_AUTH_TYPE="public"):
            minio = stack.enter_context(minio_server())
        spark = stack.enter_context(spark_session(master, conf, minio.environ, java_options=""))
        yield Peers(spark, minio, stack)
