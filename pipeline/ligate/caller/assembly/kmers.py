"""Finds the reads' usable stretches, numbers their k-mers, and tells which k-mers some sequence repeats.

A k-mer is known by a 64-bit rolling hash. One that first occurs at reference position p has number p, so a read that
follows the reference is numbered by comparing bases in bulk, and hashing is left to the k-mers around its errors.
"""

import numpy as np

from ligate.caller.assembly.graph import NONE, Records
from ligate.caller.sequences import BYTE_LANES, Bytes, Indices, Ints, common_length, load_bytes
from ligate.caller.simd import clear, copy, equal_bits, less_bits, lowest_bit, splat
from ligate_sink.jit.kernels import kernel, leaf

STRETCH = np.dtype(
    [
        ("read_at", np.int32),  # where its read starts in the bases
        ("start", np.int32),
        ("stop", np.int32),
        ("sample", np.int32),
    ]
)
KMER = np.dtype(
    [
        ("hash", np.uint64),
        ("vertex", np.int32),  # NONE until it has one, and REPEATED if it may have many
        ("seen_in", np.int32),  # the read that had it last
    ]
)
REPEATED = -2

_N = ord("N")
# Hashes are unsigned because Numba lets LLVM assume that signed arithmetic never overflows.
_RADIX = np.uint64(0x5851F42D4C957F2D)
_SCATTER = np.uint64(0x2545F4914F6CDD1D)


@kernel
def find_stretches(
    bases: Bytes,
    quals: Bytes,
    begin: Indices,
    end: Indices,
    sample: Ints,
    min_quality: int,
    shortest: int,
    out: Records,
) -> tuple[int, bool]:
    """List the runs of good bases that are long enough. Returns their number, and whether several samples have any."""
    count, mixed = 0, False
    loadable = min(len(bases), len(quals)) - BYTE_LANES
    for read in range(len(begin)):
        start = at = begin[read]
        while start + shortest <= end[read]:
            # Move `at` to the next bad base, or to the read's end.
            if at <= loadable and at < end[read]:
                letters = load_bytes(bases, at)
                bad = equal_bits(letters, splat(letters, _N))
                bad |= less_bits(load_bytes(quals, at), splat(letters, min_quality))
                at += lowest_bit(bad | 1 << BYTE_LANES)
                if not bad:
                    continue
            while at < end[read] and bases[at] != _N and quals[at] >= min_quality:
                at += 1
            at = min(at, end[read])
            if at - start >= shortest:
                stretch = out[count]
                stretch.read_at, stretch.start, stretch.stop, stretch.sample = begin[read], start, at, sample[read]
                mixed |= stretch.sample != out[0].sample
                count += 1
            start = at = at + 1
    return count, mixed


@leaf
def _first_hash(bases: Bytes, at: int, k: int) -> np.uint64:
    value = np.uint64(0)
    for index in range(at, at + k):
        value = value * _RADIX + bases[index]
    return value


@leaf
def _outgoing_factor(k: int) -> np.uint64:
    """What a base's share of the hash has been multiplied by when it leaves the k-mer."""
    factor = np.uint64(1)
    for _ in range(k):
        factor *= _RADIX
    return factor


@leaf
def _look_up(table: Ints, kmers: Records, value: np.uint64, unused: int) -> int:
    """The number of the k-mer with this hash; a new one takes `unused`. The table holds numbers plus one."""
    slot = np.int64(value * _SCATTER >> np.uint64(32)) & (len(table) - 1)
    while table[slot]:
        if kmers[table[slot] - 1].hash == value:
            return table[slot] - 1  # type: ignore[no-any-return]
        slot = (slot + 1) & (len(table) - 1)
    table[slot] = unused + 1
    kmer = kmers[unused]
    kmer.hash, kmer.vertex, kmer.seen_in = value, NONE, NONE
    return unused


@leaf
def _mark_repeated(kmers: Records, number: int) -> int:
    """1 if that is news, else 0."""
    news = kmers[number].vertex != REPEATED
    kmers[number].vertex = REPEATED
    return 1 if news else 0


@leaf
def number_reference(reference: Bytes, k: int, table: Ints, kmers: Records, numbers: Ints) -> int:
    """Start afresh with the reference's k-mers; numbers[p] is that at p. Returns how many of them it repeats."""
    clear(table, 0, len(table))
    value, outgoing, repeated = _first_hash(reference, 0, k), _outgoing_factor(k), 0
    for at in range(len(reference) - k + 1):
        if at:
            value = value * _RADIX + reference[at + k - 1] - outgoing * reference[at - 1]
        number = numbers[at] = _look_up(table, kmers, value, at)
        if number != at:
            kmers[at].hash = value
            repeated += _mark_repeated(kmers, number)
    return repeated


@leaf
def number_reads(
    reference: Bytes,
    bases: Bytes,
    stretches: Records,
    k: int,
    table: Ints,
    kmers: Records,
    reference_numbers: Ints,
    numbers: Ints,
    runs: Ints,
) -> int:
    """Set numbers[at] for each k-mer bases[at:at + k]. Returns how many more k-mers turn out to be repeated.

    As in GATK, a read is searched for repeats from its first base, good or not, to the end of its last stretch.
    """
    on_reference = unused = len(reference) - k + 1
    outgoing, repeated, read_at = _outgoing_factor(k), 0, -1
    for index in range(len(stretches) - 1, -1, -1):
        stretch = stretches[index]
        if stretch.read_at == read_at or stretch.stop - stretch.start < k:
            continue
        at = read_at = stretch.read_at
        value, run_count = _first_hash(bases, at, k), 0
        while True:
            number = _look_up(table, kmers, value, unused)
            if number < on_reference:
                limit = min(stretch.stop - at - k, on_reference - number - 1)
                run = 1 + common_length(bases, at + k, reference, number + k, limit)
                copy(numbers, at, reference_numbers, number, run)
                for earlier in range(0, run_count, 2):
                    for twice in range(max(number, runs[earlier]), min(number + run, runs[earlier + 1])):
                        repeated += _mark_repeated(kmers, reference_numbers[twice])
                runs[run_count], runs[run_count + 1] = number, number + run
                run_count += 2
                at += run
                value = kmers[number + run - 1].hash
            else:
                unused += number == unused
                if kmers[number].seen_in == index:
                    repeated += _mark_repeated(kmers, number)
                kmers[number].seen_in, numbers[at] = index, number
                at += 1
            if at + k > stretch.stop:
                break
            value = value * _RADIX + bases[at + k - 1] - outgoing * bases[at - 1]
    return repeated
