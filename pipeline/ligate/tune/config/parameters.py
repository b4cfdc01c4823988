"""Typed parameters: declared in the pipeline file, and checked before anything runs."""

import math
import re
from dataclasses import dataclass, replace
from typing import Any

from ligate.tune.config.tables import Table
from ligate.tune.errors import SettingError
from ligate_fs.errors import InputError

Value = bool | int | float | str

MAX_TEXT = 100_000
_KEYS = ("default", "value", "type", "range", "min", "max", "choices", "scale", "flag", "help")
_SPELLINGS = {"int": "int integer", "float": "float number", "str": "str string text path", "bool": "bool boolean"}
_TYPES = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings.split()}
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)
_SWITCHES = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


@dataclass(frozen=True)
class Parameter:
    name: str  # stage.parameter
    type: str
    default: Value
    minimum: float | None = None
    maximum: float | None = None
    choices: tuple[Value, ...] = ()
    scale: str = "linear"
    flag: str = ""  # for a switch: the word that stands for true; false then leaves no word
    help: str = ""
    advanced: bool = False  # an option of a built-in stage that the file does not mention

    def check(self, given: object) -> Value:
        """The value in this parameter's type. Text is parsed, since the command line and the page give text."""
        value = self._convert(given)
        if self.choices and value not in self.choices:
            raise SettingError(self.name, f"must be one of {', '.join(map(str, self.choices))}, not {given}")
        if not isinstance(value, str):
            if self.minimum is not None and value < self.minimum:
                raise SettingError(self.name, f"must be at least {self.minimum}, not {given}")
            if self.maximum is not None and value > self.maximum:
                raise SettingError(self.name, f"must be at most {self.maximum}, not {given}")
        return value

    def word(self, value: Value) -> str:
        if isinstance(value, bool):
            return self.flag * value if self.flag else str(value).lower()
        return str(value)

    def _convert(self, given: object) -> Value:
        text = str(given)
        if not isinstance(given, Value) or len(text) > MAX_TEXT or "\0" in text:
            raise SettingError(self.name, f"must be a number, a switch or a text of up to {MAX_TEXT:,} characters")
        if self.type == "str":
            return text.lower() if isinstance(given, bool) else text
        text = text.strip()
        if self.type == "bool":
            if text.lower() not in _SWITCHES:
                raise SettingError(self.name, f"must be true or false, not {given!r}")
            return _SWITCHES[text.lower()]
        if not _NUMBER.fullmatch(text) or not math.isfinite(number := float(text)):
            raise SettingError(self.name, f"must be {'a whole' if self.type == 'int' else 'a'} number, not {given!r}")
        if self.type == "float":
            return number
        if not number.is_integer():
            raise SettingError(self.name, f"must be a whole number, not {given}")
        return int(text) if text.lstrip("+-").isdigit() else int(number)


def declare(name: str, entry: object, base: Parameter | None = None) -> Parameter:
    """A parameter from a plain value or a table. `base` is what a built-in stage knows of it already."""
    table = Table(entry if isinstance(entry, dict) else {"default": entry}, _KEYS)
    choices = table.get("choices", list, [])
    limits = table.get("range", list, [table.values.get("min"), table.values.get("max")])
    if len(limits) != 2 or not all(limit is None or _is_number(limit) for limit in limits):
        raise SettingError(name, f"needs a range of two numbers, not {limits}")
    default = table.values.get(
        "default", table.values.get("value", base.default if base else next(iter(choices), None))
    )
    if default is None:
        raise SettingError(name, "needs a default")
    kind = base.type if base else _TYPES.get(table.choice("type", _TYPES)) or _infer(default, [*choices, *limits])
    if kind in ("str", "bool") and limits != [None, None]:
        raise SettingError(name, "has a range, but is not a number")
    plain = base or Parameter(name, kind, "")
    bounds: list[Any] = [None if limit is None else plain.check(limit) for limit in limits]
    low, high = plain.minimum if bounds[0] is None else bounds[0], plain.maximum if bounds[1] is None else bounds[1]
    parameter = replace(
        plain,
        minimum=low,
        maximum=high,
        choices=tuple(map(plain.check, choices)) or plain.choices,
        scale=table.choice("scale", ("linear", "log"), "log" if low and high and high / low >= 1e4 else "linear"),
        flag=table.get("flag", str, ""),
        help=table.get("help", str, plain.help),
    )
    if parameter.scale == "log" and not (low and low > 0):
        raise InputError(f"{name} is on a log scale, so it needs a range above 0")
    return replace(parameter, default=parameter.check(default))


def _is_number(value: Any) -> bool:
    return type(value) is int or (type(value) is float and math.isfinite(value))


def _infer(default: object, others: list[object]) -> str:
    if type(default) is int and any(type(other) is float for other in others):
        return "float"
    return type(default).__name__ if isinstance(default, Value) else "str"
