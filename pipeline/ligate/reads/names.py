"""Read names in bulk."""

import numpy as np
from numpy.typing import NDArray

from ligate.reads.batch import ReadBatch
from ligate_sink.formats.arrays import Bytes
from ligate_sink.formats.bam.layout import NAME_AT, NAME_LENGTH_AT, load_u8, load_u32
from ligate_sink.jit.kernels import kernel

_ODD = np.uint64(0x9E3779B97F4A7C15)


def name_hashes(batch: ReadBatch) -> NDArray[np.uint64]:
    hashes = np.empty(batch.count, np.uint64)
    _hash_names(batch.data, batch.record_at, hashes)
    return hashes


def name_column(batch: ReadBatch) -> NDArray[np.bytes_]:
    width = max(int(batch.data[batch.record_at + NAME_LENGTH_AT].max(initial=0)) - 1, 1)
    letters = np.zeros(batch.count * width, np.uint8)
    _copy_names(batch.data, batch.record_at, width, letters)
    return letters.view(f"S{width}")


def mix(hashes: NDArray[np.uint64], values: NDArray[np.integer]) -> NDArray[np.uint64]:
    """Fold values into hashes."""
    mixed: NDArray[np.uint64] = (hashes ^ values.astype(np.uint64) * _ODD) * _ODD
    mixed ^= mixed >> np.uint64(32)
    return mixed


@kernel
def _hash_names(data: Bytes, record_at: NDArray[np.int64], hashes: NDArray[np.uint64]) -> None:
    for read in range(len(record_at)):
        size = load_u8(data, record_at[read] + NAME_LENGTH_AT)
        at = record_at[read] + NAME_AT
        end = at + size
        value = np.uint64(size)
        while at < end:
            if at + 4 <= end:
                word = load_u32(data, at)
                at += 4
            else:
                word = load_u8(data, at)
                at += 1
            value = (value ^ np.uint64(word)) * _ODD
            value ^= value >> np.uint64(29)
        hashes[read] = value


@kernel
def _copy_names(data: Bytes, record_at: NDArray[np.int64], width: int, letters: Bytes) -> None:
    for read in range(len(record_at)):
        at = record_at[read]
        for offset in range(load_u8(data, at + NAME_LENGTH_AT) - 1):
            letters[np.uint64(read * width + offset)] = load_u8(data, at + NAME_AT + offset)
