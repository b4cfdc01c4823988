"""A locus: a contig's number and a position on it as one int64, so that one comparison orders them as a sorted file is.

It is `contig << 32 | start + 1`, with `start` counted from 0, since a read may have a contig and yet start at -1.
Adding a number of bases moves a locus along its contig.
"""

from typing import Any, TypeVar

import numpy as np

from ligate_sink.formats.arrays import Offsets

_CONTIG_SHIFT = 32
_POSITION_MASK = (1 << _CONTIG_SHIFT) - 1

MAX_START = _POSITION_MASK - 1
UNPLACED = 0x7FFFFFFF << _CONTIG_SHIFT
"""The locus of every read that has no contig. It comes after all others."""
PAST_ALL = UNPLACED + 1

L = TypeVar("L", int, Offsets)


def locus_of(contig: int, start: int) -> int:
    return (int(contig) << _CONTIG_SHIFT) + int(start) + 1 if contig >= 0 else UNPLACED


def loci_of(contig: Any, start: Any) -> Offsets:
    """As `locus_of`, for arrays of any integer type."""
    contig = np.asarray(contig, np.int64)
    return np.where(contig < 0, UNPLACED, (contig << _CONTIG_SHIFT) + 1 + start)


def contig_of(locus: L) -> L:
    return locus >> _CONTIG_SHIFT


def start_of(locus: L) -> L:
    return (locus & _POSITION_MASK) - 1
