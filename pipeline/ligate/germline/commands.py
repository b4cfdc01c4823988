"""The germline commands, for Python and for the command line. Every path may be local, `s3://` or `ligate://`.

Stage code is imported where it is used: a command loads only its own, and only after its inputs are checked.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

from ligate.align.options import AlignOptions, Fastq
from ligate.bqsr.options import BqsrOptions
from ligate.caller.options import CallerOptions
from ligate.duplicates.options import DuplicateOptions
from ligate.germline.aligning import AligningRun
from ligate.germline.command import Urls
from ligate.germline.running import Run
from ligate.germline.settings import Regions, Settings
from ligate.qc.file_names import qc_files
from ligate.report.summary import RunSummary
from ligate.runtime import warm_up
from ligate_fs.errors import InputError
from ligate_fs.paths import Url

if TYPE_CHECKING:
    from ligate.bqsr.applying import Recalibrator
    from ligate.bqsr.counts import RecalibrationCounts
    from ligate.bqsr.table import RecalibrationTable
    from ligate.reads.batch import ReadBatch


def run(
    reads: Urls | Fastq,
    reference: Url,
    known_sites: Urls | None,
    output: Url,
    *,
    bqsr_table: Url | None = None,
    no_bqsr: bool = False,
    output_bam: Url | None = None,
    metrics: Url | None = None,
    table: Url | None = None,
    qc: Url | None = None,
    read_index: Urls = (),
    regions: Regions = Regions(),
    align: AlignOptions = AlignOptions(),
    duplicates: DuplicateOptions = DuplicateOptions(),
    bqsr: BqsrOptions = BqsrOptions(),
    caller: CallerOptions = CallerOptions(),
    settings: Settings = Settings(),
) -> RunSummary:
    """Mark duplicates, recalibrate and call variants, in two passes over the reads. Unaligned ones are aligned first.

    Recalibration learns from `known_sites`, or applies a ready `bqsr_table`, or is left out with `no_bqsr`.
    """
    if sum(map(bool, (known_sites, bqsr_table, no_bqsr))) != 1:
        raise InputError(
            "give exactly one of --known-sites (to recalibrate base qualities), -bqsr (a ready table) and --no-bqsr"
        )
    if no_bqsr and table:
        raise InputError("--no-bqsr makes no recalibration table: leave out --table")
    inputs = {"--read-index": read_index, "-R": reference, "--known-sites": known_sites, "-bqsr": bqsr_table}
    figures = qc_files(qc, targets=bool(regions.include or regions.exclude), duplicates=True, calls=True)
    outputs = {"-O": output, "--output-bam": output_bam, "-M": metrics, "--table": table, "--qc": figures}
    options = [regions, duplicates, bqsr, caller]
    with AligningRun("run", reads, align, inputs, outputs, options, settings, ["--no-bqsr"] * no_bqsr) as this:
        this.begin(warm_up.PIPELINE + _optional_kernels(caller, qc), regions)
        from ligate.bqsr.table import RecalibrationTable
        from ligate.duplicates.marking import find_duplicates
        from ligate.germline.second_pass import SecondPass

        calling = this.calling(output, caller)
        bam = this.reads_output(output_bam, this.header) if output_bam else None
        model, count = _given_table(this), _counter(this, bqsr) if known_sites else None
        source = this.open_reads(analysed=True, whole=bool(bam or qc), random_access=caller.sex == "auto")
        if caller.sex == "auto":
            calling = this.calling(output, this.with_sex(caller, source))
        first = find_duplicates(source, duplicates, this.work, count)
        model = RecalibrationTable.from_counts(first.visited, bqsr) if count else model
        unchecked = None if count else this.reference
        second = SecondPass(first.reads, unchecked, first.marks, _recalibrator(this, model, bqsr), calling, bam)
        counts, results = this.second_pass(second, "recalibrate and call" if model else "call", qc, first.metrics)
        counts["duplicates"] = first.marked
        this.write_metrics(metrics, first.metrics)
        if model:
            this.write_text(table, model.report)
        return this.summarise(counts, duplicate_metrics=first.metrics, table=model, qc=results)


def markdup(
    reads: Urls,
    output: Url,
    *,
    metrics: Url | None = None,
    reference: Url | None = None,
    read_index: Urls = (),
    regions: Regions = Regions(),
    duplicates: DuplicateOptions = DuplicateOptions(),
    settings: Settings = Settings(),
) -> RunSummary:
    """Write the reads in coordinate order, with duplicates marked. No record is dropped unless that is asked for."""
    inputs, outputs = {"-I": reads, "--read-index": read_index, "-R": reference}, {"-O": output, "-M": metrics}
    with Run("markdup", inputs, outputs, [regions, duplicates], settings) as this:
        this.begin(warm_up.DUPLICATES + warm_up.READS, regions)
        return this.write_marked(output, metrics, duplicates)


def recalibrate(
    reads: Urls,
    reference: Url,
    known_sites: Urls,
    output: Url | None = None,
    *,
    table: Url | None = None,
    read_index: Urls = (),
    regions: Regions = Regions(),
    bqsr: BqsrOptions = BqsrOptions(),
    settings: Settings = Settings(),
) -> RunSummary:
    """Learn a recalibration table. Write it to `table`, the recalibrated reads to `output`, or both."""
    if output is None and table is None:
        raise InputError("bqsr has nothing to write: give --table for the table, -O for recalibrated reads, or both")
    inputs = {"-I": reads, "--read-index": read_index, "-R": reference, "--known-sites": known_sites}
    with Run("bqsr", inputs, {"-O": output, "--table": table}, [regions, bqsr], settings) as this:
        this.begin(warm_up.BQSR + warm_up.READS, regions)
        from ligate.bqsr.table import RecalibrationTable
        from ligate.reads.passes import visit_reads

        bam, count = this.reads_output(output, this.header) if output else None, _counter(this, bqsr)
        first = visit_reads(this.open_reads(analysed=True, whole=bam is not None), this.work, "count for BQSR", count)
        model = RecalibrationTable.from_counts(first.visited, bqsr)
        bases = first.visited.bases if first.visited else 0
        counts = {"reads": first.count, "bases": bases, "malformed_reads": first.dropped}
        if bam:
            from ligate.germline.second_pass import SecondPass

            recalibrator = _recalibrator(this, model, bqsr)
            counts = SecondPass(first.reads, recalibrator=recalibrator, bam=bam).run(this.work, "recalibrate")
        this.write_text(table, model.report)
        return this.summarise(counts, table=model)


bqsr = recalibrate  # As the command is called. At the top of the package that name is the subpackage's.


def apply_bqsr(
    reads: Urls,
    table: Url,
    output: Url,
    *,
    reference: Url | None = None,
    drop_malformed: bool = False,
    read_index: Urls = (),
    regions: Regions = Regions(),
    bqsr: BqsrOptions = BqsrOptions(),
    settings: Settings = Settings(),
) -> RunSummary:
    """Recalibrate base qualities by a table that ligate or GATK wrote."""
    inputs = {"-I": reads, "--read-index": read_index, "-R": reference, "-bqsr": table}
    with Run(
        "apply-bqsr", inputs, {"-O": output}, [regions, bqsr], settings, ["--drop-malformed"] * drop_malformed
    ) as this:
        this.begin(warm_up.BQSR + warm_up.READS, regions)
        from ligate.germline.second_pass import SecondPass

        model = _given_table(this)
        recalibrator, bam = _recalibrator(this, model, bqsr), this.reads_output(output, this.header)
        second = SecondPass(
            this.open_reads(analysed=True), recalibrator=recalibrator, bam=bam, drop_malformed=drop_malformed
        )
        return this.summarise(second.run(this.work, "recalibrate"), table=model)


def call(
    reads: Urls,
    reference: Url,
    output: Url,
    *,
    bqsr_table: Url | None = None,
    qc: Url | None = None,
    only_reads_on_intervals: bool = False,
    read_index: Urls = (),
    regions: Regions = Regions(),
    bqsr: BqsrOptions = BqsrOptions(),
    caller: CallerOptions = CallerOptions(),
    settings: Settings = Settings(),
) -> RunSummary:
    """Call variants as HaplotypeCaller does: on the reads as they are, or as `bqsr_table` recalibrates them.

    Reads near the intervals help to assemble their edges. `only_reads_on_intervals` leaves them out, as `run` does.
    """
    if bqsr_table is None and bqsr != BqsrOptions():
        raise InputError("the options of recalibration need a table: add -bqsr")
    inputs = {"-I": reads, "--read-index": read_index, "-R": reference, "-bqsr": bqsr_table}
    outputs = {"-O": output, "--qc": qc_files(qc, targets=bool(regions.include or regions.exclude), calls=True)}
    switches = ["--only-reads-on-intervals"] * only_reads_on_intervals
    with Run("call", inputs, outputs, [regions, bqsr, caller], settings, switches) as this:
        this.begin(warm_up.CALLER + warm_up.READS + _optional_kernels(caller, qc), regions)
        from ligate.germline.second_pass import SecondPass

        calling = this.calling(output, caller)
        recalibrator = _recalibrator(this, _given_table(this), bqsr)
        padding = caller.assembly_region_padding * (3 if caller.bam_output else 1)  # Realignment moves reads.
        padding = 0 if only_reads_on_intervals else padding
        source = this.open_reads(analysed=True, padding=padding, random_access=True, whole=bool(qc))
        if caller.sex == "auto":
            calling = this.calling(output, this.with_sex(caller, source))
        second = SecondPass(source, this.reference, recalibrator=recalibrator, calling=calling)
        counts, results = this.second_pass(second, "call", qc)
        return this.summarise(counts, qc=results)


def _optional_kernels(caller: CallerOptions, qc: Url | None) -> tuple[str, ...]:
    return warm_up.GVCF * caller.reference_confidence + warm_up.QC * bool(qc)


def _given_table(this: Run) -> "RecalibrationTable | None":
    if not this.inputs["-bqsr"]:
        return None
    from ligate.bqsr.table import RecalibrationTable

    return RecalibrationTable.load(this.inputs["-bqsr"][0], this.storage_options)


def _recalibrator(this: Run, table: "RecalibrationTable | None", options: BqsrOptions) -> "Recalibrator | None":
    if table is None:
        return None
    from ligate.bqsr.applying import Recalibrator

    if not this.inputs.get("-bqsr"):  # Learnt from these reads, so a group that it lacks has none on the intervals.
        options = dataclasses.replace(options, allow_missing_read_group=True)
    return Recalibrator(table, this.header, options)


def collect_qc(
    reads: Urls,
    reference: Url,
    qc: Url,
    *,
    read_index: Urls = (),
    regions: Regions = Regions(),
    settings: Settings = Settings(),
) -> RunSummary:
    """Write QC figures to files whose names start with `qc`. `regions` are the targets whose coverage is given."""
    outputs = {"--qc": qc_files(qc, targets=bool(regions.include or regions.exclude))}
    with Run("qc", {"-I": reads, "--read-index": read_index, "-R": reference}, outputs, [regions], settings) as this:
        this.begin(warm_up.READS + warm_up.QC, regions)
        from ligate.germline.second_pass import SecondPass

        source = this.open_reads(analysed=False, random_access=True, whole=True)
        counts, results = this.second_pass(SecondPass(source, this.reference), "collect QC", qc)
        return this.summarise(counts, qc=results)


def _counter(this: Run, options: BqsrOptions) -> "Callable[[ReadBatch], RecalibrationCounts]":
    from ligate.bqsr.counting import count_batch
    from ligate.bqsr.known_sites import open_known_sites

    if not this.inputs["--known-sites"]:
        raise InputError("BQSR needs --known-sites")
    sites = open_known_sites(this.inputs["--known-sites"], this.header, this.work, this.reference)
    return functools.partial(count_batch, header=this.header, reference=this.reference, sites=sites, options=options)
