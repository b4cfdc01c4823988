"""Checked access to the tables of a pipeline file."""

import re
from collections.abc import Collection
from typing import Any

from ligate.tune.errors import unknown
from ligate_fs.errors import InputError

_KINDS = {str: "text in quotes", int: "a whole number", bool: "true or false", list: "a list", dict: "a table"}


class Table:
    def __init__(self, values: object, keys: Collection[str]) -> None:
        if not isinstance(values, dict):
            raise InputError(f"expected a table, not {values!r}")
        for key in values:
            if key not in keys:
                raise unknown("key", key, keys)
        self.values: dict[str, Any] = values

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def get(self, key: str, kind: type, default: Any = None) -> Any:
        if key not in self.values:
            return default
        value = self.values[key]
        if type(value) is not kind or (isinstance(value, str) and "\0" in value):
            raise InputError(f"{key} must be {_KINDS[kind]}, not {value!r}")
        return value

    def require(self, key: str, kind: type) -> Any:
        if key not in self.values:
            raise InputError(f"{key} is missing")
        return self.get(key, kind)

    def count(self, key: str, default: int = 0) -> int:
        value: int = self.get(key, int, default)
        if value < 0:
            raise InputError(f"{key} must not be negative")
        return value

    def choice(self, key: str, choices: Collection[str], default: str = "") -> str:
        if key not in self.values:
            return default
        value: str = self.get(key, str).strip().lower()
        if value not in choices:
            raise unknown(key, self.values[key], choices)
        return value

    def texts(self, key: str) -> tuple[str, ...]:
        """One text or a list of them."""
        value = self.values.get(key, [])
        items = value if isinstance(value, list) else [value]
        if not all(isinstance(item, str) and item and "\0" not in item for item in items):
            raise InputError(f"{key} must be text in quotes or a list of texts, not {value!r}")
        return tuple(items)


def parse_size(text: str | int) -> int:
    """Bytes from `500`, `64kB`, `1.5G` or `2 GiB`."""
    match = re.fullmatch(r"(\d{1,18}(?:\.\d+)?) *(?:([kmgt])(i?))?b?", str(text).strip().lower())
    if match is None:
        raise InputError(f"{text!r} is not a size such as 500MB or 2GiB")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " "))


def show_size(size: float) -> str:
    power = min(len(str(int(size))) - 1, 12) // 3
    return f"{size / 1000**power:.{1 if power else 0}f} {('B', 'kB', 'MB', 'GB', 'TB')[power]}"
