"""Whether a reference is the one that the reads were aligned to."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ligate.reads.cigar import BASE_LETTERS
from ligate.reads.flags import SECONDARY, UNMAPPED
from ligate_fs.errors import InputError
from ligate_sink.formats import contig_names
from ligate_sink.formats.arrays import Bytes
from ligate_sink.reading.reference import Reference

if TYPE_CHECKING:
    from ligate.reads.batch import ReadBatch
    from ligate_sink.formats.bam.header import BamHeader

# Unrelated sequence differs at three bases in four; the noisiest real alignments at about one in four.
_ABSURD_SHARE = 0.5
_SAMPLED_READS = 24
_SAMPLED_CONTIGS = 4
_FEWEST_READS = 5
_ENOUGH_ALIKE = 3  # From both ends of the sample and its middle.
_FEWEST_SITES = 10
_N = ord("N")


def check_contigs(reference: Reference, header: "BamHeader") -> None:
    """Compare names and lengths. The header may list more contigs, so long as `check_reads` finds no reads there."""
    shared = [(name, length) for name, length in zip(header.contigs, header.lengths) if name in reference]
    if header.contigs and not shared:
        problem = f"The reads and the reference {reference.url} have no contig in common."
        raise contig_names.mismatch(problem, "reads", header.contigs, "reference", reference.names)
    lengths = dict(zip(reference.names, reference.lengths))
    if unequal := [(name, length) for name, length in shared if length != lengths[name]]:
        raise InputError(
            f"{reference.url} is not the reference that the reads were aligned to: contig lengths differ.\n"
            f"  reads: {contig_names.some([f'{name} ({length:,})' for name, length in unequal])}\n"
            f"  reference: {contig_names.some([f'{name} ({lengths[name]:,})' for name, _ in unequal])}"
        )


def check_reads(reference: Reference, header: "BamHeader", batch: "ReadBatch") -> None:
    """Refuse mapped reads on a contig that the reference lacks, and a sequence that a sample of reads is unlike."""
    mapped = np.flatnonzero((batch.flag & UNMAPPED == 0) & (batch.contig >= 0))
    if not len(mapped):
        return
    runs = np.split(mapped, np.flatnonzero(np.diff(batch.contig[mapped])) + 1)
    for run in runs:
        reference.length(header.contigs[batch.contig[run[0]]])
    for run in sorted(runs, key=len)[-_SAMPLED_CONTIGS:]:
        run = run[:: 1 + len(run) // (8 * _SAMPLED_READS)]
        ungapped = (batch.cigar_count[run] == 1) & (batch.end[run] - batch.start[run] == batch.length[run])
        run = run[ungapped & (batch.flag[run] & SECONDARY == 0) & (batch.mapq[run] > 0)]
        if len(run) >= _FEWEST_READS:
            reads = run[:: 1 + len(run) // _SAMPLED_READS].tolist()
            _compare(reference, header.contigs[batch.contig[run[0]]], batch, reads)


def _compare(reference: Reference, name: str, batch: "ReadBatch", reads: list[int]) -> None:
    unlike: list[tuple[int, Bytes, Bytes]] = []
    compared = 0
    for read in [
        reads[0],
        reads[-1],
        reads[len(reads) // 2],
        *reads[1 : len(reads) // 2],
        *reads[len(reads) // 2 + 1 : -1],
    ]:
        if compared == _ENOUGH_ALIKE and not unlike:
            return
        start, length, at = int(batch.start[read]), int(batch.length[read]), batch.seq_at[read]
        packed = batch.data[at : at + (length + 1) // 2]
        letters = BASE_LETTERS[np.stack([packed >> 4, packed & 15], axis=1).ravel()[:length]]
        expected = reference.fetch(name, start, start + length)
        called = (letters != _N) & (expected != _N)
        compared += bool(called.any())
        if np.count_nonzero(called & (letters != expected)) > _ABSURD_SHARE * np.count_nonzero(called):
            unlike.append((read, letters, expected))
    if len(unlike) >= _FEWEST_READS and len(unlike) > _ABSURD_SHARE * compared:
        read, letters, expected = unlike[0]
        raise InputError(
            f"{reference.url} is not the reference that the reads were aligned to: of {compared} reads sampled on "
            f"{name}, {len(unlike)} differ from it at most of their bases. At {name}:{batch.start[read] + 1:,}:\n"
            f"  reads:     {letters[:60].tobytes().decode()} ({batch.name(read)})\n"
            f"  reference: {expected[:60].tobytes().decode()}"
        )


def check_alleles(reference: Reference, url: str, sites: Sequence[tuple[str, int, str]]) -> None:
    """Refuse a VCF if most of these records, each (contig, 0-based position, REF), contradict the reference."""
    pairs = [
        (f"{name}:{start + 1:,}", allele[:1].upper(), chr(reference.fetch(name, start, start + 1)[0]))
        for name, start, allele in sites
        if name in reference
    ]
    pairs = [pair for pair in pairs if pair[1] in "ACGT" and pair[2] != "N"]
    wrong = [pair for pair in pairs if pair[1] != pair[2]]
    if len(pairs) >= _FEWEST_SITES and len(wrong) > _ABSURD_SHARE * len(pairs):
        shown = wrong[:4]
        raise InputError(
            f"{url} and the reference {reference.url} are of different genomes: "
            f"REF is not the reference's base at {len(wrong)} of {len(pairs)} sites sampled.\n"
            f"  known sites: {', '.join(f'{place} {allele}' for place, allele, _ in shown)}\n"
            f"  reference:   {', '.join(f'{place} {base}' for place, _, base in shown)}"
        )
