"""What a kernel's machine code depends on, as one digest.

That is the text of the kernel and of every compiled function that it reaches, the values of the constants that they
name, and the layouts of their named tuples and arguments. An edit to anything else leaves the digest as it was.
A function that makes code while Numba compiles (an intrinsic or an overload) counts with its whole module.
"""

import enum
import functools
import hashlib
import inspect
import itertools
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
from numba import types

_NAME = re.compile(r"(?<![\w.])([A-Za-z_]\w*(?:\.\w+)*)(\(?)")
_END_OF_FUNCTION = re.compile(r"\n\n\n[^\s#]")
_LIBRARIES = {"llvmlite", "numba", "numpy", *sys.stdlib_module_names}
_PLAIN_VALUES = (int, float, complex, str, bytes, type(None), enum.Enum, np.generic, np.dtype)

_compiled: dict[Any, tuple[str, str]] = {}  # A function's text, and the options that it is compiled with.


def register(function: Callable[..., Any], options: Mapping[str, object]) -> None:
    """Note a compiled function's text as it is defined: by its first call, the file may have been replaced."""
    code = function.__code__
    text = _source(code.co_filename).split("\n", code.co_firstlineno - 1)[-1]
    end = _END_OF_FUNCTION.search(text)
    _compiled[function] = text[: end.start() if end else None].rstrip(), repr(options)


@functools.cache
def digest(kernel: Callable[..., Any], argument_types: tuple[Any, ...]) -> str:
    reached: dict[Any, bytes] = {}
    pending = [kernel]
    while pending:
        if (function := pending.pop()) not in reached:
            reached[function], callees = _describe_function(function)
            pending += itertools.filterfalse(reached.__contains__, callees)
    return short_hash((list(reached.values()), _describe(argument_types, [])))


def short_hash(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:24]


@functools.cache
def _describe_function(function: FunctionType) -> tuple[bytes, list[Any]]:
    """A digest of the function and the values that it names, and the functions among those."""
    callees: list[Any] = []
    if function in _compiled:
        text, options = _compiled[function]
        named = [(name, _describe(value, callees)) for name, value in _named_values(text, function.__globals__)]
    else:
        text, options = _source(function.__code__.co_filename), ""
        named, callees = _describe_module(text, sys.modules[function.__module__])
        callees = callees.copy()
    bound = [cell.cell_contents for cell in function.__closure__ or ()], function.__defaults__
    description = function.__module__, function.__qualname__, text, options, named, _describe(bound, callees)
    return hashlib.sha256(repr(description).encode()).digest(), callees


@functools.cache
def _describe_module(text: str, module: ModuleType) -> tuple[list[Any], list[Any]]:
    callees: list[Any] = []
    return [(name, _describe(value, callees)) for name, value in _named_values(text, vars(module))], callees


def _named_values(text: str, namespace: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, is_called in dict.fromkeys(_NAME.findall(text)):
        first, _, rest = name.partition(".")
        if (value := namespace.get(first)) is None or first.startswith("__"):
            continue
        for attribute in rest.split(".") if rest else ():
            if isinstance(value, ModuleType) and not _is_library(value.__name__):
                value = getattr(value, attribute, None)
        # Unless it is called, the name of a plain Python function is only a word in a comment, or a local variable.
        is_helper = isinstance(value, FunctionType) and value not in _compiled and not is_called
        if value is not None and not is_helper:
            yield name, value


def _describe(value: Any, callees: list[Any]) -> object:
    """A value in a form whose repr is the same in every process. Functions are added to `callees`."""
    if isinstance(value, tuple | list):
        return _describe(type(value), callees), [_describe(member, callees) for member in value]
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest()
    if isinstance(value, _PLAIN_VALUES):
        return repr(value)
    if types.Type in type(value).__mro__:  # isinstance is slow with Numba's abstract classes.
        return _describe_numba_type(value)
    if isinstance(value, type):
        layout = [getattr(value, name, None) for name in ("_fields", "_field_defaults", "__members__")]
        return value.__module__, value.__qualname__, layout
    if isinstance(value, ModuleType):
        return value.__name__
    function = inspect.unwrap(value) if callable(value) else value
    if isinstance(function, FunctionType) and not _is_library(function.__module__):
        callees.append(function)
    return getattr(function, "__qualname__", type(value).__name__)


@functools.cache
def _describe_numba_type(kind: Any) -> object:
    if isinstance(kind, types.BaseTuple):  # Its repr leaves out the names of a named tuple's fields.
        return _describe((getattr(kind, "instance_class", None), *kind.types), [])
    if isinstance(kind, types.List | types.ListType):
        return repr(kind), _describe_numba_type(kind.dtype)
    return repr(kind)


def _is_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES


def _source(file: str) -> str:
    return _read(file, Path(file).stat().st_mtime_ns)


@functools.cache
def _read(file: str, modified: int) -> str:
    return Path(file).read_text(encoding="utf-8")
