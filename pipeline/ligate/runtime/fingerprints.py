"""Digests that name a piece of work: of a task with all that it holds, and of ligate's own code."""

import dataclasses
import functools
import importlib.metadata
import os
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import blake3

import ligate
import ligate_fs
import ligate_sink
from ligate_fs.stores.settings import Settings


def fingerprint(value: object) -> str:
    """Equal for equal data in any process, which a pickle is not: that depends on which objects are shared."""
    digest = blake3.blake3()
    _walk(value, digest.update, set())
    return digest.hexdigest(12)


def build_digest(mentioning: bytes = b"") -> str:
    """Of ligate's source files, or of those that mention some text, and of the libraries that decide results."""
    return fingerprint([_library_versions(), *(source for source in _sources() if mentioning in source)])


@functools.cache
def _library_versions() -> list[str]:
    return [importlib.metadata.version(name) for name in ("deflate", "isal", "minibwa", "numba", "numpy", "pysam")]


@functools.cache
def _sources() -> list[bytes]:
    folders = [Path(package.__path__[0]) for package in (ligate, ligate_sink, ligate_fs)]
    return [file.read_bytes() for folder in folders for file in sorted(folder.rglob("*.py"))]


def _walk(value: Any, write: Callable[[bytes], object], enclosing: set[int]) -> None:
    is_flat = type(value) in (list, tuple) and set(map(type, value)) <= {int, float, str}  # Such as 3,366 contigs.
    if is_flat or value is None or isinstance(value, int | float | str | os.PathLike):
        write(f"{value!r},".encode(errors="backslashreplace"))
    elif isinstance(value, bytes | bytearray | memoryview):
        write(b"%d:" % len(value) + value)
    elif id(value) not in enclosing:
        enclosing.add(id(value))
        write(f"{type(value).__qualname__}(".encode())
        for part in _parts(value):
            _walk(part, write, enclosing)
        write(b")")
        enclosing.remove(id(value))


def _parts(value: Any) -> Any:
    """What an object is made of, leaving out credentials and whatever it has merely cached."""
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, dict):
        return value.items()
    if isinstance(value, set | frozenset):
        return sorted(map(fingerprint, value))
    if hasattr(value, "dtype") and not isinstance(value, type):  # NumPy's, which is slow to import
        return str(value.dtype), value.shape, value.tolist() if value.dtype.hasobject else value.tobytes()
    if isinstance(value, ligate_fs.Job):
        return [value.staging]
    if isinstance(value, ligate_fs.Source):
        return value.url, value.pieces()
    if isinstance(value, Settings):
        return ()
    if isinstance(value, types.MethodType):
        return value.__func__, value.__self__
    if isinstance(value, types.FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return value.__module__, value.__qualname__, value.__defaults__, cells
    if callable(value) and hasattr(value, "__qualname__"):  # a class, a builtin or a kernel
        return value.__module__, value.__qualname__
    kind: Any = type(value)
    if dataclasses.is_dataclass(value) and kind.__getstate__ is object.__getstate__:
        return [getattr(value, field.name) for field in dataclasses.fields(value) if field.compare]
    reduced: list[Any] = [*value.__reduce_ex__(4), None]
    _, arguments, state, *items = reduced
    if isinstance(state, dict):
        state = {
            name: part
            for name, part in sorted(state.items())
            if not isinstance(getattr(kind, name, None), functools.cached_property)
        }
    return arguments, state, [list(each) for each in items[:2] if each]
