"""What is found out about one site, step by step, as plain data. Positions count from 1."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Change(NamedTuple):
    """An allele at a known position, without the bases that REF and ALT share at their ends."""

    ref: str
    alt: str

    @classmethod
    def of(cls, ref: str, alt: str) -> "Change":
        while len(ref) > 1 and len(alt) > 1 and ref[-1] == alt[-1]:
            ref, alt = ref[:-1], alt[:-1]
        return cls(ref.upper(), alt.upper())

    def __str__(self) -> str:
        return self.ref if self.ref == self.alt else f"{self.ref}>{self.alt}"


@dataclass
class SeenAllele:
    """An allele in the reads' original alignments. The qualities are those of the reads that the caller used."""

    allele: str
    used: int = 0
    dropped: dict[str, int] = field(default_factory=dict)  # By the filter that dropped them.
    qualities_before: list[int] = field(default_factory=list)  # Empty if the reads came recalibrated.
    qualities: list[int] = field(default_factory=list)
    assembled: bool = False
    pruned: bool = False


@dataclass
class ReadGroup:
    """Reads that belong together in the picture, each drawn as one cell for each base of the reference."""

    title: str
    haplotype: list[str] | None
    reads: list[tuple[str, list[str]]]


@dataclass
class Genotyping:
    """The site as the likelihoods see it, before any allele is given up."""

    support: dict[str, int]  # Reads that favour each allele.
    likelihoods: dict[str, dict[str, int]]  # PLs, by sample and genotype.
    qual: float | None  # None if no variant is more likely than not.
    threshold: float


@dataclass
class Explanation:
    contig: str
    position: int
    called: bool = False
    lost_at: str | None = None  # None exactly if it was called.
    verdict: str = ""
    option: str | None = None  # The one that governs the step that lost it.
    allele: str | None = None  # The one that the verdict is about.
    reads: dict[str, int] = field(default_factory=dict)  # Those that cover the site: used, or why not.
    alleles: list[SeenAllele] = field(default_factory=list)
    activity: float = 0.0
    activity_threshold: float = 0.0
    region: tuple[int, int] | None = None  # The active region that holds the site.
    graphs: dict[int, str] = field(default_factory=dict)  # What came of each k-mer size.
    haplotypes: list[list[str]] = field(default_factory=list)  # Each as its differences from the reference.
    genotyping: Genotyping | None = None
    record: str | None = None  # The line that the rerun gives,
    vcf_record: str | None = None  # and that in the VCF.
    notes: list[str] = field(default_factory=list)  # Why the two may differ.
    picture_start: int = 0
    reference: str = ""
    picture: list[ReadGroup] = field(default_factory=list)
