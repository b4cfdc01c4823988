"""The first step that lost an allele, and the option that governs that step."""

from typing import NamedTuple

from ligate.caller.options import CallerOptions
from ligate.explaining.story import Explanation, SeenAllele

_TRUSTED_QUALITY = 20  # One read with a worse base is no evidence: most positions have such a sequencing error.

_FILTERS = {
    "duplicate": ("duplicates", "are duplicates", None),
    "mapping quality": ("mapping_quality", "have too low a mapping quality", "--minimum-mapping-quality"),
    "downsampled": ("downsampling", "were left out by downsampling", "--max-reads-per-alignment-start"),
    "sample": ("read_filters", "are of another sample", "--sample-name"),
}


class Loss(NamedTuple):
    step: str
    reason: str
    option: str | None = None


def likeliest_allele(story: Explanation) -> SeenAllele | None:
    """Of those that are not the reference's."""
    return max(
        (each for each in story.alleles if ">" in each.allele and not each.allele.endswith(">N")),
        key=lambda each: (each.assembled, each.used + sum(each.dropped.values())),
        default=None,
    )


def find_loss(story: Explanation, allele: SeenAllele | None, options: CallerOptions) -> Loss | None:
    """None if the rerun did not lose it."""
    shown = allele.used + sum(allele.dropped.values()) if allele else 0
    if allele is None or not (allele.assembled or shown > 1 or max(allele.qualities, default=0) >= _TRUSTED_QUALITY):
        if not story.reads:
            return Loss("no_evidence", "no read covers this position")
        return Loss(
            "no_evidence", f"no read shows {story.allele or 'a variant'} here{', but for one stray base' * shown}"
        )
    return (
        _loss_of_reads(allele, shown, options) or _loss_in_assembly(story, allele) or _loss_in_genotyping(story, allele)
    )


def _loss_of_reads(allele: SeenAllele, shown: int, options: CallerOptions) -> Loss | None:
    """A step takes the blame if it leaves under a third of the reads that show the allele."""
    if 3 * allele.used < shown:
        fate = max(allele.dropped, key=allele.dropped.__getitem__)
        step, reason, option = _FILTERS.get(fate, ("read_filters", f"fail the filter for {fate}", None))
        return Loss(step, f"{allele.dropped[fate]} of the {shown} reads that show {allele.allele} {reason}", option)
    for least, option in [
        (options.min_base_quality_score, "--min-base-quality-score"),
        (options.base_quality_score_threshold, "--base-quality-score-threshold"),
    ]:
        good, good_before = (sum(each >= least for each in own) for own in (allele.qualities, allele.qualities_before))
        if 3 * good < allele.used:
            reason = f"{allele.used - good} of the {allele.used} reads that show {allele.allele}"
            reason += f" have a quality under {least} there"
            if 3 * good_before >= allele.used:
                return Loss("recalibration", f"after recalibration, {reason}", "--known-sites")
            return Loss("base_quality", reason, option)
    return None


def _loss_in_assembly(story: Explanation, allele: SeenAllele) -> Loss | None:
    if story.region is None:
        reason = f"the activity here, {story.activity:.2g}, is too low for the region to be assembled"
        return Loss("activity", reason, "--active-probability-threshold")
    if allele.pruned:
        return Loss(
            "pruning", f"too few reads agree on {allele.allele}, so it was pruned from the graph", "--min-pruning"
        )
    if not allele.assembled:
        failed = "assembled" not in story.graphs.values()
        reason = "no k-mer size gave a usable graph" if failed else f"no assembled haplotype carries {allele.allele}"
        return Loss("assembly", reason, "--kmer-size")
    return None


def _loss_in_genotyping(story: Explanation, allele: SeenAllele) -> Loss | None:
    if (site := story.genotyping) is None:
        return Loss(
            "likelihoods",
            "no read fits the haplotypes well enough to be weighed",
            "--mapping-quality-threshold-for-genotyping",
        )
    if allele.allele not in site.support:
        return Loss(
            "alleles", f"the site has too many alleles, and {allele.allele} was given up", "--max-genotype-count"
        )
    genotypes = [min(pls, key=pls.__getitem__).split(" / ") for pls in site.likelihoods.values()]
    if not any(allele.allele in genotype for genotype in genotypes):
        reason = f"{site.support[allele.allele]} of {sum(site.support.values())} reads favour {allele.allele}"
        return Loss("genotyping", f"{reason}, so the likeliest genotype lacks it", "--sample-ploidy")
    if (site.qual or 0) < site.threshold:
        return Loss("threshold", f"its QUAL, {site.qual or 0:g}, is under {site.threshold:g}", "-stand-call-conf")
    return None
