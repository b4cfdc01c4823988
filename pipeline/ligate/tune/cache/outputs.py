"""Files outside the store: opening one, and writing a dataset to a tool, a local file or an object."""

import contextlib
import fcntl
import glob
import os
from collections.abc import Iterator
from itertools import filterfalse

from ligate.tune.cache.stopping import is_held
from ligate.tune.cache.store import Store, discard, write_all
from ligate.tune.data.datasets import Batch, Blob, Dataset
from ligate.tune.data.streams import Stream, stream_of
from ligate_fs import paths
from ligate_fs.errors import InputError
from ligate_fs.stores.settings import StorageOptions

_FILE_LEVEL = 5
_READ_SIZE = 64 << 20  # the connector fetches it in several requests at once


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


def open_url(url: str, storage_options: StorageOptions) -> Stream:
    if "://" not in url:
        return open(url, "rb")
    import ligate_fs

    if paths.is_read_only(paths.from_url(url)):
        return stream_of(_download(url))
    source = ligate_fs.open_source(url, storage_options)
    return stream_of(source.read(at, min(at + _READ_SIZE, source.size)) for at in range(0, source.size, _READ_SIZE))


def exists(url: str, storage_options: StorageOptions) -> bool:
    if "://" not in url:
        return os.path.lexists(url)
    with contextlib.suppress(FileNotFoundError), open_url(url, storage_options):
        return True
    return False


def _download(url: str) -> Iterator[bytes]:
    """In one request, so that a server need not serve ranges."""
    import fsspec

    try:
        with fsspec.open(url, "rb", block_size=0) as file:
            yield from iter(lambda: file.read(1 << 20), b"")
    except Exception as error:  # each of fsspec's protocols has errors of its own
        raise InputError(f"cannot read {url}: {type(error).__name__}") from error


def send(store: Store, data: Dataset, descriptor: int, level: int = _FILE_LEVEL) -> None:
    for piece in pieces(store, data, level):
        if isinstance(piece, Blob):
            store.send(piece, descriptor)
        else:
            write_all(descriptor, piece)


def check_writable(url: str, storage_options: StorageOptions) -> None:
    """Fail before the work rather than after it."""
    if "://" in url:
        import ligate_fs

        ligate_fs.Job.start(url, storage_options=storage_options).finish()
    elif not is_stream(url):
        os.makedirs(folder := os.path.dirname(os.path.realpath(url)), exist_ok=True)
        if not os.access(folder, os.W_OK):
            raise InputError(f"{url}: its folder cannot be written")


def write(store: Store, data: Dataset, url: str, storage_options: StorageOptions) -> None:
    """All at once or not at all, unless `url` is `-`, a pipe or a device."""
    if "://" in url:
        from ligate.tune.cache.bucket_store import concatenate

        return concatenate(store, pieces(store, data), url, storage_options)
    if is_stream(url):
        with open(1 if url == "-" else url, "ab", buffering=0, closefd=url != "-") as stream:
            for chunk in chunks(store, data):
                write_all(stream.fileno(), chunk)
        return
    folder, name = os.path.split(os.path.realpath(url))
    stem = f"{folder}/.{name[:100]}"
    for left_by_a_kill in filterfalse(is_held, glob.glob(f"{glob.escape(stem)}.{'[0-9a-f]' * 12}.part")):
        discard(left_by_a_kill)
    temporary = f"{stem}.{os.urandom(6).hex()}.part"
    try:
        with open(temporary, "xb", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            send(store, data, file.fileno())
            os.replace(temporary, f"{folder}/{name}")
    except OSError as error:
        error.filename = url if error.filename in (None, temporary) else error.filename
        raise
    finally:
        discard(temporary)


def write_indexed_vcf(store: Store, data: Dataset, url: str, storage_options: StorageOptions) -> None:
    """The built-in caller's output, as `ligate call` would write it under this name."""
    import ligate_sink

    assert data.header is not None

    def lines(batch: Batch) -> list[str]:
        return store.read(batch.body).decode().splitlines()

    header = store.read(data.header).decode()
    ligate_sink.write_vcf(data.batches, url, header, produce=lines, storage_options=storage_options)


def is_stream(path: str) -> bool:
    is_special = os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))
    return is_special or path == "-" or path.startswith(("/dev/std", "/dev/fd/"))
