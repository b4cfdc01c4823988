"""Compiles the kernels that a command needs side by side, before the work.

A kernel that is not compiled here is compiled by the first process that calls it, while any others wait for it.
"""

import contextlib
import importlib
import inspect
import operator
import sys
from collections.abc import Callable, Sequence

from ligate.runtime.engines.base import Engine
from ligate.runtime.engines.local import LocalEngine
from ligate.runtime.fingerprints import build_digest

READS = ("ligate.reads.warm_up", "ligate_sink.warm_up")
DUPLICATES = ("ligate.duplicates.warm_up",)
BQSR = ("ligate.bqsr.warm_up",)
CALLER = ("ligate.caller.warm_up", "ligate.caller.assembly.warm_up")
PIPELINE = CALLER + DUPLICATES + BQSR + READS


def compile_kernels(modules: Sequence[str], engine: Engine | None = None, *, announce: bool) -> None:
    """On the first run of this build on this kind of machine, share the compiling of `modules` among local workers."""
    from ligate_sink.jit import folders

    ready = f"ready-{build_digest(mentioning=b'ligate_sink.jit')}"
    cold = [name for name in modules if not any((kept / ready / name).exists() for kept in folders.readable())]
    if not cold or not (folder := folders.writable()):
        return
    if announce:
        print(f"Compiling kernels for this machine. This happens once; they are kept in {folder}", file=sys.stderr)
    if isinstance(engine, LocalEngine) and engine.workers > 1:
        list(engine.map(operator.call, steps(cold)))
    with contextlib.suppress(OSError):
        (folder / ready).mkdir(exist_ok=True)
        for name in cold:
            (folder / ready / name).touch()


def steps(modules: Sequence[str]) -> list[Callable[[], None]]:
    """The `warm_up*` functions of `modules`. Each calls some kernels on tiny inputs."""
    return [
        function
        for module in modules
        for name, function in inspect.getmembers(importlib.import_module(module), inspect.isfunction)
        if name.startswith("warm_up") and function.__module__ == module
    ]


def import_modules(modules: Sequence[str]) -> None:
    for module in modules:
        importlib.import_module(module)
