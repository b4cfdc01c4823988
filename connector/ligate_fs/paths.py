"""Inside the connector a path is "bucket/key" in a store, or absolute on the local disk."""

import os
from pathlib import Path

from ligate_fs.errors import InputError

HIDDEN = ".ligate"
"""The folder, beside an output, that holds unfinished work and the pieces that manifests own."""

MARK = ".~ligate."
"""In the key of a record that stands in for a file."""

SCHEMES = ("ligate", "s3", "s3a")

Url = str | os.PathLike[str]


def from_url(url: Url) -> str:
    text = os.fspath(url)
    scheme, separator, rest = text.partition("://")
    if not separator or scheme.lower() == "file":
        path = Path(rest if separator else text).expanduser().absolute()
        if ".." in path.parts:
            path = path.resolve() if path.name == ".." else path.parent.resolve() / path.name
        return str(path)
    if scheme.lower() not in SCHEMES:
        raise InputError(f"{text}: a path must be local, or start with s3:// or ligate://")
    if not rest.strip("/"):
        raise InputError(f"{text}: the URL names no bucket")
    return rest.strip("/")


def to_url(path: str) -> str:
    return path if is_local(path) else f"s3://{path}"


def is_local(path: str) -> bool:
    return path.startswith("/")


def parent(path: str) -> str:
    return path.rpartition("/")[0]


def name(path: str) -> str:
    return path.rpartition("/")[2]


def bucket(path: str) -> str:
    return path.partition("/")[0]


def is_bucket(path: str) -> bool:
    return "/" not in path


def is_within(path: str, directory: str) -> bool:
    return path == directory or path.startswith(directory + "/")


def hidden_beside(path: str, rest: str) -> str:
    return f"{parent(path)}/{HIDDEN}/{rest}"
