"""The grammar of GATK's and Picard's command lines."""

import re
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import click

_FLAG = re.compile(r"--?([A-Za-z][\w-]*)(?::[^=]*)?(?:=(.*))?", re.DOTALL)  # GATK lets a tag follow a colon.
_PICARD = re.compile(r"([A-Z][A-Z0-9_]*)=(.*)", re.DOTALL)
ARGUMENT_FILES = ("arguments_file", "OPTIONS_FILE")


class Argument(NamedTuple):
    """`name` has no dashes, since GATK takes one or two before any name. A bare switch has no `value`."""

    name: str
    value: str | None

    @property
    def is_true(self) -> bool:
        return self.value is None or self.value.lower() in ("true", "t")

    @property
    def names_a_list(self) -> bool:
        return (self.value or "").lower().endswith((".list", ".args"))


def parse_arguments(words: Sequence[str], within: Sequence[str] = ()) -> list[Argument]:
    """Reads `--name value`, `-name value` and `NAME=value`, and puts the arguments of a file before its name."""
    waiting, arguments = deque(word for word in words if word != "--"), []
    while waiting:
        word = waiting.popleft()
        if not (match := _FLAG.fullmatch(word) or _PICARD.fullmatch(word)):
            raise click.UsageError(f"{''.join(f'{file}: ' for file in within[-1:])}{word[:200]!r} follows no option")
        name, value = match.groups()
        takes_next = name == "java-options" or (waiting and not _FLAG.fullmatch(waiting[0]))
        if not value and waiting and takes_next and not (value == "" and _PICARD.fullmatch(waiting[0])):
            value = waiting.popleft()
        if name in ARGUMENT_FILES and value:
            if value in within:
                raise click.UsageError(f"{value} names itself as an arguments file")
            arguments += parse_arguments(_words_of(value), [*within, value])
        arguments.append(Argument(name, value))
    return arguments


def _words_of(file: str) -> list[str]:
    import ligate_fs
    from ligate.runtime import streams

    lines = (line for line in streams.lines(ligate_fs.open_source(file)) if not line.lstrip().startswith("#"))
    words = (word for line in lines for word in re.findall(r'(?:"[^"]*"|\S)+', line))
    return [re.sub(r'"([^"]*)"', r"\1", word) for word in words if word != "\\"]
