"""Stage options are declared once, as dataclass fields; the command line and the tuner are built from them."""

import dataclasses
from collections.abc import Sequence
from typing import Any, TypeVar

from ligate_fs.errors import InputError

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class OptionSpec:
    flags: tuple[str, ...]
    help: str
    minimum: float | None
    maximum: float | None
    choices: Sequence[str] | None


def option(
    default: T,
    *flags: str,
    help: str,
    minimum: float | None = None,
    maximum: float | None = None,
    choices: Sequence[str] | None = None,
) -> T:
    """A field of a `StageOptions` class. `flags` are GATK's spellings; a tuple default makes the flag repeatable."""
    spec = OptionSpec(flags, help, minimum, maximum, choices)
    return dataclasses.field(default=default, metadata={"option": spec})


@dataclasses.dataclass(frozen=True)
class StageOptions:
    """Base of the frozen dataclasses that hold a stage's options. It refuses values that are out of range."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            for item in value if isinstance(value, tuple) else (value,):
                if item is not None:
                    _check(field.metadata["option"], item)


def _check(spec: OptionSpec, value: Any) -> None:
    if spec.choices is not None and value not in spec.choices:
        raise InputError(f"{spec.flags[-1]} must be one of {', '.join(spec.choices)}, not {value}")
    if spec.minimum is not None and not value >= spec.minimum:
        raise InputError(f"{spec.flags[-1]} must be at least {spec.minimum}, not {value}")
    if spec.maximum is not None and not value <= spec.maximum:
        raise InputError(f"{spec.flags[-1]} must be at most {spec.maximum}, not {value}")
