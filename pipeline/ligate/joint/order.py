"""Interleaves the files' records by position, with ties in the order in which GATK meets them.

That order decides the order of a site's ALT alleles. GATK draws records from a binary heap of its files, so a tie is
settled by where all earlier records have left each file in the heap. The same heap is therefore kept here.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ligate.genotyping.genotypes import Indices
from ligate.joint.fields import is_non_ref, next_column
from ligate_sink.formats.arrays import Bytes
from ligate_sink.formats.loci import PAST_ALL
from ligate_sink.jit.kernels import kernel, leaf


class Window(NamedTuple):
    """All files' records on one stretch of a contig. A row is a record; each file's rows are together and in order."""

    text: Bytes
    line_at: Indices  # one more than there are rows
    start: Indices  # loci
    end: Indices
    first_row: Indices  # of each file, and one more
    next_start: Indices  # of each file's first record after these, or PAST_ALL


class Queue:
    def __init__(self, files: int) -> None:
        self._files, self._keys = np.zeros(files, np.int64), np.zeros(files, np.int64)
        self._size = 0

    def restart(self) -> None:
        self._size = 0

    def interleave(self, window: Window, begin: int) -> tuple[NDArray[np.int32], Indices]:
        """The file and the start of each of the window's records in turn. Those before `begin` come first, unsorted."""
        files, starts = np.empty(len(window.start), np.int32), np.empty(len(window.start), np.int64)
        rows = window.first_row[:-1].copy()
        self._size = _interleave(window, begin, rows, self._files, self._keys, self._size, files, starts)
        return files, starts


@kernel
def _interleave(
    window: Window,
    begin: int,
    rows: Indices,
    heap: Indices,
    keys: Indices,
    size: int,
    files: NDArray[np.int32],
    starts: Indices,
) -> int:
    done, empty = 0, size == 0
    for file in range(len(rows)):
        # A new heap begins with the records that reach `begin`, as GATK's does under -L. An old one is past them.
        while rows[file] < window.first_row[file + 1]:
            if (window.end[rows[file]] > begin) if empty else (window.start[rows[file]] >= begin):
                break
            files[done], starts[done] = file, window.start[rows[file]]
            done, rows[file] = done + 1, rows[file] + 1
        if empty:
            more = rows[file] < window.first_row[file + 1]
            size = _push(heap, keys, size, file, window.start[rows[file]] if more else window.next_start[file])
    while done < len(files):
        file = heap[0]
        files[done], starts[done] = file, keys[0]
        done, rows[file] = done + 1, rows[file] + 1
        _pop(heap, keys, size - 1)
        more = rows[file] < window.first_row[file + 1]
        size = _push(heap, keys, size - 1, file, window.start[rows[file]] if more else window.next_start[file])
    return size


@leaf
def _push(heap: Indices, keys: Indices, size: int, file: int, key: int) -> int:
    if key == PAST_ALL:
        return size
    place = size
    while place and key < keys[np.uint64(place - 1 >> 1)]:
        parent = place - 1 >> 1
        heap[np.uint64(place)], keys[np.uint64(place)] = heap[np.uint64(parent)], keys[np.uint64(parent)]
        place = parent
    heap[np.uint64(place)], keys[np.uint64(place)] = file, key
    return size + 1


@leaf
def _pop(heap: Indices, keys: Indices, last: int) -> None:
    """The last entry sinks from the top. It stays put on a tie, and of equal children the left one rises."""
    file, key, place = heap[last], keys[last], 0
    keys[last] = PAST_ALL
    while place < last >> 1:
        child = 2 * place + 1
        child += keys[np.uint64(child + 1)] < keys[np.uint64(child)]
        if key <= keys[np.uint64(child)]:
            break
        heap[np.uint64(place)], keys[np.uint64(place)] = heap[np.uint64(child)], keys[np.uint64(child)]
        place = child
    heap[place], keys[place] = file, key


@kernel
def mark_variants(text: Bytes, line_at: Indices, is_variant: NDArray[np.bool_]) -> None:
    """Which lines have any other ALT than <NON_REF>."""
    for row in range(len(is_variant)):
        at = line_at[row]
        for _ in range(4):
            at = next_column(text, at)
        is_variant[row] = not is_non_ref(text, at)
