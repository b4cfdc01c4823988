"""The options that say how to reach the stores, which every command has."""

import functools
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from ligate_fs.errors import InputError

_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_SECRET = re.compile(r"^(key|username)$|secret|password|token|credential|access.?key|account.?key|customer.?key", re.I)
_KINDS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(("endpoint_url", "profile", "region_name", "store", "project"), str),
    **dict.fromkeys(("anon", "use_ssl"), lambda text: _FLAGS[text.lower()]),
    "requester_pays": lambda text: _FLAGS.get(text.lower(), text),
    "max_concurrency": int,
}


def with_storage_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the four flags to a click command, which gets them as one argument, `storage_options`.

    Any other argument of the form @FILE is replaced by the URL in that file, which keeps a signature off the command
    line.
    """

    @click.option("--no-sign-request", is_flag=True, help="Use no credentials, as public buckets allow.")
    @click.option("--request-payer", is_flag=True, help="Agree to pay for the requests to requester-pays buckets.")
    @click.option("--profile", metavar="NAME", help="A profile in the AWS configuration files.")
    @click.option(
        "--storage-option",
        multiple=True,
        metavar="[BUCKET:]KEY=VALUE",
        help=f"For all buckets or for one. KEY is one of {', '.join(_KINDS)}.",
    )
    @functools.wraps(command)
    def parsed(
        *args: Any,
        no_sign_request: bool,
        request_payer: bool,
        profile: str | None,
        storage_option: Sequence[str],
        **arguments: Any,
    ) -> Any:
        flags = {"anon": no_sign_request, "requester_pays": request_payer, "profile": profile}
        options = {name: value for name, value in flags.items() if value} | parse_storage_options(storage_option)
        arguments = {name: _from_file(value) for name, value in arguments.items()}
        return command(*args, storage_options=options or None, **arguments)

    return parsed


def without_payer_value(words: Sequence[str]) -> list[str]:
    """The AWS CLI also takes `--request-payer requester`. An optional value in click would swallow a path instead."""
    kept = [word for before, word in zip(["", *words], words) if (before, word) != ("--request-payer", "requester")]
    return ["--request-payer" if word == "--request-payer=requester" else word for word in kept]


def parse_storage_options(texts: Sequence[str]) -> dict[str, Any]:
    """No message repeats a value, which might be a secret."""
    options: dict[str, Any] = {}
    for text in texts:
        name, equals, value = (part.strip() for part in text.partition("="))
        bucket, _, key = name.rpartition(":")
        key = key.lower().replace("-", "_")
        if not (equals and value):
            raise InputError("--storage-option takes KEY=VALUE or BUCKET:KEY=VALUE")
        if _SECRET.search(key) or re.search(r"://[^/]*@|\?", value):
            raise InputError(
                f"--storage-option {name}: other users can read a command line, so it takes no secrets. "
                f"Put them in an AWS profile, and use --storage-option {bucket or 'BUCKET'}:profile=NAME"
            )
        if key not in _KINDS:
            raise InputError(f"--storage-option {name}: the key must be one of {', '.join(_KINDS)}")
        bucket = bucket.rpartition("://")[2].strip("/")
        try:
            (options.setdefault("buckets", {}).setdefault(bucket, {}) if bucket else options)[key] = _KINDS[key](value)
        except (KeyError, ValueError):
            expected = "a whole number" if _KINDS[key] is int else "true or false"
            raise InputError(f"--storage-option {name}: the value must be {expected}") from None
    return options


def _from_file(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_from_file, value))
    if not (isinstance(value, str) and value.startswith("@") and os.path.exists(value[1:])):  # noqa: PTH110
        return value
    with Path(value[1:]).open(encoding="utf-8-sig", errors="replace") as file:
        url = file.read(1 << 16).strip().strip("\"'")
    if not re.fullmatch(r"[\w+]+://\S+", url):
        raise InputError(f"{value[1:]}: a file that is named with @ must hold one URL and nothing else")
    return url
