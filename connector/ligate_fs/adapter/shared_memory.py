"""Memory that the JVM maps too, so that large reads reach their caller without crossing the pipe."""

import ctypes
import mmap
import os
import secrets
import weakref

from ligate_fs.objects.pieces import READ_CHUNK

_SLOT_BYTES, _SLOTS = READ_CHUNK, 16
_SMALLEST = 1 << 20


class SharedMemory:
    """It has no name in any file system, ends with the two processes, and costs only the pages that have been used."""

    def __init__(self) -> None:
        self._offered: list[int] = []
        self._free: list[int] = []

    def offer(self) -> tuple[str, int] | None:
        """The file to map, which only Linux has, and the number that it starts with.

        The JVM checks the number: if this process has a container of its own, the path leads to some other file.
        """
        try:
            descriptor = os.memfd_create("ligate")
            os.ftruncate(descriptor, _SLOTS * _SLOT_BYTES)
            self._map = mmap.mmap(descriptor, 0)
        except (AttributeError, OSError):
            return None
        self._offered = [slot * _SLOT_BYTES for slot in reversed(range(_SLOTS))]
        stamp = secrets.randbits(63)
        self._map[:8] = stamp.to_bytes(8)
        return f"/proc/{os.getpid()}/fd/{descriptor}", stamp

    def start(self) -> None:
        """The JVM has mapped it."""
        self._free += self._offered
        self._offered = []

    def take(self, size: int) -> memoryview | None:
        """Memory that is free again once the last view of it is gone, or None if the pipe must do."""
        if not (_SMALLEST <= size <= _SLOT_BYTES and self._free):
            return None
        offset = self._free.pop()
        slot = (ctypes.c_char * _SLOT_BYTES).from_buffer(self._map, offset)
        weakref.finalize(slot, self._free.append, offset)
        return memoryview(slot).cast("B")[:size]

    def offset_of(self, data: bytes | memoryview) -> int | None:
        """Where the data lies, if it came from `take`."""
        is_shared = isinstance(data, memoryview) and isinstance(data.obj, ctypes.Array) and len(data) > 0
        return _address(data) - _address(self._map) if is_shared else None


def _address(memory: mmap.mmap | bytes | memoryview) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(memory))


shared = SharedMemory()
