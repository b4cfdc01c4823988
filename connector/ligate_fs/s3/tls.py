"""Trusted certificates are parsed when a connection first needs them, since each reading costs about 25 ms."""

import importlib
import ssl
import threading
from functools import cache
from typing import Any

from ligate_fs.errors import InputError


@cache
def context_for(verify: bool | str | None) -> ssl.SSLContext | bool:
    """What aiohttp takes for botocore's `verify`: a file of certificates, false, or else the system's own."""
    try:
        return ssl.create_default_context(cafile=verify) if isinstance(verify, str) else verify is not False
    except OSError as error:
        raise InputError(f"{verify}: cannot read these trusted certificates: {error.strerror}") from None


def import_aiohttp() -> None:
    """aiohttp fills two contexts with the system's certificates as it loads. This way each waits for its first use."""
    load, importer = ssl.SSLContext.set_default_verify_paths, threading.get_ident()

    def load_later(context: ssl.SSLContext) -> None:
        def wrap_bio(*args: Any, **kwargs: Any) -> ssl.SSLObject:
            load(context)
            vars(context).pop("wrap_bio", None)
            return context.wrap_bio(*args, **kwargs)

        if threading.get_ident() == importer:
            vars(context)["wrap_bio"] = wrap_bio
        else:
            load(context)

    ssl.SSLContext.set_default_verify_paths = load_later  # type: ignore[method-assign,assignment]
    try:
        importlib.import_module("aiohttp")
    finally:
        ssl.SSLContext.set_default_verify_paths = load  # type: ignore[method-assign]
