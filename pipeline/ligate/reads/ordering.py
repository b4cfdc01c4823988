"""One order for reads that share a start, so that results do not depend on how the input broke such ties."""

import numpy as np
from numpy.typing import NDArray

from ligate.reads.batch import ReadBatch
from ligate.reads.flags import DUPLICATE, REVERSE
from ligate_sink.formats.arrays import Bytes
from ligate_sink.formats.bam.layout import LENGTH_AT, MATE_START_AT, NAME_AT, load_i32, load_u8, load_u32
from ligate_sink.jit.kernels import kernel, leaf


def order_ties(batch: ReadBatch, keys: NDArray[np.int64]) -> ReadBatch:
    """Sort each run of equal keys as GATK does: forward first, then by name, flag, MAPQ, mate and template length."""
    order = np.arange(batch.count)
    return batch.take(order) if _sort_runs(batch, keys, order) else batch


@leaf
def _compare_bytes(data: Bytes, left: int, right: int, size: int, stop: int) -> int:
    """As memcmp, but it also ends after a byte equal to `stop`."""
    for offset in range(size):
        byte = load_u8(data, left + offset)
        difference = byte - load_u8(data, right + offset)
        if difference or byte == stop:
            return difference
    return 0


@kernel
def _sort_runs(batch: ReadBatch, keys: NDArray[np.int64], order: NDArray[np.int64]) -> bool:
    """A Shell sort of each run. Returns whether anything moved."""
    data, flag = batch.data, batch.flag
    moved = False
    low = 0
    while low < len(keys):
        high = low + 1
        while high < len(keys) and keys[high] == keys[low]:
            high += 1
        gap = high - low
        while gap > 1:
            gap = max(gap * 5 // 11, 1)
            for next_slot in range(low + gap, high):
                read = order[next_slot]
                at = batch.record_at[read]
                slot = next_slot
                while slot - gap >= low:
                    other = order[slot - gap]
                    other_at = batch.record_at[other]
                    sign = (flag[other] & REVERSE) - (flag[read] & REVERSE)
                    if sign == 0:
                        sign = _compare_bytes(data, other_at + NAME_AT, at + NAME_AT, 255, 0)
                    if sign == 0:
                        sign = (flag[other] | DUPLICATE) - (flag[read] | DUPLICATE)
                    if sign == 0:
                        sign = np.int64(batch.mapq[other]) - np.int64(batch.mapq[read])
                    if sign == 0:
                        sign = batch.mate_contig[other] - batch.mate_contig[read]
                    if sign == 0:
                        sign = load_i32(data, other_at + MATE_START_AT) - load_i32(data, at + MATE_START_AT)
                    if sign == 0:
                        sign = batch.template_length[other] - batch.template_length[read]
                    if sign == 0:
                        sign = load_u32(data, other_at) - load_u32(data, at)
                    if sign == 0:
                        size = 4 + load_u32(data, at) - LENGTH_AT
                        sign = _compare_bytes(data, other_at + LENGTH_AT, at + LENGTH_AT, size, -1)
                    if sign <= 0:
                        break
                    order[slot] = other
                    slot -= gap
                    moved = True
                order[slot] = read
        low = high
    return moved
