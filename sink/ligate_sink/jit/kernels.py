"""The decorators for compiled code. This is the only place that names Numba's options."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from ligate_sink.jit import cache, keys

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: F) -> F:
    """Compile a function that only Python calls. It compiles on first use and is then kept on disk."""
    return cast(F, _cached(function))


def leaf_kernel(function: F) -> F:
    """A `kernel` that, like a `leaf`, allocates nothing and returns no array. Its loops count no references."""
    return cast(F, _cached(function, _nrt=False))


def routine(function: F) -> F:
    """Compile a function that only other compiled code calls. Having no Python wrapper, it compiles sooner."""
    return cast(F, _compile_with(numba.extending.register_jitable, function))


def leaf(function: F) -> F:
    """A hot `routine` that allocates nothing and returns no array, so that it needs no reference counting."""
    return cast(F, _compile_with(numba.extending.register_jitable, function, _nrt=False))


def _cached(function: Callable[..., Any], **options: object) -> Any:
    compiled = _compile_with(numba.njit, function, nogil=True, **options)
    cache.attach(compiled)
    return compiled


def _compile_with(decorator: Callable[..., Any], function: Callable[..., Any], **options: object) -> Any:
    keys.register(function, _OPTIONS | options)
    return decorator(**_OPTIONS, **options)(function)
