"""Errors that are meant for users: the command line prints them, and any OSError, as one message."""


class LigateError(Exception):
    """Says what was tried, on which file, and why it failed."""


class InputError(LigateError, ValueError):
    """A file, option or setting that ligate cannot accept."""
