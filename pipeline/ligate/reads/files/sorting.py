"""Sorting reads by coordinate, through the engine's shuffle, into partitions that each fit a worker's memory."""

import functools
import itertools
from collections.abc import Iterable, Iterator

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from ligate.reads.batch import ReadBatch
from ligate.reads.decoding import Decoder
from ligate.reads.files.bam import BamFile, Split
from ligate.reads.files.sorted_input import SortedInput
from ligate.reads.files.staging import StagedReads, as_sorted_input, scratch_level, stage_reads
from ligate.reads.flags import REVERSE
from ligate.reads.names import name_column
from ligate.reads.ordering import order_ties
from ligate.runtime.work import Work
from ligate_fs import Job
from ligate_sink.formats import bgzf
from ligate_sink.formats.arrays import Offsets
from ligate_sink.formats.loci import UNPLACED
from ligate_sink.reading.bam_stream import Records

Names = NDArray[np.bytes_]

# Sizes of inflated data.
PARTITION_BYTES = 256 << 20
_SMALLEST_PARTITION = 8 << 20
_FEWEST_PARTITIONS = 16  # Small ones reuse their memory, and new pages cost more than the sorting does.
_SCATTERED_AT_ONCE, _CHUNK_BYTES = 128 << 20, 1 << 18
_READS_WRITTEN_AT_ONCE = 1 << 15

_PROBE_SPACING = 2 << 20
_MOST_PROBES = 1 << 15
_SAMPLES_A_PROBE = 32


def sort_reads(file: BamFile, work: Work) -> SortedInput:
    size = file.source.size
    spacing = max(min(_PROBE_SPACING, size // 16), size // _MOST_PROBES, 4 * bgzf.MAX_BLOCK)
    probes = file.probe(spacing, _sample, work)
    inflated = int(size * np.mean([ratio for _, _, ratio in probes.values()] or [4]))
    few = min(max(2 * work.workers, _FEWEST_PARTITIONS), inflated // _SMALLEST_PARTITION)
    partitions = max(-(-inflated // PARTITION_BYTES), few, 1)

    # Splitters are the samples at even steps through the order: loci first, then the names of unplaced reads.
    loci = np.sort(np.concatenate([np.empty(0, np.int64), *(loci for loci, _, _ in probes.values())]))
    names = np.sort(np.concatenate([np.empty(0, "S1"), *(names for _, names, _ in probes.values())]))
    steps = np.unique(np.arange(1, partitions if probes else 0) * (len(loci) + len(names)) // partitions)
    splitters = np.unique(loci[steps[steps < len(loci)]]), np.unique(names[steps[steps >= len(loci)] - len(loci)])

    edges = [*[file.first_record, *probes][:: max(len(probes) // partitions, 1)], size << 16]
    decoder = Decoder(file.header, file.name)
    scatter = functools.partial(_scatter, file, decoder, *splitters, scratch_level(inflated))
    gather = functools.partial(_gather, work.job, decoder, inflated)
    parts = work.shuffle("sort", scatter, list(itertools.pairwise(edges)), gather, sum(map(len, splitters)) + 1)
    return as_sorted_input(work.job, file.name, [part for part in parts if part])


def _unplaced_names(batch: ReadBatch) -> Names:
    """They sort as Picard sorts reads that have no contig: by strand, then by name."""
    unplaced = batch.take(batch.contig < 0)
    return np.strings.add(np.where(unplaced.flag & REVERSE, b"r", b"f"), name_column(unplaced))


def _sample(records: Records, batch: ReadBatch) -> tuple[Offsets, Names, float]:
    """Of some reads, the loci of the placed and the names of the others; and how much the data inflates."""
    starts, offsets = records.blocks
    picked = batch.take(np.linspace(0, batch.count - 1, _SAMPLES_A_PROBE, dtype=np.int64))
    ratio = float((offsets[-1] - offsets[0]) / (starts[-1] - starts[0]))
    return picked.loci()[picked.contig >= 0], _unplaced_names(picked), ratio


def _scatter(
    file: BamFile, decoder: Decoder, loci: Offsets, names: Names, level: int, split: Split
) -> Iterator[tuple[int, bytes]]:
    held: list[list[memoryview]] = [[] for _ in range(len(loci) + len(names) + 1)]
    size = 0

    def flush() -> Iterator[tuple[int, bytes]]:
        for partition, pieces in enumerate(held):
            if pieces:
                chunk = b"".join(pieces)
                yield partition, isal_zlib.compress(chunk, level) if level else chunk
                pieces.clear()

    for batch in file.read(split, decoder):
        partition = np.searchsorted(loci, batch.loci(), side="right")
        partition[batch.contig < 0] += np.searchsorted(names, _unplaced_names(batch), side="right")
        order = np.argsort(partition, kind="stable")
        batch = batch.take(order).compact()
        present, firsts = np.unique(partition[order], return_index=True)
        for number, piece in zip(present.tolist(), np.split(batch.data, batch.record_at[firsts[1:]])):
            held[number].append(piece.data)
        size += len(batch.data)
        if size > min(_SCATTERED_AT_ONCE, _CHUNK_BYTES * len(held)):
            yield from flush()
            size = 0
    yield from flush()


def _gather(job: Job, decoder: Decoder, inflated_total: int, _: int, chunks: Iterable[bytes]) -> StagedReads | None:
    data = bytearray()
    for chunk in chunks:
        data += isal_zlib.decompress(chunk) if scratch_level(inflated_total) else chunk
    batch = decoder.decode(np.frombuffer(data, np.uint8))
    keys, names = batch.loci(), _unplaced_names(batch)
    keys[keys == UNPLACED] += np.searchsorted(np.sort(names), names)
    order = np.argsort(keys)
    batch = order_ties(batch.take(order), keys[order])
    slices = (slice(at, at + _READS_WRITTEN_AT_ONCE) for at in range(0, batch.count, _READS_WRITTEN_AT_ONCE))
    return stage_reads(job, map(batch.take, slices), inflated_total)
