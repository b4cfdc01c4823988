"""`ligate run` and its stages as commands of their own, with flags spelled as GATK spells them."""

from typing import Any

import click

from ligate.bqsr.options import BqsrOptions
from ligate.caller.options import CallerOptions
from ligate.cli.flags import StageCommand, combined, stage_flags, take_options
from ligate.cli.summary import print_summary
from ligate.duplicates.options import DuplicateOptions
from ligate.germline.settings import Regions, Settings

_reads = click.option(
    "-I", "--input", "reads", required=True, multiple=True, metavar="FILE", help="BAM, CRAM or SAM. Repeatable."
)
_reference = click.option("-R", "--reference", required=True, metavar="FILE", help="FASTA, plain or compressed.")
_cram_reference = click.option("-R", "--reference", metavar="FILE", help="FASTA; needed for CRAM only.")
_known_sites = click.option(
    "--known-sites", required=True, multiple=True, metavar="FILE", help="Variants that BQSR masks. Repeatable."
)
_vcf = click.option("-O", "--output", required=True, metavar="FILE", help="The calls: .vcf.gz (indexed) or .vcf.")
_bam = click.option("-O", "--output", required=True, metavar="FILE", help="The BAM to write.")
_metrics = click.option("-M", "--metrics-file", "metrics", metavar="FILE", help="Duplicate metrics, as Picard's.")
_table = click.option("--table", metavar="FILE", help="The recalibration table, as GATK's.")

_regions = combined(
    click.option("-L", "--intervals", "include", multiple=True, metavar="REGION|FILE", help="Work only here."),
    click.option("-XL", "--exclude-intervals", "exclude", multiple=True, metavar="REGION|FILE", help="Not here."),
    click.option("-ip", "--interval-padding", "padding", type=int, default=0, help="Bases added to both ends of -L."),
    click.option("-ixp", "--interval-exclusion-padding", "exclusion_padding", type=int, default=0, help="And of -XL."),
    click.option(
        "-isr",
        "--interval-set-rule",
        "set_rule",
        type=click.Choice(["UNION", "INTERSECTION"], case_sensitive=False),
        default="UNION",
        help="How several -L combine.",
    ),
)

_settings = combined(
    click.option("--workers", type=int, help="Worker processes.  [default: one for each core]"),
    click.option("--spark-master", "spark", metavar="URL", help="Run on Spark: local[N], spark://host:7077, yarn..."),
    click.option("--conf", multiple=True, metavar="KEY=VALUE", help="A Spark setting. Repeatable."),
    click.option(
        "--join",
        type=click.Choice(["copy", "manifest"]),
        default="copy",
        show_default=True,
        help="A manifest copies nothing, but only ligate reads it.",
    ),
    click.option("--shard-size", type=click.IntRange(1), metavar="BYTES", help="Of BAM for a task. Changes no result."),
    click.option(
        "--compression-level", type=int, default=Settings.compression_level, show_default=True, help="Of BAM."
    ),
    click.option("--report", metavar="FILE", help="Where time and money went: .html or .json."),
    click.option("--prices", metavar="FILE", help="Your price table for --report."),
    click.option(
        "--quiet",
        "--QUIET",
        type=bool,
        default=False,
        is_flag=False,
        flag_value=True,
        metavar="[true|false]",
        help="No progress bars and no summary.",
    ),
)


@click.command(cls=StageCommand)
@combined(_reads, _reference, _known_sites, _vcf)
@click.option("--output-bam", metavar="FILE", help="Also write the marked and recalibrated reads.")
@combined(_metrics, _table, _regions, _settings, stage_flags(DuplicateOptions, BqsrOptions, CallerOptions))
def run(**flags: Any) -> None:
    """Mark duplicates, recalibrate and call variants."""
    _execute("run", flags, duplicates=DuplicateOptions, bqsr=BqsrOptions, caller=CallerOptions)


@click.command(cls=StageCommand)
@combined(_reads, _bam, _metrics, _cram_reference, _regions, _settings, stage_flags(DuplicateOptions))
def markdup(**flags: Any) -> None:
    """Mark duplicate reads."""
    _execute("markdup", flags, duplicates=DuplicateOptions)


@click.command(cls=StageCommand)
@combined(_reads, _reference, _known_sites, _table)
@click.option("-O", "--output", metavar="FILE", help="The recalibrated reads, as BAM.")
@combined(_regions, _settings, stage_flags(BqsrOptions))
def bqsr(**flags: Any) -> None:
    """Learn a recalibration table, and apply it."""
    _execute("bqsr", flags, bqsr=BqsrOptions)


@click.command("apply-bqsr", cls=StageCommand)
@_reads
@click.option("-bqsr", "--bqsr-recal-file", "table", required=True, metavar="FILE", help="From ligate or GATK.")
@combined(_bam, _cram_reference, _regions, _settings, stage_flags(BqsrOptions))
def apply_bqsr(**flags: Any) -> None:
    """Recalibrate base qualities by a table."""
    _execute("apply_bqsr", flags, bqsr=BqsrOptions)


@click.command(cls=StageCommand)
@combined(_reads, _reference, _vcf, _regions, _settings, stage_flags(CallerOptions))
def call(**flags: Any) -> None:
    """Call variants by local assembly of haplotypes."""
    _execute("call", flags, caller=CallerOptions)


def _execute(name: str, flags: dict[str, Any], **option_classes: type) -> None:
    from ligate.germline import commands

    options: dict[str, Any] = {stage: take_options(kind, flags) for stage, kind in option_classes.items()}
    flags["spark_conf"] = _spark_conf(flags.pop("conf"))
    flags["progress"] = not flags.pop("quiet")
    regions, settings = take_options(Regions, flags), take_options(Settings, flags)
    summary = getattr(commands, name)(**flags, **options, regions=regions, settings=settings)
    if settings.progress:
        print_summary(summary)


def _spark_conf(pairs: tuple[str, ...]) -> dict[str, str]:
    conf = {}
    for number, pair in enumerate(pairs, 1):
        key, equals, value = pair.partition("=")
        if not (key and equals):
            raise click.UsageError(f"--conf number {number} is not KEY=VALUE")  # it may hold a secret
        conf[key] = value
    return conf
