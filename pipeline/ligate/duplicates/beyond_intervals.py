"""With intervals, pass one loads more than was asked for: a read's flag depends on its whole duplicate set.

It loads the intervals' flanks, and the distant mates and primaries that reads on the intervals point to. If those are
spread over the genome, or a record does not say where they are, or the reads are long, it loads the whole file.
"""

import functools
import re
from collections.abc import Mapping

import numpy as np

from ligate.duplicates.keys import distances_to_ends, five_prime_ends
from ligate.duplicates.options import DuplicateOptions
from ligate.intervals import Intervals
from ligate.reads.batch import ReadBatch
from ligate.reads.flags import MATE_UNMAPPED, PAIRED, SECONDARY, SUPPLEMENTARY, UNMAPPED
from ligate.reads.passes import visit_reads
from ligate.reads.sorted_reads import SortedReads
from ligate.runtime.work import Work
from ligate_sink.formats.arrays import Offsets
from ligate_sink.formats.loci import UNPLACED, loci_of, locus_of

FLANK = 2000  # Longer than the fragments of a short-read library.
WHOLE_FILE_SHARE = 1 / 3  # Of the genome, within an index window of what is to be loaded.

_INDEX_WINDOW = 1 << 14
_READ_LENGTH = 500  # Reads with one 5' end start no further apart.
_OTHER_ALIGNMENTS = re.compile(rb"SAZ([^\0]*)")
_ALIGNMENT = re.compile(rb"([^,;]+),(\d{1,10}),[+-],[^;]*")
_ALWAYS = -1  # In place of a 5' end: the locus is needed even if no other read points to it.
_ANYWHERE = -1  # In place of a locus.


def reads_that_decide(reads: SortedReads, options: DuplicateOptions, work: Work) -> SortedReads:
    """The reads that decide which of those on the intervals are duplicates."""
    wanted, everything = reads.padded_intervals, reads.selecting(None)
    if wanted is None or _is_spread(wanted, reads):
        return everything
    contigs = {name.encode(errors="surrogateescape"): number for number, name in enumerate(reads.header.contigs)}
    look = functools.partial(_pointed_to, wanted, None if options.mark_primary_only else contigs)
    found = visit_reads(reads.selecting(wanted, _READ_LENGTH), work, "look for distant mates", look).visited
    ends, loci = np.concatenate(found or [np.empty((2, 0), np.int64)], axis=1)
    if (loci == _ANYWHERE).any():
        return everything
    loci = np.append(loci[ends == _ALWAYS], _shared(ends[ends != _ALWAYS], loci[ends != _ALWAYS]))
    needed = wanted | Intervals(loci, loci + 1)
    return everything if _is_spread(needed, reads) else reads.selecting(needed.padded(FLANK))


def _is_spread(intervals: Intervals, reads: SortedReads) -> bool:
    return intervals.padded(_INDEX_WINDOW).bases >= WHOLE_FILE_SHARE * sum(reads.header.lengths)


def _pointed_to(wanted: Intervals, contigs: Mapping[bytes, int] | None, batch: ReadBatch) -> list[Offsets]:
    """Two rows: a read's 5' end, and a distant locus that it points to. With no `contigs`, of primary reads only."""
    flag, mates = batch.flag, loci_of(batch.mate_contig, batch.mate_start)
    has_mate = (flag & (PAIRED | MATE_UNMAPPED) == PAIRED) & (mates != UNPLACED)
    mates[batch.mate_start < 0] = _ANYWHERE
    primary = flag & (UNMAPPED | SECONDARY | SUPPLEMENTARY) == 0
    own_ends = five_prime_ends(batch)
    if distances_to_ends(own_ends, batch.start).max(where=own_ends != 0, initial=0) > _READ_LENGTH:
        return [np.array([[_ALWAYS], [_ANYWHERE]])]
    ends, loci = [own_ends[primary & has_mate]], [mates[primary & has_mate]]
    if contigs is not None:
        dependent = ~primary & wanted.overlaps(batch)
        mapped = np.flatnonzero(dependent & (flag & UNMAPPED == 0)).tolist()
        primaries = [locus for read in mapped for locus in _other_alignments(batch.tags(read), contigs)]
        loci += [mates[dependent & has_mate], np.array(primaries, np.int64)]
        ends += [np.full(len(loci[1]) + len(loci[2]), _ALWAYS)]
    found = np.stack([np.concatenate(ends), np.concatenate(loci)])
    return [found[:, ~wanted.padded(FLANK - _READ_LENGTH).touch(found[1], found[1] + 1)]]


def _other_alignments(tags: bytes, contigs: Mapping[bytes, int]) -> list[int]:
    """The primary is one of those in the SA tag, usually the first."""
    listed = _ALIGNMENT.findall(tag[1]) if (tag := _OTHER_ALIGNMENTS.search(tags)) else []
    loci = [locus_of(contigs[name], int(start) - 1) for name, start in listed if name in contigs]
    return loci if listed else [_ANYWHERE]


def _shared(ends: Offsets, loci: Offsets) -> Offsets:
    """The loci that two reads with one 5' end point to. A read that is alone in this stays, wherever its mate ends."""
    order = np.lexsort((loci, ends))
    ends, loci = ends[order], loci[order]
    shared = (np.diff(ends) == 0) & (np.diff(loci) <= _READ_LENGTH)
    return np.append(loci[:-1][shared], loci[1:][shared])
