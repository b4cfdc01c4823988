"""`ligate run` and its stages as commands of their own, with flags spelled as GATK spells them."""

from typing import Any

import click

from ligate.bqsr.options import BqsrOptions
from ligate.caller.options import CallerOptions
from ligate.cli.execution import execute, settings_flags
from ligate.cli.flags import StageCommand, combined, stage_flags
from ligate.duplicates.options import DuplicateOptions
from ligate.germline.settings import Regions

_reads = combined(
    click.option(
        "-I", "--input", "reads", required=True, multiple=True, metavar="FILE", help="BAM, CRAM or SAM; - for a pipe."
    ),
    click.option("--read-index", multiple=True, metavar="FILE", help="An index for each -I, if it is not beside it."),
)
_reference = click.option("-R", "--reference", required=True, metavar="FILE", help="FASTA, plain or compressed.")
_cram_reference = click.option("-R", "--reference", metavar="FILE", help="FASTA; needed for CRAM only.")
_known_sites = click.option(
    "--known-sites", multiple=True, metavar="FILE", help="Variants that BQSR masks. Repeatable."
)
_vcf = click.option("-O", "--output", required=True, metavar="FILE", help="The calls: .vcf.gz (indexed) or .vcf.")
_bam = click.option("-O", "--output", required=True, metavar="FILE", help="The reads: .bam or .cram.")
_metrics = click.option("-M", "--metrics-file", "metrics", metavar="FILE", help="Duplicate metrics, as Picard's.")
_ready_table = click.option(
    "-bqsr", "--bqsr-recal-file", "bqsr_table", metavar="FILE", help="Recalibrate by this table, from ligate or GATK."
)
_table = click.option("--table", metavar="FILE", help="The recalibration table, as GATK's.")


@click.command(cls=StageCommand)
@combined(_reads, _reference, _known_sites, _ready_table)
@click.option("--no-bqsr", is_flag=True, help="Do not recalibrate, as for a species with no known sites.")
@_vcf
@click.option("--output-bam", metavar="FILE", help="Also write every read, marked and recalibrated: .bam or .cram.")
@click.option("--qc", metavar="PREFIX", help="Also write QC figures for MultiQC, to files named PREFIX.*")
@combined(_metrics, _table, settings_flags, stage_flags(Regions, DuplicateOptions, BqsrOptions, CallerOptions))
def run(**flags: Any) -> None:
    """Mark duplicates, recalibrate and call variants."""
    _execute("run", flags, duplicates=DuplicateOptions, bqsr=BqsrOptions, caller=CallerOptions)


@click.command(cls=StageCommand)
@combined(_reads, _bam, _metrics, _cram_reference, settings_flags, stage_flags(Regions, DuplicateOptions))
def markdup(**flags: Any) -> None:
    """Mark duplicate reads."""
    _execute("markdup", flags, duplicates=DuplicateOptions)


@click.command(cls=StageCommand)
@combined(_reads, _reference, _known_sites, _table)
@click.option("-O", "--output", metavar="FILE", help="The recalibrated reads: .bam or .cram.")
@combined(settings_flags, stage_flags(Regions, BqsrOptions))
def bqsr(**flags: Any) -> None:
    """Learn a recalibration table, and apply it."""
    _execute("bqsr", flags, bqsr=BqsrOptions)


@click.command("apply-bqsr", cls=StageCommand)
@_reads
@click.option("-bqsr", "--bqsr-recal-file", "table", required=True, metavar="FILE", help="From ligate or GATK.")
@click.option("--drop-malformed", is_flag=True, help="Leave malformed reads out, as GATK does.")
@combined(_bam, _cram_reference, settings_flags, stage_flags(Regions, BqsrOptions))
def apply_bqsr(**flags: Any) -> None:
    """Recalibrate base qualities by a table."""
    _execute("apply_bqsr", flags, bqsr=BqsrOptions)


@click.command(cls=StageCommand)
@combined(_reads, _reference, _vcf, _ready_table, settings_flags, stage_flags(Regions, CallerOptions, BqsrOptions))
def call(**flags: Any) -> None:
    """Call variants by local assembly of haplotypes."""
    _execute("call", flags, bqsr=BqsrOptions, caller=CallerOptions)


@click.command(cls=StageCommand)
@combined(_reads, _reference)
@click.option("--qc", required=True, metavar="PREFIX", help="Write to files named PREFIX.*")
@combined(settings_flags, stage_flags(Regions))
def qc(**flags: Any) -> None:
    """Measure alignment, insert sizes, coverage and sex, for MultiQC."""
    _execute("collect_qc", flags)


def _execute(name: str, flags: dict[str, Any], **option_classes: type) -> None:
    from ligate.germline import commands

    execute(getattr(commands, name), flags, regions=Regions, **option_classes)
