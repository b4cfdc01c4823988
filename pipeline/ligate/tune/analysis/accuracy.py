"""Precision and recall of a run's variants, within its sampled regions and the truth set's confident ones."""

import functools
from typing import TYPE_CHECKING

from ligate.intervals import read_intervals
from ligate.intervals.spans import Intervals
from ligate.qc.concordance import Allele, Region, Score, compare, read_alleles
from ligate.reference.fasta import Reference, open_reference
from ligate.tune.analysis.records import Reader
from ligate.tune.config.pipeline_file import locate
from ligate.tune.run.results import Result

if TYPE_CHECKING:
    from ligate.tune.project import Project

# A file's URL and digest: what is read from it is kept for as long as it stays the same.
File = tuple[str, str]


def accuracy(project: "Project", result: Result) -> dict[str, float | None]:
    def file(name: str) -> File | None:
        return (url := locate(name, project.folder), project.fingerprints.of(url)) if name else None

    pipeline = result.pipeline
    names = pipeline.reference, pipeline.display.truth, pipeline.display.confident, pipeline.intervals
    reference, truth, confident = _load(project, pipeline.interval_padding, *map(file, names))
    reader, calls = Reader(project.store, project.data(result)), {}
    for run in reader.runs():
        calls.update(read_alleles(reader.read(run), reference))
    sampled = project.run_record(result.key)["regions"]
    found = compare(calls, truth, _overlap(sampled and list(map(tuple, sampled)), confident))
    both = Score(*(getattr(found.snvs, name) + getattr(found.indels, name) for name in vars(found.snvs)))
    return {
        "precision": both.precision,
        "recall": both.recall,
        "F1": both.f1,
        "false calls": both.false_positives,
        "missed": both.false_negatives,
    }


@functools.lru_cache(maxsize=2)
def _load(
    project: "Project", padding: int, fasta: File | None, truth: File, bed: File | None, intervals: File | None
) -> tuple[Reference | None, dict[Allele, int], list[Region] | None]:
    options = project.storage_options
    reference = open_reference(fasta[0], options) if fasta else None
    alleles = read_alleles(truth[0], reference, storage_options=options)

    def regions(file: File | None, padding: int) -> list[Region] | None:
        if not (file and reference):
            return None
        spans = read_intervals([file[0]], [], padding, reference.names, reference.lengths, options)
        return [(reference.names[contig], start, end) for contig, start, end in (spans.spans if spans else ())]

    return reference, alleles, _overlap(regions(bed, 0), regions(intervals, padding))


def _overlap(first: list[Region] | None, second: list[Region] | None) -> list[Region] | None:
    if first is None or second is None:
        return first if second is None else second
    names = sorted({name for name, _, _ in first + second})
    numbers = {name: number for number, name in enumerate(names)}
    one, other = (Intervals.of((numbers[name], start, end) for name, start, end in side) for side in (first, second))
    return [(names[contig], start, end) for contig, start, end in (one & other).spans]
