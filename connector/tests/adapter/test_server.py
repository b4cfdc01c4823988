"""The child process, spoken to as the JVM speaks to it."""

import io
import os
import resource
import struct
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ligate_fs.adapter import wire


def message(call_id, *fields):
    return b"".join(wire.encode(call_id, fields))


class Child:
    def __init__(self, environ):
        command = [sys.executable, "-m", "ligate_fs.adapter"]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        self.process = subprocess.Popen(command, env=os.environ | environ, **pipes)
        if sys.platform == "linux":
            resource.prlimit(self.process.pid, resource.RLIMIT_DATA, (1 << 30, 1 << 30))
        assert self.process.stdout.readline() == wire.GREETING

    def call(self, *fields):
        self.process.stdin.write(message(7, *fields))
        self.process.stdin.flush()
        read = self.process.stdout.read
        call_id, count = struct.unpack(">ii", read(8))
        assert call_id == 7
        return [read(int.from_bytes(read(4))) for _ in range(count)]

    def end(self, last_bytes=b""):
        _, log = self.process.communicate(last_bytes, timeout=60)
        return self.process.returncode, log.decode()


@pytest.fixture
def child(moto_server):
    child = Child(moto_server.environ)
    yield child
    child.process.kill()
    child.process.wait()


def test_a_jvm_that_ends_mid_write_publishes_nothing(child, moto_store):
    _, bucket, _ = child.call(0, "mount", f"ligate://{moto_store.bucket}")
    _, writer, _ = child.call(bucket, "create", "/file", True, True)
    for _ in range(5):
        assert child.call(writer, "write", bytes(8 << 20)) == [b""]
    assert moto_store.uploads() == ["file"]

    assert child.end(message(8, writer, "finish", b"last")[:-1]) == (1, "the input ends inside a call\n")
    assert (moto_store.keys(), moto_store.uploads()) == ([], [])


def test_listings_come_in_pages(child, moto_store):
    moto_store.put("dir/a", b"123")
    _, bucket, _ = child.call(0, "mount", f"ligate://{moto_store.bucket}")
    error, _, more, path, is_directory, length, _, _ = child.call(bucket, "list_files", "/", True)
    assert (error, more, path, is_directory, length) == (b"", b"false", b"/dir/a", b"false", b"3")


def test_any_well_framed_call_gets_an_answer_and_no_traceback(child, moto_store):
    moto_store.put("f", b"data")
    _, bucket, _ = child.call(0, "mount", f"ligate://{moto_store.bucket}")
    _, reader, _ = child.call(bucket, "open", "/f")
    operations = "open open_known get_file_status list_status concat truncate rename rename_exactly read read_ranges"
    names = st.sampled_from(
        [*operations.split(), "check_ranges", "use_memory", "serve", "release", "__init__", "_fs", ""]
    )
    arguments = st.sampled_from(["/f", "/", "", "//", "/\0", b"\xff", "true", 0, 1, -1, 3, 1 << 70, "x" * 2000])

    @settings(derandomize=True, database=None, deadline=None, max_examples=400)
    @given(st.sampled_from([0, bucket, reader, 99, "x"]), names, st.lists(arguments, max_size=4))
    def check(handle, name, values):
        kind, *rest = child.call(handle, name, *values)
        assert kind == b"" or (kind.endswith(b"Exception") and len(rest) == 1 and rest[0])

    check()
    assert child.end() == (0, "")


@settings(derandomize=True, database=None, max_examples=500)
@given(
    st.lists(st.binary(max_size=9), min_size=2, max_size=5), st.integers(0, 60), st.binary(max_size=4), st.booleans()
)
def test_damaged_frames_are_refused_or_read_as_they_stand(fields, at, damage, cut):
    whole = message(1, *fields)
    assert wire.read_call(io.BytesIO(whole)) == (1, fields)
    damaged = whole[:at] + damage + (b"" if cut else whole[at + len(damage) :])
    try:
        call = wire.read_call(io.BytesIO(damaged))
    except wire.ProtocolError:
        return
    assert damaged.startswith(message(call[0], *call[1])) if call else damaged == b""
