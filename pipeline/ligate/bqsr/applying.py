"""ApplyBQSR: rewrite qualities through two small look-up tables for each read group."""

import numpy as np
from numpy.typing import NDArray

from ligate.bqsr.covariates import (
    QUALITIES,
    Cells,
    find_cells,
    find_tag,
    group_keys,
    original_quality_tags,
    restore_original_qualities,
    too_long,
    wide,
)
from ligate.bqsr.model import quantization_map, static_map
from ligate.bqsr.options import MAX_QUALITY, BqsrOptions
from ligate.bqsr.table import GroupTable, RecalibrationTable
from ligate.reads.batch import ReadBatch
from ligate.reads.tags import rewrite_tags
from ligate.reads.validity import well_formed
from ligate_fs.errors import InputError
from ligate_sink.formats import contig_names
from ligate_sink.formats.arrays import Bytes
from ligate_sink.formats.bam.header import BamHeader
from ligate_sink.formats.bam.layout import load_u8, load_u32
from ligate_sink.jit.kernels import kernel

_INDEL_QUALITY_TAGS = (b"BI", b"BD")
_INSERTION_QUALITIES, _DELETION_QUALITIES = (int.from_bytes(tag + b"Z", "little") for tag in _INDEL_QUALITY_TAGS)
# A base's two table entries sum to an index into `final`. A recalibrated quality, which lies within -60 and 153 before
# it is clamped, is stored _SHIFTED; a quality that is to stay as it is, _KEPT.
_SHIFTED, _KEPT = 96, 256


class Recalibrator:
    """Picklable. Reads with no qualities or no read group pass unchanged."""

    def __init__(self, table: RecalibrationTable, header: BamHeader, options: BqsrOptions) -> None:
        self._options, self._trained_with, self._header = options, table.options, header
        self._table_name, self._table_keys = table.name, list(table.groups)
        self._keys = group_keys(header)
        slots = {key: slot for slot, key in enumerate(dict.fromkeys(self._keys))}
        self._slot_of_group = np.array([slots[key] for key in self._keys], np.int64)
        accepted = table.groups.keys() | table.untrained
        self._refused = np.array([key not in accepted and not options.allow_missing_read_group for key in self._keys])

        dynamic = _dynamic_map(table, options.quantize_quals)
        static = static_map(options.static_quantized_quals, options.round_down_quantized)
        recalibrated = static[dynamic[np.clip(np.arange(_KEPT) - _SHIFTED, 1, MAX_QUALITY)]]
        self._final = np.append(recalibrated, np.arange(QUALITIES)).astype(np.uint8)

        # The last column serves every cycle that training did not see.
        cycles = max((group.by_cycle.shape[2] for group in table.groups.values()), default=0) + 1
        self._by_cycle = np.empty((len(slots), QUALITIES, cycles), np.uint16)
        self._by_context = np.zeros((len(slots), QUALITIES, 4**table.options.context_size + 1), np.int8)
        for key, slot in slots.items():
            if key in table.groups:
                self._fill(slot, table.groups[key])
            else:
                self._by_cycle[slot] = _KEPT + static[dynamic][:, None]

    def _fill(self, slot: int, group: GroupTable) -> None:
        base, by_context, by_cycle = group.estimates(self._options.global_prior)
        self._by_cycle[slot] = _SHIFTED + base
        self._by_cycle[slot, :, : by_cycle.shape[1]] = _SHIFTED + base + by_cycle
        self._by_context[slot, :, :-1] = by_context
        preserved = np.arange(self._options.preserve_below)
        self._by_cycle[slot, preserved] = _KEPT + preserved[:, None]
        self._by_context[slot, preserved] = 0

    def apply(self, batch: ReadBatch) -> ReadBatch:
        """Qualities change in place. Use the result: records are rebuilt if tags come or go."""
        if not batch.count or not self._keys:
            return batch
        self._check(batch)
        if self._options.use_original_qualities:
            restore_original_qualities(batch)
        extra, sizes = np.empty(0, np.uint8), np.zeros(batch.count, np.int64)
        if self._options.emit_original_quals:
            extra, sizes = original_quality_tags(batch)
        cells = Cells.allocate(batch, self._trained_with, self._by_cycle.shape[2])
        tables = self._by_cycle.ravel(), self._by_context.ravel(), self._final
        stale_tags = _recalibrate(batch, self._slot_of_group, cells, *tables)
        if stale_tags or len(extra):
            return rewrite_tags(batch, drop=_INDEL_QUALITY_TAGS, extra=extra, extra_sizes=sizes)
        return batch

    def _check(self, batch: ReadBatch) -> None:
        """Malformed reads, which GATK would drop, are no cause for a refusal."""
        if batch.length.max() > self._trained_with.maximum_cycle or self._refused.any():
            batch = batch.take(well_formed(batch, self._header))
        if batch.length.max(initial=0) > self._trained_with.maximum_cycle:
            raise too_long(batch, int(batch.length.argmax()), self._trained_with.maximum_cycle)
        if self._refused.any() and (strays := self._refused[batch.group]).any():
            raise InputError(
                f"Read group {self._keys[batch.group[strays.argmax()]]} (its PU, or else its ID) is not in "
                f"{self._table_name}, which has {contig_names.some(self._table_keys)}. Use the table made from these "
                "reads, or pass --allow-missing-read-group to leave the group's qualities as they are"
            )


def _dynamic_map(table: RecalibrationTable, levels: int) -> NDArray[np.int64]:
    if levels == 0:
        return np.arange(QUALITIES)
    histogram, stored = table.quantization
    stored_levels = 1 + np.count_nonzero(np.diff(stored))
    return np.array(stored if levels < 0 or levels == stored_levels else quantization_map(histogram, levels))


@kernel
def _recalibrate(
    batch: ReadBatch,
    slot_of_group: NDArray[np.int64],
    cells: Cells,
    by_cycle: NDArray[np.uint16],
    by_context: NDArray[np.int8],
    final: Bytes,
) -> bool:
    """Returns whether any read has insertion or deletion qualities from an earlier recalibration."""
    data, cycle_cells, context_cells = batch.data, cells.by_cycle, cells.by_context
    stale_tags = False
    for read in range(len(batch.flag)):
        flag, length, qual_at = wide(batch.flag[read]), wide(batch.length[read]), batch.qual_at[read]
        if batch.group[read] < 0 or length == 0 or load_u8(data, qual_at) == 255:
            continue
        first = wide(0)  # A literal would make Numba compile find_cells once more.
        find_cells(data, batch.seq_at[read], qual_at, first, length, flag, slot_of_group[batch.group[read]], cells)
        for base in range(length):
            index = np.int64(by_cycle[cycle_cells[np.uint64(base)]]) + by_context[context_cells[np.uint64(base)]]
            data[np.uint64(qual_at + base)] = final[np.uint64(index)]
        record_at, tags_at = batch.record_at[read], qual_at + length
        if not stale_tags and record_at + load_u32(data, record_at) - tags_at >= length:
            for tag in (_INSERTION_QUALITIES, _DELETION_QUALITIES):
                stale_tags |= find_tag(data, tags_at, record_at, tag) >= 0
    return stale_tags
