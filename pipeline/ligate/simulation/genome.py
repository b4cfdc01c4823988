"""A random contig, its variants, and the two haplotypes that carry them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

BASES = "ACGT"
Bases = NDArray[np.uint8]  # Indexes into BASES.

_BASE_SHARES = (0.295, 0.205, 0.205, 0.295)
_REPEAT_SPACING = 4000
_VARIANT_SPACING = 600
_INDEL_SHARE = 0.16
_ALLELE_FREQUENCY = 0.45
_MARGIN = 600  # Coverage thins out towards a contig's ends.
_GENOTYPES = ((0, 1), (1, 0), (1, 1))
_SUBSTITUTIONS = (2, 2, 2, 2, 1, 3)  # To be XORed with a base: 2 makes a transition.


class Variant(NamedTuple):
    start: int
    ref: str
    alt: str
    genotype: tuple[int, int]


class Haplotype(NamedTuple):
    bases: Bases
    origin: NDArray[np.int64]  # Each base's position on the reference; for an inserted one, that of the next base.
    inserted: NDArray[np.bool_]


def letters(bases: Bases) -> str:
    return np.frombuffer(BASES.encode(), np.uint8)[bases].tobytes().decode()


def draw_contig(length: int, rng: np.random.Generator) -> Bases:
    bases = rng.choice(np.arange(4, dtype=np.uint8), length, p=_BASE_SHARES)
    for at in rng.integers(0, length - 30, length // _REPEAT_SPACING):
        repeat = np.resize(rng.integers(0, 4, rng.integers(1, 5)), rng.integers(8, 24))
        bases[at : at + len(repeat)] = repeat
    return bases


def draw_variants(bases: Bases, rng: np.random.Generator) -> list[Variant]:
    """In order, and apart from each other."""
    variants, at = [], _MARGIN
    while (at := at + 2 + int(rng.exponential(_VARIANT_SPACING))) < len(bases) - _MARGIN:
        ref, kind, size = BASES[bases[at]], rng.random() / _INDEL_SHARE, min(int(rng.geometric(0.3)), 20)
        if kind < 0.5:
            ref, alt = letters(bases[at : at + 1 + size]), ref
        elif kind < 1:
            alt = ref + letters(rng.integers(0, 4, size, np.uint8))
        else:
            alt = BASES[bases[at] ^ _SUBSTITUTIONS[rng.integers(len(_SUBSTITUTIONS))]]
        variants.append(Variant(at, ref, alt, _GENOTYPES[rng.integers(len(_GENOTYPES))]))
        at += len(ref)
    return variants


def draw_family(variants: list[Variant], size: int, rng: np.random.Generator) -> list[list[Variant]]:
    """Those that a mother, a father and their children each carry. A parent's haplotypes cross over once."""
    members = list(rng.random((2, 2, len(variants))) < _ALLELE_FREQUENCY)

    def gamete(parent: NDArray[np.bool_]) -> NDArray[np.bool_]:
        (one, other), crossover = rng.permutation(parent), rng.integers(len(variants) + 1)
        return np.append(one[:crossover], other[crossover:])

    members += [np.stack([gamete(members[0]), gamete(members[1])]) for _ in range(size - 2)]
    return [
        [
            variant._replace(genotype=(int(one), int(other)))
            for variant, one, other in zip(variants, *own)
            if one or other
        ]
        for own in members[:size]
    ]


def build_haplotype(bases: Bases, variants: list[Variant], copy: int) -> Haplotype:
    carried = [variant for variant in variants if variant.genotype[copy]]
    copies = np.ones(len(bases), np.int64)
    for start, ref, alt, _ in carried:
        copies[start : start + len(ref)] = 0
        copies[start] = len(alt)
    origin = np.repeat(np.arange(len(bases)), copies)
    own, firsts = bases[origin], np.cumsum(copies) - copies
    for start, _, alt, _ in carried:
        own[firsts[start] : firsts[start] + len(alt)] = [BASES.index(letter) for letter in alt]
    inserted = np.diff(origin, prepend=-1) == 0
    return Haplotype(own, origin + inserted, inserted)
