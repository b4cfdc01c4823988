"""From a tool's arguments to the command line of ligate's command, by the options that the command declares."""

import difflib
import importlib
import re
from collections.abc import Iterator, Sequence

import click

from ligate.cli.flags import with_verbose
from ligate.cli.gatk import tools
from ligate.cli.gatk.arguments import ARGUMENT_FILES, Argument

_SIDE_FILE_SWITCHES = frozenset().union(*tools.INDEX_SWITCHES.values(), *tools.MD5_SWITCHES.values())
_LOCAL_SPARK = re.compile(r"local(?:\[(\d+|\*)(?:,\d+)?\])?")
_LISTS_OF_REGIONS = ("-L", "-XL")


def translate(
    name: str, tool: tools.Tool, given: Sequence[Argument], compression_level: str | None = None
) -> tuple[click.Command, list[str]]:
    module, _, attribute = tool.command.partition(":")
    command = with_verbose(getattr(importlib.import_module(f"ligate.cli.{module}"), attribute))
    options = {
        flag.lstrip("-"): each for each in command.params if isinstance(each, click.Option) for flag in each.opts
    }

    chosen: list[tuple[click.Option, str | None]] = []
    for argument in _with_workers(given, tool):
        if argument in tools.REWRITTEN:
            argument = Argument(tools.REWRITTEN[argument], None)
        own_name = tool.renamed.get(argument.name, argument.name)
        own_name = "provenance" if own_name in tools.PROVENANCE_SWITCHES else own_name
        if own_name in ("help", "h"):
            return command, ["--help"]
        if option := options.get(own_name):
            if argument.value == "null":  # GATK's way to take back earlier values
                chosen = [pair for pair in chosen if pair[0] is not option]
            elif not (own_name == "provenance" and argument.is_true):
                chosen += [(option, value) for value in _values(argument, option)]
        elif own_name != "provenance":
            _accept(name, argument, [*options, *tool.renamed])
    level = options.get("compression-level")
    if compression_level and level and level not in dict(chosen):
        chosen.append((level, compression_level))
    words = [option.opts[-1] if value is None else f"{option.opts[-1]}={value}" for option, value in chosen]
    return command, [*words, *tool.always]


def _with_workers(given: Sequence[Argument], tool: tools.Tool) -> list[Argument]:
    """A workflow allots one core to a plain tool, and to a Spark tool the cores that its local master names."""
    master = dict(given).get("spark-master") or ("local[*]" if tool.spark else "local")
    if not (local := _LOCAL_SPARK.fullmatch(master)):
        return list(given)
    kept = [argument for argument in given if argument.name not in ("spark-master", "conf")]
    return kept if local[1] == "*" or "workers" in dict(given) else [*kept, Argument("workers", local[1] or "1")]


def _values(argument: Argument, option: click.Option) -> Iterator[str | None]:
    if option.is_flag:
        yield from [None] * argument.is_true
    elif option.type is click.BOOL:
        yield argument.value or "true"
    elif argument.value is None:
        raise click.UsageError(f"{argument.name} needs a value")
    elif option.multiple and argument.names_a_list and option.opts[0] not in _LISTS_OF_REGIONS:
        from ligate.runtime.tables import read_list

        yield from (row.cells[0] for row in read_list(argument.value, None))
    else:
        yield argument.value


def _accept(tool: str, argument: Argument, known: Sequence[str]) -> None:
    """Refuses an option that the command lacks, unless leaving it out changes no result."""
    name, value = argument.name, argument.value or "true"
    if name in tools.HARMLESS or name in _SIDE_FILE_SWITCHES or name in ARGUMENT_FILES:
        return
    if name in tools.ONLY_DEFAULT:
        if value.lower() not in (tools.ONLY_DEFAULT[name].lower(), "null"):
            raise click.UsageError(f"ligate's {tool} does not have {name} {value}, only {tools.ONLY_DEFAULT[name]}")
        return
    hint = "".join(f". Did you mean {near}?" for near in difflib.get_close_matches(name, known, 1, cutoff=0.85))
    raise click.UsageError(f"ligate's {tool} does not have the option {name}, which may change the result{hint}")
