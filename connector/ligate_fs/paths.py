"""Paths, as the connector spells them inside.

A path is "bucket/key" on S3, "gs:bucket/key" on Google Cloud Storage, and absolute on the local disk. So the first
segment of a path in a store is always its bucket. Any other URL is its own path, and can only be read.
"""

import os
from pathlib import Path

from ligate_fs.errors import InputError, redact

HIDDEN = ".ligate"
"""The folder, beside an output, that holds unfinished work and the pieces that manifests own."""

MARK = ".~ligate."
"""In the key of a record that stands in for a file."""

SCHEMES = ("ligate", "s3", "s3a")
GCS = "gs:"

Url = str | os.PathLike[str]


def from_url(url: Url) -> str:
    text = os.fspath(url)
    scheme, separator, rest = text.partition("://")
    if not separator or scheme.lower() == "file":
        path = Path(rest if separator else text).expanduser().absolute()
        if ".." in path.parts:
            path = path.resolve() if path.name == ".." else path.parent.resolve() / path.name
        return str(path)
    if scheme.lower() not in (*SCHEMES, "gs", "gcs"):
        return f"{scheme.lower()}://{rest.replace(' ', '%20') if scheme.lower().startswith('http') else rest}"
    if not rest.strip("/"):
        raise InputError(f"{text}: the URL names no bucket")
    return rest.strip("/") if scheme.lower() in SCHEMES else GCS + rest.strip("/")


def to_url(path: str) -> str:
    """The inverse of `from_url`, so it keeps a signature. What is printed or stored goes through `shown`."""
    if is_local(path) or is_read_only(path):
        return path
    return f"gs://{path.removeprefix(GCS)}" if path.startswith(GCS) else f"s3://{path}"


def shown(url: Url) -> str:
    """The URL without its query and password: safe to print, and it ends as the file's name does."""
    text = os.fspath(url)
    return redact(text.partition("?")[0] if "://" in text and is_read_only(from_url(text)) else text)


def with_ending(url: Url, ending: str, replacing: str = "") -> str:
    """The URL of a file beside this one, such as its index. A query stays at the end, since a token may cover both."""
    text = os.fspath(url)
    stem, mark, query = text.partition("?") if is_read_only(from_url(text)) else (text, "", "")
    return stem.removesuffix(replacing) + ending + mark + query


def is_read_only(path: str) -> bool:
    """Whether this is a URL outside the object stores, such as https://. It has no folders and no manifests."""
    return path.startswith("://", len(bucket(path)) - 1)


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
