"""What `--verbose` shows: ligate's own log, and never that of the libraries below it, which may hold secrets."""

import logging

_PACKAGES = ("ligate", "ligate_sink", "ligate_fs")


def show() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(process)d %(name)s: %(message)s"))
    for logger in map(logging.getLogger, _PACKAGES):
        logger.handlers = [handler]
        logger.setLevel(logging.INFO)


def are_shown() -> bool:
    return logging.getLogger(_PACKAGES[0]).isEnabledFor(logging.INFO)
