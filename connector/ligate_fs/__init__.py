"""An object-store filesystem with concat and safe commits. Names are imported on first use, for a quick start."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ligate_fs.batches import find_sources as find_sources
    from ligate_fs.batches import list_sources as list_sources
    from ligate_fs.batches import remove_files as remove_files
    from ligate_fs.counters import Traffic as Traffic
    from ligate_fs.counters import traffic as traffic
    from ligate_fs.filesystem import LigateFileSystem as LigateFileSystem
    from ligate_fs.filesystem import register as register
    from ligate_fs.filesystem import resolve as resolve
    from ligate_fs.hadoop import HadoopFileSystem as HadoopFileSystem
    from ligate_fs.job import Job as Job
    from ligate_fs.job import write_bytes as write_bytes
    from ligate_fs.job_join import Join as Join
    from ligate_fs.pieces import Piece as Piece
    from ligate_fs.sources import Source as Source
    from ligate_fs.sources import open_source as open_source
    from ligate_fs.sources import open_sources as open_sources
    from ligate_fs.spark import spark_conf as spark_conf

_HOMES = {
    "HadoopFileSystem": "hadoop",
    "Job": "job",
    "Join": "job_join",
    "LigateFileSystem": "filesystem",
    "Piece": "pieces",
    "Source": "sources",
    "Traffic": "counters",
    "find_sources": "batches",
    "list_sources": "batches",
    "open_source": "sources",
    "open_sources": "sources",
    "register": "filesystem",
    "remove_files": "batches",
    "resolve": "filesystem",
    "spark_conf": "spark",
    "traffic": "counters",
    "write_bytes": "job",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ligate_fs' has no attribute {name!r}")
    return getattr(importlib.import_module(f"ligate_fs.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
