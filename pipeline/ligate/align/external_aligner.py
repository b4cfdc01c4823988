"""Aligning with the user's own program, which is run once for each batch."""

import dataclasses
import logging
import shlex
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import ligate_fs
from ligate.align import cache
from ligate.align.index import ALT_ENDINGS, alternative_contigs, find_files
from ligate.align.lanes import Lane
from ligate.align.unaligned import UnalignedReads
from ligate.reads import flags
from ligate.reads.batch import ReadBatch, gather_ranges
from ligate.reads.decoding import Decoder
from ligate.reads.files.sam import SamFile
from ligate.reads.names import name_column
from ligate.reads.tags import rewrite_tags
from ligate.runtime.scratch import scratch_folder
from ligate.runtime.work import Work
from ligate_fs import paths
from ligate_fs.errors import InputError, LigateError
from ligate_fs.stores.settings import StorageOptions
from ligate_sink.formats import contig_names
from ligate_sink.formats.arrays import Offsets
from ligate_sink.formats.bam.header import BamHeader
from ligate_sink.reading.reference import Reference

log = logging.getLogger(__name__)

_INDEX = "{index}"
_BATCH_BASES = 100_000_000  # As the workflows give bwa with -K. The program loads its index for each batch.
_BWA = (".amb", ".ann", ".bwt", ".pac", ".sa", ".alt")
# What the indexes of BWA, bwa-mem2 and minibwa add to their prefix. Others, such as minimap2's, are one file.
_ENDINGS = (*_BWA, *(f".64{ending}" for ending in _BWA), ".0123", ".bwt.2bit.64", ".l2b", ".mbw")


@dataclasses.dataclass(frozen=True)
class ExternalAligner:
    header: BamHeader
    command: str
    index: str
    index_files: Mapping[str, ligate_fs.Source]

    @classmethod
    def of(
        cls, header: BamHeader, reference: Reference, command: str, index: str, storage_options: StorageOptions
    ) -> "ExternalAligner":
        if _INDEX not in command:
            return cls(header, command, "", {})
        index = paths.to_url(paths.from_url(index))
        files = find_files(index, _ENDINGS, storage_options)
        if not files and not paths.is_local(index):
            files = {"": ligate_fs.open_source(index, storage_options)}
        if alternative_contigs(reference) and not files.keys() & ALT_ENDINGS:
            log.warning(
                "%s has alternative contigs, but there is no %s.alt. Unless the index leaves them out, reads of the "
                "regions that they repeat will get MAPQ 0, and variants there will be missed",
                reference.url,
                paths.shown(index),
            )
        return cls(header, command, index, files)

    @staticmethod
    def batch_size(sample_bases: int) -> int:
        return _BATCH_BASES

    def prepared(self, lanes: Sequence[Lane], work: Work) -> "ExternalAligner":
        return self

    def align(self, lane: int, reads: UnalignedReads) -> Iterator[ReadBatch]:
        if not len(reads.flag):
            return
        keys = _keys(_name_column(reads), reads.flag)
        order, primaries = np.argsort(keys), np.zeros(len(keys), np.int64)
        keys = keys[order]
        with scratch_folder("aligner") as folder:
            sam = self._run(reads, folder)
            for batch in sam.read((0, sam.source.size), Decoder(self.header, self._name)):
                own = _keys(name_column(batch), batch.flag)
                found = keys.searchsorted(own).clip(max=len(keys) - 1)
                if len(unknown := np.flatnonzero(keys[found] != own)):
                    raise InputError(
                        f"{self._name} wrote a record for {batch.name(unknown[0])} that matches no read it was given. "
                        "It gets pairs interleaved, which bwa must be told with -p"
                    )
                is_primary = batch.flag & (flags.SECONDARY | flags.SUPPLEMENTARY) == 0
                primaries += np.bincount(found[is_primary], minlength=len(keys))
                yield _with_input_tags(batch, reads, order[found])
        if len(wrong := np.flatnonzero(primaries != np.bincount(keys.searchsorted(keys), minlength=len(keys)))):
            raise InputError(
                f"{self._name} must write one primary record for each read, unmapped ones too, but wrote "
                f"{primaries[wrong[0]]} for {keys[wrong[0]][1:].decode()}"
            )

    @property
    def _name(self) -> str:
        return f"--aligner {shlex.split(self.command)[0]}"

    def _run(self, reads: UnalignedReads, folder: Path) -> SamFile:
        index = self.index and cache.local_prefix(self.index, self.index_files, verify=False)
        words = [word.replace(_INDEX, index) for word in shlex.split(self.command)]
        (folder / "reads.fastq").write_bytes(reads.fastq().data)
        with (folder / "reads.fastq").open("rb") as fastq, (folder / "reads.sam").open("wb") as output:
            try:
                ended = subprocess.run(words, stdin=fastq, stdout=output, stderr=subprocess.PIPE)
            except OSError as error:
                raise InputError(f"{self._name} cannot be run on the workers: {error.strerror}") from error
        if ended.returncode or not (folder / "reads.sam").stat().st_size:
            said = "\n".join(ended.stderr.decode(errors="replace").strip().splitlines()[-3:])
            outcome = f"failed with status {ended.returncode}" if ended.returncode else "wrote nothing"
            kind = LigateError if ended.returncode < 0 else InputError  # After a kill, the run can be resumed.
            raise kind(f"{self._name} {outcome}: {said}")
        try:
            sam = SamFile.open(ligate_fs.open_source(folder / "reads.sam"))
        except InputError as error:
            raise InputError(f"{self._name} must write SAM to its standard output") from error
        if extra := set(zip(sam.header.contigs, sam.header.lengths)) - set(
            zip(self.header.contigs, self.header.lengths)
        ):
            problem = f"The index of {self._name} is of another reference: they differ in contig {min(extra)[0]}."
            raise contig_names.mismatch(problem, "index", sam.header.contigs, "reference", self.header.contigs)
        return dataclasses.replace(sam, header=self.header)


def _name_column(reads: UnalignedReads) -> NDArray[np.bytes_]:
    letters = np.zeros((len(reads.flag), reads.name_size.max()), np.uint8)
    letters[np.arange(letters.shape[1]) < reads.name_size[:, None]] = gather_ranges(
        reads.data, reads.name_at, reads.name_size
    )
    return letters.view(f"S{letters.shape[1]}").ravel()


def _keys(names: NDArray[np.bytes_], flag: NDArray[np.integer]) -> NDArray[np.bytes_]:
    """What finds a record's read: which mate it is, and its name."""
    mate = np.where(flag & flags.PAIRED, np.where(flag & flags.SECOND_OF_PAIR, b"2", b"1"), b"0")
    return np.strings.add(mate, names)


def _with_input_tags(batch: ReadBatch, reads: UnalignedReads, read: Offsets) -> ReadBatch:
    batch.flag[reads.flag[read] & flags.QC_FAILED != 0] |= flags.QC_FAILED
    sizes = reads.tags_size[read]
    return rewrite_tags(batch, [b"RG"], gather_ranges(reads.data, reads.tags_at[read], sizes), sizes)
