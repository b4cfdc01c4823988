"""The only place that names Numba's options and decides where compiled code is kept."""

import functools
import hashlib
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs

from ligate_sink.jit.cache import KernelCache, toolchain

F = TypeVar("F", bound=Callable[..., Any])

_OWN_IMPORT = re.compile(rb"^from (ligate(?:_sink)?(?:\.\w+)*) import (\([^)]*\)|.*)", re.MULTILINE)


def kernel(function: F) -> F:
    """Compile a function that only Python calls. It compiles on first use and is then kept on disk."""
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    compiled._cache = KernelCache(cache_folder() / _source_digest(function.__module__) / function.__qualname__)
    return cast(F, compiled)


def routine(function: F) -> F:
    """Compile a function that only other compiled code calls. Having no Python wrapper, it compiles sooner."""
    numba.extending.register_jitable(error_model="numpy", no_cfunc_wrapper=True)(function)
    return function


def leaf(function: F) -> F:
    """A hot `routine` that allocates nothing and returns no array, so that it needs no reference counting."""
    numba.extending.register_jitable(error_model="numpy", no_cfunc_wrapper=True, _nrt=False)(function)
    return function


def cache_folder() -> Path:
    """Where the kernels compiled for this kind of machine are kept."""
    return Path(os.environ.get("LIGATE_CACHE_DIR") or platformdirs.user_cache_path("ligate"), "kernels", toolchain())


@functools.cache
def _source_digest(module: str) -> str:
    """Numba notices edits to a kernel's own file only, so hash every module of ours that it imports too."""
    sources: dict[str, bytes] = {}
    pending = [module]
    while pending:
        name = pending.pop()
        file = getattr(sys.modules.get(name), "__file__", None)
        if name in sources or file is None or file.endswith("__init__.py"):
            continue
        sources[name], imports = _read_module(file)
        pending.extend(imports)
    return hashlib.sha256(b"".join(sources[name] for name in sorted(sources))).hexdigest()[:16]


@functools.cache
def _read_module(file: str) -> tuple[bytes, list[str]]:
    source = Path(file).read_bytes()
    imports = []
    for package, names in _OWN_IMPORT.findall(source):
        imports.append(package.decode())
        imports.extend(f"{package.decode()}.{name.decode()}" for name in re.findall(rb"\w+", names))
    return hashlib.sha256(source).digest(), imports
