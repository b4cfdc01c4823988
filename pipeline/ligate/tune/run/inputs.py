"""The pipeline's input, read once: cut into parts, counted, indexed and hashed. After that it is known by its stamp."""

import contextlib
import io
import os
import stat
from collections.abc import Callable, Iterator
from typing import Any

from ligate.tune.cache.fingerprints import STORE_SCHEMES, Fingerprints, Memory, is_settled, signature_of
from ligate.tune.cache.local_store import LocalStore
from ligate.tune.cache.store import Store
from ligate.tune.config.pipeline_file import Pipeline, locate
from ligate.tune.data import streams
from ligate.tune.data.batching import Rules, cut
from ligate.tune.data.datasets import Blob, Dataset, blobs_of, key_of
from ligate.tune.data.formats import FORMATS, GZIP_MAGIC, Malformed
from ligate_fs.errors import InputError

_OTHER_COMPRESSION = {b"BZh91AY": "bzip2", b"\xfd7zXZ": "xz", b"\x28\xb5\x2f\xfd": "zstd", b"PK\3\4": "zip"}
_BGZF_START = b"\x1f\x8b\x08\x04"


class Input:
    def __init__(
        self,
        pipeline: Pipeline,
        folder: str,
        store: Store,
        memory: Memory,
        fingerprints: Fingerprints,
        tick: Callable[[int], None],
    ) -> None:
        """`tick` is told how many bytes have been read, and may raise to stop the reading."""
        self.urls = [locate(name, folder) for name in pipeline.inputs]
        self._pipeline, self._store, self._memory, self._fingerprints, self._tick = (
            pipeline,
            store,
            memory,
            fingerprints,
            tick,
        )
        self._name = " and ".join(pipeline.inputs)
        self._statuses = [None if "://" in url else os.stat(url) for url in self.urls]
        self._data: Dataset | None = None
        self._place = key_of(self.urls, pipeline.format, pipeline.header, pipeline.batch_size, store.url)
        stamps = list(map(self._stamp, self.urls, self._statuses))
        self._signature = None if None in stamps else key_of(stamps)

    def digest(self) -> str:
        """Stands for the content. It costs one look-up if the input has been read before."""
        if self._pipeline.samples_regions:
            return self._fingerprints.of(self.urls[0])
        known = self._signature and self._memory.recall(self._place, self._signature)
        return known or _digest_of(self.dataset())

    def in_place(self) -> Dataset:
        """For the germline stages, which read by ranges."""
        return Dataset(self._pipeline.format, (), (self.urls[0], self.digest()))

    def dataset(self) -> Dataset:
        if self._data is None:
            self._data = self._recall() or self._read()
        return self._data

    def _stamp(self, url: str, status: os.stat_result | None) -> str | None:
        if status is None:
            return self._fingerprints.of(url) if url.startswith(STORE_SCHEMES) else None
        return signature_of(status) if stat.S_ISREG(status.st_mode) and is_settled(status) else None

    def _recall(self) -> Dataset | None:
        known = self._signature and self._memory.recall(self._place, self._signature)
        if not (record := known and self._store.record(f"steps/input-{self._place}-{known}")):
            return None
        data = Dataset.load(record["data"])
        if record["lent"]:
            self._lend(data)
        return data if self._store.has_all(blobs_of(data.parts)) else None

    def _read(self) -> Dataset:
        pipeline, store, status = self._pipeline, self._store, self._statuses[0]
        kind = FORMATS["bytes" if pipeline.format == "bam" else pipeline.format]
        total = 0

        def keep(view: memoryview, blob: Blob) -> Blob:
            nonlocal total
            self._tick(total := total + blob.size)
            return blob if lent else store.put(view, blob)

        try:
            with self._opened() as (read, as_stored):
                lent = as_stored and isinstance(store, LocalStore) and bool(status and stat.S_ISREG(status.st_mode))
                has_records = kind.name != "bytes"
                rules = Rules(
                    kind,
                    pipeline.batch_size,
                    True,
                    pipeline.header,
                    strict=has_records,
                    index=store.put if has_records else None,
                )
                data = Dataset(pipeline.format, tuple(cut(read, rules, keep)))
        except Malformed as error:
            raise self._malformed(*error.args) from None
        except streams.DamagedGzip as error:
            raise InputError(f"{self._name} is truncated or damaged: {error}") from None
        for url, before in zip(self.urls, self._statuses):
            if before and stat.S_ISREG(before.st_mode) and signature_of(os.stat(url)) != signature_of(before):
                raise InputError(f"{url} changed while it was being read")
        if lent:
            self._lend(data)
        if self._signature:
            store.put_record(f"steps/input-{self._place}-{_digest_of(data)}", {"data": data, "lent": lent})
            self._memory.remember(self._place, self._signature, _digest_of(data))
        return data

    def _lend(self, data: Dataset) -> None:
        if isinstance(self._store, LocalStore) and (status := self._statuses[0]):
            self._store.borrow(self.urls[0], status, data.content)

    @contextlib.contextmanager
    def _opened(self) -> Iterator[tuple[streams.ReadInto, bool]]:
        """The content, and whether that is the bytes as they are stored."""
        with contextlib.ExitStack() as stack:
            files = [stack.enter_context(_open(url, self._fingerprints.storage_options)) for url in self.urls]
            readers = [self._content(url, file) for url, file in zip(self.urls, files)]
            if len(files) == 1:
                yield readers[0], readers[0] == files[0].readinto
            else:
                yield streams.reader_of(streams.interleave(*map(streams.buffered, readers))), False

    def _content(self, url: str, file: "io.BufferedReader") -> streams.ReadInto:
        head, kind = file.peek(18)[:18], self._pipeline.format
        if kind == "bytes":
            return file.readinto
        if (
            head.startswith(_BGZF_START)
            and head[12:14] == b"BC"
            and (url.startswith(STORE_SCHEMES) or os.path.isfile(url))
        ):
            import ligate_fs
            from ligate_sink.formats import bgzf

            bgzf.require_end_block(ligate_fs.open_source(url, self._fingerprints.storage_options))
        if kind == "bam" and not head.startswith(GZIP_MAGIC):
            raise InputError(f"{url} is not BAM; if it is SAM, name it .sam or set format")
        for magic, name in _OTHER_COMPRESSION.items():
            if head.startswith(magic):
                raise InputError(f"{url} is compressed with {name}; only gzip is read")
        return streams.inflating(file) if head.startswith(GZIP_MAGIC) and kind != "bam" else file.readinto

    def _malformed(self, offset: int, reason: str) -> InputError:
        place = ""
        if offset >= 0 and all(status is None or stat.S_ISREG(status.st_mode) for status in self._statuses):
            with self._opened() as (read, _):
                stream = streams.buffered(read)
                lines = sum(stream.read(min(offset - at, 1 << 20)).count(b"\n") for at in range(0, offset, 1 << 20))
            place = f", pair {lines // 8 + 1}" if len(self.urls) == 2 else f", line {lines + 1}"
        return InputError(f"{self._name}{place}: not valid as {self._pipeline.format}: {reason}")


def _digest_of(data: Dataset) -> str:
    return key_of(data.format, data.digest, data.header)


def _open(url: str, storage_options: dict[str, Any] | None) -> Any:
    if "://" not in url:
        return open(url, "rb")
    if url.startswith(STORE_SCHEMES):
        return streams.buffered(streams.object_reader(url, storage_options))
    return streams.buffered(streams.reader_of(_download(url)))


def _download(url: str) -> Iterator[bytes]:
    import fsspec

    try:
        with fsspec.open(url, "rb", block_size=0) as file:
            while chunk := file.read(1 << 20):
                yield chunk
    except Exception as error:  # each of fsspec's protocols has errors of its own
        raise InputError(f"cannot read {url.partition('?')[0]}: {type(error).__name__}") from error
