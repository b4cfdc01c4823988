"""Outputs' names, made to mean the same in every process."""

import os

from ligate_fs import paths
from ligate_fs.errors import InputError


def absolute(url: paths.Url) -> str:
    return paths.to_url(paths.from_url(url))


def file_url(url: paths.Url) -> str:
    """As `absolute`, for an output that is one file."""
    if os.fspath(url) == "-" or os.fspath(url).endswith("/"):
        raise InputError(f"{url}: the output must be a file's name, not a folder or standard output")
    return absolute(url)
