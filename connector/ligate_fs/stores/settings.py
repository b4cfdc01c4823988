"""Storage options, under s3fs's names, checked and frozen."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ligate_fs import paths
from ligate_fs.errors import InputError
from ligate_fs.stores.rules import STORE_RULES, Rules

StorageOptions = Mapping[str, Any] | None

_ATTRIBUTES = {
    *("CacheControl", "ContentDisposition", "ContentEncoding", "ContentLanguage", "ContentType", "Expires", "Metadata"),
    *("ServerSideEncryption", "SSEKMSEncryptionContext", "SSEKMSKeyId", "BucketKeyEnabled", "ChecksumAlgorithm"),
    *("ACL", "GrantFullControl", "GrantRead", "GrantReadACP", "GrantWriteACP", "ExpectedBucketOwner"),
    *("ObjectLockMode", "ObjectLockRetainUntilDate", "ObjectLockLegalHoldStatus"),
    *("StorageClass", "Tagging", "WebsiteRedirectLocation"),
}
_IDENTITY = {"anon", "key", "secret", "token", "username", "password", "profile"}
_KNOWN = _IDENTITY | {
    *("endpoint_url", "region_name", "use_ssl", "requester_pays", "max_concurrency", "store", "buckets"),
    *("client_kwargs", "config_kwargs", "s3_additional_kwargs", "project", "gcs_emulator"),
}
# These tune s3fs's caches and buffers. They are accepted so that only the scheme has to change.
_IGNORED = {
    *("cache_regions", "default_block_size", "default_cache_type", "default_fill_cache", "fixed_upload_size"),
    *("listings_expiry_time", "local_expiry_check", "max_paths", "skip_instance_cache", "use_listings_cache"),
}


@dataclass(frozen=True)
class Settings:
    """How to reach the stores. Whatever is None comes from the environment of the process that sends the request."""

    endpoint_url: str | None = None
    region: str | None = None
    profile: str | None = None
    profile_has_priority: bool = False
    """The profile was chosen for this bucket and the endpoint was not, so an endpoint in the profile wins."""
    key: str | None = field(default=None, repr=False)
    secret: str | None = field(default=None, repr=False)
    token: str | None = field(default=None, repr=False)
    customer_key: bytes | None = field(default=None, repr=False)
    anonymous: bool = False
    requester_pays: bool = False
    project: str | None = None
    gcs_emulator: str | None = None
    use_ssl: bool = True
    verify: bool | str | None = None
    addressing_style: str | None = None
    attributes: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """For every new object."""
    connections: int = 64
    max_attempts: int | None = None
    connect_timeout: float = 10
    read_timeout: float = 60
    chosen_rules: Rules | None = None
    """None leaves the choice to the store."""
    by_bucket: Mapping[str, "Settings"] = field(default_factory=dict, hash=False)

    def for_path(self, path: str) -> "Settings":
        return self.by_bucket.get(paths.bucket(path).removeprefix(paths.GCS), self) if self.by_bucket else self

    @classmethod
    def parse(cls, storage_options: StorageOptions) -> "Settings":
        options = {name: value for name, value in (storage_options or {}).items() if value is not None}
        if unknown := sorted(name for name in options.keys() - _KNOWN - _IGNORED if options[name] is not False):
            raise InputError(f"unknown storage option {unknown[0]!r}; ligate takes {', '.join(sorted(_KNOWN))}")
        client, config = options.get("client_kwargs", {}), options.get("config_kwargs", {})
        if config.get("proxies"):
            raise InputError("ligate takes its proxy from HTTPS_PROXY or HTTP_PROXY, not from config_kwargs")
        unsigned = type(config.get("signature_version")).__name__ == "UNSIGNED"  # botocore is slow to import
        extra = dict(options.get("s3_additional_kwargs", {}))
        extra.pop("SSECustomerAlgorithm", None)
        customer_key = extra.pop("SSECustomerKey", None)
        pays = bool(extra.pop("RequestPayer", None))
        payer, retries = options.get("requester_pays"), config.get("retries") or {}
        settings = cls(
            endpoint_url=options.get("endpoint_url") or client.get("endpoint_url") or _endpoint_from_environment(),
            region=options.get("region_name") or client.get("region_name") or config.get("region_name"),
            profile=options.get("profile"),
            key=options.get("key") or options.get("username") or client.get("aws_access_key_id"),
            secret=options.get("secret") or options.get("password") or client.get("aws_secret_access_key"),
            token=options.get("token") or client.get("aws_session_token"),
            customer_key=customer_key.encode() if isinstance(customer_key, str) else customer_key,
            anonymous=bool(options.get("anon")) or unsigned,
            requester_pays=bool(payer) or pays,
            project=payer if isinstance(payer, str) else options.get("project"),  # as gcsfs has it
            gcs_emulator=options.get("gcs_emulator") or _emulator_from_environment(),
            use_ssl=options.get("use_ssl", client.get("use_ssl", True)),
            verify=client.get("verify"),
            addressing_style=(config.get("s3") or {}).get("addressing_style"),
            attributes=check_attributes(extra),
            connections=int(options.get("max_concurrency") or config.get("max_pool_connections") or cls.connections),
            max_attempts=retries.get("total_max_attempts") or retries.get("max_attempts", -1) + 1 or None,
            connect_timeout=config.get("connect_timeout", cls.connect_timeout),
            read_timeout=config.get("read_timeout", cls.read_timeout),
            chosen_rules=_rules(options.get("store")),
            by_bucket={name: _for_bucket(options, own) for name, own in options.get("buckets", {}).items()},
        )
        if bool(settings.key) != bool(settings.secret):
            raise InputError("the storage options `key` and `secret` must be given together")
        if settings.connections < 1:
            raise InputError("the storage option `max_concurrency` must be at least 1")
        return settings


def _for_bucket(common: Mapping[str, Any], own: Mapping[str, Any]) -> Settings:
    """A bucket that is given an identity inherits no part of the common one."""
    inherited = {name: value for name, value in common.items() if name != "buckets"}
    if _IDENTITY & own.keys():
        client = {name: value for name, value in common.get("client_kwargs", {}).items() if not name.startswith("aws_")}
        inherited = {name: value for name, value in inherited.items() if name not in _IDENTITY} | {
            "client_kwargs": client
        }
    settings = Settings.parse(inherited | dict(own))
    return replace(settings, profile_has_priority="profile" in own and "endpoint_url" not in own)


def check_attributes(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The attributes of a new object, from boto3-style parameters such as ContentType or ServerSideEncryption."""
    if unknown := sorted(parameters.keys() - _ATTRIBUTES):
        raise InputError(f"ligate cannot set {unknown[0]} on an object; it can set {', '.join(sorted(_ATTRIBUTES))}")
    metadata = {name.lower(): str(text) for name, text in parameters.get("Metadata", {}).items()}
    return {**parameters, "Metadata": metadata} if metadata else dict(parameters)


def _endpoint_from_environment() -> str | None:
    """Read at once, so that workers on other machines reach the same store as their driver."""
    if os.environ.get("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "").lower() == "true":
        return None
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL") or None


def _emulator_from_environment() -> str | None:
    host = os.environ.get("STORAGE_EMULATOR_HOST", "").rstrip("/")
    return (host if "://" in host else f"http://{host}") if host else None


def _rules(store: str | Rules | None) -> Rules | None:
    if store is None or isinstance(store, Rules):
        return store
    if store not in STORE_RULES:
        raise InputError(f"the storage option `store` must be one of {', '.join(STORE_RULES)}, not {store!r}")
    return STORE_RULES[store]
