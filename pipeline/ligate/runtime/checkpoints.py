"""Finished tasks' results, saved in the job so that a later run of the same command can go on from them."""

import contextlib
import dataclasses
import functools
import hashlib
import io
import os
import pickle
from collections.abc import Iterator
from concurrent.futures import Future, wait
from pathlib import Path
from typing import Any

import ligate
import ligate_fs
import ligate_sink
from ligate_fs import paths
from ligate_fs.errors import LigateError

FOLDER = "done"

_HEADER = b"ligate-checkpoint 1\n"

_FLUSH_SECONDS = 5

_saving: dict[int, Future[Any]] = {}  # By process: a forked one must not wait for its parent's.

_PLAIN_DATA = {
    "builtins": {"bytearray", "complex", "frozenset", "range", "set", "slice"},
    "collections": {"Counter"},
    "numpy": {"dtype", "ndarray"},
    "numpy._core.multiarray": {"_reconstruct", "scalar"},
    "numpy._core.numeric": {"_frombuffer"},
}


def job_key(*identity: object) -> str:
    """Names a piece of work by this build of ligate and by the reprs of its inputs and options."""
    return hashlib.sha256(repr((build_digest(), identity)).encode()).hexdigest()[:24]


def build_digest(mentioning: bytes = b"") -> str:
    """Of ligate's source files, or of those that mention some text."""
    return hashlib.sha256(b"".join(source for source in _sources() if mentioning in source)).hexdigest()[:16]


@functools.cache
def _sources() -> list[bytes]:
    folders = [Path(package.__path__[0]) for package in (ligate, ligate_sink, ligate_fs)]
    return [file.read_bytes() for folder in folders for file in sorted(folder.rglob("*.py"))]


def dumps(result: object) -> bytes:
    return _HEADER + pickle.dumps(result, protocol=5)


def loads(data: bytes) -> Any:
    if not data.startswith(_HEADER):
        raise pickle.UnpicklingError("it is not a checkpoint of this version")
    return _DataUnpickler(io.BytesIO(data[len(_HEADER) :])).load()


def save(job: "ligate_fs.Job", name: str, result: object) -> Future[Any]:
    """Starts to store the result, once the one before is stored. If that fails, a later run repeats the task."""
    data, last = dumps(result), _saving.get(os.getpid())
    wait([last] if last else [])
    _saving[os.getpid()] = saving = job.put_behind(name, data)
    if paths.is_local(job.staging):  # There is no round trip to hide.
        saving.result()
    return saving


@contextlib.contextmanager
def flushing() -> Iterator[None]:
    """At its end, nothing that this process began to save is still on its way."""
    try:
        yield
    finally:
        if last := _saving.pop(os.getpid(), None):
            wait([last], timeout=_FLUSH_SECONDS)


def load(job: "ligate_fs.Job", name: str) -> Any:
    data = job.get(name) or b""
    try:
        return loads(data)
    except Exception as error:
        raise LigateError(
            f"cannot resume from {job.url(name)}: {error}. Remove {job.url(FOLDER)} to start over"
        ) from error


class _DataUnpickler(pickle.Unpickler):
    """Builds plain data only: whoever can write to the bucket must not thereby run code here."""

    def find_class(self, module: str, name: str) -> Any:
        if name in _PLAIN_DATA.get(module, ()):
            return super().find_class(module, name)
        if module.partition(".")[0] in ("ligate", "ligate_sink", "ligate_fs") and "." not in name:
            found = super().find_class(module, name)
            is_record = isinstance(found, type) and (dataclasses.is_dataclass(found) or issubclass(found, tuple))
            if is_record and found.__module__ == module:
                return found
        raise pickle.UnpicklingError(f"{module}.{name} is not plain data")
