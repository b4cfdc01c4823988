"""Paired reads from two haplotypes, as raw BAM records at their true alignments."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ligate.reads import flags
from ligate.simulation.genome import Bases, Haplotype

READ_GROUP = "lane1"
_BATCH_READS = 20_000
_MATCH, _INSERTION, _DELETION, _SOFT_CLIP = 0, 1, 2, 4
_QUALITY_LEVELS = np.array([38, 34, 27, 18, 9], np.uint8)
_NAME_PREFIX = b"SIM:1:FLOW:1"
_TILES, _PIXELS = 78, 20_000
_FIXED_FIELDS = np.dtype(
    [
        *[(name, "<i4") for name in ("size", "contig", "start")],
        *[(name, "u1") for name in ("name_length", "mapq")],
        *[(name, "<u2") for name in ("bin", "cigar_count", "flag")],
        *[(name, "<i4") for name in ("length", "mate_contig", "mate_start", "template_length")],
    ]
)


class Records(NamedTuple):
    data: NDArray[np.uint8]
    sizes: NDArray[np.int64]
    start: NDArray[np.int64]
    end: NDArray[np.int64]


def sequence_contig(
    contig: int,
    haplotypes: list[Haplotype],
    first_pair: int,
    pairs: int,
    length: int,
    duplicate_rate: float,
    rng: np.random.Generator,
) -> Iterator[Records]:
    """Batches in coordinate order. Read i is the forward read of pair i, and read pairs + i its mate."""
    joined = Haplotype(*map(np.concatenate, zip(*haplotypes)))
    sizes = np.array([len(haplotype.bases) for haplotype in haplotypes])
    copy = rng.integers(0, 2, pairs)
    fragment = rng.normal(length + 230, 55, pairs).astype(np.int64).clip(length, sizes.min())
    left = copy * sizes[0] + rng.integers(0, sizes[copy] - fragment + 1)
    originals = max(1, round(pairs * (1 - duplicate_rate)))
    molecule = np.append(np.arange(originals), rng.integers(0, originals, pairs - originals))
    at = np.append(left[molecule], (left + fragment - length)[molecule])
    last = at + length - 1
    start, end = joined.origin[at], joined.origin[last] + ~joined.inserted[last]

    fields = np.zeros(2 * pairs, _FIXED_FIELDS)
    fields["contig"] = fields["mate_contig"] = contig
    fields["start"], fields["mate_start"] = start, np.roll(start, pairs)
    fields["template_length"] = np.append(end[pairs:] - start[:pairs], start[:pairs] - end[pairs:])
    fields["mapq"], fields["length"], fields["bin"] = 60, length, _bins(start, end)
    forward_is_first = (rng.random(pairs) < 0.5)[molecule]
    mate = np.where(np.append(forward_is_first, ~forward_is_first), flags.FIRST_OF_PAIR, flags.SECOND_OF_PAIR)
    fields["flag"] = flags.PAIRED | flags.PROPER_PAIR | mate | np.repeat([flags.MATE_REVERSE, flags.REVERSE], pairs)

    insertions_before = np.append(0, np.cumsum(joined.inserted))
    gapped = (end - start != length) | (insertions_before[last + 1] > insertions_before[at])
    order = np.argsort(start, kind="stable")
    for reads in np.split(order, range(_BATCH_READS, len(order), _BATCH_READS)):
        cigars = {row: _cigar(joined, int(at[reads[row]]), length) for row in np.flatnonzero(gapped[reads]).tolist()}
        bases = np.lib.stride_tricks.sliding_window_view(joined.bases, length)[at[reads]]
        qualities = _add_errors(bases, reads >= pairs, rng)
        data, record_sizes = _encode(fields[reads], _names(first_pair + reads % pairs), cigars, bases, qualities)
        yield Records(data, record_sizes, start[reads], end[reads])


def _bins(start: NDArray[np.int64], end: NDArray[np.int64]) -> NDArray[np.int64]:
    """SAM specification, section 5.3."""
    shifts = range(14, 29, 3)
    choices = [((1 << 29 - shift) - 1) // 7 + (start >> shift) for shift in shifts]
    return np.select([start >> shift == (end - 1) >> shift for shift in shifts], choices)


def _cigar(haplotype: Haplotype, at: int, length: int) -> list[int]:
    origin, inserted = haplotype.origin[at : at + length], haplotype.inserted[at : at + length]
    deleted = np.append(0, np.diff(origin) - ~inserted[:-1])
    edges = np.flatnonzero((deleted[1:] > 0) | (inserted[1:] != inserted[:-1])) + 1
    elements = []
    for first, end in itertools.pairwise([0, *edges.tolist(), length]):
        if deleted[first]:
            elements.append(int(deleted[first]) << 4 | _DELETION)
        operator = _MATCH if not inserted[first] else _SOFT_CLIP if first == 0 or end == length else _INSERTION
        elements.append((end - first) << 4 | operator)
    return elements


def _add_errors(bases: Bases, reverse: NDArray[np.bool_], rng: np.random.Generator) -> NDArray[np.uint8]:
    """Returns qualities. They fall along the read, and flatter late cycles and bases after a G: work for BQSR."""
    bases[reverse] = 3 - bases[reverse, ::-1]
    progress = np.linspace(0, 1, bases.shape[1], dtype=np.float32)
    roughness = rng.gamma(4, 0.25, (len(bases), 1)).astype(np.float32) * (0.55 + 0.5 * progress**2)
    level = (rng.standard_exponential(bases.shape, np.float32) * roughness).astype(np.uint8)
    qualities = _QUALITY_LEVELS[np.minimum(level, len(_QUALITY_LEVELS) - 1)]
    chance = (10 ** (np.arange(94, dtype=np.float32) / -10))[qualities] * (1 + 1.5 * progress**2)
    chance[:, 1:] *= 1 + (bases[:, :-1] == 2)
    wrong = rng.random(bases.shape, np.float32) < np.minimum(chance, 0.5)
    bases[wrong] ^= rng.integers(1, 4, np.count_nonzero(wrong), np.uint8)
    bases[reverse], qualities[reverse] = 3 - bases[reverse, ::-1], qualities[reverse, ::-1]
    return qualities


def _names(pairs: NDArray[np.int64]) -> NDArray[np.uint8]:
    """Illumina names of one width. Multiplying by a prime scatters the pairs over the flow cell with no collision."""
    spot = pairs * 2654435761 % (_TILES * _PIXELS**2)
    numbers = (1101 + spot % _TILES, 4), (10_000 + spot // _TILES % _PIXELS, 5), (10_000 + spot // _TILES // _PIXELS, 5)
    columns = [_repeated(_NAME_PREFIX, len(pairs))]
    for number, digits in numbers:
        text = number[:, None] // 10 ** np.arange(digits)[::-1] % 10 + ord("0")
        columns += [_repeated(b":", len(pairs)), text.astype(np.uint8)]
    return np.hstack([*columns, _repeated(b"\0", len(pairs))])


def _repeated(text: bytes, rows: int) -> NDArray[np.uint8]:
    return np.tile(np.frombuffer(text, np.uint8), (rows, 1))


def _encode(
    fields: NDArray[np.void],
    names: NDArray[np.uint8],
    cigars: dict[int, list[int]],
    bases: Bases,
    qualities: NDArray[np.uint8],
) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """Lay the records out as rows with room for the longest CIGAR, then squeeze out the room that is unused."""
    count, length = bases.shape
    elements = np.zeros((count, max(map(len, cigars.values()), default=1)), "<u4")
    elements[:, 0] = length << 4 | _MATCH
    for row, cigar in cigars.items():
        elements[row, : len(cigar)] = cigar
    codes = np.pad(np.uint8(1) << bases, ((0, 0), (0, length % 2)))
    tags = _repeated(f"RGZ{READ_GROUP}\0".encode(), count)
    rest = [names, elements.view(np.uint8), codes[:, ::2] << 4 | codes[:, 1::2], qualities, tags]
    kept = np.ones((count, fields.itemsize + sum(part.shape[1] for part in rest)), np.bool_)
    kept[:, fields.itemsize + names.shape[1] :][:, : 4 * elements.shape[1]] = np.repeat(elements > 0, 4, axis=1)
    sizes = np.count_nonzero(kept, axis=1)
    fields["size"], fields["name_length"] = sizes - 4, names.shape[1]
    fields["cigar_count"] = np.count_nonzero(elements, axis=1)
    return np.hstack([fields.view(np.uint8).reshape(count, -1), *rest])[kept], sizes
