"""Precision and recall of calls against a truth set, allele by allele, for the first sample of each."""

import bisect
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import ligate_fs
from ligate.reference.fasta import Reference
from ligate.runtime import streams
from ligate_fs.errors import InputError

Region = tuple[str, int, int]


class Allele(NamedTuple):
    contig: str
    start: int
    ref: str
    alt: str

    @property
    def is_snv(self) -> bool:
        return len(self.ref) == len(self.alt)


@dataclass(frozen=True)
class Score:
    """`same_genotype` counts the true positives that also have the right number of copies. A ratio of 0/0 is 1."""

    true_positives: int
    false_positives: int
    false_negatives: int
    same_genotype: int

    @property
    def precision(self) -> float:
        return self._share(self.false_positives)

    @property
    def recall(self) -> float:
        return self._share(self.false_negatives)

    @property
    def f1(self) -> float:
        return self._share((self.false_positives + self.false_negatives) / 2)

    def _share(self, wrong: float) -> float:
        return self.true_positives / (self.true_positives + wrong) if wrong else 1.0


class Concordance(NamedTuple):
    snvs: Score
    indels: Score


def read_alleles(
    vcf: str | Path | bytes,
    reference: Reference | None = None,
    minimum_quality: float = 0,
    storage_options: dict[str, Any] | None = None,
) -> dict[Allele, int]:
    """The copies of each called allele in a VCF's URL or bytes. Filtered records and symbolic alleles are left out.

    Multi-base substitutions are split and indels trimmed. Given the reference, indels are also left-aligned.
    """
    if isinstance(vcf, bytes):
        name, lines = "the VCF", iter(vcf.decode(errors="replace").splitlines())
    else:
        name, lines = str(vcf), streams.lines(ligate_fs.open_source(str(vcf), storage_options))
    copies: defaultdict[Allele, int] = defaultdict(int)
    for line in lines:
        if line.strip() and not line.startswith("#"):
            try:
                called = list(_called(line.rstrip().split("\t", 10), minimum_quality))
            except ValueError as error:
                raise InputError(f"{name}: this is not a VCF record: {line[:80]!r}") from error
            for allele in called:
                for simple in _normalised(allele, reference):
                    copies[simple] += 1
    return dict(copies)


def compare(
    calls: Mapping[Allele, int], truth: Mapping[Allele, int], regions: Iterable[Region] | None = None
) -> Concordance:
    """Score the results of `read_alleles`. With regions (0-based, half-open), only alleles that start in one count."""
    inside = _membership(regions)

    def score(snvs: bool) -> Score:
        called, true = ({key for key in side if key.is_snv == snvs and inside(key)} for side in (calls, truth))
        found = called & true
        same = sum(calls[allele] == truth[allele] for allele in found)
        return Score(len(found), len(called - true), len(true - called), same)

    return Concordance(score(snvs=True), score(snvs=False))


def _called(fields: list[str], minimum_quality: float) -> Iterator[Allele]:
    """Once for each copy. A file without genotypes has one copy of each ALT."""
    contig, position, _, ref, alts, quality, filters, *_ = fields
    if filters not in (".", "PASS") or (quality != "." and float(quality) < minimum_quality):
        return
    numbered = {str(number): alt.upper() for number, alt in enumerate(alts.split(","), 1)}
    has_genotype = len(fields) > 9 and fields[8].startswith("GT")
    for number in re.split(r"[/|]", fields[9].partition(":")[0]) if has_genotype else numbered:
        if numbered.get(number, "").isalpha():
            yield Allele(contig, int(position) - 1, ref.upper(), numbered[number])


def _normalised(allele: Allele, reference: Reference | None) -> list[Allele]:
    contig, start, ref, alt = allele
    if allele.is_snv:
        return [Allele(contig, start + at, old, new) for at, (old, new) in enumerate(zip(ref, alt)) if old != new]
    while ref[-1:] == alt[-1:]:
        if min(len(ref), len(alt)) == 1:
            if reference is None or start == 0 or contig not in reference:
                break
            before = chr(reference.fetch(contig, start - 1, start)[0])
            start, ref, alt = start - 1, before + ref, before + alt
        ref, alt = ref[:-1], alt[:-1]
    while min(len(ref), len(alt)) > 1 and ref[0] == alt[0]:
        start, ref, alt = start + 1, ref[1:], alt[1:]
    return [Allele(contig, start, ref, alt)]


def _membership(regions: Iterable[Region] | None) -> Callable[[Allele], bool]:
    if regions is None:
        return lambda _: True
    spans = [region for region in regions if region[1] < region[2]]
    starts, ends = sorted((name, start) for name, start, _ in spans), sorted((name, end) for name, _, end in spans)
    return lambda allele: bisect.bisect_right(starts, allele[:2]) > bisect.bisect_right(ends, allele[:2])
