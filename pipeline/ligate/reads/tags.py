"""Removing and adding the optional fields of many records at once."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ligate.reads.batch import ReadBatch, gather_ranges
from ligate_sink.formats.arrays import Bytes
from ligate_sink.formats.bam.layout import load_u16, load_u32, tag_end
from ligate_sink.jit.kernels import kernel


def rewrite_tags(
    batch: ReadBatch,
    drop: Sequence[bytes] = (),
    extra: Bytes | None = None,
    extra_sizes: NDArray[np.int64] | None = None,
    drop_from: NDArray[np.bool_] | None = None,
) -> ReadBatch:
    """Remove the tags named in `drop`, then append to read i the next `extra_sizes[i]` bytes of `extra` (whole tags).

    `drop_from` limits the removal to some reads. If nothing changes, the same batch comes back.
    """
    names = np.frombuffer(b"".join(drop), "<u2").astype(np.int64)
    dropped = np.empty((0, 3), np.int64)
    if len(names) and (count := _find_tags(batch, names, dropped)):
        dropped = np.empty((count, 3), np.int64)
        _find_tags(batch, names, dropped)
        dropped = dropped if drop_from is None else dropped[drop_from[dropped[:, 0]]]
    if extra is None or extra_sizes is None:
        extra, extra_sizes = np.empty(0, np.uint8), np.zeros(batch.count, np.int64)
    if not len(dropped) and not len(extra):
        return batch

    # Each record becomes its pieces between dropped tags, then its extra bytes.
    read, tag_start, tag_stop = dropped.T
    words = np.ndarray((len(batch.data) - 3,), "<i4", batch.data, strides=(1,))
    record_end = batch.record_at + 4 + words[batch.record_at]
    first_piece = 2 * np.arange(batch.count) + np.searchsorted(read, np.arange(batch.count))
    last_piece = np.append(first_piece[1:], 2 * batch.count + len(read)) - 1
    after_tag = 2 * read + np.arange(len(read)) + 1
    starts, stops = np.empty((2, last_piece[-1] + 1), np.int64)
    starts[first_piece], stops[last_piece - 1] = batch.record_at, record_end
    stops[after_tag - 1], starts[after_tag] = tag_start, tag_stop
    stops[last_piece] = len(batch.data) + np.cumsum(extra_sizes)
    starts[last_piece] = stops[last_piece] - extra_sizes
    data = gather_ranges(np.concatenate([batch.data, extra]), starts, stops - starts)

    sizes = np.add.reduceat(stops - starts, first_piece)
    record_at = np.cumsum(sizes) - sizes
    np.ndarray((len(data) - 3,), "<i4", data, strides=(1,))[record_at] = sizes - 4
    shift = record_at - batch.record_at
    cigar_at = batch.cigar_at + shift
    # A very long CIGAR is itself a tag, and moves up when one before it goes.
    np.subtract.at(cigar_at, read, (tag_stop - tag_start) * (tag_start < batch.cigar_at[read]))
    return ReadBatch(data, record_at, cigar_at, batch.seq_at + shift, batch.qual_at + shift, *batch[5:])


@kernel
def _find_tags(batch: ReadBatch, names: NDArray[np.int64], found: NDArray[np.int64]) -> int:
    """Count the tags with these names, and list as many as fit in `found`: read, start and end."""
    data = batch.data
    count = 0
    for read in range(len(batch.record_at)):
        record_end = batch.record_at[read] + 4 + load_u32(data, batch.record_at[read])
        at = batch.qual_at[read] + batch.length[read]
        while at < record_end:
            following = tag_end(data, at, record_end)
            for index in range(len(names)):
                if load_u16(data, at) == names[index]:
                    if count < len(found):
                        found[count, 0] = read
                        found[count, 1] = at
                        found[count, 2] = following
                    count += 1
                    break
            at = following
    return count
