"""Compiles the kernels that a command needs, once and side by side, before its workers would each do so."""

import importlib
import inspect
import operator
import sys
from collections.abc import Sequence

from ligate.runtime.checkpoints import build_digest
from ligate.runtime.engines.local import LocalEngine

READS = ("ligate.reads.warm_up", "ligate_sink.warm_up")
DUPLICATES = ("ligate.duplicates.warm_up",)
BQSR = ("ligate.bqsr.warm_up",)
CALLER = ("ligate.caller.warm_up", "ligate.caller.assembly.warm_up")
PIPELINE = CALLER + DUPLICATES + BQSR + READS


def compile_kernels(modules: Sequence[str], *, announce: bool) -> None:
    """Run the `warm_up*` functions of `modules`, unless they have run for this build on this kind of machine."""
    from ligate_sink.jit.kernels import cache_folder

    folder = cache_folder() / f"ready-{build_digest(mentioning=b'ligate_sink.jit')}"
    cold = [module for module in modules if not (folder / module).exists()]
    if not cold:
        return
    if announce:
        print(
            f"Compiling kernels for this machine. This happens once; they are kept in {folder.parent}", file=sys.stderr
        )
    folder.mkdir(parents=True, exist_ok=True)
    steps = [
        function
        for module in cold
        for name, function in inspect.getmembers(importlib.import_module(module), inspect.isfunction)
        if name.startswith("warm_up") and function.__module__ == module
    ]
    with LocalEngine() as engine:
        list(engine.map(operator.call, steps))
    for module in cold:
        (folder / module).touch()


def import_modules(modules: Sequence[str]) -> None:
    for module in modules:
        importlib.import_module(module)
