"""Finished tasks' results, saved in the job so that a later run of the same command can go on from them."""

import contextlib
import dataclasses
import io
import logging
import os
import pickle
from collections.abc import Iterator
from concurrent.futures import Future, wait
from typing import Any

import blake3

import ligate_fs
from ligate_fs import paths

log = logging.getLogger(__name__)

FOLDER = "done"

_HEADER = b"ligate-checkpoint 2\n"
_DIGEST_BYTES = 16

_FLUSH_SECONDS = 5

_saving: dict[int, Future[Any]] = {}  # By process: a forked one must not wait for its parent's.

_PLAIN_DATA = {
    "builtins": {"bytearray", "complex", "frozenset", "range", "set", "slice"},
    "collections": {"Counter"},
    "numpy": {"dtype", "ndarray"},
    "numpy._core.multiarray": {"_reconstruct", "scalar"},
    "numpy._core.numeric": {"_frombuffer"},
}


def dumps(result: object) -> bytes:
    """Plain data, with a checksum and the versions of the files that its pieces lie in."""
    pickler = _DataPickler(body := io.BytesIO())
    pickler.dump(result)
    data = pickle.dumps(pickler.versions, protocol=5) + body.getvalue()
    return _HEADER + blake3.blake3(data).digest(_DIGEST_BYTES) + data


def loads(saved: bytes) -> Any:
    return _parse(saved)[1]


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


def load(job: "ligate_fs.Job", name: str) -> tuple[Any] | None:
    """The result, in a tuple of one. None if it is damaged, or a file that it points to has changed or gone."""
    try:
        versions, result = _parse(job.get(name) or b"")
    except pickle.UnpicklingError as error:
        log.info("repeating the work saved in %s: %s", job.url(name), error)
        return None
    found = ligate_fs.find_sources(list(versions), job.storage_options)
    if [source and source.version for source in found] != list(versions.values()):
        log.info("repeating the work saved in %s: a file that it needs has changed", job.url(name))
        return None
    return (result,)


def _parse(saved: bytes) -> tuple[dict[str, str], Any]:
    if not saved.startswith(_HEADER):
        raise pickle.UnpicklingError("it is not a checkpoint of this version")
    stream = io.BytesIO(saved[len(_HEADER) :])
    if stream.read(_DIGEST_BYTES) != blake3.blake3(saved[len(_HEADER) + _DIGEST_BYTES :]).digest(_DIGEST_BYTES):
        raise pickle.UnpicklingError("it is damaged")
    return _DataUnpickler(stream).load(), _DataUnpickler(stream).load()


class _DataPickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, protocol=5)
        self.versions: dict[str, str] = {}

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, ligate_fs.Piece):
            self.versions[value.url] = value.version
        return NotImplemented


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
