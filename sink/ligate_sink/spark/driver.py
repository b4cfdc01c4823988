"""Lets a data source call back into the process that registered it.

Spark plans and commits a Python data source's write in helper processes beside the driver, which have no session. The
join must run on executors, and a job's lease needs a process that lasts, so both are handed to the user's process over
a Unix socket in a private folder.
"""

import atexit
import contextlib
import functools
import shutil
import tempfile
import threading
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Client, Connection, Listener
from pathlib import Path
from typing import Any, TypeVar

from ligate_sink.writing.executors import Map, as_map, thread_map

R = TypeVar("R")

_sessions: dict[int, Any] = {}


@dataclass(frozen=True)
class Driver:
    address: str
    session: int

    @classmethod
    def serve(cls, session: Any) -> "Driver":
        _sessions[id(session)] = session
        return cls(_listen(), id(session))

    def call(self, function: Callable[..., R], *arguments: Any) -> R:
        """`function(map, *arguments)` in the user's process, where `map` runs tasks on executors.

        Under Spark Connect that process may be out of reach, and this one does the work.
        """
        try:
            connection = Client(self.address, "AF_UNIX")
        except (FileNotFoundError, PermissionError):
            return function(thread_map, *arguments)
        with connection:
            connection.send((self.session, function, arguments))
            failed, result = connection.recv()
        if failed:
            raise result
        return result  # type: ignore[no-any-return]


@functools.cache
def _listen() -> str:
    folder = tempfile.mkdtemp(prefix="ligate-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    address = str(Path(folder) / "driver")
    listener = Listener(address, "AF_UNIX", backlog=64)
    atexit.register(listener.close)
    threading.Thread(target=_accept, args=(listener,), daemon=True).start()
    return address


def _accept(listener: Listener) -> None:
    with contextlib.suppress(OSError):  # closed at exit
        while True:
            threading.Thread(target=_answer, args=(listener.accept(),), daemon=True).start()


def _answer(connection: Connection) -> None:
    with connection, contextlib.suppress(EOFError, BrokenPipeError):
        session, function, arguments = connection.recv()
        try:
            run: Map = as_map(_sessions[session])
            connection.send((False, function(run, *arguments)))
        except (OSError, ValueError) as error:
            connection.send((True, error))
        except Exception as error:  # Spark's own errors hold JVM objects, and do not pickle
            connection.send((True, RuntimeError(str(error))))
