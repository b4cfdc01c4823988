"""Compiled kernels on disk, in place of Numba's own cache.

Before Numba's loads a function it imports its whole compiler, and it then parses the function's bitcode in case other
compiled code calls it. That was a third of a short run. This one loads the machine code alone. It also gives each
signature a file of its own, so processes that compile side by side share no index.
"""

import contextlib
import functools
import hashlib
import pickle
import sys
import uuid
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.serialize import dumps


class KernelCache(NullCache):
    """For one function. Its files' names start with `stem`, which must change with its source and the `toolchain`."""

    def __init__(self, stem: Path) -> None:
        self._stem = stem

    @property
    def cache_path(self) -> str:
        return str(self._stem.parent)

    def load_overload(self, sig: Any, target_context: Any) -> CompileResult | None:
        try:
            saved_for, payload = pickle.loads(self._file(sig).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):  # Absent, or cut short by a power failure.
            return None
        if saved_for != sig:
            return None
        rtsys.initialize(target_context)
        result: CompileResult = CompileResult._rebuild(target_context, *payload)
        return result

    def save_overload(self, sig: Any, cres: CompileResult) -> None:
        if cres.library.has_dynamic_globals:
            raise TypeError(f"{self._stem.name} holds addresses of this process, so it cannot be kept")
        (name, kind, (machine_code, _)), fndesc, environment, signature, *flags, _, reload, others = cres._reduce()
        library = name, kind, (machine_code, _outline(fndesc.llvm_cpython_wrapper_name))
        # Loading an environment imports its module, and most of Numba's own are empty.
        others = tuple(other for other in others if other.consts or not other.globals["__name__"].startswith("numba."))
        payload = library, fndesc, environment, signature, *flags, "", reload, others
        file = self._file(sig)
        unfinished = file.with_suffix(f".{uuid.uuid4().hex}")
        # With a full or read-only disk the kernel still runs, and is compiled again next time.
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            file.parent.mkdir(parents=True, exist_ok=True)
            stack.callback(unfinished.unlink, missing_ok=True)
            unfinished.write_bytes(dumps((sig, payload)))
            unfinished.replace(file)

    def _file(self, sig: Any) -> Path:
        return Path(f"{self._stem}-{_digest(sig)}.kernel")


@functools.cache
def toolchain() -> str:
    """Names the compiler and the processor that it compiles for."""
    processor = cpu_target.target_context.codegen().magic_tuple()
    return _digest((numba.__version__, sys.implementation.cache_tag, processor, numba.config.BOUNDSCHECK))


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def _outline(entry_point: str) -> bytes:
    """Bitcode with no code. Numba looks up only the symbols that it has seen defined."""
    bitcode: bytes = binding.parse_assembly(f'define void @"{entry_point}"() {{ unreachable }}').as_bitcode()
    return bitcode
