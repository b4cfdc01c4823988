"""Finds the reads' usable stretches, numbers their k-mers, and tells which k-mers some sequence repeats.

A k-mer is known by a 64-bit rolling hash. One that first occurs at reference position p has number p, so a read that
follows the reference is numbered by comparing bases in bulk, and hashing is left to the k-mers around its errors.
"""

import numpy as np

from ligate.caller.assembly.graph import NONE
from ligate.caller.sequences.arrays import BYTE_LANES, N, Records, common_length, load_bytes
from ligate.caller.sequences.simd import clear, copy, equal_bits, less_bits, lowest_bit, splat
from ligate.genotyping.genotypes import Indices, Ints
from ligate_sink.formats.arrays import Bytes
from ligate_sink.jit.kernels import leaf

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

# Hashes are unsigned because Numba lets LLVM assume that signed arithmetic never overflows.
_RADIX = np.uint64(0x5851F42D4C957F2D)
_SCATTER = np.uint64(0x2545F4914F6CDD1D)


@leaf
def find_stretches(
    reads: Records, bases: Bytes, quals: Bytes, min_quality: int, shortest: int, out: Records
) -> tuple[int, int, int]:
    """List the runs of good bases that are long enough, counting from the first base that any of the reads has.

    Returns where that base is, the number of bases, and the number of runs. `bases` and `quals` have room to spare.
    """
    offset, total, count = len(bases), 0, 0
    for index in range(len(reads)):
        offset, total = min(offset, reads[index].begin), total + reads[index].stop - reads[index].begin
    for index in range(len(reads)):
        read = reads[index]
        start = at = read.begin
        while start + shortest <= read.stop:
            letters = load_bytes(bases, at)
            bad = equal_bits(letters, splat(letters, N)) | less_bits(load_bytes(quals, at), splat(letters, min_quality))
            at = min(at + lowest_bit(bad | 1 << BYTE_LANES), read.stop)
            if bad or at == read.stop:
                if at - start >= shortest:
                    stretch, count = out[count], count + 1
                    stretch.read_at, stretch.start, stretch.stop = read.begin - offset, start - offset, at - offset
                    stretch.sample = read.sample
                start = at = at + 1
    return offset, total, count


@leaf
def group_by_sample(stretches: Records, k: int, by_sample: Indices, out: Records) -> int:
    """Copy the stretches that hold a k-mer, with the samples in the order of their first. Returns how many."""
    clear(by_sample, 0, len(by_sample))
    for index in range(len(stretches)):
        by_sample[stretches[index].sample] -= stretches[index].stop - stretches[index].start >= k
    # A sample's entry is now minus its count. From its first stretch on, it is where its next one goes.
    count = 0
    for index in range(len(stretches)):
        sample = stretches[index].sample
        if stretches[index].stop - stretches[index].start >= k:
            if by_sample[sample] < 0:
                by_sample[sample], count = count, count - by_sample[sample]
            out[by_sample[sample]] = stretches[index]
            by_sample[sample] += 1
    return count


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
        if stretch.read_at == read_at:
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
