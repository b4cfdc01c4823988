"""Landmarks for a BAM file: from its index if that fits the file, else by probing it at intervals."""

import functools
import logging
import struct
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from ligate.reads.batch import UNPLACED, ReadBatch, place_of
from ligate.reads.decoding import Decoder
from ligate.reads.landmarks import UNKNOWN_REACH, Landmarks
from ligate.reads.lanes import out_of_order
from ligate.runtime.work import Work
from ligate_fs.errors import InputError
from ligate_fs.stores.settings import StorageOptions
from ligate_sink.formats.bam.header import BamHeader
from ligate_sink.formats.bam.layout import MAPQ_AT
from ligate_sink.formats.bgzf import Source
from ligate_sink.formats.indexes import Index, find_index
from ligate_sink.reading.bam_splitting import records_near
from ligate_sink.reading.bam_stream import Records, inflated_from

T = TypeVar("T")

_SPOT_CHECKS = 4
_PROBES_A_TASK = 64
_PROBES_AT_ONCE = 8


def landmarks_of_index(
    source: Source, header: BamHeader, first_record: int, storage_options: StorageOptions
) -> Landmarks | None:
    """None if the file has no index, or one that does not describe it."""
    try:
        index = find_index(source, storage_options)
        if index is None:
            return None
        if _describes(index, source, header, first_record):
            return Landmarks.of_index(index, first_record)
    except PermissionError:  # Without the right to list, S3 says 403 for a missing key.
        return None
    except InputError:
        pass
    logging.getLogger("ligate").warning("The index of %s is damaged or is of another file, so it is unused", source.url)
    return None


def _describes(index: Index, source: Source, header: BamHeader, first_record: int) -> bool:
    """Whether the file has what the index says at its first record, after its last, and at a few in between."""
    keys, offsets = index.reach.T
    if len(keys) and (keys[-1] >> 32 >= len(header.contigs) or offsets.min() > first_record):
        return False
    rows = np.unique(np.linspace(0, len(keys) - 1, min(_SPOT_CHECKS, len(keys)), dtype=np.int64))
    rows = rows[offsets[rows] >= first_record]  # Old indexes hold 0 for windows before the first read.
    spots = [*offsets[rows].tolist(), index.unplaced_offset or first_record]
    with ThreadPoolExecutor(len(spots)) as threads:
        *places, last = threads.map(functools.partial(_place_at, source), spots)
    return last == UNPLACED and all(place >> 32 == key >> 32 for place, key in zip(places, keys[rows].tolist()))


def _place_at(source: Source, virtual: int) -> int:
    """The place of the record at a virtual offset. The file's end counts as unplaced."""
    head = b""
    for data in inflated_from(source, virtual):
        head += data[:MAPQ_AT].tobytes()
        if len(head) >= MAPQ_AT:
            return place_of(*struct.unpack_from("<4xii", head))
    return -1 if head else UNPLACED


def probe(
    source: Source,
    decoder: Decoder,
    first_record: int,
    spacing: int,
    look: Callable[[Records, ReadBatch], T],
    work: Work,
) -> dict[int, T]:
    """What `look` makes of the records found every `spacing` bytes, by the virtual offset of the first of each."""
    positions = range((first_record >> 16) + spacing, source.size - spacing // 4, spacing)
    groups = [positions[at : at + _PROBES_A_TASK] for at in range(0, len(positions), _PROBES_A_TASK)]
    task = functools.partial(_probe_group, source, decoder, look)
    return dict(found for group in work.map("find records", task, groups) for found in group) if groups else {}


def _probe_group(
    source: Source, decoder: Decoder, look: Callable[[Records, ReadBatch], T], positions: Sequence[int]
) -> list[tuple[int, T]]:
    with ThreadPoolExecutor(_PROBES_AT_ONCE) as threads:
        found: Iterator[Records | None] = threads.map(
            functools.partial(records_near, source, decoder.contigs), positions
        )
        return [(some.virtual(0), look(some, decoder.decode(some.data, some.record_at))) for some in found if some]


def landmarks_by_probing(source: Source, decoder: Decoder, first_record: int, spacing: int, work: Work) -> Landmarks:
    """They tell where reads start but not how far they reach, so looking for overlaps with them is slow."""
    found = probe(source, decoder, first_record, spacing, _first_read, work)
    places = np.array([place for place, _ in found.values()], np.int64)
    if len(backwards := np.flatnonzero(np.diff(places) < 0)):
        raise out_of_order(source.url, list(found.values())[backwards[0] + 1][1])
    probed = Landmarks(np.array(list(found), np.int64), places + 1, np.full(len(found), UNKNOWN_REACH))
    # Of the unplaced reads, which cannot be cut apart, one landmark serves to say where prefetching may stop.
    return Landmarks.starting_at(first_record, [probed.take(slice(np.searchsorted(places, UNPLACED) + 1))])


def _first_read(_: Records, batch: ReadBatch) -> tuple[int, str]:
    return int(batch.places()[0]), batch.name(0)
