"""The `cohort` command."""

import dataclasses
import functools
import sys
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from ligate.align.options import AlignOptions
from ligate.bqsr.options import BqsrOptions
from ligate.caller.options import CallerOptions
from ligate.duplicates.options import DuplicateOptions
from ligate.genotyping.options import GenotypingOptions
from ligate.germline.command import Command, Urls
from ligate.germline.joint_commands import genotype
from ligate.germline.settings import Regions, Settings
from ligate.joint.options import GenotypeOptions, HardFilters
from ligate.report.summary import RunSummary
from ligate.runtime import warm_up
from ligate.runtime.options import as_tuple
from ligate.runtime.progress import showing_progress
from ligate.study.page import cohort_page
from ligate.study.receipts import Receipt, step_key
from ligate.study.samples import Outcome, Study
from ligate.study.sheet import Sample, read_sheet
from ligate_fs.errors import InputError
from ligate_fs.paths import Url
from ligate_sink.writing.urls import absolute

_LARGEST_FOR_ONE_WORKER = 1 << 30  # bytes of input
_CHECKED_AT_ONCE = 32


def cohort(
    sheet: Url,
    reference: Url,
    known_sites: Urls | None,
    output: Url,
    *,
    no_bqsr: bool = False,
    regions: Regions = Regions(),
    align: AlignOptions = AlignOptions(),
    duplicates: DuplicateOptions = DuplicateOptions(),
    bqsr: BqsrOptions = BqsrOptions(),
    caller: CallerOptions = CallerOptions(),
    filters: HardFilters = HardFilters(),
    settings: Settings = Settings(),
) -> RunSummary:
    """Take a sample sheet to each sample's CRAM, gVCF and QC, the joint VCF and a page, all in the folder `output`.

    What an earlier run has left there is not computed again. The options of `caller` that joint genotyping has too
    apply to it as well.
    """
    samples = read_sheet(sheet, settings.storage_options)
    has_reads = any(sample.kind != "gvcf" for sample in samples)
    if has_reads and bool(known_sites) == no_bqsr:
        raise InputError("give either --known-sites, to recalibrate base qualities, or --no-bqsr")
    caller, genotyping = _split_options(caller)
    folder = absolute(output).rstrip("/")
    vcf, page = f"{folder}/cohort.vcf.gz", f"{folder}/cohort.html"
    files = [file for sample in samples for file in (*sample.files, *sample.mates)]
    known = tuple(map(absolute, as_tuple(known_sites)))
    study = Study(folder, absolute(reference), known, regions, align, duplicates, bqsr, caller)
    _refuse_overwriting([sheet, reference, *known, *files], [page, vcf], study, samples)

    inputs = {"sheet": sheet, "samples": files, "-R": reference, "--known-sites": known_sites}
    options = [regions, align, duplicates, bqsr, caller, genotyping, filters]
    with Command("cohort", inputs, {"-O": [page, vcf]}, options, dataclasses.replace(settings, progress=False)) as this:
        this.start_engine(warm_up.PIPELINE if has_reads else ())
        this.start_job()
        # The steps share this command's workers and its report, and show their own progress.
        within = dataclasses.replace(settings, engine=this.work.engine, report=None, prices=None)
        outcomes = _process_samples(this, study, samples, within)
        counts, problem = Counter[str](), _describe_failures(outcomes, vcf)
        if not problem:
            try:
                counts = _genotype(this, study, samples, vcf, genotyping, filters, within)
            except InputError as error:
                problem = f"{error}\n{vcf} was not written."
        this.write_text(page, lambda: cohort_page(outcomes, counts, problem))
        if problem:
            raise InputError(problem)
        counts["computed_samples"] = sum(outcome.computed for outcome in outcomes)
        return this.summarise(counts)


def _split_options(caller: CallerOptions) -> tuple[CallerOptions, GenotypeOptions]:
    """A threshold and the IDs matter only to the joint step, so that changing them calls no sample again."""
    if caller.sample_name or caller.bam_output:
        raise InputError("--sample-name and -bamout are for one sample, not for a cohort")
    shared = {field.name: getattr(caller, field.name) for field in dataclasses.fields(GenotypingOptions)}
    groups = tuple(group for group in caller.annotation_group if group == "AS_StandardAnnotation")
    mode = caller.emit_ref_confidence if caller.reference_confidence else "GVCF"
    default = CallerOptions().stand_call_conf
    return (
        dataclasses.replace(caller, emit_ref_confidence=mode, stand_call_conf=default, dbsnp=None),
        GenotypeOptions(**shared, dbsnp=caller.dbsnp, annotation_group=groups),
    )


def _refuse_overwriting(inputs: list[Url], outputs: list[str], study: Study, samples: Sequence[Sample]) -> None:
    """One sample's output may be another's input, which neither sample's own run would notice."""
    from ligate_sink.writing.collisions import refuse_overwriting

    refuse_overwriting(inputs, [*outputs, *(url for sample in samples for url in study.outputs(sample))])


def _process_samples(this: Command, study: Study, samples: Sequence[Sample], settings: Settings) -> list[Outcome]:
    """Small samples go to a worker each. A large one is shared among all workers."""
    with ThreadPoolExecutor(_CHECKED_AT_ONCE) as threads:
        finished = threads.map(functools.partial(study.finished, storage_options=this.storage_options), samples)
        outcomes = {outcome.sample: outcome for outcome in finished if outcome}
    sources = iter(this.inputs["samples"])
    sizes = {sample: sum(next(sources).size for _ in (*sample.files, *sample.mates)) for sample in samples}
    waiting = sorted((sample for sample in samples if sample not in outcomes), key=sizes.__getitem__, reverse=True)
    limit = min(sum(map(sizes.__getitem__, waiting)) / this.work.engine.workers, _LARGEST_FOR_ONE_WORKER)
    small = [sample for sample in waiting if sizes[sample] <= limit or sample.kind == "gvcf"]
    alone = dataclasses.replace(settings, engine=None, workers=1, spark=None, spark_conf={}, progress=False)
    process = functools.partial(study.process, settings=alone)
    with showing_progress(settings.progress and bool(small)) as progress:
        advance = progress("samples", len(small))
        for outcome in this.work.map("samples", process, small, resumable=False):
            outcomes[outcome.sample] = outcome
            advance()
    for sample in [sample for sample in waiting if sample not in outcomes]:
        if settings.progress:
            print(f"sample {len(outcomes) + 1:,} of {len(samples):,}: {sample.name}", file=sys.stderr)
        outcomes[sample] = study.process(sample, settings)
    return [outcomes[sample] for sample in samples]


def _describe_failures(outcomes: Sequence[Outcome], vcf: str) -> str | None:
    failed: dict[str, list[str]] = {}
    for outcome in outcomes:
        if outcome.error is not None:
            failed.setdefault(outcome.error, []).append(outcome.sample.name)
    if not failed:
        return None
    lines = [f"{sum(map(len, failed.values())):,} of {len(outcomes):,} samples failed:"]
    lines += [f"  {', '.join(names)}: {error}" for error, names in failed.items()]
    lines.append(f"{vcf} was not written; if it is there, it is an earlier run's. The other samples' files are kept.")
    return "\n".join([*lines, "Correct or remove the failed rows, and run the same command again."])


def _genotype(
    this: Command,
    study: Study,
    samples: Sequence[Sample],
    vcf: str,
    genotyping: GenotypeOptions,
    filters: HardFilters,
    settings: Settings,
) -> Counter[str]:
    gvcfs, storage = {sample.name: study.gvcf(sample) for sample in samples}, this.storage_options
    key = step_key([*gvcfs.values(), study.reference], [study.regions, genotyping, filters], storage, *gvcfs)
    receipt, step = Receipt.read(f"{study.folder}/cohort.receipt.json", storage), ("joint", key, [vcf, f"{vcf}.tbi"])
    if (counts := receipt.result(*step)) is None:
        summary = genotype(
            gvcfs,
            study.reference,
            vcf,
            regions=study.regions,
            genotyping=genotyping,
            filters=filters,
            settings=settings,
        )
        this.work.stages += summary.stages
        receipt.note(*step, counts := summary.counts)
    return Counter(counts)
