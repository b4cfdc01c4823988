"""The tools that have no command of ligate's own."""

import dataclasses
from typing import Any

import click

from ligate.cli.execution import execute, settings_flags, take_settings
from ligate.cli.flags import StageCommand, combined, stage_flags
from ligate.duplicates.options import DuplicateOptions

_files = combined(
    click.option("-I", "--input", "reads", required=True, multiple=True, metavar="FILE"),
    click.option("-O", "--output", required=True, metavar="FILE"),
    click.option("-R", "--reference", metavar="FILE", help="FASTA; needed for CRAM only."),
)


@click.command(cls=StageCommand)
@_files
@click.option("-M", "--metrics-file", "metrics", required=True, metavar="FILE")
@click.option("-ASO", "--ASSUME_SORT_ORDER", "assumed_order", type=click.Choice(["coordinate", "queryname"]))
@click.option("-AS", "--ASSUME_SORTED", "assume_sorted", type=bool, default=False)
@click.option("--CLEAR_DT", "clear_dt", type=bool, default=True)
@combined(settings_flags, stage_flags(DuplicateOptions))
def mark_duplicates(assume_sorted: bool, clear_dt: bool, **flags: Any) -> None:
    """Mark duplicates by Picard's rules for the order of the input."""
    from ligate.germline.workflow_steps import mark_as_picard

    def command(duplicates: DuplicateOptions, **others: Any) -> Any:
        return mark_as_picard(duplicates=dataclasses.replace(duplicates, keep_dt_tags=not clear_dt), **others)

    flags["assumed_order"] = flags["assumed_order"] or ("coordinate" if assume_sorted else None)
    execute(command, flags, duplicates=DuplicateOptions)


@click.command(cls=StageCommand)
@combined(_files, settings_flags)
def sort_sam(**flags: Any) -> None:
    """Sort reads by coordinate."""
    from ligate.germline.workflow_steps import sort_reads

    execute(sort_reads, flags)


@click.command(cls=StageCommand)
@click.option("-I", "--input", "tables", required=True, multiple=True, metavar="FILE")
@click.option("-O", "--output", required=True, metavar="FILE")
@settings_flags
def gather_bqsr_reports(tables: tuple[str, ...], output: str, **flags: Any) -> None:
    """Add up recalibration tables."""
    from ligate.germline.workflow_steps import gather_tables

    gather_tables(tables, output, take_settings(flags))
