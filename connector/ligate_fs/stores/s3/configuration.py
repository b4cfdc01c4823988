"""The session, endpoint and rules that the storage options and the machine's AWS settings amount to."""

import base64
import hashlib
import os
import re
from typing import Any
from urllib.parse import urlsplit

import certifi
from aiobotocore.config import AioConfig
from aiobotocore.session import AioSession
from botocore import UNSIGNED
from botocore.exceptions import BotoCoreError

from ligate_fs.errors import InputError
from ligate_fs.stores.rules import STORE_RULES, Rules
from ligate_fs.stores.settings import Settings
from ligate_fs.stores.transport import LOOPBACK

ATTEMPTS = 8
"""With the library's pauses, these take about a minute."""
_BUNDLE_VARIABLES = ("REQUESTS_CA_BUNDLE", "SSL_CERT_FILE")


def new_session(settings: Settings, is_repeat: bool = False) -> Any:
    session = AioSession(profile=settings.profile)
    try:
        profile = session.get_scoped_config()
    except BotoCoreError as error:
        if settings.profile or not (settings.endpoint_url and (settings.key or settings.anonymous)):
            raise InputError(str(error)) from None
        # The options say where to go and as whom, so the machine's own AWS settings need not be in order.
        nothing = {"profile": None, "config_file": os.devnull, "credentials_file": os.devnull}
        session, profile = AioSession({name: (None, None, value, None) for name, value in nothing.items()}), {}
    if settings.key:
        session.set_credentials(settings.key, settings.secret, settings.token)
    # The library gives the instance metadata service one second, which is too little when many workers start at once.
    if is_repeat and "AWS_METADATA_SERVICE_TIMEOUT" not in os.environ and "metadata_service_timeout" not in profile:
        session.set_config_variable("metadata_service_timeout", 2)
    return session


def endpoint_of(settings: Settings, session: Any) -> str | None:
    """None stands for AWS. A profile that was chosen for one bucket overrules the endpoint of the others."""
    profile = session.get_scoped_config()
    service = session.full_config.get("services", {}).get(profile.get("services"), {}).get("s3", {})
    ignored = session.get_config_variable("ignore_configured_endpoint_urls")
    configured = None if ignored else service.get("endpoint_url") or profile.get("endpoint_url")
    endpoint = (configured if settings.profile_has_priority else None) or settings.endpoint_url or configured
    if endpoint and not re.fullmatch(r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?(/\S*)?", endpoint):
        raise InputError("the store's endpoint must look like https://host or http://host:port")
    return endpoint


def rules_of(settings: Settings, endpoint: str | None) -> Rules:
    host = urlsplit(endpoint or "").hostname or ""
    name = "r2" if host.endswith(".r2.cloudflarestorage.com") else "gcs" if host == "storage.googleapis.com" else "aws"
    return settings.chosen_rules or STORE_RULES[name]


def attempts_of(settings: Settings, session: Any) -> int:
    return int(settings.max_attempts or session.get_config_variable("max_attempts") or ATTEMPTS)


def common_parameters(settings: Settings) -> dict[str, str]:
    """What every operation that has these parameters must repeat."""
    common = {"RequestPayer": "requester"} if settings.requester_pays else {}
    if owner := settings.attributes.get("ExpectedBucketOwner"):
        common["ExpectedBucketOwner"] = owner
    if key := settings.customer_key:
        # The library encodes the key for most operations, but not for ListParts.
        encoded = [base64.b64encode(one).decode() for one in (key, hashlib.md5(key, usedforsecurity=False).digest())]
        for name, value in zip(("Key", "KeyMD5", "Algorithm"), (*encoded, "AES256")):
            common[f"SSECustomer{name}"] = common[f"CopySourceSSECustomer{name}"] = value
    return common


def certificates_of(settings: Settings, session: Any, endpoint: str | None) -> str | bool:
    """The file of trusted certificates, or false. Reading it takes 20 ms, which an endpoint without TLS is spared."""
    if settings.verify is False or (endpoint or "").startswith("http:"):
        return False
    named = [settings.verify, session.get_config_variable("ca_bundle"), *map(os.environ.get, _BUNDLE_VARIABLES)]
    file = next((name for name in named if name and isinstance(name, str)), None) or certifi.where()
    if not os.access(file, os.R_OK):
        raise InputError(f"{file}: cannot read these trusted certificates")
    return file


def client_arguments(settings: Settings, session: Any, endpoint: str | None, http_session: type) -> dict[str, Any]:
    parts = urlsplit(endpoint or "")
    config = AioConfig(
        http_session_cls=http_session,
        signature_version=UNSIGNED if settings.anonymous else "s3v4",
        s3={"addressing_style": settings.addressing_style} if settings.addressing_style else None,
        proxies={} if parts.hostname in LOOPBACK else None,
        max_pool_connections=settings.connections,
        connect_timeout=settings.connect_timeout,
        read_timeout=settings.read_timeout,
        # The standard mode allows a client about 35 retries in all, which one blip under 64 requests would use up.
        retries={
            "mode": os.environ.get("AWS_RETRY_MODE", "legacy"),
            "total_max_attempts": attempts_of(settings, session),
        },
        # Many stores refuse the newer checksums. Every body carries its MD5 or a signed SHA-256 instead.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
        user_agent_appid="ligate",
    )
    region = settings.region or os.environ.get("AWS_REGION") or session.get_config_variable("region") or "us-east-1"
    return {
        "region_name": region,
        "endpoint_url": endpoint,
        "use_ssl": settings.use_ssl,
        "verify": certificates_of(settings, session, endpoint),
        "config": config,
    }
