"""Which reads the stages after duplicate marking can use."""

import numpy as np
from numpy.typing import NDArray

from ligate.reads.batch import NO_GROUP, ReadBatch
from ligate.reads.cigar import SKIP, cigar_element, consumes_read
from ligate.reads.flags import UNMAPPED
from ligate_fs.errors import InputError
from ligate_sink.formats.bam.header import BamHeader
from ligate_sink.formats.bam.layout import load_u8
from ligate_sink.jit.kernels import kernel


def well_formed(batch: ReadBatch, header: BamHeader) -> NDArray[np.bool_]:
    """GATK's rule: a read group, bases with qualities, no N operator, and, if mapped, a start within the contig
    and a CIGAR as long as the read."""
    mapped = (batch.flag & UNMAPPED == 0) & (batch.contig >= 0) & (batch.start >= 0)
    passed: NDArray[np.bool_] = (batch.group >= 0) & (batch.length > 0)
    if mapped.any():
        passed &= ~mapped | (batch.start < header.length_array[batch.contig])
    _check_cigars(batch, mapped, passed)
    return passed


def require_groups(batch: ReadBatch, name: str) -> None:
    """Refuse a read whose group is missing or is not in the header."""
    strays = np.flatnonzero(batch.group < 0)
    if not len(strays):
        return
    stray = batch.take(strays[:1]).compact()
    if stray.group[0] == NO_GROUP:
        cause = "has no read group (RG tag)"
    else:
        tags = stray.data[stray.qual_at[0] + stray.length[0] :].tobytes()
        group = tags.partition(b"RGZ")[2].partition(b"\0")[0].decode(errors="replace")
        cause = f"is in read group {group}, which the header lacks"
    raise InputError(f"{name}: read {stray.name(0)} {cause}. `samtools addreplacerg` can mend that")


@kernel
def _check_cigars(batch: ReadBatch, mapped: NDArray[np.bool_], passed: NDArray[np.bool_]) -> None:
    data = batch.data
    for read in range(len(passed)):
        if not passed[read]:
            continue
        sound = load_u8(data, batch.qual_at[read]) != 255
        bases = 0
        for index in range(batch.cigar_count[read]):
            element = cigar_element(data, batch.cigar_at[read], index)
            if element & 15 == SKIP:
                sound = False
            if consumes_read(element & 15):
                bases += element >> 4
        passed[read] = sound and (bases == batch.length[read] or not mapped[read])
