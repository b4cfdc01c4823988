"""Large files that a machine makes or downloads once, and keeps in ligate's cache."""

import contextlib
import fcntl
import json
import logging
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import blake3

from ligate.runtime.fingerprints import fingerprint
from ligate_fs import Source, open_source, paths
from ligate_fs.errors import LigateError
from ligate_fs.objects.streams import InputStream
from ligate_sink.jit.folders import cache_roots

log = logging.getLogger(__name__)

PREFIX = "index"

_VERSION = 1
_CHECKSUMS = "checksums.json"
_COPIED_AT_ONCE = 8 << 20


def cached_folder(name: str, fill: Callable[[Path], object], *, verify: bool = True) -> Path:
    """The folder that `fill` wrote its files into, now or earlier. With `verify`, damaged files are made again."""
    name, roots = f"{name}.v{_VERSION}", list(cache_roots("indexes"))
    for root in roots:
        if _is_sound(root / name, verify):
            return root / name
    if not (writable := [root for root in roots if os.access(root, os.W_OK)]):
        raise LigateError(f"the index cannot be kept in {roots[0]}: set LIGATE_CACHE_DIR to a folder you can write")
    folder = writable[0] / name
    with locked(folder.with_name(f"{name}.lock")):
        if not _is_sound(folder, verify):  # Unless another process has just made it.
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            try:
                fill(folder)
                (folder / _CHECKSUMS).write_text(json.dumps(_checksums(folder)))
            except BaseException:
                shutil.rmtree(folder, ignore_errors=True)
                raise
    return folder


def local_prefix(prefix: str, files: Mapping[str, Source], *, verify: bool = True) -> str:
    """Where this machine has the files that are `prefix` and an ending. `files` are by ending."""
    if paths.is_local(prefix):
        return prefix

    def download(folder: Path) -> None:
        log.info("downloading the index %s", paths.shown(prefix))
        for ending, source in files.items():
            with Path(folder, PREFIX + ending).open("wb") as copy:
                shutil.copyfileobj(InputStream(source), copy, _COPIED_AT_ONCE)

    return str(cached_folder(f"download-{fingerprint(dict(files))}", download, verify=verify) / PREFIX)


def checksum(source: Source) -> str:
    digest, stream = blake3.blake3(), InputStream(source)
    while piece := stream.read(_COPIED_AT_ONCE):
        digest.update(piece)
    return digest.hexdigest(12)


@contextlib.contextmanager
def locked(file: Path) -> Iterator[None]:
    """Wait for any other holder. The system frees the lock however a process ends."""
    with file.open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _is_sound(folder: Path, verify: bool) -> bool:
    """The checksums are written last, so a folder that has them was finished."""
    try:
        stated = json.loads((folder / _CHECKSUMS).read_bytes())
        return not verify or bool(stated == _checksums(folder))
    except (OSError, ValueError):
        return False


def _checksums(folder: Path) -> dict[str, str]:
    files = (file for file in sorted(folder.iterdir()) if file.name != _CHECKSUMS)
    return {file.name: checksum(open_source(file)) for file in files}
