"""What a run did and what it used: the data behind the summary and the report. Times are seconds since 1970."""

import contextlib
import os
import resource
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import ligate_fs

R = TypeVar("R")

_SAMPLE_SECONDS = 0.25
_MAX_SAMPLES = 2000
_STATUS = Path("/proc/self/status")

_helper_seconds = 0.0


@dataclass(frozen=True)
class Usage:
    """One process's use over a stretch of time. `peak_memory` is its highest so far, in bytes."""

    process: str
    start: float
    end: float
    cpu_seconds: float
    peak_memory: int
    traffic: "ligate_fs.Traffic"


@dataclass
class Stage:
    """`exchanged_bytes` went between workers by a shuffle; what they exchange through the store is in `traffic`."""

    name: str
    start: float
    end: float = 0.0
    tasks: list[Usage] = field(default_factory=list)
    resumed_tasks: int = 0
    exchanged_bytes: int = 0

    @property
    def seconds(self) -> float:
        return self.end - self.start

    @property
    def cpu_seconds(self) -> float:
        return sum(task.cpu_seconds for task in self.tasks)

    @property
    def traffic(self) -> "ligate_fs.Traffic":
        return sum((task.traffic for task in self.tasks), ligate_fs.Traffic())


@dataclass(frozen=True)
class ResourceSample:
    """CPU and memory are those of the driver and its children; disk and network, the whole driver machine's."""

    time: float
    busy_cores: float
    memory: int
    disk_bytes_per_second: float
    network_bytes_per_second: float


class Meter:
    """Measures this process from now on."""

    def __init__(self) -> None:
        self._start, self._cpu, self._traffic = time.time(), _cpu_seconds(), ligate_fs.traffic()

    def read(self) -> Usage:
        return Usage(
            f"{socket.gethostname()}:{os.getpid()}",
            self._start,
            time.time(),
            _cpu_seconds() - self._cpu,
            _peak_memory(),
            ligate_fs.traffic() - self._traffic,
        )


def add_helper_cpu(seconds: float) -> None:
    """Count the time of a helper process that goes on running, which the system does not count for this one yet."""
    global _helper_seconds
    _helper_seconds += seconds


def _cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime + _helper_seconds


def _peak_memory() -> int:
    # On Linux, getrusage starts at the parent's peak, which on Spark is a JVM's. Other systems and gVisor lack VmHWM.
    if _STATUS.exists() and (peak := _STATUS.read_text().partition("VmHWM:")[2]):
        return int(peak.split()[0]) << 10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << (0 if sys.platform == "darwin" else 10)


def measured(function: Callable[[], R]) -> tuple[R, Usage]:
    meter = Meter()
    return function(), meter.read()


@contextlib.contextmanager
def sampling(samples: list[ResourceSample]) -> Iterator[None]:
    """Append to `samples` while the block runs; a long run is sampled ever more coarsely."""
    done = threading.Event()
    thread = threading.Thread(target=_sample, args=(samples, done), daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _sample(samples: list[ResourceSample], done: threading.Event) -> None:
    import psutil

    driver = psutil.Process()
    cpu_by_process: dict[int, float] = {}

    def totals() -> tuple[tuple[float, float, int, int], int]:
        memory = 0
        for process in [driver, *driver.children(recursive=True)]:
            with contextlib.suppress(psutil.Error):  # it may end at any moment
                cpu_by_process[process.pid] = sum(process.cpu_times()[:2])
                memory += process.memory_info().rss
        disk, network = psutil.disk_io_counters(), psutil.net_io_counters()
        disk_bytes = disk.read_bytes + disk.write_bytes if disk else 0
        network_bytes = network.bytes_recv + network.bytes_sent if network else 0
        return (time.time(), sum(cpu_by_process.values()), disk_bytes, network_bytes), memory

    pause = _SAMPLE_SECONDS
    before, _ = totals()
    while not done.wait(pause):
        now, memory = totals()
        seconds, cpu, disk, network = (new - old for new, old in zip(now, before))
        samples.append(ResourceSample(now[0], cpu / seconds, memory, disk / seconds, network / seconds))
        before = now
        if len(samples) == _MAX_SAMPLES:
            del samples[::2]
            pause *= 2
