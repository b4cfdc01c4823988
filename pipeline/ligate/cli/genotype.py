"""`ligate genotype`: gVCFs to a cohort's VCF."""

from typing import Any

import click

from ligate.cli.execution import execute, settings_flags
from ligate.cli.flags import StageCommand, combined, stage_flags
from ligate.germline.settings import Regions
from ligate.joint.options import GenotypeOptions, HardFilters


@click.command(cls=StageCommand)
@click.option("-V", "--variant", "variants", multiple=True, metavar="FILE", help="A gVCF, or a .list. Repeatable.")
@click.option("--sample-name-map", metavar="FILE", help="Lines of a sample's name, a tab and its gVCF.")
@click.option("-R", "--reference", required=True, metavar="FILE", help="FASTA, plain or compressed.")
@click.option("-O", "--output", required=True, metavar="FILE", help="The calls: .vcf.gz (indexed) or .vcf.")
@combined(settings_flags, stage_flags(Regions, GenotypeOptions, HardFilters))
def genotype(**flags: Any) -> None:
    """Genotype many samples' gVCFs jointly."""
    from ligate.germline import joint_commands

    execute(joint_commands.genotype, flags, regions=Regions, genotyping=GenotypeOptions, filters=HardFilters)
