"""libdeflate's C interface, as exported by the `deflate` package.

The package's Python functions allocate a new buffer for each call. The C functions fill the caller's, and ctypes
releases the GIL around them.
"""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import c_int, c_size_t, c_uint32, c_void_p
from typing import Any

from deflate import _deflate

_library = ctypes.CDLL(_deflate.__file__)


def _declare(name: str, result: Any, *arguments: Any) -> Any:
    function = getattr(_library, f"libdeflate_{name}")
    function.restype, function.argtypes = result, arguments
    return function


crc32 = _declare("crc32", c_uint32, c_uint32, c_void_p, c_size_t)
deflate_compress = _declare("deflate_compress", c_size_t, c_void_p, c_void_p, c_size_t, c_void_p, c_size_t)
gzip_decompress = _declare("gzip_decompress", c_int, c_void_p, c_void_p, c_size_t, c_void_p, c_size_t, c_void_p)
_new = {
    "compressor": _declare("alloc_compressor", c_void_p, c_int),
    "decompressor": _declare("alloc_decompressor", c_void_p),
}
_free = {kind: _declare(f"free_{kind}", None, c_void_p) for kind in _new}


@contextmanager
def state(kind: str, *level: int) -> Iterator[int]:
    """A "compressor" at a level or a "decompressor", for one thread."""
    pointer = _new[kind](*level)
    if not pointer:
        raise MemoryError(f"libdeflate could not make a {kind}")
    try:
        yield pointer
    finally:
        _free[kind](pointer)
