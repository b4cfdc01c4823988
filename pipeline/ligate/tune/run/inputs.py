"""The pipeline's input, read once: cut into batches, counted, indexed and hashed. Then it is known by its stamp."""

import contextlib
import os
import stat
from collections.abc import Callable, Iterator

from ligate.tune.cache.fingerprints import Fingerprints, has_aged, is_object, signature_of
from ligate.tune.cache.history import History
from ligate.tune.cache.local_store import LocalStore
from ligate.tune.cache.outputs import open_url
from ligate.tune.cache.store import Store
from ligate.tune.config.pipeline_file import Pipeline
from ligate.tune.data import streams
from ligate.tune.data.batching import Rules, cut
from ligate.tune.data.datasets import Blob, Dataset, blob_of, blobs_of, key_of
from ligate.tune.data.formats import FORMATS, Malformed
from ligate_fs import paths
from ligate_fs.errors import InputError

_OTHER_COMPRESSION = {b"BZh91AY": "bzip2", b"\xfd7zXZ": "xz", b"\x28\xb5\x2f\xfd": "zstd", b"PK\3\4": "zip"}
_BGZF_START = b"\x1f\x8b\x08\x04"


class Input:
    def __init__(
        self, pipeline: Pipeline, store: Store, history: History, files: Fingerprints, tick: Callable[[int], None]
    ) -> None:
        """`tick` is told how many bytes have been read, and may raise to stop the reading."""
        self._pipeline, self._store, self._history, self._files, self._tick = pipeline, store, history, files, tick
        self._urls = list(map(pipeline.locate, pipeline.inputs))
        self.name = " and ".join(map(paths.shown, pipeline.inputs))
        self._statuses = [None if "://" in url else os.stat(url) for url in self._urls]
        self._data: Dataset | None = None
        self._key = key_of(self._urls, pipeline.format, pipeline.header, pipeline.batch_size, store.url)
        stamps = list(map(self._stamp, self._urls, self._statuses))
        self._signature = None if None in stamps else key_of(stamps)
        self._known: str | None = self._signature and history.recall(self._key, self._signature)

    def digest(self) -> str:
        """Stands for the content. It costs one look-up if the input has been read before."""
        if self._pipeline.samples_regions:
            return self._files.of(self._urls[0])
        return self._known or _digest_of(self.dataset())

    def in_place(self) -> Dataset:
        """For the germline stages, which read by ranges."""
        return Dataset(self._pipeline.format, (), (self._urls[0], self.digest()))

    def dataset(self) -> Dataset:
        if self._data is None:
            self._data = self._recall() or self._read()
        return self._data

    def _stamp(self, url: str, status: os.stat_result | None) -> str | None:
        if status is None:
            return self._files.of(url) if is_object(url) else None
        return signature_of(status) if stat.S_ISREG(status.st_mode) and has_aged(status) else None

    def _recall(self) -> Dataset | None:
        if not (record := self._known and self._store.record(f"steps/input-{self._key}-{self._known}")):
            return None
        data = Dataset.load(record["data"])
        if record["lent"]:
            self._lend(data)
        return data if self._store.has(blobs_of(data.batches)) else None

    def _read(self) -> Dataset:
        pipeline, store, total = self._pipeline, self._store, 0
        kind = FORMATS["bytes" if pipeline.format == "bam" else pipeline.format]
        index = None if kind.name == "bytes" else store.put
        rules = Rules(kind, pipeline.batch_size, header_lines=pipeline.header, strict=bool(index), index=index)

        def keep(view: bytes | memoryview) -> Blob:
            nonlocal total
            self._tick(total := total + len(view))
            return blob_of(view) if lent else store.put(view)

        try:
            with self._opened() as (stream, as_stored):
                lent = as_stored and isinstance(store, LocalStore) and os.path.isfile(self._urls[0])
                data = Dataset(pipeline.format, tuple(cut(stream, rules, keep)))
        except Malformed as error:
            raise self._malformed(*error.args) from None
        for url, before in zip(self._urls, self._statuses):
            if before and stat.S_ISREG(before.st_mode) and signature_of(os.stat(url)) != signature_of(before):
                raise InputError(f"{url} changed while it was being read")
        if lent:
            self._lend(data)
        if self._signature:
            store.put_record(f"steps/input-{self._key}-{_digest_of(data)}", {"data": data, "lent": lent})
            self._history.remember(self._key, _digest_of(data), self._signature)
        return data

    def _lend(self, data: Dataset) -> None:
        if isinstance(self._store, LocalStore) and (status := self._statuses[0]):
            self._store.borrow(self._urls[0], status, data.content)

    @contextlib.contextmanager
    def _opened(self) -> Iterator[tuple[streams.Stream, bool]]:
        """The content, and whether that is the bytes as they are stored."""
        with contextlib.ExitStack() as stack:
            files = [stack.enter_context(open_url(url, self._files.storage_options)) for url in self._urls]
            first, *mates = map(self._content, self._urls, files)
            stream = streams.stream_of(streams.interleave(first, *mates)) if mates else first
            yield stream, stream is files[0]

    def _content(self, url: str, file: streams.Stream) -> streams.Stream:
        head, kind = file.peek(18)[:18], self._pipeline.format
        if kind == "bytes":
            return file
        if head.startswith(_BGZF_START) and head[12:14] == b"BC" and (is_object(url) or os.path.isfile(url)):
            import ligate_fs
            from ligate_sink.reading.blocks import require_eof_marker

            require_eof_marker(ligate_fs.open_source(url, self._files.storage_options))
        if kind == "bam" and not streams.is_gzip(file):
            raise InputError(f"{url} is not BAM; if it is SAM, name it .sam or set format")
        for magic, name in _OTHER_COMPRESSION.items():
            if head.startswith(magic):
                raise InputError(f"{url} is compressed with {name}; only gzip is read")
        return file if kind == "bam" else streams.inflated(file)

    def _malformed(self, offset: int, reason: str) -> InputError:
        place = ""
        if offset >= 0 and all(status is None or stat.S_ISREG(status.st_mode) for status in self._statuses):
            with self._opened() as (stream, _):
                lines = sum(stream.read(min(offset - at, 1 << 20)).count(b"\n") for at in range(0, offset, 1 << 20))
            place = f", pair {lines // 8 + 1}" if len(self._urls) == 2 else f", line {lines + 1}"
        return InputError(f"{self.name}{place}: not valid as {self._pipeline.format}: {reason}")


def _digest_of(data: Dataset) -> str:
    return key_of(data.format, data.digest, data.header)
