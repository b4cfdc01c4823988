"""The ways in which a run ends early."""

import difflib
from collections.abc import Iterable

from ligate_fs.errors import InputError, LigateError


class ToolError(LigateError):
    """A stage's command failed. Its arguments are the stage, what happened, the tool's error lines and the command."""

    def __str__(self) -> str:
        stage, what, lines, command = self.args[:4]
        return "\n".join(
            [f"stage {stage} {what}", *(f"  {line}" for line in lines.splitlines()), f"command: {command}"]
        )


class SettingError(InputError):
    """A parameter's value was refused. Its arguments are `stage.parameter` and the reason."""

    def __str__(self) -> str:
        return f"{self.args[0]} {self.args[1]}"


class Stopped(LigateError):
    """The run was superseded or paused. Its finished batches are in the store."""

    def __str__(self) -> str:
        return "the run was stopped"


class NotStored(LigateError):
    """A result that may only be looked up is not in the store."""

    def __str__(self) -> str:
        return "that needs a run on everything, whose outputs are not in the store"


class Evicted(LigateError):
    """Stored bytes have gone or are damaged; running again makes them anew."""


class DependencyChanged(LigateError):
    """Files that a command depends on changed while it ran. The arguments are the words that name them."""


def unknown(what: str, name: str, known: Iterable[str]) -> InputError:
    """Refuse a name, and offer the nearest one."""
    names = list(known)
    if not names:
        return InputError(f"unknown {what} {name!r}: there are none")
    nearest = difflib.get_close_matches(name.lower(), names, 1, 0.5)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(names)}"
    return InputError(f"unknown {what} {name!r}: {hint}")
