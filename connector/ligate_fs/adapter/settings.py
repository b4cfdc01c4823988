"""What `fs.ligate.*` settings mean."""

import difflib
import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from ligate_fs.errors import InputError

PREFIX = "fs.ligate."
SECRETS = frozenset({"access.key", "secret.key", "session.token"})

_AS_IN_S3A = SECRETS | {
    "endpoint",
    "endpoint.region",
    "connection.ssl.enabled",
    "path.style.access",
    "requester.pays.enabled",
    "encryption.algorithm",
    "encryption.key",
}
_OLDER_S3A_NAMES = {
    "server-side-encryption-algorithm": "encryption.algorithm",
    "server-side-encryption.key": "encryption.key",
}
NAMES = _AS_IN_S3A | {
    "cloud",
    "project",
    "gcs.emulator",
    "profile",
    "anonymous",
    "attempts.maximum",
    "connection.maximum",
    "block.size",
    "concat.strategy",
    "direct.commit",
    "python",
    "hdfs.buckets",
}

_ENCRYPTION = {"aes256": "AES256", "sse-s3": "AES256", "sse-kms": "aws:kms", "dsse-kms": "aws:kms:dsse"}
_BOOLEAN = {"true": True, "false": False}

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class BucketSettings:
    root: str
    """The bucket, as `HadoopFileSystem` takes it."""
    storage_options: dict[str, Any]
    concat_strategy: str
    block_size: int
    direct_commit: bool


def bucket_settings(url: str, conf: Mapping[str, str]) -> BucketSettings:
    """The settings for the bucket that `url` names, from Hadoop's configuration."""
    parts = urlsplit(url)
    if "@" in parts.netloc:
        raise InputError(f"keys do not belong in a {parts.scheme}:// URL: set {PREFIX}access.key and secret.key")
    # GATK's HDFS client adds a name node's port.
    bucket = parts.netloc.partition(":")[0]
    if not bucket:
        raise InputError(f"{url} names no bucket: write {parts.scheme}://BUCKET/path")

    values: dict[str, str] = {}
    if parts.scheme == "s3a":
        # Spark 3 fills this in when nobody has set it, and it would hide AWS_ENDPOINT_URL.
        conf = {key: value for key, value in conf.items() if (key, value) != ("fs.s3a.endpoint", "s3.amazonaws.com")}
        # A job that is switched over keeps its store, its keys and its encryption.
        s3a = {_OLDER_S3A_NAMES.get(name, name): value for name, value in _section(conf, "fs.s3a.", bucket).items()}
        values = {name: value for name, value in s3a.items() if name in _AS_IN_S3A}
        if "assumed.role.arn" in s3a:
            raise InputError("fs.s3a.assumed.role.arn is set: name the role in an AWS profile instead, and unset it")
    ours = _section(conf, PREFIX, bucket)
    for name in ours:
        check_name(name)
    values |= ours
    is_google = parts.scheme == "gs" or _choice(values, "cloud", {"s3": False, "gs": True})
    return BucketSettings(
        f"gs://{bucket}" if is_google else bucket,
        _storage_options(values),
        _choice(values, "concat.strategy", {"copy": "copy", "manifest": "manifest"}) or "copy",
        _size(values.get("block.size", "128m")),
        _choice(values, "direct.commit", _BOOLEAN) is not False,
    )


def check_name(name: str) -> None:
    """A misspelt name is an error, as it may leave data unencrypted. S3A's many other settings are only noted."""
    if name in NAMES or name in ("impl", "impl.disable.cache"):  # Hadoop reads these two itself.
        return
    if close := difflib.get_close_matches(name.lower(), NAMES, n=1, cutoff=0.85):
        raise InputError(f"there is no setting {PREFIX}{name}: did you mean {PREFIX}{close[0]}?")
    log.warning("%s%s is not a setting of ligate, and has no effect", PREFIX, name)


def _section(conf: Mapping[str, str], prefix: str, bucket: str) -> dict[str, str]:
    """Values that are not blank, with those of PREFIX.bucket.BUCKET.* on top."""
    values = {}
    for start in prefix, f"{prefix}bucket.{bucket}.":
        for key, value in conf.items():
            name = key.removeprefix(start)
            if name != key and value.strip() and not _is_another_buckets(name, nested=start != prefix):
                values[name] = value.strip()
    return values


def _is_another_buckets(name: str, nested: bool) -> bool:
    """A bucket's name may hold dots, so the settings of "a.b" lie among those of "a"."""
    return name.endswith(tuple(f".{known}" for known in NAMES)) if nested else name.startswith("bucket.")


def _storage_options(values: Mapping[str, str]) -> dict[str, Any]:
    if ("access.key" in values) != ("secret.key" in values):
        raise InputError(f"set both {PREFIX}access.key and {PREFIX}secret.key, or neither")
    endpoint = values.get("endpoint")
    if endpoint and "://" not in endpoint:
        plain = _choice(values, "connection.ssl.enabled", _BOOLEAN) is False
        endpoint = f"{'http' if plain else 'https'}://{endpoint}"
    algorithm = _choice(values, "encryption.algorithm", _ENCRYPTION)
    if "encryption.key" in values and algorithm in (None, "AES256"):
        raise InputError(f"{PREFIX}encryption.key needs {PREFIX}encryption.algorithm to be SSE-KMS or DSSE-KMS")
    config = _given(
        s3={"addressing_style": "path"} if _choice(values, "path.style.access", _BOOLEAN) else None,
        retries=_given(total_max_attempts=_count(values, "attempts.maximum")),
        max_pool_connections=_count(values, "connection.maximum"),
    )
    return _given(
        endpoint_url=endpoint,
        key=values.get("access.key"),
        secret=values.get("secret.key"),
        token=values.get("session.token"),
        profile=values.get("profile"),
        gcs_emulator=values.get("gcs.emulator"),
        project=values.get("project"),
        anon=_choice(values, "anonymous", _BOOLEAN),
        requester_pays=_choice(values, "requester.pays.enabled", _BOOLEAN),
        client_kwargs=_given(region_name=values.get("endpoint.region")),
        config_kwargs=config,
        s3_additional_kwargs=_given(ServerSideEncryption=algorithm, SSEKMSKeyId=values.get("encryption.key")),
    )


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value}


def _choice(values: Mapping[str, str], name: str, choices: Mapping[str, Any]) -> Any:
    if name not in values:
        return None
    if values[name].lower() not in choices:
        raise InputError(f"{PREFIX}{name} is {values[name]!r}, and must be one of: {', '.join(choices)}")
    return choices[values[name].lower()]


def _count(values: Mapping[str, str], name: str) -> int | None:
    if name in values and not re.fullmatch(r"[1-9][0-9]{0,5}", values[name]):
        raise InputError(f"{PREFIX}{name} is {values[name]!r}, and must be a number from 1 to 999999")
    return int(values[name]) if name in values else None


def _size(text: str) -> int:
    match = re.fullmatch(r"([1-9][0-9]{0,11}) ?([kmg]?)(?:i?b)?", text.lower())
    if not match:
        raise InputError(f"{PREFIX}block.size is {text!r}, and must be a size such as 64m")
    return int(match[1]) << {"": 0, "k": 10, "m": 20, "g": 30}[match[2]]
