"""Precision and recall of a run's variants, within its sampled regions and the truth set's confident ones."""

import functools
from collections.abc import Callable, Iterable

from ligate.intervals import read_intervals
from ligate.qc.concordance import Allele, membership, read_alleles
from ligate.tune.analysis.records import SHOWN_NAMES, Reader
from ligate.tune.config.pipeline_file import Pipeline
from ligate.tune.project import Project
from ligate.tune.run.results import Result
from ligate_sink.formats.contig_names import mismatch, other_spellings
from ligate_sink.formats.vcf.header import VcfHeader
from ligate_sink.reading.reference import Reference, open_reference

# A file's URL and digest: what is read from it is kept for as long as it stays the same.
File = tuple[str, str]


def accuracy(project: Project, result: Result) -> tuple[dict[str, float | None], dict[str, list[str]]]:
    """The figures, which count alleles, and the names of the first false and missed ones."""
    pipeline, display = result.pipeline, result.pipeline.display
    fasta, *files = (_file(project, pipeline, name) for name in (pipeline.reference, display.truth, display.confident))
    reference, bounds = _reference(project, fasta), _file(project, pipeline, pipeline.intervals)
    sampled = tuple(project.sampled_regions(result.key))
    scored, contigs, truth = _truth(project, reference, *files, bounds, pipeline.interval_padding, sampled)
    reader = Reader(project, pipeline, project.data(result))
    calls = {allele for batch in reader.batches() for allele in read_alleles(batch, reference)}
    declared = reference.names if reference else VcfHeader.of(reader.header.decode(errors="replace")).lengths
    ours = sorted({*declared, *(allele.contig for allele in calls)})
    if other_spellings(contigs, ours) or (contigs and declared and not set(contigs) & set(ours)):
        raise mismatch(f"{display.truth} does not fit the calls", "the truth set", contigs, "the calls", ours)
    calls = scored(calls)
    right, false, missed = len(calls & truth), sorted(calls - truth), sorted(truth - calls)
    figures = {
        "precision": right / len(calls) if calls else None,
        "recall": right / len(truth) if truth else None,
        "F1": 2 * right / (len(calls) + len(truth)) if truth else None,
        "false calls": len(false),
        "missed": len(missed),
    }
    return figures, {"false calls": _names(false[:SHOWN_NAMES]), "missed": _names(missed[:SHOWN_NAMES])}


def allele_names(project: Project, pipeline: Pipeline, record: bytes) -> list[str]:
    """A VCF record's called alleles, as the score names them: split, trimmed and left-aligned."""
    return _names(read_alleles(record, _reference(project, _file(project, pipeline, pipeline.reference))))


def _names(alleles: Iterable[Allele]) -> list[str]:
    return [f"{contig}:{start + 1}:{ref}:{alt}" for contig, start, ref, alt in alleles]


def _file(project: Project, pipeline: Pipeline, name: str) -> File | None:
    return (url := pipeline.locate(name), project.fingerprints.of(url)) if name else None


@functools.lru_cache(maxsize=2)
def _reference(project: Project, fasta: File | None) -> Reference | None:
    return open_reference(fasta[0], project.storage_options) if fasta else None


@functools.lru_cache(maxsize=2)
def _alleles(project: Project, reference: Reference | None, vcf: File) -> dict[Allele, int]:
    return read_alleles(vcf[0], reference, storage_options=project.storage_options)


@functools.lru_cache(maxsize=4)
def _truth(
    project: Project,
    reference: Reference | None,
    vcf: File,
    confident: File | None,
    intervals: File | None,
    padding: int,
    sampled: tuple[tuple[str, int, int], ...],
) -> tuple[Callable[[Iterable[Allele]], set[Allele]], list[str], set[Allele]]:
    """A filter for the alleles that are scored, the truth set's contigs, and its alleles that are scored."""
    tests = [membership(sampled)] if sampled else []
    for file, margin in ((confident, 0), (intervals, padding)):
        if file and reference:
            found = read_intervals([file[0]], [], margin, reference.names, reference.lengths, project.storage_options)
            tests.append(
                membership(
                    (reference.names[contig], start, end) for contig, start, end in (found.spans if found else ())
                )
            )

    def scored(alleles: Iterable[Allele]) -> set[Allele]:
        return set(functools.reduce(lambda left, test: filter(test, left), tests, alleles))

    alleles = _alleles(project, reference, vcf)
    return scored, sorted({allele.contig for allele in alleles}), scored(alleles)
