"""Errors that are meant for users: the command line prints them, and any OSError, as one message."""

import errno
import os
import re

_QUERY = r"""\?\S*[^\s:,;.'")\]]"""
# In a bucket or on a disk, a question mark is part of a name, unless a signature follows it.
_SIGNED = re.compile(rf"(?=\?\S*(?:signature|\bsig|token)=){_QUERY}", re.IGNORECASE)
_URL = re.compile(rf"(?<![a-z0-9+])(?!(?:s3a?|gc?s|ligate|file)://)([a-z][a-z0-9+]*://[^\s?]*){_QUERY}", re.IGNORECASE)
_PASSWORD = re.compile(r"(https?://)[^\s/?]*@|(://)[^\s/?:]*:[^\s/?]*@", re.IGNORECASE)


def redact(text: str) -> str:
    """The text, with every URL in it stripped of its query and password. A signature or token can only be in those."""
    if "?" in text:
        text = _SIGNED.sub("", _URL.sub(r"\1", text))
    return _PASSWORD.sub(r"\1\2", text) if "@" in text else text


class LigateError(Exception):
    """Says what was tried, on which file, and why it failed. No URL in it shows its signature."""

    def __init__(self, *args: object) -> None:
        super().__init__(*(redact(arg) if isinstance(arg, str) else arg for arg in args))


class InputError(LigateError, ValueError):
    """A file, option or setting that ligate cannot accept."""


class StoreError(OSError, LigateError):
    """The store failed or refused a request. `code` is its own name for the cause, such as "SlowDown"."""

    code = ""
    status = 0

    def __init__(self, number: int, cause: str, url: str | None = None) -> None:
        super().__init__(number, redact(cause), *([redact(url)] if url else []))


class FileChangedError(StoreError):
    """A file is no longer the version that the work started from."""


class CopyRefusedError(StoreError):
    """The store will not make this copy by itself, though the bytes might be read and written again."""


class NoSuchUploadError(StoreError):
    """An upload in parts was aborted, by a lifecycle rule for instance, or was defeated by a delete of its key."""

    code = "NoSuchUpload"


class NoSuchBucketError(FileNotFoundError, LigateError):
    """The bucket itself is missing, which no write can mend."""


def no_bucket(name: str, url: str) -> NoSuchBucketError:
    return NoSuchBucketError(errno.ENOENT, f"the bucket {name} does not exist", redact(url))


def path_error(number: int, path: str, cause: str | None = None) -> OSError:
    """The builtin kind of OSError for this errno, such as FileNotFoundError for ENOENT."""
    return OSError(number, redact(cause or os.strerror(number)), redact(path))


def changed(path: str) -> FileChangedError:
    return FileChangedError(errno.ESTALE, "it was changed by another writer while in use", path)
