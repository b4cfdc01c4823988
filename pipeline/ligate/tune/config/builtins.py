"""The germline stages as a pipeline file sees them. Their parameters are the stages' own options."""

import dataclasses
import typing
from collections.abc import Mapping
from typing import Any, NamedTuple

import ligate
from ligate.runtime.options import declared
from ligate.tune.config.parameters import Parameter, Value, declare
from ligate.tune.errors import unknown


class Builtin(NamedTuple):
    options: str  # the name of its options class
    reads: tuple[str, ...]  # formats
    writes: str


_ALIGNED = ("bam", "sam", "bytes")
BUILTINS = {
    "align": Builtin("AlignOptions", ("fastq", "pairs"), "bam"),
    "markdup": Builtin("DuplicateOptions", _ALIGNED, "bam"),
    "bqsr": Builtin("BqsrOptions", _ALIGNED, "bam"),
    "call": Builtin("CallerOptions", _ALIGNED, "vcf"),
}


def parameters(stage: str, builtin: str, entries: Mapping[str, object]) -> dict[str, Parameter]:
    """Every option is a parameter. Those that the file names come first."""
    known = {field.name: _parameter(stage, field) for field in _fields(builtin)}
    named = {}
    for name, entry in entries.items():
        if name not in known:
            raise unknown("parameter", name, known)
        named[name] = declare(f"{stage}.{name}", entry, known[name])
    return named | {name: dataclasses.replace(known[name], advanced=True) for name in known if name not in named}


def options(stage: str, builtin: str, values: Mapping[str, Value]) -> Any:
    """The stage's options object, which checks the values against each other."""
    arguments: dict[str, object] = dict(values)
    for field in _fields(builtin):
        if inner := typing.get_args(field.type):
            item, text = Parameter(f"{stage}.{field.name}", inner[0].__name__, ""), str(values[field.name])
            if isinstance(field.default, tuple):
                arguments[field.name] = tuple(item.check(each.strip()) for each in text.split(",") if each.strip())
            else:
                arguments[field.name] = item.check(text) if text else None
    return getattr(ligate, BUILTINS[builtin].options)(**arguments)


def _fields(builtin: str) -> list["dataclasses.Field[Any]"]:
    """A stage has one output, so options that write other files are left out."""
    fields = declared(getattr(ligate, BUILTINS[builtin].options))
    return [field for field in fields if field.metadata["option"].role != "output"]


def _parameter(stage: str, field: "dataclasses.Field[Any]") -> Parameter:
    name, spec = f"{stage}.{field.name}", field.metadata["option"]
    default: Any = field.default
    if typing.get_args(field.type):  # lists and optional values are typed as text: "10,25" or ""
        items = default if isinstance(default, tuple) else () if default is None else (default,)
        listed = ("", *spec.choices) if spec.choices and default is None else ()
        return Parameter(name, "str", ",".join(map(str, items)), choices=listed, help=spec.help)
    kind: Any = field.type
    choices = tuple(spec.choices or ())
    return Parameter(name, kind.__name__, kind(default), spec.minimum, spec.maximum, choices, help=spec.help)
