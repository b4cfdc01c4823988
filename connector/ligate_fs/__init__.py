"""An object-store filesystem with concat and safe commits. Names are imported on first use, for a quick start."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ligate_fs.adapter.spark_conf import spark_conf as spark_conf
    from ligate_fs.counters import Traffic as Traffic
    from ligate_fs.counters import traffic as traffic
    from ligate_fs.fsspec_api.filesystem import LigateFileSystem as LigateFileSystem
    from ligate_fs.fsspec_api.filesystem import register as register
    from ligate_fs.fsspec_api.filesystem import resolve as resolve
    from ligate_fs.hadoop.filesystem import HadoopFileSystem as HadoopFileSystem
    from ligate_fs.jobs.job import Job as Job
    from ligate_fs.jobs.job import write_bytes as write_bytes
    from ligate_fs.jobs.join import Join as Join
    from ligate_fs.objects.pieces import Piece as Piece
    from ligate_fs.objects.sources import Source as Source
    from ligate_fs.objects.sources import open_source as open_source
    from ligate_fs.objects.sources import open_sources as open_sources
    from ligate_fs.operations.batches import find_sources as find_sources
    from ligate_fs.operations.batches import list_sources as list_sources
    from ligate_fs.operations.batches import remove_files as remove_files

_HOMES = {
    "HadoopFileSystem": "hadoop.filesystem",
    "Job": "jobs.job",
    "Join": "jobs.join",
    "LigateFileSystem": "fsspec_api.filesystem",
    "Piece": "objects.pieces",
    "Source": "objects.sources",
    "Traffic": "counters",
    "find_sources": "operations.batches",
    "list_sources": "operations.batches",
    "open_source": "objects.sources",
    "open_sources": "objects.sources",
    "register": "fsspec_api.filesystem",
    "remove_files": "operations.batches",
    "resolve": "fsspec_api.filesystem",
    "spark_conf": "adapter.spark_conf",
    "traffic": "counters",
    "write_bytes": "jobs.job",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ligate_fs' has no attribute {name!r}")
    return getattr(importlib.import_module(f"ligate_fs.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
