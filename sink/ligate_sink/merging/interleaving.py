"""Merging sorted VCF shards whose records interleave, as those of scattered exome intervals do."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ligate_sink.formats.arrays import Buffer, Bytes, Offsets, as_array, read_only
from ligate_sink.formats.order import UnsortedError
from ligate_sink.formats.text import put_bytes
from ligate_sink.jit.kernels import kernel
from ligate_sink.reading.inputs import InputFile
from ligate_sink.reading.sources import Source

_READ_SIZE = 1 << 17  # Hundreds of shards may be open at once.
_CONTIG_SHIFT = 41  # A VCF's positions go beyond those of a locus.
_PAST_ALL = np.iinfo(np.int64).max


class _Lines(NamedTuple):
    text: Bytes
    sizes: Offsets
    keys: Offsets

    def split(self, key: int) -> "tuple[_Lines, _Lines]":
        """Those before a key, and the rest."""
        count = int(np.searchsorted(self.keys, key))
        size = int(self.sizes[:count].sum())
        head = _Lines(self.text[:size], self.sizes[:count], self.keys[:count])
        return head, _Lines(self.text[size:], self.sizes[count:], self.keys[count:])


def interleaved(sources: Sequence[Source], ranks: Mapping[str, int]) -> Iterator[Buffer]:
    """The shards' lines by contig and position. Records at one position keep the order of their shards."""
    streams = [_batches(source, ranks) for source in sources]
    held = [_Lines(as_array(b""), np.empty(0, np.int64), np.empty(0, np.int64))] * len(streams)
    reached = np.full(len(streams), -1)  # Every later line of a shard has this key or a greater one.
    while (limit := int(reached.min())) < _PAST_ALL:
        for shard in np.flatnonzero(reached == limit).tolist():
            batch = next(streams[shard], None)
            reached[shard] = batch.keys[-1] if batch else _PAST_ALL
            held[shard] = _joined([held[shard], batch]) if batch else held[shard]
        limit = int(reached.min())
        ready = []
        for shard, lines in enumerate(held):
            if len(lines.keys) and lines.keys[0] < limit:
                head, held[shard] = lines.split(limit)
                ready.append(head)
        if ready:
            text, sizes, keys = _joined(ready)
            out = np.empty(len(text), np.uint8)
            _gather(read_only(text), np.append(0, np.cumsum(sizes)), np.argsort(keys, kind="stable"), out)
            yield out


def _batches(source: Source, ranks: Mapping[str, int]) -> Iterator[_Lines]:
    file, last = InputFile.open(source), -1
    for buffer in file.body_lines(_READ_SIZE):
        text, records = file.format.prepare(buffer, source.url)
        if records.size:
            keys = np.array([ranks[name] for name in records.names])[records.contig] << _CONTIG_SHIFT | records.start
            if len(falls := np.flatnonzero(np.diff(keys, prepend=last) < 0)):
                raise UnsortedError(
                    f"{source.url} is not in the header's order of contigs at {records.describe(falls[0])}"
                )
            last = keys[-1]
            yield _Lines(as_array(text), np.diff(records.offsets), keys)


def _joined(batches: Sequence[_Lines]) -> _Lines:
    return _Lines(*map(np.concatenate, zip(*batches)))


@kernel
def _gather(text: Bytes, offsets: Offsets, order: Offsets, out: Bytes) -> None:
    at = np.int64(0)
    for line in order:
        at = put_bytes(out, at, text, offsets[line], offsets[line + 1])  # type: ignore[arg-type, assignment]
