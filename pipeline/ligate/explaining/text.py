"""An explanation in words, in the order of the caller's steps."""

import statistics
from collections.abc import Iterator, Mapping

from ligate.explaining.story import Explanation, SeenAllele

_MOST_HAPLOTYPES = 12
_MOST_GENOTYPES = 10


def sections(story: Explanation) -> dict[str, list[str]]:
    """Lines under their headings. A step that was not reached has none."""
    found = {
        "Reads": [f"{sum(story.reads.values())} cover the position{_counts(story.reads, ': ')}."],
        "Bases": [_seen(allele) for allele in story.alleles],
        "Activity": [_activity(story)],
        "Assembly": list(_assembly(story)),
        "Genotyping": list(_genotyping(story)),
        "Record": list(_record(story)),
    }
    return {heading: lines for heading, lines in found.items() if lines}


def render_text(story: Explanation) -> str:
    parts = ["\n  ".join([heading, *lines]) for heading, lines in sections(story).items()]
    text = "\n\n".join([f"{story.contig}:{story.position}", *parts, story.verdict])
    return "".join(letter if letter.isprintable() or letter in "\t\n" else "?" for letter in text)


def _counts(counts: Mapping[str, int], before: str = "") -> str:
    return before * bool(counts) + ", ".join(f"{name} {count}" for name, count in counts.items())


def _seen(allele: SeenAllele) -> str:
    text = f"{allele.allele}{' (reference)' * ('>' not in allele.allele)}: {allele.used} used"
    if allele.qualities:
        text += f", median quality {statistics.median(allele.qualities):g}"
    if allele.qualities_before:
        text += f" ({statistics.median(allele.qualities_before):g} before recalibration)"
    return text + _counts(allele.dropped, "; dropped: ")


def _activity(story: Explanation) -> str:
    state = (
        "so the region {}-{} was assembled".format(*story.region) if story.region else "and it lies in no active region"
    )
    return f"It is {story.activity:.3g} against a threshold of {story.activity_threshold:g}, {state}."


def _assembly(story: Explanation) -> Iterator[str]:
    yield from (f"k = {k}: {outcome}" for k, outcome in story.graphs.items())
    for number, changes in enumerate(story.haplotypes[:_MOST_HAPLOTYPES], 1):
        yield f"Haplotype {number} of {len(story.haplotypes)}: {', '.join(changes) or 'the reference'}"
    for allele in story.alleles if story.region else ():
        if ">" in allele.allele and allele.used and not allele.assembled:
            yield f"{allele.allele} is in the reads, but was {'pruned' if allele.pruned else 'never assembled'}."


def _genotyping(story: Explanation) -> Iterator[str]:
    if site := story.genotyping:
        yield f"Reads that favour each allele: {_counts(site.support)}"
        for sample, pls in site.likelihoods.items():
            likeliest = sorted(pls.items(), key=lambda pair: pair[1])[:_MOST_GENOTYPES]
            yield f"PL of {sample}: {', '.join(f'{pl} for {genotype}' for genotype, pl in likeliest)}"
        yield f"QUAL is {site.qual or 0:g} against a threshold of {site.threshold:g}."


def _record(story: Explanation) -> Iterator[str]:
    if story.record == story.vcf_record:
        yield f"As in the VCF: {story.record}" if story.record else "There is none, as in the VCF."
    else:
        yield from (f"In the VCF: {story.vcf_record or 'none'}", f"Run again:  {story.record or 'none'}")
    yield from story.notes
