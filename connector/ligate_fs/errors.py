"""Errors that are meant for users: the command line prints them, and any OSError, as one message."""

import errno
import os


class LigateError(Exception):
    """Says what was tried, on which file, and why it failed."""


class InputError(LigateError, ValueError):
    """A file, option or setting that ligate cannot accept."""


class StoreError(OSError, LigateError):
    """The store failed or refused a request. `code` is its own name for the cause, such as "SlowDown"."""

    code = ""
    status = 0


class FileChangedError(StoreError):
    """A file is no longer the version that the work started from."""


class NoSuchBucketError(FileNotFoundError, LigateError):
    """The bucket itself is missing, which no write can mend."""


def path_error(number: int, path: str, cause: str | None = None) -> OSError:
    """The builtin kind of OSError for this errno, such as FileNotFoundError for ENOENT."""
    return OSError(number, cause or os.strerror(number), path)


def changed(path: str) -> FileChangedError:
    return FileChangedError(errno.ESTALE, "it was changed by another writer while in use", path)
