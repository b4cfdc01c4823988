"""Any dataset as records, and the records in which two datasets differ."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

from ligate.tune.cache import outputs
from ligate.tune.config.pipeline_file import BATCH_SIZE, Pipeline
from ligate.tune.data import streams
from ligate.tune.data.batching import Cutter, Rules
from ligate.tune.data.datasets import Dataset
from ligate.tune.data.formats import FORMATS, Format, Malformed, announced, split_records
from ligate.tune.project import Project

SHOWN_NAMES = 200
_SHOWN_BYTES = 2000
_FIRST_BYTES = {"fasta": b">", "fastq": b"@", "pairs": b"@"}


class Reader:
    """Compressed data is inflated. What is not in its format is read as lines, and binary data as nothing."""

    def __init__(self, project: Project, pipeline: Pipeline, data: Dataset) -> None:
        self._project, self._pipeline, self.data, self.kind = project, pipeline, data, data.kind
        self.store = project.store
        self.is_batched = data.splittable and data.format != "bytes"
        self.header = project.store.read(data.header) if data.header else b""
        if not self.is_batched:
            with self._open() as stream:
                self.kind = self._kind_of(stream.peek(64))

    def batches(self) -> Iterator[bytes]:
        """Whole records, without the header."""
        if self.is_batched:
            yield from (self.store.read(batch.body) for batch in self.data.filled)
            return
        with self._open() as stream, Cutter(stream, Rules(self.kind, BATCH_SIZE)) as cutter:
            self.header = cutter.header()
            yield from (bytes(cutter.data[:end]) for end in cutter.ends())

    def split(self, batch: bytes) -> list[bytes]:
        try:
            return split_records(self.kind, batch)
        except Malformed:
            return []

    def __iter__(self) -> Iterator[bytes]:
        return itertools.chain.from_iterable(map(self.split, self.batches()))

    def show(self, record: bytes) -> str:
        if self.kind.name == "bam":
            return _bam_line(record, self.header)
        return record[:_SHOWN_BYTES].decode(errors="replace").rstrip("\r\n") + "…" * (len(record) > _SHOWN_BYTES)

    def _open(self) -> streams.Stream:
        if not self.data.origin:
            return streams.inflated(streams.stream_of(outputs.chunks(self.store, self.data)))
        url, options = self.data.origin[0], self._project.storage_options
        if self.data.format != "bytes":
            return streams.inflated(outputs.open_url(url, options))
        from ligate.tune.germline.workspace import sam_text

        return streams.stream_of(sam_text(url, self._pipeline.locate(self._pipeline.reference), options))

    def _kind_of(self, head: bytes) -> Format:
        if head.startswith(b"BAM\1"):
            return FORMATS["bam"]
        is_declared = head[:1] == _FIRST_BYTES.get(self.data.format)
        return announced(head) or FORMATS[self.data.format if is_declared else "lines"]


def differences(before: Reader, after: Reader) -> dict[str, Any]:
    """The records lost, gained and changed, with the names of the first ones.

    Lines are compared whole, as `diff` does. In other formats, a lost and a gained record of one name count as one
    that changed. `reordered` says that the records are the same, but not their order.
    """
    found: dict[str, Any] = {kind: {"count": 0, "names": []} for kind in ("gained", "lost", "changed")}
    if before.data.digest == after.data.digest:
        return found | {"reordered": False}
    import numpy as np

    def surplus(own: Any, other: Any) -> Any:
        """Which of `own` are left when each of `other` has cancelled one equal to it."""
        order, others, left = np.argsort(own, kind="stable"), np.sort(other), np.empty(len(own), np.bool_)
        values = own[order]
        copies = np.searchsorted(others, values, "right") - np.searchsorted(others, values)
        left[order] = np.arange(len(own)) - np.searchsorted(values, values) >= copies
        return left

    def names(reader: Reader, chosen: Any) -> Iterator[bytes]:
        name: Callable[[bytes], bytes] = bytes.rstrip if reader.kind.name == "lines" else reader.kind.label
        return map(name, itertools.compress(reader, chosen.tobytes().rstrip(b"\0")))

    old, new = (np.fromiter(map(hash, reader), np.int64) for reader in (before, after))
    lost, gained, changed = surplus(old, new), surplus(new, old), np.zeros(len(new), np.bool_)
    if after.kind.name != "lines" and lost.any() and gained.any():
        old_names = np.fromiter(map(hash, names(before, lost)), np.int64)
        new_names = np.fromiter(map(hash, names(after, gained)), np.int64)
        lost[lost.copy()], changed[gained] = surplus(old_names, new_names), ~surplus(new_names, old_names)
    for kind, reader, chosen in (
        ("lost", before, lost),
        ("gained", after, gained & ~changed),
        ("changed", after, changed),
    ):
        shown = itertools.islice(names(reader, chosen), SHOWN_NAMES) if chosen.any() else ()
        found[kind] = {"count": int(chosen.sum()), "names": [name[:200].decode(errors="replace") for name in shown]}
    return found | {"reordered": not (lost.any() or gained.any() or np.array_equal(old, new))}


def _bam_line(record: bytes, header: bytes) -> str:
    from ligate_sink.conversion.sam import to_sam
    from ligate_sink.formats.bam.header import BamHeader

    decoded = BamHeader.decode(header, "the stage's output")
    assert decoded, "a record was found after it"
    line = to_sam(record, decoded[0], "the stage's output").decode(errors="replace")
    name, flag, contig, position, mapq, cigar, _, _, _, _, qualities, *_ = line.rstrip("\n").split("\t")
    marks = f"flag {flag}{' (duplicate)' * bool(int(flag) & 0x400)}\tMAPQ {mapq}"
    locus = contig if contig == "*" else f"{contig}:{position}"
    return f"{name}\t{locus}\t{marks}\t{cigar}\t{qualities[:_SHOWN_BYTES]}"
