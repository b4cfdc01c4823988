"""What this process has moved: the evidence that a driver handles no records."""

import os
import threading
from collections import Counter
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Traffic:
    """Bytes read and written by this process, bytes that the store copied for it, and requests by S3 operation."""

    bytes_read: int = 0
    bytes_written: int = 0
    bytes_copied: int = 0
    requests: Counter[str] = field(default_factory=Counter)

    def __add__(self, other: "Traffic") -> "Traffic":
        return Traffic(
            self.bytes_read + other.bytes_read,
            self.bytes_written + other.bytes_written,
            self.bytes_copied + other.bytes_copied,
            self.requests + other.requests,
        )

    def __sub__(self, other: "Traffic") -> "Traffic":
        return Traffic(
            self.bytes_read - other.bytes_read,
            self.bytes_written - other.bytes_written,
            self.bytes_copied - other.bytes_copied,
            self.requests - other.requests,
        )


_lock = threading.Lock()
_bytes = [0, 0, 0]
_requests: Counter[str] = Counter()
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def count(operation: str = "", *, read: int = 0, written: int = 0, copied: int = 0) -> None:
    with _lock:
        _bytes[0] += read
        _bytes[1] += written
        _bytes[2] += copied
        if operation:
            _requests[operation] += 1


def traffic() -> Traffic:
    """This process's totals so far. Subtract two snapshots to measure what lies between them."""
    with _lock:
        return Traffic(_bytes[0], _bytes[1], _bytes[2], _requests.copy())
