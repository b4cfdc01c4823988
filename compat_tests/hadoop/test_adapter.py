"""The Java end in a bare JVM: its threads, its errors, and the life of its child."""

import contextlib
import os
import random
import signal
import struct
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from concurrent.futures import wait as wait_for

import psutil
import pytest

from harness.spark import QUICK_JVM, spark_home
from harness.stores import delayed
from ligate_fs.adapter import wire
from ligate_fs.adapter.spark_conf import JAR

py4j = pytest.importorskip("py4j.java_gateway")
from py4j.protocol import Py4JJavaError  # noqa: E402


class Jvm:
    def __init__(self, *options):
        port, self.process = py4j.launch_gateway(
            classpath=os.pathsep.join([str(JAR), f"{spark_home()}/jars/*"]),
            javaopts=["-Xmx512m", *QUICK_JVM.split(), *options],
            die_on_exit=True,
            return_proc=True,
        )
        self.gateway = py4j.JavaGateway(gateway_parameters=py4j.GatewayParameters(port=port))
        self.hadoop = self.gateway.jvm.org.apache.hadoop
        self.path = self.hadoop.fs.Path

    def mount(self, store, scheme="ligate", **settings):
        conf = self.hadoop.conf.Configuration()
        given = {"python": sys.executable, "endpoint": store.endpoint_url, "access.key": store.key}
        for name, value in (given | {"secret.key": "hunter2"} | settings).items():
            if value:
                conf.set(f"fs.ligate.{name}", str(value))
        return self.hadoop.fs.FileSystem.newInstance(self.path(f"{scheme}://{store.bucket}/").toUri(), conf)

    def child(self):
        [child] = psutil.Process(self.process.pid).children()
        return child

    def close(self):
        self.gateway.close()
        self.process.kill()
        self.process.wait()


@pytest.fixture(scope="module")
def jvm():
    with contextlib.closing(Jvm(f"-javaagent:{JAR}")) as running:
        yield running


@contextlib.contextmanager
def raises(java_class, *words):
    with pytest.raises(Py4JJavaError) as caught:
        yield
    error = caught.value.java_exception
    assert error.getClass().getSimpleName() == java_class, error.toString()
    assert all(word in error.getMessage() for word in words), error.getMessage()


def write(fs, path, data):
    stream = fs.create(path)
    stream.write(data)
    stream.close()


def test_many_threads_share_one_child(jvm, moto_store):
    fs = jvm.mount(moto_store)

    def round_trip(seed):
        rng = random.Random(seed)
        data = rng.randbytes(rng.choice([0, 1, 70_000, (1 << 20) + 1]))
        write(fs, jvm.path(f"/{seed}"), data)
        stream = fs.open(jvm.path(f"/{seed}"))
        for at in sorted(rng.randint(0, len(data)) for _ in range(3))[::-1]:
            stream.seek(at)
            assert stream.readNBytes(300_000) == data[at : at + 300_000]
        stream.close()
        assert moto_store.get(str(seed)) == data

    with ThreadPoolExecutor(16) as threads:
        list(threads.map(round_trip, range(32)))
    assert "hunter2" not in str([jvm.child().cmdline(), jvm.child().environ()])
    assert not [link for link in jvm.child().net_connections() if link.status == psutil.CONN_LISTEN]


def test_large_reads_are_exact_in_shared_memory_and_when_it_runs_out(jvm, minio_store):
    data = random.Random(1).randbytes(20_000_001)
    minio_store.put("file", data)
    fs = jvm.mount(minio_store, **{"secret.key": minio_store.secret})

    def checksum(stream, length):
        checked = jvm.gateway.jvm.java.util.zip.CheckedInputStream(stream, jvm.gateway.jvm.java.util.zip.CRC32())
        checked.skip(length)
        return checked.getChecksum().getValue()

    piped = jvm.child().io_counters().write_chars
    stream = fs.open(jvm.path("/file"))
    assert checksum(stream, len(data)) == zlib.crc32(data)
    for _ in range(20):  # More than fit, unless each is given back.
        stream.readFully(100_000, bytes(1 << 20))
    stream.close()
    assert jvm.child().io_counters().write_chars - piped < len(data) / 10

    # Each stream holds several blocks while the others read on.
    streams = [fs.open(jvm.path("/file")) for _ in range(8)]
    for start in range(0, len(data), 7_000_000):
        for number, stream in enumerate(streams):
            stream.seek(start + number)
            assert checksum(stream, 6_999_000) == zlib.crc32(data[start + number :][:6_999_000])
        streams[0].unbuffer()
    for stream in streams:
        stream.close()


def test_errors_have_hadoops_types_and_name_the_file(jvm, moto_store):
    fs, path = jvm.mount(moto_store), jvm.path
    moto_store.put("dir/file", b"x")
    with raises("FileNotFoundException", "absent"):
        fs.open(path("/absent"))
    with raises("FileAlreadyExistsException", "dir/file"):
        fs.create(path("/dir/file"), False).close()
    with raises("ParentNotDirectoryException", "dir/file"):
        fs.mkdirs(path("/dir/file/sub"))
    with raises("PathIsNotEmptyDirectoryException", "dir"):
        fs.delete(path("/dir"), False)
    with raises("IllegalArgumentException", "fs.ligate.concat.strategy"):
        jvm.mount(moto_store, **{"concat.strategy": "link"})


@pytest.mark.parametrize("strategy", ["copy", "manifest"])
def test_concat_of_small_files(jvm, moto_store, strategy):
    fs = jvm.mount(moto_store, **{"concat.strategy": strategy})
    sources = jvm.gateway.new_array(jvm.path, 2)
    for name in "abc":
        moto_store.put(f"dir/{name}", name.encode() * 3)
    sources[0], sources[1] = jvm.path("/dir/c"), jvm.path("/dir/b")
    fs.concat(jvm.path("/dir/a"), sources)

    [status] = fs.listStatus(jvm.path("/dir"))
    assert status.getLen() == 9
    assert fs.open(jvm.path("/dir/a")).readAllBytes() == b"aaacccbbb"
    assert fs.openFile(status.getPath()).withFileStatus(status).build().get().readAllBytes() == b"aaacccbbb"
    assert ("dir/a" in moto_store.keys()) == (strategy == "copy")


def test_listed_hdfs_authorities_are_buckets_and_others_are_hdfs(jvm, moto_store):
    fs = jvm.mount(moto_store, "hdfs", **{"hdfs.buckets": f"other, {moto_store.bucket}"})
    write(fs, jvm.path(f"hdfs://{moto_store.bucket}/file"), b"data")
    assert moto_store.get("file") == b"data"
    real = jvm.hadoop.fs.FileSystem.get(jvm.path("hdfs://127.0.0.1:9/").toUri(), fs.getConf())  # Connects on first use.
    assert real.getRawFileSystem().getClass().getSimpleName() == "DistributedFileSystem"


def test_a_child_that_dies_fails_its_calls_and_is_replaced(jvm, moto_store):
    fs = jvm.mount(moto_store)
    unfinished = fs.create(jvm.path("/unfinished"))
    unfinished.write(b"data")
    child = jvm.child()
    child.suspend()
    with ThreadPoolExecutor() as threads:
        calls = [threads.submit(fs.exists, jvm.path("/file")) for _ in range(3)]
        assert not wait_for(calls, timeout=1).done
        child.kill()
    for call in [*(call.result for call in calls), unfinished.close]:
        with raises("IOException", "ligate's connector", "exit code 137"):
            call()

    write(fs, jvm.path("/file"), b"data")
    assert moto_store.keys() == ["file"]


def test_a_store_that_goes_away_fails_open_streams_and_is_named(jvm, minio_store):
    minio_store.put("old", bytes(3_000_000))
    with delayed(minio_store.endpoint_url, 0) as relay:
        fs = jvm.mount(minio_store, endpoint=relay, **{"secret.key": minio_store.secret, "attempts.maximum": 2})
        reader, writer = fs.open(jvm.path("/old")), fs.create(jvm.path("/new"))
        writer.write(b"data")
    for call in reader.readAllBytes, writer.close, lambda: fs.exists(jvm.path("/old")):
        with raises("IOException", minio_store.bucket, "2 attempts", f"no answer from {relay}"):
            call()
    assert minio_store.keys() == ["old"]


def test_ctrl_c_leaves_the_child_alone(jvm, moto_store):
    stream = jvm.mount(moto_store).create(jvm.path("/file"))
    jvm.child().send_signal(signal.SIGINT)
    stream.close()
    assert moto_store.keys() == ["file"]


def script(folder, body):
    path = folder / f"python{len(list(folder.iterdir()))}"
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def test_a_missing_child_is_explained(jvm, moto_store, tmp_path):
    for python, cause in [
        (tmp_path / "absent", "No such file"),
        (script(tmp_path, f'exec {sys.executable} -I -S "$@"'), "No module named 'ligate_fs'"),
        (script(tmp_path, "echo Welcome to this login node; exec cat"), "Welcome to this"),
    ]:
        with raises("IOException", "set fs.ligate.python", str(python), cause):
            jvm.mount(moto_store, python=python)


def test_garbled_replies_are_errors(jvm, moto_store, tmp_path):
    """Each child offers as shared memory a file that is not its own, and then sends a damaged reply."""
    rng = random.Random(1)
    replies = [struct.pack(">iii", 2, count, length) for count in (-1, 0, 2**31 - 1) for length in (-1, 2**31 - 1)]
    replies += [b"".join(wire.encode(2, fields)) for fields in ([""], ["", "x", 1], ["Unknown"], ["", 1])]
    replies += [rng.randbytes(rng.randrange(30)) for _ in range(10)]
    replies += [b"".join(wire.encode(2, ["", 1, 1024]))[:cut] for cut in range(0, 25, 3)]
    (tmp_path / "greeting").write_bytes(wire.GREETING)
    (tmp_path / "offer").write_bytes(b"".join(wire.encode(1, ["", str(JAR), 7])))
    first_call = len(b"".join(wire.encode(1, [0, "offer_memory"])))
    steps = f"cat greeting; head -c {first_call} > /dev/null; cat offer; head -c 1 > /dev/null; cat reply"
    for reply in replies:
        (tmp_path / "reply").write_bytes(reply)
        python = script(tmp_path, f"cd {tmp_path}; {steps}")
        with raises("IOException", "ligate's connector"):
            jvm.mount(moto_store, python=python)


def test_the_jar_alone_finds_python_and_a_killed_jvm_ends_it(moto_store, monkeypatch):
    monkeypatch.setenv("SPARK_HOME", str(spark_home()))
    monkeypatch.delenv("PYSPARK_PYTHON", raising=False)
    with contextlib.closing(Jvm()) as jvm:
        jvm.mount(moto_store, python=None).create(jvm.path("/unfinished")).write(b"data")
        child = jvm.child()
    while child.is_running() and child.status() != psutil.STATUS_ZOMBIE:
        psutil.wait_procs([child], timeout=0.1)
    assert moto_store.keys() == []
