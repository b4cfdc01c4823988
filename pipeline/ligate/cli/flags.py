"""Command-line flags, made from the stages' option classes and parsed in GATK's manner."""

import dataclasses
import difflib
import itertools
import re
import types
import typing
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click

from ligate.runtime.options import declared

T = TypeVar("T")
Decorator = Callable[[Any], Any]


class StageCommand(click.Command):
    """GATK has long flags with one dash. Left alone, click would read an unknown `-Lfoo` or `-OVI` as `-L foo`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = {flag: p for p in self.get_params(ctx) if isinstance(p, click.Option) for flag in p.opts}
        given: set[str | None] = set()
        is_value, words = False, []
        for word, following in itertools.zip_longest(args, args[1:], fillvalue=""):
            flag, equals, _ = word.partition("=")
            if is_value or not word.startswith("-"):
                is_value = False
            elif (option := options.get(flag)) is None:
                raise click.NoSuchOption(
                    flag, possibilities=difflib.get_close_matches(flag, options, 2, cutoff=0.85), ctx=ctx
                )
            elif option.name in given and not option.multiple:
                raise click.UsageError(f"{flag} is given more than once", ctx)
            else:
                given.add(option.name)
                is_value = not (equals or option.is_flag or option.type is click.BOOL)
                if option.type is click.BOOL and not (equals or option.is_flag) and self._is_argument(following):
                    word += "=true"
            words.append(word)
        return super().parse_args(ctx, words)

    def _is_argument(self, word: str) -> bool:
        """Whether the word after a switch is the command's own, as in `cohort --hard-filter samples.csv`."""
        takes_any = any(isinstance(parameter, click.Argument) for parameter in self.params)
        return takes_any and word.lower() not in ("true", "false")

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """The command's own options come first, then those of each options class under its name."""
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (row := parameter.get_help_record(ctx)):
                sections.setdefault(getattr(parameter, "section", "Options"), []).append(row)
        for title, rows in sections.items():
            with formatter.section(title):
                formatter.write_dl(rows)


class _StageOption(click.Option):
    def __init__(self, *arguments: Any, section: str, **details: Any) -> None:
        super().__init__(*arguments, **details)
        self.section = section


def combined(*decorators: Decorator) -> Decorator:
    def decorate(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def stage_flags(*option_classes: type) -> Decorator:
    """A flag for each field of these `StageOptions` classes."""
    return combined(*(_flag(owner, field) for owner in option_classes for field in declared(owner)))


def take_options(options_class: type[T], flags: dict[str, Any]) -> T:
    """Build a dataclass from its parsed flags, which leave `flags`."""
    values = {}
    for field in dataclasses.fields(typing.cast(Any, options_class)):
        name = _parameter(options_class, field) if "option" in field.metadata else field.name
        if name in flags:
            values[field.name] = flags.pop(name)
    return options_class(**values)


def _parameter(owner: type, field: "dataclasses.Field[Any]") -> str:
    return f"{owner.__name__.lower()}_{field.name}"


def _title(owner: type) -> str:
    words = re.sub(r"(?<=[a-z])[A-Z]", lambda capital: f" {capital[0].lower()}", owner.__name__)
    return re.sub("^(Bqsr|Fastq)", lambda acronym: acronym[0].upper(), words)


def _flag(owner: type, field: "dataclasses.Field[Any]") -> Decorator:
    spec, kind = field.metadata["option"], field.type
    repeatable = typing.get_origin(kind) in (tuple, Sequence)
    if repeatable or isinstance(kind, types.UnionType):
        kind = typing.get_args(kind)[0]
    kind = kind if kind in (bool, int, float) else str
    details: dict[str, Any] = {"type": click.Choice(spec.choices, case_sensitive=False) if spec.choices else kind}
    details["metavar"] = f"[{'|'.join(spec.choices)}]" if spec.choices else spec.metavar
    if kind is bool:  # as in GATK, a switch may be followed by true or false
        details |= {"is_flag": False, "flag_value": True, "metavar": "[true|false]"}
    shown = field.default not in (None, (), False) and len(str(field.default)) < 40
    return click.option(
        *spec.flags,
        _parameter(owner, field),
        cls=_StageOption,
        section=_title(owner),
        default=field.default,
        multiple=repeatable,
        show_default=shown,
        help=spec.help,
        **details,
    )


def with_verbose(command: click.Command) -> click.Command:
    if isinstance(command, click.Group):
        for each in command.commands.values():
            with_verbose(each)
    if VERBOSE not in command.params:
        command.params.append(VERBOSE)
    return command


def _show_log(_context: click.Context, _option: click.Parameter, verbose: bool) -> None:
    if verbose:
        from ligate.runtime import logs

        logs.show()


VERBOSE = click.Option(
    ["--verbose"], is_flag=True, expose_value=False, callback=_show_log, help="Log stages, retries and slow requests."
)
