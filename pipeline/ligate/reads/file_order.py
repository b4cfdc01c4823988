"""Reads in the order of their files, cut into splits for workers."""

import dataclasses
from collections.abc import Iterator

from ligate.reads.batch import ReadBatch
from ligate.reads.decoding import Decoder
from ligate.reads.files.bam import Split
from ligate.reads.inputs import Inputs, ReadsFile, split_size
from ligate.runtime.work import Work
from ligate_sink.reading.reference import Reference


@dataclasses.dataclass(frozen=True)
class FileSplit:
    """Picklable. It may begin between two mates."""

    file: ReadsFile
    bounds: Split
    decoder: Decoder

    def batches(self) -> Iterator[ReadBatch]:
        return self.file.read(self.bounds, self.decoder)


def splits_in_file_order(inputs: Inputs, work: Work, reference: Reference | None = None) -> list[FileSplit]:
    """One file after another. Read groups are numbered as in `inputs.header`."""
    splits = []
    for file in inputs.files_with(reference):
        assert isinstance(file, ReadsFile)
        decoder = Decoder(inputs.header, file.name)
        splits += [FileSplit(file, bounds, decoder) for bounds in file.splits(split_size(file, work.workers), work)]
    return splits
