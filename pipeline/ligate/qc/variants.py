"""Variants counted by kind and by genotype, as `bcftools stats` gives them."""

import functools
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from ligate.qc.histogram import ratio
from ligate_sink.formats.picard_metrics import tab_separated
from ligate_sink.formats.vcf.records import VcfRecord

# By bcftools' section, then by what was counted, then by a sample's column, an indel's length or 0.
VariantCounts = Counter[tuple[str, str, int]]

_BASES = "ACGT"
_TRANSITIONS = {"A>G", "G>A", "C>T", "T>C"}
_NON_REF = "<NON_REF>"
_RECORD_WITH_ALT = re.compile(rb"\n((?:[^\t]*\t){4}[^<].*)")  # Most lines of a gVCF are reference blocks.
_LONGEST_INDEL = 60  # bcftools counts longer ones at this length.
_TOTALS = ("records", "no-ALTs", "SNPs", "MNPs", "indels", "others", "multiallelic sites", "multiallelic SNP sites")
_BY_SAMPLE = (
    *("nRefHom", "nNonRefHom", "nHets", "nTransitions", "nTransversions", "nIndels", "average depth"),
    *("nSingletons", "nHapRef", "nHapAlt", "nMissing"),
)


def count_variants(records: bytes) -> VariantCounts:
    """Of a gVCF, only the alleles that a genotype has are counted."""
    counts: VariantCounts = Counter()
    sites = Counter[tuple[str, ...]]()  # Most records are alike in their alleles and genotypes.
    for line in _RECORD_WITH_ALT.findall(b"\n" + records):
        record = VcfRecord.parse(line.decode(), "the calls")
        samples = [record.sample_values(column) for column in range(record.genotypes.count("\t") + 1)]
        site = record.ref, record.alt, *(sample["GT"] for sample in samples)
        if _tally(*site):
            sites[site] += 1
            for column, sample in enumerate(samples):
                if (depth := sample.get("DP", ".")) != ".":
                    counts["PSC", "depth", column] += int(depth)
                    counts["PSC", "with depth", column] += 1
    for site, records_like_it in sites.items():
        for key in _tally(*site):
            counts[key] += records_like_it
    return counts


def variant_summary(counts: VariantCounts) -> dict[str, float | None]:
    """A ratio is None if its divisor is 0. Het/hom is of SNVs, over all samples."""

    def of_samples(what: str) -> int:
        return sum(count for key, count in counts.items() if key[:2] == ("PSC", what))

    transversions, homozygous = counts["TSTV", "tv", 0], of_samples("nNonRefHom")
    return {
        "snvs": counts["SN", "SNPs", 0],
        "indels": counts["SN", "indels", 0],
        "ti_tv": counts["TSTV", "ts", 0] / transversions if transversions else None,
        "het_hom": of_samples("nHets") / homozygous if homozygous else None,
    }


def stats_file(counts: VariantCounts, name: str, samples: Sequence[str]) -> str:
    def transitions(suffix: str) -> list[int | str]:
        ts, tv = counts["TSTV", "ts" + suffix, 0], counts["TSTV", "tv" + suffix, 0]
        return [ts, tv, f"{ratio(ts, tv):.2f}"]

    def of_sample(what: str, column: int) -> int | str:
        if what == "average depth":
            return f"{ratio(counts['PSC', 'depth', column], counts['PSC', 'with depth', column]):.1f}"
        return counts["PSC", what, column]

    changes = [f"{old}>{new}" for old in _BASES for new in _BASES if old != new]
    sections: list[tuple[str, Sequence[str], Sequence[Sequence[str | int]]]] = [
        ("ID", ["file"], [[name]]),
        ("SN", ["key", "value"], [["number of samples:", len(samples)]]),
        ("SN", [], [[f"number of {what}:", counts["SN", what, 0]] for what in _TOTALS]),
        (
            "TSTV",
            [what + alt for alt in ("", " (1st ALT)") for what in ("ts", "tv", "ts/tv")],
            [transitions("") + transitions(" first")],
        ),
        ("IDD", ["length", "sites"], sorted([key[2], count] for key, count in counts.items() if key[0] == "IDD")),
        ("ST", ["type", "count"], [[change, counts["ST", change, 0]] for change in changes]),
        (
            "PSC",
            ["sample", *_BY_SAMPLE],
            [[sample, *(of_sample(what, column) for what in _BY_SAMPLE)] for column, sample in enumerate(samples)],
        ),
    ]
    lines = ['# Written by ligate, in the format that MultiQC knows by "This file was produced by bcftools stats".']
    for section, titles, rows in sections:
        lines += [tab_separated([f"# {section}", "id", *titles])] if titles else []
        lines += [tab_separated([section, 0, *row]) for row in rows]
    return "\n".join([*lines, ""])


@functools.lru_cache(maxsize=1 << 12)
def _tally(ref: str, alts: str, *called: str) -> tuple[tuple[str, str, int], ...]:
    """What one record adds to."""
    alleles = [ref, *(alt for alt in alts.split(",") if alt != ".")]
    genotypes = [[-1 if at == "." else int(at) for at in re.split("[/|]", genotype)] for genotype in called]
    listed = list(range(1, len(alleles)))
    if _NON_REF in alleles and not (listed := [at for at in listed if any(at in one for one in genotypes)]):
        return ()
    return *_site(ref, [alleles[at] for at in listed]), *_genotypes(alleles, genotypes)


def _kind(ref: str, alt: str) -> str:
    """bcftools' name for an allele, or "" for `*`, which stands for a deletion that is counted where it starts."""
    if not alt.isalpha():
        return "" if alt == "*" else "others"
    short, long = sorted((ref, alt), key=len)
    if len(ref) == len(alt):
        return "SNPs" if sum(old != new for old, new in zip(ref, alt)) == 1 else "MNPs"
    shared = next((at for at, (old, new) in enumerate(zip(short, long)) if old != new), len(short))
    return "indels" if long.endswith(short[shared:]) else "others"


def _change(ref: str, snv: str) -> str:
    return next(f"{old}>{new}" for old, new in zip(ref, snv) if old != new)


def _site(ref: str, alts: Sequence[str]) -> Iterator[tuple[str, str, int]]:
    kinds = [_kind(ref, alt) for alt in alts]
    totals = ["records", *(set(kinds) - {""} if alts else ["no-ALTs"])]
    if len(alts) > 1:
        totals += ["multiallelic sites", *(["multiallelic SNP sites"] if set(kinds) == {"SNPs"} else [])]
    yield from (("SN", what, 0) for what in totals)
    for number, (alt, kind) in enumerate(zip(alts, kinds)):
        if kind == "indels":
            yield "IDD", "", max(min(len(alt) - len(ref), _LONGEST_INDEL), -_LONGEST_INDEL)
        elif kind == "SNPs":
            change = _change(ref, alt)
            what = "ts" if change in _TRANSITIONS else "tv"
            yield from [("ST", change, 0), ("TSTV", what, 0), *([] if number else [("TSTV", f"{what} first", 0)])]


def _genotypes(alleles: Sequence[str], genotypes: Sequence[Sequence[int]]) -> Iterator[tuple[str, str, int]]:
    carriers = []
    for column, genotype in enumerate(genotypes):
        alts = [alleles[number] for number in sorted(set(genotype)) if number > 0]
        kinds = [_kind(alleles[0], alt) for alt in alts]
        if min(genotype) < 0:
            yield "PSC", "nMissing", column
        elif len(genotype) == 1:
            yield "PSC", "nHapAlt" if alts else "nHapRef", column
        elif not alts:
            yield "PSC", "nRefHom", column
        else:
            carriers.append(column)
            if "SNPs" in kinds:
                yield "PSC", "nHets" if len(set(genotype)) > 1 else "nNonRefHom", column
            if kinds[0] == "SNPs":
                yield (
                    "PSC",
                    "nTransitions" if _change(alleles[0], alts[0]) in _TRANSITIONS else "nTransversions",
                    column,
                )
            if "indels" in kinds:
                yield "PSC", "nIndels", column
    if len(carriers) == 1:
        yield "PSC", "nSingletons", carriers[0]
