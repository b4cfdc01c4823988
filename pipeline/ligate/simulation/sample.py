"""A sample's files: reference, true variants, known sites, and sorted, indexed reads."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ligate.simulation.genome import Bases, Variant, build_haplotype, draw_contig, draw_variants, letters
from ligate.simulation.sequencing import READ_GROUP, Records, sequence_contig
from ligate_fs.errors import InputError
from ligate_sink.formats import bgzf
from ligate_sink.formats.bam.header import BamHeader
from ligate_sink.formats.indexes.building import build_index, merge_indexes
from ligate_sink.formats.indexes.writing import encode_bai

_KNOWN_SHARE = 0.92
_LINE = 60
_LEVEL = 1
_SHORTEST_CONTIG = 2000


@dataclass(frozen=True)
class Sample:
    reads: Path
    reference: Path
    known: Path
    truth: Path
    contigs: dict[str, int]
    read_count: int


def simulate(
    folder: str | Path,
    *,
    length: int = 100_000,
    depth: float = 30,
    seed: int = 1,
    contigs: int = 2,
    read_length: int = 150,
    duplicate_rate: float = 0.08,
) -> Sample:
    """Write a diploid sample with `length` bases of reference into a local folder. Duplicates are not flagged."""
    size = length // max(contigs, 1)
    if not (contigs > 0 and size >= _SHORTEST_CONTIG and 30 <= read_length <= 500 and 0 <= duplicate_rate < 1):
        raise InputError(
            f"A simulated sample needs contigs of {_SHORTEST_CONTIG:,} bases or more, "
            "reads of 30 to 500, and a duplicate rate below 1"
        )
    rng = np.random.default_rng(seed)
    genome = {f"chr{number + 1}": draw_contig(size, rng) for number in range(contigs)}
    variants = {name: draw_variants(bases, rng) for name, bases in genome.items()}
    known = {name: [variant for variant in found if rng.random() < _KNOWN_SHARE] for name, found in variants.items()}
    pairs = max(1, round(depth * size / read_length / 2))

    def reads() -> Iterable[tuple[int, Records]]:
        for contig, (name, bases) in enumerate(genome.items()):
            haplotypes = [build_haplotype(bases, variants[name], copy) for copy in (0, 1)]
            for records in sequence_contig(contig, haplotypes, contig * pairs, pairs, read_length, duplicate_rate, rng):
                yield contig, records

    Path(folder).mkdir(parents=True, exist_ok=True)
    sample = Sample(
        reads=Path(folder, "reads.bam"),
        reference=Path(folder, "ref.fa"),
        known=Path(folder, "known.vcf.gz"),
        truth=Path(folder, "truth.vcf.gz"),
        contigs=dict.fromkeys(genome, size),
        read_count=2 * pairs * contigs,
    )
    _write_reference(sample.reference, genome)
    _write_vcf(sample.truth, sample.contigs, variants)
    _write_vcf(sample.known, sample.contigs, known)
    _write_reads(sample.reads, sample.contigs, reads())
    return sample


def _write_reference(path: Path, genome: dict[str, Bases]) -> None:
    with path.open("wb") as fasta, Path(f"{path}.fai").open("w") as index:
        for name, bases in genome.items():
            fasta.write(f">{name}\n".encode())
            index.write(f"{name}\t{len(bases)}\t{fasta.tell()}\t{_LINE}\t{_LINE + 1}\n")
            text = letters(bases).encode()
            fasta.writelines(text[at : at + _LINE] + b"\n" for at in range(0, len(text), _LINE))


def _write_vcf(path: Path, contigs: dict[str, int], variants: dict[str, list[Variant]]) -> None:
    lines = [
        "##fileformat=VCFv4.2",
        '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">',
        *(f"##contig=<ID={name},length={length}>" for name, length in contigs.items()),
        "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\tsample",
        *(
            f"{name}\t{start + 1}\t.\t{ref}\t{alt}\t.\t.\t.\tGT\t{first}|{second}"
            for name, found in variants.items()
            for start, ref, alt, (first, second) in found
        ),
    ]
    path.write_bytes(bgzf.compress("\n".join([*lines, ""]).encode()))


def _write_reads(path: Path, contigs: dict[str, int], batches: Iterable[tuple[int, Records]]) -> None:
    lines = [
        "@HD\tVN:1.6\tSO:coordinate",
        *(f"@SQ\tSN:{name}\tLN:{length}" for name, length in contigs.items()),
        f"@RG\tID:{READ_GROUP}\tSM:sample\tLB:library\tPL:ILLUMINA",
    ]
    indexes = []
    with path.open("wb") as bam:
        bam.write(bgzf.deflate(BamHeader.from_text("\n".join([*lines, ""])).encode())[0].data)
        for contig, (data, sizes, start, end) in batches:
            packed, blocks = bgzf.deflate(data, _LEVEL, bam.tell())
            bam.write(packed.data)
            offsets = blocks.virtual(np.append(0, np.cumsum(sizes)))
            indexes.append(build_index(np.full(len(sizes), contig), start, end, sizes > 0, offsets, ()))
        bam.write(bgzf.EOF_BLOCK)
    Path(f"{path}.bai").write_bytes(encode_bai(merge_indexes(indexes), len(contigs)))
