"""A stage's `run` text: split into words once, with placeholders filled inside the words."""

import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from pathlib import PurePath

from ligate.tune.errors import SettingError, unknown
from ligate_fs.errors import InputError

INPUTS = ("input", "input1", "input2")
OUTPUTS = ("output", "output1", "output2")
FILES = INPUTS + OUTPUTS

_NAME = r"[A-Za-z_][\w-]*"
_PLACEHOLDER = re.compile(rf"(\$?)(\{{+)({_NAME})(\}}+)")
# Whole awk and sed actions that look like placeholders.
_ACTIONS = frozenset({"print", "next", "nextfile", "exit", "getline", "break", "continue", *"pdnNqGhHx"})
_SHELLS = frozenset({"sh", "bash", "dash", "zsh", "ksh", "ash", "fish"})


def split(text: str, parameters: Collection[str]) -> tuple[str, ...]:
    try:
        words = tuple(shlex.split(text.replace("\\\n", " ")))
    except ValueError as error:
        raise InputError(f"cannot split {text!r} into words: {str(error).lower()}") from None
    if not words:
        raise InputError("the command is empty")
    known = [*parameters, *FILES]
    for word in words:
        for dollar, opening, name, closing in _PLACEHOLDER.findall(word):
            if name not in known and name not in _ACTIONS and not dollar and not _is_escaped(opening, closing):
                refusal = unknown("placeholder", name, known)
                raise InputError(f"{refusal} (for the text {{{name}}} itself, write {{{{{name}}}}})")
    return words


def placeholders(words: Sequence[str]) -> set[str]:
    found = (match for word in words for match in _PLACEHOLDER.findall(word))
    return {name for _, opening, name, closing in found if not _is_escaped(opening, closing)}


def fill(words: Sequence[str], values: Mapping[str, str], flags: Collection[str] = ()) -> list[str]:
    """One pass, so a value is never read as a placeholder. A word that is only an unset flag is left out."""

    def substitute(match: re.Match[str]) -> str:
        dollar, opening, name, closing = match.groups()
        if _is_escaped(opening, closing):
            return f"{dollar}{{{name}}}"
        if name not in values:
            return match[0]
        braces = 2 if min(len(opening), len(closing)) >= 3 else 1  # A{{{n}}} gives A{3}
        return f"{dollar}{opening[braces:]}{values[name]}{closing[braces:]}"

    unset = {f"{{{name}}}" for name in flags if not values[name]}
    return [_PLACEHOLDER.sub(substitute, word) for word in words if word not in unset]


def refuse_shell_text(stage: str, words: Sequence[str], values: Mapping[str, str]) -> None:
    """In `sh -c '... {name} ...'` a value would become code, so there it must be a plain word."""
    in_shell = is_script = False
    for word in words:
        if is_script and not word.startswith("-"):
            for name in placeholders([word]) & values.keys():
                if values[name] and shlex.quote(values[name]) != values[name]:
                    advice = f"""pass it as an argument: sh -c '... "$1" ...' sh {{{name}}}"""
                    raise SettingError(f"{stage}.{name}", f"would become shell text with {values[name]!r}; {advice}")
            in_shell = is_script = False
        in_shell = in_shell or PurePath(word).name in _SHELLS
        is_script = is_script or (in_shell and re.fullmatch(r"-[a-z]*c[a-z]*", word) is not None)


def _is_escaped(opening: str, closing: str) -> bool:
    return len(opening) == len(closing) == 2
