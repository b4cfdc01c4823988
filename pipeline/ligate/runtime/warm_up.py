"""Compiles the kernels that a command needs side by side, before the work.

A kernel that is not compiled here is compiled by the first process that calls it, while any others wait for it.
"""

import contextlib
import functools
import importlib
import inspect
import operator
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ligate.runtime.engines.base import Engine
from ligate.runtime.engines.local import LocalEngine
from ligate.runtime.fingerprints import build_digest
from ligate_fs.errors import LigateError

READS = ("ligate.reads.warm_up", "ligate_sink.warm_up")
DUPLICATES = ("ligate.duplicates.warm_up",)
BQSR = ("ligate.bqsr.warm_up",)
CALLER = ("ligate.caller.warm_up",)
GVCF = ("ligate.caller.gvcf_warm_up",)
ALIGN = ("ligate.align.warm_up",)
QC = ("ligate.qc.warm_up",)
CRAM = ("ligate_sink.formats.cram.warm_up",)
PIPELINE = CALLER + DUPLICATES + BQSR + READS


def compile_kernels(modules: Sequence[str], engine: Engine | None, *, announce: bool) -> None:
    """On the first run of this build on this kind of machine, share the compiling of `modules` among local workers."""
    from ligate_sink.jit import folders

    cold = [name for name in modules if not any(_marker(kept, name).exists() for kept in folders.readable())]
    if not cold or not (folder := folders.writable()):
        return
    if announce:
        print(f"Compiling kernels for this machine. This happens once; they are kept in {folder}", file=sys.stderr)
    if isinstance(engine, LocalEngine) and engine.workers > 1:
        list(engine.map(operator.call, steps(cold)))
    _mark_ready(cold)


def compile_all(levels: Sequence[str], workers: int | None, report: Callable[[str], object]) -> None:
    """Compile every kernel for this processor, and then for some x86-64 levels, which it need not be able to run."""
    import loky

    from ligate_sink.jit import folders

    if not (folder := folders.writable()) or not folder.is_relative_to(next(folders.cache_roots("kernels"))):
        raise LigateError(f"{next(folders.cache_roots('kernels'))} cannot be written: name another in LIGATE_CACHE_DIR")
    with LocalEngine(workers) as engine:
        signatures = list(dict.fromkeys(one for used in engine.map(_run_step, steps(_all_modules())) for one in used))
    _mark_ready(_all_modules())
    report(f"The kernels for this processor are in {folder}")

    def compile_level(level: str) -> str:
        target = {"NUMBA_CPU_NAME": level, "NUMBA_CPU_FEATURES": folders.X86_LEVELS[level]}
        with loky.ProcessPoolExecutor(1, env=target) as process:
            return f"Those for {level} are in {process.submit(_compile_listed, signatures).result()}"

    with ThreadPoolExecutor(engine.workers) as threads:
        for line in threads.map(compile_level, levels):
            report(line)


def _all_modules() -> list[str]:
    """Every module whose name ends in warm_up, in ligate and in the sink."""
    packages = [Path(importlib.import_module(name).__path__[0]) for name in ("ligate", "ligate_sink")]
    files = [file.relative_to(package.parent) for package in packages for file in sorted(package.rglob("*warm_up.py"))]
    return [name for file in files if (name := ".".join(file.with_suffix("").parts)) != __name__]


def _run_step(step: Callable[[], None]) -> list[tuple[str, str, bytes]]:
    from ligate_sink.jit import cache

    step()
    return cache.signatures_in_use()


def _compile_listed(signatures: list[tuple[str, str, bytes]]) -> Path | None:
    from ligate_sink.jit import cache, folders

    cache.compile_signatures(signatures)
    _mark_ready(_all_modules())
    return folders.writable()


@functools.cache
def _build() -> str:
    return build_digest(mentioning=b"ligate_sink.jit")


def _marker(folder: Path, module: str) -> Path:
    return folder / f"ready-{_build()}" / module


def _mark_ready(modules: Sequence[str]) -> None:
    from ligate_sink.jit import folders

    if folder := folders.writable():
        with contextlib.suppress(OSError):
            for marker in (_marker(folder, module) for module in modules):
                marker.parent.mkdir(exist_ok=True)
                marker.touch()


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
