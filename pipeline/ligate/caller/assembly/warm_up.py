"""Compiles the caller's heavy kernels on tiny inputs, in groups that can run side by side."""

import numpy as np

from ligate.caller.activity import ActivityModel
from ligate.caller.assembly.assembler import Assembler
from ligate.caller.assembly.cigars import align_haplotypes
from ligate.caller.options import CallerOptions
from ligate.caller.pairhmm import PairHmm
from ligate.caller.smith_waterman import Aligner
from ligate.reads.batch import ReadBatch

_REFERENCE = b"GATTACACCTGAGTCAAGCTTGGCATCGTAACGGATCCTA"


def _array(letters: bytes) -> np.ndarray[tuple[int, ...], np.dtype[np.uint8]]:
    return np.frombuffer(bytearray(letters), np.uint8)


def warm_up_graphs() -> None:
    # Two reads leave the reference for good, which makes a loose end but no haplotype to align.
    read = _REFERENCE[:20] + b"AAAAA"
    bases, edges = _array(read * 2), np.arange(3) * len(read)
    Assembler(CallerOptions()).assemble(_array(_REFERENCE), bases, bases, edges[:2], edges[1:], np.zeros(2, np.int32))


def warm_up_alignment() -> None:
    align_haplotypes(Aligner(), _REFERENCE, [_REFERENCE[1:]])


def warm_up_likelihoods() -> None:
    bases, begin, end = _array(b"A"), np.array([0]), np.array([1])
    PairHmm().log10_likelihoods(bases, bases, bases, bases, begin, end, bases, begin, end)


def warm_up_activity() -> None:
    ActivityModel(np.zeros(1, np.int32), CallerOptions()).measure(ReadBatch.empty(), _array(b"A"), 0, 1)
