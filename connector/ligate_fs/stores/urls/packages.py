"""Files that an installed fsspec package reads, such as az:// with adlfs. Each finds its own credentials."""

import asyncio
import errno
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import fsspec

from ligate_fs import paths
from ligate_fs.counters import count
from ligate_fs.errors import InputError, LigateError, StoreError, changed, path_error, redact
from ligate_fs.stores.store import Into, Store, Stored, deliver

_VERSION_FIELDS = (
    *("etag", "generation", "version_id", "md5", "sha", "blob_id", "crc"),
    *("mtime", "modify", "modified", "last_modified", "lastmodified", "modificationtime", "updated", "created"),
)
"""Packages agree on no name for what changes with a file. Others of their fields change with every read."""

_one_at_a_time = threading.Lock()


class FsspecStore(Store):
    async def head(self, path: str) -> Stored | None:
        try:
            return (await asyncio.to_thread(_read, path, 0, 0, None))[1]
        except FileNotFoundError:
            return None

    async def get(
        self, path: str, *, start: int = 0, end: int | None = None, etag: str | None = None, into: Into = None
    ) -> tuple[bytes, Stored]:
        return deliver(*await asyncio.to_thread(_read, path, start, end, etag), into)


def _read(path: str, start: int, end: int | None, etag: str | None) -> tuple[bytes, Stored]:
    """fsspec has no way to ask for a version, so a look before and after the read pins it."""
    with _explained(path):
        filesystem, inner = fsspec.core.url_to_fs(path)
        # A blocking package, such as that for FTP, keeps one connection that threads cannot share.
        with nullcontext() if filesystem.async_impl else _one_at_a_time:
            stored = _describe(path, filesystem, inner)
            wanted = range(stored.size)[start:end]
            if etag not in (None, stored.etag):
                raise changed(paths.shown(path))
            data = filesystem.cat_file(inner, start=wanted.start, end=wanted.stop) if wanted else b""
            if len(data) != len(wanted) or (wanted and _describe(path, filesystem, inner) != stored):
                raise changed(paths.shown(path))
    count("GetObject", read=len(data))
    return data, stored


def _describe(path: str, filesystem: Any, inner: str) -> Stored:
    filesystem.invalidate_cache()
    info = {name.lower(): value for name, value in filesystem.info(inner).items()}
    if info["type"] == "directory":
        raise IsADirectoryError(errno.EISDIR, "")
    return Stored(
        path, int(info["size"]), "-".join(str(info[name]) for name in ("size", *_VERSION_FIELDS) if name in info), 0.0
    )


@contextmanager
def _explained(path: str) -> Iterator[None]:
    url = paths.shown(path)
    try:
        yield
    except LigateError:
        raise
    except (FileNotFoundError, KeyError):
        raise path_error(errno.ENOENT, url) from None
    except IsADirectoryError:
        raise path_error(errno.EISDIR, url) from None
    except (ImportError, ValueError) as error:
        raise InputError(f"{url}: fsspec cannot read this URL: {error}") from None
    except Exception as error:  # each package has errors of its own
        raise StoreError(errno.EIO, redact(f"{type(error).__name__}: {error}"), url) from None
