"""`ligate explain`."""

import dataclasses
import json
from typing import Any

import click

from ligate.cli.flags import StageCommand
from ligate.cli.storage import with_storage_options


@click.command(cls=StageCommand)
@click.argument("vcf")
@click.argument("site")
@click.option("--allele", metavar="REF/ALT", help="The allele that you expected. By default, the best supported.")
@click.option("-I", "--input", "reads", multiple=True, metavar="FILE", help="The reads, if they have moved.")
@click.option("-R", "--reference", metavar="FILE", help="The reference, if it has moved.")
@click.option("-bqsr", "--bqsr-recal-file", "bqsr_table", metavar="FILE", help="The run's recalibration table.")
@click.option("-O", "--output", "page", metavar="FILE", help="Also draw the reads by haplotype, as an HTML page.")
@click.option("--json", "as_json", is_flag=True, help="Print data in place of text.")
@with_storage_options
def explain(as_json: bool, **arguments: Any) -> None:
    """Say why a variant was called, or missed.

    SITE is one position, such as chr20:10097436. The reads, the reference and the options come from the VCF's header.
    """
    from ligate.explaining import command
    from ligate.explaining.text import render_text

    story = command.explain(**arguments)
    if as_json:
        data = dataclasses.asdict(dataclasses.replace(story, picture=[]))
        click.echo(
            json.dumps({name: value for name, value in data.items() if not name.startswith("picture")}, indent=1)
        )
    else:
        click.echo(render_text(story))
