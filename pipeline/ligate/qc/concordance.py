"""Precision and recall of calls against a truth set, allele by allele, for the first sample of each."""

import bisect
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ligate_fs.errors import InputError
from ligate_fs.paths import Url
from ligate_fs.stores.settings import StorageOptions
from ligate_sink.formats import contig_names
from ligate_sink.formats.vcf.records import VcfRecord, parse_records
from ligate_sink.reading.reference import Reference
from ligate_sink.reading.sources import InMemory, opened
from ligate_sink.reading.text import all_text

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
    """`same_genotype` counts the true positives that also have the right number of copies. A ratio of 0/0 is None."""

    true_positives: int
    false_positives: int
    false_negatives: int
    same_genotype: int

    @property
    def precision(self) -> float | None:
        return self._share(self.false_positives)

    @property
    def recall(self) -> float | None:
        return self._share(self.false_negatives)

    @property
    def f1(self) -> float | None:
        return self._share((self.false_positives + self.false_negatives) / 2)

    def _share(self, wrong: float) -> float | None:
        return self.true_positives / (self.true_positives + wrong) if self.true_positives + wrong else None


class Concordance(NamedTuple):
    snvs: Score
    indels: Score


def read_alleles(
    vcf: Url | bytes,
    reference: Reference | None = None,
    minimum_quality: float = 0,
    storage_options: StorageOptions = None,
) -> dict[Allele, int]:
    """The copies of each called allele in a VCF's URL or bytes. Filtered records and symbolic alleles are left out.

    Multi-base substitutions are split and indels trimmed. Given the reference, indels are also left-aligned.
    """
    source = InMemory("the VCF", vcf) if isinstance(vcf, bytes) else opened(vcf, storage_options)
    copies = Counter[Allele]()
    for record in parse_records(all_text(source), source.url):
        for allele in _called(record, minimum_quality, source.url):
            copies.update(_normalised(allele, reference))
    if reference:
        _require_same_names(source.url, _contigs(copies), reference.url, reference.names)
    return dict(copies)


def compare(
    calls: Mapping[Allele, int], truth: Mapping[Allele, int], regions: Iterable[Region] | None = None
) -> Concordance:
    """Score the results of `read_alleles`. With regions (0-based, half-open), only alleles that start in one count."""
    _require_same_names("the truth set", _contigs(truth), "the calls", _contigs(calls))
    inside = membership(regions)

    def score(snvs: bool) -> Score:
        called, true = ({key for key in side if key.is_snv == snvs and inside(key)} for side in (calls, truth))
        found = called & true
        same = sum(calls[allele] == truth[allele] for allele in found)
        return Score(len(found), len(called - true), len(true - called), same)

    return Concordance(score(snvs=True), score(snvs=False))


def _contigs(alleles: Iterable[Allele]) -> list[str]:
    return list(dict.fromkeys(allele.contig for allele in alleles))


def _require_same_names(name: str, contigs: Sequence[str], other_name: str, others: Sequence[str]) -> None:
    """Otherwise every call would count as false."""
    if contig_names.other_spellings(contigs, others):
        raise contig_names.mismatch(f"{name} cannot be compared with {other_name}.", name, contigs, other_name, others)


def _called(record: VcfRecord, minimum_quality: float, name: str) -> Iterator[Allele]:
    """Once for each copy. A file without genotypes has one copy of each ALT."""
    try:
        if record.is_filtered or (record.qual != "." and float(record.qual) < minimum_quality):
            return
    except ValueError as error:
        raise InputError(f"{name}: the QUAL at {record.contig}:{record.position} is not a number") from error
    numbered = {str(number): alt.upper() for number, alt in enumerate(record.alts, 1)}
    genotype = record.sample_values().get("GT")
    for number in re.split(r"[/|]", genotype) if genotype else numbered:
        if numbered.get(number, "").isalpha():
            yield Allele(record.contig, record.position - 1, record.ref.upper(), numbered[number])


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


def membership(regions: Iterable[Region] | None) -> Callable[[Allele], bool]:
    if regions is None:
        return lambda _: True
    spans = [region for region in regions if region[1] < region[2]]
    starts, ends = sorted((name, start) for name, start, _ in spans), sorted((name, end) for name, _, end in spans)
    return lambda allele: bisect.bisect_right(starts, allele[:2]) > bisect.bisect_right(ends, allele[:2])
