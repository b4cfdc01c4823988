"""Made-up bases, and the flat arrays that the caller's kernels take."""

import random

import numpy as np


def pack(sequences):
    """Strings or byte strings as (bases, begin, end)."""
    encoded = [each.encode() if isinstance(each, str) else bytes(each) for each in sequences]
    lengths = np.array([len(each) for each in encoded], np.int64)
    end = np.cumsum(lengths)
    return np.frombuffer(bytearray(b"".join(encoded)), np.uint8), end - lengths, end


def cigar_text(elements):
    return "".join(f"{element >> 4}{'MIDNSHP=X'[element & 15]}" for element in elements)


def random_bases(rng: random.Random, length, repeats=0.0):
    """`repeats` is the chance that each short piece is repeated in tandem."""
    bases = ""
    while len(bases) < length:
        unit = "".join(rng.choices("ACGT", k=rng.randint(1, 4)))
        bases += unit * (rng.randint(2, 8) if rng.random() < repeats else 1)
    return bases[:length]


def mutate(rng: random.Random, bases, changes):
    """Make some substitutions, insertions, duplications and deletions."""
    for _ in range(changes):
        at, size = rng.randint(0, len(bases)), rng.choice([1, 1, 2, 3, 9, 25])
        kinds = (rng.choice("ACGT"), 1), (random_bases(rng, size), 0), (bases[at : at + size], 0), ("", size)
        new, removed = rng.choices(kinds, [3, 1, 1, 2])[0]
        bases = bases[:at] + new + bases[at + removed :]
    return bases
