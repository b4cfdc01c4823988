"""A dataset as one stream of bytes again: for a tool, a local file or an object."""

import os
import stat
from collections.abc import Iterator
from typing import Any

from ligate.tune.cache.store import Store, discard, write_all
from ligate.tune.data.datasets import Blob, Dataset, Part
from ligate_fs.errors import InputError

_FILE_LEVEL = 5


def pieces(store: Store, data: Dataset, level: int = _FILE_LEVEL) -> Iterator[Blob | bytes]:
    if not data.inflated:
        yield from data.content
        return
    from ligate_sink.formats import bgzf

    for blob in data.content:
        yield bgzf.deflate(store.read(blob), level)[0].tobytes()
    yield bgzf.EOF_BLOCK


def chunks(store: Store, data: Dataset) -> Iterator[bytes]:
    return (store.read(piece) if isinstance(piece, Blob) else piece for piece in pieces(store, data))


def send(store: Store, data: Dataset, descriptor: int, level: int = _FILE_LEVEL) -> None:
    for piece in pieces(store, data, level):
        if isinstance(piece, Blob):
            store.send(piece, descriptor)
        else:
            write_all(descriptor, piece)


def check_writable(url: str, storage_options: dict[str, Any] | None) -> None:
    """Fail before the work rather than after it."""
    if "://" in url:
        import ligate_fs

        ligate_fs.Job.start(url, storage_options=storage_options).finish()
    elif os.path.isdir(url):
        raise InputError(f"{url} is a folder: the output needs a file's name")
    elif url != "-" and not _is_stream(url):
        os.makedirs(folder := os.path.dirname(os.path.realpath(url)), exist_ok=True)
        if not os.access(folder, os.W_OK):
            raise InputError(f"{url}: its folder cannot be written")


def write(store: Store, data: Dataset, url: str, storage_options: dict[str, Any] | None) -> None:
    """All at once or not at all, unless `url` is `-`, a pipe or a device."""
    if "://" in url:
        from ligate.tune.cache.bucket_store import assemble

        return assemble(store, pieces(store, data), url, storage_options)
    if url == "-" or _is_stream(url):
        with open(1 if url == "-" else url, "ab", buffering=0, closefd=url != "-") as stream:
            for chunk in chunks(store, data):
                write_all(stream.fileno(), chunk)
        return
    folder, name = os.path.split(os.path.realpath(url))
    temporary = f"{folder}/.{name[:100]}.{os.urandom(6).hex()}.part"
    try:
        with open(temporary, "xb", buffering=0) as file:
            send(store, data, file.fileno())
        os.replace(temporary, f"{folder}/{name}")
    except OSError as error:
        error.filename = url if error.filename in (None, temporary) else error.filename
        raise
    finally:
        discard(temporary)


def write_indexed_vcf(store: Store, data: Dataset, url: str, storage_options: dict[str, Any] | None) -> None:
    """The built-in caller's output, as `ligate call` would write it under this name."""
    import ligate_sink

    assert data.header is not None

    def lines(part: Part) -> list[str]:
        return store.read(part.body).decode().splitlines()

    header = store.read(data.header).decode()
    ligate_sink.write_vcf(data.parts, url, header, produce=lines, storage_options=storage_options)


def _is_stream(path: str) -> bool:
    return path.startswith(("/dev/std", "/dev/fd/")) or (
        os.path.exists(path) and not stat.S_ISREG(os.stat(path).st_mode)
    )
