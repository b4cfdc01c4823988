"""`ligate gatk`: GATK's and Picard's own command lines, translated onto ligate's commands."""

import re

import click

from ligate import __version__
from ligate.cli.gatk.arguments import parse_arguments
from ligate.cli.gatk.side_files import SideFiles
from ligate.cli.gatk.tools import TOOLS
from ligate.cli.gatk.translation import translate
from ligate.cli.storage import with_storage_options


def _print_and_exit(context: click.Context, option: click.Parameter, given: bool) -> None:
    if given:
        # Workflows look for a line with "GATK" in it, and take what follows its last "v".
        click.echo("\n".join(TOOLS) if option.name == "list" else f"ligate, in place of GATK 4.6: v{__version__}")
        context.exit()


@click.command(context_settings={"allow_interspersed_args": False}, epilog=f"Tools: {', '.join(TOOLS)}.")
@click.option("--java-options", multiple=True, metavar="TEXT", help="Accepted. Only the compression level is used.")
@click.option("--list", is_flag=True, expose_value=False, is_eager=True, callback=_print_and_exit, help="The tools.")
@click.option("--version", is_flag=True, expose_value=False, is_eager=True, callback=_print_and_exit, hidden=True)
@click.argument("tool")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def gatk(java_options: tuple[str, ...], tool: str, arguments: tuple[str, ...]) -> None:
    """Run a command line of GATK or Picard as it stands.

    Options that change no result are accepted. A tool or an option that ligate lacks is refused by name.
    """
    if tool not in TOOLS:
        raise click.UsageError(f"ligate does not have the tool {tool}. Use GATK for it. ligate has: {', '.join(TOOLS)}")
    given = parse_arguments(arguments)
    java = " ".join([*java_options, *(value or "" for name, value in given if name == "java-options")])
    level = re.findall(r"-Dsamjdk\.compression_level=(\d+)", java)[-1:]
    command, words = translate(tool, TOOLS[tool], given, *level)
    with command.make_context(f"ligate gatk {tool}", words) as context:
        side_files = SideFiles.of(TOOLS[tool], given)
        storage_options = with_storage_options(lambda storage_options, **_: storage_options)(**context.params)
        command.invoke(context)
        for each in side_files:
            each.write(storage_options)
