"""The banded vector aligner and the left-aligner, against plain full-matrix versions."""

import random
import re

import numpy as np
import pytest

from harness.calling import Alignments, one_region
from harness.sequences import cigar_text, mutate, pack, random_bases
from ligate.caller.assembly.cigars import align_haplotypes
from ligate.caller.assembly.haplotypes import HAPLOTYPE, Haplotypes
from ligate.caller.sequences.left_align import left_align
from ligate.caller.sequences.smith_waterman import (
    DANGLING_END_TO_REFERENCE,
    HAPLOTYPE_TO_REFERENCE,
    READ_TO_HAPLOTYPE,
)
from ligate_sink.jit.kernels import kernel


def full_matrix(target, query, scoring):
    match, mismatch, gap_open, gap_extend, free = scoring
    n, m = len(target), len(query)
    if free and query in target:
        return target.rindex(query), f"{m}M"
    border = [0 if free or x == 0 else gap_open + (x - 1) * gap_extend for x in range(max(n, m) + 1)]
    score = [border[: m + 1]] + [[border[i]] + [0] * m for i in range(1, n + 1)]
    step = {}
    deletions = [(-(10**9), 0)] * (m + 1)
    for i in range(1, n + 1):
        insertion = (-(10**9), 0)
        for j in range(1, m + 1):
            insertion = max((insertion[0] + gap_extend, insertion[1] + 1), (score[i][j - 1] + gap_open, 1))
            deletions[j] = max((deletions[j][0] + gap_extend, deletions[j][1] + 1), (score[i - 1][j] + gap_open, 1))
            diagonal = score[i - 1][j - 1] + (match if target[i - 1] == query[j - 1] else mismatch)
            choices = (diagonal, "M"), (insertion[0], "I" * insertion[1]), (deletions[j][0], "D" * deletions[j][1])
            score[i][j], step[i, j] = max(choices)
    i, j = max(range(1, n + 1), key=lambda i: (score[i][m], i)), m
    for other in range(1, m + 1) if free else ():
        if (score[n][other], -abs(n - other)) > (score[i][j], -abs(i - j)):
            i, j = n, other
    path = "S" * (m - j)
    while i and j:
        moves = step[i, j]
        path = moves + path
        i, j = i - len(moves) * (moves[0] != "I"), j - len(moves) * (moves[0] != "D")
    path = ("S" * j if free else "D" * i + "I" * j) + path
    return i if free else 0, "".join(f"{len(run[0])}{run[1]}" for run in re.finditer(r"(.)\1*", path))


def align(pairs, scoring):
    return Alignments(pairs, scoring).run().results()


@pytest.mark.parametrize("scoring", [DANGLING_END_TO_REFERENCE, HAPLOTYPE_TO_REFERENCE, READ_TO_HAPLOTYPE])
def test_equals_the_full_matrix_ties_included(scoring):
    rng = random.Random(1)
    pairs = []
    for _ in range(500):
        target = random_bases(rng, rng.choice([1, 2, 5, 17, 40, 70]), repeats=rng.random())
        start = rng.choice([0, 0, rng.randrange(len(target))])
        query = mutate(rng, target[start : rng.choice([None, start + rng.randint(1, 50)])], rng.randint(0, 4))
        pairs.append((target, rng.choice([query, query, query, random_bases(rng, rng.randint(1, 60))]) or "A"))
    assert align(pairs, scoring) == [full_matrix(target, query, scoring) for target, query in pairs]


def test_finds_a_gap_far_outside_the_first_band():
    rng = random.Random(2)
    a, b, c, d, e = (random_bases(rng, 80) for _ in range(5))
    target, query = a + b + c + e, a + c + d + e
    assert align([(target, query)], HAPLOTYPE_TO_REFERENCE) == [full_matrix(target, query, HAPLOTYPE_TO_REFERENCE)]


def test_reads_with_one_mismatch_are_placed_as_by_the_full_matrix():
    rng, pairs = random.Random(4), []
    for _ in range(400):
        target = random_bases(rng, rng.choice([12, 40, 70]), repeats=rng.choice([0, 1]))
        start = rng.choice([0, 1, 2, 3])
        query = list(target[start : len(target) - rng.choice([0, 1, 2, 3])])
        query[rng.choice([0, 1, -2, -1, rng.randrange(len(query))])] = rng.choice("ACGT")
        pairs.append((target, "".join(query)))
    assert align(pairs, READ_TO_HAPLOTYPE) == [full_matrix(*pair, READ_TO_HAPLOTYPE) for pair in pairs]


def test_haplotypes_spared_the_alignment_would_have_aligned_without_gaps():
    rng, pairs, gapless = random.Random(3), [], []
    for _ in range(2000):
        reference = random_bases(rng, rng.randint(2, 40), repeats=1)
        moved = mutate(rng, reference, rng.randint(1, 3)).ljust(len(reference), rng.choice("ACGT"))[: len(reference)]
        if sum(map(str.__ne__, reference, moved)) <= 2:
            pairs.append([f"{'N' * 10}{each}{'N' * 10}" for each in (reference, moved)])
            table = np.array([(0, len(moved), 0, len(moved), 0, 0, False, 0)], HAPLOTYPE)
            unaligned = Haplotypes(table, np.arange(2), pack([moved])[0], np.empty(0, np.uint32))
            gapless.append(cigar_text(align_haplotypes(one_region(reference), unaligned).of(0)[0].cigar))
    assert len(pairs) > 300
    assert align(pairs, HAPLOTYPE_TO_REFERENCE) == [(0, f"{int(cigar[:-1]) + 20}M") for cigar in gapless]


@kernel
def call_left_align(cigar, count, reference, read):
    return left_align(cigar, count, reference, 0, read, 0)


@pytest.mark.parametrize(
    ("reference", "read", "before", "after"),
    [
        ("GCAAAAT", "GCAAAT", "5M1D1M", ("2M1D4M", 0, 0)),
        ("GCACACT", "GCACACACT", "6M2I1M", ("1M2I6M", 0, 0)),
        ("GAAAAAAT", "GAAAAT", "3M1D1M1D2M", ("1M2D5M", 0, 0)),
        ("GAAAAT", "GAAAAT", "2M1I2M1D1M", ("6M", 0, 0)),
        ("AAAAT", "AAAT", "3M1D1M", ("4M", 1, 0)),
        ("AAAT", "CCAAAAT", "2S3M1I1M", ("2S1I4M", 0, 0)),
        ("GCTTAG", "GCTCCG", "2M3I3D1M", ("3M2D2I1M", 0, 0)),
        ("GCAT", "GCAGG", "3M1D2S", ("3M2S", 0, 1)),
        ("GCAT", "GCTT", "4M", ("4M", 0, 0)),
    ],
)
def test_left_align(reference, read, before, after):
    elements = [int(n) << 4 | "MIDNS".index(op) for n, op in re.findall(r"(\d+)(\D)", before)]
    cigar = np.array(elements + [0] * (len(elements) + 2), np.uint32)
    count, *removed = call_left_align(cigar, len(elements), pack([reference])[0], pack([read])[0])
    assert (cigar_text(cigar[:count]), *removed) == after
