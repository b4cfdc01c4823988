"""The germline stages as a pipeline file sees them. Their parameters are the stages' own options."""

import dataclasses
import functools
import importlib
import os
import typing
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ligate.tune.cache.fingerprints import Fingerprints
from ligate.tune.config.parameters import Parameter, Value, declare
from ligate.tune.data.datasets import key_of
from ligate.tune.errors import unknown

if TYPE_CHECKING:
    from ligate.tune.config.pipeline_file import Pipeline, Stage

OUTPUT_FORMATS = {"markdup": "bam", "bqsr": "bam", "call": "vcf"}
_STAGE_PACKAGES = ("reads", "reference", "intervals", "duplicates", "bqsr", "caller", "germline")
_OPTIONS = {
    "markdup": ("duplicates", "DuplicateOptions"),
    "bqsr": ("bqsr", "BqsrOptions"),
    "call": ("caller", "CallerOptions"),
}


def options_class(builtin: str) -> Any:
    package, name = _OPTIONS[builtin]
    return getattr(importlib.import_module(f"ligate.{package}.options"), name)


def parameters(stage: str, builtin: str, entries: Mapping[str, object]) -> dict[str, Parameter]:
    """Every option is a parameter. Those that the file names come first."""
    known = {field.name: _parameter(stage, field) for field in dataclasses.fields(options_class(builtin))}
    declared = {}
    for name, entry in entries.items():
        if name not in known:
            raise unknown("parameter", name, known)
        declared[name] = declare(f"{stage}.{name}", entry, known[name])
    return declared | {name: dataclasses.replace(known[name], advanced=True) for name in known if name not in declared}


def options(stage: str, builtin: str, values: Mapping[str, Value]) -> Any:
    """The stage's options object, which checks the values against each other."""
    owner = options_class(builtin)
    arguments: dict[str, object] = dict(values)
    for field in dataclasses.fields(owner):
        if inner := typing.get_args(field.type):
            item, text = Parameter(f"{stage}.{field.name}", inner[0].__name__, ""), str(values[field.name])
            if typing.get_origin(field.type) is tuple:
                arguments[field.name] = tuple(item.check(each.strip()) for each in text.split(",") if each.strip())
            else:
                arguments[field.name] = item.check(text) if text else None
    return owner(**arguments)


def command_line(pipeline: "Pipeline", stage: "Stage", chosen: Any) -> list[str]:
    """The `ligate` command that does the same, but for -I and -O. Options at their default are left out."""
    given = [("-R", pipeline.reference), ("-L", pipeline.intervals), ("-ip", pipeline.interval_padding)]
    given += [("--known-sites", sites) for sites in stage.needs]
    result = ["ligate", stage.builtin, *(word for flag, value in given if value for word in (flag, str(value)))]
    for field in dataclasses.fields(chosen):
        if (value := getattr(chosen, field.name)) != field.default:
            for item in value if isinstance(value, tuple) else (value,):
                result += [field.metadata["option"].flags[0], str(item).lower() if type(item) is bool else str(item)]
    return result


@functools.lru_cache(maxsize=8)
def code_digest(fingerprints: Fingerprints) -> str:
    """A built-in stage's tool is ligate itself, so an upgrade reruns it."""
    root = os.path.dirname(os.path.dirname(__file__))
    folders = (entry for package in _STAGE_PACKAGES for entry in os.walk(os.path.join(root, package)))
    files = sorted(os.path.join(folder, name) for folder, _, names in folders for name in names if name.endswith(".py"))
    return key_of([fingerprints.of(file) for file in files])


def _parameter(stage: str, field: "dataclasses.Field[Any]") -> Parameter:
    name, spec = f"{stage}.{field.name}", field.metadata["option"]
    default: Any = field.default
    if typing.get_args(field.type):  # lists and optional values are typed as text: "10,25" or ""
        items = default if isinstance(default, tuple) else () if default is None else (default,)
        return Parameter(name, "str", ",".join(map(str, items)), help=spec.help)
    kind: Any = field.type
    choices = tuple(spec.choices or ())
    return Parameter(name, kind.__name__, kind(default), spec.minimum, spec.maximum, choices, help=spec.help)
