"""Which reads the caller uses: GATK's filters, then a cap on the reads that share a start."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from ligate.caller.options import CallerOptions
from ligate.caller.samples import LEFT_OUT, Samples
from ligate.genotyping.genotypes import Indices, Ints
from ligate.intervals.spans import Span
from ligate.reads.batch import ReadBatch
from ligate.reads.cigar import DELETION, HARD_CLIP, INSERTION, MISMATCH, PADDING, SOFT_CLIP, cigar_element, is_aligned
from ligate.reads.flags import DUPLICATE, QC_FAILED, SECONDARY, UNMAPPED
from ligate.reads.names import mix, name_hashes
from ligate_sink.formats.arrays import Bytes
from ligate_sink.formats.loci import locus_of
from ligate_sink.jit.kernels import leaf, leaf_kernel

FATES = "used", "unmapped", "secondary", "failed QC", "duplicate", "mapping quality", "sample", "CIGAR", "downsampled"
USED, _UNMAPPED, _SECONDARY, _QC_FAILED, _DUPLICATE, _MAPQ, _SAMPLE, _CIGAR, DOWNSAMPLED = range(len(FATES))

_NO_MAPQ = 255


class ReadFilter:
    """For well-formed reads, in batches that hold either all or none of the reads that share a start."""

    def __init__(self, samples: Samples, options: CallerOptions) -> None:
        self._samples, self._options = samples, options
        self._dropped: dict[str, list[Indices]] = {"filtered_reads": [], "downsampled_reads": []}

    def fates(self, batch: ReadBatch) -> Bytes:
        """For each read an index into FATES: that it is used, or the first reason why not."""
        fates, limit = np.empty(batch.count, np.uint8), self._options.max_reads_per_alignment_start
        _filter(batch, self._samples.of_group, self._options.minimum_mapping_quality, fates)
        if limit and (batch.start[limit:] == batch.start[:-limit]).any():
            # Those that hash lowest stay, so the choice depends on nothing but the reads at that start. Mates hash
            # apart: as with GATK's random draw, an amplicon's two ends then show different molecules.
            passed = np.flatnonzero(fates == USED)
            loci = batch.loci()[passed]
            order = np.lexsort((mix(name_hashes(batch), batch.flag)[passed], loci))
            fates[passed[order[limit:]][loci[limit:] == loci[:-limit]]] = DOWNSAMPLED
        return fates

    def __call__(self, batch: ReadBatch) -> NDArray[np.bool_]:
        """Which reads are used. The others are remembered for `counts`."""
        fates = self.fates(batch)
        dropped = np.flatnonzero(fates)
        loci, downsampled = batch.take(dropped).loci(), fates[dropped] == DOWNSAMPLED
        for tallies, own in zip(self._dropped.values(), (loci[~downsampled], loci[downsampled])):
            tallies.append(np.stack(np.unique(own, return_counts=True)))
        used: NDArray[np.bool_] = fates == USED
        return used

    def counts(self, spans: Iterable[Span]) -> Counter[str]:
        """Of the dropped reads that start in these sorted spans. Those that were shown twice count once."""
        edges, counts = np.array([locus_of(span[0], edge) for span in spans for edge in span[1:]]), Counter[str]()
        for name, tallies in self._dropped.items():
            loci, reads = np.concatenate([np.empty((2, 0), np.int64), *tallies], axis=1)
            loci, firsts = np.unique(loci, return_index=True)
            counts[name] = int(reads[firsts][edges.searchsorted(loci, "right") % 2 == 1].sum())
        return counts


@leaf_kernel
def _filter(batch: ReadBatch, sample_of_group: Ints, lowest_mapq: int, fates: Bytes) -> None:
    for read in range(len(fates)):
        flag, fate = batch.flag[read], USED
        if flag & UNMAPPED or batch.start[read] < 0:
            fate = _UNMAPPED
        elif flag & (SECONDARY | QC_FAILED | DUPLICATE):
            fate = _SECONDARY if flag & SECONDARY else _QC_FAILED if flag & QC_FAILED else _DUPLICATE
        elif not lowest_mapq <= batch.mapq[read] < _NO_MAPQ:
            fate = _MAPQ
        elif sample_of_group[batch.group[read]] == LEFT_OUT:
            fate = _SAMPLE
        elif batch.end[read] == batch.start[read] or (
            batch.cigar_count[read] > 1 and _is_odd(batch.data, batch.cigar_at[read], batch.cigar_count[read])
        ):
            fate = _CIGAR
        fates[read] = fate


@leaf
def _is_odd(data: Bytes, cigar_at: int, count: int) -> bool:
    """Whether a CIGAR has misplaced clips, empty elements, indels side by side, or a deletion at either end."""
    first, last = 0, count - 1
    for clip in (HARD_CLIP, SOFT_CLIP):
        if first <= last and cigar_element(data, cigar_at, first) & 15 == clip:
            first += 1
        if first <= last and cigar_element(data, cigar_at, last) & 15 == clip:
            last -= 1
    after_indel = False
    for index in range(count):
        element = cigar_element(data, cigar_at, index)
        operator = element & 15
        if element < 16 or operator > MISMATCH:
            return True
        if first <= index <= last and operator != PADDING:
            is_indel = operator == INSERTION or (operator == DELETION and first < index < last)
            if not is_aligned(operator) and (after_indel or not is_indel):
                return True
            after_indel = is_indel
    return False
