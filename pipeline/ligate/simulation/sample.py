"""A sample's files: reference, true variants, known sites, and sorted, indexed reads."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ligate.runtime.scratch import scratch_folder
from ligate.simulation.genome import Bases, Variant, build_haplotype, draw_contig, draw_family, draw_variants, letters
from ligate.simulation.sequencing import READ_GROUP, Records, sequence_contig
from ligate_fs.errors import InputError
from ligate_sink.formats import bgzf
from ligate_sink.formats.bam.header import BamHeader
from ligate_sink.formats.indexes.building import build_index, merge_indexes
from ligate_sink.formats.indexes.writing import encode_bai

_REFERENCE, _KNOWN = "ref.fa", "known.vcf.gz"
_CONTIGS, _READ_LENGTH, _DUPLICATE_RATE = 2, 150, 0.08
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
    name: str = "sample"

    def write_fastq(self) -> tuple[Path, Path]:
        """Write the reads as a sequencer gives them, in no order, beside the BAM. Returns the two gzipped files."""
        import pysam

        first, second = (self.reads.with_name(f"{self.reads.stem}_R{mate}.fastq.gz") for mate in (1, 2))
        with scratch_folder("simulation") as folder:
            pairs = str(folder / "pairs.bam")
            pysam.collate("-u", "-n", "4", "-o", pairs, str(self.reads), str(folder / "part"))
            pysam.fastq("-n", "-c", str(_LEVEL), "-1", str(first), "-2", str(second), pairs)
        return first, second


def simulate(
    folder: str | Path,
    *,
    length: int = 100_000,
    depth: float = 30,
    seed: int = 1,
    contigs: int = _CONTIGS,
    read_length: int = _READ_LENGTH,
    duplicate_rate: float = _DUPLICATE_RATE,
) -> Sample:
    """Write a diploid sample with `length` bases of reference into a local folder. Duplicates are not flagged."""
    study = _Study(Path(folder), length, depth, seed, contigs, read_length, duplicate_rate)
    return study.write_sample("sample", "reads.bam", "truth.vcf.gz", study.variants)


def simulate_family(
    folder: str | Path, *, samples: int = 3, length: int = 100_000, depth: float = 30, seed: int = 1
) -> list[Sample]:
    """As `simulate`, for a mother, a father and their children, who share the reference and the known sites."""
    study = _Study(Path(folder), length, depth, seed, _CONTIGS, _READ_LENGTH, _DUPLICATE_RATE)
    names = ["mother", "father", *(f"child{number}" for number in range(1, samples - 1))][:samples]
    family = {contig: draw_family(found, samples, study.rng) for contig, found in study.variants.items()}
    return [
        study.write_sample(name, f"{name}.bam", f"{name}.truth.vcf.gz", {key: own[at] for key, own in family.items()})
        for at, name in enumerate(names)
    ]


class _Study:
    """Making one writes the reference and the known sites."""

    def __init__(
        self, folder: Path, length: int, depth: float, seed: int, contigs: int, read_length: int, duplicate_rate: float
    ) -> None:
        size = length // max(contigs, 1)
        if not (contigs > 0 and size >= _SHORTEST_CONTIG and 30 <= read_length <= 500 and 0 <= duplicate_rate < 1):
            raise InputError(
                f"A simulated sample needs contigs of {_SHORTEST_CONTIG:,} bases or more, "
                "reads of 30 to 500, and a duplicate rate below 1"
            )
        self._folder, self._library = folder, (read_length, duplicate_rate)
        self._pairs = max(1, round(depth * size / read_length / 2))
        rng = self.rng = np.random.default_rng(seed)
        self._genome = {f"chr{number + 1}": draw_contig(size, rng) for number in range(contigs)}
        self._lengths = dict.fromkeys(self._genome, size)
        self.variants = {name: draw_variants(bases, rng) for name, bases in self._genome.items()}
        known = {name: [one for one in found if rng.random() < _KNOWN_SHARE] for name, found in self.variants.items()}
        folder.mkdir(parents=True, exist_ok=True)
        _write_reference(folder / _REFERENCE, self._genome)
        _write_vcf(folder / _KNOWN, self._lengths, known, "sample")

    def write_sample(self, name: str, reads: str, truth: str, variants: dict[str, list[Variant]]) -> Sample:
        def sequenced() -> Iterable[tuple[int, Records]]:
            for contig, (bases, own) in enumerate(zip(self._genome.values(), variants.values())):
                haplotypes = [build_haplotype(bases, own, copy) for copy in (0, 1)]
                pairs = self._pairs
                for records in sequence_contig(contig, haplotypes, contig * pairs, pairs, *self._library, self.rng):
                    yield contig, records

        folder, count = self._folder, 2 * self._pairs * len(self._genome)
        _write_vcf(folder / truth, self._lengths, variants, name)
        _write_reads(folder / reads, self._lengths, sequenced(), name)
        return Sample(folder / reads, folder / _REFERENCE, folder / _KNOWN, folder / truth, self._lengths, count, name)


def _write_reference(path: Path, genome: dict[str, Bases]) -> None:
    with path.open("wb") as fasta, Path(f"{path}.fai").open("w") as index:
        for name, bases in genome.items():
            fasta.write(f">{name}\n".encode())
            index.write(f"{name}\t{len(bases)}\t{fasta.tell()}\t{_LINE}\t{_LINE + 1}\n")
            text = letters(bases).encode()
            fasta.writelines(text[at : at + _LINE] + b"\n" for at in range(0, len(text), _LINE))


def _write_vcf(path: Path, contigs: dict[str, int], variants: dict[str, list[Variant]], sample: str) -> None:
    lines = [
        "##fileformat=VCFv4.2",
        '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">',
        *(f"##contig=<ID={name},length={length}>" for name, length in contigs.items()),
        f"#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t{sample}",
        *(
            f"{name}\t{start + 1}\t.\t{ref}\t{alt}\t.\t.\t.\tGT\t{first}|{second}"
            for name, found in variants.items()
            for start, ref, alt, (first, second) in found
        ),
    ]
    path.write_bytes(bgzf.compress("\n".join([*lines, ""]).encode()))


def _write_reads(path: Path, contigs: dict[str, int], batches: Iterable[tuple[int, Records]], sample: str) -> None:
    lines = [
        "@HD\tVN:1.6\tSO:coordinate",
        *(f"@SQ\tSN:{name}\tLN:{length}" for name, length in contigs.items()),
        f"@RG\tID:{READ_GROUP}\tSM:{sample}\tLB:library\tPL:ILLUMINA",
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
