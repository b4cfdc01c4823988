"""Steps that only a GATK workflow needs, since ligate's own commands sort as they read and scatter by themselves."""

import dataclasses
from typing import TYPE_CHECKING, cast

from ligate.duplicates.options import DuplicateOptions
from ligate.germline.command import Command, Urls
from ligate.germline.running import Run
from ligate.germline.settings import Regions, Settings
from ligate.report.summary import RunSummary
from ligate.runtime import warm_up
from ligate_fs.paths import Url

if TYPE_CHECKING:
    from ligate.reads.inputs import ReadsFile


def mark_as_picard(
    reads: Urls,
    output: Url,
    metrics: Url,
    reference: Url | None,
    assumed_order: str | None,
    duplicates: DuplicateOptions,
    settings: Settings,
) -> RunSummary:
    """Reads grouped by name keep their order and are marked whole; of others, only mapped primary records."""
    inputs, outputs = {"-I": reads, "-R": reference}, {"-O": output, "-M": metrics}
    assumed = ["--ASSUME_SORT_ORDER", assumed_order] if assumed_order else []
    with Run("gatk MarkDuplicates", inputs, outputs, [duplicates], settings, assumed) as this:
        this.begin(warm_up.DUPLICATES + warm_up.READS, Regions())
        stated_order = cast("ReadsFile", this.read_files.files[0]).header.sort_order
        if (assumed_order or stated_order) != "queryname":
            return this.write_marked(output, metrics, dataclasses.replace(duplicates, mark_primary_only=True))
        from ligate.duplicates.file_order import mark_in_file_order
        from ligate.reads.file_order import splits_in_file_order

        header = this.header.with_sort_order("unknown\tGO:query" if assumed_order else "queryname")
        splits = splits_in_file_order(this.read_files, this.work, this.optional_reference)
        bam = this.reads_output(output, header, index="none")
        found, counts = mark_in_file_order(splits, this.header, duplicates, this.work, bam)
        this.write_metrics(metrics, found)
        return this.summarise(counts, duplicate_metrics=found)


def sort_reads(reads: Urls, output: Url, reference: Url | None, settings: Settings) -> RunSummary:
    """By coordinate, with ties in Picard's order."""
    with Run("gatk SortSam", {"-I": reads, "-R": reference}, {"-O": output}, [], settings) as this:
        this.begin(warm_up.READS, Regions())
        from ligate.germline.second_pass import SecondPass

        bam = this.reads_output(output, this.header)
        return this.summarise(SecondPass(this.open_reads(analysed=False), bam=bam).run(this.work, "write reads"))


def gather_tables(tables: Urls, output: Url, settings: Settings) -> None:
    """One recalibration table from those of a genome's parts."""
    from ligate.bqsr.table import RecalibrationTable

    with Command("gatk GatherBQSRReports", {"-I": tables}, {"-O": output}, [], settings) as this:
        parts = [RecalibrationTable.load(source, this.storage_options) for source in this.inputs["-I"]]
        this.write_text(output, RecalibrationTable.gather(parts).report)
