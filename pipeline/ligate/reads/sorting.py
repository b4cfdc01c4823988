"""Sorting reads by coordinate, through the engine's shuffle, into partitions that each fit a worker's memory."""

import functools
import itertools
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from ligate.reads.batch import UNPLACED, ReadBatch
from ligate.reads.decoding import Decoder
from ligate.reads.lanes import Lane
from ligate.reads.names import name_hashes
from ligate.reads.ordering import order_ties
from ligate.reads.seeking import probe
from ligate.reads.staging import StagedReads, scratch_level, sorted_lane, stage_reads
from ligate.runtime.work import Work
from ligate_fs import Job
from ligate_sink.formats import bgzf
from ligate_sink.formats.bgzf import Offsets, Source
from ligate_sink.reading.bam_stream import Records, read_between

# Sizes of inflated data.
PARTITION_BYTES = 256 << 20
_SMALLEST_PARTITION = 8 << 20
_SCATTERED_AT_ONCE = 128 << 20
_READS_WRITTEN_AT_ONCE = 1 << 15

_PROBE_SPACING = 2 << 20
_MOST_PROBES = 1 << 15
_SAMPLES_A_PROBE = 32


def sort_reads(name: str, source: Source, decoder: Decoder, first_record: int, work: Work) -> Lane:
    spacing = max(min(_PROBE_SPACING, source.size // 16), source.size // _MOST_PROBES, 4 * bgzf.MAX_BLOCK)
    probes = probe(source, decoder, first_record, spacing, _sample, work)
    inflated = int(source.size * np.mean([ratio for _, ratio in probes.values()] or [4]))
    partitions = max(-(-inflated // PARTITION_BYTES), min(2 * work.workers, inflated // _SMALLEST_PARTITION), 1)
    samples = np.sort(np.concatenate([np.empty(0, np.int64), *(keys for keys, _ in probes.values())]))
    splitters = np.unique(samples[np.arange(1, partitions) * len(samples) // partitions]) if probes else samples

    edges = [*[first_record, *probes][:: max(len(probes) // partitions, 1)], source.size << 16]
    scatter = functools.partial(_scatter, source, decoder, splitters, scratch_level(inflated))
    gather = functools.partial(_gather, work.job, decoder, inflated)
    parts = work.shuffle("sort", scatter, list(itertools.pairwise(edges)), gather, len(splitters) + 1)
    lane = sorted_lane(work.job, name, [part for part in parts if part])
    assert lane is not None
    return lane


def _sort_keys(batch: ReadBatch) -> NDArray[np.int64]:
    """Unplaced reads are spread by their names' hashes, which keeps mates together and partitions even."""
    keys = batch.places()
    unplaced = np.flatnonzero(keys == UNPLACED)
    keys[unplaced] += (name_hashes(batch.take(unplaced)) >> np.uint64(33)).astype(np.int64)
    return keys


def _sample(records: Records, batch: ReadBatch) -> tuple[Offsets, float]:
    """Some keys, and how much the data inflates."""
    starts, offsets = records.blocks
    picked = batch.take(np.linspace(0, batch.count - 1, _SAMPLES_A_PROBE, dtype=np.int64))
    return _sort_keys(picked), float((offsets[-1] - offsets[0]) / (starts[-1] - starts[0]))


def _scatter(
    source: Source, decoder: Decoder, splitters: Offsets, level: int, split: tuple[int, int]
) -> Iterator[tuple[int, bytes]]:
    held: list[list[bytes]] = [[] for _ in range(len(splitters) + 1)]
    size = 0

    def flush() -> Iterator[tuple[int, bytes]]:
        for partition, pieces in enumerate(held):
            if pieces:
                yield partition, bgzf.deflate(b"".join(pieces), level)[0].tobytes()
                pieces.clear()

    for records in read_between(source, decoder.contigs, *split):
        batch = decoder.decode(records.data, records.record_at)
        partition = np.searchsorted(splitters, _sort_keys(batch), side="right")
        order = np.argsort(partition, kind="stable")
        batch = batch.take(order).compact()
        present, firsts = np.unique(partition[order], return_index=True)
        for number, piece in zip(present.tolist(), np.split(batch.data, batch.record_at[firsts[1:]])):
            held[number].append(piece.tobytes())
        size += len(batch.data)
        if size > _SCATTERED_AT_ONCE:
            yield from flush()
            size = 0
    yield from flush()


def _gather(
    job: Job, decoder: Decoder, inflated_total: int, _partition: int, chunks: Iterable[bytes]
) -> StagedReads | None:
    data = bytearray()
    for chunk in chunks:
        data += bgzf.inflate(chunk, "the sort's scratch data").data
    batch = decoder.decode(np.frombuffer(data, np.uint8))
    keys = _sort_keys(batch)
    order = np.argsort(keys)
    batch = order_ties(batch.take(order), keys[order])
    slices = (slice(at, at + _READS_WRITTEN_AT_ONCE) for at in range(0, batch.count, _READS_WRITTEN_AT_ONCE))
    return stage_reads(job, map(batch.take, slices), inflated_total)
