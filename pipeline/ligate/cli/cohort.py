"""`ligate cohort`: a sample sheet to a joint-called VCF."""

from typing import Any

import click

from ligate.align.options import AlignOptions
from ligate.bqsr.options import BqsrOptions
from ligate.caller.options import CallerOptions
from ligate.cli.execution import execute, settings_flags
from ligate.cli.flags import StageCommand, combined, stage_flags
from ligate.duplicates.options import DuplicateOptions
from ligate.germline.settings import Regions
from ligate.joint.options import HardFilters

_OPTIONS = {
    "regions": Regions,
    "filters": HardFilters,
    "align": AlignOptions,
    "duplicates": DuplicateOptions,
    "bqsr": BqsrOptions,
    "caller": CallerOptions,
}


@click.command(cls=StageCommand, context_settings={"default_map": {"calleroptions_emit_ref_confidence": "GVCF"}})
@click.argument("sheet")
@click.option("-R", "--reference", required=True, metavar="FILE", help="FASTA, plain or compressed.")
@click.option("--known-sites", multiple=True, metavar="FILE", help="Variants that BQSR masks. Repeatable.")
@click.option("--no-bqsr", is_flag=True, help="Do not recalibrate, as for a species with no known sites.")
@click.option("-O", "--output", required=True, metavar="FOLDER", help="Where all results go, and are kept for reruns.")
@combined(settings_flags, stage_flags(*_OPTIONS.values()))
def cohort(**flags: Any) -> None:
    """Take a sample sheet to each sample's CRAM, gVCF and QC, and one joint VCF."""
    from ligate.study import command

    execute(command.cohort, flags, **_OPTIONS)
