"""The .crai index (CRAM 3.0, section 12): gzipped text with a line for each contig in each slice."""

import gzip
import io
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ligate_fs.errors import InputError
from ligate_sink.formats.arrays import Offsets, run_starts
from ligate_sink.formats.cram.containers import NO_CONTIG
from ligate_sink.formats.spans import RecordSpans

_MAX_TEXT_BYTES = 1 << 30
_CONTAINER = 3


@dataclass(frozen=True)
class CramIndex:
    """Rows of (contig, 1-based start, span, the container's offset, the slice's offset in its body, slice's size)."""

    rows: Offsets

    @classmethod
    def parse(cls, data: bytes, name: str) -> "CramIndex":
        try:
            with gzip.GzipFile(fileobj=io.BytesIO(data)) as file:
                return cls(np.array(file.read(_MAX_TEXT_BYTES).split(), np.int64).reshape(-1, 6))
        except (OSError, EOFError, zlib.error, ValueError, OverflowError) as error:
            raise InputError(f"{name} is not a .crai index, or is damaged: index the file again") from error

    @classmethod
    def merge(cls, indexes: Sequence["CramIndex"], positions: Sequence[int] | None = None) -> "CramIndex":
        """The index of runs of containers laid end to end, run i having moved on by positions[i] bytes."""
        rows = np.concatenate([np.empty((0, 6), np.int64), *(index.rows for index in indexes)])
        if positions:
            rows[:, _CONTAINER] += np.repeat(positions, [len(index.rows) for index in indexes])
        return cls(rows)

    @property
    def containers(self) -> Offsets:
        """Each row's offset in the file."""
        return self.rows[:, _CONTAINER]

    def encode(self) -> bytes:
        return gzip.compress(
            "".join("\t".join(map(str, row)) + "\n" for row in self.rows.tolist()).encode(), 1, mtime=0
        )


def extents(records: RecordSpans) -> Iterator[tuple[int, int, int]]:
    """Each run of one contig, with the 1-based start and the span of its reads."""
    firsts = run_starts(records.contig)
    starts, ends = np.minimum.reduceat(records.start, firsts), np.maximum.reduceat(records.end, firsts)
    for contig, start, end in zip(records.contig[firsts].tolist(), starts.tolist(), ends.tolist()):
        yield (contig, start + 1, end - start) if contig >= 0 else (NO_CONTIG, 0, 0)
