"""A worker's way to the index: loaded in its own process if it is the only worker, and else the machine's server."""

import os
import pickle
import socket
import subprocess
import threading
from pathlib import Path
from typing import Any

from ligate.align import cache
from ligate.align.index import Index
from ligate.align.index_server import InsertSize, LoadedIndex, RawHits, python_command
from ligate.runtime.fingerprints import fingerprint
from ligate.runtime.measurements import add_helper_cpu
from ligate_fs.errors import InputError, LigateError

_ATTEMPTS = 3

_loaded: dict[str, LoadedIndex] = {}


def open_index(index: Index, shared: bool) -> "LoadedIndex | SharedIndex":
    if shared:
        return SharedIndex(index)
    if (loaded := _loaded.get(key := _key(index))) is None:
        _loaded.clear()
        try:
            loaded = _loaded[key] = LoadedIndex(index.local_prefix())
        except RuntimeError as error:
            raise _unreadable(index) from error
    return loaded


def unload() -> None:
    _loaded.clear()


class SharedIndex:
    """The first worker that finds no server starts one. It may be killed with its starter, so calls are retried."""

    def __init__(self, index: Index) -> None:
        self._index, self._address = index, _socket_folder() / _key(index)

    def contigs(self) -> list[tuple[str, int]]:
        return self._call("contigs")  # type: ignore[no-any-return]

    def map(self, text: bytes, insert_size: InsertSize | None) -> RawHits:
        return self._call("map", text, insert_size)  # type: ignore[no-any-return]

    def _call(self, *request: object) -> Any:
        for _ in range(_ATTEMPTS):
            try:
                with self._connect() as connection, connection.makefile("rb") as replies:
                    connection.sendall(pickle.dumps(request))
                    result, cpu_seconds = pickle.load(replies)
            except (ConnectionError, EOFError, pickle.UnpicklingError):
                continue
            add_helper_cpu(cpu_seconds)
            return result
        raise LigateError("the aligner's process keeps dying; if memory ran out, try fewer --workers")

    def _connect(self) -> socket.socket:
        connection = socket.socket(socket.AF_UNIX)
        with cache.locked(self._address.with_suffix(".lock")):
            if connection.connect_ex(str(self._address)):
                self._start_server()
                connection.connect(str(self._address))
        return connection

    def _start_server(self) -> None:
        self._address.unlink(missing_ok=True)
        command, environment = python_command("serve", self._index.local_prefix(), str(self._address))
        server = subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # Ctrl-C is for the driver.
        )
        assert server.stdout
        with server.stdout:
            if not server.stdout.readline():
                raise _unreadable(self._index) if server.wait() > 0 else LigateError("memory ran out loading the index")
        threading.Thread(target=server.wait, daemon=True).start()


def _key(index: Index) -> str:
    return fingerprint((index.checksum, index.prebuilt_files))


def _socket_folder() -> Path:
    """Not in TMPDIR, which differs between a machine's executors and may be too long for a socket's address."""
    folder = Path(f"/tmp/ligate-aligner-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != os.getuid() or status.st_mode & 0o077:  # Requests and replies are pickles.
        raise LigateError(f"{folder} must belong to you and be closed to others: remove it")
    return folder


def _unreadable(index: Index) -> InputError:
    return InputError(f"minibwa cannot load the index of {index.prebuilt or index.reference.url}: it is damaged")
