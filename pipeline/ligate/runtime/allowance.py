"""How much of this machine the job may use, by its container's or its scheduler's limits."""

import contextlib
import ctypes
import os
import sys
from collections.abc import Iterator
from pathlib import Path

WORKER_BYTES = 2 * 10**9

_CGROUPS = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")
_SHARES_A_CORE = 1024
_UNSET_WEIGHT = 100
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def default_workers() -> int:
    return max(1, min(allowed_cores(), allowed_memory() // WORKER_BYTES))


def allowed_cores() -> int:
    import loky

    limits = [loky.cpu_count()]  # It knows of affinity and CPU quotas.
    limits += _variable("SLURM_CPUS_PER_TASK")
    # AWS Batch and Kubernetes state a container's cores as shares. In cgroup v2 they become a weight from 1 to 10,000.
    weights = [weight for weight in _number(_CGROUPS / "cpu.weight") if weight != _UNSET_WEIGHT]
    shares = [2 + (weight - 1) * 262_142 // 9999 for weight in weights]
    shares += [share for share in _number(_CGROUPS / "cpu/cpu.shares") if share != _SHARES_A_CORE]
    # A container that asked for nothing gets the least share, which is no limit.
    limits += [max(1, round(share / _SHARES_A_CORE)) for share in shares if share > 2]
    return int(min(limits))


def allowed_memory() -> int:
    """In bytes."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits += [megabytes << 20 for megabytes in _variable("SLURM_MEM_PER_NODE")]
    limits += [
        each * cores << 20 for each in _variable("SLURM_MEM_PER_CPU") for cores in _variable("SLURM_CPUS_ON_NODE")
    ]
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else ():
        _, controllers, group = line.split(":", 2)
        for folder in (Path(group.lstrip("/")), *Path(group.lstrip("/")).parents):
            if not controllers:
                limits += _number(_CGROUPS / folder / "memory.max")
            elif "memory" in controllers.split(","):
                limits += _number(_CGROUPS / "memory" / folder / "memory.limit_in_bytes")
    return min(limits)


def keep_freed_memory() -> None:
    """For processes of our own. glibc returns each batch's memory to the system, and page faults then take a fifth."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 256 << 20)
        mallopt(_M_ARENA_MAX, 1)


def _variable(name: str) -> list[int]:
    value = os.environ.get(name, "")
    return [int(value)] if value.isdecimal() and int(value) else []


def _number(file: Path) -> Iterator[int]:
    with contextlib.suppress(OSError, ValueError):  # There is no such limit, or it reads "max".
        yield int(file.read_text())
