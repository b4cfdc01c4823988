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


def readable() -> Iterator[Path]:
    """The folders whose kernels this machine can run, the best first. They need not exist."""
    for root in cache_roots("kernels"):
        yield root / _toolchain()


def writable() -> Path | None:
    """The folder for newly compiled kernels."""
    for root in cache_roots("kernels"):
        with contextlib.suppress(OSError):
            folder = root / _toolchain()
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
def _toolchain() -> str:
    processor = cpu_target.target_context.codegen().magic_tuple()
    versions = _FORMAT_VERSION, numba.__version__, np.__version__, sys.implementation.cache_tag
    return short_hash((versions, processor, numba.config.BOUNDSCHECK))
