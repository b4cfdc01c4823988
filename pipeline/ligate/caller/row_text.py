"""Prints rows of numbers by a template. A gVCF has too many lines to format one by one in Python."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ligate_sink.formats.arrays import Bytes
from ligate_sink.jit.kernels import kernel

# In a template, each stands for the next column: a number that is not negative, or an ASCII code.
NUMBER, LETTER = "\0", "\1"
_NUMBER, _LETTER, _ZERO = map(ord, (NUMBER, LETTER, "0"))


def format_rows(template: str, columns: Sequence[Any], inserted: Sequence[tuple[int, str]] = ()) -> bytes:
    """The template filled in for each row. Each of `inserted`, in order, is put before the row that it names."""
    numbers, pattern = np.array(columns, np.int64), np.frombuffer(bytearray(template, "utf-8"), np.uint8)
    longest = len(pattern) + len(numbers) * len(str(numbers.max(initial=0)))
    text, line_at = np.empty(longest * numbers.shape[1], np.uint8), np.zeros(numbers.shape[1] + 1, np.int64)
    _fill(pattern, numbers, text, line_at)
    pieces: list[bytes | memoryview] = []
    done = 0
    for row, line in inserted:
        pieces += text.data[done : line_at[row]], line.encode()
        done = line_at[row]
    return b"".join([*pieces, text.data[done : line_at[-1]]])


@kernel
def _fill(pattern: Bytes, numbers: NDArray[np.int64], text: Bytes, line_at: NDArray[np.int64]) -> None:
    at = 0
    for row in range(numbers.shape[1]):
        column = 0
        for index in range(len(pattern)):
            if pattern[index] == _NUMBER:
                value = rest = numbers[column, row]
                while rest >= 10:
                    at, rest = at + 1, rest // 10
                for back in range(20):
                    text[np.uint64(at - back)], value = _ZERO + value % 10, value // 10
                    if value == 0:
                        break
                column += 1
            elif pattern[index] == _LETTER:
                text[np.uint64(at)] = numbers[column, row]
                column += 1
            else:
                text[np.uint64(at)] = pattern[index]
            at += 1
        line_at[row + 1] = at
