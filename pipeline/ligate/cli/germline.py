"""`ligate run` and its stages as commands of their own, with flags spelled as GATK spells them."""

from typing import Any

import click

from ligate.align.options import AlignOptions, Fastq
from ligate.bqsr.options import BqsrOptions
from ligate.caller.options import CallerOptions
from ligate.cli.execution import execute, settings_flags
from ligate.cli.flags import StageCommand, combined, stage_flags, take_options
from ligate.duplicates.options import DuplicateOptions
from ligate.germline.settings import Regions

_read_index = click.option(
    "--read-index", multiple=True, metavar="FILE", help="An index for each -I, if it is not beside it."
)
_any_reads = combined(
    click.option("-I", "--input", "reads", multiple=True, metavar="FILE", help="BAM, CRAM or SAM; - for a pipe."),
    stage_flags(Fastq, AlignOptions),
)
_reads = combined(
    click.option(
        "-I", "--input", "reads", required=True, multiple=True, metavar="FILE", help="BAM, CRAM or SAM; - for a pipe."
    ),
    _read_index,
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
_qc = click.option("--qc", metavar="PREFIX", help="Also write QC figures for MultiQC, to files named PREFIX.*")
_table = click.option("--table", metavar="FILE", help="The recalibration table, as GATK's.")


@click.command(cls=StageCommand)
@combined(_any_reads, _read_index, _reference, _known_sites, _ready_table)
@click.option("--no-bqsr", is_flag=True, help="Do not recalibrate, as for a species with no known sites.")
@_vcf
@click.option("--output-bam", metavar="FILE", help="Also write every read, marked and recalibrated: .bam or .cram.")
@combined(_qc, _metrics, _table, settings_flags, stage_flags(Regions, DuplicateOptions, BqsrOptions, CallerOptions))
def run(**flags: Any) -> None:
    """Align if need be, mark duplicates, recalibrate and call variants."""
    if flags["fastq_first"]:
        flags["sample_name"] = flags.pop("calleroptions_sample_name")
    _take_fastq(flags)
    _execute("run", flags, align=AlignOptions, duplicates=DuplicateOptions, bqsr=BqsrOptions, caller=CallerOptions)


@click.command(cls=StageCommand)
@_any_reads
@click.option("--sample-name", metavar="NAME", help="The sample that the FASTQ is of.")
@combined(_reference, _bam, _qc, _metrics, settings_flags, stage_flags(DuplicateOptions))
def align(**flags: Any) -> None:
    """Align FASTQ or unaligned BAM, sort, and mark duplicates."""
    from ligate.germline.aligning import align_reads

    _take_fastq(flags)
    execute(align_reads, flags, align=AlignOptions, duplicates=DuplicateOptions)


@click.command(cls=StageCommand)
@_reference
@click.option("-O", "--output", required=True, metavar="PREFIX", help="Write PREFIX.l2b and PREFIX.mbw.")
@settings_flags
def index(**flags: Any) -> None:
    """Build the aligner's index, for --index on other machines."""
    from ligate.germline.aligning import build_index

    execute(build_index, flags)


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
@combined(_reads, _reference, _vcf, _ready_table, _qc)
@click.option("--only-reads-on-intervals", is_flag=True, help="Use no read that lies beside -L, as `ligate run` does.")
@combined(settings_flags, stage_flags(Regions, CallerOptions, BqsrOptions))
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


def _take_fastq(flags: dict[str, Any]) -> None:
    fastq = take_options(Fastq, flags)
    if bool(fastq.first) == bool(flags["reads"]):
        raise click.UsageError("give the reads either as -I or as -F1")
    flags["reads"] = flags["reads"] or fastq


def _execute(name: str, flags: dict[str, Any], **option_classes: type) -> None:
    from ligate.germline import commands

    execute(getattr(commands, name), flags, regions=Regions, **option_classes)
