"""Compiled kernels on disk, in place of Numba's own cache. This module builds on Numba's internals.

Numba's cache misses edits in other files, and runs whatever it finds. Before it loads a function it imports its whole
compiler, and then parses the function's bitcode in case other compiled code calls it. This one loads the machine code
alone. A file is one signature of one kernel: a SHA-256 of the file's name and the rest, then a pickle.
"""

import contextlib
import fcntl
import hashlib
import importlib
import logging
import pickle
import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from llvmlite import binding
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from ligate_sink.jit import folders, keys

log = logging.getLogger(__name__)

_CHECKSUM_SIZE = 32

_kernels: list[Any] = []


def attach(dispatcher: Any) -> None:
    """Make a Numba function keep its code here, and compile it in one process while any others wait."""
    cache = dispatcher._cache = KernelCache(dispatcher.py_func)
    load_or_compile = dispatcher.compile

    def compile_once(signature: Any) -> Any:
        with cache.lock_if_absent(signature):
            return load_or_compile(signature)

    dispatcher.compile = compile_once
    _kernels.append(dispatcher)


def signatures_in_use() -> list[tuple[str, str, bytes]]:
    """The module, name and pickled argument types of each kernel that this process has loaded or compiled."""
    return [(one.__module__, one.__name__, dumps(types)) for one in _kernels for types in one.signatures]


def compile_signatures(signatures: Iterable[tuple[str, str, bytes]]) -> None:
    """Compile what `signatures_in_use` listed. Nothing is run, so the target may be another processor."""
    for module, name, types in signatures:
        importlib.import_module(module)
        for one in _kernels:
            if (one.__module__, one.__name__) == (module, name):
                one.compile(pickle.loads(types))


class KernelCache(NullCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    @property
    def cache_path(self) -> str:
        return str(next(folders.readable()))

    @contextlib.contextmanager
    def lock_if_absent(self, signature: Any) -> Iterator[None]:
        name = self._file_name(signature)
        with contextlib.ExitStack() as held:
            with contextlib.suppress(OSError):  # Without a lock, the work is merely done twice.
                if not any((kept / name).exists() for kept in folders.readable()) and (folder := folders.writable()):
                    lock = (folder / name).with_suffix(".lock")
                    fcntl.flock(file := held.enter_context(lock.open("w")), fcntl.LOCK_EX)
                    held.callback(fcntl.flock, file, fcntl.LOCK_UN)  # Closing is not enough after a fork.
                    held.callback(lock.unlink, missing_ok=True)
            yield

    def load_overload(self, sig: Any, target_context: Any) -> CompileResult | None:
        name = self._file_name(sig)
        for folder in folders.readable():
            try:
                data = (folder / name).read_bytes()
            except OSError:
                continue
            if data[:_CHECKSUM_SIZE] == _checksum(name, data[_CHECKSUM_SIZE:]):
                rtsys.initialize(target_context)
                result: CompileResult = CompileResult._rebuild(target_context, *pickle.loads(data[_CHECKSUM_SIZE:]))
                return result
            log.info("%s is damaged", folder / name)
        log.info("compiling %s.%s", self._function.__module__, self._function.__name__)
        return None

    def save_overload(self, sig: Any, cres: CompileResult) -> None:
        if cres.library.has_dynamic_globals:
            raise TypeError(f"{self._function.__name__} holds addresses of this process, so it cannot be kept")
        (title, kind, (machine_code, _)), fndesc, environment, signature, *flags, _, reload, others = cres._reduce()
        library = title, kind, (machine_code, _outline(fndesc.llvm_cpython_wrapper_name))
        # Loading an environment imports its module, and most of Numba's own are empty.
        others = tuple(other for other in others if other.consts or not other.globals["__name__"].startswith("numba."))
        payload = dumps((library, fndesc, environment, signature, *flags, "", reload, others))
        if folder := folders.writable():
            name, unfinished = self._file_name(sig), folder / f"{uuid.uuid4().hex}.tmp"
            # With a full disk the kernel still runs, and is compiled again next time.
            with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
                stack.callback(unfinished.unlink, missing_ok=True)
                unfinished.write_bytes(_checksum(name, payload) + payload)
                unfinished.replace(folder / name)

    def _file_name(self, signature: Any) -> str:
        return f"{self._function.__name__}-{keys.digest(self._function, signature)}.kernel"


def _checksum(name: str, payload: bytes) -> bytes:
    return hashlib.sha256(name.encode() + payload).digest()


def _outline(entry_point: str) -> bytes:
    """Bitcode with no code. Numba looks up only the symbols that it has seen defined."""
    bitcode: bytes = binding.parse_assembly(f'define void @"{entry_point}"() {{ unreachable }}').as_bitcode()
    return bitcode
