"""Runs the JVM's calls, each on a thread, against the objects that it holds handles to."""

import errno
import inspect
import itertools
import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, BinaryIO, ClassVar, TypeVar

from ligate_fs.adapter import wire
from ligate_fs.adapter.shared_memory import shared
from ligate_fs.errors import LigateError

MAX_CONCURRENT_CALLS = 1024

Method = TypeVar("Method", bound=Callable[..., Any])

_PARSERS: dict[type, Callable[[bytes], Any]] = {
    bytes: bytes,
    str: bytes.decode,
    int: int,
    bool: {b"true": True, b"false": False}.__getitem__,
}
_JAVA_EXCEPTIONS: list[tuple[type[Exception], str]] = [
    (FileNotFoundError, "FileNotFoundException"),
    (FileExistsError, "FileAlreadyExistsException"),
    (IsADirectoryError, "FileAlreadyExistsException"),
    (NotADirectoryError, "ParentNotDirectoryException"),
    (PermissionError, "AccessDeniedException"),
    (EOFError, "EOFException"),
    (OSError, "IOException"),
    (ValueError, "IllegalArgumentException"),
    (LigateError, "IOException"),
]

log = logging.getLogger(__name__)


class Remote:
    """Something that the JVM calls. Returned from an operation, it becomes a handle."""

    def release(self) -> None:
        """The JVM has let go, or has ended."""


class Operation:
    """A method that the JVM may call. Its annotations say how to read the arguments."""

    of: ClassVar[dict[Callable[..., Any], "Operation"]] = {}

    def __init__(self, method: Callable[..., Any]) -> None:
        parameters = list(inspect.signature(method).parameters.values())[1:]
        self.parsers = [_PARSERS[parameter.annotation] for parameter in parameters]
        repeats = parameters and parameters[-1].kind is inspect.Parameter.VAR_POSITIONAL
        self.repeated = self.parsers.pop() if repeats else None

    def parse(self, fields: Sequence[bytes]) -> list[Any]:
        parsers = self.parsers + ([self.repeated] * (len(fields) - len(self.parsers)) if self.repeated else [])
        return [parse(field) for parse, field in zip(parsers, fields, strict=True)]


def operation(method: Method) -> Method:
    Operation.of[method] = Operation(method)
    return method


class Server(Remote):
    """Handle 0. `mount(url, conf)` gives the results of the operation of that name."""

    def __init__(self, replies: BinaryIO, mount: Callable[[str, dict[str, str]], Any]) -> None:
        self._replies = replies
        self._reply_lock = threading.Lock()
        self._mount = mount
        self._objects: dict[int, Remote] = {0: self}
        self._handles = itertools.count(1)
        self._threads = ThreadPoolExecutor(MAX_CONCURRENT_CALLS, "call")

    def serve(self, calls: BinaryIO) -> None:
        """Returns when the JVM closes the stream."""
        self._replies.write(wire.GREETING)
        self._replies.flush()
        while call := wire.read_call(calls):
            self._threads.submit(self._answer, *call)

    def release_all(self) -> None:
        """Discards whatever is half written."""
        held = [self._objects.pop(handle, None) for handle in list(self._objects)]
        for done in [self._threads.submit(remote.release) for remote in held if remote]:
            done.exception()

    @operation
    def mount(self, url: str, *settings: str) -> Any:
        return self._mount(url, dict(setting.partition("=")[::2] for setting in settings))

    @operation
    def offer_memory(self) -> tuple[str, int] | None:
        return shared.offer()

    @operation
    def use_memory(self) -> None:
        shared.start()

    @operation
    def forget(self, handle: int) -> None:
        if handle and (remote := self._objects.pop(handle, None)):
            remote.release()

    def _answer(self, call_id: int, fields: list[bytes]) -> None:
        try:
            method, arguments = self._look_up(fields)
            reply = wire.encode(call_id, ["", *self._flatten(method(*arguments))])
        except BaseException as error:  # A call left without an answer would hang its thread in the JVM.
            reply = wire.encode(call_id, _as_java(error))
        with self._reply_lock:
            self._replies.writelines(reply)
            self._replies.flush()

    def _look_up(self, fields: list[bytes]) -> tuple[Callable[..., Any], list[Any]]:
        handle, name, *arguments = fields
        try:
            method = getattr(self._objects[int(handle)], name.decode())
            return method, Operation.of[method.__func__].parse(arguments)
        except (KeyError, AttributeError, ValueError):
            what = f"{name[:40]!r} on handle {handle[:20]!r} with {len(arguments)} arguments"
            raise wire.ProtocolError(f"cannot call {what}: the stream is closed, or the call is malformed") from None

    def _flatten(self, result: Any) -> Iterator[wire.Field]:
        if isinstance(result, Remote):
            handle = next(self._handles)
            self._objects[handle] = result
            yield handle
        elif isinstance(result, list | tuple):
            for item in result:
                yield from self._flatten(item)
        elif result is not None:
            yield result


def _as_java(error: BaseException) -> tuple[str, str]:
    message = str(error)
    if isinstance(error, OSError) and error.strerror:
        if error.errno == errno.ENOTEMPTY:
            return "PathIsNotEmptyDirectoryException", str(error.filename)
        message = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    for kind, name in _JAVA_EXCEPTIONS:
        if isinstance(error, kind):
            return name, message[:100_000]
    log.error("a call failed unexpectedly", exc_info=error)
    return "IOException", f"{type(error).__name__}: {message[:100_000]}"
