"""Trusted certificates, parsed only when a connection first needs them."""

import ssl
from functools import cache

from ligate_fs.errors import InputError


@cache
def context_for(verify: bool | str | None) -> ssl.SSLContext | bool:
    """What aiohttp takes for botocore's `verify`: a file of certificates, false, or else the system's own."""
    try:
        return ssl.create_default_context(cafile=verify) if isinstance(verify, str) else verify is not False
    except OSError as error:
        raise InputError(f"{verify}: cannot read these trusted certificates: {error.strerror}") from None
