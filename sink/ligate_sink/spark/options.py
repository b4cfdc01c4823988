"""A data source's options, which Spark hands over as text under names in any letter case."""

import base64
import difflib
import json
import zlib
from collections.abc import Mapping
from typing import Any

import ligate_fs
from ligate_fs.errors import InputError
from ligate_sink.reading.inputs import InputFile

HEADER_KEY = "ligate.header.v1"
"""The column metadata in which a header travels from a read to a write."""

_STORAGE = ("endpoint_url", "key", "secret", "token", "profile", "region_name")
_ALIASES = {
    "regions": "region",
    "interval": "region",
    "intervals": "region",
    "split_size": "splitsize",
    "header_from": "headerfrom",
}
_KNOWN = (
    "path",
    "paths",
    "region",
    "splitsize",
    "typed",
    "raw",
    "header",
    "headerfrom",
    "index",
    "join",
    "sharded",
    "level",
    "reference",
    *_STORAGE,
)


class Options:
    def __init__(self, given: Mapping[str, str], storage_options: Mapping[str, Any] | None) -> None:
        self._values = {_ALIASES.get(name.lower(), name.lower()): value for name, value in given.items()}
        for name in self._values:
            if name not in _KNOWN:  # a misspelt region would quietly read everything
                close = difflib.get_close_matches(name, _KNOWN, n=1)
                hint = f"did you mean {close[0]}?" if close else f"the options are {', '.join(_KNOWN)}"
                raise InputError(f"there is no option {name!r}: {hint}")
        self.storage = {**(storage_options or {}), **{k: v for k, v in self._values.items() if k in _STORAGE}}

    def get(self, name: str) -> str | None:
        return self._values.get(name)

    @property
    def paths(self) -> list[str]:
        found = [*json.loads(self._values.get("paths", "[]")), *filter(None, [self.get("path")])]
        if not found:
            raise InputError("give load() or save() a path")
        return found

    def number(self, name: str) -> int | None:
        value = self.get(name)
        if value is not None and not value.strip().isdecimal():
            raise InputError(f"the option {name} must be a whole number, not {value!r}")
        return None if value is None else int(value)

    def flag(self, name: str) -> bool:
        value = self._values.get(name, "false").lower()
        if value not in ("true", "false"):
            raise InputError(f"the option {name} must be true or false, not {value!r}")
        return value == "true"

    @property
    def index(self) -> bool | str | None:
        value = self.get("index")
        return self.flag("index") if value and value.lower() in ("true", "false") else value

    def header_text(self, schema: Any) -> str:
        """From the option `header` (text or a file) or `headerFrom`, or else the file that the rows came from."""
        text = self.get("header")
        if text and text.lstrip("\ufeff\r\n")[:1] in "#@":
            return text
        if url := text or self.get("headerfrom"):
            return InputFile.open(ligate_fs.open_source(url, self.storage)).format.text
        for field in schema.fields:
            if HEADER_KEY in (field.metadata or {}):
                return zlib.decompress(base64.b64decode(field.metadata[HEADER_KEY])).decode(errors="surrogateescape")
        raise InputError("these rows carry no header: set the option header to its text, or headerFrom to a file")


def header_metadata(text: str) -> dict[str, str]:
    return {HEADER_KEY: base64.b64encode(zlib.compress(text.encode(errors="surrogateescape"))).decode()}
