"""BaseRecalibrator: compare the reads with the reference, away from known sites."""

import itertools
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ligate.bqsr.counts import GroupCounts, RecalibrationCounts
from ligate.bqsr.covariates import (
    QUALITIES,
    Cells,
    find_cells,
    group_keys,
    restore_original_qualities,
    too_long,
    wide,
)
from ligate.bqsr.options import BqsrOptions
from ligate.reads.batch import ReadBatch
from ligate.reads.cigar import BASE_LETTERS, DELETION, INSERTION, SOFT_CLIP, cigar_element, is_aligned
from ligate.reads.clipping import adaptor_boundary
from ligate.reads.flags import DUPLICATE, QC_FAILED, REVERSE, SECONDARY, UNMAPPED
from ligate.reads.validity import well_formed
from ligate.reference.checks import check_reads
from ligate_sink.formats.arrays import Bytes
from ligate_sink.formats.bam.header import BamHeader
from ligate_sink.formats.bam.layout import load_u8
from ligate_sink.jit.kernels import kernel, leaf
from ligate_sink.reading.reference import Reference

if TYPE_CHECKING:
    from ligate.bqsr.known_sites import KnownSites

# Bits of a position's entry in the map of known sites. WITHIN means that one site covers it and the one before.
_KNOWN, _WITHIN = 1, 2
# A base's state. One addition to a cell counts an observation in its low half and an error in its high half.
_ERROR, _SKIPPED = 1, 2
_WEIGHTS = np.array([1, 1 + (1 << 32), 0, 0], np.int64)
_N = ord("N")
_LETTER_PAIRS = np.array(list(itertools.product(BASE_LETTERS, repeat=2)), np.uint8)
_MAX_OVERHANG = 1 << 20


def count_batch(
    batch: ReadBatch, header: BamHeader, reference: Reference, sites: "KnownSites", options: BqsrOptions
) -> RecalibrationCounts:
    """Count the reads that GATK would. The batch may hold any others, and is not changed."""
    keys = group_keys(header)
    seen = frozenset(keys[group] for group in _distinct(batch.group[batch.group >= 0]))
    used = well_formed(batch, header) & (batch.flag & (UNMAPPED | SECONDARY | DUPLICATE | QC_FAILED) == 0)
    used &= (batch.mapq != 0) & (batch.mapq != 255) & (batch.contig >= 0) & (batch.start >= 0)
    check_reads(reference, header, batch)
    bases_seen = int(batch.length.sum())
    batch = batch.take(used)
    if not batch.count:
        return RecalibrationCounts({}, seen, bases_seen)
    if options.use_original_qualities:
        batch = batch._replace(data=batch.data.copy())
        restore_original_qualities(batch)

    present = sorted({keys[group] for group in _distinct(batch.group)})
    slots = {key: slot for slot, key in enumerate(present)}
    slot_of_group = np.array([slots.get(key, 0) for key in keys], np.int64)
    longest = int(batch.length.max())
    by_context = np.zeros((len(present), QUALITIES, 4**options.context_size + 1), np.int64)
    by_cycle = np.zeros((len(present), QUALITIES, 2 * min(longest, options.maximum_cycle)), np.int64)
    steps = np.empty((int(batch.cigar_count.max()) + 2, 3), np.int64)
    letters, states = np.empty((2, longest + 1), np.uint8)
    scratch = steps, letters, states, Cells.allocate(batch, options, by_cycle.shape[2])
    tables = by_context.ravel(), by_cycle.ravel()

    for reads in batch.windows():
        contig, origin = int(reads.contig[0]), int(reads.start.min())
        end = min(max(origin, int(reads.end.max())), header.lengths[contig] + _MAX_OVERHANG) + 1
        bases = reference.fetch(header.contigs[contig], origin, end)
        known = np.zeros(len(bases), np.uint8)
        for starts, ends in sites.overlapping(contig, origin, end):
            _mark_sites(starts - origin, ends - origin, known)
        refused = _count(reads, slot_of_group, origin, bases, known, options.preserve_below, *scratch, *tables)
        if refused >= 0:
            raise too_long(reads, refused, options.maximum_cycle)

    groups = {
        key: GroupCounts(_halves(by_context[slot]), _halves(by_cycle[slot]))
        for key, slot in slots.items()
        if by_context[slot].any()
    }
    return RecalibrationCounts(groups, seen, bases_seen)


def _distinct(groups: NDArray[np.int32]) -> list[int]:
    found: list[int] = np.flatnonzero(np.bincount(groups)).tolist()
    return found


def _halves(cells: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.stack([cells & 0xFFFFFFFF, cells >> 32])


@kernel
def _mark_sites(starts: NDArray[np.int64], ends: NDArray[np.int64], known: Bytes) -> None:
    for site in range(len(starts)):
        for position in range(max(starts[site], 0), min(ends[site], len(known))):
            known[position] |= _KNOWN | _WITHIN * (position > starts[site])


@leaf
def _unpack_letters(data: Bytes, seq_at: int, length: int, letters: Bytes) -> None:
    for pair in range((length + 1) >> 1):
        packed = np.uint64(load_u8(data, seq_at + pair))
        left, right = _LETTER_PAIRS[packed, 0], _LETTER_PAIRS[packed, 1]
        letters[np.uint64(2 * pair)] = left
        letters[np.uint64(2 * pair + 1)] = right


@leaf
def _read_steps(data: Bytes, cigar_at: int, elements: int, steps: NDArray[np.int64]) -> tuple[int, int, int, int]:
    """Rewrite a CIGAR as steps of (deleted, inserted, aligned) bases, with no deletion at either end, as GATK does.

    Returns the number of steps, the range of bases that are not soft-clipped, and the reference bases covered.
    """
    count = first = kept = span = deleted = inserted = 0
    for index in range(elements):
        element = cigar_element(data, cigar_at, index)
        operator, length = element & 15, element >> 4
        if operator == SOFT_CLIP and count == 0 and inserted == 0:
            first += length
        elif operator == INSERTION:
            inserted += length
        elif operator == DELETION and count > 0:
            deleted += length
        elif is_aligned(operator) and length > 0:
            steps[count, 0], steps[count, 1], steps[count, 2] = deleted, inserted, length
            count, kept, span = count + 1, kept + inserted + length, span + deleted + length
            deleted = inserted = 0
    if inserted:
        steps[count, 0], steps[count, 1], steps[count, 2] = 0, inserted, 0
        count += 1
    return count, first, first + kept + inserted, span


@leaf
def _base_at(steps: NDArray[np.int64], count: int, distance: int) -> tuple[int, int]:
    """The unclipped base that is aligned `distance` into the reference, and 1; inside a deletion, the next, and 0."""
    base = 0
    for step in range(count):
        if distance < steps[step, 0]:
            return base, 0
        distance -= steps[step, 0]
        base += steps[step, 1]
        if distance < steps[step, 2]:
            break
        distance -= steps[step, 2]
        base += steps[step, 2]
    return base + distance, 1


@kernel
def _count(
    batch: ReadBatch,
    slot_of_group: NDArray[np.int64],
    origin: int,
    reference: Bytes,
    known: Bytes,
    lowest_counted: int,
    steps: NDArray[np.int64],
    letters: Bytes,
    states: Bytes,
    cells: Cells,
    by_context: NDArray[np.int64],
    by_cycle: NDArray[np.int64],
) -> int:
    """Returns the first read that has more cycles than the table, or -1."""
    data, cycle_cells, context_cells = batch.data, cells.by_cycle, cells.by_context
    for read in range(len(batch.flag)):
        flag, start, qual_at = wide(batch.flag[read]), wide(batch.start[read]), batch.qual_at[read]
        count, base, last, span = _read_steps(data, batch.cigar_at[read], batch.cigar_count[read], steps)
        first, position = base, start - origin
        boundary = adaptor_boundary(flag, start, start + span, batch.mate_start[read], batch.template_length[read])
        if start <= boundary < start + span:
            offset, aligned = _base_at(steps, count, boundary - start)
            if flag & REVERSE:
                first = base + offset + aligned
            else:
                last = base + offset
        if first >= last or position + span >= len(reference):
            continue
        if 2 * (last - first) > cells.cycles:
            return read
        _unpack_letters(data, batch.seq_at[read], wide(batch.length[read]), letters)

        for step in range(count):
            deleted, inserted, aligned = steps[step, 0], steps[step, 1], steps[step, 2]
            # A deletion that clipping leaves at an end is gone. A site inside any other masks the base on each side.
            inner = first < base and base + inserted < last
            touched = False
            for offset in range(deleted if inner else 0):
                touched |= known[position + offset] != 0
            within = span > 0 and known[position + (deleted if inner or base <= first else 0)] & _WITHIN != 0
            position += deleted
            for offset in range(inserted):
                states[base + offset] = _SKIPPED if within else 0
            for offset in range(aligned):
                at, here = np.uint64(base + inserted + offset), np.uint64(position + offset)
                states[at] = (letters[at] != reference[here]) * _ERROR | (known[here] & _KNOWN) * _SKIPPED
            if touched:
                states[base - 1] = states[base] = _SKIPPED
            base, position = base + inserted + aligned, position + aligned

        for offset in range(first, last):
            at = np.uint64(offset)
            states[at] |= ((letters[at] == _N) | (load_u8(data, qual_at + offset) < lowest_counted)) * _SKIPPED
        find_cells(data, batch.seq_at[read], qual_at, first, last, flag, slot_of_group[batch.group[read]], cells)
        for offset in range(first, last):
            at = np.uint64(offset)
            weight = _WEIGHTS[states[at]]
            by_context[context_cells[at]] += weight
            by_cycle[cycle_cells[at]] += weight
    return -1
