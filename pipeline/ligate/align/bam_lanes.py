"""Lanes of unaligned BAM, CRAM or SAM. Their reads keep their read groups and other tags."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from ligate.align.lanes import Stretch
from ligate.align.unaligned import PHRED_OFFSET, Names, UnalignedReads
from ligate.reads import flags
from ligate.reads.batch import ReadBatch, gather_ranges
from ligate.reads.decoding import Decoder
from ligate.reads.files.bam import BamFile, Split
from ligate.reads.inputs import ReadsFile
from ligate.reads.tags import rewrite_tags
from ligate.runtime.work import Work
from ligate_fs.errors import InputError
from ligate_sink.formats.arrays import Buffer, as_array
from ligate_sink.formats.bam.decoding import BASES
from ligate_sink.formats.bam.layout import NAME_AT, NAME_LENGTH_AT
from ligate_sink.formats.fastq import MAX_LENGTH

_BYTES_A_BASE = 2
_SMALLEST_SPLIT, _MOST_SPLITS = 1 << 19, 1 << 13
_HIGHEST_QUALITY = 93
_TWO_BASES = np.stack([np.repeat(BASES, 16), np.tile(BASES, 16)], axis=1)
_MATES = flags.FIRST_OF_PAIR | flags.SECOND_OF_PAIR
_ALIGNMENT_TAGS = (b"NM", b"MD", b"MC", b"MQ", b"SA", b"AS", b"XS", b"XA")  # Left by an earlier aligner.


@dataclasses.dataclass(frozen=True)
class BamLane:
    file: ReadsFile
    splits: Sequence[Split]
    decoder: Decoder
    estimated_bases: int

    @classmethod
    def of(cls, file: ReadsFile, work: Work) -> "BamLane":
        size = 4 * file.source.size if isinstance(file, BamFile) else file.inflated_size
        splits = file.splits(max(size // 4 // _MOST_SPLITS, _SMALLEST_SPLIT), work)
        return cls(file, splits, Decoder(file.header, file.name), size // _BYTES_A_BASE)

    def stretches(self) -> Iterator[Stretch]:
        waiting, before = ReadBatch.empty(), 0  # A read whose mate is yet to come.
        for number, split in enumerate(self.splits, 1):
            for batch in self.file.read(split, self.decoder):
                batch = ReadBatch.concatenate([waiting, batch])
                whole = batch.count - np.count_nonzero(batch.flag & flags.PAIRED) % 2
                batch, waiting = batch.take(slice(whole)), batch.take(slice(whole, None))
                self._check(batch, before)
                before += batch.count
                yield Stretch(batch.records(), b"", number / len(self.splits))
        self._check(waiting, before)

    def parse(self, first: Buffer, second: Buffer) -> UnalignedReads:
        batch = rewrite_tags(self.decoder.decode(as_array(first).copy()), _ALIGNMENT_TAGS)
        paired = batch.flag & flags.PAIRED != 0
        batch = batch.take(np.lexsort((batch.flag & _MATES, (np.cumsum(paired) - 1) // 2, ~paired)))
        length = batch.length.astype(np.int64)
        packed = (length + 1) // 2
        bases = _TWO_BASES[gather_ranges(batch.data, batch.seq_at, packed)].ravel()
        qualities = gather_ranges(batch.data, batch.qual_at, length) + np.uint8(PHRED_OFFSET)
        data, (records_at, bases_at, qualities_at) = UnalignedReads.lay_out(batch.data, bases, qualities)
        names, tags_at = _names(batch), batch.qual_at + length
        sizes = batch.data[batch.record_at[:, None] + np.arange(4)].view("<i4").ravel()
        return UnalignedReads(
            data,
            records_at + names.at,
            names.size,
            bases_at + 2 * (np.cumsum(packed) - packed),
            qualities_at + np.cumsum(length) - length,
            length,
            records_at + tags_at,
            batch.record_at + 4 + sizes - tags_at,
            (batch.flag & (flags.PAIRED | _MATES | flags.QC_FAILED)).astype(np.int64),
        )

    def _check(self, batch: ReadBatch, before: int) -> None:
        paired, names = np.flatnonzero(batch.flag & flags.PAIRED), _names(batch)
        first, second = paired[::2], np.minimum(paired[::2] + 1, batch.count - 1)
        are_mates = names.take(first).equal(names.take(second))
        are_mates &= (batch.flag[first] ^ batch.flag[second]) & (flags.PAIRED | _MATES) == _MATES
        is_aligned = batch.flag & (flags.UNMAPPED | flags.REVERSE | flags.SECONDARY | flags.SUPPLEMENTARY)
        with_bases = np.flatnonzero(batch.length)
        faults = {
            "has been aligned: undo that with `samtools reset`": np.flatnonzero(is_aligned != flags.UNMAPPED),
            "is not followed by its mate: group the file with `samtools collate`": first[~are_mates],
            "has no read group that the header declares": np.flatnonzero(batch.group < 0),
            "has no qualities": with_bases[batch.data[batch.qual_at[with_bases]] > _HIGHEST_QUALITY],
            f"is longer than the limit of {MAX_LENGTH:,} bases": np.flatnonzero(batch.length > MAX_LENGTH),
        }
        for fault, reads in faults.items():
            if len(reads):
                raise InputError(f"{self.file.name}: record {before + reads[0] + 1:,} ({batch.name(reads[0])}) {fault}")


def _names(batch: ReadBatch) -> Names:
    sizes = batch.data[batch.record_at + NAME_LENGTH_AT].astype(np.int64) - 1
    return Names(batch.data, batch.record_at + NAME_AT, sizes)
