"""The tools that have no command of ligate's own."""

import dataclasses
from typing import Any

import click

from ligate.cli.execution import execute, settings_flags, take_settings
from ligate.cli.flags import StageCommand, combined, stage_flags
from ligate.duplicates.options import DuplicateOptions
from ligate.germline.settings import Regions
from ligate.joint.options import CombineOptions, GenotypeOptions, ReblockOptions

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


_variants = combined(
    click.option("-V", "--variant", "variants", required=True, multiple=True, metavar="FILE"),
    click.option("-R", "--reference", required=True, metavar="FILE"),
    click.option("-O", "--output", required=True, metavar="FILE"),
    settings_flags,
)


@click.command(cls=StageCommand)
@combined(_variants, stage_flags(Regions, GenotypeOptions))
def genotype_gvcfs(**flags: Any) -> None:
    """Genotype one gVCF, which may hold many samples."""
    from ligate.germline.joint_commands import genotype

    execute(genotype, flags | {"combine": False}, regions=Regions, genotyping=GenotypeOptions)


@click.command(cls=StageCommand)
@combined(_variants, stage_flags(Regions, CombineOptions))
def combine_gvcfs(**flags: Any) -> None:
    """Merge gVCFs into one that holds all their samples."""
    from ligate.germline.joint_commands import combine_gvcfs

    execute(combine_gvcfs, flags, regions=Regions, combining=CombineOptions)


@click.command(cls=StageCommand)
@combined(_variants, stage_flags(Regions, ReblockOptions))
def reblock_gvcf(**flags: Any) -> None:
    """Make a gVCF smaller, with fewer blocks and alleles."""
    from ligate.germline.joint_commands import reblock_gvcf

    execute(reblock_gvcf, flags, regions=Regions, reblocking=ReblockOptions)
