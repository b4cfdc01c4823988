"""Where compiled kernels are kept: a folder for each compiler and processor, in the cache or else in TMPDIR."""

import contextlib
import functools
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numba
import numpy as np
import platformdirs
from numba.core.registry import cpu_target

from ligate_sink.jit.keys import short_hash

_FORMAT_VERSION = 2
_V2 = "+cx16,+popcnt,+sahf,+sse3,+sse4.1,+sse4.2,+ssse3"
_V3 = f"{_V2},+avx,+avx2,+bmi,+bmi2,+f16c,+fma,+lzcnt,+movbe,+xsave"
X86_LEVELS = {
    "x86-64-v4": f"{_V3},+avx512bw,+avx512cd,+avx512dq,+avx512f,+avx512vl",
    "x86-64-v3": _V3,
    "x86-64-v2": _V2,
}
"""The features of each level in the x86-64 psABI, the highest first."""


def readable() -> Iterator[Path]:
    """The folders whose kernels this machine can run, the best first. They need not exist."""
    for root in cache_roots("kernels"):
        yield from (root / name for name in _folder_names())


def writable() -> Path | None:
    """The folder for newly compiled kernels."""
    for root in cache_roots("kernels"):
        with contextlib.suppress(OSError):
            folder = root / _folder_names()[0]
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    return None


def cache_roots(kind: str) -> Iterator[Path]:
    """Where to keep one kind of thing: in the cache and, if that cannot be written, in a private part of TMPDIR."""
    cache = Path(os.environ.get("LIGATE_CACHE_DIR") or platformdirs.user_cache_path("ligate"), kind)
    with contextlib.suppress(OSError):
        cache.mkdir(parents=True, exist_ok=True)
    yield cache
    if os.access(cache, os.W_OK):
        return
    with contextlib.suppress(OSError):
        temporary = Path(tempfile.gettempdir(), f"ligate-{kind}-{os.getuid()}")
        temporary.mkdir(mode=0o700, exist_ok=True)
        # Its files are run as code, so nobody else may have been able to put any there.
        status = temporary.lstat()
        if status.st_uid == os.getuid() and not status.st_mode & 0o077:
            yield temporary


@functools.cache
def _folder_names() -> list[str]:
    """That for this very processor, and then that for its x86-64 level, which `ligate compile` may have filled."""
    triple, name, features = cpu_target.target_context.codegen().magic_tuple()
    own = set(features.split(","))
    # With AVX, vectors are passed in other registers, so the two kinds of code could not call each other.
    levels = [
        (level, needed)
        for level, needed in X86_LEVELS.items()
        if own >= set(needed.split(",")) and ("+avx" in own) == ("+avx" in needed)
    ]
    versions = _FORMAT_VERSION, numba.__version__, np.__version__, sys.implementation.cache_tag
    processors = dict.fromkeys([(name, features), *levels[:1]])
    return [short_hash((versions, (triple, *processor), numba.config.BOUNDSCHECK)) for processor in processors]
