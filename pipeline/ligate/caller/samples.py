"""Which samples are called, and which of them each read group belongs to."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ligate.caller.options import CallerOptions
from ligate_fs.errors import InputError
from ligate_sink.formats.bam.header import BamHeader

LEFT_OUT = -1


class Samples(NamedTuple):
    names: list[str]  # In the order of the VCF's columns.
    of_group: NDArray[np.int32]  # An index into `names`, or LEFT_OUT.


def find_samples(header: BamHeader, options: CallerOptions) -> Samples:
    groups = header.read_groups
    if not groups:
        raise InputError("The reads have no read groups (@RG) to name their sample. `samtools addreplacerg` adds one")
    for group in groups:
        if not group.get("SM"):
            raise InputError(
                f"Read group {group.get('ID')} names no sample (SM). `samtools addreplacerg` can mend that"
            )
    names = sorted({group["SM"] for group in groups})
    if options.sample_name is not None:
        if options.sample_name not in names:
            raise InputError(f"--sample-name is {options.sample_name}, but the reads are of {', '.join(names)}")
        names = [options.sample_name]
    if options.reference_confidence and len(names) > 1:
        raise InputError(f"A gVCF holds one sample, but the reads are of {', '.join(names)}: give --sample-name")
    column = {name: index for index, name in enumerate(names)}
    return Samples(names, np.array([column.get(group["SM"], LEFT_OUT) for group in groups], np.int32))
