"""Which reads the caller uses: GATK's filters, then a cap on the reads that share a start."""

import numpy as np
from numpy.typing import NDArray

from ligate.caller.options import CallerOptions
from ligate.caller.samples import LEFT_OUT, Samples
from ligate.reads.batch import ReadBatch
from ligate.reads.cigar import DELETION, HARD_CLIP, INSERTION, MISMATCH, PADDING, SOFT_CLIP, cigar_element, is_aligned
from ligate.reads.flags import DUPLICATE, QC_FAILED, SECONDARY, UNMAPPED
from ligate.reads.names import mix, name_hashes
from ligate.reads.validity import well_formed
from ligate_sink.formats.arrays import Bytes
from ligate_sink.formats.bam.header import BamHeader
from ligate_sink.formats.bam.layout import NAME_AT, NAME_LENGTH_AT, load_u8
from ligate_sink.jit.kernels import kernel, leaf

_NO_MAPQ = 255
_MIXER = 0x2545F4914F6CDD1D


def passes_filters(batch: ReadBatch, header: BamHeader, samples: Samples, options: CallerOptions) -> NDArray[np.bool_]:
    passed = well_formed(batch, header)
    passed &= (batch.flag & (UNMAPPED | SECONDARY | DUPLICATE | QC_FAILED) == 0) & (batch.end > batch.start)
    passed &= (batch.mapq >= options.minimum_mapping_quality) & (batch.mapq != _NO_MAPQ) & (batch.start >= 0)
    if options.sample_name is not None:
        passed &= samples.of_group[np.maximum(batch.group, 0)] != LEFT_OUT
    _drop_odd_cigars(batch.data, batch.cigar_at, batch.cigar_count, passed)
    return passed


def downsample(batch: ReadBatch, limit: int) -> NDArray[np.bool_] | None:
    """Which reads to keep so that at most `limit` share a start; None if that is all of them.

    Those that hash lowest stay, so the choice depends on nothing but the reads at that start. Mates hash apart:
    as with GATK's random draw, an amplicon's two ends then show different molecules.
    """
    if not limit or not (batch.start[limit:] == batch.start[:-limit]).any():
        return None
    order = np.lexsort((mix(name_hashes(batch), batch.flag), batch.start))
    kept = np.ones(batch.count, np.bool_)
    kept[order[limit:]] = batch.start[limit:] != batch.start[:-limit]
    return kept


@leaf
def name_hash(data: Bytes, record_at: int) -> int:
    value = np.int64(0)
    for at in range(record_at + NAME_AT, record_at + NAME_AT + load_u8(data, record_at + NAME_LENGTH_AT)):
        value = (value ^ (value >> 29) ^ load_u8(data, at)) * _MIXER
    return int(value)


@kernel
def _drop_odd_cigars(
    data: Bytes, cigar_at: NDArray[np.int64], cigar_count: NDArray[np.int32], passed: NDArray[np.bool_]
) -> None:
    """Drop misplaced clips, empty elements, indels side by side, and deletions at either end."""
    for read in range(len(passed)):
        count = cigar_count[read]
        if count == 1 or not passed[read]:
            continue
        first, last = 0, count - 1
        for clip in (HARD_CLIP, SOFT_CLIP):
            if first <= last and cigar_element(data, cigar_at[read], first) & 15 == clip:
                first += 1
            if first <= last and cigar_element(data, cigar_at[read], last) & 15 == clip:
                last -= 1
        after_indel = False
        for index in range(count):
            element = cigar_element(data, cigar_at[read], index)
            operator = element & 15
            if element < 16 or operator > MISMATCH:
                passed[read] = False
            elif index < first or index > last or operator == PADDING:
                continue
            elif is_aligned(operator):
                after_indel = False
            elif not after_indel and (operator == INSERTION or (operator == DELETION and first < index < last)):
                after_indel = True
            else:
                passed[read] = False
