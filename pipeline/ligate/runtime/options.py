"""Options are declared once, as dataclass fields. The command line, provenance and the tuner are built from them."""

import dataclasses
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, TypeVar

from ligate_fs.errors import InputError

T = TypeVar("T")
Role = Literal["input", "output", "regions"]
_LARGEST = (1 << 31) - 1  # As in GATK. Kernels can then add and multiply options without overflow.


@dataclasses.dataclass(frozen=True)
class OptionSpec:
    flags: tuple[str, ...]
    help: str
    minimum: float | None
    maximum: float | None
    choices: Sequence[str] | None
    role: Role | None
    metavar: str | None


def option(
    default: T,
    *flags: str,
    help: str,
    minimum: float | None = None,
    maximum: float | None = None,
    choices: Sequence[str] | None = None,
    role: Role | None = None,
    metavar: str | None = None,
) -> T:
    """A field of a `StageOptions` class. `flags` are GATK's spellings; a tuple default makes the flag repeatable.

    A `role` says that the value names a file which is read or written, or else regions or a file of them.
    """
    spec = OptionSpec(flags, help, minimum, maximum, choices, role, metavar or ("FILE" if role else None))
    return dataclasses.field(default=default, metadata={"option": spec})


@dataclasses.dataclass(frozen=True)
class StageOptions:
    """Base of the frozen dataclasses that hold options. It refuses values that are out of range."""

    def __post_init__(self) -> None:
        for field in declared(self):
            if isinstance(field.default, tuple):
                object.__setattr__(self, field.name, as_tuple(getattr(self, field.name)))
        for spec, value in given_values(self):
            _check(spec, value)


def as_tuple(given: Any) -> tuple[Any, ...]:
    """Wherever several values may be given, so may one or None. Paths become text."""
    items = given if isinstance(given, Iterable) and not isinstance(given, str) else [given] * (given is not None)
    return tuple(os.fspath(item) if isinstance(item, os.PathLike) else item for item in items)


def declared(options: Any) -> list["dataclasses.Field[Any]"]:
    """The fields of an options class, or of an instance, that have flags."""
    return [field for field in dataclasses.fields(options) if "option" in field.metadata]


def given_values(options: StageOptions) -> Iterator[tuple[OptionSpec, Any]]:
    """Each value that is not the default. A repeatable option gives one for each of its items."""
    for field in declared(options):
        value = getattr(options, field.name)
        if value is not None and value != field.default:
            items = value if isinstance(value, tuple) else (value,)
            yield from ((field.metadata["option"], item) for item in items)


def _check(spec: OptionSpec, value: Any) -> None:
    if spec.choices is not None and value not in spec.choices:
        raise InputError(f"{spec.flags[-1]} must be one of {', '.join(spec.choices)}, not {value}")
    if spec.minimum is not None and not value >= spec.minimum:
        raise InputError(f"{spec.flags[-1]} must be at least {spec.minimum}, not {value}")
    if spec.maximum is None and isinstance(value, int | float) and not abs(value) <= _LARGEST:
        raise InputError(f"{spec.flags[-1]} must be a number from -{_LARGEST:,} to {_LARGEST:,}, not {value}")
    if spec.maximum is not None and not value <= spec.maximum:
        raise InputError(f"{spec.flags[-1]} must be at most {spec.maximum}, not {value}")
